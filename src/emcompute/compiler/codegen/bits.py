"""Scalar building blocks that work on bit patterns, because drivers take liberties with floats:
they miss NaN in `x != x`, drop it in `min` and `max`, and round halves as they like."""

import functools
from collections.abc import Callable, Sequence

from ..ir import Builder, Type, Value, bool_, f32, u32, u64


def routine(body: Callable[..., Value]) -> Callable[..., Value]:
    """Emit `body(k, *values)` once for each kernel and type, as a WGSL function."""

    @functools.wraps(body)
    def call(k: Builder, *values: Value) -> Value:
        kind = values[0].type
        name = f"{body.__name__.strip('_')}_{kind.scalar}{'' if kind.width == 1 else 'x2'}"
        return k._call(name, functools.partial(body, k), *values)

    return call


def bits_of(k: Builder, x: Value) -> Value:
    """The bits of any number, unsigned."""
    return k.bitcast(x, u64 if x.type.bits == 64 else u32)


def fraction_bits(x: Value) -> int:
    return 52 if x.type.bits == 64 else 23


def sign_mask(x: Value) -> int:
    return 1 << (x.type.bits - 1)


def infinity_bits(x: Value) -> int:
    return sign_mask(x) - (1 << fraction_bits(x))


def size_bits(k: Builder, x: Value) -> Value:
    """A float's bits without the sign. They order as the magnitudes do."""
    return bits_of(k, x) & (sign_mask(x) - 1)


def is_negative(k: Builder, x: Value) -> Value:
    return bits_of(k, x) >= sign_mask(x)


@routine
def is_nan(k: Builder, x: Value) -> Value:
    return size_bits(k, x) > infinity_bits(x)


def is_inf(k: Builder, x: Value) -> Value:
    return size_bits(k, x) == infinity_bits(x)


def is_finite(k: Builder, x: Value) -> Value:
    return size_bits(k, x) < infinity_bits(x)


def negated_if(k: Builder, condition: Value, x: Value) -> Value:
    """Floats have their sign flipped, even zeros; integers wrap."""
    bits = bits_of(k, x)
    flipped = bits ^ sign_mask(x) if x.type.kind == "f" else 0 - bits
    return k.bitcast(k.select(condition, flipped, bits), x.type)


def negated(k: Builder, x: Value) -> Value:
    return negated_if(k, k.const(True, bool_), x)


def special(k: Builder, condition: Value, value: "float | Value", otherwise: Value) -> Value:
    """Select on bit patterns, so that no driver drops the case by assuming finite floats."""
    chosen = value if isinstance(value, Value) else k.const(value, otherwise.type)
    return k.bitcast(k.select(condition, bits_of(k, chosen), bits_of(k, otherwise)), otherwise.type)


def words_of(k: Builder, x: Value) -> list[Value]:
    """The bits of any number as one word or two, the low one first."""
    bits = bits_of(k, x)
    return [bits] if x.type.bits == 32 else [k.cast(bits, u32), k.cast(bits >> 32, u32)]


def joined(k: Builder, words: Sequence[Value], kind: Type) -> Value:
    """The number of type `kind` whose bits are `words`, the low one first."""
    if kind.bits == 32:
        return k.bitcast(words[0], kind)
    return k.bitcast((k.cast(words[1], u64) << 32) | k.cast(words[0], u64), kind)


def leading_zeros(k: Builder, x: Value) -> Value:
    """Count the leading zeros of a u64, for which Vulkan has no instruction."""
    low, high = (k.unary("countLeadingZeros", word) for word in words_of(k, x))
    return k.select(high == 32, low + 32, high)


@routine
def high_product(k: Builder, a: Value, b: Value) -> Value:
    """The upper half of the product of two unsigned integers."""
    half = a.type.bits // 2
    mask = (1 << half) - 1
    low_a, high_a, low_b, high_b = a & mask, a >> half, b & mask, b >> half
    middle = high_a * low_b + ((low_a * low_b) >> half)
    return high_a * high_b + (middle >> half) + ((low_a * high_b + (middle & mask)) >> half)


def rounded_shift(k: Builder, bits: Value, count: Value) -> Value:
    """`bits >> count` rounded to nearest, ties to even, for counts from 1 to 31."""
    half = k.const(1, u32) << (count - 1)
    return (bits + (half - 1) + ((bits >> count) & 1)) >> count


@routine
def from_half(k: Builder, half: Value) -> Value:
    size = half & 0x7FFF
    tiny = k.bitcast(k.cast(size, f32) * 2.0**-24, u32)
    wide = (size << 13) + k.select(size >= 0x7C00, k.const(224 << 23, u32), 112 << 23)
    return k.bitcast(k.select(size < 0x400, tiny, wide) | ((half & 0x8000) << 16), f32)


@routine
def to_half(k: Builder, x: Value) -> Value:
    size = size_bits(k, x)
    normal = k.binary("min", rounded_shift(k, size - (112 << 23), k.const(13, u32)), 0x7C00)
    shift = k.binary("min", 126 - k.binary("min", size >> 23, 125), 31)
    tiny = rounded_shift(k, (size & 0x7FFFFF) | 0x800000, shift)
    half = k.select(is_nan(k, x), 0x7E00, k.select(size < 113 << 23, tiny, normal))
    return half | ((bits_of(k, x) >> 16) & 0x8000)
