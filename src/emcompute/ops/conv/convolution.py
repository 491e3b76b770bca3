"""Convolution: a matrix product that reads windows in place, or a direct kernel for thin ones."""

import functools
import math
from collections.abc import Sequence

from ...compiler.codegen import reducers
from ...core.layout import DType
from ...core.promotion import accumulator, check_real, promote
from ...errors import ArgumentError
from ...graph import views
from ...graph.derivatives import composite
from ...graph.nodes import Node, cast, layer_input
from ...graph.primitives import Surroundings
from ...plans.accessors import Accessor, Space
from ...plans.planner import Operand, Planner
from ..index import indexing, joining
from ..matmul.launches import takes_tensor_cores
from ..reduce.reductions import Axes
from .implicit_gemm import ImplicitProduct, fits_channels_last, with_channels_last
from .sliding import (
    CHANNEL,
    OUTPUT,
    Axis,
    Sides,
    Stencil,
    as_row,
    check_image,
    checked_windows,
    image_accessor,
    padded,
    windows_of,
)
from .stencil import Job, fits_stencil, loader_of, plan_stencil
from .window_operands import MOST_MASKED_TAPS

#: A group takes the direct kernel if it has at most `FEW_OUTPUTS` outputs, or `FEW_TERMS` terms in
#: each sum.
FEW_OUTPUTS, FEW_TERMS = 4, 9


def weight_error(name: str, groups: int, x: Node, weight: Node) -> ArgumentError:
    return ArgumentError(
        f"{name}: weight of shape {weight.shape} does not suit the channels of x, "
        f"of shape {x.shape}, in {groups} group(s)"
    )


def _check(name: str, rank: int, groups: int, x: Node, weight: Node, *bias: Node) -> None:
    """`rank` counts the axes that windows slide along."""
    has_taps = len(weight.shape) == rank + 2 and 0 not in weight.shape[2:]
    if not has_taps or weight.shape[1] * groups != x.shape[-1 - rank] or weight.shape[0] % groups:
        raise weight_error(name, groups, x, weight)
    if bias and bias[0].shape != weight.shape[:1]:
        raise ArgumentError(
            f"{name}: bias has shape {bias[0].shape}, but weight has {weight.shape}"
        )
    check_real(name, *[node.dtype for node in (x, weight, *bias)])


def convolution(
    rank: int, stride: Sides, padding: Sides, dilation: Sides, groups: int, x: Node, *others: Node
) -> Node:
    name, (weight, *bias) = f"conv{rank}d", others
    check_image(name, x.shape, rank)
    _check(name, rank, groups, x, *others)
    axes = checked_windows(name, x.shape, weight.shape[2:], stride, padding, dilation)
    x = layer_input(x, *others)
    if rank == 1:
        axes.insert(0, Axis(1, 1, 1, 1, 0, 0))
        found = convolved(name, axes, groups, as_row(x), as_row(weight), *bias)
        return views.indexed(found, (..., 0, slice(None)))
    if rank == 2:
        return convolved(name, axes, groups, x, *others)
    # Each plane of the result is one image, whose channels are those of all the planes it reads.
    depth, (*batch, channels, _, height, width) = axes[0], x.shape
    x = joining.zero_padded([*[(0, 0)] * (len(batch) + 1), depth.widths, (0, 0), (0, 0)], x)

    def stacked(own: Operand) -> Operand:
        *outer, channel, plane, down, across = own.strides
        steps = *outer, plane * depth.stride, channel, plane * depth.dilation, down, across
        return own.derive((*batch, depth.windows, channels, depth.size, height, width), steps)

    sides = math.prod(batch) * depth.windows, channels * depth.size, height, width
    images = indexing.reshape(sides, True, views.view(x, stacked))
    taps = weight.shape[0], weight.shape[1] * depth.size, *weight.shape[3:]
    found = convolved(name, axes[1:], groups, images, indexing.reshape(taps, True, weight), *bias)
    planes = indexing.reshape((*batch, depth.windows, *found.shape[1:]), True, found)
    return views.moved(planes, -4, -3)


