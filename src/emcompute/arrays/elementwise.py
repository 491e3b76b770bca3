"""The element-wise functions.

To add one, declare it here, and give its name to tests/ops/test_elementwise.py. The package, fusion
and the C interface then have it too.
"""

from typing import Any, Protocol

import numpy as np

from ..codegen import bits
from ..codegen import functions as fn
from ..codegen import operations as op
from ..codegen.operations import Operation, by_kind, float_test, operator, unchanged
from ..ops import graph
from ..ops.graph import Given, Node
from . import calls
from .array import Array, dispatch
from .creation import asarray
from .dispatch import Call, Function

#: It gains each function that is declared.
__all__: list[str] = list(("astype", "clip", "where"))  # noqa: C410 (a type checker would stop here)

#: The same by their name and their count of operands, for callers that need no function between.
CALLS: dict[tuple[str, int], Call] = {}

_DOCSTRING = """{summary}

Args:
    {names}: Arrays, numbers or host data, which broadcast. {dtypes}
    out: An Array to write the result to. It may be an operand.

Returns:
    A new Array, or `out`.

Example:
    emc.{name}({example})  # {result}
"""


class Unary(Protocol):
    def __call__(self, x: Any, /, *, out: Array | None = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Any, x2: Any, /, *, out: Array | None = None) -> Array: ...


def _declared(function: Any, operation: Operation, names: str, summary: str, example: str) -> Any:
    name, (given, result) = operation.name, example.split(" -> ")
    dtypes = "Their dtypes are promoted as in NumPy."
    dtypes = dtypes if operation.has_double else "GPUs have no float64 form of it."
    dtypes = "Any that is not zero is true." if operation.is_logical else dtypes
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _DOCSTRING.format(
        summary=summary, names=names, dtypes=dtypes, name=name, example=given, result=result
    )
    __all__.append(name)
    CALLS[name, names.count("x")] = calls.applying(operation)
    return function


def _unary(operation: Operation, summary: str, example: str) -> Unary:
    call = calls.applying(operation)

    def function(x: Any, /, *, out: Array | None = None) -> Array:
        return dispatch(call, (x,), out)

    return _declared(function, operation, "x", summary, example)  # type: ignore[no-any-return]


