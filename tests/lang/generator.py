"""Random kernels, as Python's source. Their floats are multiples of a quarter and stay small, so no
order of their arithmetic can round."""

import random

HEAD = (
    "import math\nimport numpy as np\nfrom emcompute import lang\nTABLE = 3, -1, 4, 1, -5, 9, 2\n"
)
#: `x`, `u` and `f` have this many elements of int32, uint32 and float32.
LENGTH = 12
INTEGERS, FLOATS, WORDS = ("p", "q", "r"), ("g", "h"), ("w",)


class KernelWriter:
    def __init__(self, seed):
        self.rng, self.functions, self.counters = random.Random(seed), [], 0
        self.lines = []
        for number in range(self.rng.randrange(3)):
            self.function(f"def helper{number}(x, u, f, i, n):", "return p, g")
            self.functions.append(f"helper{number}")
        self.function("def k(x, u, f, n, out):\n    i = lang.thread_id()", None)
        self.source = HEAD + "\n".join(self.lines) + "\n"

    def function(self, head, result):
        self.result, self.names = result, ["i", "n", *INTEGERS]
        self.lines += [head, "    p, q, r, g, h, w = i, 2, n, 0, f[i], u[i]"]
        self.lines += ["    s, v = lang.local(5, np.int32), lang.vec(f[i], 1, 2)"]
        self.block(1, 6, False)
        self.lines.append(f"    {self.finish()}")

    def finish(self):
        return self.result or (
            "out[i, 0], out[i, 1], out[i, 2] = p + q * 100, r + int(w % 999), g + h * 64; "
            "out[i, 3], out[i, 4] = v[0] + v[1] * 16 + v[2] * 256, s[0] + s[2] * 64 + s[4]"
        )

    def pick(self, *options):
        """Only the option that is picked is built."""
        found = self.rng.choice(options)
        return found() if callable(found) else found

    def fill(self, *forms, depth):
        parts = {"I": self.integer, "B": self.test, "F": self.real, "W": self.word}
        form = self.rng.choice(forms)
        return "".join(parts[c](depth - 1) if c in parts else c for c in form)

    def integer(self, depth):
        if depth <= 0:
            return self.pick(*self.names, lambda: f"({self.rng.randrange(-9, 10)})")
        found = self.fill(
            *["I + I", "I - I", "I % 99 * (I % 99 - 50)", "I // (I or 3)", "I % (I or -7)", "-I"],
            *["I // 4", "I % 8", "I // 3", "I % 5", "I & I", "I | I", "I ^ I", "~I", "I >> I % 40"],
            *["I % 9 << I % 9", "(I % 7 - 3) ** (I % 5)", "abs(I)", "min(I, I)", "max(I, I, I)"],
            *["I if B else I", "I and I", "I or I", "int(x[I % 24 - 12])", "int(s[I % 5])"],
            *["int(x[min(max(I, 0), len(x) - 1)])", "int(x[I % len(x)])", "#[I % 7]", "int(B)"],
            *["math.floor(F)", "int(F)", "round(F)", "int(W >> 22)", "(I, I, 5)[I % 3]"],
            "(I * 2654435761 >> 7) % 1009",
            depth=depth,
        )
        return f"({found})".replace("#", "TABLE")

    def test(self, depth):
        forms = ["I < I", "I == I", "I != I", "I <= I < I", "F > F", "F <= I", "W > I", "x[i] < W"]
        deeper = ["not B", "B and B", "B or B", "I in (I, 2)", "I > 0 and x[-1] // 2 < I"]
        return f"({self.fill(*forms, *deeper * (depth > 0), depth=depth)})"

    def real(self, depth):
        if depth <= 0:
            return self.pick(*FLOATS, "0.25", "f[i]", "v[1]", "(-1.5)")
        forms = [
            "F + F",
            "F - F",
            "F * (I % 5)",
            "I % 64 / 4",
            "F // 0.5 % 32",
            "F % 2.5",
            "abs(F)",
        ]
        forms += ["min(F, F)", "F if B else F", "f[I % 12]", "v[I % 3]", "np.floor(f[i] + F)"]
        return f"({self.fill(*forms, depth=depth)})"

    def word(self, depth):
        if depth <= 0:
            return self.pick(*WORDS, "u[i]", "u[-1]")
        forms = ["W * W", "W + 2891336453", "W - W", "W ^ W >> I % 32", "W << 7 | W >> 25", "~W"]
        return f"({self.fill(*forms, 'W // (I % 9 + 1)', 'W % (W | 1)', depth=depth)})"

    def block(self, level, count, in_loop):
        for _ in range(self.rng.randint(1, count)):
            self.statement(level, in_loop)

    def statement(self, level, in_loop):
        def add(*forms):
            self.lines.append("    " * level + self.fill(*forms, depth=self.rng.randint(1, 3)))

        kind = self.rng.random() * (1 if level < 4 else 0.6)
        name, real = self.rng.choice(INTEGERS), self.rng.choice(FLOATS)
        if kind < 0.5:
            calls = [f"{name}, {real} = {each}(x, u, f, i, I % 9)" for each in self.functions]
            add(
                *[f"{name} = I % 200 - 99", f"{name} += I % 3 - 1", "p, q = q, p", "w = W", *calls],
                *[f"{real} = F % 64", "s[I % 10 - 5] += I % 9", "v[I % 3] = F % 8"],
                "v = (v * 2 + lang.vec(F, 1, I % 4)) % 16",
            )
        elif kind < 0.6:
            add("if B:")
            jump = self.pick(*["break", "continue"] * 2 * in_loop, self.finish())
            self.lines.append("    " * (level + 1) + jump + "; return" * jump.startswith("out"))
        elif kind < 0.8:
            for head in ("if B:", "elif B:", "else:")[: self.rng.randint(1, 3)]:
                add(head)
                self.block(level + 1, 3, in_loop)
        else:
            self.counters += 1
            counter = f"c{self.counters}"
            if kind < 0.93:
                bounds = ["I % 4", "3", "I % 5, I % 3, -1", "I % 5 - 2, I % 7, I % 5 - 2 or 3"]
                add(*[f"for {counter} in range({each}):" for each in bounds])
            else:
                add(f"{counter} = I % 4")
                add(f"while {counter} > 0 and B:", f"while {counter}:")
                self.lines.append("    " * (level + 1) + f"{counter} -= 1")
            self.names.append(counter)
            self.block(level + 1, 3, True)
            self.names.pop()


