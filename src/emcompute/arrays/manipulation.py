"""Functions that rearrange arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, BoundsError
from ..memory.geometry import checked_axis, checked_shape, whole_number
from ..ops import indexing
from ..ops.promotion import INT
from ..resident import host
from ..runtime.device import engine_of
from .array import Array, dispatch, wrap
from .conversion import host_array, item_bytes
from .creation import asarray
from .dispatch import Function
from .operators import Operators

__all__ = ["broadcast_to", "concat", "pad", "permute_dims", "reshape", "take"]

_CONCAT = Function("concat", indexing.concat)
_PAD = Function("pad", indexing.pad)
_TAKE = Function("take", indexing.take)


def reshape(x: Array, shape: Any, *, copy: bool | None = None) -> Array:
    """The same elements in another shape: a view if the strides allow, and else a copy.

    Args:
        shape: One of its lengths may be -1, for what is left.
        copy: True always copies, and False raises in place of copying.

    Example:
        emc.reshape([1, 2, 3, 4], (2, -1))  # [[1, 2], [3, 4]]
    """
    return asarray(x).reshape(shape, copy=copy)


def permute_dims(x: Array, axes: Any) -> Array:
    """A view whose axes are those of `x` in the order given.

    Example:
        emc.permute_dims([[1, 2], [3, 4]], (1, 0))  # [[1, 3], [2, 4]]
    """
    return asarray(x)._permuted(axes)


def broadcast_to(x: Array, shape: Any) -> Array:
    """A read-only view that repeats `x` to fill a shape.

    Example:
        emc.broadcast_to([1, 2], (2, 2))  # [[1, 2], [1, 2]]
    """
    return asarray(x)._broadcast(checked_shape(shape))


def _axis(axis: Any, operation: str) -> int | None:
    found = whole_number(axis)
    if found is None and axis is not None:
        raise ArgumentError(f"{operation}: axis is {axis!r}; give one axis")
    return found


def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis, in a dtype that holds them all.

    Args:
        arrays: Arrays or host data, whose shapes differ only along `axis`.
        axis: With None they are flattened first.

    Example:
        emc.concat([[1, 2], [3]])  # [1, 2, 3]
    """
    if not hasattr(arrays, "__iter__"):
        raise ArgumentError(f"concat: arrays is {arrays!r}; give a sequence of them")
    if not (parts := list(arrays)):
        raise ArgumentError("concat: there are no arrays")
    return dispatch((_CONCAT, _axis(axis, "concat")), parts)


def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """`x` with more elements around it.

    Args:
        pad_width: A count, a pair (before, after), or a pair for each axis.
        mode: "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy.
        constant_values: The one value that "constant" pads with.

    Example:
        emc.pad([1, 2, 3], (2, 1), "reflect")  # [3, 2, 1, 2, 3, 2]
    """
    x = asarray(x)
    widths = _widths(pad_width, x.shape)
    if not isinstance(mode, str) or mode not in indexing.PAD_MODES:
        raise ArgumentError(
            f"pad: mode is {mode!r}; use constant, edge, reflect, symmetric or wrap"
        )
    item = item_bytes(constant_values, x.dtype, "pad") if mode == "constant" else b""
    return dispatch((_PAD, widths, mode, item), (x,))


def _widths(given: Any, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    if type(given) is int and given >= 0:
        return ((given, given),) * len(shape)
    try:
        widths = np.asarray(given)
        pairs = (
            widths if widths.shape == (len(shape), 2) else np.broadcast_to(widths, (len(shape), 2))
        )
        found = tuple(map(tuple, pairs.tolist()))
        if widths.dtype.kind in "iu" and min(map(min, found), default=0) >= 0:
            return found
    except ValueError:
        pass
    raise ArgumentError(f"pad: pad_width {given!r} does not suit shape {shape}")


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """The elements at some positions along an axis.

    Args:
        indices: Integers of any shape; negative ones count from the end. Host indices are checked
            now. One on the device that is out of range raises BoundsError at the next wait or read.
        axis: 0 picks rows, and None picks from the flattened array.

    Example:
        emc.take([[1, 2], [3, 4]], [1, -2], axis=0)  # [[3, 4], [1, 2]]
    """
    axis = _axis(axis, "take")
    if isinstance(indices, Operators):
        return dispatch((_TAKE, axis, True), (x, indices))
    x, positions = asarray(x), host_array(indices)
    if positions.dtype.kind not in "iu" and positions.size:
        raise ArgumentError(f"take: indices are {positions.dtype}; give integers")
    shape = (x.size,) if axis is None else x.shape
    along = checked_axis(axis or 0, len(shape), "take")
    if len(wrong := positions[(positions < -shape[along]) | (positions >= shape[along])]):
        raise BoundsError(f"take: index {wrong[0]} is out of range for axis {along} of {shape}")
    picks = wrap(host.frozen(engine_of(x.device), positions.astype(INT)))
    return dispatch((_TAKE, axis, False), (x, picks))
