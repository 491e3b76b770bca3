"""Exponentials, logarithms and functions built on them, to a few ulp in float32 and float64.

Vulkan has none for float64. `functions` has quicker forms of the commonest for float32.
"""

import math

from ...ir import Type, Value, i32, u32, u64
from ..bits import (
    bits_of,
    fraction_bits,
    is_finite,
    is_inf,
    is_nan,
    is_negative,
    negated_if,
    routine,
    size_bits,
    special,
)
from ..builder import KernelBuilder
from .functions import INF, NAN, absolute, divide, maximum, minimum, repeated_product
from .precision import (
    Extended,
    arctangent_of_inverse,
    clamped,
    exact_product,
    exact_sum,
    exponent_bias,
    nearest_count,
    pieces,
    polynomial,
    scaled,
    series,
)

_LN2_DIGITS = 2 * arctangent_of_inverse(3, 128, 1)
#: log(2) in two parts, for each size of float. The first part times any exponent is exact.
_LN2 = {32: pieces(_LN2_DIGITS, 128, (14, 24)), 64: pieces(_LN2_DIGITS, 128, (41, 53))}
#: The logarithms of 2 and of e, for each base.
_UNITS = {
    math.e: (math.log(2), 1.0),
    2: (1.0, math.log2(math.e)),
    10: (math.log10(2), math.log10(math.e)),
}


def _limited(k: KernelBuilder, x: Value, size: float) -> Value:
    """Clamp |x| to `size`, keeping the sign. NaN becomes `size` too."""
    is_within = is_finite(k, x) & (absolute(k, x) < size)
    return special(k, is_within, x, negated_if(k, is_negative(k, x), k.const(size, x.type)))


def _reduced(k: KernelBuilder, high: Value, low: Value) -> tuple[Value, Value]:
    """`r` and `n` such that `exp(high + low)` is `(1 + r) * 2**n`."""
    x, (first, rest) = _limited(k, high, exponent_bias(high)), _LN2[high.type.bits]
    count, octaves = nearest_count(k, x * math.log2(math.e))
    low = special(k, bits_of(k, x) == bits_of(k, high), low, k.const(0, x.type))
    r = k.opaque(k.opaque(x - count * first) + k.opaque(low - count * rest))
    tail = series(k, r, 0.36, lambda n: 1 / math.factorial(n + 2))
    return k.opaque(k.fma(r * r, tail, r)), octaves


@routine
def _exp_times_octaves(k: KernelBuilder, high: Value, low: Value, more: Value) -> Value:
    r, octaves = _reduced(k, high, low)
    return special(k, is_nan(k, high), high, scaled(k, r + 1.0, octaves + more))


def exp(k: KernelBuilder, high: Value, low: Value | None = None, octaves: int = 0) -> Value:
    low = k.const(0, high.type) if low is None else low
    return _exp_times_octaves(k, high, low, k.const(octaves, i32))


@routine
def exp2(k: KernelBuilder, x: Value) -> Value:
    near = _limited(k, x, 1.5 * exponent_bias(x))
    count, octaves = nearest_count(k, near)
    fraction = k.opaque(near - count) * math.log(2)
    return special(k, is_nan(k, x), x, _exp_times_octaves(k, fraction, k.const(0, x.type), octaves))


@routine
def expm1(k: KernelBuilder, x: Value) -> Value:
    r, octaves = _reduced(k, x, k.const(0, x.type))
    near = clamped(k, octaves, fraction_bits(x) + 4)
    unit = scaled(k, k.const(1, x.type), near)
    result = scaled(k, k.fma(r, unit, k.opaque(unit - 1.0)), k.binary("max", octaves - near, 0))
    return special(k, is_nan(k, x) | (size_bits(k, x) == 0), x, result)


def _octaves_and_rest(k: KernelBuilder, x: Value) -> tuple[Value, Value]:
    """A positive float as `2**n * (1 + f)`, with `1 + f` within a factor of sqrt(2) of 1."""
    width, bias, signed = fraction_bits(x), exponent_bias(x), Type(f"i{x.type.bits}")
    size = size_bits(k, x)
    is_tiny = size < 1 << width  # Converting its bits as an integer normalises it.
    normal = k.bitcast(k.select(is_tiny, bits_of(k, k.cast(size, x.type)), size), signed)
    octaves = (normal - (((bias - 2) << width) + int(2**width * math.sqrt(2)))) >> width
    rest = k.bitcast(normal - (octaves << width), x.type)
    count = k.cast(octaves, i32) - k.select(is_tiny, k.const(bias + width - 1, i32), 0)
    return k.cast(count, x.type), k.opaque(rest - 1.0)


def _log_near_one(k: KernelBuilder, f: Value) -> Value:
    """`log(1 + f)` is `2 atanh(s)`, and `2 s` is `f - s f`, in which `f` has no error."""
    s = f / (f + 2.0)
    square = s * s
    tail = square * series(k, square, 0.03, lambda n: 2 / (2 * n + 3))
    return k.opaque(f - k.opaque(s * (f - tail)))