def indexing_kernel(seed):
    """Its indices follow the launch's sizes, under conditions that may or may not keep them in
    range."""
    rng, names, lines = random.Random(seed), ["i", "i", "n", "len(x)", "len(y)"], []

    def integer(depth=2):
        if not depth or rng.random() < 0.3:
            return rng.choice(names)
        a, b, c = integer(depth - 1), integer(depth - 1), rng.randrange(-3, 4)
        forms = [f"{a} + {c}", f"{a} - {c}", f"min({a}, {b})", f"max({a}, {c})", f"{a} - {b}"]
        return f"({rng.choice([*forms, *forms[:2], f'{a} % len(y)', f'{a} // 2', str(c)])})"

    def test():
        a, b = (
            f"{rng.choice(names)} {rng.choice(['<', '<=', '>', '>='])} {integer(1)}" for _ in "ab"
        )
        return rng.choice([a, a, f"{a} and {b}", f"{a} or {b}", f"not ({a})", f"0 < {a}"])

    indent = "    "
    for number in range(rng.randrange(4)):
        bounds = rng.choice([integer(1), f"{integer(1)}, {integer(1)}, {rng.choice([1, -1])}"])
        heads = [
            f"if {test()}:",
            f"if {test()}: pass\n{indent}else:",
            f"for k{number} in range({bounds}):",
        ]
        lines.append(indent + (head := rng.choice([*heads, f"if {test()}: return"])))
        names += [f"k{number}"] * 3 * head.startswith("for")
        indent += "    " * head.endswith(":")
    lines.append(f"{indent}out[i] += {rng.choice('xy')}[{integer()}]")
    return HEAD + "def k(x, y, n, out):\n    i = lang.thread_id()\n" + "\n".join(lines) + "\n"
