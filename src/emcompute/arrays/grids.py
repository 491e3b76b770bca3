"""Arrays of coordinates."""

from typing import Any

from ..errors import ArgumentError
from ..memory.geometry import checked_shape
from ..runtime.device import Device
from .array import Array
from .creation import arange, ones, together
from .indexing import nonzero
from .manipulation import stack
from .patterns import linspace, tril, triu

__all__ = ["indices", "meshgrid", "mgrid", "ogrid", "tril_indices", "triu_indices"]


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


def indices(dimensions: Any, dtype: Any = int, *, device: Device | None = None) -> Array:
    """The coordinates of each element of a shape, along a new first axis.

    Example:
        emc.indices((1, 2))  # [[[0, 0]], [[0, 1]]]
    """
    axes = [arange(length, dtype=dtype, device=device) for length in checked_shape(dimensions)]
    return stack(meshgrid(*axes, indexing="ij", copy=False))


class _Grid:
    """`mgrid[0:2, -1:1:5j]`: a step with a `j` is a count of points, which reach the end."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if not parts or not all(
            isinstance(part, slice) and part.stop is not None for part in parts
        ):
            raise ArgumentError("a grid's axes are slices that have an end")
        axes = [
            linspace(part.start or 0, part.stop, int(abs(part.step)))
            if isinstance(part.step, complex)
            else arange(part.start or 0, part.stop, 1 if part.step is None else part.step)
            for part in parts
        ]
        if not isinstance(key, tuple):
            return axes[0]
        grids = meshgrid(*axes, indexing="ij", sparse=self._is_sparse, copy=False)
        return grids if self._is_sparse else stack(grids)


mgrid, ogrid = _Grid(False), _Grid(True)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | None = None
) -> tuple[Array, ...]:
    """The rows and columns of the elements of an n by m matrix that `tril` keeps. It waits.

    Example:
        emc.tril_indices(2)[0]  # [0, 1, 1]
    """
    return nonzero(tril(ones((n, n if m is None else m), bool, device), k))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | None = None
) -> tuple[Array, ...]:
    """The rows and columns of the elements of an n by m matrix that `triu` keeps. It waits.

    Example:
        emc.triu_indices(3, 1)[1]  # [1, 2, 2]
    """
    return nonzero(triu(ones((n, n if m is None else m), bool, device), k))
