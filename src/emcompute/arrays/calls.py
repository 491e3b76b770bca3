"""The calls that both methods and functions make."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.codegen.operations import POW, Operation
from ..core.geometry import Shape, integers, whole_number
from ..core.layout import DType, Strided
from ..core.promotion import promote
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Call, Function, ViewFunction
from ..graph.nodes import Node
from ..ops.elementwise import guards
from ..ops.index import indexing, joining, selection
from ..ops.matmul import products
from ..ops.reduce import moments, reductions
from ..ops.reduce.reductions import Axes
from ..resident.view import Resident
from .conversion import storable

MATMUL: Call = (Function("matmul", products.matmul, on_host=np.matmul),)
STACK = Function("stack", joining.stack, only_moves=True)
SELECT = Function("index", selection.read, only_moves=True)
INDEX = ViewFunction("index", Strided.index)
PERMUTE = ViewFunction("permute_dims", Strided.permute)
BROADCAST = ViewFunction("broadcast_to", Strided.broadcast)
REINTERPRET = ViewFunction("view", Strided.reinterpret)
RESHAPE = ViewFunction("reshape", Strided.reshaped, indexing.reshape)
PART = ViewFunction("part", Strided.part, nodes.part)


def _cast(dtype: DType, x: Node) -> Node:
    return nodes.cast(x, dtype)


ASTYPE = Function("astype", _cast, only_moves=True)


@functools.cache
def applying(operation: Operation) -> Call:
    name = operation.name
    build = guards.power if operation is POW else functools.partial(nodes.apply, operation)
    on_host = getattr(np, name, _from_math(name) if hasattr(math, name) else None)
    return (Function(name, build, is_elementwise=True, on_host=on_host),)


def _from_math(name: str) -> Callable[[Any], Any]:
    """For a function of one float that NumPy lacks."""
    return lambda x: np.fabs(x).dtype.type(getattr(math, name)(x))


def is_fortran(order: Any, operation: str, may_follow: bool = True) -> bool:
    """For an `order=` argument. "K" and "A" follow an operand's memory, which may be in C order
    here where NumPy's is not, so they are taken only where that changes no value."""
    known = "CFKA" if may_follow else "CF"
    if order is not None and not (isinstance(order, str) and order.upper() in tuple(known)):
        raise ArgumentError(f"{operation}: order is {order!r}; use one of {', '.join(known)}")
    return order in ("F", "f")


def axes_in_order(order: Any, operation: str, like: Strided) -> Shape:
    """The axes of a new array from the slowest in memory to the fastest, by NumPy's rules. With
    "K" they are as in `like`, and with "A" too if that is in Fortran's order."""
    axes = tuple(range(len(like.shape)))
    if is_fortran(order, operation):
        return axes[::-1]
    if order in (None, "C", "c") or like.contiguous:
        return axes
    if like.permute(axes[::-1]).contiguous:
        return axes[::-1]
    by_stride = sorted(axes, key=lambda axis: -abs(like.strides[axis]))
    return axes if order in ("A", "a") else tuple(by_stride)


def parameter(value: Any, what: str) -> Any:
    """None, text, an integer or a tuple of them, for a call, in whose key 1.0 would pass for 1."""
    if value is None or type(value) in (int, str):
        return value
    found = integers(value, what)
    return found if hasattr(value, "__len__") and getattr(value, "shape", None) != () else found[0]


def whole(value: Any, what: str) -> int:
    found = value if type(value) is int else whole_number(value)
    if found is None:
        raise ArgumentError(f"{what} is {value!r}; give an integer")
    return found


def real(value: Any, what: str) -> float:
    try:
        if not isinstance(value, str | bytes | np.complexfloating):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise ArgumentError(f"{what} is {value!r}; give a number")


def one_axis(axis: Any, operation: str) -> int | None:
    found = whole_number(axis)
    if found is None and axis is not None:
        raise ArgumentError(f"{operation}: axis is {axis!r}; give one axis")
    return found


def _reduction(name: str, reduce: Callable[..., Node], takes_dtype: bool = False) -> Function:
    def build(axis: int | Shape | None, keepdims: bool, dtype: DType | None, x: Node) -> Node:
        over = Axes.of(name, x, axis, keepdims)
        if dtype is not None and not takes_dtype:
            raise ArgumentError(f"{name} takes no dtype; cast with astype")
        return reduce(x, over) if dtype is None else reduce(x, over, dtype)

    return Function(name, build)


SUM = _reduction("sum", reductions.total, takes_dtype=True)
PROD = _reduction("prod", reductions.product, takes_dtype=True)
MEAN = _reduction("mean", reductions.mean, takes_dtype=True)
MAX, MIN = _reduction("max", reductions.largest), _reduction("min", reductions.smallest)
ARGMAX = _reduction("argmax", reductions.position_of_largest)
ARGMIN = _reduction("argmin", reductions.position_of_smallest)
ANY, ALL = _reduction("any", reductions.is_any), _reduction("all", reductions.are_all)
COUNT_NONZERO = _reduction("count_nonzero", moments.count_nonzero)
PTP = _reduction("ptp", moments.spread)
NANSUM = _reduction("nansum", moments.nansum, takes_dtype=True)
NANPROD = _reduction("nanprod", moments.nanprod, takes_dtype=True)
NANARGMAX = _reduction("nanargmax", functools.partial(moments.position_among_known, moments.nanmax))
NANARGMIN = _reduction("nanargmin", functools.partial(moments.position_among_known, moments.nanmin))
NANMEAN = _reduction("nanmean", moments.nanmean, takes_dtype=True)
NANMAX, NANMIN = _reduction("nanmax", moments.nanmax), _reduction("nanmin", moments.nanmin)


def working_dtype(x: Any, dtype: Any, out: Any) -> Any:
    """As in NumPy, elements are combined in the dtype of an `out` that is wider than theirs."""
    if dtype is None and isinstance(out, Resident) and hasattr(x, "dtype"):
        wanted = out._view.dtype
        if wanted.kind in "fc" or np.can_cast(x.dtype, wanted):
            return promote(x.dtype, wanted)
    return dtype


def reducing(
    function: Function, axis: Any, keepdims: bool, dtype: Any, x: Any = None, out: Any = None
) -> Call:
    if out is not None and function in (SUM, PROD, NANSUM, NANPROD):
        dtype = working_dtype(x, dtype, out)
    if axis is not None and type(axis) is not int:
        axis = integers(axis, f"{function.name}: axis")
    return function, axis, bool(keepdims), None if dtype is None else storable(dtype)
