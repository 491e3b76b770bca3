"""Convolution and pooling, whose padding may differ at the two ends of an axis."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ... import nn
from ...core.geometry import ceildiv
from ...ops.conv.sliding import Axis
from ..graphs import OnnxNode
from ..values import emc, on_axis
from .reductions import extreme
from .shapes import padded
from .table import Ints, Tensor, operator

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]
_CONVOLUTIONS = {3: nn.conv1d, 4: nn.conv2d, 5: nn.conv3d}
_TRANSPOSED = {3: nn.conv_transpose1d, 4: nn.conv_transpose2d}


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def _axes(
    lengths: Sequence[int],
    sizes: Sequence[int],
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    rank, found = len(lengths), []
    pads = pads if pads and auto_pad != "VALID" else [0] * 2 * rank
    if min(pads, default=0) < 0:
        raise ValueError(f"the pads {pads} must not be negative")
    steps = strides or [1] * rank, dilations or [1] * rank
    for fields in zip(lengths, sizes, *steps, pads[:rank], pads[rank:], strict=True):
        axis = Axis(*fields)._replace(ceil_mode=bool(ceil_mode) and auto_pad in ("NOTSET", ""))
        if auto_pad.startswith("SAME"):
            reach = (ceildiv(axis.length, axis.stride) - 1) * axis.stride + axis.span
            before, after = _halves(max(reach - axis.length, 0), auto_pad)
            axis = axis._replace(before=before, after=after)
        found.append(axis)
    return found


def _each(axes: list[Axis], field: str) -> list[int]:
    return [getattr(axis, field) for axis in axes]


def _is_even(axes: list[Axis]) -> bool:
    """Whether padding both ends as the first gives the same windows."""
    return all(axis._replace(after=axis.before).windows == axis.windows for axis in axes)


def _padded(x: Any, widths: Sequence[tuple[int, int]], value: Any = 0) -> Any:
    return padded(x, dict(enumerate(widths, 2)), "constant", value)


@operator("Conv")
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes = _axes(x.shape[2:], weight.shape[2:], strides, dilations, pads, auto_pad)
    padding = _each(axes, "before")
    if not _is_even(axes):
        x, padding = _padded(x, [axis.widths for axis in axes]), [0] * len(axes)
    strides, dilations = _each(axes, "stride"), _each(axes, "dilation")
    return _CONVOLUTIONS[x.ndim](x, weight, bias, strides, padding, dilations, group)


@operator("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes, cuts = _axes(x.shape[2:], weight.shape[2:], strides, dilations, pads), []
    for n, (axis, extra) in enumerate(zip(axes, output_padding or [0] * len(axes), strict=True)):
        before, after = axis.before, axis.after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[n - len(axes)] if output_shape else axis.length * axis.stride
            spare = (axis.length - 1) * axis.stride + axis.span + extra - wanted
            before, after = _halves(spare, auto_pad) if spare > 0 else (0, spare)
        cuts.append((before, after - extra))
    strides, dilations = _each(axes, "stride"), _each(axes, "dilation")
    layer = _TRANSPOSED.get(x.ndim)
    if layer and all(0 <= a - b < n for (a, b), n in zip(cuts, strides, strict=True)):
        extras = [before - after for before, after in cuts]
        return layer(x, weight, bias, strides, [a for a, _ in cuts], extras, group, dilations)
    if layer:
        whole = layer(x, weight, None, strides, 0, 0, group, dilations)
    else:
        whole = _transposed_by_spreading(x, weight, axes, group)
    found = _padded(whole, [(-before, -after) for before, after in cuts])
    return found if bias is None else found + on_axis(bias, 1, x.ndim)


def _transposed_by_spreading(x: Any, weight: Any, axes: list[Axis], group: int) -> Any:
    """A convolution, with its weights reversed, of the inputs with zeros between them."""
    lengths = [(axis.length - 1) * axis.stride + 1 for axis in axes]
    spread = emc.zeros((*x.shape[:2], *lengths), x.dtype, x.device)
    spread[(..., *[slice(None, None, axis.stride) for axis in axes])] = x
    taps = weight.shape[2:]
    weight = weight.reshape(group, -1, weight.shape[1], *taps).swapaxes(1, 2)
    weight = emc.flip(weight.reshape(-1, weight.shape[2], *taps), tuple(range(2, x.ndim)))
    padding = [axis.span - 1 for axis in axes]
    return _CONVOLUTIONS[x.ndim](spread, weight, None, 1, padding, _each(axes, "dilation"), group)


def _windows(x: Any, axes: list[Axis], value: Any) -> Any:
    """A view of each window of a padded copy, with the window's own axes last."""
    x = _padded(x, [axis.widths for axis in axes], value)
    x = emc.sliding_window_view(x, _each(axes, "span"), tuple(range(2, x.ndim)))
    starts = [slice(0, axis.windows * axis.stride, axis.stride) for axis in axes]
    return x[(..., *starts, *[slice(None, None, axis.dilation) for axis in axes])]


