"""Pooling. Its arguments are PyTorch's."""

from typing import Any

import numpy as np

from ..arrays.array import Array, dispatch
from ..arrays.calls import parameter
from ..compiler.codegen.operations import MAXIMUM, MINIMUM
from ..core.geometry import whole_number
from ..core.promotion import FLOAT, check_real
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Function
from ..graph.nodes import Node, apply, cast
from ..ops.conv import pooling
from ..ops.conv.sliding import Axis, Sides, check_image, checked_sides, checked_windows
from .keywords import takes_input


def _axes(
    operation: str, x: Node, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[Axis]:
    check_image(operation, x.shape)
    check_real(operation, x.dtype)
    size = checked_sides(operation, "kernel_size", size, 1)
    stride = size if stride is None else stride
    axes = checked_windows(operation, x.shape, size, stride, padding, dilation, ceil_mode)
    if any(2 * axis.before > axis.size for axis in axes):
        raise ArgumentError(f"{operation}: padding {padding!r} is over half of kernel_size {size}")
    return axes


def _max_pool(
    size: Sides, stride: Sides, padding: Sides, dilation: Sides, ceil: bool, x: Node
) -> Node:
    return pooling.largest(_axes("max_pool2d", x, size, stride, padding, dilation, ceil), x)


def _avg_pool(
    size: Sides,
    stride: Sides,
    padding: Sides,
    ceil: bool,
    counts_pad: bool,
    divisor: int | None,
    x: Node,
) -> Node:
    axes = _axes("avg_pool2d", x, size, stride, padding, 1, ceil)
    wide = x.dtype if x.dtype == np.float64 else FLOAT
    sums = pooling.window_sums(axes, wide, x)
    down, across = _counts(x, axes[0], 1, counts_pad), _counts(x, axes[1], 0, counts_pad)
    count = divisor or down * across
    average = sums / (cast(count, wide) if isinstance(count, Node) else float(count))
    return cast(average, x.dtype if x.dtype.kind == "f" else wide)


def _counts(x: Node, axis: Axis, later: int, counts_pad: bool) -> Any:
    """How many elements each window has along an axis. `later` is the count of axes after it."""
    margin, last = axis.before if counts_pad else 0, (axis.windows - 1) * axis.stride - axis.before
    if margin == axis.before and last + axis.size <= axis.length + margin:
        return axis.size
    starts = nodes.counter(x.target, (axis.windows, *[1] * later), (axis.stride, *[0] * later))
    starts = starts - axis.before
    ends = apply(MINIMUM, starts + axis.size, axis.length + margin)
    return ends - apply(MAXIMUM, starts, -margin)


_MAX_POOL, _AVG_POOL = Function("max_pool2d", _max_pool), Function("avg_pool2d", _avg_pool)


@takes_input
def max_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Array:
    """The largest value of each window of (N, C, H, W) or (C, H, W), as in PyTorch.

    Args:
        kernel_size, stride, padding, dilation: A count, or one for the height and one for the
            width. `stride` is the window's size by default.
        ceil_mode: Whether a last, short window counts.

    Example:
        nn.max_pool2d([[[1, 2], [4, 3]]], 2)  # [[[4]]]
    """
    call = (
        _MAX_POOL,
        parameter(kernel_size, "max_pool2d: kernel_size"),
        parameter(stride, "max_pool2d: stride"),
        parameter(padding, "max_pool2d: padding"),
        parameter(dilation, "max_pool2d: dilation"),
        bool(ceil_mode),
    )
    return dispatch(call, (x,))


@takes_input
def avg_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window of (N, C, H, W) or (C, H, W), as in PyTorch.

    Args:
        kernel_size, stride, padding: A count, or one for the height and one for the width.
            `stride` is the window's size by default.
        ceil_mode: Whether a last, short window counts.
        count_include_pad: Whether the padding's zeros count among a window's elements.
        divisor_override: What to divide by in place of that count.

    Example:
        nn.avg_pool2d([[[1, 2], [4, 3]]], 2)  # [[[2.5]]]
    """
    divisor = whole_number(divisor_override)
    if divisor_override is not None and not divisor:
        raise ArgumentError(f"avg_pool2d: divisor_override is {divisor_override!r}; give a count")
    call = (
        _AVG_POOL,
        parameter(kernel_size, "avg_pool2d: kernel_size"),
        parameter(stride, "avg_pool2d: stride"),
        parameter(padding, "avg_pool2d: padding"),
        bool(ceil_mode),
        bool(count_include_pad),
        divisor,
    )
    return dispatch(call, (x,))
