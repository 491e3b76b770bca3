"""Medians and other quantiles."""

import math
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, checked_axes
from ...core.layout import DType
from ...core.promotion import DOUBLE, FLOAT, INT, LONG, accumulator, check_real, promote
from ...errors import ArgumentError
from ...graph import views
from ...graph.functions import Function
from ...graph.nodes import Node, apply, cast, where
from ...ops.index import indexing
from ...ops.reduce import moments
from ...ops.reduce.reductions import Axes, mean_dtype
from ...ops.sort import sorting
from ..array import Array, dispatch
from ..conversion import host_array
from .creation import asarray, constant, full

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


#: Each method maps `at`, the fractional position that "linear" takes among the sorted elements, to
#: its own. The rounding functions are passed in, so that it serves both host arrays and nodes.
_METHODS: dict[str, Any] = {
    "linear": lambda at, down, nearest: at,
    "lower": lambda at, down, nearest: down(at),
    "higher": lambda at, down, nearest: down(at) + (at > down(at)),
    "nearest": lambda at, down, nearest: nearest(at),
    "midpoint": lambda at, down, nearest: down(at) + (at > down(at)) * 0.5,
}


def _ordered(axes: Shape, x: Node) -> Node:
    """`x` with `axes` merged into one first axis, and sorted along that axis."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    length = math.prod([x.shape[axis] for axis in axes])
    rows = views.view(x, lambda own: own.permute((*kept, *axes)))
    rows = indexing.reshape((*rows.shape[: len(kept)], length), True, rows)
    return views.moved(sorting.sort(-1, False, rows), -1, 0)


def _between(low: Node, high: Node, part: Node) -> Node:
    """Interpolates from the nearer end, as NumPy does, or by weights if the gap is not finite."""
    low, high = cast(low, part.dtype), cast(high, part.dtype)
    gap = high - low
    found = where(part < 0.5, low + gap * part, high - gap * (1 - part))
    found = where(apply(op.ISFINITE, gap), found, low * (1 - part) + high * part)
    return where(part > 0, found, low)


def _quantiles(axes: Shape, dtype: DType | None, x: Node, below: Node, fraction: Node) -> Node:
    """The result has a row for each position in `below`. Given a dtype, it interpolates."""
    ordered = _ordered(axes, x)
    length, found = ordered.shape[0], indexing.take(0, False, ordered, below)
    if dtype is not None:
        above = indexing.take(0, False, ordered, apply(op.MINIMUM, below + 1, length - 1))
        part = views.with_unit_axes(fraction, (*fraction.shape, *[1] * (len(found.shape) - 1)))
        found = cast(_between(found, above, part), dtype)
    if x.dtype.kind != "f":
        return found
    return where(apply(op.ISNAN, views.narrowed(ordered, 0, length - 1, length)), math.nan, found)


def _known_quantiles(axes: Shape, dtype: DType | None, method: str, x: Node, parts: Node) -> Node:
    """The quantiles that skip NaN. NaN sorts last, and each row has its own count of the rest."""
    ordered = views.stored(_ordered(axes, x))
    is_known = apply(op.EQUAL, ordered, ordered)
    known = moments.count_nonzero(is_known, Axes.of(method, ordered, 0, True))
    last = apply(op.MAXIMUM, known - 1, 0)
    parts = views.with_unit_axes(parts, (*parts.shape, *[1] * (len(ordered.shape) - 1)))
    at = _METHODS[method](
        cast(parts * cast(last, parts.dtype), DOUBLE),
        lambda x: cast(cast(x, LONG), DOUBLE),
        lambda x: apply(op.ROUND, x),
    )
    below = apply(op.MINIMUM, cast(at, LONG), last)
    found = indexing.take_along_axis(0, False, ordered, below)
    if dtype is None:
        return found
    above = indexing.take_along_axis(0, False, ordered, apply(op.MINIMUM, below + 1, last))
    return cast(_between(found, above, cast(at - below, accumulator(dtype))), dtype)


_QUANTILES, _KNOWN = Function("quantile", _quantiles), Function("nanquantile", _known_quantiles)


def _quantile(
    name: str, x: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool
) -> Array:
    x = asarray(x)
    check_real(name, x.dtype)
    # float32's 0.3 is a little more than 0.3. Rounding its position too makes that whole again.
    is_rounded = method != "linear" and getattr(q, "dtype", None) == FLOAT
    try:
        parts = host_array(q, FLOAT if is_rounded else DOUBLE) / whole
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: q is {q!r}: {error}") from None
    if not ((parts >= 0) & (parts <= 1)).all():
        raise ArgumentError(f"{name}: q is {q}; give numbers from 0 to {whole}")
    if not isinstance(method, str) or method not in _METHODS:
        raise ArgumentError(f"{name}: method is {method!r}; use one of {', '.join(_METHODS)}")
    axes = tuple(range(x.ndim)) if axis is None else checked_axes(axis, x.ndim, name)
    over, dtype = Axes(name, x.shape, axes, bool(keepdims)), mean_dtype(name, x.dtype, None)
    if type(q) not in (int, float):
        dtype = promote(dtype, getattr(q, "dtype", DOUBLE))
    if not over.elements:
        return full(parts.shape + over.result, math.nan, dtype, x.device)
    shape, parts = parts.shape + over.result, parts.reshape(-1)
    mixed = dtype if method in ("linear", "midpoint") else None
    if name.startswith("nan") and x.dtype.kind == "f":
        found = dispatch((_KNOWN, axes, mixed, method), (x, constant(parts, x.device)))
    else:
        at = np.minimum(parts * (over.elements - 1), over.elements - 1, dtype=DOUBLE)
        fraction, below = np.modf(_METHODS[method](at, np.floor, np.rint))
        positions = constant(below.astype(INT), x.device)
        weights = constant(fraction.astype(accumulator(dtype)), x.device)
        found = dispatch((_QUANTILES, axes, mixed), (x, positions, weights))
    return found.reshape(shape)


def quantile(
    x: Any, /, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """The values below which some fractions of the elements lie, or NaN if any element is NaN.

    Args:
        q: Numbers from 0 to 1. Their axes come first in the result.
        axis: One axis, a tuple of them, or None for all.
        method: How to interpolate: "linear", "lower", "higher", "nearest" or "midpoint".

    Example:
        emc.quantile([4, 1, 3, 2], [0.5, 1])  # [2.5, 4.0]
    """
    return _quantile("quantile", x, q, 1, axis, method, keepdims)


def percentile(
    x: Any, /, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`quantile`, with `q` from 0 to 100.

    Example:
        emc.percentile([4, 1, 3, 2], 25)  # 1.75
    """
    return _quantile("percentile", x, q, 100, axis, method, keepdims)


def median(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two, or NaN if any element is NaN.

    Example:
        emc.median([[4, 1, 3], [2, 2, 9]], axis=1)  # [3.0, 2.0]
    """
    return _quantile("median", x, 1, 2, axis, "linear", keepdims)


def nanquantile(
    x: Any, /, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`quantile` of the elements that are not NaN.

    Example:
        emc.nanquantile([4, np.nan, 2], 0.25)  # 2.5
    """
    return _quantile("nanquantile", x, q, 1, axis, method, keepdims)


def nanpercentile(
    x: Any, /, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`percentile` of the elements that are not NaN.

    Example:
        emc.nanpercentile([4, np.nan, 2], 25)  # 2.5
    """
    return _quantile("nanpercentile", x, q, 100, axis, method, keepdims)


def nanmedian(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """`median` of the elements that are not NaN.

    Example:
        emc.nanmedian([[4, np.nan, 3], [2, 2, 9]], axis=1)  # [3.5, 2.0]
    """
    return _quantile("nanmedian", x, 1, 2, axis, "linear", keepdims)
