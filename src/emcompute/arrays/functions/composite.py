"""Element-wise functions that take options, or are made of several steps."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen.operations import Operation
from ...core.promotion import BOOL, HALF, check_numeric, check_real, computed, promote
from ...errors import ArgumentError
from ...graph import nodes
from ...graph.functions import Call, Function, strong_among
from ...graph.nodes import Given, Node, apply
from ...resident.view import Scalar
from ...runtime.device import Device
from .. import calls
from ..array import Array, dispatch
from ..conversion import is_number, unrounded
from ..dispatch import StandIn
from .creation import asarray, together, zeros
from .dtypes import finfo
from .shapes import ndim

__all__ = [
    "allclose",
    "angle",
    "around",
    "array_equal",
    "astype",
    "clip",
    "divmod",
    "imag",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "nan_to_num",
    "piecewise",
    "real",
    "round",
    "select",
    "sinc",
    "where",
]

_WHERE = calls.applying(op.WHERE)


def where(condition: Any, x1: Any = None, x2: Any = None, /, *, out: Array | None = None) -> Any:
    """`x1` where the condition is not zero, and `x2` elsewhere.

    Args:
        condition, x1, x2: Arrays, numbers or host data, which broadcast. The condition alone
            gives its `nonzero`.
        out: An Array to write the result to.

    Example:
        emc.where([True, False], [1, 2], 0)  # [1, 0]
    """
    if x1 is None and x2 is None and out is None:
        return asarray(condition).nonzero()
    return dispatch(_WHERE, (condition, x1, x2), out)


def _clip(operations: tuple[Operation, ...], x: Node | Given, *limits: Node | Given) -> Node:
    x = strong_among("clip", x, (x, *limits))
    for operation, limit in zip(operations, limits, strict=True):
        if isinstance(limit, Given) and type(limit.value) is int and x.dtype.kind in "iu":
            ends = np.iinfo(x.dtype)  # As in NumPy, a limit may lie outside the dtype's range.
            is_idle = limit.value < ends.min if operation is op.MAXIMUM else limit.value > ends.max
            if is_idle:
                continue
        if x.target.is_abstract:  # At a tie `x` gets the whole gradient, as in PyTorch.
            x = nodes.where(x < limit if operation is op.MAXIMUM else x > limit, limit, x)
        else:
            x = nodes.apply(operation, x, limit)
    return x


def _clip_number(operations: tuple[Operation, ...], x: Any, *limits: Any) -> Any:
    for operation, limit in zip(operations, limits, strict=True):
        x = operation.rule(x, limit)
    return np.asarray(x)


_CLIP = Function("clip", _clip, is_elementwise=True, on_host=_clip_number)


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    *,
    out: Array | None = None,
    a_min: Any = None,
    a_max: Any = None,
) -> Array:
    """`x` limited to a range.

    Args:
        min, max: Arrays or numbers, which broadcast, or None for no limit.
        a_min, a_max: NumPy's other names for them.
        out: An Array to write the result to.

    Example:
        emc.clip([1, 5, 9], 2, 6)  # [2, 5, 6]
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ArgumentError("clip: a limit is given twice")
    min, max = a_min if min is None else min, a_max if max is None else max
    if min is not None and max is not None:
        return dispatch((_CLIP, (op.MAXIMUM, op.MINIMUM)), (x, min, max), out)
    if min is None and max is None:
        return dispatch((_CLIP, ()), (x,), out)
    operation, limit = (op.MINIMUM, max) if min is None else (op.MAXIMUM, min)
    return dispatch((_CLIP, (operation,)), (x, limit), out)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Device | None = None) -> Array:
    """The values as another dtype. Floats are truncated to integers, and integers wrap.

    Complex values are refused for a real dtype other than bool: take `.real` or `abs`.

    Args:
        copy: If False, an array that has the dtype already is returned as it is.
        device: Where the result is to be, if not on the device of `x`.

    Example:
        emc.astype([1.9, -1.9], np.int32)  # [1, -1]
    """
    return asarray(unrounded(x), device=device).astype(dtype, copy=copy)


