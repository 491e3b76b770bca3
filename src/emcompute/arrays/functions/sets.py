"""The distinct elements of an array, and whether elements are among others."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import checked_axis
from ...core.promotion import BOOL, INT, LONG, check_numeric, promote
from ...graph import nodes
from ...graph.functions import Function
from ...graph.nodes import Node, apply, cast
from ...ops.index import indexing
from ...ops.sort import searching, sorting
from ..array import Array, dispatch
from ..conversion import unrounded
from ..positions import flat_positions, refuse_to_count
from .creation import asarray, full, together, zeros
from .cumulative import cumsum, diff
from .indexing import take
from .manipulation import concat
from .shapes import moveaxis
from .sorting import argsort, comparable, lexsort, sort

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements, sorted. It waits for their count.

    Args:
        return_index: Also give the position where each first occurs.
        return_inverse: Also give, for each element of `x`, the position of its value.
        return_counts: Also give how often each occurs.
        axis: With one, the elements are the slices along it, such as rows.
        equal_nan: Whether all NaNs count as one element. In slices they never do.

    Returns:
        The values alone, or a tuple of them and what else was asked for, in the order above.

    Example:
        emc.unique([3, 1, 3], return_counts=True)[1]  # [1, 2]
    """
    x = asarray(x)
    check_numeric("unique", x.dtype)
    refuse_to_count("unique")
    items = x.reshape(-1) if axis is None else moveaxis(x, checked_axis(axis, x.ndim, "unique"), 0)
    axis = None if x.ndim == 1 else axis
    count, order = len(items), None
    if axis is not None:
        columns = items.reshape(count, math.prod(items.shape[1:])).T[::-1]
        order = lexsort(list(columns) or [zeros(count, INT, x.device)])
    elif return_index or return_inverse:
        order = argsort(items)
    ordered = sort(items) if order is None else take(items, order, axis=0)

    differs = ordered[1:] != ordered[:-1]
    if axis is None and equal_nan and x.dtype.kind in "fc":
        differs &= ordered[:-1] == ordered[:-1]
    if differs.ndim > 1:
        differs = differs.any(tuple(range(1, differs.ndim)))
    is_first = concat([full(min(count, 1), True, device=x.device), differs])
    starts = flat_positions("unique", is_first)
    values = take(ordered, starts, axis=0)
    found = [values if axis is None else moveaxis(values, 0, axis)]
    if return_index:
        found.append(take(order, starts))
    if return_inverse:
        inverse = zeros(count, LONG, x.device)
        inverse[order] = cumsum(is_first, dtype=INT) - 1
        found.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        found.append(diff(starts, append=count))
    return tuple(found) if len(found) > 1 else found[0]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Any, /) -> UniqueAll:
    """`unique`'s `values`, `indices`, `inverse_indices` and `counts`, with each NaN distinct.

    Example:
        emc.unique_all([3, 1, 3]).indices  # [1, 0]
    """
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCounts:
    """`unique`'s `values` and `counts`, with each NaN distinct.

    Example:
        emc.unique_counts([3, 1, 3]).counts  # [1, 2]
    """
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """`unique`'s `values` and `inverse_indices`, with each NaN distinct.

    Example:
        emc.unique_inverse([3, 1, 3]).inverse_indices  # [1, 0, 1]
    """
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Array:
    """`unique`, with each NaN distinct.

    Example:
        emc.unique_values([3, 1, 3])  # [1, 3]
    """
    values: Array = unique(x, equal_nan=False)
    return values


def _is_in(invert: bool, x: Node, others: Node) -> Node:
    check_numeric("isin", x.dtype, others.dtype)
    if not others.size:
        return cast(x, BOOL) | True if invert else cast(x, BOOL) & False
    dtype, others = promote(x.dtype, others.dtype), indexing.reshape((-1,), True, others)
    if dtype.kind == "c":
        found = _is_among_complex(cast(x, dtype), cast(others, dtype))
        return ~found if invert else found
    if {x.dtype.kind, others.dtype.kind} == {"i", "u"} and dtype.kind == "f":
        # A float would round, so search in uint64. A negative value wraps to a large one there,
        # and the exact comparison below tells the two apart.
        dtype = np.dtype(np.uint64)
    ordered = indexing.take(0, False, others, sorting.argsort(0, False, cast(others, dtype)))
    place = searching.searchsorted(False, cast(ordered, dtype), cast(x, dtype))
    nearest = indexing.take(0, False, ordered, apply(op.MINIMUM, place, others.size - 1))
    if dtype.kind == "f":
        nearest, x = cast(nearest, dtype), cast(x, dtype)
    return apply(op.NOT_EQUAL if invert else op.EQUAL, nearest, x)


def _is_among_complex(z: Node, others: Node) -> Node:
    """Compares integer keys, made of the ranks of the real and imaginary parts among `others`."""
    exists, keys = [], []
    for part in (nodes.real, nodes.imag):
        ordered = sorting.sort(0, False, part(others))
        exists.append(_is_in(False, part(z), ordered))
        ranks = [searching.searchsorted(False, ordered, part(each)) for each in (z, others)]
        keys.append([cast(rank, LONG) for rank in ranks])
    mine, theirs = (high * (others.size + 1) + low for high, low in zip(*keys, strict=True))
    return exists[0] & exists[1] & _is_in(False, mine, theirs)


_IS_IN = Function("isin", _is_in)


def isin(x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`, or with `invert` is not.

    Example:
        emc.isin([1, 2, 3], [3, 1])  # [True, False, True]
    """
    if type(x1) in (int, float):
        x1 = comparable(x1, x2 := asarray(unrounded(x2)))
    elif type(x2) in (int, float):
        x2 = comparable(x2, x1 := asarray(unrounded(x1)))
    return dispatch((_IS_IN, bool(invert)), (x1, x2))


def union1d(x1: Any, x2: Any, /) -> Array:
    """The distinct elements that are in either, sorted. It waits for their count.

    Example:
        emc.union1d([3, 1], [2, 3])  # [1, 2, 3]
    """
    found: Array = unique(concat([x1, x2], None))
    return found


def _filtered(x1: Any, x2: Any, invert: bool) -> Array:
    x1, x2 = together(x1, x2)
    values: Array = unique(x1)
    found = values[isin(values, x2, invert=invert)]
    return found if invert else found.astype(promote(x1.dtype, x2.dtype), copy=False)


def intersect1d(x1: Any, x2: Any, /) -> Array:
    """The distinct elements of `x1` that are in `x2`, sorted. It waits for their count.

    Example:
        emc.intersect1d([3, 1, 3], [2, 3])  # [3]
    """
    return _filtered(x1, x2, False)


def setdiff1d(x1: Any, x2: Any, /) -> Array:
    """The distinct elements of `x1` that are not in `x2`, sorted. It waits for their count.

    Example:
        emc.setdiff1d([3, 1, 3], [2, 3])  # [1]
    """
    return _filtered(x1, x2, True)
