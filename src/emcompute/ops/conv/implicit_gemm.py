"""Convolution as a matrix product of the filters with windows that are never unrolled in memory.

A column of `b` is one window, and K goes over its channels, rows and columns. Tensor cores would
wait for loads of single elements, so for them the channels come last, in memory and in K.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ...core.geometry import Region, Shape, c_strides, reshaped_strides, round_up
from ...core.promotion import UINT
from ...graph import nodes
from ...plans.access import Arguments
from ...plans.accessors import Accessor, Space
from ...plans.copying import copy, copy_accessors
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..index.indexing import gather
from ..matmul.launches import ProductPlanner
from ..matmul.operands import Side
from ..matmul.tensor_core_operands import HALVES
from ..matmul.tiling import FOR_WINDOWS, most_k
from .sliding import CHANNEL, IMAGE, ROW, TAP_ROW, Axis, bind_image, moved
from .window_operands import Unrolled


@dataclass(frozen=True)
class ImplicitProduct(ProductPlanner):
    """A product over a stencil's space, whose `b` is an `image_accessor`."""

    axes: Sequence[Axis]
    has_channels_last: bool

    ranks, candidates = (3, 3), FOR_WINDOWS

    @property
    def _on_tensor_cores(self) -> bool:
        return self.has_channels_last

    def _at(self, origin: Shape) -> Self:
        return replace(self, axes=moved(self.axes, origin))

    def _copies(self, space: Space) -> list[Region]:
        if self.has_channels_last:
            return []
        shape, itemsize = space.shape, space.accessors[-2].itemsize
        lengths = (*shape[:IMAGE], *shape[CHANNEL:-1], round_up(shape[-1], self._pack))
        strides = c_strides(lengths, itemsize)
        return [Region(0, (*strides[:IMAGE], 0, 0, 0, *strides[IMAGE:]), self._pack * itemsize)]

    def _sides(self, space: Space, shape: Shape, arguments: Arguments) -> tuple[Side, Side]:
        filters, image = space.accessors[-2:]
        is_padded = bind_image(arguments, "b", image, space.shape, self.axes)
        arguments.words("b_windows", space.shape[ROW:CHANNEL])
        arguments.words("b_slide", [axis.stride for axis in self.axes])
        arguments.words("b_dilation", [axis.dilation for axis in self.axes])
        windows = Unrolled(image.dtype, self.loaders[1].formula, space.shape[TAP_ROW:], is_padded)
        if self.has_channels_last:
            arguments.uniforms["b_channels"] = space.shape[CHANNEL]
            filters = filters._replace(strides=(*filters.strides[:IMAGE], 0, filters.itemsize))
        else:
            filters = self._as_matrix(filters, space.shape)
        return self._packed(0, filters, shape, arguments), windows

    def _as_matrix(self, filters: Accessor, shape: Shape) -> Accessor:
        """The filters over the axes (groups, outputs, n, K), copied if their taps do not merge."""
        taps = Region(0, filters.strides[CHANNEL:], filters.itemsize)
        merged = reshaped_strides(shape[CHANNEL:], taps, (math.prod(shape[CHANNEL:]),))
        if merged is not None:
            return filters._replace(strides=(*filters.strides[:IMAGE], 0, *merged))
        own = (*shape[:IMAGE], 1, 1, 1, *shape[CHANNEL:])
        dense = Accessor.on(self.plan.new(own, filters.dtype))
        copy_accessors(self.plan, Space(own, [dense, filters]))
        return self._as_matrix(dense, shape)


def fits_channels_last(target: Target, x: Operand, weight: Operand, axes: Sequence[Axis]) -> bool:
    """Whether the copies fit a binding each, so that no launch has to cut K."""
    channels, taps = round_up(weight.shape[1], HALVES), math.prod(weight.shape[2:])
    pixels = math.prod(x.shape[:-3]) * math.prod([a.length + sum(a.widths) for a in axes])
    most = max(pixels * (x.shape[-3] // weight.shape[1]), weight.shape[0] * taps)
    room = min(target.reach, target.largest_buffer)
    return most * channels * x.dtype.itemsize <= room and channels * taps <= most_k(target)


def with_channels_last(plan: Planner, x: Operand, groups: int) -> Operand:
    """A copy of (..., channels, rows, columns) in which a pixel's channels are neighbours. Each
    group's channels are padded with zeros to whole packs."""
    *outer, channels, height, width = x.shape
    *steps, step, down, across = x.strides
    own, padded = channels // groups, round_up(channels // groups, HALVES)
    shape = (*outer, height, width, groups, own)
    source = x.derive(shape, (*steps, down, across, step * own, step))
    copied = plan.new((*source.shape[:-1], padded), x.dtype)
    if padded == own:
        copy(plan, copied, source)
    else:
        rows = nodes.counter(plan.target, (padded, 1), (1, 0), UINT)
        gather(plan, "copy", copied, source, len(source.shape) - 1, rows)
    *steps, down, across, _, step = copied.strides
    return copied.derive((*outer, groups * padded, height, width), (*steps, step, down, across))
