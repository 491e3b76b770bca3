"""Mathematical functions on one element, with NumPy's results where WGSL's differ or are vague."""

import math

from ...ir import Builder, Value, f32, i32, u32
from ..bits import (
    bits_of,
    fraction_bits,
    from_half,
    is_finite,
    is_inf,
    is_nan,
    is_negative,
    negated_if,
    routine,
    sign_mask,
    size_bits,
    special,
    to_half,
)
from .precision import polynomial

NAN, INF = math.nan, math.inf


def absolute(k: Builder, x: Value) -> Value:
    return x if x.type.kind in "bu" else negated_if(k, is_negative(k, x), x)


@routine
def maximum(k: Builder, a: Value, b: Value) -> Value:
    return special(k, is_nan(k, a) | (~is_nan(k, b) & (a > b)), a, b)


@routine
def minimum(k: Builder, a: Value, b: Value) -> Value:
    return special(k, is_nan(k, a) | (~is_nan(k, b) & (a < b)), a, b)


@routine
def divide(k: Builder, a: Value, b: Value) -> Value:
    """Drivers multiply by a reciprocal, which vanishes for a huge divisor, and can be one step
    off where the quotient is exact. So scale, and correct by the remainder."""
    if a.type != f32:
        return a / b
    scale = k.select(size_bits(k, b) > 0x7E000000, k.const(0.125, f32), 1.0)
    a, b = a * scale, b * scale
    rough = a / b
    # The select keeps the compiler from simplifying `a - b * (a / b)` to zero.
    hidden = special(k, is_finite(k, rough), rough, k.const(0, f32))
    better = hidden + k.fma(-b, hidden, a) / b
    return special(k, is_finite(k, better) & (size_bits(k, hidden) != 0), better, rough)


def reciprocal(k: Builder, x: Value) -> Value:
    return divide(k, k.const(1, x.type), x)


def integer_reciprocal(k: Builder, x: Value) -> Value:
    return k.select(absolute(k, x) == 1, x, 0)


def sign(k: Builder, x: Value) -> Value:
    result = k.cast(x > 0, x.type) - k.cast(x < 0, x.type)
    return special(k, is_nan(k, x), x, result) if x.type.kind == "f" else result


@routine
def nearest(k: Builder, x: Value) -> Value:
    """Ties go to even. llvmpipe's own rounding of doubles takes 1.5 to 1."""
    if x.type == f32:
        return k.unary("round", x)
    size = absolute(k, x)
    below = k.unary("floor", size)
    is_odd = k.unary("floor", below * 0.5) != below * 0.5
    goes_up = (size - below > 0.5) | ((size - below == 0.5) & is_odd)
    result = negated_if(k, is_negative(k, x), k.select(goes_up, below + 1.0, below))
    return special(k, is_finite(k, x), result, x)


def truncated(k: Builder, x: Value) -> Value:
    return negated_if(k, is_negative(k, x), k.unary("floor", absolute(k, x)))


# Division with a remainder


@routine
def _wide_quotient(k: Builder, top: Value, bottom: Value) -> Value:
    """Most 64-bit integers fit in 32 bits, which divide several times as fast."""
    quotient = k.register(top.type)
    with k.when((top | bottom) >> 32 == 0):
        quotient.value = k.cast(k.cast(top, u32) / k.cast(bottom, u32), top.type)
    with k.otherwise():
        quotient.value = top / bottom
    return quotient.value


@routine
def integer_quotient(k: Builder, a: Value, b: Value) -> Value:
    """Rounded down, and 0 for a divisor of 0. It divides magnitudes: signed `%` is unreliable."""
    top, bottom = bits_of(k, absolute(k, a)), k.binary("max", bits_of(k, absolute(k, b)), 1)
    quotient = _wide_quotient(k, top, bottom) if a.type.bits == 64 else top / bottom
    if a.type.kind == "i":
        differ = (a < 0) ^ (b < 0)
        quotient += k.cast(differ & (quotient * bottom != top), top.type)
        quotient = negated_if(k, differ, quotient)
    return k.select(b == 0, 0, k.bitcast(quotient, a.type))


def integer_remainder(k: Builder, a: Value, b: Value) -> Value:
    return k.select(b == 0, 0, a - b * integer_quotient(k, a, b))


def integer_fmod(k: Builder, a: Value, b: Value) -> Value:
    sizes = [bits_of(k, absolute(k, each)) for each in (a, b)]
    return negated_if(k, a < 0, k.bitcast(integer_remainder(k, *sizes), a.type))