def convolved(
    name: str, axes: Sequence[Axis], groups: int, x: Node, weight: Node, *bias: Node
) -> Node:
    dtype = promote(*[node.dtype for node in (x, weight, *bias)])
    sums = correlated(name, axes, groups, wide := accumulator(dtype), x, weight)
    for each in bias:
        sums = sums + cast(views.with_unit_axes(each, (*each.shape, 1, 1)), wide)
    return cast(sums, dtype)


@composite
def correlated(
    name: str, axes: Sequence[Axis], groups: int, wide: DType, x: Node, weight: Node
) -> Node:
    target, outputs = x.target, weight.shape[0]
    shape = (*x.shape[:-3], outputs, axes[0].windows, axes[1].windows)
    if not weight.size or target.dialect.emulates(wide):
        grouped = _as_reduction(name, axes, groups, x, cast(weight, wide))
        return indexing.reshape(shape, True, grouped)
    if sum(weight.shape[2:]) > MOST_MASKED_TAPS:
        x, axes = padded(x, axes, 0)
    return Node(
        target, Convolve(name, axes, (1, *shape)[-4:], groups, wide), wide, shape, x, weight
    )


def _as_reduction(name: str, axes: Sequence[Axis], groups: int, x: Node, weight: Node) -> Node:
    """A convolution as a reduction over a view, since emulated types have no vectors for tiles."""
    windows, (outputs, channels, *size) = windows_of(x, axes, 0), weight.shape
    grouped = (*x.shape[:-3], groups, 1, channels, *windows.shape[-4:])
    filters = indexing.reshape((groups, outputs // groups, channels, 1, 1, *size), True, weight)
    terms = cast(indexing.reshape(grouped, True, windows), weight.dtype) * filters
    return Axes.of(name, terms, (-5, -2, -1), False).reduce(reducers.SUM, terms)


class Convolve(Stencil):
    """A convolution of images with filters, whose sums have the dtype `wide`."""

    groups: int
    wide: DType

    def plan(self, plan: Planner, around: Surroundings, *operands: Node) -> None:
        name, axes, result = self.name, self.axes, self.shape
        outputs = result[1] // self.groups
        epilogue, finals = self.ending(around, outputs)
        x, weight = map(around.stored, operands)

        def space_of(x: Operand, weight: Operand) -> Space:
            step, *taps = weight.strides
            filters = Accessor.on(weight)._replace(strides=(step * outputs, step, 0, 0, 0, *taps))
            shape = (self.groups, outputs, result[0], *result[2:], *weight.shape[1:])
            return Space(shape, [*finals, filters, image_accessor(x, self.groups, axes)])

        widen = functools.partial(cast, dtype=self.wide)
        weights, pixels = loader_of(plan, weight, widen), loader_of(plan, x, widen)
        if _is_direct(plan, space := space_of(x, weight)):
            job = Job(name, reducers.SUM, pixels.formula, weights.formula, b"", epilogue)
            plan_stencil(plan, job, space, axes)
            return
        on_tensor_cores = takes_tensor_cores(plan.target, [weights.formula, pixels.formula])
        if is_copied := on_tensor_cores and fits_channels_last(plan.target, x, weight, axes):
            images = with_channels_last(plan, x, self.groups)
            space = space_of(images, with_channels_last(plan, weight, 1))
        ImplicitProduct(plan, name, (weights, pixels), epilogue, axes, is_copied).run(space)


def _is_direct(plan: Planner, space: Space) -> bool:
    """Whether to use the direct kernel, because a product would leave most of a tile empty. For
    few results with long sums the product is still faster, as it splits sums among threads."""
    terms, results = math.prod(space.shape[CHANNEL:]), math.prod(space.shape[:CHANNEL])
    is_thin = space.shape[OUTPUT] <= FEW_OUTPUTS or terms <= FEW_TERMS
    return is_thin and terms <= max(256, results // 256) and fits_stencil(plan.target, space)
