"""Softmax and its logarithm, stable for any values because the row's largest is subtracted."""

import math

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import checked_axis
from ...core.promotion import FLOAT, accumulator, check_real
from ...graph import nodes
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, cast, leaf, raw
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...graph.signatures import signature
from ...plans.copying import aligned
from ...plans.planner import Operand, Planner
from ..elementwise.copies import materialized
from .passes import reduce_to_states
from .reductions import Axes
from .rows import fits_rows


@composite
def softmax(is_logarithm: bool, axis: int, x: Node) -> Node:
    name = "log_softmax" if is_logarithm else "softmax"
    axis = checked_axis(axis, len(x.shape), name)
    check_real(name, x.dtype)
    dtype = signature(op.EXP, x.dtype)[-1]
    wide = accumulator(dtype)
    if wide == FLOAT and (0 in x.shape or not fits_rows(x.target, x.shape, [axis])):
        return nodes.routine(Softmax(is_logarithm, axis), x, shape=x.shape, dtype=dtype)
    values, over = cast(x, wide), Axes(name, x.shape, (axis,), True)
    top = over.reduce(reducers.MAXIMUM, values)  # It may drop a NaN, but the sum then has it.
    shifted = values - top
    powers = apply(op.EXP, shifted)
    factor = _factor(is_logarithm, top, over.reduce(reducers.SUM, powers))
    return cast(shifted - factor if is_logarithm else powers * factor, dtype)


def _factor(is_logarithm: bool, top: Node, total: Node) -> Node:
    # Along a long row, the sum treats two equal infinities as a difference of 0, and not of NaN.
    total = nodes.where(apply(op.ISFINITE, top), total, math.nan)
    return apply(op.LOG, total) if is_logarithm else raw(op.QUICK_RECIPROCAL, total.dtype, total)


class Softmax(Routine):
    """Softmax for any axis and length. The first of two passes finds both maximum and sum."""

    is_logarithm: bool
    axis: int

    def plan(self, plan: Planner, result: Operand, x: Operand) -> None:
        target = plan.target
        values = cast(leaf(target, aligned(plan, x)), FLOAT)
        state = values, nodes.as_node(target, "softmax", 1.0, FLOAT)
        top, total = reduce_to_states(plan, "softmax sums", reducers.LOG_SUM, state, [self.axis])
        factor = materialized(plan, _factor(self.is_logarithm, top, total))
        node = values - top - factor if self.is_logarithm else apply(op.EXP, values - top) * factor
        evaluate_into(plan, cast(node, result.dtype), result)
