"""Mathematical functions on one complex element, with C99's branch cuts and special values.

The inverse functions and the tangent follow Kahan's "Branch cuts for complex elementary functions".
"""

import math
from collections.abc import Callable

from ...ir import Value, u32
from ..bits import (
    fraction_bits,
    is_finite,
    is_inf,
    is_nan,
    is_negative,
    negated,
    routine,
    size_bits,
    special,
)
from ..builder import KernelBuilder
from . import exponentials, trigonometry
from . import functions as fn
from .exponentials import exp as _exp
from .functions import INF, NAN, absolute, copysign, hypotenuse

Code = Callable[..., Value]


def on_parts(code: Code) -> Code:
    return lambda k, *values: k.each_part(lambda *parts: code(k, *parts), *values)


def _tested(k: KernelBuilder, test: Code, *values: Value) -> list[Value]:
    return [test(k, *parts) for parts in zip(*map(k.parts, values), strict=True)]


def in_either(test: Code) -> Code:
    return lambda k, *values: k.binary("|", *_tested(k, test, *values))


def in_both(test: Code) -> Code:
    return lambda k, *values: k.binary("&", *_tested(k, test, *values))


def scaled(k: KernelBuilder, z: Value, factor: Value | float) -> Value:
    return k.each_part(lambda x: x * factor, z)


def _is_zero(k: KernelBuilder, x: Value) -> Value:
    return size_bits(k, x) == 0


is_zero = in_both(_is_zero)


def _log(k: KernelBuilder, x: Value) -> Value:
    return exponentials.log(k, x) if x.type.bits == 64 else fn.log(k, x)


def _sizes(k: KernelBuilder, x: Value, y: Value) -> tuple[Value, Value]:
    """The larger of |x| and |y|, and then the smaller. NaN counts as the largest."""
    a, b, is_first = absolute(k, x), absolute(k, y), size_bits(k, x) >= size_bits(k, y)
    return special(k, is_first, a, b), special(k, is_first, b, a)


def _exceeds(k: KernelBuilder, x: Value, bound: float) -> Value:
    """Whether |x| is above `bound`, or `x` is NaN."""
    return size_bits(k, x) > size_bits(k, k.const(bound, x.type))


# Arithmetic


def magnitude(k: KernelBuilder, z: Value) -> Value:
    return hypotenuse(k, *k.parts(z))


@routine
def quotient(k: KernelBuilder, top: Value, bottom: Value) -> Value:
    """Smith's method, which squares nothing."""
    (a, b), (c, d) = k.parts(top), k.parts(bottom)
    is_swapped = size_bits(k, c) < size_bits(k, d)
    a, b = special(k, is_swapped, b, a), special(k, is_swapped, negated(k, a), b)
    c, d = special(k, is_swapped, d, c), special(k, is_swapped, negated(k, c), d)
    ratio = special(k, _is_zero(k, d), 0.0, fn.divide(k, d, c))
    size = special(k, _is_zero(k, c), 0.0, c + d * ratio)
    x = special(k, _is_zero(k, d), a, a + b * ratio)
    y = special(k, _is_zero(k, d), b, b - a * ratio)
    return k.complex(fn.divide(k, x, size), fn.divide(k, y, size))


def reciprocal(k: KernelBuilder, z: Value) -> Value:
    return quotient(k, k.const(1, z.type), z)


@routine
def direction(k: KernelBuilder, z: Value) -> Value:
    large, _ = _sizes(k, *k.parts(z))
    one = k.const(1.0, large.type)
    unit = k.each_part(
        lambda x: special(k, is_inf(k, x), copysign(k, one, x), fn.divide(k, x, large)), z
    )
    size = magnitude(k, unit)
    return k.each_part(lambda x: special(k, _is_zero(k, large), 0.0, fn.divide(k, x, size)), unit)


