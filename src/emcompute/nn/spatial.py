"""Convolution and pooling, on NCHW arrays and with PyTorch's arguments."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..array import reductions
from ..array.array import Array, wrap
from ..array.creation import on_one_device
from ..array.fusion import fuse
from ..array.manipulation import pad
from ..errors import ArgumentError
from ..ops import graph
from ..ops.elementwise import evaluate_into
from ..ops.matmul import matmul, padded_rows
from ..ops.memo import memoized
from ..runtime import host
from ..runtime.copying import contiguous, copy
from ..runtime.geometry import Shape, c_strides, integers, whole_number
from ..runtime.view import View

#: The most bytes of unrolled windows that a convolution holds at once.
_SCRATCH_BYTES = 256 << 20


def _pair(operation: str, name: str, value: Any, least: int) -> Shape:
    pair = integers(value, f"{operation}: {name}")
    if len(pair) not in (1, 2) or min(pair) < least:
        raise ArgumentError(f"{operation}: {name} is {value!r}; give one or two of {least} or more")
    return (pair * 2)[:2]


class _Axis(NamedTuple):
    """How windows lie along the height or the width."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def windows(self) -> int:
        room = self.before + self.length + self.after - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # A last, short window counts unless it starts in the padding.
        return min(-(-room // self.stride), (self.before + self.length - 1) // self.stride) + 1

    @property
    def widths(self) -> tuple[int, int]:
        reach = (self.windows - 1) * self.stride + self.span
        return self.before, max(0, reach - self.before - self.length)


def _axes(
    operation: str,
    x: Array,
    size: Shape,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> list[_Axis]:
    strides, dilations = (
        _pair(operation, "stride", stride, 1),
        _pair(operation, "dilation", dilation, 1),
    )
    if isinstance(padding, str) and operation == "conv2d":
        if padding not in ("same", "valid") or (padding == "same" and strides != (1, 1)):
            raise ArgumentError("conv2d: padding as text is 'valid', or 'same' with a stride of 1")
        totals = [d * (n - 1) * (padding == "same") for d, n in zip(dilations, size, strict=True)]
    else:
        totals = [2 * each for each in _pair(operation, "padding", padding, 0)]
    axes = [
        _Axis(
            x.shape[i - 2],
            size[i],
            strides[i],
            dilations[i],
            totals[i] // 2,
            -(-totals[i] // 2),
            ceil_mode,
        )
        for i in range(2)
    ]
    if any(axis.windows < 1 or not axis.length for axis in axes):
        raise ArgumentError(
            f"{operation}: a window that spans {tuple(axis.span for axis in axes)} is larger than "
            f"an input of shape {x.shape} with padding {padding!r}"
        )
    return axes


def _windows(x: Array, axes: list[_Axis], value: Any) -> View:
    """A view of shape (..., rows of windows, columns, window's height, width)."""
    if any(any(axis.widths) for axis in axes):
        x = pad(x, [(0, 0)] * (x.ndim - 2) + [axis.widths for axis in axes], constant_values=value)
    (y, z), (down, across) = axes, x.strides[-2:]
    shape = (*x.shape[:-2], y.windows, z.windows, y.size, z.size)
    steps = (down * y.stride, across * z.stride, down * y.dilation, across * z.dilation)
    return x._view.derive(shape, x.strides[:-2] + steps)


def _check_image(operation: str, x: Array) -> None:
    if x.ndim not in (3, 4):
        raise ArgumentError(f"{operation}: x has shape {x.shape}; give (N, C, H, W) or (C, H, W)")


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation with `weight` of shape (outputs, channels / groups, height, width)."""
    x, weight, *added = on_one_device("conv2d", [x, weight, *([] if bias is None else [bias])])
    _check_image("conv2d", x)
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    if (whole_number(groups) or 0) < 1:
        raise ArgumentError(f"conv2d: groups is {groups!r}; give a count")
    if (
        weight.ndim != 4
        or weight.shape[1] * groups != x.shape[1]
        or len(weight) % groups
        or 0 in weight.shape[2:]
    ):
        raise ArgumentError(
            f"conv2d: weight of shape {weight.shape} does not suit the channels of x, "
            f"of shape {x.shape}, in {groups} group(s)"
        )
    if added and added[0].shape != weight.shape[:1]:
        raise ArgumentError(
            f"conv2d: bias has shape {added[0].shape}, but weight has {weight.shape}"
        )
    graph.check_numeric("conv2d", *[array.dtype for array in (x, weight, *added)])
    axes = _axes("conv2d", x, weight.shape[2:], stride, padding, dilation)
    views = [array._view for array in (x, weight, *added)]
    key = ("conv2d", *axes, groups)
    return wrap(memoized(key, views, lambda: _convolution(x, weight, added, axes, groups)))


def _convolution(
    x: Array, weight: Array, added: list[Array], axes: list[_Axis], groups: int
) -> View:
    engine, depth = x._view.engine, math.prod(weight.shape[1:])
    shape = (len(x), len(weight), axes[0].windows, axes[1].windows)
    result = View.new(engine, shape, graph.promote(*[array.dtype for array in (x, weight, *added)]))
    if not result.size:
        return result
    filters = (
        weight.astype(result.dtype, copy=False).reshape(groups, len(weight) // groups, depth)._view
    )
    windows = _windows(x, axes, 0)

    # Windows are unrolled into a matrix for a few images, or a few rows of one, at a time.
    scratch = min(
        _SCRATCH_BYTES, engine.limits["max_buffer_size"] // 2, (engine.pool.limit or 1 << 62) // 8
    )
    rows = max(
        1, scratch // (max(groups * depth, len(weight)) * shape[3] * max(x.dtype.itemsize, 4))
    )
    images = max(1, rows // shape[2])
    for n in range(0, shape[0], images):
        for y in range(0, shape[2], rows):
            key = (slice(n, n + images), slice(None), slice(y, y + rows))
            _convolve(result.index(key), windows.index(key), filters, added)
    return result


def _convolve(target: View, windows: View, filters: View, added: list[Array]) -> None:
    source = windows.permute((1, 4, 5, 0, 2, 3))
    groups, _, depth = filters.shape
    matrix = padded_rows(target.engine, (groups, depth, math.prod(source.shape[3:])), source.dtype)
    strides = c_strides(source.shape[:3], matrix.strides[1]) + c_strides(
        source.shape[3:], source.dtype.itemsize
    )
    copy(matrix.derive(source.shape, strides), source)
    product = contiguous(matmul(filters, matrix, name="conv2d"))
    shape = (target.shape[1], target.shape[0], *target.shape[2:])
    node = graph.leaf(
        product.derive(shape, c_strides(shape, product.dtype.itemsize)).permute((1, 0, 2, 3))
    )
    for bias in added:
        node = graph.apply("add", node, graph.leaf(bias._view.index((..., None, None))))
    evaluate_into([graph.cast(node, target.dtype)], [target])


def _pooled(
    operation: str, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Array, list[_Axis]]:
    (x,) = on_one_device(operation, [x])
    _check_image(operation, x)
    graph.check_numeric(operation, x.dtype)
    size = _pair(operation, "kernel_size", size, 1)
    axes = _axes(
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
    return reductions.max(wrap(_windows(x, axes, lowest)), (-2, -1))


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
        host.freeze(divisor._view, divisors.data.cast("B"))
    wide = x.dtype if x.dtype == np.float64 else graph.FLOAT
    sums = reductions.sum(wrap(_windows(x, axes, 0)), (-2, -1), dtype=wide)
    return _divided(sums, divisor, x.dtype if x.dtype.kind == "f" else wide)


@fuse
def _divided(sums: Array, divisor: Any, dtype: Any) -> Array:
    return (sums / divisor).astype(dtype)
