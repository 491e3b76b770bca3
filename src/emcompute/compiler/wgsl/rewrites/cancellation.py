"""Finds the float arithmetic that a compiler could cancel, as if floats were real numbers.

`(a + b) - a` is how a program learns what a sum has rounded away, and `x - x` how it learns whether
x is finite. They are found by value numbering, which gives equal values the same number. It misses
changes through pointers, calls, other threads and other indices, so a rewrite must stay right where
two values only seem equal. A mistake then leaves a sum as the compiler has it, or slows one down.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ..arithmetic import COMPARISONS
from ..inference import is_pure
from ..parser import ParsedModule
from ..tree import LOOPS, Declaration, Expr, Statement, nodes_of
from ..types import ScalarType, VectorType, scalar_of

#: The search for a term goes _DEPTH sums deep, and that for a part of a variable _MOST_STORES back.
_DEPTH, _MOST_STORES = 4, 32


class _Sum(NamedTuple):
    """A sum's expression or compound assignment, and each term's sign and value number."""

    site: Expr | Statement | None
    terms: tuple[tuple[int, int], ...]


def is_float(node: Expr) -> bool:
    """Whether it is a float, or a vector of them, that is worked out on the device."""
    scalar = scalar_of(node.type) if isinstance(node.type, ScalarType | VectorType) else None
    return scalar is not None and scalar.name[0] == "f" and not node.is_constant


class Cancellations:
    def __init__(self, module: ParsedModule, function: Declaration) -> None:
        self._module = module
        #: The additions, subtractions and `fma`s that have to be rounded as they are written.
        self.fragile: dict[Expr | Statement, None] = {}
        #: The operators on floats whose two operands seem to be the same value.
        self.reflexive: set[Expr | Statement] = set()
        self._numbers: dict[Hashable, int] = {}
        self._sums: dict[int, _Sum] = {}
        #: For a value that a store has changed in part: the old value, the step, the new part.
        self._stores: dict[int, tuple[int, Hashable, int]] = {}
        self._variables: dict[Declaration | None, int] = {}
        self._of: dict[Expr, int] = {}
        self._follow(function.body)

    def _number(self, key: Hashable = None) -> int:
        """The value number for `key`. Without a key, a new number that equals no other."""
        return self._numbers.setdefault(key or object(), len(self._numbers))

    def _follow(self, statement: Statement) -> None:
        kind = statement.kind
        if kind == "block":
            for part in statement.parts:
                self._follow(part)
            return
        if statement.setup is not None:
            self._follow(statement.setup)
        written = [s.values[0].path()[0] for s in statement.walk() if s.kind == "assign"]
        changed = {*map(self._module.declaration_of, written)} if statement.parts else set()
        if kind in LOOPS:
            self._forget(changed)
        for node in nodes_of(statement.values):
            self._of[node] = self._value(node)
        before = {each: self._variable(each) for each in changed}
        for part in statement.parts:
            self._follow(part)
            self._variables |= before
        self._forget(changed)
        if statement.declared is not None:
            values = statement.values
            self._variables[statement.declared] = self._of[values[0]] if values else self._number()
        elif kind == "assign":
            self._assign(statement)

    def _forget(self, variables: set[Declaration | None]) -> None:
        self._variables |= {each: self._number() for each in variables}

    def _variable(self, declared: Declaration | None) -> int:
        return self._variables.setdefault(declared, self._number(declared))

    def _assign(self, statement: Statement) -> None:
        target, new = statement.values[0], self._number()
        if statement.operator == "=":
            new = self._of[statement.values[1]]
        elif statement.operator in ("+=", "-=") and is_float(target):
            new = self._operation(statement, statement.operator[0], *statement.values)
        base, *accesses = target.path()
        for access in reversed([each for each in accesses if each.kind != "unary"]):
            part, new = new, self._number()
            self._stores[new] = self._of[access.children[0]], self._step(access), part
        self._variables[self._module.declaration_of(base)] = new

    def _step(self, access: Expr) -> Hashable:
        return access.text if access.kind == "member" else self._of[access.children[1]]

    def _part(self, whole: int, step: Hashable) -> int:
        for _ in range(_MOST_STORES):
            if whole not in self._stores:
                break
            whole, stored, part = self._stores[whole]
            if stored == step:
                return part
        return self._number((whole, step))

    def _value(self, node: Expr) -> int:
        operands = tuple(self._of[child] for child in node.children)
        if node.kind == "name" and (declared := self._module.declaration_of(node)):
            return self._variable(declared)
        if node.is_access:
            is_whole = node.kind == "unary"
            return operands[0] if is_whole else self._part(operands[0], self._step(node))
        if node.kind == "call" and not is_pure(self._module, node):
            return self._number()
        is_comparison = node.text in COMPARISONS
        if node.kind == "binary" and is_float(node.children[0] if is_comparison else node):
            return self._operation(node, node.text, *node.children)
        number = self._number((node.kind, node.text, operands))
        if node.kind == "unary" and node.text == "-":
            self._sums[number] = _Sum(None, ((-1, operands[0]),))
        elif self._module.is_builtin_call(node, ("fma",)) and is_float(node):
            product = self._number(("*", *sorted(operands[1:3])))
            self._add(number, _Sum(node, ((1, product), (1, operands[3]))))
        return number

    def _operation(self, site: Expr | Statement, operator: str, left: Expr, right: Expr) -> int:
        a, b = self._of[left], self._of[right]
        if a == b:
            self.reflexive.add(site)
        number = self._number((operator, *(sorted((a, b)) if operator in "+*" else (a, b))))
        if operator in ("+", "-"):
            self._add(number, _Sum(site, ((1, a), (1 if operator == "+" else -1, b))))
        return number

    def _add(self, number: int, total: _Sum) -> None:
        self._sums[number] = total
        first, second = ([*self._terms(*term, _DEPTH)] for term in total.terms)
        if not {(-sign, term) for sign, term in first}.isdisjoint(second):
            parts = [self._sums.get(term) for _, term in (*first, *second)]
            self.fragile |= {each.site: None for each in (total, *parts) if each and each.site}

    def _terms(self, sign: int, number: int, depth: int) -> Iterator[tuple[int, int]]:
        """A term, and those that it is the sum of."""
        yield sign, number
        if depth and number in self._sums:
            for own, term in self._sums[number].terms:
                yield from self._terms(sign * own, term, depth - 1)
