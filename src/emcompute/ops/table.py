"""Every element-wise operation, as a row: its dtype rule and its code."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..ir import Builder, Value, bool_, u32
from . import bits
from . import functions as fn
from .bits import is_nan, special
from .elements import PAIR

Code: TypeAlias = Callable[..., Value]


class Operation(NamedTuple):
    #: The NumPy function whose dtype rule it shares.
    rule: Any
    #: `code(k, *operands)`, on operands that have been cast as the rule says.
    code: Code
    #: Whether it exists for float64. Vulkan has no such exponentials or trigonometry.
    has_double: bool = True
    #: The most loop iterations that one element takes.
    laps: int = 0


def _by_kind(**codes: Code) -> Code:
    """Code for each kind of scalar; a key such as `iu` serves several."""
    return lambda k, x, *rest: next(c for key, c in codes.items() if x.type.kind in key)(
        k, x, *rest
    )


def _operator(symbol: str) -> Code:
    return lambda k, a, b: k.binary(symbol, a, b)


def _rounding(name: str) -> Code:
    return _by_kind(f=lambda k, x: k.unary(name, x), biu=lambda k, x: x)


def _comparison(symbol: str) -> Code:
    def on_floats(k: Builder, a: Value, b: Value) -> Value:
        unordered = is_nan(k, a) | is_nan(k, b)
        return unordered | (a != b) if symbol == "!=" else ~unordered & k.binary(symbol, a, b)

    def on_bools(k: Builder, a: Value, b: Value) -> Value:
        return k.binary(symbol, k.cast(a, u32), k.cast(b, u32))

    return _by_kind(f=on_floats, iu=_operator(symbol), b=on_bools)


def _float_test(test: Code, otherwise: bool) -> Code:
    return _by_kind(f=test, biu=lambda k, x: (x == x) if otherwise else (x != x))


def _add(k: Builder, a: Value, b: Value) -> Value:
    return bits.pair_sum(k, a, b) if a.type == PAIR else a | b if a.type.kind == "b" else a + b


def _multiply(k: Builder, a: Value, b: Value) -> Value:
    return bits.pair_product(k, a, b) if a.type == PAIR else a & b if a.type.kind == "b" else a * b


def _sign(k: Builder, x: Value) -> Value:
    sign = k.cast(x > 0, x.type) - k.cast(x < 0, x.type)
    return special(k, is_nan(k, x), x, sign) if x.type.kind == "f" else sign


def _shift(symbol: str) -> Code:
    def code(k: Builder, a: Value, b: Value) -> Value:  # WGSL would wrap the count.
        count = bits.bits_of(k, b)
        is_past = count >= a.type.bits
        shifted = k.binary(symbol, a, k.cast(k.binary("min", count, a.type.bits - 1), u32))
        return shifted if (symbol, a.type.kind) == (">>", "i") else k.select(is_past, 0, shifted)

    return code


def _integer_reciprocal(k: Builder, x: Value) -> Value:
    return k.select(fn.absolute(k, x) == 1, x, 0)


def _relu(k: Builder, x: Value) -> Value:
    return OPERATIONS["maximum"].code(k, x, k.const(0, x.type))


def _single(rule: Any, code: Code) -> Operation:
    return Operation(rule, code, has_double=False)


OPERATIONS: dict[str, Operation] = {
    "add": Operation(np.add, _add),
    "subtract": Operation(np.subtract, _operator("-")),
    "multiply": Operation(np.multiply, _multiply),
    "divide": Operation(np.divide, fn.divide),
    "floor_divide": Operation(
        np.floor_divide, _by_kind(f=fn.float_quotient, iu=fn.integer_quotient), laps=190
    ),
    "remainder": Operation(
        np.remainder, _by_kind(f=fn.float_remainder, iu=fn.integer_remainder), laps=190
    ),
    "pow": Operation(np.power, _by_kind(f=fn.float_power, iu=fn.integer_power), False, laps=65),
    "negative": Operation(np.negative, lambda k, x: bits.negated_if(k, k.const(True, bool_), x)),
    "reciprocal": Operation(
        np.reciprocal,
        _by_kind(f=lambda k, x: fn.divide(k, k.const(1, x.type), x), iu=_integer_reciprocal),
    ),
    "abs": Operation(np.absolute, fn.absolute),
    "sign": Operation(np.sign, _sign),
    "square": Operation(np.square, lambda k, x: x * x),
    "sqrt": Operation(np.sqrt, lambda k, x: special(k, x < 0.0, math.nan, k.unary("sqrt", x))),
    "exp": _single(np.exp, fn.exponential),
    "exp2": _single(np.exp2, fn.power_of_two),
    "log": _single(np.log, lambda k, x: fn.logarithm(k, x, math.e)),
    "log2": _single(np.log2, lambda k, x: fn.logarithm(k, x, 2)),
    "log10": _single(np.log10, lambda k, x: fn.logarithm(k, x, 10)),
    "sin": _single(np.sin, fn.sine),
    "cos": _single(np.cos, fn.cosine),
    "tan": _single(np.tan, fn.tangent),
    "tanh": _single(np.tanh, fn.hyperbolic_tangent),
    "floor": Operation(np.floor, _rounding("floor")),
    "ceil": Operation(np.ceil, _rounding("ceil")),
    "round": Operation(np.floor, _by_kind(f=fn.nearest, biu=lambda k, x: x)),
    "maximum": Operation(np.maximum, _by_kind(f=fn.maximum, iu=_operator("max"), b=_operator("|"))),
    "minimum": Operation(np.minimum, _by_kind(f=fn.minimum, iu=_operator("min"), b=_operator("&"))),
    "equal": Operation(np.equal, _comparison("==")),
    "not_equal": Operation(np.not_equal, _comparison("!=")),
    "less": Operation(np.less, _comparison("<")),
    "less_equal": Operation(np.less_equal, _comparison("<=")),
    "greater": Operation(np.greater, _comparison(">")),
    "greater_equal": Operation(np.greater_equal, _comparison(">=")),
    "logical_and": Operation(np.logical_and, _operator("&")),
    "logical_or": Operation(np.logical_or, _operator("|")),
    "logical_xor": Operation(np.logical_xor, _operator("^")),
    "logical_not": Operation(np.logical_not, lambda k, x: ~x),
    "bitwise_and": Operation(np.bitwise_and, _operator("&")),
    "bitwise_or": Operation(np.bitwise_or, _operator("|")),
    "bitwise_xor": Operation(np.bitwise_xor, _operator("^")),
    "bitwise_invert": Operation(np.invert, lambda k, x: ~x),
    "bitwise_left_shift": Operation(np.left_shift, _shift("<<")),
    "bitwise_right_shift": Operation(np.right_shift, _shift(">>")),
    "isnan": Operation(np.isnan, _float_test(is_nan, False)),
    "isinf": Operation(np.isinf, _float_test(bits.is_inf, False)),
    "isfinite": Operation(np.isfinite, _float_test(bits.is_finite, True)),
    # These have rules of their own in graph.py.
    "where": Operation(None, lambda k, condition, a, b: k.select(condition, a, b)),
    "whole_power": Operation(None, fn.integer_power, laps=33),
    # What emcompute.nn is made of.
    "relu": Operation(np.positive, _relu),
    "sigmoid": _single(np.exp, fn.logistic),
    "normal_cdf": _single(np.exp, fn.normal_distribution),
    "normal_pdf": _single(np.exp, fn.normal_density),
}
