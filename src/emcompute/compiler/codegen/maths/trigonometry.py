"""Sines of any angle, and the inverse functions."""

import itertools
import math

from ...ir import Builder, Value, f32, f64, u32, u64, vec
from ..bits import (
    bits_of,
    high_product,
    is_finite,
    is_inf,
    is_nan,
    is_negative,
    joined,
    leading_zeros,
    negated_if,
    routine,
    size_bits,
    special,
    words_of,
)
from ..builder import KernelBuilder
from .functions import NAN, absolute, divide
from .precision import (
    arctangent_of_inverse,
    exact_product,
    exact_sum,
    nearest_count,
    pieces,
    polynomial,
    series,
)

#: `_PI` is the integer `pi * 2**_PLACES`, by Machin's formula.
_PLACES = 1344
_PI = 16 * arctangent_of_inverse(5, _PLACES) - 4 * arctangent_of_inverse(239, _PLACES)
#: A word of zeros, and then the binary fraction of 2/pi.
_TWO_OVER_PI = [((2 << (_PLACES + 32 * word)) // _PI) & 0xFFFFFFFF for word in range(39)]
_HALF_PI = pieces(_PI, _PLACES + 1, (53, 53))


@routine
def _quarter_turns(k: Builder, x: Value) -> Value:
    """|x| as an angle within pi/4 of zero and a count of quarter turns, exactly for any x.

    Hardware reduces in float32, so its sin(1e5) is wrong in the third digit. Here the significand
    is multiplied, in integers, by the 96 bits of 2/pi that matter at its exponent.
    """
    size = size_bits(k, x)
    position = k.binary("max", size >> 23, 120) - 120
    table = _TWO_OVER_PI
    words = []
    for first in range(4):
        word = k.const(table[first], u32)
        for skip in range(1, 5):
            word = k.select(position >> 5 == skip, table[first + skip], word)
        words.append(word)
    shift = position & 31
    w0, w1, w2 = ((words[i] << shift) | ((words[i + 1] >> 1) >> (31 - shift)) for i in range(3))
    m = (size & 0x7FFFFF) | 0x800000
    carried = high_product(k, m, w2)
    low = m * w1 + carried
    high = m * w0 + high_product(k, m, w1) + k.cast(low < carried, u32)
    past_half = (high & (1 << 29)) != 0
    flip = k.select(past_half, k.const(0xFFFFFFFF, u32), 0)
    turn = k.fma(k.cast(low ^ flip, f32), 2.0**-32, k.cast((high ^ flip) & 0x1FFFFFFF, f32))
    angle = negated_if(k, past_half, turn * (math.pi / 2**31))
    reduced = k.vector(angle, k.cast((high + (1 << 29)) >> 30, f32))
    return k.select(size < 0x3F490FDB, k.vector(absolute(k, x), 0.0), reduced)


#: They add up to pi/2. The first three have 12 bits or fewer, so that their products with a count
#: of quarter turns are exact even where `fma` rounds twice.
_QUARTER_TURN = (1.5703125, 4.837512969970703e-4, 7.549533620476723e-8, 2.5633440682570896e-12)


def _turned(k: Builder, x: Value, quarter: Value, s: Value, c: Value) -> tuple[Value, Value]:
    """The sine and cosine of `x`, from those of |x| less `quarter` quarter turns."""
    is_odd = (quarter & 1) == 1
    sine = negated_if(k, ((quarter & 2) == 2) ^ is_negative(k, x), k.select(is_odd, c, s))
    cosine = negated_if(k, ((quarter + 1) & 2) == 2, k.select(is_odd, s, c))
    return sine, cosine


@routine
def _sine_and_cosine(k: Builder, x: Value) -> Value:
    reduced = k.register(vec(f32, 2))
    with k.when(size_bits(k, x) < 0x45800000):  # Below 4096, which is far quicker to reduce.
        angle = size = absolute(k, x)
        turns = k.unary("floor", k.fma(size, 2 / math.pi, 0.5))
        for part in _QUARTER_TURN:  # The select keeps a compiler from adding the parts up first.
            angle = special(k, turns == 0.0, size, k.fma(turns, -part, angle))
        reduced.value = k.vector(angle, turns)
    with k.otherwise():
        reduced.value = _quarter_turns(k, x)
    angle, turns = reduced.value
    square, quarter = angle * angle, k.cast(turns, u32)
    s = angle * polynomial(k, square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)])
    c = polynomial(k, square, [(-1) ** n / math.factorial(2 * n) for n in range(6)])
    sine, cosine = _turned(k, x, quarter, s, c)
    return k.vector(*(special(k, ~is_finite(k, x), NAN, part) for part in (sine, cosine)))