def _window_sums(x: Any, axes: list[Axis]) -> Any:
    return _windows(x, axes, 0).sum(tuple(range(-len(axes), 0)))


def _suits_pool2d(axes: list[Axis]) -> bool:
    return len(axes) == 2 and all(2 * x.before == 2 * x.after <= x.size for x in axes)


def _places(x: Any, axes: list[Axis]) -> Any:
    """The position in `x` of each element of each window, or -1 in the padding."""
    places = _windows(emc.arange(x.size, device=x.device).reshape(x.shape), axes, -1)
    return places.reshape(*places.shape[: x.ndim], -1)


@operator("MaxPool")
def _max_pool(
    x: Tensor,
    kernel_shape: Any,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
    *,
    node: OnnxNode,
) -> Any:
    axes = _axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if _suits_pool2d(axes) and not node.outputs[1:]:
        size, stride, padding, dilation = (
            _each(axes, name) for name in ("size", "stride", "before", "dilation")
        )
        return nn.max_pool2d(x, size, stride, padding, dilation, axes[0].ceil_mode)
    windows = _windows(x, axes, extreme(x.dtype, False))
    largest = windows.max(tuple(range(x.ndim, windows.ndim)))
    if not node.outputs[1:]:
        return largest
    places = _places(x, axes)
    values = windows.reshape(places.shape)
    is_largest = ((values == largest[..., None]) | (values != values)) & (places >= 0)
    found = emc.take_along_axis(places, is_largest.argmax(-1, keepdims=True), -1)[..., 0]
    if storage_order:
        order = emc.arange(x.size, device=x.device).reshape(*x.shape[:2], *x.shape[:1:-1])
        found = emc.take(order.transpose(0, 1, *range(x.ndim - 1, 1, -1)), found)
    return largest, found


@operator("AveragePool", widens=True)
def _average_pool(
    x: Tensor,
    kernel_shape: Any,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes = _axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if _suits_pool2d(axes) and _each(axes, "dilation") == [1, 1]:
        size, stride, padding = (_each(axes, name) for name in ("size", "stride", "before"))
        return nn.avg_pool2d(x, size, stride, padding, axes[0].ceil_mode, bool(count_include_pad))
    # What a last window overhangs never counts, as in PyTorch and ONNX Runtime.
    counted = emc.ones((1, 1, *x.shape[2:]), x.dtype, x.device)
    own = axes
    if count_include_pad:
        counted = _padded(counted, [(axis.before, axis.after) for axis in axes], 1)
        own = [
            axis._replace(length=length, before=0, after=0)
            for axis, length in zip(axes, counted.shape[2:], strict=True)
        ]
    counts = _window_sums(counted, own)[(..., *[slice(axis.windows) for axis in axes])]
    return _window_sums(x, axes) / counts


@operator("LpPool", widens=True)
def _lp_pool(
    x: Tensor,
    kernel_shape: Any,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    p: int = 2,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes = _axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _window_sums(abs(x) ** p, axes) ** (1 / p)


@operator("GlobalAveragePool")
def _global_average_pool(x: Tensor) -> Any:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def _global_max_pool(x: Tensor) -> Any:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool", widens=True)
def _global_lp_pool(x: Tensor, p: int = 2) -> Any:
    return (abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)


@operator("MaxUnpool")
def _max_unpool(
    x: Tensor,
    places: Tensor,
    shape: Ints = None,
    *,
    kernel_shape: Any,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes = _axes(x.shape[2:], kernel_shape, strides, None, pads)
    lengths = [(a.length - 1) * a.stride + a.size - a.before - a.after for a in axes]
    found = emc.zeros(shape or (*x.shape[:2], *lengths), x.dtype, x.device)
    found.reshape(-1)[places] = x
    return found


@operator("Col2Im")
def _col2im(
    x: Tensor,
    image: Ints,
    block: Ints,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    axes, taps = _axes(image, block, strides, dilations, pads), math.prod(block)
    x = x.reshape(len(x), x.shape[1] // taps, *block, *_each(axes, "windows"))
    lengths = [axis.before + axis.length + axis.after for axis in axes]
    found = emc.zeros((*x.shape[:2], *lengths), x.dtype, x.device)
    for tap in np.ndindex(*block):
        starts = [n * axis.dilation for n, axis in zip(tap, axes, strict=True)]
        key = [
            slice(n, n + a.windows * a.stride, a.stride) for n, a in zip(starts, axes, strict=True)
        ]
        found[(..., *key)] += x[(slice(None), slice(None), *tap)]
    return _padded(found, [(-axis.before, -axis.after) for axis in axes])
