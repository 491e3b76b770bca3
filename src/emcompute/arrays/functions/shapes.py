"""Functions that give views with other axes."""

import itertools
import math
from typing import Any, TypeVar

import numpy as np

from ...core.geometry import (
    Shape,
    check_rank,
    checked_axes,
    checked_axis,
    checked_shape,
    integers,
    whole_number,
)
from ...core.layout import Strided
from ...errors import ArgumentError, BoundsError
from ...graph import nodes, views
from ...graph.functions import ViewFunction
from ...graph.nodes import Node
from ...resident.view import Windows
from .. import calls
from ..array import Array, wrap
from .creation import asarray, together

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "dsplit",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "hsplit",
    "matrix_transpose",
    "may_share_memory",
    "moveaxis",
    "ndim",
    "permute_dims",
    "ravel",
    "reshape",
    "rollaxis",
    "rot90",
    "shape",
    "shares_memory",
    "size",
    "sliding_window_view",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
    "vsplit",
]

S = TypeVar("S", bound=Strided)

_MOST_EMPTY_PARTS = 1 << 16


def shape(x: Any, /) -> Shape:
    """The shape of an array or of host data.

    Example:
        emc.shape([[1, 2]])  # (1, 2)
    """
    return tuple(x.shape) if hasattr(x, "shape") else np.shape(x)


def ndim(x: Any, /) -> int:
    """The count of axes.

    Example:
        emc.ndim([[1, 2]])  # 2
    """
    return x.ndim if type(x) is Array else len(shape(x))


def size(x: Any, /, axis: int | None = None) -> int:
    """The count of elements, or the length of an axis.

    Example:
        emc.size([[1, 2]])  # 2
    """
    own = shape(x)
    return math.prod(own) if axis is None else own[checked_axis(axis, len(own), "size")]


