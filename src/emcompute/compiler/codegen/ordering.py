"""The order that sorts and searches follow, as unsigned keys made of an element's words."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.layout import DType
from ..ir import Builder, Value, u32

#: The low word comes first.
Words = Sequence[Value]

_FRACTION_BITS = {16: 10, 32: 23, 64: 20}


class Order(NamedTuple):
    """NaN comes last in either direction, and the two zeros are equal."""

    kind: str
    #: How many of the lowest bits count. The others are zero.
    bits: int
    is_descending: bool = False

    @classmethod
    def of(cls, dtype: DType, is_descending: bool = False) -> "Order":
        return cls(dtype.kind, 8 * dtype.itemsize, is_descending)

    @property
    def words(self) -> int:
        return 1 + (self.bits > 32)

    def key(self, k: Builder, element: Words) -> Words:
        *low, high = element
        sign = 1 << ((self.bits - 1) % 32)
        ones = [*[0xFFFFFFFF] * len(low), 2 * sign - 1]
        if self.kind != "f":
            words = [*low, high ^ sign if self.kind == "i" else high]
            if self.is_descending:
                return [word ^ mask for word, mask in zip(words, ones, strict=True)]
            return words
        size = high & (sign - 1)
        sticky = size | k.cast(low[0] != 0, u32) if low else size
        is_negative = (high >= sign) & (sticky != 0)
        is_nan = sticky > sign - (1 << _FRACTION_BITS[self.bits])
        is_flipped = ~is_negative if self.is_descending else is_negative
        return [
            k.select(is_nan, mask, k.select(is_flipped, word ^ mask, word))
            for word, mask in zip([*low, size | sign], ones, strict=True)
        ]


def precedes(a: Words, b: Words) -> Value:
    is_less = a[0] < b[0]
    for mine, theirs in zip(a[1:], b[1:], strict=True):
        is_less = (mine < theirs) | ((mine == theirs) & is_less)
    return is_less


def split(value: Value) -> Words:
    """The words of an element that was loaded from a buffer as a u32 or a vector."""
    return [value] if value.type.width == 1 else list(value)


def merged(k: Builder, words: Words) -> Value:
    return words[0] if len(words) == 1 else k.vector(*words)
