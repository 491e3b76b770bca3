"""Random programs of views, overlapping writes, masks, kernels and recordings.

A program is lines of Python, which NumPy can run too. Its values are small whole numbers, so every
dtype holds them exactly and the order of a sum cannot matter.
"""

import warnings

import numpy as np

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


class Program:
    """It runs each line with NumPy as it writes it, to know the shapes and dtypes."""

    def __init__(self, rng, dtypes, side):
        self.rng, self.lines, self.inputs = rng, [], {}
        shapes = [(side, side), (side, side), (side,), (2, side, side)]
        for number, shape in enumerate(shapes):
            values = rng.integers(0, 4, shape).astype(dtypes[number % len(dtypes)])
            self.inputs[f"a{number}"] = values
        self.scope = {name: values.copy() for name, values in self.inputs.items()}
        self.scope |= {"np": np, "bump": bump_on_host}
        self.names = list(self.inputs)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def value(self, text):
        with np.errstate(all="raise"):
            return np.asarray(eval(text, self.scope))

    def view(self, name, shape=None):
        """Some view of an array, of a shape that broadcasts to `shape` if there is one."""
        own = self.scope[name].shape
        if len(own) > 1 and self.rng.random() < 0.25:
            name, own = f"{name}.T", own[::-1]
        if shape is None:
            lengths = [self.pick([n, n, max(n - 1, 1), max(n // 2, 1), None]) for n in own]
        else:
            lengths = [None] * (len(own) - len(shape)) + list(
                shape[max(len(shape) - len(own), 0) :]
            )
        parts = []
        for n, wanted in zip(own, lengths, strict=True):
            wanted = wanted and (wanted if wanted <= n else 1)
            step = (
                self.pick([1, 1, 1, -1, 2]) if wanted and 2 * wanted <= n else self.pick([1, 1, -1])
            )
            start = self.rng.integers(n - ((wanted or 1) - 1) * abs(step))
            part = f"{start}:{start + (wanted - 1) * abs(step) + 1}" if wanted else f"{start}"
            parts.append((part, step if wanted else None))
        steps = [f"::{step}" for _, step in parts if step]
        text = f"{name}[{', '.join(part for part, _ in parts)}]" if parts else name
        return f"{text}[{', '.join(steps)}]" if set(steps) - {"::1"} else text

    def expression(self, shape, depth):
        if not depth or self.rng.random() < 0.2:
            return self.view(self.pick(self.names), shape)
        a, b = (self.expression(shape, depth - 1) for _ in "ab")
        forms = [f"({a} + {b})", f"({a} * {b})", f"({a} + 1)", f"({a} * 2)", f"{a}.copy()"]
        forms += [f"np.where({a} == 1, {b}, {a})", f"({a} != {b})"]
        whole = self.expression(None, 0)
        forms += [f"({a} + ({whole} == 2).any())"]
        if shape:
            forms += [f"({a} + ({b} == 1).sum(-1, keepdims=True))", f"np.roll({a}, 1, -1)"]
            forms += [f"np.roll({a}, -2, 0)", f"np.stack([{a} + {b}, {a} * {b}], -1)[..., 1]"]
            forms += [f"({a} + {b})[..., ::-1]", f"np.pad({a} * 1, 1)[(slice(1, -1),) * {a}.ndim]"]
            forms += [f"np.concatenate([({a} + 1)[..., 1:], {a}[..., :1]], -1)"]
        if len(shape or ()) == 2:
            forms += [f"(({a} == 1) * 1 @ np.ones({a}.shape[-1:] * 2, 'i4'))", f"({a}.T + 1).T"]
            forms += [f"(lambda s: s[:, None] + (s[None] == 1).any())(({a} == 1).sum(1))"]
            forms += [f"({a}.T * 1).reshape(-1).reshape({a}.shape[::-1]).T"]
        return self.pick(forms)

    def statement(self):
        target = self.view(name := self.pick(self.names))
        if self.rng.random() < 0.15:
            target = (
                f"{name}[{', '.join(str(self.rng.integers(n)) for n in self.scope[name].shape)}]"
            )
        shape, dtype = self.value(target).shape, self.scope[name].dtype
        value, new = self.expression(shape, self.rng.integers(4)), f"t{self.rng.integers(4)}"
        cast, place = f"({value}).astype('{dtype.name}')", f"{target}[...]" if shape else target
        forms = [f"{place} = {cast}", f"{place} += {cast}", f"{place} = 1", f"{name} *= {cast}"]
        if shape:
            forms += [f"{new} = {value}", f"{new} = {value} * 1", f"{new} = {target}"]
            forms += [f"{target}[{target} == 2] = 3", f"np.add({target}, {cast}, out={target})"]
            forms += [
                f"{new} = {target}[{target} != 1].sum() * np.ones(3, 'i1')",
                f"bump({target})",
                f"{new} = {target}[{target} != 1] * 2",
                f"{target}[{target} != 1] += {target}[{target} != 1]",
            ]
        return self.pick(forms)

    def add_line(self):
        """One that NumPy accepts, and that leaves every value small."""
        while True:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
                try:
                    line = self.statement()
                    trial = self._trial(line)
                except (
                    ValueError,
                    TypeError,
                    IndexError,
                    SyntaxError,
                    np.exceptions.ComplexWarning,
                ):
                    continue
            arrays = {
                name: x for name, x in trial.items() if name[0] in "at" and name[1:].isdigit()
            }
            if all(x.ndim and x.size and abs(x.astype("c16")).max() < 120 for x in arrays.values()):
                self.lines.append(line)
                self.scope, self.names = trial, list(arrays)
                return

    def _trial(self, line):
        scope = {name: values.copy() for name, values in self.inputs.items()}
        scope |= {"np": np, "bump": bump_on_host}
        exec("\n".join([*self.lines, line]), scope)
        return scope


def bump_on_host(x):
    if x.dtype != np.float32:
        raise TypeError("the kernel takes float32")
    x += 1


def random_program(seed, lines=12, side=6):
    rng = np.random.default_rng(seed)
    dtypes = [DTYPES[seed % len(DTYPES)], "f4"][: 1 + seed % 2]
    program = Program(rng, dtypes, side)
    for _ in range(lines):
        program.add_line()
    return program
