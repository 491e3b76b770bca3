"""Float operators for a compiler that assumes that there is no infinity and no NaN, as Metal's
does. They look at the operands' bit patterns instead."""

import math

from ..ir import Builder, Type, Value
from .bits import bits_of, is_finite, is_nan, is_negative, negated_if, size_bits, special

ORDERING = ("<", "<=", ">", ">=", "==", "!=", "min", "max")


def compare(k: Builder, name: str, a: Value, b: Value) -> Value:
    """Apply `name`, which is one of ORDERING. `min` and `max` ignore an operand that is NaN."""
    if name in ("min", "max"):
        is_first = compare(k, "<" if name == "min" else ">", a, b) | is_nan(k, b)
        return special(k, is_first, a, b)
    is_unordered = is_nan(k, a) | is_nan(k, b)
    holds = k.binary(name, _key(k, a), _key(k, b))
    return holds | is_unordered if name == "!=" else holds & ~is_unordered


def _key(k: Builder, x: Value) -> Value:
    size = k.bitcast(size_bits(k, x), Type(f"i{x.type.bits}"))
    return negated_if(k, is_negative(k, x), size)


def difference(k: Builder, a: Value, b: Value, plain: Value) -> Value:
    """Correct `plain`, the compiler's `a - b`, which it replaces by 0 if `a` is `b`."""
    result = special(k, is_finite(k, b), plain, negated_if(k, ~is_nan(k, b), b))
    result = special(k, is_finite(k, a), result, a)
    is_undefined = is_nan(k, b) | (~is_finite(k, a) & (bits_of(k, a) == bits_of(k, b)))
    return special(k, is_undefined, math.nan, result)
