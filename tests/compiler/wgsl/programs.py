"""Makes small WGSL programs from a seed, each with a model of itself in Python.

Every piece is its text and a function that does the same to a thread's state, so the model owes
nothing to the library's own reader. An index outside local memory is clamped, as the manual says.
"""

import copy
import operator
import random
from collections.abc import Callable
from typing import NamedTuple

INPUTS, OUTPUTS = 16, 8
SCALARS = ("u32", "i32")
#: A type is a scalar's name, or its text and the types of its parts.
LIST, VECTOR = ("array<u32, 5>", ("u32",) * 5), ("vec3i", ("i32",) * 3)
RECORD = ("Record", ("u32", LIST, VECTOR))
TYPES = (*SCALARS, *SCALARS, LIST, VECTOR, RECORD, ("array<array<u32, 5>, 2>", (LIST, LIST)))
#: Few, so that they often hide each other, and a built-in function.
NAMES = ("a", "b", "c", "d", "e", "k", "clamp")
COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Piece(NamedTuple):
    text: str
    run: Callable


class Name(NamedTuple):
    """`place` gives a list and a position in it. `space` is None for what cannot be written."""

    text: str
    type: object
    place: Callable
    space: str | None = None


class Jump(Exception):
    pass


class TooLong(Exception):
    pass


class Thread:
    def __init__(self, number, inputs):
        self.number, self.inputs, self.iterations = number, inputs, 0
        self.memory = {"y": [[0] * OUTPUTS], "own": [zero(RECORD)], "shared": [zero(RECORD)]}
        #: The (index, length) of each access that was out of range.
        self.faults = []

    def tick(self):
        self.iterations += 1
        if self.iterations > 2000:
            raise TooLong


class Stray(int):
    """An index that was clamped, or lies behind one. It can be read, and a write is dropped."""


def wrapped(value, kind):
    return value % 2**32 if kind == "u32" else (value + 2**31) % 2**32 - 2**31


def zero(kind):
    return 0 if kind in SCALARS else [zero(part) for part in kind[1]]


def spelled(kind):
    return kind if kind in SCALARS else kind[0]


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else a


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "/": quotient,
    "%": lambda a, b: a - quotient(a, b) * b if b else 0,
    "<<": lambda a, b: a << b % 32,
    ">>": lambda a, b: a >> b % 32,
}


def literal(value, kind):
    return Piece(f"{value}u" if kind == "u32" else f"({value}i)", lambda _: value)


def binary(symbol, a, b, kind):
    work = OPERATORS[symbol]
    return Piece(f"({a.text} {symbol} {b.text})", lambda t: wrapped(work(a.run(t), b.run(t)), kind))


def cast(value, kind):
    return Piece(f"{kind}({value.text})", lambda t: wrapped(value.run(t), kind))


def compared(symbol, a, b):
    return Piece(f"({a.text} {symbol} {b.text})", lambda t: COMPARE[symbol](a.run(t), b.run(t)))


def load(name):
    return Piece(name.text, lambda t: copy.deepcopy(operator.getitem(*name.place(t))))


def assigned(target, symbol, value):
    def run(t):
        memory, at = target.place(t)
        new = value.run(t)
        if not isinstance(at, Stray):
            memory[at] = wrapped(OPERATORS[symbol](memory[at], new), target.type) if symbol else new

    return Piece(f"{target.text} {symbol}= {value.text};", run)


def sequence(pieces):
    return Piece("\n".join(p.text for p in pieces), lambda t: [p.run(t) for p in pieces])


def jump(word, text=None):
    def run(_):
        raise Jump(word)

    return Piece(text or f"{word};", run)


def catching(piece, t, *words):
    """Run a piece. Returns which of these jumps ended it, if one did."""
    try:
        piece.run(t)
    except Jump as error:
        if error.args[0] not in words:
            raise
        return error.args[0]
    return None


def guarded(condition, then, otherwise=None):
    text = f"if {condition.text} {{\n{then.text}\n}}"
    other = otherwise or sequence([])
    text += f" else {{\n{other.text}\n}}" if otherwise else ""
    return Piece(text, lambda t: (then if condition.run(t) else other).run(t))


def repeated(text, condition, body, update):
    def run(t):
        while condition is None or condition.run(t):
            t.tick()
            if catching(body, t, "break", "continue") == "break" or catching(update, t, "break"):
                return

    return Piece(text, run)


