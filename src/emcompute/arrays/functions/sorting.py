"""Sorting, and searching in what is sorted."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.geometry import checked_axis, integers
from ...core.layout import DType
from ...core.promotion import LONG
from ...errors import ArgumentError
from ...graph.functions import Function
from ...ops.sort import searching, sorting, top
from .. import calls
from ..array import Array, dispatch
from ..conversion import unrounded
from .creation import asarray, together
from .indexing import take, take_along_axis

__all__ = [
    "argpartition",
    "argsort",
    "digitize",
    "lexsort",
    "partition",
    "searchsorted",
    "sort",
    "topk",
]

_SORT = Function("sort", sorting.sort)
_ARGSORT = Function("argsort", functools.partial(sorting.argsort, dtype=LONG))
_TOPK = Function("topk", top.topk)
_SEARCHSORTED = Function("searchsorted", functools.partial(searching.searchsorted, result=LONG))
_KINDS = (None, "stable", "quicksort", "mergesort", "heapsort")


def _sorted(function: Function, x: Any, axis: Any, kind: Any, descending: bool) -> Array:
    if kind not in _KINDS:
        raise ArgumentError(
            f"{function.name}: kind is {kind!r}; leave it out, as every sort is stable"
        )
    if axis is None:
        x, axis = asarray(x).reshape(-1), 0
    return dispatch((function, calls.one_axis(axis, function.name), bool(descending)), (x,))


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """A sorted copy. Equal elements keep their order, and NaN comes last in either direction.

    Args:
        axis: None sorts the flattened array.
        kind, stable: They change nothing, because every sort is stable.

    Example:
        emc.sort([3, 1, 2], descending=True)  # [3, 2, 1]
    """
    return _sorted(_SORT, x, axis, kind, descending)


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """The positions that `sort` takes its elements from. It has the same arguments.

    Example:
        emc.argsort([3, 1, 3, 2])  # [1, 3, 0, 2]
    """
    return _sorted(_ARGSORT, x, axis, kind, descending)


def _check_kth(name: str, x: Array, kth: Any, axis: Any) -> None:
    length = x.size if axis is None else x.shape[checked_axis(axis, x.ndim, name)]
    if any(not -length <= each < length for each in integers(kth, f"{name}: kth")) and x.size:
        raise ArgumentError(f"{name}: kth is {kth}, for an axis of {length}")


def partition(x: Any, /, kth: Any, axis: int | None = -1) -> Array:
    """A copy with no larger element before position `kth` and no smaller one after. It sorts, so
    `topk` is faster for the ends.

    Example:
        emc.partition([3, 1, 2], 1)[1]  # 2
    """
    _check_kth("partition", x := asarray(x), kth, axis)
    return sort(x, axis)


def argpartition(x: Any, /, kth: Any, axis: int | None = -1) -> Array:
    """The positions that `partition` takes its elements from.

    Example:
        emc.argpartition([3, 1, 2], 1)[1]  # 2
    """
    _check_kth("argpartition", x := asarray(x), kth, axis)
    return argsort(x, axis)


def lexsort(keys: Sequence[Any], axis: int = -1) -> Array:
    """The positions that sort by the last key, its ties by the one before, and so on.

    Example:
        emc.lexsort([[1, 0, 0], [5, 5, 4]])  # [2, 1, 0]
    """
    columns = together(*keys) if hasattr(keys, "__iter__") else []
    if len({column.shape for column in columns}) != 1:
        raise ArgumentError("lexsort: give at least one key, and all in one shape")
    order = argsort(columns[0], axis)
    for column in columns[1:]:
        order = take_along_axis(order, argsort(take_along_axis(column, order, axis), axis), axis)
    return order


class TopK(NamedTuple):
    values: Array
    indices: Array


def topk(x: Any, /, k: int, axis: int = -1, largest: bool = True) -> TopK:
    """The `k` largest or smallest elements along an axis, the most extreme first.

    NaN counts as the largest value, and of equal elements the first comes first.

    Returns:
        `values`, and their `indices`.

    Example:
        emc.topk([1, 9, 4, 7], 2).indices  # [1, 3]
    """
    call = _TOPK, calls.whole(k, "topk: k"), calls.whole(axis, "topk: axis"), bool(largest)
    return TopK(*dispatch(call, (x,)))


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """The positions at which the values `x2` would go into the sorted vector `x1`.

    Args:
        side: "left" puts a value before its equals, and "right" after them.
        sorter: The positions that sort `x1`, if it is not sorted.

    Example:
        emc.searchsorted([1, 3, 3, 7], [3, 8], side="right")  # [3, 4]
    """
    if side not in ("left", "right"):
        raise ArgumentError(f"searchsorted: side is {side!r}; use left or right")
    if type(x2) in (int, float):
        x1 = asarray(unrounded(x1))
        x2 = comparable(x2, x1)
    if sorter is not None:
        x1 = take(together(x1, x2)[0] if isinstance(x2, Array) else x1, sorter)
    return dispatch((_SEARCHSORTED, side == "right"), (x1, x2))


def comparable(number: float, x: Array) -> Any:
    """A Python number in a dtype in which it compares with an array as it does in NumPy."""
    if abs(number) > sys.float_info.max and type(number) is int:
        number = sys.float_info.max if number > 0 else -sys.float_info.max
    if x.dtype.kind in "fc":
        with np.errstate(over="ignore"):
            own = x.dtype.type(number)
        return own if own.item() == number else np.float64(number)
    if type(number) is int and x.dtype.kind != "V":
        dtypes: list[DType] = [x.dtype, np.dtype(np.int64), np.dtype(np.uint64)]
        for dtype in dtypes:
            if dtype.kind != "b" and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                return dtype.type(number)
    return np.float64(number)


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    """The number of the bin that each value is in. It waits to check the edges' order.

    Args:
        bins: Edges that rise or fall.
        right: Whether a bin includes its right edge instead of its left one.

    Example:
        emc.digitize([0.5, 2.0, 9.0], [1, 2, 3])  # [0, 2, 3]
    """
    x, edges = together(x, bins)
    side = "left" if right else "right"
    if edges.ndim != 1 or (edges[1:] >= edges[:-1]).all():
        return searchsorted(edges, x, side)
    if not (edges[1:] <= edges[:-1]).all():
        raise ArgumentError("digitize: the edges neither rise nor fall")
    return len(edges) - searchsorted(edges[::-1], x, side)
