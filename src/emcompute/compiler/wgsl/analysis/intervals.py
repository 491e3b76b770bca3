"""Arithmetic on ranges of integers. It is exact: `fitted` allows for a type's wrapping."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..types import ABSTRACT_INT, ValueType, scalar_of

_CONVERSION = re.compile(r"[iu](32|64)|vec[234][iu]?|select")


class Interval(NamedTuple):
    """A range of integers that includes both of its ends."""

    low: int
    high: int

    def is_within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


_ANY = Interval(-(1 << 64), 1 << 64)


def is_integer(kind: ValueType | None) -> bool:
    """Whether it is an integer or a vector of them."""
    scalar = scalar_of(kind)
    return scalar is not None and scalar.name[0] in "iu"


def of_type(kind: ValueType | None) -> Interval:
    scalar = scalar_of(kind)
    if scalar is None or scalar is ABSTRACT_INT or not is_integer(scalar):
        return _ANY
    span = 1 << (8 * scalar.size)
    return Interval(0, span - 1) if scalar.name[0] == "u" else Interval(-span // 2, span // 2 - 1)


def fitted(exact: Interval | None, kind: ValueType | None) -> Interval:
    """The range of a result in its type. An abstract result may end up in any integer type."""
    whole = of_type(kind)
    safe = Interval(0, (1 << 31) - 1) if whole is _ANY else whole
    return exact if exact is not None and exact.is_within(*safe) else whole


def hull(parts: Sequence[Interval]) -> Interval:
    return Interval(min(part.low for part in parts), max(part.high for part in parts))


def narrowed(own: Interval, relation: str, other: Interval) -> Interval:
    """The part of `own` where a comparison holds, or all of it if that code can never run."""
    low, high = own
    if relation in ("<", "<=", "=="):
        high = min(high, other.high - (relation == "<"))
    if relation in (">", ">=", "=="):
        low = max(low, other.low + (relation == ">"))
    if relation == "!=" and other.low == other.high:
        low, high = low + (low == other.low), high - (high == other.low)
    return Interval(low, high) if low <= high else own


def apply(name: str, operands: Sequence[Interval]) -> Interval | None:
    """The range of an operator's or a built-in function's result, if it is known."""
    if _CONVERSION.fullmatch(name):
        return hull(operands)
    if name == "clamp":
        raised = _binary("max", *operands[:2])
        return raised and _binary("min", raised, operands[2])
    if len(operands) == 1:
        return Interval(-operands[0].high, -operands[0].low) if name == "-" else None
    return _binary(name, *operands) if len(operands) == 2 else None


def _binary(name: str, a: Interval, b: Interval) -> Interval | None:
    if name == "+":
        return Interval(a.low + b.low, a.high + b.high)
    if name == "-":
        return Interval(a.low - b.high, a.high - b.low)
    if name == "*":
        products = [x * y for x in a for y in b]
        return Interval(min(products), max(products))
    if name in ("min", "max"):
        choose = min if name == "min" else max
        return Interval(choose(a.low, b.low), choose(a.high, b.high))
    if name == "&" and max(a.low, b.low) >= 0:
        return Interval(0, min(side.high for side in (a, b) if side.low >= 0))
    if min(a.low, b.low) < 0:
        return None
    if name == "/":  # Dividing by zero gives the dividend.
        return Interval(a.low // (b.high or 1), a.high // (b.low or 1))
    if name == "%":
        return Interval(0, min(a.high, max(b.high - 1, 0)))
    if name in ("|", "^"):
        return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1)
    if name == ">>":  # A count wraps at the width of the type.
        return Interval(a.low >> b.high, a.high >> b.low) if b.high < 32 else Interval(0, a.high)
    return Interval(a.low << b.low, a.high << b.high) if name == "<<" and b.high < 32 else None
