"""Functions that make arrays in the likeness of others, or with a pattern."""

import math
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..memory.geometry import checked_axes, checked_shape
from ..memory.sizes import check_fits
from ..ops import graph, ranges, views
from ..ops.graph import Node
from ..ops.promotion import FLOAT, check_numeric
from ..resident import planning
from ..runtime.device import Device, engine_of
from . import calls
from .array import Array, dispatch, wrap
from .conversion import storable
from .creation import asarray, constant, full, ones, together, zeros
from .dispatch import Function

__all__ = [
    "diag",
    "diagonal",
    "empty_like",
    "eye",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "meshgrid",
    "ones_like",
    "tril",
    "triu",
    "zeros_like",
]

#: Up to so many evenly spaced values are made on the host.
_FEW_VALUES = 1 << 14


def _like(x: Any, dtype: Any, device: Device | None, shape: Any) -> tuple[Any, Any, Device]:
    x = asarray(x)
    return (
        x.shape if shape is None else shape,
        x.dtype if dtype is None else dtype,
        device or x.device,
    )


def zeros_like(
    x: Any, /, dtype: Any = None, *, device: Device | None = None, shape: Any = None
) -> Array:
    """Zeros with an array's shape, dtype and device, unless others are given.

    Example:
        emc.zeros_like([1, 2])  # [0, 0]
    """
    return zeros(*_like(x, dtype, device, shape))


def empty_like(
    x: Any, /, dtype: Any = None, *, device: Device | None = None, shape: Any = None
) -> Array:
    """An array to be filled, with another's shape, dtype and device, unless others are given.

    Example:
        emc.negative([1, 2], out=emc.empty_like([1, 2]))  # [-1, -2]
    """
    return zeros(*_like(x, dtype, device, shape))


def ones_like(
    x: Any, /, dtype: Any = None, *, device: Device | None = None, shape: Any = None
) -> Array:
    """Ones with an array's shape, dtype and device, unless others are given.

    Example:
        emc.ones_like([1, 2], emc.float32)  # [1.0, 1.0]
    """
    return ones(*_like(x, dtype, device, shape))


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Device | None = None,
    shape: Any = None,
) -> Array:
    """One value with an array's shape, dtype and device, unless others are given.

    Example:
        emc.full_like([1, 2], 7)  # [7, 7]
    """
    shape, dtype, device = _like(x, dtype, device, shape)
    return full(shape, fill_value, dtype, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    """A matrix with ones on a diagonal, float32 by default.

    Args:
        k: The diagonal: 0 is the main one, and those above it are positive.

    Example:
        emc.eye(2, 3, 1)  # [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    matrix = zeros((n_rows, n_rows if n_cols is None else n_cols), dtype, device)
    diagonal(matrix, k)[...] = True
    return matrix


def identity(n: int, dtype: Any = None, *, device: Device | None = None) -> Array:
    """The square matrix with ones on its main diagonal.

    Example:
        emc.identity(2, int)  # [[1, 0], [0, 1]]
    """
    return eye(n, dtype=dtype, device=device)


_DIAGONAL = Function("diagonal", lambda offset, x: views.view(x, lambda own: own.diagonal(offset)))


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A view of a diagonal of two axes, which becomes the last axis.

    Example:
        emc.diagonal([[1, 2], [3, 4]])  # [1, 4]
    """
    x, offset = asarray(x), calls.whole(offset, "diagonal: offset")
    pair = checked_axes((axis1, axis2), x.ndim, "diagonal")
    x = x._permuted((*(axis for axis in range(x.ndim) if axis not in pair), *pair))
    return wrap(x._view.diagonal(offset)) if type(x) is Array else x._viewed(_DIAGONAL, offset)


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
    matrix = zeros((len(v) + abs(calls.whole(k, "diag: k")),) * 2, v.dtype, v.device)
    diagonal(matrix, k)[...] = v
    return matrix


def _triangle(name: str, offset: int, x: Node) -> Node:
    if len(x.shape) < 2:
        raise ArgumentError(f"{name}: shape {x.shape} has fewer than two axes")
    check_numeric(name, x.dtype)
    rows, columns = x.shape[-2:]
    row, column = (graph.counter(x.target, (rows, columns), steps) for steps in ((1, 0), (0, 1)))
    offset = min(max(offset, -rows), columns)
    is_kept = column - row <= offset if name == "tril" else column - row >= offset
    return graph.where(is_kept, x, x.dtype.type(0))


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


def linspace(
    start: float,
    stop: float,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Any:
    """`num` evenly spaced values, worked out in float64 as in NumPy; float32 by default.

    Args:
        endpoint: Whether the last is `stop`, or the one after the last would be.
        retstep: Whether to give the step as well.

    Example:
        emc.linspace(0, 1, 3)  # [0.0, 0.5, 1.0]
    """
    (count,), wanted = (
        checked_shape(calls.whole(num, "linspace: num")),
        FLOAT if dtype is None else storable(dtype),
    )
    first, last = calls.real(start, "linspace: start"), calls.real(stop, "linspace: stop")
    step = (last - first) / (count - endpoint) if count > endpoint else math.nan
    if count > _FEW_VALUES and wanted.kind == "f" and step and math.isfinite(step):
        call = ranges.arange, count, np.dtype(np.float64), wanted
        values = wrap(planning.run(engine_of(device), call, (), (first, step)))
        if endpoint:
            values[-1] = last
    else:
        check_fits(count * wanted.itemsize, engine_of(device).pool.largest)
        with np.errstate(all="ignore"):
            values = constant(np.linspace(first, last, count, endpoint, dtype=wanted), device)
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
    powers: Array = base ** linspace(start, stop, num, endpoint, dtype=np.float64, device=device)
    return powers.astype(FLOAT if dtype is None else dtype, copy=False)


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """The coordinates of a grid's points, one array for each vector.

    Args:
        indexing: With "ij" the axes are in the vectors' order; with "xy" the first two swap.
        sparse: Whether each keeps a length of 1 along the others' axes.
        copy: If False they are views, which are far smaller and cannot be written.

    Example:
        emc.meshgrid([1, 2, 3], [4, 5])[1]  # [[4, 4, 4], [5, 5, 5]]
    """
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"meshgrid: indexing is {indexing!r}; use xy or ij")
    vectors, axes = together(*arrays), list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = checked_shape([vectors[axis].size for axis in axes])
    grids = [
        x.reshape([x.size if a == axis else 1 for a in range(len(axes))])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    grids = grids if sparse else [grid._broadcast(shape) for grid in grids]
    return tuple([grid.copy() if copy else grid for grid in grids])
