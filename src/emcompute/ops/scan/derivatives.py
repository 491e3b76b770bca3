"""The derivatives of cumulative sums, products and extremes."""

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.promotion import accumulator
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, cast, where
from ..gradients.reverse import NoRule
from ..index import joining
from ..index.derivatives import added_along
from .scan import Cumulate, cumulative, running_extreme


def _shifted(x: Node, axis: int, count: int) -> Node:
    """Element `i` is element `i + count`, or 0 past the end."""
    widths = [(0, count * (each == axis)) for each in range(len(x.shape))]
    return joining.zero_padded(widths, views.narrowed(x, axis, count, x.shape[axis]))


@derivative(Cumulate)
def _cumulate(g: Node, y: Node, scan: Cumulate, x: Node) -> Cotangents:
    name, axis, length = scan.name, scan.axis, x.shape[scan.axis]
    g = views.narrowed(g, axis, scan.has_initial, g.shape[axis])
    if scan.reducer is reducers.SUM:
        backwards = (*[slice(None)] * axis, slice(None, None, -1))
        sums = cumulative(name, reducers.SUM, axis, None, False, views.indexed(g, backwards))
        return [views.indexed(sums, backwards)]
    if scan.reducer is not reducers.PRODUCT:
        raise NoRule
    # This solves `s[i] = g[i] + x[i + 1] * s[i + 1]` by doubling, so it never divides by a zero.
    x = cast(x, accumulator(y.dtype))
    sums, factors = cast(g, x.dtype), _shifted(x, axis, 1)
    for count in [1 << level for level in range((length - 1).bit_length())]:
        sums = views.stored(sums + factors * _shifted(sums, axis, count))
        factors = views.stored(factors * _shifted(factors, axis, count))
    before = cumulative(name, reducers.PRODUCT, axis, None, True, x)
    return [sums * views.narrowed(before, axis, 0, length)]


@derivative(running_extreme)
def _running_extreme(g: Node, y: Node, is_largest: bool, axis: int, x: Node) -> Cotangents:
    axis %= len(x.shape)
    is_record = apply(op.EQUAL, x, y) | apply(op.ISNAN, x)
    latest = running_extreme(True, axis, where(is_record, nodes.position(x, axis), 0))
    return [added_along(x.shape, axis, latest, g)]
