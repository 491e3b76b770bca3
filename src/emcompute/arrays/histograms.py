"""Counting values by their bins."""

from typing import Any

import numpy as np

from ..codegen import operations as op
from ..errors import ArgumentError, LimitError
from ..memory.geometry import whole_number
from ..memory.layout import DType
from ..ops import accumulation, graph, searching, views
from ..ops.graph import Node, apply, cast
from ..ops.promotion import accumulator, check_real, exact_common, total_dtype
from . import calls, subscripts
from .array import Array, dispatch
from .conversion import unrounded
from .creation import constant, together
from .cumulative import diff
from .dispatch import Function
from .manipulation import stack

__all__ = ["bincount", "histogram"]

#: Their edges are made on the host.
_MOST_BINS = 1 << 27

_BINCOUNT = Function("bincount", accumulation.bin_totals)
_COUNT, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)


def _given(name: str, x: Any, weights: Any) -> tuple[list[Array], DType]:
    """The values and any weights, and the dtype of the totals."""
    arrays = together(x) if weights is None else together(x, weights)
    check_real(name, *(each.dtype for each in arrays))
    if arrays[0].shape != arrays[-1].shape:
        raise ArgumentError(
            f"{name}: the values have shape {arrays[0].shape}, and the weights {arrays[-1].shape}"
        )
    return arrays, _COUNT if weights is None else accumulator(total_dtype(arrays[1].dtype))


def _ends(name: str, x: Array) -> Any:
    subscripts.refuse_to_count(name)
    return stack([x.min(), x.max()]).numpy()


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each integer from 0 on occurs in a vector, in int64. It waits for the largest.

    Args:
        weights: What each element adds in place of 1. The sums are floats.
        minlength: The least length of the result.

    Example:
        emc.bincount([0, 2, 2], minlength=4)  # [1, 0, 2, 0]
    """
    arrays, dtype = _given("bincount", x, weights)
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
    return found if weights is None or dtype.kind == "f" else found.astype(_DOUBLE)


def _binned(dtype: DType, edges: Node, x: Node, *weights: Node) -> Node:
    count, common = edges.size - 1, exact_common(edges.dtype, x.dtype)
    is_on_end = apply(
        op.EQUAL, cast(x, common), cast(views.narrowed(edges, 0, count, count + 1), common)
    )
    bins = graph.where(is_on_end, count, searching.searchsorted(True, edges, x)) - 1
    return accumulation.bin_totals(count, dtype, bins, *weights)


_HISTOGRAM = Function("histogram", _binned)


def histogram(
    x: Any, /, bins: Any = 10, range: Any = None, density: bool | None = False, weights: Any = None
) -> tuple[Array, Array]:
    """How many elements lie in each bin, and the bins' edges, which are NumPy's very ones.

    Args:
        bins: A count of equal bins, or their rising edges. Only the last has its right edge.
        range: Where equal bins start and end. Without it, this waits for the data's own ends.
        density: Whether to scale the counts so that their integral is 1.
        weights: What each element adds in place of 1.

    Example:
        emc.histogram([1.0, 2.0, 2.5, 9.0], 2, (0, 4))[0]  # [1, 2]
    """
    has_edges = whole_number(bins) is None
    arrays, dtype = _given("histogram", unrounded(x) if has_edges else x, weights)
    x = arrays[0]
    if isinstance(bins, str):
        raise ArgumentError(f"histogram: bins is {bins!r}; give a count or the edges")
    if (whole_number(bins) or 0) > _MOST_BINS:
        raise LimitError(
            f"histogram: {bins} bins are more than the {_MOST_BINS:,} that it can have"
        )
    needs_ends = range is None and x.size and not has_edges
    sample = _ends("histogram", x) if needs_ends else np.empty(0, x.dtype)
    try:
        found = np.histogram_bin_edges(
            sample.astype(np.uint8) if x.dtype.kind == "b" else sample,
            _on_host(bins),
            _on_host(range),
        )
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"histogram: {error}") from None
    edges = constant(found, x.device)
    if len(found) < 2:
        raise ArgumentError("histogram: give at least two edges")
    totals = dispatch((_HISTOGRAM, dtype), (edges, *(each.reshape(-1) for each in arrays)))
    return totals / diff(edges) / totals.sum() if density else totals, edges


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_on_host(each) for each in value]
    return value.numpy()[()] if isinstance(value, Array) else value
