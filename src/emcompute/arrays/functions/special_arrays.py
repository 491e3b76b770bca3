"""Functions that make arrays shaped like others, or with a pattern."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.geometry import checked_axes, checked_shape
from ...core.layout import Layout, Strided, dense_layout
from ...core.promotion import DOUBLE, check_keeps_parts, check_numeric, promote
from ...core.sizes import check_fits
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.functions import Function, ViewFunction
from ...graph.nodes import Node
from ...graph.primitives import Routine
from ...ops.elementwise import ranges
from ...plans.copying import copy, fill
from ...plans.planner import Operand, Planner
from ...resident import copying, deferral
from ...runtime.device import Device, engine_of
from .. import calls
from ..array import Array, dispatch, wrap
from ..conversion import default_dtype, float_unless, item_bytes, storable
from .creation import asarray, check_spacing, constant, full, ones, zeros

__all__ = [
    "diag",
    "diagflat",
    "diagonal",
    "empty_like",
    "eye",
    "fill_diagonal",
    "full_like",
    "geomspace",
    "identity",
    "linspace",
    "logspace",
    "ones_like",
    "tri",
    "tril",
    "triu",
    "zeros_like",
]

#: `linspace` makes up to this many values on the host.
_FEW_VALUES = 1 << 14
#: If float32 can split a range into this many steps, `linspace` accepts any count for that range.
#: Values that then repeat are ordinary rounding.
_FINEST_GAPS = 1 << 20


def _like(
    make: Callable[..., Array], x: Any, dtype: Any, device: Device | None, shape: Any, order: str
) -> Array:
    x = x if isinstance(x, Array) else asarray(x)
    shape = x.shape if shape is None else checked_shape(shape)
    options = {"dtype": x.dtype if dtype is None else dtype, "device": device or x.device}
    if len(shape) != x.ndim or x._is_dense():
        return make(shape, **options, order=order)
    axes = calls.axes_in_order(order, "a new array", x._view)
    return make([shape[axis] for axis in axes], **options)._unpermuted(axes)


def zeros_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: Device | None = None,
    shape: Any = None,
    order: str = "K",
) -> Array:
    """Zeros with an array's shape, dtype and device, unless others are given.

    Example:
        emc.zeros_like([1, 2])  # [0, 0]
    """
    return _like(zeros, x, dtype, device, shape, order)


def empty_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: Device | None = None,
    shape: Any = None,
    order: str = "K",
) -> Array:
    """An array to be filled, with another's shape, dtype and device, unless others are given.

    Example:
        emc.negative([1, 2], out=emc.empty_like([1, 2]))  # [-1, -2]
    """
    return _like(zeros, x, dtype, device, shape, order)


def ones_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: Device | None = None,
    shape: Any = None,
    order: str = "K",
) -> Array:
    """Ones with an array's shape, dtype and device, unless others are given.

    Example:
        emc.ones_like([1, 2], emc.float32)  # [1.0, 1.0]
    """
    return _like(ones, x, dtype, device, shape, order)


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Device | None = None,
    shape: Any = None,
    order: str = "K",
) -> Array:
    """One value with an array's shape, dtype and device, unless others are given.

    Example:
        emc.full_like([1, 2], 7)  # [7, 7]
    """
    if isinstance(fill_value, Array):  # It broadcasts to the axes as the caller sees them.
        found = _like(zeros, x, dtype, device, shape, order)
        found[...] = asarray(fill_value, found.dtype, found.device)
        return found
    return _like(functools.partial(full, fill_value=fill_value), x, dtype, device, shape, order)


class _OnDiagonal(Routine):
    offset: int

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        line = result.diagonal(self.offset)
        fill(plan, result, b"")
        copy(plan, line, source.broadcast(line.shape, "diag"))


@derivative(_OnDiagonal)
def _from_diagonal(g: Node, y: Node, line: _OnDiagonal, x: Node) -> Cotangents:
    return [views.view(g, lambda own: own.diagonal(line.offset))]


def _on_diagonal(result: Layout, offset: int, values: Node) -> Node:
    return nodes.routine(_OnDiagonal(offset), values, shape=result.shape, dtype=values.dtype)


_ON_DIAGONAL = Function("diag", _on_diagonal)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Device | None = None,
) -> Array:
    """A matrix with ones on a diagonal, float32 by default.

    Args:
        k: The diagonal: 0 is the main one, and those above it are positive.

    Example:
        emc.eye(2, 3, 1)  # [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    shape = checked_shape((N, N if M is None else M))
    one = ones(1, float_unless(dtype), device)
    call = _ON_DIAGONAL, dense_layout(shape, one.dtype), calls.whole(k, "eye: k")
    return asarray(dispatch(call, (one,)), order=order)


