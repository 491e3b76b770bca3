"""Functions that pick elements by position, and that find positions."""

import math
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, c_strides, checked_axis, checked_shape
from ...core.promotion import INT, LONG, check_cast, promote
from ...errors import ArgumentError, BoundsError
from ...graph.functions import Function
from ...graph.nodes import Node, cast
from ...ops.index import indexing
from .. import calls, subscripts
from ..array import Array, dispatch
from ..conversion import host_array, is_number, is_python_data, unrounded
from ..positions import flat_positions
from .creation import arange, array, asarray, constant, ones, together, zeros
from .dtypes import result_type
from .manipulation import concat, resize, stack
from .shapes import broadcast_arrays, moveaxis, split

__all__ = [
    "argwhere",
    "choose",
    "compress",
    "copyto",
    "delete",
    "extract",
    "flatnonzero",
    "insert",
    "nonzero",
    "put",
    "put_along_axis",
    "putmask",
    "ravel_multi_index",
    "take",
    "take_along_axis",
    "unravel_index",
]

_TAKE = Function("take", indexing.take, only_moves=True)
_TAKE_ALONG_AXIS = Function("take_along_axis", indexing.take_along_axis, only_moves=True)


def _positions(name: str, indices: Any) -> Any:
    """Integer indices, which stay on the device or on the host."""
    found: Any = indices if isinstance(indices, Array) else host_array(indices)
    if found.dtype.kind not in "iu" and found.size:
        raise ArgumentError(f"{name}: indices are {found.dtype}; give integers")
    return found


def _picked(function: Function, x: Any, indices: Any, axis: int | None) -> Array:
    """Indices on the host are checked now, and a recording keeps them."""
    if isinstance(indices, Array):
        shape = x.shape if type(x) is Array else ()
        has_axis = shape and (axis is None or -len(shape) <= axis < len(shape))
        is_safe = has_axis and subscripts.in_range(indices, x.size if axis is None else shape[axis])
        return dispatch((function, axis, not is_safe), (x, indices))
    x, positions = asarray(x), _positions(function.name, indices)
    along = 0 if axis is None else checked_axis(axis, x.ndim, function.name)
    length = x.size if axis is None else x.shape[along]
    picks = subscripts.frozen_indices(function.name, x, positions, along, length)
    return dispatch((function, axis, False), (x, picks))


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """The elements at some positions along an axis.

    Args:
        indices: Integers of any shape; negative ones count from the end. Host indices are checked
            now. One on the device that is out of range raises BoundsError at the next wait or read.
        axis: 0 picks rows, and None picks from the flattened array.

    Example:
        emc.take([[1, 2], [3, 4]], [1, -2], axis=0)  # [[3, 4], [1, 2]]
    """
    return _picked(_TAKE, x, indices, calls.one_axis(axis, "take"))


def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Array:
    """From each row along an axis, the elements at that row's own positions.

    Args:
        indices: Integers with as many axes as `x`, such as those of `argsort`. The other axes
            broadcast. They are checked as for `take`.
        axis: None flattens `x` first.

    Example:
        emc.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1)  # [[2], [3]]
    """
    if axis is None:
        x = together(x, indices)[0] if isinstance(indices, Array) else asarray(x)
        x, axis = x.reshape(-1), 0
    return _picked(_TAKE_ALONG_AXIS, x, indices, calls.one_axis(axis, "take_along_axis"))


def _check_target(name: str, x: Any) -> None:
    if not isinstance(x, Array):
        raise ArgumentError(f"{name}: the target is a {type(x).__name__}; give an Array")


def put(x: Array, indices: Any, values: Any, mode: str = "raise") -> None:
    """Assign to some positions in C order. Too few values are repeated.

    Args:
        mode: For a position out of range: "raise", "wrap" or "clip".

    Example:
        x = emc.zeros((2, 2), int)
        emc.put(x, [0, 3], [7, 8])
        x  # [[7, 0], [0, 8]]
    """
    _check_target("put", x)
    places = _limited("put", mode, _positions("put", indices), x.size)
    x.flat[places.reshape(-1)] = values


def putmask(x: Array, /, mask: Any, values: Any) -> None:
    """Assign where a mask holds, from the same positions of `values` repeated to the size of `x`.

    Example:
        x = emc.zeros(3, int)
        emc.putmask(x, [True, False, True], [7, 8])
        x  # [7, 0, 7]
    """
    _check_target("putmask", x)
    chosen = asarray(mask, device=x.device).astype(bool, copy=False).reshape(x.shape)
    given = asarray(values, None if hasattr(values, "dtype") else x.dtype, x.device)
    if given.size:
        copyto(x, resize(given, x.shape), where=chosen)


def copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Assign to a whole array, or where a mask holds, casting by one of NumPy's rules.

    Example:
        x = emc.zeros(2, int)
        emc.copyto(x, [1.5, 2.5], "unsafe", [False, True])
        x  # [0, 2]
    """
    _check_target("copyto", dst)
    if type(src) not in (bool, int, float, complex) or casting == "unsafe":
        src = asarray(unrounded(src), device=dst.device)
        check_cast(src.dtype, dst.dtype, "copyto", casting)
        src = src.astype(dst.dtype, copy=False)
    else:
        check_cast(promote(dst.dtype, type(src)), dst.dtype, "copyto", casting)
    if where is True:
        dst[...] = src
    else:
        dispatch(calls.applying(op.WHERE), (where, src, dst), dst)


def put_along_axis(x: Array, indices: Any, values: Any, axis: int | None) -> None:
    """Assign to the elements that `take_along_axis` gives. If an index repeats, the last wins.

    Example:
        x = emc.zeros((2, 2), int)
        emc.put_along_axis(x, [[1], [0]], 7, axis=1)
        x  # [[0, 7], [7, 0]]
    """
    _check_target("put_along_axis", x)
    if axis is None:
        x, axis = x.reshape(-1, copy=False), 0
    axis = checked_axis(axis, x.ndim, "put_along_axis")
    indices = indices if isinstance(indices, Array) else host_array(indices)
    if indices.ndim != x.ndim or (indices.dtype.kind not in "iu" and indices.size):
        raise ArgumentError(
            f"put_along_axis: indices are {indices.dtype} of shape {indices.shape}; "
            f"give integers with {x.ndim} axes"
        )
    key = [
        indices
        if own == axis
        else arange(length, device=x.device)[(..., *[None] * (x.ndim - 1 - own))]
        for own, length in enumerate(x.shape)
    ]
    x[tuple(key)] = values


def delete(x: Any, /, obj: Any, axis: int | None = None) -> Array:
    """`x` without the positions along an axis that `obj` indexes. It waits for their count.

    Example:
        emc.delete([5, 6, 7], [0, -1])  # [6]
    """
    x = asarray(x).reshape(-1) if axis is None else asarray(x)
    axis = checked_axis(axis or 0, x.ndim, "delete")
    is_kept = ones(x.shape[axis], bool, x.device)
    is_kept[obj,] = False
    return take(x, flatnonzero(is_kept), axis)


def insert(x: Any, /, obj: Any, values: Any, axis: int | None = None) -> Array:
    """`x` with values before some positions along an axis. Positions on the device are read.

    Args:
        obj: A position, several, or a slice.
        values: They get the dtype of `x`. Any count of them may go before a single position.

    Example:
        emc.insert([5, 6, 7], [0, 2], [1, 2])  # [1, 5, 6, 2, 7]
    """
    x = asarray(x).reshape(-1) if axis is None else asarray(x)
    axis = checked_axis(axis or 0, x.ndim, "insert")
    length = x.shape[axis]
    given = np.arange(*obj.indices(length)) if isinstance(obj, slice) else obj
    places = host_array(_positions("insert", given)).astype(LONG)
    if places.ndim > 1 or ((places < -length) | (places > length)).any():
        raise BoundsError(f"insert: give a vector of positions from {-length} to {length}")
    places[places < 0] += length
    given_dtype = (
        x.dtype if is_python_data(values) else None
    )  # An integer that is too large raises.
    new = array(values, given_dtype, copy=None, device=x.device).astype(x.dtype, copy=False)
    new = new[(*[None] * (x.ndim - new.ndim), ...)]
    if not places.ndim:  # Then the values' first axis counts them.
        new = moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = new._broadcast((*x.shape[:axis], count, *x.shape[axis + 1 :]))
    if places.size == 1:
        before, after = split(x, [places.item()], axis)
        return concat([before, new, after], axis)
    # A stable sort puts each value before the element that has its position.
    keys = concat([constant(places, x.device), arange(length, device=x.device)])
    return take(concat([new, x], axis), keys.argsort(), axis)


def compress(condition: Any, x: Any, /, axis: int | None = None) -> Array:
    """The positions along an axis at which a vector is not zero. It waits for their count.

    Example:
        emc.compress([False, True], [[1, 2], [3, 4]], axis=1)  # [[2], [4]]
    """
    condition, x = together(condition, x)
    if condition.ndim != 1:
        raise ArgumentError(f"compress: the condition has shape {condition.shape}; give a vector")
    return take(x, flatnonzero(condition), axis)


def extract(condition: Any, x: Any, /) -> Array:
    """The elements at which a condition is not zero, both in C order. It waits for their count.

    Example:
        emc.extract([[0, 1], [1, 0]], [[1, 2], [3, 4]])  # [2, 3]
    """
    condition, x = together(condition, x)
    return take(x, flatnonzero(condition))


def _limited(name: str, mode: Any, places: Any, length: int) -> Any:
    """Positions that are wrapped or clipped into a length, or for "raise" left as they are."""
    if not isinstance(mode, str) or mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"{name}: mode is {mode!r}; use raise, wrap or clip")
    if mode == "raise" or not length:
        return places
    places = places.astype(LONG, copy=False)  # A narrower dtype may not hold the length.
    return places % length if mode == "wrap" else places.clip(0, length - 1)


def _checked(name: str, length: int, places: Node) -> Node:
    return cast(indexing.checked_positions(name, places, length), LONG)


_CHECKED = Function("positions", _checked)


def _inside(name: str, mode: Any, places: Array, length: int) -> Array:
    """A position that `mode` leaves negative or too large raises at the next wait or read."""
    places = places.astype(LONG) if places.dtype.kind == "b" else _positions(name, places)
    return dispatch((_CHECKED, name, length), (_limited(name, mode, places, length),))


def choose(indices: Any, choices: Any, /, *, mode: str = "raise") -> Array:
    """For each element, that of the choice whose number `indices` has. They all broadcast.

    Args:
        mode: For a number out of range: "raise", "wrap" or "clip".

    Example:
        emc.choose([1, 0], [[1, 2], [3, 4]])  # [3, 2]
    """
    if isinstance(choices, Array):
        indices, choices = together(indices, choices)
    else:
        device = next((x.device for x in (indices, *choices) if isinstance(x, Array)), None)
        given = [x if is_number(x) else asarray(x, device=device) for x in choices]
        dtype, indices = result_type(*given), asarray(indices, device=device)
        choices = stack(broadcast_arrays(*[asarray(x, dtype, device) for x in given]))
    if not choices.ndim:
        raise ArgumentError("choose: give a sequence of choices")
    numbers = _inside("choose", mode, indices, len(choices))
    numbers, choices = broadcast_arrays(numbers[..., None], moveaxis(choices, 0, -1))
    return take_along_axis(choices, numbers[..., :1])[..., 0]


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """Coordinates, one array for each axis of a shape, as positions in C order or Fortran's.

    Args:
        mode: For a coordinate out of range: "raise", "wrap" or "clip", or one for each axis.

    Example:
        emc.ravel_multi_index([[0, 1], [1, 2]], (2, 3))  # [1, 5]
    """
    name, lengths = "ravel_multi_index", checked_shape(dims)
    modes = mode if isinstance(mode, tuple | list) else [mode] * len(lengths)
    coordinates = together(*multi_index)
    if not 0 < len(lengths) == len(coordinates) == len(modes) or math.prod(lengths) >> 63:
        raise ArgumentError(f"{name}: {len(coordinates)} coordinates do not suit shape {lengths}")
    axes, flat = (
        list(zip(modes, coordinates, lengths, strict=True)),
        zeros((), LONG, coordinates[0].device),
    )
    for own_mode, places, length in axes[::-1] if calls.is_fortran(order, name, False) else axes:
        flat = flat * length + _inside(name, own_mode, places, length)
    return flat


def _unraveled(shape: Shape, is_checked: bool, flat: Node) -> tuple[Node, ...]:
    if is_checked:
        flat = indexing.checked_positions("unravel_index", flat, math.prod(shape))
    axes = zip(shape, c_strides(shape, 1), strict=True)
    return tuple([cast(flat // max(step, 1) % max(length, 1), LONG) for length, step in axes])


_UNRAVEL = Function("unravel_index", _unraveled)


def _coordinates(shape: Shape, is_checked: bool, flat: Any) -> tuple[Array, ...]:
    found: Any = dispatch((_UNRAVEL, shape, is_checked), (flat,))
    return found if len(shape) > 1 else (found,)


def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    """Positions in C order as coordinates, one array for each axis of a shape.

    Example:
        emc.unravel_index([1, 5], (2, 3))[1]  # [1, 2]
    """
    lengths = checked_shape(shape)
    return _coordinates(lengths, True, indices) if lengths else ()


def flatnonzero(x: Any, /) -> Array:
    """The positions in C order of the elements that are not zero. It waits for their count.

    Example:
        emc.flatnonzero([[0, 5], [7, 0]])  # [1, 2]
    """
    found: Array = flat_positions("nonzero", asarray(x))
    return found


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """The coordinates of the elements that are not zero, one array for each axis. It waits
    for their count.

    Example:
        emc.nonzero([[0, 5], [7, 0]])[1]  # [1, 0]
    """
    x = asarray(x)
    if not x.shape:
        raise ArgumentError("nonzero: an array of no dimensions has no coordinates")
    if x.ndim == 1:
        return (flatnonzero(x),)
    return _coordinates(x.shape, False, flat_positions("nonzero", x, INT))


def argwhere(x: Any, /) -> Array:
    """The coordinates of the elements that are not zero, a row for each. It waits for their count.

    Example:
        emc.argwhere([[0, 5], [7, 0]])  # [[0, 1], [1, 0]]
    """
    x = asarray(x)
    return stack(nonzero(x), axis=1) if x.shape else flatnonzero(x)[:, None][:, :0]