def _round(decimals: int, x: Node) -> Node:
    if x.dtype.kind == "c":
        return nodes.each_part(functools.partial(_round, decimals), x)
    x = nodes.cast(x, HALF) if x.dtype.kind == "b" else x
    if not decimals or (decimals > 0 and x.dtype.kind != "f"):
        return apply(op.ROUND, x)
    scale = 10.0 ** min(abs(decimals), 308)
    wide = x if x.dtype.kind == "f" else nodes.cast(x, np.dtype(np.float64))
    if decimals < 0:
        return nodes.cast(apply(op.ROUND, wide / scale) * scale, x.dtype)
    scaled = x * scale  # A value for which this overflows has no digits there, and stays as it is.
    return nodes.where(apply(op.ISFINITE, scaled), apply(op.ROUND, scaled) / scale, x)


_ROUND = Function("round", _round, True, lambda decimals, x: np.round(x, decimals))


def round(x: Any, /, decimals: int = 0, *, out: Array | None = None) -> Array:
    """The nearest number with `decimals` decimal places. A tie goes to the even one.

    Args:
        decimals: A negative count rounds to tens, hundreds and so on.
        out: An Array to write the result to.

    Example:
        emc.round([1.25, 2.71], 1)  # [1.2, 2.7]
    """
    return dispatch((_ROUND, calls.whole(decimals, "round: decimals")), (x,), out)


around = round

_DIVMOD = Function(
    "divmod",
    lambda a, b: (apply(op.FLOOR_DIVIDE, a, b), apply(op.REMAINDER, a, b)),
    is_elementwise=True,
    on_host=np.divmod,
)