def reshape(x: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape: a view if the strides allow, and else a copy.

    Args:
        shape: One of its lengths may be -1, for what is left.
        order: With "F" the elements are read and placed with the first axis the fastest.
        copy: True always copies, and False raises in place of copying.

    Example:
        emc.reshape([1, 2, 3, 4], (2, -1))  # [[1, 2], [3, 4]]
    """
    return asarray(x).reshape(shape, order=order, copy=copy)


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


def ravel(x: Any, /, order: str = "C") -> Array:
    """The elements as a vector: a view if they are contiguous, and else a copy.

    Args:
        order: "C", or "F" for the first axis to be the fastest.

    Example:
        emc.ravel([[1, 2], [3, 4]])  # [1, 2, 3, 4]
    """
    x = asarray(x)
    x = x.T if calls.is_fortran(order, "ravel", may_follow=x.ndim < 2) else x
    return (x if x._is_dense() else x.copy()).reshape(-1)


def transpose(x: Any, /, axes: Any = None) -> Array:
    """A view with the axes reversed, or in the order given.

    Example:
        emc.transpose([[1, 2]])  # [[1], [2]]
    """
    return asarray(x).T if axes is None else permute_dims(x, axes)


def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes swapped.

    Example:
        emc.matrix_transpose([[[1, 2]]])  # [[[1], [2]]]
    """
    return asarray(x).mT


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """A view with two axes swapped.

    Example:
        emc.swapaxes([[1, 2]], 0, 1)  # [[1], [2]]
    """
    x = asarray(x)
    a, b = (checked_axis(axis, x.ndim, "swapaxes") for axis in (axis1, axis2))
    return x._permuted(tuple([{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)]))


def moveaxis(x: Any, /, source: Any, destination: Any) -> Array:
    """A view with some axes in new places, and the others in their old order.

    Example:
        emc.moveaxis([[[1, 2]]], -1, 0)  # [[[1]], [[2]]]
    """
    x = asarray(x)
    old, new = (checked_axes(axes, x.ndim, "moveaxis") for axes in (source, destination))
    if len(old) != len(new):
        raise ArgumentError(f"moveaxis: there are {len(old)} sources and {len(new)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return x._permuted(tuple(order))


def rollaxis(x: Any, /, axis: int, start: int = 0) -> Array:
    """A view in which an axis lies before the one that was at `start`.

    Example:
        emc.rollaxis([[[1, 2]]], 2)  # [[[1]], [[2]]]
    """
    x = asarray(x)
    axis, start = checked_axis(axis, x.ndim, "rollaxis"), calls.whole(start, "rollaxis: start")
    start = start if start == x.ndim else checked_axis(start, x.ndim, "rollaxis")
    return moveaxis(x, axis, start - (axis < start))


def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    """A view with axes of length 1 at some places of the result.

    Example:
        emc.expand_dims([1, 2], -1)  # [[1], [2]]
    """
    x = asarray(x)
    rank = x.ndim + len(integers(axis, "expand_dims: axis"))
    try:
        new = checked_axes(axis, rank, "expand_dims")
    except ArgumentError as error:  # The standard asks for an IndexError.
        raise BoundsError(str(error)) from None
    return x[(*[None if place in new else slice(None) for place in range(rank)], ...)]


def squeeze(x: Any, /, axis: Any = None) -> Array:
    """A view without some axes of length 1, or without all of them.

    Example:
        emc.squeeze([[1], [2]])  # [1, 2]
    """
    x = asarray(x)
    units = [place for place, length in enumerate(x.shape) if length == 1]
    gone = units if axis is None else checked_axes(axis, x.ndim, "squeeze")
    if not set(gone) <= set(units):
        raise ArgumentError(f"squeeze: axis {axis} of shape {x.shape} is not of length 1")
    return x[(*[0 if place in gone else slice(None) for place in range(x.ndim)], ...)]


def _at_least(rank: int, arrays: tuple[Any, ...]) -> Any:
    found = [x[(None,) * (rank - x.ndim)] for x in together(*arrays)]
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*arrays: Any) -> Any:
    """A view of each with an axis in front if it has none.

    Example:
        emc.atleast_1d(5)  # [5]
    """
    return _at_least(1, arrays)


def atleast_2d(*arrays: Any) -> Any:
    """A view of each with axes in front if it has fewer than two.

    Example:
        emc.atleast_2d([1, 2])  # [[1, 2]]
    """
    return _at_least(2, arrays)


def atleast_3d(*arrays: Any) -> Any:
    """A view of each with at least three axes, of which the last is new if it has fewer.

    Example:
        emc.atleast_3d([1, 2])  # [[[1], [2]]]
    """
    found = [x if x.ndim > 2 else atleast_2d(x)[..., None] for x in together(*arrays)]
    return found[0] if len(found) == 1 else tuple(found)


def flip(x: Any, /, axis: Any = None) -> Array:
    """A view that goes backwards along some axes, or along all.

    Example:
        emc.flip([[1, 2], [3, 4]], 1)  # [[2, 1], [4, 3]]
    """
    x = asarray(x)
    axes = range(x.ndim) if axis is None else checked_axes(axis, x.ndim, "flip")
    return x[tuple([slice(None, None, -1 if each in axes else 1) for each in range(x.ndim)])]


def flipud(x: Any, /) -> Array:
    """A view that goes backwards along the first axis.

    Example:
        emc.flipud([[1], [2]])  # [[2], [1]]
    """
    return flip(x, 0)


def fliplr(x: Any, /) -> Array:
    """A view that goes backwards along the second axis.

    Example:
        emc.fliplr([[1, 2]])  # [[2, 1]]
    """
    return flip(x, 1)


def rot90(x: Any, /, k: int = 1, axes: Any = (0, 1)) -> Array:
    """A view rotated by `k` quarter turns, from the first of two axes towards the second.

    Example:
        emc.rot90([[1, 2], [3, 4]])  # [[2, 4], [1, 3]]
    """
    x = asarray(x)
    if len(pair := checked_axes(axes, x.ndim, "rot90")) != 2:
        raise ArgumentError(f"rot90: axes is {axes}; give two")
    for _ in range(calls.whole(k, "rot90: k") % 4):
        x = swapaxes(flip(x, pair[1]), *pair)
    return x[...]


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that some others broadcast to.

    Example:
        emc.broadcast_shapes((2, 1), (3,))  # (2, 3)
    """
    return nodes.broadcast_shape("broadcast_shapes", [*map(checked_shape, shapes), ()])


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Read-only views of some arrays, all in the shape that they broadcast to.

    Example:
        emc.broadcast_arrays([1, 2], [[3], [4]])[0]  # [[1, 2], [1, 2]]
    """
    found = together(*arrays)
    common = nodes.broadcast_shape("broadcast_arrays", [*(x.shape for x in found), ()])
    return tuple([x._broadcast(common) for x in found])


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis, without that axis.

    Example:
        emc.unstack([[1, 2], [3, 4]], axis=1)[0]  # [1, 3]
    """
    x = asarray(x)
    return tuple(moveaxis(x, checked_axis(axis, x.ndim, "unstack"), 0))


def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some positions, or of a count of nearly equal parts.

    Example:
        emc.array_split([1, 2, 3], 2)[0]  # [1, 2]
    """
    x = asarray(x)
    axis, count = checked_axis(axis, x.ndim, "split"), whole_number(indices_or_sections)
    if count is None:
        given = indices_or_sections
        cuts = integers(given.tolist() if hasattr(given, "tolist") else given, "split: indices")
        ends = [0, *cuts, None]
    elif not 0 < count <= max(x.shape[axis], _MOST_EMPTY_PARTS):
        raise ArgumentError(f"split: there cannot be {count} parts")
    else:
        each, longer = divmod(x.shape[axis], count)
        ends = [part * each + min(part, longer) for part in range(count + 1)]
    return [x[(*[slice(None)] * axis, slice(*pair))] for pair in itertools.pairwise(ends)]


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some positions, or of a count of equal parts.

    Example:
        emc.split([1, 2, 3, 4], [1])[1]  # [2, 3, 4]
    """
    parts = array_split(x, indices_or_sections, axis)
    if whole_number(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ArgumentError(
            f"split: axis {axis} of shape {shape(x)} has no {len(parts)} equal parts"
        )
    return parts


def hsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    """`split` along the second axis, or along a vector.

    Example:
        emc.hsplit([[1, 2], [3, 4]], 2)[0]  # [[1], [3]]
    """
    return split(x, indices_or_sections, int(ndim(x) > 1))


def vsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    """`split` along the first axis.

    Example:
        emc.vsplit([[1, 2], [3, 4]], 2)[0]  # [[1, 2]]
    """
    return split(x, indices_or_sections, 0)


def dsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    """`split` along the third axis, such as an image into planes.

    Example:
        emc.dsplit([[[1, 2]]], 2)[1]  # [[[2]]]
    """
    return split(x, indices_or_sections, 2)


def _windows(x: S, lengths: Shape, axes: Shape) -> S:
    shape = list(x.shape)
    for length, axis in zip(lengths, axes, strict=True):
        if not 0 <= length <= shape[axis]:
            raise ArgumentError(
                f"sliding_window_view: a window of {lengths} does not fit shape {x.shape}"
            )
        shape[axis] -= length - 1
    check_rank((*shape, *lengths))
    return x.derive((*shape, *lengths), (*x.strides, *[x.strides[axis] for axis in axes]))


def _windows_of_stored(lengths: Shape, axes: Shape, x: Node) -> Node | None:
    return views.stored_view(x, lambda own: _windows(own, lengths, axes))


_WINDOWS = ViewFunction("sliding_window_view", _windows, _windows_of_stored)


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    """A read-only view of every window of a shape, with the window's own axes last.

    Args:
        axis: The axis of `x` for each length in `window_shape`. By default, every axis in order.

    Example:
        emc.sliding_window_view([1, 2, 3], 2)  # [[1, 2], [2, 3]]
    """
    x, name = asarray(x), "sliding_window_view"
    lengths = integers(window_shape, f"{name}: window_shape")
    given = range(x.ndim) if axis is None else integers(axis, f"{name}: axis")
    axes = tuple([checked_axis(each, x.ndim, name) for each in given])
    if len(axes) != len(lengths):
        raise ArgumentError(f"{name}: there are {len(lengths)} lengths for {len(axes)} axes")
    return wrap(x._viewed(_WINDOWS, lengths, axes)._view.retyped(Windows))


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether two arrays share the memory of any element. Host data shares none with an Array.

    Example:
        x = emc.arange(4)
        emc.shares_memory(x[::2], x[1::2])  # False
    """
    if isinstance(a, Array) and isinstance(b, Array):
        return a._view.overlaps(b._view)
    return not (isinstance(a, Array) or isinstance(b, Array)) and bool(np.shares_memory(a, b))


may_share_memory = shares_memory
