"""Scalar building blocks that work on bit patterns, because drivers take liberties with floats:
they miss NaN in `x != x`, drop it in `min` and `max`, and round halves as they like."""

import functools
from collections.abc import Callable

from ..ir import Builder, Value, f32, i32, u32, u64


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


def special(k: Builder, condition: Value, value: "float | Value", otherwise: Value) -> Value:
    """A select that no driver can drop on the grounds that NaN and infinity do not occur."""
    chosen = value if isinstance(value, Value) else k.const(value, otherwise.type)
    return k.bitcast(k.select(condition, bits_of(k, chosen), bits_of(k, otherwise)), otherwise.type)


@routine
def high_product(k: Builder, a: Value, b: Value) -> Value:
    """The upper word of the product of two u32."""
    low_a, high_a, low_b, high_b = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    middle = high_a * low_b + ((low_a * low_b) >> 16)
    return high_a * high_b + (middle >> 16) + ((low_a * high_b + (middle & 0xFFFF)) >> 16)


def _rounded_shift(k: Builder, bits: Value, count: Value) -> Value:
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
    normal = k.binary("min", _rounded_shift(k, size - (112 << 23), k.const(13, u32)), 0x7C00)
    shift = k.binary("min", 126 - k.binary("min", size >> 23, 125), 31)
    tiny = _rounded_shift(k, (size & 0x7FFFFF) | 0x800000, shift)
    half = k.select(is_nan(k, x), 0x7E00, k.select(size < 113 << 23, tiny, normal))
    return half | ((bits_of(k, x) >> 16) & 0x8000)


# A device without 64-bit types holds such a value as a pair of words, the low one first.


@routine
def pair_sum(k: Builder, a: Value, b: Value) -> Value:
    low = a[0] + b[0]
    return k.vector(low, a[1] + b[1] + k.cast(low < a[0], u32))


@routine
def pair_product(k: Builder, a: Value, b: Value) -> Value:
    return k.vector(a[0] * b[0], high_product(k, a[0], b[0]) + a[0] * b[1] + a[1] * b[0])


@routine
def unsigned_pair_to_float(k: Builder, pair: Value) -> Value:
    low, high = pair
    # The top 32 bits, the lowest of them set if any below are, round as the whole would.
    shift = k.unary("countLeadingZeros", high) & 31
    top = (high << shift) | ((low >> 1) >> (31 - shift)) | k.cast(low << shift != 0, u32)
    scale = k.bitcast((159 - shift) << 23, f32)
    return k.select(high == 0, k.cast(low, f32), k.cast(top, f32) * scale)


@routine
def signed_pair_to_float(k: Builder, pair: Value) -> Value:
    negative = k.bitcast(pair[1], i32) < 0
    size = k.select(negative, pair_sum(k, ~pair, k.vector(k.const(1, u32), 0)), pair)
    return negated_if(k, negative, unsigned_pair_to_float(k, size))


@routine
def double_pair_to_float(k: Builder, pair: Value) -> Value:
    low, high = pair
    exponent = (high >> 20) & 0x7FF
    fraction = ((high & 0xFFFFF) << 10) | (low >> 22) | k.cast((low & 0x3FFFFF) != 0, u32)
    shift = k.binary("min", 904 - k.binary("min", exponent, 897), 31)
    rounded = _rounded_shift(k, fraction | (1 << 30), shift)
    above = k.binary("min", k.binary("max", exponent, 897) - 897, 254) << 23
    size = k.select(exponent < 873, 0, k.binary("min", above + rounded, 0x7F800000))
    size = k.select((exponent == 0x7FF) & (fraction != 0), 0x7FC00000, size)
    return k.bitcast(size | (high & (1 << 31)), f32)


@routine
def float_to_double_pair(k: Builder, x: Value) -> Value:
    size = size_bits(k, x)
    is_tiny = size < 1 << 23  # Converting its bits as an integer normalises it.
    normal = k.select(is_tiny, k.bitcast(k.cast(size, f32), u32), size)
    bias = k.select(is_finite(k, x), k.select(is_tiny, k.const(747, u32), 896), 1792)
    high = k.select(size == 0, 0, (normal >> 3) + (bias << 20))
    return k.vector(normal << 29, high | (bits_of(k, x) & (1 << 31)))
