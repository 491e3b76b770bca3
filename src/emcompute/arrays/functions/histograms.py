"""Counting values by their bins."""

from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import whole_number
from ...core.layout import DType
from ...core.promotion import BOOL, DOUBLE, LONG, UINT, check_real, promote, total_dtype
from ...errors import ArgumentError, LimitError
from ...graph import nodes, views
from ...graph.functions import Function
from ...graph.nodes import Node, apply, cast
from ...ops.index import accumulation
from ...ops.sort import searching
from .. import calls
from ..array import Array, dispatch
from ..conversion import unrounded
from ..positions import refuse_to_count
from .creation import constant, together
from .cumulative import diff
from .manipulation import stack

__all__ = ["bincount", "histogram", "histogram2d"]

#: The count of bins is limited because their edges are made on the host.
_MOST_BINS = 1 << 27

_BINCOUNT = Function("bincount", accumulation.bin_totals)


def _given(name: str, values: list[Any], weights: Any) -> tuple[list[Array], DType]:
    """The values and any weights as arrays, and the dtype of the totals. As in NumPy, totals have
    64 bits, because a float32 total stops growing once it is 2**24 times as large as its terms."""
    arrays = together(*values, *([] if weights is None else [unrounded(weights)]))
    check_real(name, *(each.dtype for each in arrays))
    if len({each.shape for each in arrays}) > 1:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise ArgumentError(f"{name}: the values and any weights have shapes {shapes}")
    own = LONG if weights is None else arrays[-1].dtype
    return arrays, DOUBLE if own.kind == "f" else total_dtype(own)


def _ends(name: str, x: Array) -> Any:
    refuse_to_count(name)
    return stack([x.min(), x.max()]).numpy()


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each integer from 0 on occurs in a vector. It waits for the largest.

    Args:
        weights: What each element adds in place of 1. The sums are float64.
        minlength: The least length of the result.

    Example:
        emc.bincount([0, 2, 2], minlength=4)  # [1, 0, 2, 0]
    """
    arrays, dtype = _given("bincount", [x], weights)
    x, size = arrays[0], calls.whole(minlength, "bincount: minlength")
    if x.ndim != 1 or (x.dtype.kind == "f" and x.size):
        raise ArgumentError(
            f"bincount: x is {x.dtype} of shape {x.shape}; give a vector of integers"
        )
    low, high = map(int, _ends("bincount", x)) if x.size else (0, -1)
    if min(low, size) < 0:
        raise ArgumentError(f"bincount: {min(low, size)} is negative")
    if (size := max(size, high + 1)) > 1 << 31:
        raise LimitError(f"bincount: {size:,} bins are more than an int32 can number")
    found = dispatch((_BINCOUNT, size, dtype), arrays)
    return found if weights is None else found.astype(DOUBLE, copy=False)


def _bins(edges: Node, x: Node) -> Node:
    """The number of each value's bin, which is out of range if it has none."""
    count, common = edges.size - 1, promote(edges.dtype, x.dtype)
    last_edge = views.narrowed(edges, 0, count, count + 1)
    is_on_end = apply(op.EQUAL, cast(x, common), cast(last_edge, common))
    return nodes.where(is_on_end, count, searching.searchsorted(True, edges, x)) - 1


def _binned(dtype: DType, edges: Node, x: Node, *weights: Node) -> Node:
    return accumulation.bin_totals(edges.size - 1, dtype, _bins(edges, x), *weights)


def _binned_in_plane(dtype: DType, down: Node, across: Node, *given: Node) -> Node:
    rows, columns = down.size - 1, across.size - 1
    row, column = cast(_bins(down, given[0]), UINT), cast(_bins(across, given[1]), UINT)
    bins = nodes.where((row < rows) & (column < columns), row * columns + column, rows * columns)
    return accumulation.bin_totals(rows * columns, dtype, bins, *given[2:])


