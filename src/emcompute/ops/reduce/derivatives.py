"""The derivatives of the reductions and of softmax."""

import math

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.operations import Operation
from ...compiler.codegen.reducers import Reducer
from ...core.geometry import Shape
from ...core.promotion import accumulator
from ...graph import views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, cast, where
from ..gradients.reverse import NoRule
from ..gradients.shapes import spread, summed
from ..gradients.slopes import is_zero
from ..index.indexing import reshape
from ..scan.scan import cumulative
from . import moments, reductions
from .normalizing import by_statistics
from .reductions import Axes
from .softmax import softmax


def _kept(x: Node, over: Axes) -> Node:
    return views.with_unit_axes(x, over._replace(keepdims=True).result)


@derivative(Axes.reduce)
def _reduce(g: Node, y: Node, over: Axes, reducer: Reducer, *state: Node) -> Cotangents:
    g, y, x = _kept(g, over), _kept(y, over), state[-1]
    if reducer is reducers.SUM:
        found = g
    elif reducer is reducers.LENGTH:  # The first two values of its state only guard the range.
        found = where(is_zero(y), 0, g / (y * 2))
    elif reducer is reducers.SCALED_PRODUCT:
        found = g * _product_of_others(x, over)
    elif over.name == "logaddexp":
        found = g * apply(op.EXP, x - y)
    elif over.name == "hypot":
        found = where(is_zero(y), 0, g * (x / y))
    elif over.name in ("fmax", "fmin"):
        found = _shared(g, y, x, over)
    else:
        raise NoRule
    return [*[None] * (len(state) - 1), spread(found, over.shape)]


def _product_of_others(x: Node, over: Axes) -> Node:
    """The products before and after each element. Dividing the whole by it would fail at zero."""
    order = [*(axis for axis in range(len(x.shape)) if axis not in over.axes), *over.axes]
    turned = views.view(x, lambda own: own.permute(order))
    rows, sides = reshape((x.size // over.elements, over.elements), True, turned), []
    for step in (1, -1):
        key = ..., slice(None, None, step)
        running = cumulative("prod", reducers.PRODUCT, 1, None, True, views.indexed(rows, key))
        sides.append(views.indexed(views.narrowed(running, 1, 0, over.elements), key))
    back = sorted(range(len(order)), key=order.__getitem__)
    return views.view(
        reshape(turned.shape, True, sides[0] * sides[1]), lambda own: own.permute(back)
    )


def _shared(g: Node, y: Node, x: Node, over: Axes) -> Node:
    """Ties share the gradient evenly, as in PyTorch's `amax`."""
    is_it = apply(op.EQUAL, x, y) | (apply(op.ISNAN, x) & apply(op.ISNAN, y))
    return where(is_it, g / summed(cast(is_it, accumulator(g.dtype)), over.axes), 0)


@derivative(reductions.extreme)
def _extreme(g: Node, y: Node, _: Reducer, nan: Operation, x: Node, over: Axes) -> Cotangents:
    return [_shared(_kept(g, over), _kept(y, over), x, over)]


@derivative(moments.root)
def _root(g: Node, y: Node, x: Node, power: float) -> Cotangents:
    return [where(is_zero(x), 0, g * y / (x * power))]


@derivative(by_statistics)
def _standardized(
    g: Node, y: Node, axes: Shape, x: Node, mean: Node, deviation: Node, weight: Node, bias: Node
) -> Cotangents:
    """What reaches `x` through its statistics is counted here, so that there are only two sums."""
    centred, count = x - mean, math.prod([x.shape[axis] for axis in axes])
    for_bias = views.stored(summed(g, axes))
    for_weight = views.stored(summed(g * centred, axes) / deviation)
    rest = g - for_bias / count - centred * (for_weight / (deviation * count))
    return rest * (weight / deviation), None, None, for_weight, for_bias


@derivative(softmax)
def _softmax(g: Node, y: Node, is_logarithm: bool, axis: int, x: Node) -> Cotangents:
    g, y = (cast(each, accumulator(each.dtype)) for each in (g, y))
    axes = [axis % len(x.shape)]
    if is_logarithm:
        return [g - apply(op.EXP, y) * summed(g, axes)]
    return [y * (g - summed(g * y, axes))]
