"""Convolution, as a matmul on unrolled windows. Its arguments are PyTorch's."""

import math
from typing import Any

from ..arrays.array import Array, wrap
from ..arrays.creation import on_one_device
from ..errors import ArgumentError
from ..ops import graph
from ..ops.elementwise import evaluate_into
from ..ops.matmul import matmul, padded_rows
from ..ops.memo import memoized
from ..runtime.copying import contiguous, copy
from ..runtime.geometry import c_strides, whole_number
from ..runtime.view import View
from .windows import Axis, check_image, checked_windows, windows_of

#: The most bytes of unrolled windows that a convolution holds at once.
_SCRATCH_BYTES = 256 << 20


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
    check_image("conv2d", x)
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    given, groups = groups, whole_number(groups) or 0
    if groups < 1:
        raise ArgumentError(f"conv2d: groups is {given!r}; give a count")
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
    axes = checked_windows("conv2d", x, weight.shape[2:], stride, padding, dilation)
    views = [array._view for array in (x, weight, *added)]
    key = ("conv2d", *axes, groups)
    return wrap(memoized(key, views, lambda: _convolution(x, weight, added, axes, groups)))


def _convolution(
    x: Array, weight: Array, added: list[Array], axes: list[Axis], groups: int
) -> View:
    engine, depth = x._view.engine, math.prod(weight.shape[1:])
    shape = (len(x), len(weight), axes[0].windows, axes[1].windows)
    result = View.new(engine, shape, graph.promote(*[array.dtype for array in (x, weight, *added)]))
    if not result.size:
        return result
    filters = (
        weight.astype(result.dtype, copy=False).reshape(groups, len(weight) // groups, depth)._view
    )
    windows = windows_of(x, axes, 0)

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
