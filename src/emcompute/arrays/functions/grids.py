"""Arrays of coordinates."""

from collections.abc import Callable
from typing import Any

from ...core.geometry import MAX_RANK, checked_shape
from ...core.promotion import promote
from ...errors import ArgumentError
from ...runtime.device import Device
from .. import calls
from ..array import Array
from ..conversion import float_unless
from .creation import arange, asarray, ones, together
from .indexing import nonzero
from .manipulation import stack
from .special_arrays import linspace, tri, tril, triu

__all__ = [
    "diag_indices",
    "diag_indices_from",
    "fromfunction",
    "indices",
    "ix_",
    "meshgrid",
    "mgrid",
    "ogrid",
    "tril_indices",
    "tril_indices_from",
    "triu_indices",
    "triu_indices_from",
]


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """The coordinates of a grid's points, one array for each vector.

    Args:
        indexing: With "ij" the axes are in the vectors' order; with "xy" the first two swap.
        sparse: Whether each result has a length of 1 along the other vectors' axes.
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


def indices(dimensions: Any, dtype: Any = int, *, device: Device | None = None) -> Array:
    """The coordinates of each element of a shape, along a new first axis.

    Example:
        emc.indices((1, 2))  # [[[0, 0]], [[0, 1]]]
    """
    axes = [arange(length, dtype=dtype, device=device) for length in checked_shape(dimensions)]
    return stack(meshgrid(*axes, indexing="ij", copy=False))


def fromfunction(
    function: Callable[..., Any],
    shape: Any,
    *,
    dtype: Any = None,
    device: Device | None = None,
    **options: Any,
) -> Any:
    """What a function gives for the coordinates of a shape's elements, one array for each axis.

    Args:
        dtype: That of the coordinates, float32 by default.
        options: They are passed on to the function.

    Example:
        emc.fromfunction(lambda i, j: 10 * i + j, (2, 2), dtype=int)  # [[0, 1], [10, 11]]
    """
    wanted = float_unless(dtype)
    axes = [arange(length, dtype=wanted, device=device) for length in checked_shape(shape)]
    return function(*meshgrid(*axes, indexing="ij"), **options)


def ix_(*vectors: Any) -> tuple[Array, ...]:
    """A key that picks every combination of some positions, with a vector or a mask for each axis.

    Example:
        emc.arange(9).reshape(3, 3)[emc.ix_([0, 2], [1, 2])]  # [[1, 2], [7, 8]]
    """
    found = together(*vectors)
    if any(x.ndim != 1 for x in found):
        raise ArgumentError("ix_: give a vector for each axis")
    found = [nonzero(x)[0] if x.dtype.kind == "b" or not x.size else x for x in found]
    return meshgrid(*found, indexing="ij", sparse=True, copy=False)


def spaced(part: slice, device: Device | None = None) -> Array:
    """The values of a slice. A complex step such as `5j` counts points that include the end."""
    if part.stop is None:
        raise ArgumentError("a slice of evenly spaced values needs an end")
    start, step = part.start or 0, 1 if part.step is None else part.step
    if isinstance(step, complex):
        found: Array = linspace(start, part.stop, int(abs(step)), device=device)
        return found
    return arange(start, part.stop, step, None, device)


class _GridMaker:
    """`mgrid[0:2, -1:1:5j]` has an axis for each slice."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        have_ends = [isinstance(part, slice) and part.stop is not None for part in parts]
        if not parts or not all(have_ends):
            raise ArgumentError("a grid's axes are slices that have an end")
        axes = [spaced(part) for part in parts]
        if floats := [x.dtype for x in axes if x.dtype.kind != "i"]:
            axes = [x.astype(promote(*floats), copy=False) for x in axes]
        if not isinstance(key, tuple):
            return axes[0]
        grids = meshgrid(*axes, indexing="ij", sparse=self._is_sparse, copy=False)
        return grids if self._is_sparse else stack(grids)


mgrid, ogrid = _GridMaker(False), _GridMaker(True)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | None = None
) -> tuple[Array, ...]:
    """The rows and columns of the elements of an n by m matrix that `tril` keeps. It waits.

    Example:
        emc.tril_indices(2)[0]  # [0, 1, 1]
    """
    return nonzero(tri(n, m, k, bool, device=device))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | None = None
) -> tuple[Array, ...]:
    """The rows and columns of the elements of an n by m matrix that `triu` keeps. It waits.

    Example:
        emc.triu_indices(3, 1)[1]  # [1, 2, 2]
    """
    return nonzero(triu(ones((n, n if m is None else m), bool, device), k))


def diag_indices(n: int, ndim: int = 2, *, device: Device | None = None) -> tuple[Array, ...]:
    """A key that picks the main diagonal of an array whose `ndim` axes have the length `n`.

    Example:
        emc.diag_indices(2)[1]  # [0, 1]
    """
    if not 0 <= (rank := calls.whole(ndim, "diag_indices: ndim")) <= MAX_RANK:
        raise ArgumentError(f"diag_indices: ndim is {ndim}; give 0 to {MAX_RANK}")
    return (arange(calls.whole(n, "diag_indices: n"), device=device),) * rank


def diag_indices_from(x: Any, /) -> tuple[Array, ...]:
    """`diag_indices` for the shape of an array.

    Example:
        emc.diag_indices_from(emc.ones((2, 2)))[0]  # [0, 1]
    """
    if (x := asarray(x)).ndim < 2 or len(set(x.shape)) > 1:
        raise ArgumentError(f"diag_indices_from: shape {x.shape} is not square")
    return diag_indices(len(x), x.ndim, device=x.device)


def _true_matrix(name: str, x: Any) -> Array:
    if (x := asarray(x)).ndim != 2:
        raise ArgumentError(f"{name}: shape {x.shape} is no matrix")
    return ones(x.shape, bool, x.device)


def tril_indices_from(x: Any, /, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of a matrix.

    Example:
        emc.tril_indices_from(emc.ones((2, 2)))[0]  # [0, 1, 1]
    """
    return nonzero(tril(_true_matrix("tril_indices_from", x), k))


def triu_indices_from(x: Any, /, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of a matrix.

    Example:
        emc.triu_indices_from(emc.ones((3, 3)), 1)[1]  # [1, 2, 2]
    """
    return nonzero(triu(_true_matrix("triu_indices_from", x), k))
