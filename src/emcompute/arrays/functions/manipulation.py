"""Functions that join, repeat and pad arrays."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.codegen import reducers
from ...core.geometry import Shape, ceildiv, checked_axis, checked_shape, integers
from ...core.promotion import INT
from ...errors import ArgumentError, LimitError
from ...graph import nodes
from ...graph.functions import Function
from ...graph.nodes import Node
from ...ops.index import indexing, joining
from ...ops.scan import scan
from ...ops.sort import searching
from .. import calls
from ..array import Array, dispatch
from ..conversion import host_array, item_bytes, joinable
from ..positions import refuse_to_count
from .creation import asarray, constant, together, zeros
from .shapes import moveaxis

__all__ = [
    "append",
    "apply_along_axis",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "pad",
    "repeat",
    "resize",
    "roll",
    "stack",
    "tile",
    "vstack",
]

_CONCAT = Function("concat", joining.concat, only_moves=True)
_PAD = Function("pad", joining.pad, only_moves=True)


def _parts(name: str, arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__iter__"):
        raise ArgumentError(f"{name}: arrays is {arrays!r}; give a sequence of them")
    if not (parts := list(arrays)):
        raise ArgumentError(f"{name}: there are no arrays")
    return parts


def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis, in a dtype that holds them all.

    Args:
        arrays: Arrays or host data, whose shapes differ only along `axis`.
        axis: With None they are flattened first.

    Example:
        emc.concat([[1, 2], [3]])  # [1, 2, 3]
    """
    return dispatch((_CONCAT, calls.one_axis(axis, "concat")), _parts("concat", arrays))


concatenate = concat


def append(x: Any, values: Any, axis: int | None = None) -> Array:
    """`x` and then `values`, flattened unless there is an axis.

    Example:
        emc.append([1, 2], 3)  # [1, 2, 3]
    """
    return concat([joinable(x), joinable(values)], axis)


def stack(arrays: Sequence[Any], /, axis: int = 0) -> Array:
    """Arrays of one shape, joined along a new axis.

    Example:
        emc.stack([[1, 2], [3, 4]], axis=1)  # [[1, 3], [2, 4]]
    """
    return dispatch((calls.STACK, calls.whole(axis, "stack: axis")), _parts("stack", arrays))


def vstack(arrays: Sequence[Any], /) -> Array:
    """The arrays joined along the first axis, with vectors as rows.

    Example:
        emc.vstack([[1, 2], [3, 4]])  # [[1, 2], [3, 4]]
    """
    return concat([x[(None,) * (2 - x.ndim)] for x in together(*_parts("vstack", arrays))])


def hstack(arrays: Sequence[Any], /) -> Array:
    """The arrays joined along the second axis, or vectors end to end.

    Example:
        emc.hstack([[1, 2], [3]])  # [1, 2, 3]
    """
    parts = [x[(None,) * (1 - x.ndim)] for x in together(*_parts("hstack", arrays))]
    return concat(parts, int(parts[0].ndim > 1))


def dstack(arrays: Sequence[Any], /) -> Array:
    """The arrays joined along the third axis, such as planes into an image.

    Example:
        emc.dstack([[1, 2], [3, 4]])  # [[[1, 3], [2, 4]]]
    """
    parts = [x[(None,) * (2 - x.ndim)] for x in together(*_parts("dstack", arrays))]
    return concat([x[..., None] if x.ndim == 2 else x for x in parts], 2)


def column_stack(arrays: Sequence[Any], /) -> Array:
    """The arrays joined along the second axis, with vectors as columns.

    Example:
        emc.column_stack([[1, 2], [3, 4]])  # [[1, 3], [2, 4]]
    """
    parts = together(*_parts("column_stack", arrays))
    return concat([x[(..., *[None] * (2 - x.ndim))] for x in parts], 1)


def _rolled(shifts: Shape, axes: Shape | None, x: Node) -> Node:
    whole = x if axes is not None else indexing.reshape((-1,), True, x)
    for shift, axis in zip(shifts, axes or (0,), strict=False):
        if shift:
            whole = joining.rolled(shift, axis, whole)
    return whole if axes is not None else indexing.reshape(x.shape, True, whole)


_ROLL = Function("roll", _rolled, only_moves=True)


def roll(x: Any, /, shift: Any, axis: Any = None) -> Array:
    """The elements moved further along some axes. Those that pass the end wrap around.

    Args:
        shift: One count for all the axes, or one for each.
        axis: With None, the flattened array is rolled and keeps its shape.

    Example:
        emc.roll([1, 2, 3], 1)  # [3, 1, 2]
    """
    x, shifts = asarray(x), integers(shift, "roll: shift")
    if axis is None:
        flat = (0,) if x.ndim == 1 else None
        return dispatch((_ROLL, (sum(shifts) % max(x.size, 1),), flat), (x,))
    axes = [checked_axis(each, x.ndim, "roll") for each in integers(axis, "roll: axis")]
    broadcasts = 1 in (len(shifts), len(axes))
    if len(shifts) != len(axes) and not broadcasts:
        raise ArgumentError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    totals = [0] * x.ndim
    pairs = itertools.product(shifts, axes) if broadcasts else zip(shifts, axes, strict=True)
    for count, own in pairs:
        totals[own] = (totals[own] + count) % max(x.shape[own], 1)
    return dispatch((_ROLL, tuple(totals), tuple(range(x.ndim))), (x,))


