"""Medians and other quantiles."""

import math
from typing import Any

import numpy as np

from ..codegen import operations as op
from ..errors import ArgumentError
from ..memory.geometry import Shape, checked_axes
from ..ops import indexing, sorting, views
from ..ops.graph import Node, apply, cast, where
from ..ops.promotion import INT, accumulator, check_real
from ..ops.reductions import Axes, mean_dtype
from .array import Array, dispatch
from .conversion import host_array
from .creation import asarray, constant, full
from .dispatch import Function

__all__ = ["median", "percentile", "quantile"]


#: For each method: the position among the sorted elements, from the one that "linear" takes.
_METHODS: dict[str, Any] = {
    "linear": lambda at: at,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.around,
    "midpoint": lambda at: (np.floor(at) + np.ceil(at)) / 2,
}


def _quantiles(axes: Shape, interpolates: bool, x: Node, below: Node, fraction: Node) -> Node:
    """The positions have a first axis, and the result too."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    length = math.prod([x.shape[axis] for axis in axes])
    rows = views.view(x, lambda own: own.permute((*kept, *axes)))
    rows = indexing.reshape((*rows.shape[: len(kept)], length), True, rows)
    ordered = views.moved(sorting.sort(-1, False, rows), -1, 0)
    found = indexing.take(0, False, ordered, below)
    if interpolates:
        above = indexing.take(0, False, ordered, apply(op.MINIMUM, below + 1, length - 1))
        low, high = (cast(each, fraction.dtype) for each in (found, above))
        part = views.with_unit_axes(fraction, (*fraction.shape, *[1] * len(kept)))
        gap, has_ends = high - low, apply(op.ISFINITE, high - low)
        between = where(part < 0.5, low + gap * part, high - gap * (1 - part))
        between = where(has_ends, between, low * (1 - part) + high * part)
        found = cast(where(part > 0, between, low), mean_dtype("quantile", x.dtype, None))
    if x.dtype.kind != "f":
        return found
    return where(apply(op.ISNAN, views.narrowed(ordered, 0, length - 1, length)), math.nan, found)


_QUANTILES = Function("quantile", _quantiles)


def _quantile(
    name: str, x: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool
) -> Array:
    x = asarray(x)
    check_real(name, x.dtype)
    try:
        parts = host_array(q, np.float64) / whole
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: q is {q!r}: {error}") from None
    if not ((parts >= 0) & (parts <= 1)).all():
        raise ArgumentError(f"{name}: q is {q}; give numbers from 0 to {whole}")
    if not isinstance(method, str) or method not in _METHODS:
        raise ArgumentError(f"{name}: method is {method!r}; use one of {', '.join(_METHODS)}")
    axes = tuple(range(x.ndim)) if axis is None else checked_axes(axis, x.ndim, name)
    over, dtype = Axes(name, x.shape, axes, bool(keepdims)), mean_dtype(name, x.dtype, None)
    if not over.elements:
        return full(parts.shape + over.result, math.nan, dtype, x.device)
    fraction, below = np.modf(_METHODS[method](parts.reshape(-1) * (over.elements - 1)))
    positions = (
        constant(below.astype(INT), x.device),
        constant(fraction.astype(accumulator(dtype)), x.device),
    )
    found = dispatch((_QUANTILES, axes, method in ("linear", "midpoint")), (x, *positions))
    return found.reshape(parts.shape + over.result)


def quantile(
    x: Any, /, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """The values below which some fractions of the elements lie, or NaN if one is.

    Args:
        q: Numbers from 0 to 1. Their axes come first in the result.
        axis: One axis, a tuple of them, or None for all.
        method: Between two elements: "linear", "lower", "higher", "nearest" or "midpoint".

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
    """The middle element, or the mean of the two; NaN if one is.

    Example:
        emc.median([[4, 1, 3], [2, 2, 9]], axis=1)  # [3.0, 2.0]
    """
    return _quantile("median", x, 1, 2, axis, "linear", keepdims)