def identity(n: int, dtype: Any = None, *, device: Device | None = None) -> Array:
    """The square matrix with ones on its main diagonal.

    Example:
        emc.identity(2, int)  # [[1, 0], [0, 1]]
    """
    return eye(n, dtype=dtype, device=device)


_DIAGONAL = ViewFunction("diagonal", Strided.diagonal)


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A view of a diagonal of two axes, which becomes the last axis.

    Example:
        emc.diagonal([[1, 2], [3, 4]])  # [1, 4]
    """
    x, offset = asarray(x), calls.whole(offset, "diagonal: offset")
    pair = checked_axes((axis1, axis2), x.ndim, "diagonal")
    x = x._permuted((*(axis for axis in range(x.ndim) if axis not in pair), *pair))
    view: Array = x._viewed(_DIAGONAL, offset)
    return view


def diag(v: Any, k: int = 0) -> Array:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal.

    Example:
        emc.diag([1, 2])  # [[1, 0], [0, 2]]
    """
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise ArgumentError(f"diag: shape {v.shape} is neither a vector nor a matrix")
    if v.ndim == 2:
        return diagonal(v, k)
    offset = calls.whole(k, "diag: k")
    result = dense_layout(checked_shape((len(v) + abs(offset),) * 2), v.dtype)
    return dispatch((_ON_DIAGONAL, result, offset), (v,))


def diagflat(v: Any, k: int = 0) -> Array:
    """The matrix that has all the elements of an array as its diagonal.

    Example:
        emc.diagflat([[1], [2]])  # [[1, 0], [0, 2]]
    """
    return diag(asarray(v).reshape(-1), k)


def fill_diagonal(x: Array, value: Any) -> None:
    """Assign to a matrix's main diagonal.

    Example:
        x = emc.zeros((2, 2), int)
        emc.fill_diagonal(x, 7)
        x  # [[7, 0], [0, 7]]
    """
    if not isinstance(x, Array) or x.ndim != 2:
        raise ArgumentError("fill_diagonal: give an Array with two axes")
    diagonal(x)[...] = value


def _triangle(name: str, offset: int, x: Node) -> Node:
    if len(x.shape) < 2:
        raise ArgumentError(f"{name}: shape {x.shape} has fewer than two axes")
    check_numeric(name, x.dtype)
    rows, columns = x.shape[-2:]
    row, column = (nodes.counter(x.target, (rows, columns), steps) for steps in ((1, 0), (0, 1)))
    offset = min(max(offset, -rows), columns)
    is_kept = column - row <= offset if name == "tril" else column - row >= offset
    return nodes.where(is_kept, x, x.dtype.type(0))


_TRIANGLE = Function("triangle", _triangle)


def tril(x: Any, /, k: int = 0) -> Array:
    """Each matrix with zeros above its diagonal `k`.

    Example:
        emc.tril([[1, 2], [3, 4]])  # [[1, 0], [3, 4]]
    """
    return dispatch((_TRIANGLE, "tril", calls.whole(k, "tril: k")), (x,))


