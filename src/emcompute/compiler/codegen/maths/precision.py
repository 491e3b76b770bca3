"""Tools for floats of either size: polynomials, scaling, and sums and products without rounding."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import Builder, Type, Value, i32, u32
from ..bits import bits_of, fraction_bits, size_bits
from ..builder import ZERO, KernelBuilder


class Extended(NamedTuple):
    """A number with about twice the digits: a float, and a far smaller one to add to it."""

    high: Value
    low: Value


def polynomial(k: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate by Horner's rule. The constant term is the first coefficient."""
    if isinstance(k, KernelBuilder) and k._lacks(x.type):
        return _looped_polynomial(k, x, coefficients)
    total = k.const(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = k.fma(total, x, coefficient)
    return total


def _looped_polynomial(k: KernelBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """Drivers inline each emulated step, and take minutes to compile a hundred of them."""
    *table, last = (k.const(each, x.type) for each in coefficients)
    terms, total = k.registers(x.type, len(table)), k.register(x.type, last)
    for index, term in enumerate(reversed(table)):
        terms[index] = term
    with k.loop(0, k.word(ZERO) + len(table)) as at:
        total.value = k.fma(total.value, x, terms[at])
    return total.value


def series(k: Builder, x: Value, bound: float, coefficient: Callable[[int], float]) -> Value:
    """A power series, cut off after the terms that matter in this type for |x| up to `bound`."""
    least = abs(coefficient(0)) * 2.0 ** -(fraction_bits(x) + 3)
    count = next(n for n in range(1, 64) if abs(coefficient(n)) * bound**n < least)
    return polynomial(k, x, [coefficient(n) for n in range(count)])


def exact_sum(k: KernelBuilder, a: Value, b: Value) -> Extended:
    """Knuth's two-sum."""
    high = k.opaque(a + b)
    part = k.opaque(high - a)
    return Extended(high, k.opaque(a - k.opaque(high - part)) + k.opaque(b - part))


def exact_product(k: KernelBuilder, a: Value, b: Value) -> Extended:
    """Dekker's product, since `fma` may round twice. Only its last and least term is rounded."""
    (p, q), (r, s) = _split(k, a), _split(k, b)
    high = k.opaque(a * b)
    return Extended(high, k.opaque(k.opaque(k.opaque(p * r - high) + p * s) + q * r) + q * s)


def _split(k: KernelBuilder, x: Value) -> Extended:
    dropped = fraction_bits(x) // 2 + 1
    high = k.bitcast((bits_of(k, x) >> dropped) << dropped, x.type)
    return Extended(high, k.opaque(x - high))


def exponent_bias(x: Value) -> int:
    return 1023 if x.type.bits == 64 else 127


def _power_of_two(k: Builder, octaves: Value, like: Value) -> Value:
    field = k.cast(octaves + exponent_bias(like), Type(f"i{like.type.bits}"))
    return k.bitcast(field << fraction_bits(like), like.type)


def scaled(k: KernelBuilder, x: Value, octaves: Value) -> Value:
    """`x * 2**octaves` for an i32 of up to twice the largest exponent, rounded once."""
    for part in (octaves >> 1, octaves - (octaves >> 1)):
        x = k.opaque(x * _power_of_two(k, part, x))
    return x


def clamped(k: Builder, count: Value, most: int) -> Value:
    return k.binary("max", k.binary("min", count, most), -most)


def exponent_of(k: KernelBuilder, x: Value) -> Value:
    """The binary exponent of a float, or of a complex value's larger part, as an i32."""
    parts = k.parts(x) if x.type.kind == "c" else (x,)
    size = k.binary("max", size_bits(k, parts[0]), size_bits(k, parts[-1]))
    return k.bitcast(k.cast(size >> fraction_bits(x), u32), i32) - exponent_bias(x)


def _nearby_exponent(k: KernelBuilder, x: Value) -> Value:
    """The exponent `n` of `x`, clamped so that `2**-n` is a normal float."""
    return clamped(k, exponent_of(k, x), exponent_bias(x) - 1)


def inverse_size(k: KernelBuilder, x: Value) -> Value:
    """The power of two that brings a real value near 1."""
    return _power_of_two(k, -_nearby_exponent(k, x), x)


def normalised(k: KernelBuilder, x: Value) -> tuple[Value, Value]:
    """Split a real or complex value into `y` of magnitude about 1 and `n`, as `y * 2**n`."""
    octaves = _nearby_exponent(k, x)
    return k.each_part(lambda y: k.opaque(y * _power_of_two(k, -octaves, y)), x), octaves


def denormalised(k: KernelBuilder, x: Value, octaves: Value) -> Value:
    """`x * 2**octaves` for any i32, which undoes `normalised`."""
    count = clamped(k, octaves, 2 * exponent_bias(x) - 2)
    return k.each_part(lambda part: scaled(k, part, count), x)


def nearest_count(k: Builder, x: Value) -> tuple[Value, Value]:
    """The whole number nearest to a small float, as a float and as an i32."""
    count = k.unary("floor", x + 0.5)
    return count, k.cast(count, i32)


def pieces(numerator: int, shift: int, bits: Sequence[int]) -> list[float]:
    """Split `numerator / 2**shift` into floats that add up to it, of which float n has `bits[n]`
    significant bits. Their products with small integers are exact."""
    found = []
    for count in bits:
        spare = numerator.bit_length() - count
        found.append(math.ldexp(numerator >> spare, spare - shift))
        numerator &= (1 << spare) - 1
    return found


def arctangent_of_inverse(n: int, shift: int, sign: int = -1) -> int:
    """`atan(1 / n) * 2**shift`, or with a sign of 1 `atanh`, for the digits of constants."""
    one = 1 << (shift + 32)
    terms = range((shift + 32) // (2 * n.bit_length() - 2) + 1)
    total: int = sum(sign**j * (one // n ** (2 * j + 1) // (2 * j + 1)) for j in terms)
    return total >> 32