def _digits_of_two_over_pi(k: Builder, first: Value) -> list[Value]:
    """Seven words, from a `first` of up to 32. They are shifted into place by each of its bits: a
    local array would be filled for small angles too, and takes Mesa seconds to compile."""
    words = [k.const(word, u32) for word in (0, *_TWO_OVER_PI)]
    for step in (32, 16, 8, 4, 2, 1):
        is_set, later = (first & step) != 0, words[step : step + step + 6]
        pairs = itertools.zip_longest(later, words[: step + 6])
        words = [own if moved is None else k.select(is_set, moved, own) for moved, own in pairs]
    return words


def _double_quarter_turns(k: KernelBuilder, size: Value) -> tuple[Value, Value, Value]:
    """Reduce a float64 of at least 0.5 as `_quarter_turns` does, with 192 bits of 2/pi. Returns
    the angle's high part, its low part, and the count of quarter turns."""
    bits = bits_of(k, size)
    position = k.binary("min", k.cast(bits >> 52, u32), 2046) - 1013
    words, shift = _digits_of_two_over_pi(k, position >> 5), position & 31
    words = [(words[n] << shift) | ((words[n + 1] >> 1) >> (31 - shift)) for n in range(6)]
    w0, w1, w2 = (joined(k, [words[n + 1], words[n]], u64) for n in (0, 2, 4))
    m = (bits & (2**52 - 1)) | 2**52
    carried = high_product(k, m, w2)
    low = m * w1 + carried
    high = m * w0 + high_product(k, m, w1) + k.cast(low < carried, u64)

    past_half = (high & 2**61) != 0
    flip = k.select(past_half, k.const(2**64 - 1, u64), 0)
    top, low = (high ^ flip) & (2**61 - 1), low ^ flip
    zeros = leading_zeros(k, top | 1)
    top = (top << zeros) | (low >> (64 - zeros))
    first, second = k.cast(top & (2**64 - 2**11), f64), k.cast(words_of(k, top)[0] & 0x7FF, f64)
    angle, rest = exact_product(k, first, k.const(_HALF_PI[0], f64))
    rest += second * _HALF_PI[0] + first * _HALF_PI[1]
    unit = k.bitcast(k.cast(961 - zeros, u64) << 52, f64)
    unit = negated_if(k, past_half, unit)
    return angle * unit, rest * unit, k.cast((high + 2**61) >> 62, u32)


def _near_quarter_turns(k: KernelBuilder, size: Value) -> tuple[Value, Value, Value]:
    """Reduce a float64 below 2**20, with pi/2 in parts whose products with the count are exact."""
    count, turns = nearest_count(k, size * (2 / math.pi))
    first, second, third, last = pieces(_PI, _PLACES + 1, (33, 33, 33, 53))
    rough = exact_sum(k, k.opaque(size - count * first), k.opaque(count * -second))
    angle, rest = exact_sum(k, rough.high, k.opaque(count * -third))
    return angle, rest + rough.low - count * last, k.bitcast(turns, u32)