@routine
def _log_in_units(k: KernelBuilder, x: Value, per_octave: Value, per_nat: Value) -> Value:
    octaves, f = _octaves_and_rest(k, x)
    is_usual, nats = is_finite(k, x), _log_near_one(k, f)
    result = special(k, is_usual, k.fma(octaves, per_octave, nats * per_nat), x)
    return special(k, size_bits(k, x) == 0, -INF, special(k, is_negative(k, x), NAN, result))


def log(k: KernelBuilder, x: Value, base: float = math.e) -> Value:
    per_octave, per_nat = _UNITS[base]
    return _log_in_units(k, x, k.const(per_octave, x.type), k.const(per_nat, x.type))


@routine
def log1p(k: KernelBuilder, x: Value) -> Value:
    rounded, lost = exact_sum(k, x, k.const(1, x.type))
    rough = log(k, rounded)
    result = special(k, is_finite(k, rough), rough + divide(k, lost, rounded), rough)
    return special(k, bits_of(k, rounded) == bits_of(k, k.const(1, x.type)), x, result)


@routine
def logaddexp(k: KernelBuilder, a: Value, b: Value) -> Value:
    large = maximum(k, a, b)
    result = large + log1p(k, exp(k, minimum(k, a, b) - large))
    return special(k, is_finite(k, large), result, large)


def _extended_log(k: KernelBuilder, x: Value) -> Extended:
    """The logarithm of a positive float64, to 63 bits. The first two terms of `2 atanh(s)` are
    computed with twice the precision of the others."""
    octaves, f = _octaves_and_rest(k, x)
    bottom = exact_sum(k, f, k.const(2, x.type))
    s = k.opaque(f / bottom.high)
    back = exact_product(k, s, bottom.high)
    s_low = (k.opaque(k.opaque(f - back.high) - back.low) - s * bottom.low) / bottom.high
    square = exact_product(k, s, s)
    cube = exact_product(k, square.high, s)
    second = exact_product(k, cube.high, k.const(2 / 3, x.type))
    small = (cube.low + square.low * s) * (2 / 3) + cube.high * (2.0**-53 / 3) + second.low
    small += s_low * k.fma(square.high, 2.0, 2.0)
    small += cube.high * square.high * series(k, square.high, 0.03, lambda n: 2 / (2 * n + 5))
    first, rest = _LN2[64]
    near = exact_sum(k, s * 2.0, second.high)
    total = exact_sum(k, k.opaque(octaves * first), near.high)
    return exact_sum(k, total.high, k.opaque(total.low + near.low + small + octaves * rest))


@routine
def double_power(k: KernelBuilder, x: Value, y: Value) -> Value:
    """Powers from 1 to 5 are multiplied out, which is right to 2 ulp and many times as fast."""
    result = k.register(x.type)
    with k.when(is_finite(k, y) & (k.unary("floor", y) == y) & (y >= 1.0) & (y <= 5.0)):
        result.value = repeated_product(k, x, k.cast(y, u32), 3)
    with k.otherwise():
        result.value = _any_double_power(k, x, y)
    return result.value


@routine
def _any_double_power(k: KernelBuilder, x: Value, y: Value) -> Value:
    size, count = absolute(k, x), _limited(k, y, 2.0**70)
    logarithm = _extended_log(k, size)
    product = exact_product(k, count, logarithm.high)
    result = exp(k, product.high, k.fma(count, logarithm.low, product.low))
    at_the_ends = special(k, is_inf(k, x) ^ is_negative(k, y), INF, k.const(0, x.type))
    result = special(k, is_finite(k, x) & (size_bits(k, x) != 0), result, at_the_ends)

    is_whole = k.unary("floor", count) == count
    is_odd = is_whole & (k.unary("floor", count * 0.5) != count * 0.5)
    result = negated_if(k, is_negative(k, x) & is_odd, result)
    has_no_root = is_negative(k, x) & (size_bits(k, x) != 0) & ~is_inf(k, x) & ~is_whole
    result = special(k, has_no_root | is_nan(k, x) | is_nan(k, y), NAN, result)
    is_one = (size_bits(k, y) == 0) | (k.bitcast(x, u64) == 0x3FF << 52)
    return special(k, is_one, 1.0, result)


@routine
def cube_root(k: KernelBuilder, x: Value) -> Value:
    """One step of Newton's method restores the precision that the logarithm loses."""
    size = absolute(k, x)
    rough = exp2(k, log(k, size, 2) * (1 / 3))
    root = rough + (divide(k, divide(k, size, rough), rough) - rough) * (1 / 3)
    is_usual = is_finite(k, x) & (size_bits(k, x) != 0)
    return special(k, is_usual, negated_if(k, is_negative(k, x), root), x)


# Hyperbolic functions


