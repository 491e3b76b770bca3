"""Transposed convolution, as an ordinary one for each place within a stride.

The results at one such place use only an evenly spaced subset of a filter's taps, so no zeros have
to be put between the inputs and multiplied.
"""

import itertools
import math
from typing import NamedTuple

from ...core.geometry import ceildiv, checked_shape
from ...core.promotion import check_real, promote
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Node, cast, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.planner import Operand, Planner
from ..index import indexing
from .convolution import convolved, weight_error
from .sliding import Axis, Sides, as_row, check_image, checked_sides

_NAME = "conv_transpose2d"


class _Phase(NamedTuple):
    """Along one axis: some results, the taps that reach them from last to first, and the inputs."""

    results: slice
    taps: slice
    windows: Axis


class TransposedAxis(NamedTuple):
    length: int
    size: int
    stride: int
    padding: int
    extra: int
    dilation: int

    @property
    def results(self) -> int:
        span = (self.length - 1) * self.stride + self.dilation * (self.size - 1) + 1
        return span - 2 * self.padding + self.extra

    def phases(self) -> list[_Phase]:
        """Input `i` and tap `k` add to the result at `i * stride + k * dilation - padding`."""
        found = []
        for first in range(min(self.stride, self.results)):
            reaches = [first + self.padding - k * self.dilation for k in range(self.size)]
            if taps := [k for k, reach in enumerate(reaches) if not reach % self.stride]:
                step = self.stride // math.gcd(self.stride, self.dilation)
                low, high = (reaches[k] // self.stride for k in (taps[-1], taps[0]))
                stop = high + ceildiv(self.results - first, self.stride)
                places = slice(first, None, self.stride), slice(taps[-1], None, -step)
                spacing = step * self.dilation // self.stride
                windows = Axis(self.length, len(taps), 1, spacing, -low, stop - self.length)
                found.append(_Phase(*places, windows))
        return found


class ConvolveTransposed(Routine):
    """A transposed convolution, as one ordinary convolution for each phase of the strides."""

    axes: list[TransposedAxis]
    groups: int

    def plan(
        self, plan: Planner, result: Operand, x: Operand, taps: Operand, *bias: Operand
    ) -> None:
        target, phases = plan.target, [axis.phases() for axis in self.axes]
        pairs = zip(self.axes, phases, strict=True)
        if any(len(own) < min(axis.stride, axis.results) for axis, own in pairs):
            # No tap reaches some results, so they are only the bias.
            level = nodes.as_node(target, _NAME, 0, result.dtype)
            level = leaf(target, bias[0].index((..., None, None))) if bias else level
            evaluate_into(plan, cast(level, result.dtype), result)
        for pair in itertools.product(*phases):
            operands = x, taps.index((..., *[p.taps for p in pair])), *bias
            windows = [p.windows for p in pair]
            node = convolved(_NAME, windows, self.groups, *[leaf(target, o) for o in operands])
            evaluate_into(plan, node, result.index((..., *[p.results for p in pair])))


def transposed_convolution(
    rank: int,
    stride: Sides,
    padding: Sides,
    extra: Sides,
    groups: int,
    dilation: Sides,
    x: Node,
    *others: Node,
) -> Node:
    name, x, (weight, *bias) = f"conv_transpose{rank}d", nodes.layer_input(x, *others), others
    check_image(name, x.shape, rank)
    channels = x.shape[-1 - rank]
    has_taps = len(weight.shape) == rank + 2 and 0 not in weight.shape[2:]
    if not has_taps or weight.shape[0] != channels or channels % groups:
        raise weight_error(name, groups, x, weight)
    outputs, dtypes = weight.shape[1] * groups, [each.dtype for each in (x, *others)]
    if bias and bias[0].shape != (outputs,):
        raise ArgumentError(f"{name}: bias has shape {bias[0].shape}, for {outputs} channels")
    check_real(name, *dtypes)
    options = {"stride": stride, "padding": padding, "output_padding": extra, "dilation": dilation}
    sides = [checked_sides(name, n, v, int("padding" not in n), rank) for n, v in options.items()]
    fields = zip(x.shape[-rank:], weight.shape[2:], *sides, strict=True)
    axes = [TransposedAxis(*each) for each in fields]
    if any(axis.extra >= max(axis.stride, axis.dilation) for axis in axes):
        raise ArgumentError(f"{name}: output_padding {extra} must be under stride or dilation")
    if any(axis.results < 1 or not axis.length for axis in axes):
        raise ArgumentError(f"{name}: x of shape {x.shape} with padding {padding} gives nothing")
    if rank == 2:
        return spread_over_windows(axes, groups, x, weight, *bias)
    axes.insert(0, TransposedAxis(1, 1, 1, 0, 0, 1))
    found = spread_over_windows(axes, groups, as_row(x), as_row(weight), *bias)
    return views.indexed(found, (..., 0, slice(None)))


@composite
def spread_over_windows(
    axes: list[TransposedAxis], groups: int, x: Node, weight: Node, *bias: Node
) -> Node:
    channels, outputs = x.shape[-3], weight.shape[1] * groups
    shape = checked_shape((*x.shape[:-3], outputs, *[axis.results for axis in axes]))

    filters = indexing.reshape((groups, channels // groups, *weight.shape[1:]), True, weight)
    filters = views.moved(filters, 1, 2)
    filters = indexing.reshape((outputs, channels // groups, *weight.shape[2:]), True, filters)
    dtype = promote(*[each.dtype for each in (x, weight, *bias)])
    return nodes.routine(
        ConvolveTransposed(axes, groups), x, filters, *bias, shape=shape, dtype=dtype
    )