def in_memory(key):
    return lambda t: (t.memory[key], 0)


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.size = rng.choice([1, 3, 8, 12])
        self.strays = rng.random() < 0.5
        self.functions, self.texts, self.continuings = [], [], 0
        self.globals = {
            "own": Name("own", RECORD, in_memory("own"), "private"),
            "rows": Name("rows[lane]", RECORD, in_memory("shared"), "workgroup"),
        }
        for number in range(rng.randint(0, 2)):
            self.function(f"f{number}")
        self.scopes, self.result = [dict(self.globals)], None
        lane = Name("t", "u32", lambda t: ([t.number % self.size], 0))
        self.scopes.append({"t": lane})
        self.body = sequence(
            [self.statement(3, ()) for _ in range(rng.randint(3, 7))] + self.ending()
        )
        access = rng.choice(["read", "read_write"])
        self.text = "\n".join([
            "struct Record { m0: u32, m1: array<u32, 5>, m2: vec3i }",
            f"@group(0) @binding(0) var<storage, {access}> x: array<u32>;",
            f"@group(0) @binding(1) var<storage, read_write> y: array<array<u32, {OUTPUTS}>>;",
            f"var<private> own: Record; var<workgroup> rows: array<Record, {self.size}>;",
            "var<private> lane: u32; var<private> me: u32;",
            *self.texts,
            f"@compute @workgroup_size({self.size})",
            "fn main(@builtin(global_invocation_id) id: vec3u,",
            "        @builtin(local_invocation_index) t: u32) {",
            "lane = t; me = id.x; _ = x[0]; y[me][0] = 0u;",
            self.body.text,
            "}",
        ])  # fmt: skip

    def model(self, number, inputs):
        thread = Thread(number, inputs)
        catching(self.body, thread, "return")
        return thread

    def visible(self):
        return list({k: v for scope in self.scopes for k, v in scope.items()}.values())

    def declare(self, keyword, kind, value, is_writable=True):
        """A statement, and the name that it brings into the innermost scope."""
        free = [name for name in NAMES if name not in self.scopes[-1]]
        text, key = self.rng.choice(free or [f"v{len(self.scopes[-1])}"]), object()
        space = "function" if keyword == "var" and is_writable else None
        self.scopes[-1][text] = name = Name(text, kind, in_memory(key), space)

        def run(t):
            t.memory[key] = [zero(kind) if value is None else value.run(t)]

        rest = f": {spelled(kind)}" if value is None else f" = {value.text}"
        return Piece(f"{keyword} {text}{rest};", run), name

    def index(self, count, depth, is_safe=False):
        rng = self.rng
        kind = rng.choice(SCALARS)
        value = self.value(kind, min(depth, rng.randint(0, 1)))
        if self.strays and not is_safe and rng.random() < 0.7:
            return value
        return binary("%", cast(value, "u32"), literal(count, "u32"), "u32")

    def part(self, whole, depth):
        parts = whole.type[1]
        if whole.type is RECORD or self.rng.random() < 0.2 or depth < 0:
            at = self.rng.randrange(len(parts))
            index, kind = literal(at, "u32"), parts[at]
        else:
            index, kind = self.index(len(parts), depth), parts[0]

        def place(t):
            (outer, at), position = whole.place(t), index.run(t)
            if not 0 <= position < len(parts):
                t.faults.append((position, len(parts)))
            clamped = min(position % 2**32, len(parts) - 1)
            is_stray = clamped != position or isinstance(at, Stray)
            return outer[at], Stray(clamped) if is_stray else clamped

        step = f".m{index.text[:-1]}" if whole.type is RECORD else f"[{index.text}]"
        # No pointer can be made to a vector's component.
        space = whole.space and ("component" if whole.type is VECTOR else whole.space)
        return Name(whole.text + step, kind, place, space)

    def place(self, depth, suits=lambda name: True):
        """Some scalar that is in scope, or None."""
        name = self.rng.choice(self.visible()[::-1][: self.rng.choice([2, 4, 99])])
        while name.type not in SCALARS:
            name = self.part(name, depth - 1)
        return name if suits(name) else None

    def output(self):
        index = self.index(OUTPUTS, 0, is_safe=True)
        return Name(
            f"y[me][{index.text}]", "u32", lambda t: (t.memory["y"][0], index.run(t)), "storage"
        )

    def input(self, depth):
        at = (
            self.index(INPUTS, depth - 1, True)
            if depth > 0
            else literal(self.rng.randrange(INPUTS), "u32")
        )
        return Piece(f"x[{at.text}]", lambda t: t.inputs[at.run(t)])

    def value(self, kind, depth):
        """An expression that is no constant, so that the compiler lets it overflow."""
        rng = self.rng
        choice = rng.random()
        if depth <= 0 or choice < 0.25:
            name = self.place(depth) if rng.random() < 0.75 else None
            value = load(name) if name else self.input(depth)
            return value if name and name.type == kind else cast(value, kind)
        a, b = self.value(kind, depth - 1), self.value(kind, depth - 1)
        if choice < 0.32:
            test = self.condition(depth - 1)
            text = f"select({a.text}, {b.text}, {test.text})"
            return Piece(text, lambda t: (a.run(t), b.run(t))[test.run(t)])
        symbol = rng.choice([*OPERATORS, "+", "-", "%", "min", "max"])
        if rng.random() < 0.6:
            b = self.constant("u32" if symbol in ("<<", ">>") else kind)
        if symbol in ("min", "max"):
            choose = min if symbol == "min" else max
            return Piece(f"{symbol}({a.text}, {b.text})", lambda t: choose(a.run(t), b.run(t)))
        return binary(symbol, a, cast(b, "u32") if symbol in ("<<", ">>") else b, kind)

    def constant(self, kind):
        return literal(self.rng.choice([1, 1, 2, 3, 4, 5, 7] + [-1, -3] * (kind == "i32")), kind)

    def condition(self, depth):
        rng, kind = self.rng, self.rng.choice(SCALARS)
        if depth <= 0 or rng.random() < 0.7:
            other = self.constant(kind) if rng.random() < 0.6 else self.value(kind, 0)
            return compared(
                rng.choice(list(COMPARE)), self.value(kind, rng.randint(0, depth)), other
            )
        a, b = self.condition(depth - 1), self.condition(depth - 1)
        return rng.choice([
            Piece(f"({a.text} && {b.text})", lambda t: a.run(t) and b.run(t)),
            Piece(f"({a.text} || {b.text})", lambda t: a.run(t) or b.run(t)),
            Piece(f"!{a.text}", lambda t: not a.run(t)),
        ])  # fmt: skip

    def observe(self, name=None):
        """Mix a value into the results."""
        target, value = self.output(), cast(load(name) if name else self.value("i32", 2), "u32")
        mixed = binary("+", binary("*", load(target), literal(31, "u32"), "u32"), value, "u32")
        return assigned(target, "", mixed)

    def ending(self):
        return [self.observe(self.place(1)) for _ in range(3)]

    def block(self, depth, jumps, is_scope=True):
        self.scopes += [{}] * is_scope
        count = self.rng.randint(1, 3)
        pieces = [*(self.statement(depth - 1, jumps) for _ in range(count)), self.observe()]
        del self.scopes[len(self.scopes) - is_scope :]
        return sequence(pieces)

    def statement(self, depth, jumps):
        kinds = ["variable"] * 3 + ["assignment"] * 3 + ["alias", "call", "leave"]
        kinds += ["branch", "switch", "counted", "counted", "counted", "looped"] * (depth > 0)
        return getattr(self, self.rng.choice(kinds))(depth, jumps) or self.observe()

    def variable(self, *_):
        kind, keyword = self.rng.choice(TYPES), self.rng.choice(["var", "var", "let"])
        if keyword == "var" and (kind not in SCALARS or self.rng.random() < 0.4):
            return self.declare("var", kind, None)[0]
        alike = [name for name in self.visible() if name.type == kind]
        if kind not in SCALARS:
            return alike and self.declare("let", kind, load(self.rng.choice(alike)))[0]
        is_constant = keyword == "var" and self.rng.random() < 0.4
        return self.declare(
            keyword, kind, self.constant(kind) if is_constant else self.value(kind, 2)
        )[0]

    def assignment(self, *_):
        target = self.place(2, lambda name: name.space)
        symbol = self.rng.choice(["", "", "+", "+", "-", "^", "%", "/"])
        if target is None:
            return None
        is_constant = self.rng.random() < 0.3
        return assigned(
            target,
            symbol,
            self.constant(target.type) if is_constant else self.value(target.type, 2),
        )

    def pointee(self, suits):
        name = self.rng.choice([*self.visible(), self.output()])
        while not suits(name) and name.type not in SCALARS:
            name = self.part(name, 1)
        return name if suits(name) and name.space not in (None, "component") else None

    def alias(self, *_):
        target = self.pointee(lambda name: name.type in SCALARS or self.rng.random() < 0.5)
        if target is None:
            return None
        piece, name = self.declare("let", target.type, Piece(f"&{target.text}", target.place))
        self.scopes[-1][name.text] = Name(
            f"(*{name.text})", target.type, lambda t: operator.getitem(*name.place(t)), target.space
        )
        return piece

    def function(self, name):
        rng = self.rng
        space = rng.choice(["function", "private", "workgroup", "storage"])
        kind = "u32" if space == "storage" else rng.choice(["u32", LIST, RECORD])
        key, other = object(), object()
        self.result = "i32"
        self.scopes = [dict(self.globals), {
            "a": Name("(*a)", kind, lambda t: t.memory[key], space),
            "b": Name("b", "i32", in_memory(other)),
        }]  # fmt: skip
        # WGSL forbids reaching one variable both through a pointer and by its name.
        self.scopes[0].pop({"private": "own", "workgroup": "rows"}.get(space), None)
        if space == "storage":
            self.output = lambda: self.scopes[1]["a"]._replace(text="(*result)")
        functions, self.functions = (
            self.functions,
            [f for f in self.functions if f[1] == space != "storage"],
        )
        body = sequence([self.block(2, (), is_scope=False), self.returning()])
        vars(self).pop("output", None)
        access = ", read_write" * (space == "storage")
        self.texts.append(
            f"fn {name}(a: ptr<{space}, {spelled(kind)}{access}>, b: i32) -> i32 {{\n"
            f"let result = a;\n{body.text}\n}}"
        )

        def run(t, place, number):
            t.memory[key], t.memory[other] = place, [number]
            catching(body, t, "return")
            return t.memory["result"]

        self.functions = [*functions, (name, space, kind, run)]

    def call(self, *_):
        if not self.functions:
            return None
        name, space, kind, run = self.rng.choice(self.functions)
        targets = [
            self.pointee(lambda each: (each.type, each.space) == (kind, space)) for _ in range(8)
        ]
        target, number = next(filter(None, targets), None), self.value("i32", 1)
        if target is None:
            return None
        text = f"{name}(&{target.text}, {number.text})"
        result = Piece(text, lambda t: run(t, target.place(t), number.run(t)))
        if self.rng.random() < 0.5:
            return self.declare("let", "i32", result)[0]
        first, second = self.condition(0), compared(">", result, literal(0, "i32"))
        both = Piece(f"{first.text} && {second.text}", lambda t: first.run(t) and second.run(t))
        return guarded(both, self.observe())

    def returning(self):
        if self.result is None:
            return jump("return")
        value = self.value(self.result, 1)
        keep = Piece("", lambda t: t.memory.update(result=value.run(t)))
        return sequence([keep, jump("return", f"return {value.text};")])

    def leave(self, _, jumps):
        words = [*jumps * 3, *["return"] * (not self.continuings)]
        if not words or not (jumps or self.rng.random() < 0.3):
            return None
        word = self.rng.choice(words)
        return guarded(self.condition(1), self.returning() if word == "return" else jump(word))

    def branch(self, depth, jumps):
        condition, then = self.condition(2), self.block(depth, jumps)
        return guarded(
            condition, then, self.block(depth, jumps) if self.rng.random() < 0.5 else None
        )

    def switch(self, depth, jumps):
        selector = self.index(5, 1, is_safe=True)
        labels = self.rng.choice(
            [["0u, 2u", "default", "1u"], ["3u, default"], ["default"], ["1u", "4u", "default"]]
        )
        bodies = [self.block(depth, (*jumps, "break")) for _ in labels]
        cases = "\n".join(
            f"case {label}: {{\n{body.text}\n}}" for label, body in zip(labels, bodies, strict=True)
        )

        def run(t):
            wanted = (f"{selector.run(t)}u", "default")
            catching(
                next(b for w in wanted for s, b in zip(labels, bodies, strict=True) if w in s),
                t,
                "break",
            )

        return Piece(f"switch {selector.text} {{\n{cases}\n}}", run)

    def bound(self, kind):
        """A small number, which may be a constant, or change while a loop runs."""
        if self.rng.random() < 0.35:
            return literal(self.rng.choice([0, 1, 4, 5, 6, 16]), kind)
        source = self.input(1) if self.rng.random() < 0.5 else self.value("u32", 0)
        return cast(binary("%", source, literal(self.rng.choice([4, 7, 40]), "u32"), "u32"), kind)

    def counted(self, depth, _):
        rng, kind = self.rng, self.rng.choice(SCALARS)
        symbol, relations = rng.choice([
            ("+", "< <="), ("+", "< <= !="), ("+", "<"), ("-", "> >="),
            (">>", ">"), ("/", ">"), ("*", "< <="),
        ])  # fmt: skip
        step = literal(
            rng.choice([1, 1, 2, 3]) + (symbol in "*/"), "u32" if symbol == ">>" else kind
        )
        first = self.bound(kind) if symbol != "*" else literal(1, kind)
        shift = wrapped(2**31 * (1 + (kind == "u32")) - 8, kind) * (
            symbol == "+" and rng.random() < 0.05
        )
        if shift:  # The counter comes to the end of its type.
            first = literal(shift, kind)
        self.scopes.append({})
        setup, counter = self.declare("var", kind, first, is_writable=rng.random() < 0.15)
        end = literal(0, kind) if symbol in (">>", "/") else self.bound(kind)
        if shift:
            end = binary("+", cast(self.input(0), kind), literal(shift, kind), kind)
        condition = compared(rng.choice(relations.split()), load(counter), end)
        update = assigned(counter, symbol, step)
        if rng.random() < 0.2:
            update = assigned(counter, "", binary(symbol, load(counter), step, kind))
        if rng.random() < 0.7:
            body = self.block(depth, ("break", "continue", "continue"))
            head = f"for ({setup.text} {condition.text}; {update.text[:-1]})"
            loop = repeated(f"{head} {{\n{body.text}\n}}", condition, body, update)
            whole = Piece(loop.text, sequence([setup, loop]).run)
        else:
            inner = self.block(depth, ("break",))
            body = sequence([Piece(f"{{\n{inner.text}\n}}", inner.run), update])
            loop = repeated(
                f"while {condition.text} {{\n{body.text}\n}}", condition, body, sequence([])
            )
            whole = sequence([setup, loop, self.observe(counter)])
            whole = Piece(f"{{\n{whole.text}\n}}", whole.run)
        self.scopes.pop()
        return whole

    def looped(self, depth, _):
        """A `loop` that ends on data, and whose `continuing` uses what its body has declared."""
        rng, key = self.rng, object()
        counter = Name(f"n{len(self.scopes)}", "u32", in_memory(key))
        setup = Piece(f"var {counter.text} = 0u;", lambda t: t.memory.update({key: [0]}))
        limit = binary("%", self.input(0), literal(5, "u32"), "u32")
        limit = (
            binary("+", limit, literal(1, "u32"), "u32") if rng.random() < 0.5 else self.input(0)
        )
        self.scopes.append({counter.text: counter})
        self.scopes.append({})
        early, seen = self.declare(
            "let", "u32", binary("+", load(counter), literal(1, "u32"), "u32")
        )
        head = sequence([early, *filter(None, [self.variable(), self.alias()])])
        inner = self.block(depth, ("break", "continue"))
        done = compared("==", load(seen), limit)
        self.continuings += 1
        update = sequence([assigned(counter, "+", literal(1, "u32")), self.block(depth - 1, ())])
        self.continuings -= 1
        body = sequence([head, Piece(f"{{\n{inner.text}\n}}", inner.run)])
        last = guarded(done, jump("break"))
        del self.scopes[-2:]
        if rng.random() < 0.5:
            body, text = (
                sequence([head, last, Piece(f"{{\n{inner.text}\n}}", inner.run)]),
                update.text,
            )
        else:
            first, _, rest = update.text.partition("\n")
            update, text = (
                sequence([update, last]),
                f"{first}\n{{\n{rest}\n}}\nbreak if {done.text};",
            )
        loop = repeated(f"loop {{\n{body.text}\ncontinuing {{\n{text}\n}}\n}}", None, body, update)
        whole = sequence([setup, loop])
        return Piece(f"{{\n{whole.text}\n}}", whole.run)
