"""The memory in which a backward kernel's threads add up the gradient of an array.

It has the derivative by each real number of the array. One that many threads read has several
copies of each, so that their sums neither wait for each other nor grow long enough to lose digits.

GPUs have no atomics of 64 bits. So a float64 is held as `LIMBS` words, each the high word of a
float64, and is the sum of those. Any mixture of two numbers' limbs is then a valid partial sum.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from ...arrays.array import Array, wrap
from ...arrays.functions.composite import where
from ...arrays.functions.creation import zeros
from ...arrays.functions.elementwise import isfinite
from ...arrays.functions.manipulation import stack
from ...compiler.codegen import operations as op
from ...compiler.ir import Value, i32, u32
from ...core.layout import DType, part_dtype
from ...core.promotion import BOOL, DOUBLE, FLOAT, UINT
from ...gradients.cotangents import conjugated
from ...resident.view import View
from ..translation import cooperation, memory
from ..translation.memory import ArrayPart
from ..translation.writer import Writer

#: Each has 21 of the 53 bits.
LIMBS = 3
_WORDS = np.dtype(np.uint64)


def accumulator_dtype(dtype: DType) -> DType:
    return UINT if part_dtype(dtype) == DOUBLE else FLOAT


def new_accumulator(like: Any, first: View | None, copies: int, device: Any) -> Array:
    """For an array with the layout `like`. Its axes are the real numbers, copies and limbs."""
    count, dtype = like.size * (1 + (like.dtype.kind == "c")), accumulator_dtype(like.dtype)
    if first is None:
        return zeros((count, copies, LIMBS if dtype == UINT else 1), dtype, device)
    rest: Array = wrap(conjugated(first)).ravel().view(part_dtype(like.dtype))
    limbs = []
    if dtype == FLOAT:
        return rest.astype(FLOAT).reshape(count, 1, 1)
    for _ in range(LIMBS):
        limbs.append((rest.view(_WORDS) >> 32).astype(UINT))
        rest = where(isfinite(rest), rest - _widened(limbs[-1]), 0)
    return stack([each[:, None] for each in limbs], axis=-1)


def _widened(limbs: Array) -> Array:
    words: Array = limbs.astype(_WORDS) << 32
    return words.view(DOUBLE)


def accumulated(sums: Array, like: Any) -> View:
    """The cotangent of the array."""
    found = _widened(sums) if sums.dtype == UINT else sums
    found = found.ravel() if found.size == len(found) else found.sum((1, 2))
    found = found.astype(part_dtype(like.dtype), copy=False).view(like.dtype)
    return conjugated(found.reshape(like.shape)._view)


def plus(k: Writer, a: Value, b: Value) -> Value:
    return op.ADD.code_for(a.type.kind == "c", 4)(k, a, b)


class Accumulator:
    """One of them in the kernel."""

    def __init__(self, k: Writer, array: ArrayPart) -> None:
        self._k, self._array, self._memory = k, array, array.storage.memory
        self._is_wide = array.dtype == UINT

    def _places(self, at: ArrayPart, address: Value) -> list[Value]:
        """The index of the first word of each real number of an element."""
        k, copies = self._k, self._array.axes[1].length.value  # type: ignore[union-attr]
        unit, size = at.storage.unit, part_dtype(at.dtype).itemsize
        first = memory.times(address, unit // size) if unit >= size else address / (size // unit)
        x, y, z = k.global_id
        copy = k.cast(x + y * 33 + z * 1057, i32) & (copies - 1)
        places = [(first + n) * copies + copy for n in range(at.dtype.itemsize // size)]
        return [each * LIMBS for each in places] if self._is_wide else places

    def add(self, at: ArrayPart, address: Value, g: Value) -> None:
        k = self._k
        parts = [k.parts(g)[0], -k.parts(g)[1]] if at.dtype.kind == "c" else [g]
        for index, part in zip(self._places(at, address), parts, strict=True):
            if self._is_wide:
                self._add_limbs(index, part)
            else:
                own = dataclasses.replace(self._array, axes=(), start=index)
                cooperation.updated(k, "add", own, [part], False)

    def _add_limbs(self, index: Value, value: Value) -> None:
        """Take the sum out, add to it, and put it back. What another thread has put there
        meanwhile comes out in exchange, and is added in turn."""
        k, codec = self._k, self._k.codec(DOUBLE)
        held = k.register(value.type, value)
        with k.while_(lambda: k.codec(BOOL).cast(held.value)):
            rest, limbs = plus(k, held.value, self._number(index, [0] * LIMBS)), []
            for _ in range(LIMBS):
                limbs.append(high := codec.encode(rest)[1])
                left = rest - codec.decode([k.const(0, u32), high])
                rest = k.select((high & 0x7FF00000) == 0x7FF00000, 0.0, left)
            held.value = self._number(index, limbs)

    def _number(self, index: Value, new: list[Any] | None) -> Value:
        """Load one, or exchange it for other words."""
        k, codec = self._k, self._k.codec(DOUBLE if self._is_wide else FLOAT)
        words = [
            k.atomic("exchange", self._memory, index + n, new[n])
            if new
            else self._memory[index + n]
            for n in range(LIMBS if self._is_wide else 1)
        ]
        if not self._is_wide:
            return k.bitcast(words[0], codec.type)
        limbs = [codec.decode([k.const(0, u32), word]) for word in words]
        return functools.reduce(functools.partial(plus, k), limbs)

    def read(self, at: ArrayPart, address: Value, is_taken: bool) -> Value:
        """If it `is_taken`, 0 is left in its place."""
        new = [0] * LIMBS if is_taken else None
        first, *imaginary = [self._number(index, new) for index in self._places(at, address)]
        return self._k.complex(first, -imaginary[0]) if imaginary else first