def _repeated_unevenly(axis: int, total: int, x: Node, counts: Node) -> Node:
    ends = scan.cumulative("repeat", reducers.SUM, 0, INT, False, counts)
    rows = searching.searchsorted(True, ends, nodes.counter(x.target, (total,), (1,)))
    return indexing.take(axis, False, x, rows)


_REPEAT = Function("repeat", joining.repeated, only_moves=True)
_REPEAT_UNEVENLY = Function("repeat", _repeated_unevenly, only_moves=True)


def tile(x: Any, /, reps: Any) -> Array:
    """`x` repeated as a whole. `reps` has the count for each of the last axes.

    Example:
        emc.tile([1, 2], (2, 2))  # [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    x, counts = asarray(x), integers(reps, "tile: reps")
    if min(counts, default=0) < 0:
        raise ArgumentError(f"tile: reps is {reps}; give counts")
    x = x[(None,) * (len(counts) - x.ndim)]
    return dispatch((_REPEAT, (1,) * (x.ndim - len(counts)) + counts, (1,) * x.ndim), (x,))


def resize(x: Any, /, new_shape: Any) -> Array:
    """A new array of the elements in C order, cut off or repeated to fill a shape.

    Example:
        emc.resize([1, 2, 3], (2, 2))  # [[1, 2], [3, 1]]
    """
    x, shape = asarray(x).reshape(-1), checked_shape(new_shape)
    if not x.size:
        return zeros(shape, x.dtype, x.device)
    size = math.prod(shape)
    return tile(x[:size], ceildiv(size, x.size))[:size].reshape(shape)


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Array:
    """Each element along an axis repeated.

    Args:
        repeats: One count, or one for each element. If they are on the device, this waits for them.
        axis: With None, `x` is flattened first.

    Example:
        emc.repeat([1, 2, 3], [2, 0, 1])  # [1, 1, 3]
    """
    x = together(x, repeats)[0] if isinstance(repeats, Array) else asarray(x)
    x = x.reshape(-1) if axis is None else x
    axis = checked_axis(axis or 0, x.ndim, "repeat")
    counts: Any = repeats if isinstance(repeats, Array) else host_array(repeats)
    are_whole = counts.dtype.kind in "biu" or not counts.size
    if not are_whole or counts.shape not in ((), (1,), (x.shape[axis],)):
        raise ArgumentError(
            f"repeat: repeats is {counts.dtype} of shape {counts.shape}; "
            f"give one count or {x.shape[axis]}"
        )
    if isinstance(counts, Array):
        refuse_to_count("repeat")
    total = int(counts.sum()) if counts.size else 0
    for end in (counts.min(), counts.max()) if counts.size else ():
        if not 0 <= int(end) < 1 << 31:
            raise ArgumentError(f"repeat: {int(end)} is no count that an int32 holds")
    if counts.size <= 1:
        inner = tuple([total if each == axis else 1 for each in range(x.ndim)])
        return dispatch((_REPEAT, (1,) * x.ndim, inner), (x,))
    if total >= 1 << 31:
        raise LimitError(f"repeat: {total:,} positions are more than an int32 can number")
    counts = counts if isinstance(counts, Array) else constant(counts, x.device)
    return dispatch((_REPEAT_UNEVENLY, axis, total), (x, counts))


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
    if not isinstance(mode, str) or mode not in joining.PAD_MODES:
        raise ArgumentError(
            f"pad: mode is {mode!r}; use constant, edge, reflect, symmetric or wrap"
        )
    item = item_bytes(constant_values, x.dtype, "pad") if mode == "constant" else b""
    return dispatch((_PAD, widths, mode, item), (x,))


def _widths(given: Any, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    if type(given) is int and given >= 0:
        return ((given, given),) * len(shape)
    try:
        widths, wanted = np.asarray(given), (len(shape), 2)
        pairs = widths if widths.shape == wanted else np.broadcast_to(widths, wanted)
        found = tuple(map(tuple, pairs.tolist()))
        if widths.dtype.kind in "iu" and min(map(min, found), default=0) >= 0:
            return found
    except ValueError:
        pass
    raise ArgumentError(f"pad: pad_width {given!r} does not suit shape {shape}")


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, x: Any, /, *args: Any, **options: Any
) -> Array:
    """What a function gives for each vector along an axis. It is called once for each.

    Example:
        emc.apply_along_axis(emc.sum, 1, [[1, 2], [3, 4]])  # [3, 7]
    """
    x = asarray(x)
    axis = checked_axis(axis, x.ndim, "apply_along_axis")
    rows = moveaxis(x, axis, -1)
    if 0 in (others := rows.shape[:-1]):
        raise ArgumentError(f"apply_along_axis: shape {x.shape} has no vectors along axis {axis}")
    results = (func1d(rows[place], *args, **options) for place in np.ndindex(others))
    # Each is copied at once, since the function may give the same array again.
    found = stack([asarray(each, device=x.device, copy=True) for each in results])
    found = found.reshape(*others, *found.shape[1:])
    own = range(len(others), found.ndim)
    return moveaxis(found, own, range(axis, axis + len(own)))
