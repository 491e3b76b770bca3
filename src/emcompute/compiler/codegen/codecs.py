"""One codec for each dtype: how it is held in registers, packed into words, and cast.

Small integers compute as 32-bit ones and 16-bit floats as float32, and each result is brought back
into its dtype's range. The 64-bit types that a device lacks are left to `emulation`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.layout import DType, part_dtype
from ...core.promotion import is_bfloat
from ..ir import Builder, Type, Value, bool_, f32, i32, u32, vec
from . import bits
from .complexes import ComplexBuilder, complex_type


class Codec:
    """The base class serves the real dtypes of 32 and 64 bits."""

    def __init__(self, k: ComplexBuilder, dtype: DType) -> None:
        self.k, self.dtype = k, dtype
        self.bits = 8 * dtype.itemsize
        #: The type in registers.
        self.type = bool_ if dtype.kind == "b" else Type(f"{dtype.kind}{max(self.bits, 32)}")
        #: How many elements share a word, and how many words an element has.
        self.per_word, self.words = max(32 // self.bits, 1), max(self.bits // 32, 1)

    def constant(self, value: Any) -> Value:
        return self.k.const(value, self.type)

    def decode(self, words: Sequence[Value]) -> Value:
        """The element that starts at the lowest bit, whatever the rest of its word holds."""
        return self.k.from_words(words, self.type)

    def encode(self, value: Value) -> list[Value]:
        """The words that store an element, with zeros in any bits that it does not fill."""
        return self.k.to_words(value)

    def unpack(self, words: Sequence[Value]) -> list[Value]:
        """All the elements in some words."""
        return [
            self.decode([words[at] >> shift] if shift else words[at : at + self.words])
            for at in range(0, len(words), self.words)
            for shift in range(0, 32, self.bits)
        ]

    def pack(self, values: Sequence[Value]) -> list[Value]:
        words: list[Value] = []
        for lane, value in enumerate(values):
            own, shift = self.encode(value), lane % self.per_word * self.bits
            words += [words.pop() | (own[0] << shift)] if shift else own
        return words

    def narrowed(self, value: Value) -> Value:
        """A result brought into the range of the dtype."""
        return value if self.per_word == 1 else self.decode(self.encode(value))

    def cast(self, value: Value) -> Value:
        """Convert an element of another dtype to this one. The result is not yet narrowed."""
        k = self.k
        if value.type.kind == "b":
            return k.select(value, k.const(1, self.type), 0)
        if value.type.kind == "f" and self.type.kind != "f":
            value = _truncate(k, value, self.type if self.per_word == 1 else i32)
        if value.type.kind in "iu" and self.type.kind in "iu":
            return k.bitcast(k.cast(value, Type(f"{value.type.kind}{self.type.bits}")), self.type)
        return k.cast(value, self.type)


class _SmallInteger(Codec):
    def decode(self, words: Sequence[Value]) -> Value:
        spare = 32 - self.bits
        if self.type == i32:
            return self.k.bitcast(words[0] << spare, i32) >> spare
        return words[0] & (0xFFFFFFFF >> spare)

    def encode(self, value: Value) -> list[Value]:
        return [self.k.bitcast(value, u32) & ((1 << self.bits) - 1)]


class _Bool(Codec):
    def decode(self, words: Sequence[Value]) -> Value:
        return (words[0] & 0xFF) != 0

    def encode(self, value: Value) -> list[Value]:
        return [self.k.cast(value, u32)]

    def unpack(self, words: Sequence[Value]) -> list[Value]:
        return [(word & (0xFF << shift)) != 0 for word in words for shift in range(0, 32, 8)]

    def narrowed(self, value: Value) -> Value:
        return value

    def cast(self, value: Value) -> Value:
        if value.type.kind == "c":
            real, imag = map(self.cast, self.k.parts(value))
            return real | imag
        return (bits.size_bits(self.k, value) if value.type.kind == "f" else value) != 0


class _Half(Codec):
    def decode(self, words: Sequence[Value]) -> Value:
        return bits.from_half(self.k, words[0] & 0xFFFF)

    def encode(self, value: Value) -> list[Value]:
        return [bits.to_half(self.k, value)]


class _NativeHalf(Codec):
    """WGSL leaves the rounding of these conversions open, so they are only for known drivers."""

    def __init__(self, k: ComplexBuilder, dtype: DType, zero: Callable[[], Value]) -> None:
        super().__init__(k, dtype)
        self._zero = zero

    def narrowed(self, value: Value) -> Value:
        """NVIDIA's compiler drops a conversion that it sees being undone."""
        return self.decode([self.encode(value)[0] ^ self._zero()])

    def unpack(self, words: Sequence[Value]) -> list[Value]:
        return [x for word in words for x in self.k._builtin(vec(f32, 2), "unpack2x16float", word)]

    def pack(self, values: Sequence[Value]) -> list[Value]:
        pairs = [self.k.vector(*values[at : at + 2]) for at in range(0, len(values), 2)]
        return [self.k._builtin(u32, "pack2x16float", pair) for pair in pairs]

    def decode(self, words: Sequence[Value]) -> Value:
        return self.unpack(words[:1])[0]

    def encode(self, value: Value) -> list[Value]:
        return self.pack([value, self.constant(0)])


class _Brain(Codec):
    """bfloat16 is the high half of a float32."""

    def __init__(self, k: ComplexBuilder, dtype: DType) -> None:
        super().__init__(k, np.dtype(np.float16))
        self.dtype = dtype

    def decode(self, words: Sequence[Value]) -> Value:
        return self.k.bitcast(words[0] << 16, f32)

    def encode(self, value: Value) -> list[Value]:
        word = self.k.bitcast(value, u32)
        rounded = word + 0x7FFF + ((word >> 16) & 1)
        return [self.k.select(bits.is_nan(self.k, value), word | 0x400000, rounded) >> 16]


class _Complex(Codec):
    def __init__(self, k: ComplexBuilder, dtype: DType) -> None:
        super().__init__(k, dtype)
        self._part = Codec(k, part_dtype(dtype))
        self.type = complex_type(self._part.type)

    def decode(self, words: Sequence[Value]) -> Value:
        return self.k.complex(*self._part.unpack(words[: self.words]))

    def encode(self, value: Value) -> list[Value]:
        return self._part.pack(self.k.parts(value))

    def cast(self, value: Value) -> Value:
        if value.type.kind == "c":
            return self.k.each_part(self._part.cast, value)
        return self.k.complex(self._part.cast(value), 0.0)


def codec_for(k: ComplexBuilder, dtype: DType, zero: Callable[[], Value]) -> Codec:
    """`zero` gives a 0 that the compiler cannot know."""
    if dtype.kind == "c":
        return _Complex(k, dtype)
    if dtype.kind == "b":
        return _Bool(k, dtype)
    if is_bfloat(dtype):
        return _Brain(k, dtype)
    if dtype == np.float16:
        return _NativeHalf(k, dtype, zero) if k.dialect.converts_halves else _Half(k, dtype)
    return _SmallInteger(k, dtype) if dtype.itemsize < 4 else Codec(k, dtype)


def _truncate(k: Builder, x: Value, kind: Type) -> Value:
    """Cast a float to an integer, saturating and with 0 for NaN. Drivers disagree on those."""
    high = 1 << (kind.bits - (kind.kind == "i"))
    low = -high if kind.kind == "i" else 0
    whole = k.select(x >= float(high), high - 1, k.select(x <= float(low), low, k.cast(x, kind)))
    return k.select(bits.is_nan(k, x), 0, whole)
