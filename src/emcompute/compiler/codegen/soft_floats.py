"""float64 in software, rounded as IEEE 754 says, for devices that lack it. It is built on 64-bit
integers, which may be emulated in turn."""

from ..ir import Builder, Type, Value, bool_, f32, f64, i32, i64, u32, u64
from . import fast_math
from .bits import (
    bits_of,
    high_product,
    is_finite,
    is_inf,
    is_nan,
    is_negative,
    joined,
    leading_zeros,
    negated_if,
    rounded_shift,
    routine,
    size_bits,
    words_of,
)

_INFINITY, _NAN, _ONE = 0x7FF << 52, 0xFFF << 51, 0x3FF << 52


def unary(k: Builder, name: str, x: Value) -> Value:
    if name in ("-", "abs"):
        return k.bitcast(size_bits(k, x) if name == "abs" else bits_of(k, x) ^ (1 << 63), f64)
    if name == "sqrt":
        return _soft_root(k, x)
    negative = is_negative(k, x)
    outward = {"trunc": k.const(False, bool_), "floor": negative, "ceil": ~negative}[name]
    return _soft_whole(k, x, outward)


def binary(k: Builder, name: str, a: Value, b: Value) -> Value:
    if name in fast_math.ORDERING:
        return fast_math.compare(k, name, a, b)
    if name == "-":
        return _soft_sum(k, a, -b)
    return {"+": _soft_sum, "*": _soft_product, "/": _soft_quotient}[name](k, a, b)


def cast(k: Builder, x: Value, kind: Type) -> Value:
    """Cast to or from float64. A value that is cast to an integer must be in its range."""
    if f32 in (x.type, kind):
        return _double_to_float(k, x) if kind == f32 else _float_to_double(k, x)
    if kind == f64:
        wide = k.cast(x, i64 if x.type.kind == "i" else u64)
        size = bits_of(k, negated_if(k, wide < 0, wide))
        return _soft_pack(k, size, k.const(0, i32), wide < 0)
    if kind == bool_:
        return size_bits(k, x) != 0
    digits, exponent = _parts(k, x)
    shift = k.bitcast(11 - exponent, u32)
    size = k.select(shift > 63, 0, (digits << 11) >> k.binary("min", shift, 63))
    signed = negated_if(k, is_negative(k, x), size)
    return k.bitcast(k.cast(signed, Type(f"u{kind.bits}")), kind)


def _parts(k: Builder, x: Value) -> tuple[Value, Value]:
    """The u64 `digits` and the i32 `exponent` for which |x| is `digits * 2**exponent`."""
    size = size_bits(k, x)
    field = k.binary("max", k.cast(size >> 52, u32), 1)
    return size - (k.cast(field - 1, u64) << 52), k.bitcast(field, i32) - 1075


def _normal_parts(k: Builder, x: Value, top: int) -> tuple[Value, Value]:
    """The result of `_parts`, shifted so that the highest set bit of the digits is bit `top`."""
    digits, exponent = _parts(k, x)
    shift = leading_zeros(k, digits | 1) - (63 - top)
    return digits << shift, exponent - k.bitcast(shift, i32)


def _sticky_shift(k: Builder, digits: Value, count: Value) -> Value:
    """Shift right, and set the lowest bit of the result if any set bit was shifted out."""
    count = k.binary("min", count, 63)
    kept = digits >> count
    return kept | k.cast(kept << count != digits, u64)


def _replaced(k: Builder, result: Value, *cases: "tuple[Value, int]") -> Value:
    """Replace the magnitude's bits in each (condition, bits) case. The last that holds wins."""
    size = size_bits(k, result)
    for condition, other in cases:
        size = k.select(condition, other, size)
    return negated_if(k, is_negative(k, result), k.bitcast(size, f64))


@routine
def _soft_pack(k: Builder, digits: Value, exponent: Value, negative: Value) -> Value:
    """The float nearest to `digits * 2**exponent`."""
    shift = leading_zeros(k, digits | 1)
    field = exponent + 1086 - k.bitcast(shift, i32)
    top = _sticky_shift(k, digits << shift, k.bitcast(k.binary("max", 1 - field, 0), u32))
    low = k.cast(top, u32)
    goes_up = (low & 0x7FF) + ((low >> 11) & 1) > 0x400
    above = k.cast(k.bitcast(k.binary("max", field, 1) - 1, u32), u64) << 52
    size = k.select(field > 2046, _INFINITY, above + (top >> 11) + k.cast(goes_up, u64))
    return negated_if(k, negative, k.bitcast(k.select(digits == 0, 0, size), f64))


@routine
def _soft_sum(k: Builder, a: Value, b: Value) -> Value:
    is_first = size_bits(k, a) >= size_bits(k, b)
    large, small = k.select(is_first, a, b), k.select(is_first, b, a)
    (top, exponent), (rest, lower) = _parts(k, large), _parts(k, small)
    rest = _sticky_shift(k, rest << 10, k.bitcast(exponent - lower, u32))
    differ = is_negative(k, a) ^ is_negative(k, b)
    digits = (top << 10) + negated_if(k, differ, rest)
    result = _soft_pack(k, digits, exponent - 10, is_negative(k, large) & ~(differ & (digits == 0)))
    unusual = _replaced(k, large, (differ & is_inf(k, small), _NAN))
    return k.select(is_finite(k, large), result, unusual)