@routine
def truncated_remainder(k: Builder, a: Value, b: Value) -> Value:
    """C's fmod, exactly: long division of the significands."""
    width = fraction_bits(a)
    spare = a.type.bits - width - 1

    def split(x: Value) -> tuple[Value, Value]:
        exponent = k.binary("max", size_bits(k, x) >> width, 1)
        return size_bits(k, x) - ((exponent - 1) << width), k.cast(exponent, u32)

    (top, high), (bottom, low) = split(a), split(b)
    bottom = k.binary("max", bottom, 1)
    gap = k.binary("max", high, low) - low
    rest = k.register(top.type, top % bottom)
    with k.loop(0, gap, spare) as done:
        rest.value = (rest.value << k.binary("min", gap - done, spare)) % bottom
    unit = k.bitcast(k.cast(low, top.type) << width, a.type)
    # Scaled through the exponent's bits, since the factor on its own can be subnormal.
    whole = bits_of(k, k.cast(rest.value, a.type)) + bits_of(k, unit)
    offset = ((sign_mask(a) >> (width + 1)) - 1 + width) << width
    subnormal = rest.value << k.binary("min", low - 1, width)
    size = k.select((rest.value != 0) & (whole >= offset + (1 << width)), whole - offset, subnormal)
    result = negated_if(k, is_negative(k, a), k.bitcast(size, a.type))
    result = special(k, size_bits(k, a) < size_bits(k, b), a, result)
    return special(k, ~is_finite(k, a) | is_nan(k, b) | (size_bits(k, b) == 0), NAN, result)


def _needs_wrap(k: Builder, rest: Value, b: Value) -> Value:
    return (size_bits(k, rest) != 0) & (is_negative(k, rest) ^ is_negative(k, b))


@routine
def float_remainder(k: Builder, a: Value, b: Value) -> Value:
    rest = truncated_remainder(k, a, b)
    size = absolute(k, k.select(_needs_wrap(k, rest, b), rest + b, rest))
    return negated_if(k, is_negative(k, b), size)


@routine
def float_quotient(k: Builder, a: Value, b: Value) -> Value:
    rest = truncated_remainder(k, a, b)
    whole = nearest(k, divide(k, a - rest, b)) - k.cast(_needs_wrap(k, rest, b), a.type)
    whole = negated_if(k, is_negative(k, a) ^ is_negative(k, b), absolute(k, whole))  # Zeros too.
    return special(k, size_bits(k, b) == 0, a / b, special(k, is_nan(k, rest), NAN, whole))


# Exponentials, logarithms and powers


@routine
def power_of_two(k: Builder, x: Value) -> Value:
    # Some drivers clamp the argument, and give a finite number in place of infinity or zero.
    lessened = k.unary("exp2", x - 1.0 * k.cast(x > 64.0, f32))
    result = lessened * k.select(x > 64.0, k.const(2, f32), 1)
    is_undefined, is_huge, is_tiny = is_nan(k, x), x >= 128.0, x < -126.0
    return special(k, is_undefined, x, special(k, is_huge, INF, special(k, is_tiny, 0.0, result)))


def exponential(k: Builder, x: Value) -> Value:
    return power_of_two(k, x * math.log2(math.e))


@routine
def _logarithm(k: Builder, x: Value, per_octave: Value, per_nat: Value) -> Value:
    """Hardware logarithms have a fixed absolute error, which swamps the result near 1."""
    size = size_bits(k, x)
    is_tiny = size < 1 << 23
    normal = k.select(is_tiny, k.bitcast(k.cast(size, f32), u32), size)
    octaves = k.bitcast(normal - 0x3F3504F3, i32) >> 23  # Leaves a factor within sqrt(2) of 1.
    rest = k.bitcast(normal - k.bitcast(octaves << 23, u32), f32)
    s = (rest - 1.0) / (rest + 1.0)
    nats = s * polynomial(k, s * s, [2 / n for n in (1, 3, 5, 7, 9)])
    whole = k.cast(octaves - k.select(is_tiny, k.const(149, i32), 0), f32)
    result = special(k, is_finite(k, x), k.fma(whole, per_octave, nats * per_nat), x)
    return special(k, size == 0, -INF, special(k, is_negative(k, x), NAN, result))


def log(k: Builder, x: Value, base: float = math.e) -> Value:
    return _logarithm(k, x, k.const(math.log(2, base), f32), k.const(1 / math.log(base), f32))


def repeated_product(k: Builder, base: Value, count: Value, steps: int) -> Value:
    result = k.select((count & 1) == 1, base, 1)
    for step in range(1, steps):
        base = base * base
        result = k.select((count & (1 << step)) != 0, result * base, result)
    return result


@routine
def integer_power(k: Builder, base: Value, exponent: Value) -> Value:
    count = bits_of(k, exponent)
    product, square, rest = (k.register(x.type, x) for x in (k.const(1, base.type), base, count))
    with k.while_(lambda: rest.value != 0):
        product.value = k.select((rest.value & 1) == 1, product.value * square.value, product.value)
        square.value = square.value * square.value
        rest.value = rest.value >> 1
    return product.value