@routine
def square_root(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    is_large = _exceeds(k, _sizes(k, x, y)[0], 1.0)
    before = k.select(is_large, k.const(2.0**-4, x.type), 2.0**60)
    after = k.select(is_large, k.const(2.0**2, x.type), 2.0**-30)
    a, b = k.opaque(absolute(k, x) * before), k.opaque(y * before)
    major = k.opaque(k.unary("sqrt", (a + hypotenuse(k, a, b)) * 0.5)) * after
    minor = special(k, _is_zero(k, y), 0.0, fn.divide(k, absolute(k, y), major * 2.0))
    minor = special(k, is_nan(k, x), NAN, minor)
    major = special(k, is_inf(k, x) | is_inf(k, y), INF, major)
    minor = special(k, is_inf(k, y), INF, special(k, is_inf(k, x) & is_finite(k, y), 0.0, minor))
    is_left = is_negative(k, x)
    real, imag = special(k, is_left, minor, major), special(k, is_left, major, minor)
    return k.complex(real, copysign(k, imag, y))


@routine
def power(k: KernelBuilder, z: Value, w: Value) -> Value:
    """Small whole powers are multiplied out, as in NumPy, so that `1j ** 2` is exactly -1."""
    (n, twist), result = k.parts(w), k.register(z.type)
    with k.when(_is_zero(k, twist) & ~_exceeds(k, n, 99.0) & (k.unary("floor", n) == n)):
        rest, square = k.register(u32, k.cast(absolute(k, n), u32)), k.register(z.type, z)
        result.value = k.select((rest.value & 1) == 1, z, 1)
        with k.while_(lambda: rest.value > 1):
            rest.value, square.value = rest.value >> 1, square.value * square.value
            with k.when((rest.value & 1) == 1):
                result.value = result.value * square.value
        with k.when(n < 0.0):
            result.value = reciprocal(k, result.value)
    with k.otherwise():
        result.value = exp(k, w * log(k, z))
    is_positive = ~is_negative(k, n) & ~_is_zero(k, n) & ~is_nan(k, n)
    of_zero = special(k, is_positive, 0.0, k.const(NAN, n.type))
    is_of_zero = is_zero(k, z) & ~is_zero(k, w)
    return k.each_part(lambda x: special(k, is_of_zero, of_zero, x), result.value)


# Exponentials


def _from_polar(k: KernelBuilder, z: Value, along: Code, across: Code) -> Value:
    """`along(x) cos y + i across(x) sin y`, for functions that grow as `exp` does.

    A large x is reduced first, since the product can be finite where the factor is not.
    """
    x, y = k.parts(z)
    shift = 512.0 if x.type.bits == 64 else 64.0
    is_large = _exceeds(k, x, 1.25 * shift)
    if along is _exp:
        is_large &= ~is_negative(k, x)
    less = special(k, is_large, x - copysign(k, k.const(shift, x.type), x), x)
    rest = k.select(is_large, k.const(math.exp(shift), x.type), 1.0)
    p = along(k, less)
    q = p if across is along else across(k, less)
    real = k.opaque(p * trigonometry.cosine(k, y)) * rest
    imag = k.opaque(q * trigonometry.sine(k, y)) * rest
    # Even if the angle is not finite, a factor of zero or infinity decides the result.
    has_no_angle, is_at_end = ~is_finite(k, y), _is_zero(k, x) | is_inf(k, x)
    shows = has_no_angle & is_at_end
    real = special(k, shows & (_is_zero(k, p) | is_inf(k, x)), p, real)
    imag = special(k, shows & _is_zero(k, q), q, imag)
    flat = special(k, is_nan(k, x) | ~is_negative(k, q), y, negated(k, y))
    return k.complex(real, special(k, _is_zero(k, y), flat, imag))


@routine
def exp(k: KernelBuilder, z: Value) -> Value:
    return _from_polar(k, z, _exp, _exp)


def exp2(k: KernelBuilder, z: Value) -> Value:
    return exp(k, scaled(k, z, math.log(2)))


@routine
def expm1(k: KernelBuilder, z: Value) -> Value:
    (x, y), (real, imag) = k.parts(z), k.parts(exp(k, z))
    half = trigonometry.sine(k, y * 0.5)
    dip = half * half * 2.0
    near = exponentials.expm1(k, x) * (1.0 - dip) - dip
    near = special(k, _is_zero(k, near), 0.0, near)
    return k.complex(special(k, _exceeds(k, x, 1.0), real - 1.0, near), imag)


@routine
def sinh(k: KernelBuilder, z: Value) -> Value:
    return _from_polar(k, z, exponentials.sinh, exponentials.cosh)


@routine
def cosh(k: KernelBuilder, z: Value) -> Value:
    return _from_polar(k, z, exponentials.cosh, exponentials.sinh)


@routine
def tanh(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    is_far = _exceeds(k, x, 22.0 if x.type.bits == 64 else 11.0) & ~is_nan(k, x)
    t, s = trigonometry.tangent(k, y), exponentials.sinh(k, special(k, is_far, 0.0, x))
    beta = k.fma(t, t, 1.0)
    below = k.fma(beta * s, s, 1.0)
    real = fn.divide(k, beta * k.unary("sqrt", k.fma(s, s, 1.0)) * s, below)
    faint = fn.divide(k, t, beta) * 4.0 * _exp(k, absolute(k, x) * -2.0)
    imag = special(k, is_far, faint, fn.divide(k, t, below))
    is_one = is_inf(k, x) | (is_far & is_finite(k, y))
    real = special(k, is_one, copysign(k, k.const(1.0, x.type), x), real)
    imag = special(k, is_inf(k, x), copysign(k, k.const(0.0, x.type), y), imag)
    return k.complex(special(k, _is_zero(k, x), x, real), special(k, _is_zero(k, y), y, imag))


def _times_i(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    return k.complex(negated(k, y), x)


def _rotated(code: Code) -> Code:
    """`-i f(i z)`."""
    return lambda k, z: on_parts(negated)(k, _times_i(k, code(k, _times_i(k, z))))


sin, tan = _rotated(sinh), _rotated(tanh)


def cos(k: KernelBuilder, z: Value) -> Value:
    return cosh(k, _times_i(k, z))


# Logarithms


@routine
def _log_of_size(k: KernelBuilder, x: Value, y: Value, excess: Value) -> Value:
    """`log(hypot(x, y))`. `excess` is `x * x + y * y - 1`, which is used near the unit circle."""
    large, small = _sizes(k, x, y)
    ratio = special(k, _is_zero(k, small), 0.0, fn.divide(k, small, large))
    is_near = _exceeds(k, large, 0.6) & ~_exceeds(k, large, 1.5)
    rest = exponentials.log1p(k, special(k, is_near, excess, ratio * ratio)) * 0.5
    result = special(k, is_near, rest, _log(k, large) + rest)
    result = special(k, is_nan(k, large), NAN, special(k, _is_zero(k, large), -INF, result))
    return special(k, is_inf(k, x) | is_inf(k, y), INF, result)


def _log_size(k: KernelBuilder, x: Value, y: Value) -> Value:
    large, small = _sizes(k, x, y)
    return _log_of_size(k, x, y, k.fma(small, small, k.opaque(large - 1.0) * (large + 1.0)))


@routine
def log(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    return k.complex(_log_size(k, x, y), trigonometry.angle_of(k, y, x))


def logarithm(base: float) -> Code:
    return lambda k, z: scaled(k, log(k, z), 1 / math.log(base))


@routine
def log1p(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    more = k.opaque(x + 1.0)
    size = _log_of_size(k, more, y, k.fma(y, y, x * (x + 2.0)))
    return k.complex(size, trigonometry.angle_of(k, y, more))


# Inverse functions


def _asin_or_acos(k: KernelBuilder, z: Value, is_sine: bool) -> tuple[Value, Value]:
    """The real part of `asin` or `acos`, and the magnitude of their imaginary part."""
    x, y = k.parts(z)
    height = absolute(k, y)
    a, b = k.parts(square_root(k, k.complex(1.0 - x, height)))
    c, d = k.parts(square_root(k, k.complex(1.0 + x, height)))
    is_far = _exceeds(k, _sizes(k, x, y)[0], 2.0 ** (fraction_bits(x) // 2 + 2))
    other = special(k, is_far, height, a * c + b * d)
    angle = trigonometry.angle_of(k, *((x, other) if is_sine else (other, x)))
    angle = special(k, _is_zero(k, x), x if is_sine else math.pi / 2, angle)
    far = _log_size(k, x, y) + math.log(2)
    return angle, special(k, is_far, far, exponentials.asinh(k, a * d + b * c))


@routine
def asin(k: KernelBuilder, z: Value) -> Value:
    angle, size = _asin_or_acos(k, z, True)
    return k.complex(angle, copysign(k, size, k.parts(z)[1]))


@routine
def acos(k: KernelBuilder, z: Value) -> Value:
    angle, size = _asin_or_acos(k, z, False)
    return k.complex(angle, negated(k, copysign(k, size, k.parts(z)[1])))


def acosh(k: KernelBuilder, z: Value) -> Value:
    angle, size = k.parts(acos(k, z))
    return k.complex(absolute(k, size), copysign(k, angle, k.parts(z)[1]))


@routine
def atanh(k: KernelBuilder, z: Value) -> Value:
    x, y = k.parts(z)
    width, height, digits = absolute(k, x), absolute(k, y), fraction_bits(x)
    gap = k.opaque(1.0 - width)
    real = exponentials.log1p(k, fn.divide(k, width * 4.0, k.fma(gap, gap, y * y))) * 0.25
    at_pole = _is_zero(k, gap) & ~_exceeds(k, y, 2.0**-digits)
    real = special(k, at_pole, (math.log(2) - _log(k, height)) * 0.5, real)
    imag = trigonometry.angle_of(k, height * 2.0, gap * (1.0 + width) - y * y) * 0.5

    is_far = _exceeds(k, _sizes(k, x, y)[0], 2.0 ** (digits + 2))
    real = special(k, is_far, k.parts(reciprocal(k, k.complex(width, height)))[0], real)
    imag = special(k, is_far, math.pi / 2, imag)
    is_infinite = is_inf(k, x) | is_inf(k, y)
    real = special(k, is_infinite | _is_zero(k, x), 0.0, real)
    imag = special(k, is_nan(k, y) | (is_nan(k, x) & ~is_infinite), NAN, imag)
    return k.complex(copysign(k, real, x), copysign(k, imag, y))


asinh, atan = _rotated(asin), _rotated(atanh)
