"""A case is a few lines of WGSL with their inputs and results. Many run as one kernel."""

import itertools
import re
from typing import NamedTuple

import numpy as np

import emcompute as emc

from .values import FEATURES, dtype

#: A workgroup is no larger than any subgroup, so its threads are the first lanes of one.
THREADS, LANES = 24, 4


class Case(NamedTuple):
    """In its text, `$` makes a name its own, `IN3` is an input and `OUT3 = value;` gives a result.
    The body sees `thread` and `lane`."""

    name: str
    body: str
    #: Each a scalar type, and every thread's number.
    inputs: list
    #: Each a scalar type, every thread's number or None for any, and the errors allowed.
    outputs: list
    head: str = ""
    constants: dict | None = None
    #: For each buffer that the head declares as `BOUND var<...>`: its bytes before and after.
    buffers: dict[str, tuple[bytes, bytes]] | None = None
    #: For each texture: its texels, format and dimension. None stands for a sampler.
    handles: dict[str, tuple | None] | None = None

    @property
    def features(self):
        text = f"{self.name} {self.head} {self.body}"
        found = {feature for scalar, feature in FEATURES.items() if scalar in text}
        return found | {feature for sign, feature in _SIGNS.items() if re.search(sign, text)}


def exactly(scalar, numbers):
    """An output without error. One number stands for every thread's."""
    return scalar, numbers if isinstance(numbers, list) else [numbers] * THREADS, [0] * THREADS


_SIGNS = {
    "subgroup[A-Z_]|quad[BS]": "subgroups",
    "texture_storage_3d|NumLayers.*texture_storage": "all storage textures",
    "atomic<f32>": "shader-float32-atomic",
    "atomic<[iu]64>": "shader-int64-atomic-all-ops",
}


class _Table:
    """A struct with an array for each type, whose elements hold a number for each thread."""

    def __init__(self, name):
        self._name, self._columns = name, {"u32": [[0] * THREADS]}

    def add(self, scalar, numbers):
        """The array and the index of a new column."""
        columns = self._columns.setdefault(scalar.replace("bool", "u32"), [])
        columns.append(numbers)
        return scalar.replace("bool", "u32"), len(columns) - 1

    def place(self, scalar, index):
        return f"{self._name}.{scalar}s[{index * THREADS}u + thread]"

    def declaration(self, binding, access):
        members = [f"{s}s: array<{s}, {len(c) * THREADS}>" for s, c in self._columns.items()]
        return (
            f"struct All_{self._name} {{ {', '.join(members)} }} @group(0) @binding({binding}) "
            f"var<storage, {access}> {self._name}: All_{self._name};"
        )

    def array(self):
        fields = [(s, dtype(s), (len(c), THREADS)) for s, c in self._columns.items()]
        return np.array([tuple(self._columns.values())], np.dtype(fields, align=True))


class Batch:
    def __init__(self, cases):
        self.cases, self._constants, self._results = cases, {}, []
        self._x, self._y = _Table("x"), _Table("y")
        self._bindings = itertools.count(2)
        texts = [self._place(number, case) for number, case in enumerate(cases)]
        enables = "enable f16;" * any("shader-f16" in case.features for case in cases)
        # Each case has two lines of its own, so an error's line tells whose it is.
        self.source = "\n".join(
            [
                *(f"{enables * (number == 0)} {head}" for number, (head, _) in enumerate(texts)),
                *(
                    f"{_ENTRY * (number == 0)} {{ {body} }}"
                    for number, (_, body) in enumerate(texts)
                ),
                "_ = x.u32s[0]; }",
                self._x.declaration(0, "read"),
                self._y.declaration(1, "read_write"),
            ]
        )

    def _place(self, number, case):
        inputs = [
            self._x.place(*self._x.add(scalar, numbers)).join(
                ["(", " != 0u)"] if scalar == "bool" else ["", ""]
            )
            for scalar, numbers in case.inputs
        ]
        results = [self._y.add(scalar, [77] * THREADS) for scalar, *_ in case.outputs]
        self._results.append(results)
        self._constants |= {
            k.replace("$", f"_{number}"): v for k, v in (case.constants or {}).items()
        }

        def store(match):
            index = int(match[1])
            value = f"u32({match[2]})" if case.outputs[index][0] == "bool" else match[2]
            return f"{self._y.place(*results[index])} = {value};"

        body = re.sub(r"\bIN(\d+)", lambda match: inputs[int(match[1])], case.body)
        body = re.sub(r"\bOUT(\d+) = ([^;]*);", store, body)
        head = re.sub("BOUND", lambda _: f"@group(0) @binding({next(self._bindings)})", case.head)
        return [" ".join(text.replace("$", f"_{number}").split()) for text in (head, body)]

    def wrong_results(self, device, checks):
        """Run it. Returns what is wrong, by the name of the case."""
        kernel = emc.Kernel(self.source, device=device, constants=self._constants, checks=checks)
        buffers = {
            name.replace("$", f"_{number}"): (bytearray(before), after, case)
            for number, case in enumerate(self.cases)
            for name, (before, after) in (case.buffers or {}).items()
        }
        x, y = self._x.array(), self._y.array()
        named = {name: memory for name, (memory, _, _) in buffers.items()}
        for number, case in enumerate(self.cases):
            for name, texture in (case.handles or {}).items():
                named[name.replace("$", f"_{number}")] = _handle(device, texture)
        kernel.run(THREADS, x=x.tobytes(), y=memoryview(y.view(np.uint8)), **named)
        wrong = {
            case.name: f"wrong bytes: {memory.hex(' ', -4)}, not {after.hex(' ', -4)}"
            for memory, after, case in buffers.values()
            if memory != after
        }
        for case, results in zip(self.cases, self._results, strict=True):
            for (scalar, index), (_, wanted, errors) in zip(results, case.outputs, strict=True):
                for thread, found in enumerate(y[scalar][0, index].tolist()):
                    if (
                        wanted[thread] is not None
                        and not abs(found - wanted[thread]) <= errors[thread]
                    ):
                        given = [numbers[thread] for _, numbers in case.inputs]
                        report = f"{found}, not {wanted[thread]}, from {given} in {case.body}"
                        wrong.setdefault(case.name, f"wrong value: {report}")
        return wrong


def _handle(device, texture):
    if texture is None:
        return emc.Sampler("nearest")
    texels, format, dimension = texture
    return emc.Texture.from_array(texels, format, dimension=dimension, device=device)


_ENTRY = (
    f"@compute @workgroup_size({LANES}) fn main(@builtin(global_invocation_id) id: vec3u) {{ "
    f"let thread = id.x; let lane = thread % {LANES}u;"
)
