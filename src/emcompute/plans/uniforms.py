"""Packs a launch's words and the call's numbers into the bytes of its uniform."""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from ..core.geometry import round_up
from ..core.layout import part_dtype
from .plan import Number

#: It takes the words, and all the numbers of the plan.
UniformPacker: TypeAlias = Callable[[Sequence[int], Sequence[Any]], bytes]

#: How `struct` writes a number as whole words, by its dtype's kind and size.
_CODES = {
    (kind, size): code + "x" * (4 - size)
    for kind, codes in {"b": "?", "i": "bhiq", "u": "BHIQ", "f": " efd"}.items()
    for size, code in zip((1, 2, 4, 8), codes, strict=False)
}
#: The least sizes that round to infinity, by a float's bytes.
_OVERFLOWS = {2: 65520, 4: 2**128 - 2**103, 8: 2**1024 - 2**970}


@functools.lru_cache(maxsize=4096)
def packer(words: int, numbers: tuple[Number, ...]) -> UniformPacker:
    if any(number.dtype.kind == "c" for number in numbers):
        return _parts_packer(words, numbers)
    codes = f"<{words}I" + "".join([_CODES[n.dtype.kind, n.dtype.itemsize] for n in numbers])
    size = struct.calcsize(codes)
    pack = struct.Struct(f"{codes}{round_up(size, 16) - size}x").pack
    if any(number.may_overflow for number in numbers):
        return lambda own, given: pack(*own, *[_saturated(given[n.position], n) for n in numbers])
    if not numbers:
        return lambda own, _: pack(*own)
    if len(numbers) == 1:
        position = numbers[0].position
        return lambda own, given: pack(*own, given[position])
    pick = itemgetter(*[number.position for number in numbers])
    return lambda own, given: pack(*own, *pick(given))


def _parts_packer(words: int, numbers: Sequence[Number]) -> UniformPacker:
    """A complex number goes as two real ones."""
    sources = [
        (number, name)
        for number in numbers
        for name in (("real", "imag") if number.dtype.kind == "c" else ("real",))
    ]
    parts = [Number(at, part_dtype(n.dtype), n.may_overflow) for at, (n, _) in enumerate(sources)]
    pack = packer(words, tuple(parts))
    return lambda own, given: pack(own, [getattr(given[n.position], name) for n, name in sources])


def _saturated(value: Any, number: Number) -> Any:
    if number.may_overflow and abs(value) >= _OVERFLOWS[number.dtype.itemsize]:
        return math.inf if value > 0 else -math.inf
    return value
