"""Makes cases of the model's overloads: with each kind of operand, alone and in an expression."""

import contextlib
import itertools
import math
import random
import re
from functools import partial

import numpy as np

from .cases import THREADS, Case
from .model import overloads
from .values import ABSTRACT, FLOATS, Type, each, fitted, literal, samples

#: What the first operand, the middle ones and the last are. An untyped one has no suffix, and
#: a `let` is constant only to the driver, which works it out with code of its own.
OPERANDS = {
    "run time": ("input", "input", "input"),
    "constant": ("literal", "literal", "literal"),
    "override": ("override", "override", "override"),
    "let": ("let", "let", "let"),
    "input first": ("input", "untyped", "untyped"),
    "input last": ("untyped", "untyped", "input"),
    "override first": ("override", "untyped", "untyped"),
}
_OVERRIDABLE = {Type(scalar) for scalar in ("bool", "i32", "u32", *FLOATS)}
_OPERATOR = re.compile(r"\(\{\} ([-+*/%&|^]|<<|>>) \{\}\)")


def entries():
    """The name of each case, and the function that makes it."""
    table = [*overloads()]
    for mode, (first, middle, last) in OPERANDS.items():
        for overload in table:
            types, result = overload.parameters, overload.result
            title = overload.form.format(*types)
            kinds = [first, *[middle] * (len(types) - 2), last][: len(types)]
            if mode != "constant" and any(kind.scalar in ABSTRACT for kind in types):
                continue
            if first == "override" and not {Type(kind.scalar) for kind in types} <= _OVERRIDABLE:
                continue
            if first != last and len(types) == 1:
                continue
            places = ["alone", "nested"]
            if mode == "constant" or (mode == "override" and result in _OVERRIDABLE):
                places.append("declared")
            if first == "input" and _OPERATOR.fullmatch(overload.form) and types[0] == result:
                places.append("assigned")
            for place in places:
                name = f"{title}, {mode}, {place}"
                yield name, partial(_Maker(name, overload, kinds, place).case)


def _opposite(kind):
    """A unary operator that undoes itself, and its meaning."""
    if kind.scalar == "bool":
        return "!", lambda x: not x
    return ("~", lambda x: ~x) if kind.scalar[0] == "u" else ("-", lambda x: -x)


def _fit(kind, value):
    return each(partial(fitted, kind.scalar), value).reshape(kind.shape)


class _Maker:
    def __init__(self, name, overload, kinds, place):
        self._name, self._overload, self._kinds, self._place = name, overload, kinds, place

    def case(self):
        self._random = random.Random(self._name)
        self._inputs, self._head, self._lets, self._constants = [], [], [], {}
        overload, result = self._overload, self._overload.result.concrete
        rows = self._rows()
        operands = [self._operand(n, [row[n] for row in rows]) for n in range(len(self._kinds))]
        text, results = overload.form.format(*operands), [self._result(row) for row in rows]
        body = " ".join(self._lets)
        if self._place == "declared":
            self._head.append(f"{self._kinds[0].replace('literal', 'const')} made$ = {text};")
            text = "made$"
        elif self._place == "assigned":
            sign = _OPERATOR.fullmatch(overload.form)[1]
            body, text = f"var made = {operands[0]}; made {sign}= {operands[1]};", "made"
        elif self._place == "nested":
            text, results = self._nested(text, results)
        # An untyped result takes the type that is declared, and any other must have it.
        body += f"let r: {result} = {text};"
        body += "".join(f"OUT{n} = {part};" for n, part in enumerate(result.components("r")))
        share = (overload.errors or {}).get(result.scalar, 0)
        errors = [
            0 if value is None or not share else share * _largest(value, *row)
            for value, row in zip(results, rows, strict=True)
        ]
        outputs = [
            (result.scalar, [None if value is None else value[index] for value in results], errors)
            for index in np.ndindex(result.shape)
        ]
        return Case(self._name, body, self._inputs, outputs, " ".join(self._head), self._constants)

    def _draw(self):
        operands = []
        for position, kind in enumerate(self._overload.parameters):
            pool = (self._overload.pools or {}).get(position) or samples(kind.scalar)
            numbers = self._random.choices(pool, k=math.prod(kind.shape))
            operands.append(np.array(numbers, object).reshape(kind.shape))
        return operands

    def _result(self, operands):
        overload = self._overload
        with contextlib.suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            exact = _fit(overload.result, overload.meaning(*operands))
            value = _fit(overload.result.concrete, exact)
            if overload.result.scalar != "int" or np.all(value == exact):
                return value
        return None

    def _rows(self):
        """Each thread's operands. Those that the compiler knows are allowed as constants."""
        draws = (self._draw() for _ in range(20_000))
        defined = (row for row in draws if self._result(row) is not None)
        if set(self._kinds) == {"input"}:
            return [*itertools.islice(defined, THREADS)]
        is_free = self._kinds[0] == "let"
        fixed = next(row for row in defined if is_free or self._overload.allows(*row))
        return [fixed] + [
            [
                new if kind == "input" else old
                for kind, new, old in zip(self._kinds, row, fixed, strict=True)
            ]
            for row in itertools.islice(draws, THREADS - 1)
        ]

    def _operand(self, position, values):
        kind, how = self._overload.parameters[position], self._kinds[position]
        sign = ""
        if how == "input" and self._place == "nested" and len(kind.shape) < 2:
            sign, undo = _opposite(kind)
            values = [_fit(kind, each(undo, value)) for value in values]
        parts = []
        for index in np.ndindex(kind.shape):
            numbers = [value[index] for value in values]
            if how == "input":
                parts.append(f"IN{len(self._inputs)}")
                self._inputs.append((kind.scalar, numbers))
            elif how == "override":
                parts.append(self._override(kind.scalar, numbers[0]))
            else:
                parts.append(literal(kind.scalar, numbers[0], self._is_typed(position)))
        if how == "let":
            self._lets.append(f"let known{position} = {kind.made_of(parts)};")
            return f"known{position}"
        return f"({sign}{kind.made_of(parts)})" if sign else kind.made_of(parts)

    def _is_typed(self, position):
        """Whether nothing else would give a literal the type that the case is about."""
        deciding = self._kinds[: self._overload.deciding]
        is_decided = position >= len(deciding) or set(deciding) != {"untyped"}
        is_default = self._overload.parameters[position].scalar in ABSTRACT.values()
        return self._kinds[position] != "untyped" or not (is_decided or is_default)

    def _override(self, scalar, number):
        """Half are given by the host, which passes doubles, and half keep their default."""
        name = f"given{len(self._head)}$"
        if self._random.random() < 0.5 and float(number) == number:
            self._head.append(f"override {name}: {scalar};")
            self._constants[name] = number
        else:
            self._head.append(f"override {name} = {literal(scalar, number)};")
        return name

    def _nested(self, text, results):
        """Under the operators that bind most tightly, which show any bracket that is lost."""
        kind = self._overload.result.concrete
        if self._random.random() < 0.5:
            text = f"{kind}({text})"
        if len(kind.shape) == 2:
            return f"({text} * -1)", [None if each is None else -each for each in results]
        sign, undo = _opposite(kind)
        if kind.shape:
            text += "." + "xyzw"[: kind.shape[0]][::-1]
        turned = (None if r is None else _fit(kind, each(undo, np.flip(r))) for r in results)
        return sign + text, [*turned]


def _largest(*values):
    return max(1, *(abs(number) for value in values for number in value.flat))