@routine
def _double_wave(k: KernelBuilder, x: Value, kind: Value) -> Value:
    """For a `kind` of 0 the sine, of 1 the cosine, and of 2 the tangent."""
    size, held = absolute(k, x), [k.register(each) for each in (f64, f64, u32)]
    # Emulated floats cost more than the reduction in integers, so that takes over from 0.5 on.
    with k.when(size_bits(k, x) < (1043 if k.dialect.has_float64 else 1022) << 52):
        near = _near_quarter_turns(k, size) if k.dialect.has_float64 else [size]
        for register, value in zip(held, near, strict=False):
            register.value = value
    with k.otherwise():
        for register, value in zip(held, _double_quarter_turns(k, size), strict=True):
            register.value = value
    angle, rest, quarter = (register.value for register in held)
    square = angle * angle
    odd = series(k, square, 0.62, lambda n: -((-1) ** n) / math.factorial(2 * n + 3))
    even = series(k, square, 0.62, lambda n: -((-1) ** n) / math.factorial(2 * n + 2))
    s = angle + k.opaque(k.fma(angle * square, odd, rest * k.fma(square, -0.5, 1.0)))
    c = 1.0 + k.opaque(k.fma(square, even, -rest * angle))
    sine, cosine = _turned(k, x, quarter, s, c)
    result = k.register(f64, k.select(kind == 0, sine, cosine))
    with k.when(kind == 2):
        result.value = sine / cosine
    return special(k, ~is_finite(k, x), NAN, result.value)


def sine(k: Builder, x: Value) -> Value:
    return _sine_and_cosine(k, x)[0] if x.type == f32 else _double_wave(k, x, k.const(0, u32))


def cosine(k: Builder, x: Value) -> Value:
    return _sine_and_cosine(k, x)[1] if x.type == f32 else _double_wave(k, x, k.const(1, u32))


def tangent(k: Builder, x: Value) -> Value:
    if x.type == f64:
        return _double_wave(k, x, k.const(2, u32))
    top, bottom = _sine_and_cosine(k, x)
    return top / bottom


@routine
def angle_of(k: KernelBuilder, y: Value, x: Value) -> Value:
    """atan2: a multiple of pi/4, and the series of a ratio that is at most 1/2."""
    is_steep = size_bits(k, y) > size_bits(k, x)
    a, b = (absolute(k, special(k, is_steep, *pair)) for pair in ((x, y), (y, x)))
    is_huge = size_bits(k, b) > bits_of(k, k.const(2.0**120, x.type))
    a, b = (special(k, is_huge, each * 0.25, each) for each in (a, b))
    a = special(k, is_inf(k, b), k.cast(is_inf(k, a), x.type), a)
    b = special(k, is_inf(k, b) | (size_bits(k, b) == 0), 1.0, b)
    is_wide = a * 2.0 > b
    t = divide(k, special(k, is_wide, a - b, a), special(k, is_wide, a + b, b))
    square = t * t
    tail = t * square * series(k, square, 0.25, lambda n: -((-1) ** n) / (2 * n + 3))

    eighths = k.cast(is_wide, u32)
    eighths = k.select(is_steep, 2 - eighths, eighths)
    turns = k.cast(k.select(is_negative(k, x), 4 - eighths, eighths), x.type)
    first, rest = pieces(_PI, _PLACES + 2, (50, 53) if x.type == f64 else (21, 24))
    t, tail = (negated_if(k, is_steep ^ is_negative(k, x), each) for each in (t, tail))
    result = k.opaque(turns * first) + k.opaque(t + k.opaque(k.fma(turns, rest, tail)))
    return special(k, is_nan(k, x) | is_nan(k, y), NAN, negated_if(k, is_negative(k, y), result))


def arctangent(k: KernelBuilder, x: Value) -> Value:
    return angle_of(k, x, k.const(1, x.type))


def _other_side(k: KernelBuilder, x: Value) -> Value:
    """`sqrt(1 - x * x)`, without cancellation near 1."""
    size = absolute(k, x)
    gap = k.opaque(1.0 - size)
    square = special(k, size < 0.5, k.fma(-size, size, 1.0), k.fma(-gap, gap, gap * 2.0))
    is_in_domain = is_finite(k, x) & (size <= 1.0)
    return special(k, is_in_domain, k.unary("sqrt", square), k.const(NAN, x.type))


def arcsine(k: KernelBuilder, x: Value) -> Value:
    return angle_of(k, x, _other_side(k, x))


def arccosine(k: KernelBuilder, x: Value) -> Value:
    return angle_of(k, _other_side(k, x), x)
