"""Pooling, as reductions over windows. Its arguments are PyTorch's."""

import math
from typing import Any

import numpy as np

from ..arrays import reductions
from ..arrays.array import Array, wrap
from ..arrays.creation import on_one_device
from ..arrays.fusion import fuse
from ..errors import ArgumentError
from ..ops import graph
from ..runtime import host
from ..runtime.geometry import whole_number
from ..runtime.view import View
from .windows import Axis, check_image, checked_pair, checked_windows, windows_of


def _pooled(
    operation: str, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Array, list[Axis]]:
    (x,) = on_one_device(operation, [x])
    check_image(operation, x)
    graph.check_numeric(operation, x.dtype)
    size = checked_pair(operation, "kernel_size", size, 1)
    axes = checked_windows(
        operation, x, size, size if stride is None else stride, padding, dilation, ceil_mode
    )
    if any(2 * axis.before > axis.size for axis in axes):
        raise ArgumentError(f"{operation}: padding {padding!r} is over half of kernel_size {size}")
    return x, axes


def max_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Array:
    """The largest value of each window. `stride` is the window's size by default."""
    x, axes = _pooled("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode)
    lowest = (
        -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min if x.dtype.kind == "i" else 0
    )
    return reductions.max(wrap(windows_of(x, axes, lowest)), (-2, -1))


def avg_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window. `stride` is the window's size by default."""
    x, axes = _pooled("avg_pool2d", x, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None and not whole_number(divisor_override):
        raise ArgumentError(f"avg_pool2d: divisor_override is {divisor_override!r}; give a count")
    counts = []
    for axis in axes:
        starts = np.arange(axis.windows) * axis.stride - axis.before
        margin = axis.before if count_include_pad else 0
        counts.append(
            np.minimum(starts + axis.size, axis.length + margin) - np.maximum(starts, -margin)
        )
    divisors = np.outer(*counts).astype(np.float32)
    divisor: Any = float(divisor_override or divisors[0, 0])
    if divisor_override is None and (divisors != divisor).any():
        divisor = wrap(View.new(x._view.engine, divisors.shape, divisors.dtype))
        host.freeze(divisor._view, host.bytes_of(divisors))
    wide = x.dtype if x.dtype == np.float64 else graph.FLOAT
    sums = reductions.sum(wrap(windows_of(x, axes, 0)), (-2, -1), dtype=wide)
    return _divided(sums, divisor, x.dtype if x.dtype.kind == "f" else wide)


@fuse
def _divided(sums: Array, divisor: Any, dtype: Any) -> Array:
    return (sums / divisor).astype(dtype)
