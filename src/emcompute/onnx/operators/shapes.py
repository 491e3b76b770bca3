"""Operators that measure, view, join and split tensors."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from ...core.geometry import ceildiv
from ..graphs import OnnxNode
from ..values import along, checked_axis, emc, fits_host, space
from .table import Either, Ints, Single, Tensor, operator

#: Exporters write these for the end of an axis, in either direction.
_NO_END = (1 << 31) - 1, (1 << 63) - 1


@operator("Identity", keeps=False)
def _identity(x: Any) -> Any:
    return x


@operator("Shape", keeps=False)
def _shape(x: Any, start: int = 0, end: int | None = None) -> Any:
    return np.array(x.shape[start:end], np.int64)


@operator("Size", keeps=False)
def _size(x: Any) -> Any:
    return np.int64(x.size)


@operator("Reshape")
def _reshape(x: Either, shape: Ints, allowzero: int = 0) -> Any:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@operator("Flatten")
def _flatten(x: Either, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def _squeeze(x: Either, axes: Ints = None) -> Any:
    return x.squeeze(None if axes is None else tuple(axes))


@operator("Unsqueeze")
def _unsqueeze(x: Either, axes: Ints) -> Any:
    return space(x).expand_dims(x, tuple(axes))


@operator("Transpose")
def _transpose(x: Either, perm: Any = None) -> Any:
    return space(x).transpose(x, perm)


@operator("Expand")
def _expand(x: Either, shape: Ints, *, run: Any) -> Any:
    whole = np.broadcast_shapes(x.shape, shape)
    x = x if fits_host(math.prod(whole), x.dtype) else run.on_device(x)
    return space(x).broadcast_to(x, whole)


@operator("Tile")
def _tile(x: Either, repeats: Ints, *, run: Any) -> Any:
    x = x if fits_host(x.size * math.prod(repeats), x.dtype) else run.on_device(x)
    return space(x).tile(x, repeats)


@operator("Concat")
def _concat(*parts: Either, axis: int) -> Any:
    """Exporters join empty vectors to tensors of any rank."""
    kept = [each for each in parts if each.shape != (0,)] or parts
    return kept[0] if len(kept) == 1 else space(*kept).concat(kept, axis=axis)


def split_at(x: Any, lengths: list[int], axis: int) -> list[Any]:
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise ValueError(f"the lengths {lengths} do not make up axis {axis}")
    ends = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [along(x, axis, slice(*each)) for each in ends]


@operator("Split")
def _split(
    x: Either, split: Ints = None, axis: int = 0, num_outputs: int = 0, *, node: OnnxNode
) -> Any:
    if not split:
        count, length = num_outputs or len(node.outputs), x.shape[axis]
        each = ceildiv(length, count)
        split = [max(0, min(each, length - each * n)) for n in range(count)]
    return tuple(split_at(x, split, axis))


@operator("Slice")
def _slice(x: Either, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Any:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, Python takes nothing and ONNX that one.
        stop = None if end in _NO_END else end
        x = along(x, axis, slice(max(start, -x.shape[axis]), stop, step))
    return x


@operator("Pad")
def _pad(
    x: Either,
    pads: Ints,
    value: Single = None,
    axes: Ints = None,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    *,
    run: Any,
) -> Any:
    count = len(pads) // 2
    ends = zip(axes or range(x.ndim), pads[:count], pads[count:], strict=True)
    widths = {checked_axis(axis, x.ndim): (before, after) for axis, before, after in ends}
    size = math.prod([n + sum(widths.get(axis, ())) for axis, n in enumerate(x.shape)])
    return padded(x if fits_host(size, x.dtype) else run.on_device(x), widths, mode, value or 0)


def padded(x: Any, widths: dict[int, tuple[int, int]], mode: str, value: Any) -> Any:
    """`widths` are by axis. Negative ones cut, and may reach into the other end's padding."""
    added = [(0, 0)] * x.ndim
    for axis, (before, after) in widths.items():
        if (length := before + x.shape[axis] + after) < 0:
            raise ValueError(f"the pads {before} and {after} are too small for axis {axis}")
        x = along(x, axis, slice(max(-before, 0), max(x.shape[axis] + min(after, 0), 0)))
        first = min(max(before, 0), length)
        added[axis] = first, length - first - x.shape[axis]
    options = {"constant_values": value} if mode == "constant" else {}
    return space(x).pad(x, added, mode, **options) if any(map(any, added)) else x


@operator("Trilu")
def _trilu(x: Tensor, k: Single = None, upper: int = 1) -> Any:
    return (emc.triu if upper else emc.tril)(x, k=k or 0)


@operator("DepthToSpace")
def _depth_to_space(x: Tensor, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        x = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth")
def _space_to_depth(x: Tensor, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return (
        x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b * b, h // b, w // b)
    )


@operator("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0) -> Any:
    batch_axis, time_axis = checked_axis(batch_axis, 2), checked_axis(time_axis, 2)
    return reversed_sequences(x.swapaxes(0, time_axis), lengths).swapaxes(0, time_axis)


def reversed_sequences(x: Any, lengths: Any) -> Any:
    """The first `lengths[b]` steps of each `x[:, b]` backwards."""
    steps = emc.arange(len(x), device=x.device)[:, None]
    places = emc.where(steps < lengths, lengths - 1 - steps, steps)
    return x[places, emc.arange(x.shape[1], device=x.device)]