def _binary(operation: Operation, summary: str, example: str) -> Binary:
    call = calls.applying(operation)

    def function(x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
        return dispatch(call, (x1, x2), out)

    return _declared(function, operation, "x1, x2", summary, example)  # type: ignore[no-any-return]


def _single(rule: np.ufunc, code: op.Code) -> Operation:
    return Operation(rule.__name__, rule, code, has_double=False)


def _logical(rule: np.ufunc, code: op.Code) -> Operation:
    return Operation(rule.__name__, rule, code, is_logical=True)


def _rounding(name: str, code: op.Code) -> Operation:
    return Operation(name, np.floor, by_kind(f=code, biu=unchanged))


# Arithmetic

add = _binary(op.ADD, "`x1 + x2`. Integers wrap.", "[1, 2], 10 -> [11, 12]")
subtract = _binary(op.SUBTRACT, "`x1 - x2`. Integers wrap.", "[1, 2], 10 -> [-9, -8]")
multiply = _binary(op.MULTIPLY, "`x1 * x2`. Integers wrap.", "[1, 2], 10 -> [10, 20]")
divide = _binary(op.DIVIDE, "`x1 / x2`, as floats.", "[1, 3], 2 -> [0.5, 1.5]")
floor_divide = _binary(
    op.FLOOR_DIVIDE, "`x1 // x2`, rounded down. An integer by 0 gives 0.", "[7, -7], 2 -> [3, -4]"
)
remainder = _binary(op.REMAINDER, "`x1 % x2`, with the sign of `x2`.", "[7, -7], 3 -> [1, 2]")
pow = _binary(
    op.POW,
    "`x1 ** x2`. float64 takes only a Python integer as `x2`.",
    "[2.0, 3.0], 2 -> [4.0, 9.0]",
)
negative = _unary(op.NEGATIVE, "`-x`.", "[1, -2] -> [-1, 2]")
reciprocal = _unary(
    Operation("reciprocal", np.reciprocal, by_kind(f=fn.reciprocal, iu=fn.integer_reciprocal)),
    "`1 / x`, which for integers is truncated.",
    "[2.0, -4.0] -> [0.5, -0.25]",
)
abs = _unary(op.ABS, "The magnitude.", "[1, -2] -> [1, 2]")
sign = _unary(Operation("sign", np.sign, fn.sign), "-1, 0 or 1; NaN stays.", "[-3, 0] -> [-1, 0]")
square = _unary(Operation("square", np.square, lambda k, x: x * x), "`x * x`.", "[3] -> [9]")
sqrt = _unary(op.SQRT, "The square root, or NaN below zero.", "[4.0, 9.0] -> [2.0, 3.0]")

# Transcendental functions

exp = _unary(op.EXP, "e to the power of `x`.", "[0.0, 1.0] -> [1.0, 2.718]")
exp2 = _unary(_single(np.exp2, fn.power_of_two), "2 to the power of `x`.", "[3.0] -> [8.0]")
log = _unary(op.LOG, "The natural logarithm: -inf at zero, NaN below.", "[10.0] -> [2.303]")
log2 = _unary(
    _single(np.log2, lambda k, x: fn.logarithm(k, x, 2)), "The binary logarithm.", "[8.0] -> [3.0]"
)
log10 = _unary(
    _single(np.log10, lambda k, x: fn.logarithm(k, x, 10)),
    "The decimal logarithm.",
    "[100.0] -> [2.0]",
)
sin = _unary(_single(np.sin, fn.sine), "The sine of any angle, in radians.", "[1.0] -> [0.841]")
cos = _unary(_single(np.cos, fn.cosine), "The cosine of any angle, in radians.", "[1.0] -> [0.540]")
tan = _unary(
    _single(np.tan, fn.tangent), "The tangent of any angle, in radians.", "[1.0] -> [1.557]"
)
tanh = _unary(op.TANH, "The hyperbolic tangent.", "[1.0, 99.0] -> [0.762, 1.0]")

# Rounding and choosing

floor = _unary(
    _rounding("floor", lambda k, x: k.unary("floor", x)), "Rounded down.", "[-1.5] -> [-2.0]"
)
ceil = _unary(_rounding("ceil", lambda k, x: k.unary("ceil", x)), "Rounded up.", "[-1.5] -> [-1.0]")
round = _unary(
    _rounding("round", fn.nearest),
    "The nearest whole number; of two, the even one.",
    "[1.5, 2.5] -> [2.0, 2.0]",
)
maximum = _binary(op.MAXIMUM, "The larger, or NaN if either is.", "[1, 5], 3 -> [3, 5]")
minimum = _binary(op.MINIMUM, "The smaller, or NaN if either is.", "[1, 5], 3 -> [1, 3]")

# Comparing

equal = _binary(op.EQUAL, "`x1 == x2`. NaN equals nothing.", "[1, 2], 2 -> [False, True]")
not_equal = _binary(op.NOT_EQUAL, "`x1 != x2`, which holds for NaN.", "[1, 2], 2 -> [True, False]")
less = _binary(op.LESS, "`x1 < x2`.", "[1, 2], 2 -> [True, False]")
less_equal = _binary(op.LESS_EQUAL, "`x1 <= x2`.", "[2, 3], 2 -> [True, False]")
greater = _binary(op.GREATER, "`x1 > x2`.", "[2, 3], 2 -> [False, True]")
greater_equal = _binary(op.GREATER_EQUAL, "`x1 >= x2`.", "[1, 2], 2 -> [False, True]")
isnan = _unary(
    Operation("isnan", np.isnan, float_test(bits.is_nan, False)),
    "Whether it is NaN.",
    "[np.nan, 1.0] -> [True, False]",
)
isinf = _unary(
    Operation("isinf", np.isinf, float_test(bits.is_inf, False)),
    "Whether it is an infinity.",
    "[-np.inf, np.nan] -> [True, False]",
)
isfinite = _unary(op.ISFINITE, "Whether it is neither NaN nor infinite.", "[np.inf] -> [False]")

# Logic and bits

logical_and = _binary(
    _logical(np.logical_and, operator("&")), "Both.", "[2, 0], 1 -> [True, False]"
)
logical_or = _binary(
    _logical(np.logical_or, operator("|")), "Either.", "[2, 0], 0 -> [True, False]"
)
logical_xor = _binary(
    _logical(np.logical_xor, operator("^")), "One but not both.", "[2, 0], 1 -> [False, True]"
)
logical_not = _unary(
    _logical(np.logical_not, lambda k, x: ~x), "Whether it is zero.", "[2, 0] -> [False, True]"
)
bitwise_and = _binary(op.AND, "`x1 & x2`, of integers or bools.", "[6], 3 -> [2]")
bitwise_or = _binary(op.OR, "`x1 | x2`, of integers or bools.", "[6], 3 -> [7]")
bitwise_xor = _binary(op.XOR, "`x1 ^ x2`, of integers or bools.", "[6], 3 -> [5]")
bitwise_invert = _unary(op.INVERT, "`~x`, of integers or bools.", "[0, 5] -> [-1, -6]")
bitwise_left_shift = _binary(
    op.LEFT_SHIFT, "`x1 << x2`. Shifting by all the bits or more gives 0.", "[1, 3], 2 -> [4, 12]"
)
bitwise_right_shift = _binary(
    op.RIGHT_SHIFT, "`x1 >> x2`, which keeps the sign.", "[8, -8], 2 -> [2, -2]"
)

_WHERE = calls.applying(op.WHERE)


def where(condition: Any, x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
    """`x1` where the condition is not zero, and `x2` elsewhere.

    Args:
        condition, x1, x2: Arrays, numbers or host data, which broadcast.
        out: An Array to write the result to.

    Example:
        emc.where([True, False], [1, 2], 0)  # [1, 0]
    """
    return dispatch(_WHERE, (condition, x1, x2), out)


def _clip(operations: tuple[Operation, ...], x: Node | Given, *limits: Node | Given) -> Node:
    x = graph.strong(next(n for n in (x, *limits) if isinstance(n, Node)).target, "clip", x)
    for operation, limit in zip(operations, limits, strict=True):
        if isinstance(limit, Given) and type(limit.value) is int and x.dtype.kind in "iu":
            ends = np.iinfo(x.dtype)  # As in NumPy, it may lie out of range.
            if limit.value < ends.min if operation is op.MAXIMUM else limit.value > ends.max:
                continue
        x = graph.apply(operation, x, limit)
    return x


_CLIP = Function("clip", _clip, is_elementwise=True)


def clip(x: Any, /, min: Any = None, max: Any = None, *, out: Array | None = None) -> Array:
    """`x` limited to a range.

    Args:
        min, max: Arrays or numbers, which broadcast, or None for no limit.
        out: An Array to write the result to.

    Example:
        emc.clip([1, 5, 9], 2, 6)  # [2, 5, 6]
    """
    if min is not None and max is not None:
        return dispatch((_CLIP, (op.MAXIMUM, op.MINIMUM)), (x, min, max), out)
    if min is None and max is None:
        return dispatch((_CLIP, ()), (x,), out)
    operation, limit = (op.MINIMUM, max) if min is None else (op.MAXIMUM, min)
    return dispatch((_CLIP, (operation,)), (x, limit), out)


def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Array:
    """The values as another dtype. Floats are truncated to integers, and integers wrap.

    Args:
        copy: If False, an array that has the dtype already is returned as it is.

    Example:
        emc.astype([1.9, -1.9], np.int32)  # [1, -1]
    """
    return asarray(x).astype(dtype, copy=copy)