def _with_sign_of(k: KernelBuilder, x: Value, size: Value) -> Value:
    return special(k, is_nan(k, x), x, negated_if(k, is_negative(k, x), size))


@routine
def sinh(k: KernelBuilder, x: Value) -> Value:
    size, square = absolute(k, x), x * x
    near = k.fma(size * square, series(k, square, 1, lambda n: 1 / math.factorial(2 * n + 3)), size)
    half = exp(k, size, octaves=-1)
    return _with_sign_of(k, x, special(k, size < 1.0, near, half - 0.25 / half))


@routine
def cosh(k: KernelBuilder, x: Value) -> Value:
    half = exp(k, absolute(k, x), octaves=-1)
    return half + 0.25 / half


@routine
def tanh(k: KernelBuilder, x: Value) -> Value:
    growth = expm1(k, absolute(k, _limited(k, x, 20.0)) * 2.0)
    return _with_sign_of(k, x, growth / (growth + 2.0))


def _log_of_about_twice(k: KernelBuilder, x: Value, above_one: Value) -> Value:
    """`log(1 + above_one)`, which for a huge `x` is `log(2 x)`, though `above_one` overflows."""
    is_huge = ~is_finite(k, x) | (x > 2.0**28)
    return log1p(k, special(k, is_huge, x - 1.0, above_one)) + k.cast(is_huge, x.type) * math.log(2)


@routine
def asinh(k: KernelBuilder, x: Value) -> Value:
    size, square = absolute(k, x), x * x
    above_one = size + square / (k.unary("sqrt", square + 1.0) + 1.0)
    return _with_sign_of(k, x, _log_of_about_twice(k, size, above_one))


@routine
def acosh(k: KernelBuilder, x: Value) -> Value:
    t = k.opaque(x - 1.0)
    result = _log_of_about_twice(k, x, t + k.unary("sqrt", t * (t + 2.0)))
    return special(k, is_negative(k, x) | (x < 1.0), NAN, result)


@routine
def atanh(k: KernelBuilder, x: Value) -> Value:
    size = absolute(k, x)
    result = log1p(k, divide(k, size * 2.0, k.opaque(1.0 - size))) * 0.5
    return _with_sign_of(k, x, special(k, size > 1.0, NAN, special(k, size == 1.0, INF, result)))


# The error function

#: For each size of float, a Chebyshev fit of `(1 + 2 x) exp(x * x) erfc(x) - 1` in
#: `(x - 4) / (x + 4)`, from x = 0.45 to where erfc vanishes.
_ERFC = {
    32: (
        0.232995119, -0.139621071, 0.0153795906, 0.0680943892, -0.101038694, 0.0937756493,
        -0.0663053761, 0.0369073364, -0.0164981614, 0.00553384562, 0.000149103153,
    ),
    64: (
        0.2329951186255525, -0.1396211168405625, 0.015379652102620022, 0.06809705425469177,
        -0.10103906603632355, 0.09373283499838639, -0.0663303658116982, 0.03716751553683729,
        -0.016197734065069108, 0.005031969983739782, -0.0007577732289083407,
        -0.00019925672160883332, 0.00015062137074281585, -2.4399156420809917e-05,
        -1.1221034872459156e-05, 5.709746022333215e-06, 2.917417001618481e-07,
        -8.25789022349644e-07, 7.729168967790687e-08, 1.10885973975606e-07, -1.98504903836873e-08,
        -1.4942778473168492e-08, 2.4477448492337122e-09, 1.5974411062983556e-09,
    ),
}  # fmt: skip


def _erf_near_zero(k: KernelBuilder, x: Value) -> Value:
    scale = 2 / math.sqrt(math.pi)
    terms = series(
        k, x * x, 1, lambda n: scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) - (not n)
    )
    return k.fma(x, k.opaque(terms), x)


@routine
def _erfc_tail(k: KernelBuilder, size: Value) -> Value:
    x = absolute(k, _limited(k, size, 28.0 if size.type.bits == 64 else 10.2))
    fit = polynomial(k, divide(k, x - 4.0, x + 4.0), _ERFC[x.type.bits])
    square = exact_product(k, x, x)
    decay = exp(k, -square.high, -square.low)
    return divide(k, k.fma(decay, fit, decay), k.fma(x, 2.0, 1.0))


@routine
def erf(k: KernelBuilder, x: Value) -> Value:
    size = absolute(k, x)
    result = special(k, size < 1.0, _erf_near_zero(k, size), 1.0 - _erfc_tail(k, size))
    return _with_sign_of(k, x, result)


@routine
def erfc(k: KernelBuilder, x: Value) -> Value:
    size = absolute(k, x)
    tail = _erfc_tail(k, size)
    far = special(k, is_negative(k, x), 2.0 - tail, tail)
    is_undefined, is_near, near = is_nan(k, x), size < 0.5, 1.0 - k.opaque(_erf_near_zero(k, x))
    return special(k, is_undefined, x, special(k, is_near, near, far))
