"""Functions that rearrange arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, BoundsError
from ..ops import gather
from ..ops.graph import INT, check_numeric, engine_among, promote
from ..runtime import host
from ..runtime.copying import copy
from ..runtime.geometry import checked_axis, checked_shape
from ..runtime.view import View
from .array import Array, wrap
from .conversion import host_array
from .creation import asarray, full, on_one_device


def reshape(x: Array, shape: Any, *, copy: bool | None = None) -> Array:
    """The same elements in another shape: a view if the strides allow, and else a copy."""
    return asarray(x).reshape(shape, copy=copy)


def permute_dims(x: Array, axes: Any) -> Array:
    """A view with the axes in another order."""
    return wrap(asarray(x)._view.permute(axes))


def broadcast_to(x: Array, shape: Any) -> Array:
    """A read-only view that repeats `x` to fill a shape."""
    return wrap(asarray(x)._view.broadcast(checked_shape(shape), "broadcast_to"))


def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis, or flattened and joined if that is None."""
    if not hasattr(arrays, "__iter__"):
        raise ArgumentError(f"concat: arrays is {arrays!r}; give a sequence of them")
    parts = on_one_device("concat", list(arrays))
    if not parts:
        raise ArgumentError("concat: there are no arrays")
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    first = parts[0].shape
    axis = checked_axis(axis, len(first), "concat")
    if any(
        len(p.shape) != len(first) or _without(p.shape, axis) != _without(first, axis)
        for p in parts
    ):
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ArgumentError(f"concat: shapes {shapes} differ in more than axis {axis}")
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1:
        check_numeric("concat", *dtypes)
    dtype = promote(*dtypes) if len(dtypes) > 1 else parts[0].dtype
    shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    result = View.new(parts[0]._view.engine, shape, dtype)
    start = 0
    for part in parts:
        copy(
            result.narrow(axis, start, start + part.shape[axis]),
            part.astype(dtype, copy=False)._view,
        )
        start += part.shape[axis]
    return wrap(result)


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """`x` with more elements around it. `pad_width` is a count, a pair (before, after), or a pair
    for each axis. `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy."""
    x = asarray(x)
    try:
        widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
    except ValueError:
        widths = np.array(-1)
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ArgumentError(f"pad: pad_width {pad_width!r} does not suit shape {x.shape}")
    pairs = list(zip(x.shape, widths.tolist(), strict=True))
    if mode == "constant":
        shape = tuple(before + length + after for length, (before, after) in pairs)
        result = full(shape, constant_values, x.dtype, x.device)
        result[tuple(slice(before, before + length) for length, (before, _) in pairs)] = x
        return result
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise ArgumentError(
            f"pad: mode is {mode!r}; use constant, edge, reflect, symmetric or wrap"
        )
    result = x if widths.any() else x.copy()
    for axis, (length, pair) in enumerate(pairs):
        if any(pair) and not length:
            raise ArgumentError(f"pad: axis {axis} of shape {x.shape} has no values to repeat")
        if any(pair):
            result = take(result, np.pad(np.arange(length), pair, mode), axis)  # type: ignore[call-overload]
    return result


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """The elements at `indices` along an axis (0 for rows), or of the flattened array.

    Host indices are checked now. With indices on the device, one that is out of range is raised
    by the next wait or read.
    """
    x = asarray(
        x,
        device=indices.device if isinstance(indices, Array) and not isinstance(x, Array) else None,
    )
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = checked_axis(axis, x.ndim, "take")
    positions = indices if isinstance(indices, Array) else host_array(indices)
    if positions.dtype.kind not in "iu" and positions.size:
        raise ArgumentError(f"take: indices are {positions.dtype}; give integers")
    if isinstance(positions, Array):
        engine_among("take", (x._view, positions._view))
        return wrap(gather.take(x._view, positions._view, axis))
    length = x.shape[axis]
    if len(wrong := positions[(positions < -length) | (positions >= length)]):
        raise BoundsError(f"take: index {wrong[0]} is out of range for axis {axis} of {x.shape}")
    view = View.new(x._view.engine, positions.shape, INT)
    host.freeze(view, host.bytes_of(positions.astype(INT)))
    return wrap(gather.take(x._view, view, axis))
