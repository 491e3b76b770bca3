"""The derivatives of convolution, pooling and resizing."""

import functools
import itertools
import math
from collections.abc import Sequence

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, ceildiv
from ...core.layout import DType
from ...core.promotion import INT, UINT, accumulator, promote
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, cast, leaf, where
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.planner import Operand, Planner
from ..gradients.reverse import placeholder, through
from ..gradients.shapes import spread, summed
from ..index.indexing import gathered, reshape
from ..reduce import reductions
from ..reduce.reductions import Axes
from .convolution import convolved, correlated
from .grid_sampling import GridSample
from .pooling import largest, window_sums
from .resampling import Interpolate
from .sliding import Axis, windows_of
from .transposed_convolution import TransposedAxis, spread_over_windows

_NAME = "gradient of a convolution"
#: The most windows that an element may lie in, for one thread to go through them.
_MOST_WINDOWS = 16


def _swapped(x: Node, groups: int) -> Node:
    """(images, groups x channels, ...) as (channels, groups x images, ...)."""
    images, channels, *sides = (1, *x.shape)[-4:]
    split = reshape((images, groups, channels // groups, *sides), True, x)
    turned = views.view(split, lambda own: own.permute((2, 1, 0, 3, 4)))
    return reshape((channels // groups, groups * images, *sides), True, turned)


def _for_filters(axes: Sequence[Axis], groups: int, x: Node, g: Node) -> Node:
    """The images are convolved with the cotangent, and images and channels change places. So the
    windows are read in place here too, and the long sums are split among workgroups."""
    swapped = []
    for axis in axes:
        own = Axis(axis.length, axis.windows, axis.dilation, axis.stride, axis.before, 0)
        after = (axis.size - 1) * own.stride + own.span - axis.before - axis.length
        swapped.append(own._replace(after=after))
    return _swapped(convolved(_NAME, swapped, groups, _swapped(x, groups), _swapped(g, 1)), 1)


@derivative(correlated)
def _convolution(
    g: Node, y: Node, _: str, axes: Sequence[Axis], groups: int, wide: DType, x: Node, weight: Node
) -> Cotangents:
    if not weight.size:
        return None, None
    g, turned = cast(g, promote(x.dtype, weight.dtype)), []
    for axis in axes:
        own = TransposedAxis(axis.windows, axis.size, axis.stride, axis.before, 0, axis.dilation)
        turned.append(own._replace(extra=axis.length - own.results))
    return spread_over_windows(turned, groups, g, weight), _for_filters(axes, groups, x, g)


@derivative(spread_over_windows)
def _transposed_convolution(
    g: Node, y: Node, turned: Sequence[TransposedAxis], groups: int, x: Node, weight: Node, *_: Node
) -> Cotangents:
    axes = [
        Axis(own.results, own.size, own.stride, own.dilation, own.padding, own.padding - own.extra)
        for own in turned
    ]
    for_bias = summed(g, [a for a in range(len(g.shape)) if a != len(g.shape) - 3])
    for_bias = views.with_unit_axes(for_bias, g.shape[-3:-2])
    return convolved(_NAME, axes, groups, g, weight), _for_filters(axes, groups, g, x), for_bias


# Pooling


@derivative(window_sums)
def _sums(g: Node, y: Node, axes: Sequence[Axis], wide: DType, x: Node) -> Cotangents:
    return [_unpooled(axes, x.shape, g)]


@derivative(largest)
def _largest(g: Node, y: Node, axes: Sequence[Axis], x: Node) -> Cotangents:
    """The first of equal elements gets all of the gradient, as in PyTorch."""
    windows = windows_of(x, axes, -math.inf)
    over = Axes("max_pool2d", windows.shape, tuple(range(len(windows.shape)))[-2:], False)
    return [_unpooled(axes, x.shape, g, cast(reductions.position_of_largest(windows, over), INT))]


def _unpooled(axes: Sequence[Axis], shape: Shape, g: Node, *taps: Node) -> Node:
    """Hands each window's cotangent to all its elements, or to the one that `taps` numbers."""
    counts = [ceildiv(axis.span, axis.stride) for axis in axes]
    if math.prod(counts) <= _MOST_WINDOWS and math.prod(g.shape[-2:]) * 8 <= g.target.reach:
        planes = [reshape((*x.shape[:-2], -1), True, x) for x in (g, *taps)]
        return nodes.routine(Unpool(axes), *planes, shape=shape, dtype=g.dtype)
    x = placeholder(g.target, shape, g.dtype)
    found, *_ = through(functools.partial(_pooled_by_views, axes), g, x, *taps)
    assert found is not None
    return found


def _pooled_by_views(axes: Sequence[Axis], x: Node, *taps: Node) -> Node:
    windows = windows_of(x, axes, 0)
    for tap in taps:
        numbers = nodes.counter(x.target, windows.shape[-2:], (windows.shape[-1], 1))
        windows = where(
            apply(op.EQUAL, views.with_unit_axes(tap, (*tap.shape, 1, 1)), numbers), windows, 0
        )
    return reductions.total(windows, Axes.of("sum", windows, (-2, -1), False))


class Unpool(Routine):
    """Each element gathers from the windows that it lies in, so no atomics are needed. The last
    axis of an operand has a whole plane of windows."""

    can_wait = True
    axes: Sequence[Axis]

    def plan(self, plan: Planner, result: Operand, g: Operand, *taps: Operand) -> None:
        rank, whole, terms = len(result.shape), leaf(plan.target, result), []
        sides = [
            _windows_at(axis, nodes.position(whole, a))
            for axis, a in zip(self.axes, (-2, -1), strict=True)
        ]
        for (row, down, is_in_row), (column, across, is_in_column) in itertools.product(*sides):
            window, is_in = (
                cast(row * self.axes[1].windows + column, UINT),
                is_in_row & is_in_column,
            )
            for tap in taps:
                own = down * self.axes[1].size + across
                is_in &= apply(op.EQUAL, gathered(tap, rank - 2, rank, window), own)
            value = cast(gathered(g, rank - 2, rank, window), accumulator(g.dtype))
            terms.append(where(is_in, value, 0))
        total = spread(cast(sum(terms[1:], terms[0]), result.dtype), result.shape)
        evaluate_into(plan, total, result, "gradient of a pooling")


def _windows_at(axis: Axis, position: Node) -> list[tuple[Node, Node, Node]]:
    """For each window that a position may lie in: its number, the tap, and whether it does."""
    found, place = [], position + axis.before
    for back in range(ceildiv(axis.span, axis.stride)):
        window, offset = place // axis.stride - back, place % axis.stride + back * axis.stride
        clamped = apply(op.MINIMUM, apply(op.MAXIMUM, window, 0), axis.windows - 1)
        is_in, tap = apply(op.EQUAL, window, clamped) & (offset < axis.span), offset
        if axis.dilation > 1:
            is_in, tap = is_in & (offset % axis.dilation < 1), offset // axis.dilation
        found.append((clamped, tap, is_in))
    return found


@derivative(Unpool)
def _unpool(g: Node, y: Node, unpool: Unpool, planes: Node, *taps: Node) -> Cotangents:
    shape = (*planes.shape[:-1], *[axis.windows for axis in unpool.axes])
    found = _pooled_by_views(unpool.axes, g, *[reshape(shape, True, tap) for tap in taps])
    return [reshape(planes.shape, True, found)]


@derivative(GridSample)
def _grid_sample(g: Node, y: Node, sample: GridSample, planes: Node, grid: Node) -> Cotangents:
    return through(sample.by_gathers, g, planes, grid)


@derivative(Interpolate)
def _interpolate(g: Node, y: Node, resize: Interpolate, planes: Node) -> Cotangents:
    return through(resize.axis_by_axis, g, planes)