@routine
def _soft_product(k: Builder, a: Value, b: Value) -> Value:
    (x, p), (y, q) = _normal_parts(k, a, 63), _normal_parts(k, b, 63)
    digits = high_product(k, x, y) | k.cast(x * y != 0, u64)
    result = _soft_pack(k, digits, p + q + 64, is_negative(k, a) ^ is_negative(k, b))
    is_huge, has_zero = ~(is_finite(k, a) & is_finite(k, b)), (x == 0) | (y == 0)
    is_undefined = is_nan(k, a) | is_nan(k, b) | (is_huge & has_zero)
    return _replaced(k, result, (is_huge, _INFINITY), (is_undefined, _NAN))


def _nearest_step(k: Builder, rest: Value, scale: Value) -> Value:
    """The whole number nearest to a signed remainder times a float32."""
    estimate = k.cast(k.bitcast(rest, i64), f32) * scale
    return bits_of(k, k.cast(k.cast(k.unary("floor", estimate + 0.5), i32), i64))


@routine
def _soft_quotient(k: Builder, a: Value, b: Value) -> Value:
    """Long division, 18 bits at a time, with float32 estimates and a signed remainder."""
    (top, p), (bottom, q) = _normal_parts(k, a, 52), _normal_parts(k, b, 52)
    divisor = bottom | (1 << 52)
    doubled = k.cast(top < divisor, u32)
    scale = 2.0**18 / k.cast(divisor, f32)
    digits, rest = k.const(1, u64), (top << doubled) - divisor
    for _ in range(3):
        step = _nearest_step(k, rest, scale)
        digits, rest = (digits << 18) + step, (rest << 18) - step * divisor
    digits = ((digits - (rest >> 63)) << 1) | k.cast(rest != 0, u64)
    exponent = p - q - k.bitcast(doubled, i32) - 55
    result = _soft_pack(k, digits, exponent, is_negative(k, a) ^ is_negative(k, b))
    is_zero, is_huge = (top == 0) | is_inf(k, b), (bottom == 0) | is_inf(k, a)
    is_undefined = is_nan(k, a) | is_nan(k, b) | (is_zero & is_huge)
    return _replaced(k, result, (is_zero, 0), (is_huge, _INFINITY), (is_undefined, _NAN))


@routine
def _soft_root(k: Builder, x: Value) -> Value:
    """A float32 root estimates 27 bits. One step corrects them, and two more add 14 bits each."""
    square, exponent = _normal_parts(k, x, 52)
    square = (square | (1 << 52)) << k.bitcast(exponent & 1, u32)
    digits = k.cast(k.cast(k.unary("sqrt", k.cast(square, f32)), u32), u64)
    rest = square - digits * digits
    for shift in (0, 14, 14):
        step = _nearest_step(k, rest, 2.0 ** (shift - 1) / k.cast(digits, f32))
        rest = (rest << (2 * shift)) - step * ((digits << (shift + 1)) + step)
        digits = (digits << shift) + step
    digits = ((digits - (rest >> 63)) << 1) | k.cast(rest != 0, u64)
    result = _soft_pack(k, digits, (exponent >> 1) - 29, k.const(False, bool_))
    result = k.select(is_finite(k, x), result, x)
    return k.select(size_bits(k, x) == 0, x, _replaced(k, result, (is_negative(k, x), _NAN)))


@routine
def _soft_whole(k: Builder, x: Value, outward: Value) -> Value:
    """Round to a whole number: away from zero if `outward`, and otherwise towards it."""
    size = size_bits(k, x)
    places = 1075 - k.binary("min", k.cast(size >> 52, u32), 1075)
    fraction = (k.const(1, u64) << k.binary("min", places, 52)) - 1
    rounded = k.select(outward, size + fraction, size) & ~fraction
    below_one = k.select(outward & (size != 0), k.const(_ONE, u64), 0)
    negative = is_negative(k, x)
    return negated_if(k, negative, k.bitcast(k.select(size < _ONE, below_one, rounded), f64))


@routine
def _double_to_float(k: Builder, x: Value) -> Value:
    low, high = words_of(k, x)
    exponent = (high >> 20) & 0x7FF
    fraction = ((high & 0xFFFFF) << 10) | (low >> 22) | k.cast((low & 0x3FFFFF) != 0, u32)
    shift = k.binary("min", 904 - k.binary("min", exponent, 897), 31)
    rounded = rounded_shift(k, fraction | (1 << 30), shift)
    above = k.binary("min", k.binary("max", exponent, 897) - 897, 254) << 23
    size = k.select(exponent < 873, 0, k.binary("min", above + rounded, 0x7F800000))
    size = k.select((exponent == 0x7FF) & (fraction != 0), 0x7FC00000, size)
    return k.bitcast(size | (high & (1 << 31)), f32)


@routine
def _float_to_double(k: Builder, x: Value) -> Value:
    size = size_bits(k, x)
    is_tiny = size < 1 << 23  # Converting its bits as an integer normalises it.
    normal = k.select(is_tiny, k.bitcast(k.cast(size, f32), u32), size)
    bias = k.select(is_finite(k, x), k.select(is_tiny, k.const(747, u32), 896), 1792)
    high = k.select(size == 0, 0, (normal >> 3) + (bias << 20))
    return joined(k, [normal << 29, high | (bits_of(k, x) & (1 << 31))], f64)