@routine
def float_power(k: Builder, x: Value, y: Value) -> Value:
    """The usual cases take branches of their own, which have a fraction of the instructions."""
    result = k.register(f32)
    is_whole = k.unary("floor", y) == y
    is_normal = bits_of(k, x) - 0x00800000 < 0x7F000000  # This also fails for a negative `x`.
    with k.when(is_normal & is_finite(k, y) & ~is_whole):
        result.value = power_of_two(k, y * log(k, x, 2))
    with k.otherwise():
        with k.when(is_whole & (bits_of(k, y) - 0x3F800000 < (5 << 23))):  # From 1 to 31.
            result.value = repeated_product(k, x, k.cast(y, u32), 5)
        with k.otherwise():
            result.value = _any_power(k, x, y)
    return result.value


@routine
def _any_power(k: Builder, x: Value, y: Value) -> Value:
    size, count = absolute(k, x), absolute(k, y)
    is_whole = k.unary("floor", count) == count
    small = k.cast(special(k, count < 2.0**24, count, k.const(0, f32)), u32)
    general = power_of_two(k, y * log(k, size, 2))
    # Small whole powers are multiplied out, so that 3 ** 2 is exactly 9.
    product = repeated_product(k, size, small, 5)
    is_plain = is_whole & (count < 32.0) & is_finite(k, product) & (product >= 2.0**-126)
    product = k.select(is_negative(k, y), reciprocal(k, product), product)
    result = special(k, size == 1.0, 1.0, special(k, is_plain, product, general))
    result = negated_if(k, is_negative(k, x) & is_whole & ((small & 1) == 1), result)
    has_no_root = is_negative(k, x) & (size_bits(k, x) != 0) & ~is_inf(k, x) & ~is_whole
    result = special(k, has_no_root | is_nan(k, x) | is_nan(k, y), NAN, result)
    return special(k, (size_bits(k, y) == 0) | (bits_of(k, x) == 0x3F800000), 1.0, result)


@routine
def hyperbolic_tangent(k: Builder, x: Value) -> Value:
    size = absolute(k, x)
    series = size * polynomial(k, size * size, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    decay = exponential(k, size * -2.0)  # This form cannot overflow.
    result = special(k, size < 0.3, series, (1.0 - decay) / (1.0 + decay))
    return negated_if(k, is_negative(k, x), result)


@routine
def normal_distribution(k: Builder, x: Value) -> Value:
    """The standard normal distribution function, by formula 26.2.17 of Abramowitz and Stegun,
    whose error is below 7.5e-8."""
    t = 1.0 / k.fma(absolute(k, x), 0.2316419, 1.0)
    terms = [0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429]
    tail = exponential(k, x * x * -0.5) * (2 * math.pi) ** -0.5 * t * polynomial(k, t, terms)
    return k.select(is_negative(k, x), tail, 1.0 - tail)


# Bits and lengths


def copysign(k: Builder, a: Value, b: Value) -> Value:
    return negated_if(k, is_negative(k, a) ^ is_negative(k, b), a)


def _neighbour(k: Builder, a: Value, b: Value, bits: int) -> Value:
    """The next float from `a` towards `b`, where both are the bit patterns of `bits`-bit floats."""
    top = 1 << (bits - 1)
    infinity = top - (1 << {16: 10, 32: 23, 64: 52}[bits])
    size, goal = a & (top - 1), b & (top - 1)
    moved = k.select((size < goal) & ((a ^ b) < top), a + 1, a - 1)
    moved = k.select(size == 0, (b & top) | 1, moved)
    moved = k.select((a == b) | ((size | goal) == 0), b, moved)
    return k.select(size > infinity, a, k.select(goal > infinity, b, moved))


def next_float(k: Builder, a: Value, b: Value) -> Value:
    return k.bitcast(_neighbour(k, bits_of(k, a), bits_of(k, b), a.type.bits), a.type)


def next_half(k: Builder, a: Value, b: Value) -> Value:
    return from_half(k, _neighbour(k, to_half(k, a), to_half(k, b), 16))


@routine
def hypotenuse(k: Builder, a: Value, b: Value) -> Value:
    limit = 2.0 ** (500 if a.type.bits == 64 else 60)
    large = k.binary("max", absolute(k, a), absolute(k, b))
    factor = 2.0 ** (600 if a.type.bits == 64 else 72)
    up = k.select(large < 1 / limit, k.const(factor, a.type), 1.0)
    scale = k.select(large > limit, 1 / factor, up)
    x, y = (special(k, is_finite(k, each), each * scale, each) for each in (a, b))
    result = k.unary("sqrt", k.fma(x, x, y * y)) / scale
    result = special(k, is_nan(k, a) | is_nan(k, b), NAN, result)
    return special(k, is_inf(k, a) | is_inf(k, b), INF, result)