def triu(x: Any, /, k: int = 0) -> Array:
    """Each matrix with zeros below its diagonal `k`.

    Example:
        emc.triu([[1, 2], [3, 4]], 1)  # [[0, 2], [0, 0]]
    """
    return dispatch((_TRIANGLE, "triu", calls.whole(k, "triu: k")), (x,))


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Device | None = None
) -> Array:
    """A matrix with ones on and below its diagonal `k`, float32 by default.

    Example:
        emc.tri(2, dtype=int)  # [[1, 0], [1, 1]]
    """
    return tril(ones((N, N if M is None else M), dtype, device), k)


def _end(name: str, value: Any) -> Any:
    is_complex = np.iscomplexobj(value) and not np.ndim(value)
    return complex(value) if is_complex else calls.real(value, f"linspace: {name}")


def _with_axes_of(samples: Array, *parameters: Any) -> Array:
    """As in NumPy, the axes of parameters that are arrays come after that of the samples."""
    rank = max(len(getattr(each, "shape", ())) for each in parameters)
    return samples[(..., *[None] * (rank + 1 - samples.ndim))] if rank >= samples.ndim else samples


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Any:
    """`num` evenly spaced values, worked out in float64 as in NumPy; float32 by default.

    Args:
        endpoint: Whether `stop` is the last value. If False, the values end one step before it.
        retstep: Whether to give the step as well.

    Example:
        emc.linspace(0, 1, 3)  # [0.0, 0.5, 1.0]
    """
    (count,) = checked_shape(calls.whole(num, "linspace: num"))
    first, last = _end("start", start), _end("stop", stop)
    kind = complex if complex in (type(first), type(last)) else float
    dtypes = [end.dtype for end in (start, stop) if hasattr(end, "dtype")]
    own = promote(*dtypes, kind) if dtypes else default_dtype(kind)
    check_keeps_parts("linspace", own, wanted := own if dtype is None else storable(dtype))
    endpoint = bool(endpoint)
    step = (last - first) / (count - endpoint) if count > endpoint else math.nan
    if dtype is None and not dtypes and (gaps := min(count - 1, _FINEST_GAPS)) > 0:
        check_spacing("linspace", own, first, (last - first) / gaps, gaps + 1)
    if count > _FEW_VALUES and wanted.kind == "f" and step and cmath.isfinite(step):
        call = ranges.ARANGE, dense_layout((count,), wanted), DOUBLE
        values = wrap(deferral.run(engine_of(device), call, (), (first, step)))
        if endpoint:
            copying.fill(values[-1:]._view, item_bytes(last, wanted, "linspace"))
    else:
        check_fits(count * wanted.itemsize, engine_of(device).pool.largest)
        with np.errstate(all="ignore"):
            values = constant(np.linspace(first, last, count, endpoint, dtype=wanted), device)
    values = _with_axes_of(values, start, stop)
    return (values, step) if retstep else values


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    """`base` to evenly spaced powers; float32 by default.

    Example:
        emc.logspace(0, 2, 3)  # [1.0, 10.0, 100.0]
    """
    exponents = linspace(start, stop, num, endpoint, dtype=np.float64, device=device)
    bases = np.asarray(base) if isinstance(base, list | tuple) else base
    powers: Array = bases ** _with_axes_of(exponents, bases)
    return powers.astype(float_unless(dtype), copy=False)


def geomspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    """`num` values with one ratio between neighbours; float32 by default.

    Example:
        emc.geomspace(1, 8, 4)  # [1.0, 2.0, 4.0, 8.0]
    """
    first, last = calls.real(start, "geomspace: start"), calls.real(stop, "geomspace: stop")
    if not (min(first, last) > 0 or max(first, last) < 0):
        raise ArgumentError(f"geomspace: the ends are {start} and {stop}; give two of one sign")
    powers = math.log10(abs(first)), math.log10(abs(last))
    values = logspace(*powers, num, endpoint, dtype=DOUBLE, device=device) * math.copysign(1, first)
    if endpoint:
        values[-1:] = last
    values[:1] = first
    return _with_axes_of(values, start, stop).astype(float_unless(dtype), copy=False)
