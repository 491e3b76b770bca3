"""Convolution, as a matmul on unrolled windows."""

import math
from typing import Any

from ..errors import ArgumentError
from ..memory.geometry import c_strides, integers
from ..plans.planner import Operand, Planner
from ..plans.splitter import fitting_tile, tiles
from ..wgsl.types import round_up
from . import graph, indexing, products, views
from .copying import copy
from .graph import Node, cast, leaf
from .matmul_kernel import PACK
from .promotion import check_real, promote
from .schedule import evaluate, evaluate_into
from .sliding import check_image, checked_windows, windows_of

#: The most bytes of unrolled windows that a convolution holds at once.
_SCRATCH_BYTES = 256 << 20


def _check(name: str, rank: int, groups: int, x: Node, weight: Node, *bias: Node) -> None:
    """`rank` counts the axes that windows slide along."""
    if (
        len(weight.shape) != rank + 2
        or weight.shape[1] * groups != x.shape[-1 - rank]
        or weight.shape[0] % groups
        or 0 in weight.shape[2:]
    ):
        raise ArgumentError(
            f"{name}: weight of shape {weight.shape} does not suit the channels of x, "
            f"of shape {x.shape}, in {groups} group(s)"
        )
    if bias and bias[0].shape != weight.shape[:1]:
        raise ArgumentError(
            f"{name}: bias has shape {bias[0].shape}, but weight has {weight.shape}"
        )
    check_real(name, *[node.dtype for node in (x, weight, *bias)])


def convolution_1d(
    stride: Any, padding: Any, dilation: Any, groups: int, x: Node, weight: Node, *bias: Node
) -> Node:
    """As one of images that have a single row."""

    def pair(role: str, value: Any, first: int) -> Any:
        if role == "padding" and isinstance(value, str):
            return value
        found = integers(value, f"conv1d: {role}")
        if len(found) != 1 or found[0] < first:
            raise ArgumentError(f"conv1d: {role} is {value!r}; give one of {first} or more")
        return first, *found

    if len(x.shape) not in (2, 3):
        raise ArgumentError(f"conv1d: x has shape {x.shape}; give (N, C, L) or (C, L)")
    _check("conv1d", 1, groups, x, weight, *bias)
    options = pair("stride", stride, 1), pair("padding", padding, 0), pair("dilation", dilation, 1)
    x, weight = (views.with_unit_axes(n, (*n.shape[:-1], 1, n.shape[-1])) for n in (x, weight))
    result = convolution("conv1d", *options, groups, x, weight, *bias)
    return views.with_unit_axes(result, (*result.shape[:-2], result.shape[-1]))


def convolution(
    name: str, stride: Any, padding: Any, dilation: Any, groups: int, x: Node, *others: Node
) -> Node:
    weight, *bias = others
    check_image(name, x.shape)
    _check(name, 2, groups, x, *others)
    if len(x.shape) == 3:
        images = views.with_unit_axes(x, (1, *x.shape))
        result = convolution(name, stride, padding, dilation, groups, images, *others)
        return views.with_unit_axes(result, result.shape[1:])
    dtype, outputs = promote(*[node.dtype for node in (x, *others)]), weight.shape[0]
    axes = checked_windows(name, x.shape, weight.shape[2:], stride, padding, dilation)
    rows = (groups, outputs // groups, math.prod(weight.shape[1:]))
    filters = cast(indexing.reshape(rows, True, weight), dtype)
    shape = (x.shape[0], outputs, axes[0].windows, axes[1].windows)
    return graph.call(_plan, windows_of(x, axes, 0), filters, *bias, shape=shape, dtype=dtype)


def _plan(
    plan: Planner, result: Operand, windows: Operand, filters: Operand, *bias: Operand
) -> None:
    """Windows are unrolled into a matrix for a few images, or a few rows of one, at a time."""
    target, (groups, _, k_length) = plan.target, filters.shape
    images, outputs, height, width = result.shape
    scratch = min(_SCRATCH_BYTES, target.largest_buffer // 2, (target.memory_limit or 1 << 62) // 8)
    row_bytes = max(groups * k_length, outputs) * width * max(windows.dtype.itemsize, 4)
    tile = fitting_tile((images, height), [], 0, max(1, scratch // row_bytes))
    for (n, y), (count, rows) in tiles((images, height), tile):
        key = (slice(n, n + count), slice(None), slice(y, y + rows))
        _convolve(plan, result.index(key), windows.index(key), filters, bias)


def _convolve(
    plan: Planner, result: Operand, windows: Operand, filters: Operand, bias: tuple[Operand, ...]
) -> None:
    target, source, (groups, _, k_length) = (
        plan.target,
        windows.permute((1, 4, 5, 0, 2, 3)),
        filters.shape,
    )
    columns = math.prod(source.shape[3:])
    matrix = plan.new((groups, k_length, round_up(columns, PACK)), source.dtype).narrow(
        2, 0, columns
    )
    strides = c_strides(source.shape[:3], matrix.strides[1])
    strides += c_strides(source.shape[3:], source.dtype.itemsize)
    copy(plan, matrix.derive(source.shape, strides), source)
    (product,) = evaluate(plan, [products.matmul(leaf(target, filters), leaf(target, matrix))])
    by_output = product.as_shape((result.shape[1], result.shape[0], *result.shape[2:]))
    node = leaf(target, by_output.permute((1, 0, 2, 3)))
    for each in bias:
        node = node + leaf(target, each.index((..., None, None)))
    evaluate_into(plan, cast(node, result.dtype), result)