_HISTOGRAM, _IN_PLANE = Function("histogram", _binned), Function("histogram2d", _binned_in_plane)


def _edges(name: str, x: Array, bins: Any, limits: Any) -> Array:
    """The edges of the bins. NumPy computes them, so that they match its own exactly."""
    if isinstance(bins, str):
        raise ArgumentError(f"{name}: bins is {bins!r}; give a count or the edges")
    count = whole_number(bins)
    _check_count(name, count or 0)
    needs_ends = limits is None and x.size and count is not None
    sample = _ends(name, x) if needs_ends else np.empty(0, x.dtype)
    sample = sample.astype(np.uint8) if x.dtype.kind == "b" else sample
    try:
        found = np.histogram_bin_edges(sample, _on_host(bins), _on_host(limits))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: {error}") from None
    if len(found) < 2:
        raise ArgumentError(f"{name}: give at least two edges")
    return constant(found, x.device)


def _check_count(name: str, count: int) -> None:
    if count > _MOST_BINS:
        raise LimitError(f"{name}: {count} bins are more than the {_MOST_BINS:,} that it can have")


def histogram(
    x: Any, /, bins: Any = 10, range: Any = None, density: bool | None = False, weights: Any = None
) -> tuple[Array, Array]:
    """How many elements lie in each bin, and the bins' edges, which match NumPy's exactly.

    Args:
        bins: A count of equal bins, or rising edges. Only the last bin includes its right edge.
        range: Where equal bins start and end. Without it, this waits for the data's extremes.
        density: Whether to scale the counts so that their integral is 1.
        weights: What each element adds in place of 1.

    Example:
        emc.histogram([1.0, 2.0, 2.5, 9.0], 2, (0, 4))[0]  # [1, 2]
    """
    has_edges = whole_number(bins) is None
    arrays, dtype = _given("histogram", [unrounded(x) if has_edges else x], weights)
    edges = _edges("histogram", arrays[0], bins, range)
    totals = dispatch((_HISTOGRAM, dtype), (edges, *(each.reshape(-1) for each in arrays)))
    if density:
        return totals / diff(edges).astype(DOUBLE) / totals.sum(), edges
    return totals if weights is None else totals.astype(arrays[1].dtype, copy=False), edges


def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = False,
    weights: Any = None,
) -> tuple[Array, Array, Array]:
    """How many points lie in each cell of a grid, in float64, and its edges along `x` and `y`.

    Args:
        bins: A count or the edges for both axes, or a pair with either for each.
        range: For each axis, where equal bins start and end. The rest is as for `histogram`.

    Example:
        emc.histogram2d([0, 1, 1], [0, 0, 1], 2)[0]  # [[1.0, 0.0], [1.0, 1.0]]
    """
    name = "histogram2d"
    arrays, dtype = _given(name, [x, y], weights)
    is_pair = whole_number(bins) is None and hasattr(bins, "__len__") and len(bins) == 2
    limits = (None, None) if range is None else range
    if arrays[0].ndim != 1 or not hasattr(limits, "__len__") or len(limits) != 2:
        raise ArgumentError(f"{name}: give two vectors, and a range for each or for neither")
    common = promote(arrays[0].dtype, arrays[1].dtype)
    bins = bins if is_pair else (bins, bins)
    # Unlike those of `histogram`, edges within a given range do not take the data's dtype.
    down, across = (
        _edges(name, values.astype(common if ends is None else BOOL, copy=False), own, ends)
        for values, own, ends in zip(arrays, bins, limits, strict=False)
    )
    shape = len(down) - 1, len(across) - 1
    _check_count(name, shape[0] * shape[1])
    totals = dispatch((_IN_PLANE, dtype), (down, across, *arrays)).reshape(shape).astype(DOUBLE)
    if density:
        totals = totals / diff(down)[:, None] / diff(across) / totals.sum()
    return totals, down, across


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_on_host(each) for each in value]
    return value.numpy()[()] if isinstance(value, Array) else value
