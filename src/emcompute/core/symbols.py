"""Integers that record what is done with them, so that one run of a planner serves many lengths.

A Symbol has a value, and gives the answers that its value would. Arithmetic on it is written down
as Python, and each comparison narrows the range for which that run holds. Whatever else is done
with one, such as `range(n)` or `float(n)`, pins it to its value. It is no `int`, so nothing can
read its value unseen.
"""

import math
import operator
from collections.abc import Callable
from typing import Any


class Term:
    """A variable, or a formula that is not linear in one."""

    def __init__(self, name: str, text: str, value: int) -> None:
        self.name, self.text, self.value = name, text, value
        #: The values for which every comparison so far would have had the same answer.
        self.low, self.high = -math.inf, math.inf


class Formulas:
    """All that one run has worked out, in order."""

    def __init__(self) -> None:
        self.terms: dict[str, Term] = {}

    def symbol(self, text: str, value: int) -> "Symbol":
        if text not in self.terms:
            self.terms[text] = Term(f"v{len(self.terms)}", text, value)
        return Symbol(self, self.terms[text], 1, 0)

    def lines(self) -> list[str]:
        """Python that works each term out, and returns None unless the run holds for it."""
        lines = []
        for term in self.terms.values():
            lines.append(f"{term.name} = {term.text}")
            tests = [f"{term.name} < {term.low}"] * (term.low > -math.inf)
            tests += [f"{term.name} > {term.high}"] * (term.high < math.inf)
            if tests:
                lines.append(f"if {' or '.join(tests)}: return None")
        return lines


def _pinning(function: Callable[..., Any]) -> tuple[Any, Any]:
    """The plain and the reflected method of an operator that needs the value itself."""
    return lambda self, x: function(int(self), x), lambda self, x: function(x, int(self))


def _comparing(function: Callable[[Any, Any], bool]) -> Any:
    def method(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, int | Symbol):
            return function(int(self), other) if isinstance(other, float) else NotImplemented
        difference = self - other
        if isinstance(difference, Symbol):
            difference._keep_answer(function)
        return function(value_of(difference), 0)

    return method


class Symbol:
    """`factor * term + constant`, where the factor is not 0."""

    __slots__ = ("constant", "factor", "formulas", "term")

    def __init__(self, formulas: Formulas, term: Term, factor: int, constant: int) -> None:
        self.formulas, self.term, self.factor, self.constant = formulas, term, factor, constant

    @property
    def text(self) -> str:
        scaled = self.term.name if self.factor == 1 else f"{self.factor} * {self.term.name}"
        return f"({scaled} + {self.constant})" if self.constant else f"({scaled})"

    def _linear(self, factor: int, constant: int) -> Any:
        return Symbol(self.formulas, self.term, factor, constant) if factor else constant

    def _formula(self, sign: str, function: Callable[[int, int], int], a: Any, b: Any) -> Any:
        if not (isinstance(a, int | Symbol) and isinstance(b, int | Symbol)):
            return function(*[int(x) if isinstance(x, Symbol) else x for x in (a, b)])
        texts = [x.text if isinstance(x, Symbol) else f"({int(x)})" for x in (a, b)]
        text = f" {sign} ".join(sorted(texts) if sign in "+*" else texts)
        return self.formulas.symbol(text, function(value_of(a), value_of(b)))

    def _keep_answer(self, compare: Callable[[Any, Any], bool]) -> None:
        """Narrow the term to the values around its own for which `compare(self, 0)` is the same."""
        term, factor, constant = self.term, self.factor, self.constant
        answer, crossing = compare(value_of(self), 0), -constant // factor
        for edge in (crossing - 1, crossing, crossing + 1):  # The answer can change only here.
            if compare(factor * edge + constant, 0) != answer:
                if edge < term.value:
                    term.low = max(term.low, edge + 1)
                else:
                    term.high = min(term.high, edge - 1)

    __lt__, __le__, __gt__ = map(_comparing, (operator.lt, operator.le, operator.gt))
    __ge__, __eq__, __ne__ = map(_comparing, (operator.ge, operator.eq, operator.ne))

    def __hash__(self) -> int:
        """Not its value's: a cache must not answer with what it knows of that integer."""
        return hash((self.term, self.factor, self.constant))

    def __index__(self) -> int:
        self.term.low = self.term.high = self.term.value
        return value_of(self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __repr__(self) -> str:
        return repr(int(self))

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return self._linear(self.factor, self.constant + other)
        if isinstance(other, Symbol) and other.term is self.term:
            return self._linear(self.factor + other.factor, self.constant + other.constant)
        return self._formula("+", operator.add, self, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int):
            return self._linear(self.factor * other, self.constant * other)
        if isinstance(other, Symbol) and not (self.constant or other.constant):
            product = self._formula("*", operator.mul, self._linear(1, 0), other._linear(1, 0))
            return product * (self.factor * other.factor)
        return self._formula("*", operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int) and other and not self.factor % other:
            return self._linear(self.factor // other, self.constant // other)
        if other == 0:  # The comparison also keeps a divisor that is a Symbol from 0.
            return int(self) // 0
        if isinstance(other, Symbol) and other.text == self.text:
            return 1
        return self._formula("//", operator.floordiv, self, other)

    def __mod__(self, other: Any) -> Any:
        if isinstance(other, int) and other and not self.factor % other:
            return self.constant % other
        if other == 0:
            return int(self) % 0
        if isinstance(other, int) and other >> 31 and 0 <= self < other:  # Words wrap at 2**32.
            return self
        return self._formula("%", operator.mod, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._formula("//", operator.floordiv, other, self or 0)

    def __rmod__(self, other: Any) -> Any:
        return self._formula("%", operator.mod, other, self or 0)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __lshift__(self, count: Any) -> Any:
        return self * (1 << count)

    def __rshift__(self, count: Any) -> Any:
        return self // (1 << count)

    __truediv__, __rtruediv__ = _pinning(operator.truediv)
    __pow__, __rpow__ = _pinning(operator.pow)
    __and__, __rand__ = _pinning(operator.and_)
    __or__, __ror__ = _pinning(operator.or_)
    __rlshift__, __rrshift__ = _pinning(operator.lshift)[1], _pinning(operator.rshift)[1]

    def bit_length(self) -> int:
        """An ordinary integer, so the run holds for all lengths up to the same power of two."""
        count, size = value_of(self).bit_length(), abs(self)
        _ = (1 << count >> 1) <= size < (1 << count)  # The comparisons narrow its range.
        return count


def value_of(number: "int | Symbol") -> int:
    """Without narrowing anything."""
    if isinstance(number, Symbol):
        return number.factor * number.term.value + number.constant
    return number