def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`.

    Example:
        emc.divmod([7, -7], 3)[1]  # [1, 2]
    """
    return dispatch((_DIVMOD,), (x1, x2))  # type: ignore[return-value]


def _select(count: int, *given: Node | Given) -> Node:
    """`given` has `count` conditions, then their choices, and then the default."""
    target = next(each for each in given if isinstance(each, Node)).target
    check_numeric("select", *[each.dtype for each in given if isinstance(each, Node)])
    dtype = promote(*map(nodes.kind_of, given[count:]))
    *choices, found = (nodes.as_node(target, "select", each, dtype) for each in given[count:])
    for index in reversed(range(count)):
        found = nodes.where(given[index], choices[index], found)
    return found


_SELECT = Function("select", _select, is_elementwise=True)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    """For each element, the choice of the first condition that holds, or else the default.

    Example:
        emc.select([[True, False, False], [True, True, False]], [1, 2], 9)  # [1, 2, 9]
    """
    if not 0 < len(condlist) == len(choicelist):
        raise ArgumentError(
            f"select: there are {len(condlist)} conditions for {len(choicelist)} choices"
        )
    return dispatch((_SELECT, len(condlist)), (*condlist, *choicelist, default))


def piecewise(
    x: Any, /, condlist: Any, funclist: Sequence[Any], *args: Any, **options: Any
) -> Array:
    """Each function applied where its condition holds, and 0 elsewhere, in the dtype of `x`.

    Args:
        funclist: Functions or numbers. One more than there are conditions is for the rest.
        args, options: They are passed on to the functions.

    Example:
        emc.piecewise([-2, 3], [[True, False]], [emc.negative, 9])  # [2, 9]
    """
    x = asarray(x)
    is_list = isinstance(condlist, list | tuple) and bool(condlist)
    rank = 1 + ndim(condlist[0]) if is_list else ndim(condlist)
    masks = [condlist] if rank == 0 or (rank == x.ndim and len(condlist)) else condlist
    masks = [asarray(each, device=x.device).astype(bool, copy=False) for each in masks]
    if not masks or len(funclist) - len(masks) not in (0, 1):
        raise ArgumentError(
            f"piecewise: there are {len(masks)} conditions for {len(funclist)} functions"
        )
    masks.append(~functools.reduce(operator.or_, masks))
    found = zeros(x.shape, x.dtype, x.device)
    for mask, piece in zip(masks, funclist, strict=False):
        found[mask] = piece(x[mask], *args, **options) if callable(piece) else piece
    return found


def _of_one(name: str, build: Callable[[Node], Node]) -> Call:
    return (Function(name, build, is_elementwise=True, on_host=getattr(np, name)),)


def _sinc(x: Node) -> Node:
    is_zero = apply(op.EQUAL, x, 0)
    angle = nodes.where(is_zero, 1, x * math.pi)  # Dividing by 0 would spoil the gradient.
    return nodes.where(is_zero, 1, apply(op.SINE, angle) / angle)


def _is_infinity(sign: int, x: Node) -> Node:
    check_real("isposinf" if sign > 0 else "isneginf", x.dtype)
    return apply(op.ISINF, x) & (x > 0 if sign > 0 else x < 0)


def _is_complex(z: Node) -> Node:
    return nodes.cast(nodes.imag(z), BOOL) if z.dtype.kind == "c" else nodes.cast(z, BOOL) & False


_SINC = _of_one("sinc", _sinc)
_IS_POSITIVE_INFINITY = _of_one("isposinf", functools.partial(_is_infinity, 1))
_IS_NEGATIVE_INFINITY = _of_one("isneginf", functools.partial(_is_infinity, -1))
_IS_COMPLEX, _IS_REAL = (
    _of_one("iscomplex", _is_complex),
    _of_one("isreal", lambda z: ~_is_complex(z)),
)


def sinc(x: Any, /) -> Array:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0.

    Example:
        emc.sinc([0, 0.5])  # [1.0, 0.637]
    """
    return dispatch(_SINC, (x,))


def isposinf(x: Any, /) -> Array:
    """Whether it is the infinity above zero.

    Example:
        emc.isposinf([np.inf, -np.inf])  # [True, False]
    """
    return dispatch(_IS_POSITIVE_INFINITY, (x,))


def isneginf(x: Any, /) -> Array:
    """Whether it is the infinity below zero.

    Example:
        emc.isneginf([np.inf, -np.inf])  # [False, True]
    """
    return dispatch(_IS_NEGATIVE_INFINITY, (x,))


def iscomplex(x: Any, /) -> Array:
    """Whether the imaginary part is not zero.

    Example:
        emc.iscomplex([1j, 2])  # [True, False]
    """
    return dispatch(_IS_COMPLEX, (x,))


def isreal(x: Any, /) -> Array:
    """Whether the imaginary part is zero.

    Example:
        emc.isreal([1j, 2])  # [False, True]
    """
    return dispatch(_IS_REAL, (x,))


def real(x: Any, /) -> Array:
    """A view of the real parts.

    Example:
        emc.real([1.5 + 2j])  # [1.5]
    """
    if is_number(x):
        return np.asarray(x).real[()]  # type: ignore[return-value]
    a = x if isinstance(x, Array) else asarray(x)
    return a._part(0) if a.dtype.kind == "c" else a._window(...)


def imag(x: Any, /) -> Array:
    """A view of the imaginary parts, or for a real array new zeros.

    Example:
        emc.imag([1.5 + 2j])  # [2.0]
    """
    if is_number(x):
        return np.asarray(x).imag[()]  # type: ignore[return-value]
    a = x if isinstance(x, Array) else asarray(x)
    if a.dtype.kind == "c":
        return a._part(1)
    return zeros(a.shape, a.dtype, a.device)[() if isinstance(a._view, Scalar) else ...]


def _angle(in_degrees: bool, z: Node) -> Node:
    angle = apply(op.ATAN2, nodes.imag(z) if z.dtype.kind == "c" else 0, nodes.real(z))
    return angle * (180 / math.pi) if in_degrees else angle


_ANGLE = Function("angle", _angle, on_host=lambda in_degrees, z: np.angle(z, in_degrees))


def angle(z: Any, /, deg: bool = False) -> Array:
    """The angle from the positive real axis, from -pi to pi, or with `deg` in degrees.

    Example:
        emc.angle([1j, -1])  # [1.571, 3.142]
    """
    return dispatch((_ANGLE, bool(deg)), (z,))


def _replaced(x: Node | Given, *fills: Node | Given) -> Node:
    if not isinstance(x, Node):
        raise ArgumentError("nan_to_num: x is a number; give an array")
    if x.dtype.kind == "c":
        return nodes.each_part(lambda part: _replaced(part, *fills), x)
    nan, above, below = (nodes.as_node(x.target, "nan_to_num", each, x.dtype) for each in fills)
    infinite = nodes.where(x > 0, above, below)
    return nodes.where(apply(op.ISFINITE, x), x, nodes.where(apply(op.ISNAN, x), nan, infinite))


_NAN_TO_NUM = Function("nan_to_num", _replaced, is_elementwise=True)


def nan_to_num(
    x: Any, /, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """`x` with finite numbers in place of NaN and the infinities.

    Args:
        copy: If False, `x` itself is changed.
        posinf, neginf: By default the ends of the dtype's range.

    Example:
        emc.nan_to_num([np.nan, np.inf, 2], posinf=9)  # [0.0, 9.0, 2.0]
    """
    if is_number(x) and all(each is None or is_number(each) for each in (nan, posinf, neginf)):
        return np.nan_to_num(x, True, nan, posinf, neginf)  # type: ignore[no-any-return]
    x = x if isinstance(x, StandIn) else asarray(x)
    if computed(x.dtype).kind not in "fc":
        return x if isinstance(x, StandIn) else asarray(x, copy=copy or None)  # type: ignore[return-value]
    most = finfo(x.dtype).max
    ends = most if posinf is None else posinf, -most if neginf is None else neginf
    return dispatch((_NAN_TO_NUM,), (x, nan, *ends), None if copy else x)


def _is_close(equal_nan: bool, *given: Node | Given) -> Node:
    target = next(each for each in given if isinstance(each, Node)).target
    a, b, relative, absolute = given
    if not isinstance(a, Node) and not isinstance(b, Node):
        a = nodes.strong(target, "isclose", a, is_wide=True)
    dtype = promote(nodes.kind_of(a), nodes.kind_of(b), float)
    x, y = (nodes.as_node(target, "isclose", each, dtype) for each in (a, b))
    is_near = apply(op.ABS, x - y) <= apply(op.ABS, y) * relative + absolute
    is_close = (is_near & apply(op.ISFINITE, y)) | apply(op.EQUAL, x, y)
    return is_close | (apply(op.ISNAN, x) & apply(op.ISNAN, y)) if equal_nan else is_close


def _numbers_are_close(equal_nan: bool, a: Any, b: Any, rtol: Any, atol: Any) -> Any:
    return np.isclose(a, b, rtol, atol, equal_nan)


_IS_CLOSE = Function("isclose", _is_close, is_elementwise=True, on_host=_numbers_are_close)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or they are the same infinity.

    Example:
        emc.isclose([1.0, 1.1], 1.000001)  # [True, False]
    """
    return dispatch((_IS_CLOSE, bool(equal_nan)), (a, b, rtol, atol))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere. It waits for the answer.

    Example:
        emc.allclose([1.0, 2.0], [1.000001, 2.0])  # True
    """
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and equal elements. It waits for the answer.

    Example:
        emc.array_equal([1, 2], [[1, 2]])  # False
    """
    a, b = together(a1, a2)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | ((a != a) & (b != b)) if equal_nan else a == b).all())
