"""Copies, fills and assignments."""

from ...core.geometry import Shape
from ...core.layout import DType, Layout
from ...core.promotion import check_cast
from ...graph import nodes
from ...graph.derivatives import stopped
from ...graph.functions import Function
from ...graph.nodes import Given, Node, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate
from ...plans.copying import copy, fill, unsigned
from ...plans.plan import Number
from ...plans.planner import Operand, Planner
from ...plans.target import Target


class Fill(Routine):
    """Sets each element to the bits of the call's number, or to zero."""

    writes_anywhere = can_wait = True
    bits: Number | bytes

    def plan(self, plan: Planner, result: Operand) -> None:
        if result.layout.is_aligned or not self.bits:
            fill(plan, result, self.bits)
        else:
            fill(plan, one := plan.new((), result.dtype), self.bits)
            copy(plan, result, one.broadcast(result.shape, "fill"))


class Overwrite(Routine):
    """Copies its second operand over its first."""

    is_in_place = True

    def plan(self, plan: Planner, target: Operand, source: Operand) -> None:
        copy(plan, target, source)


def materialized(plan: Planner, x: Node) -> Node:
    """Compute a node into new memory now, and give a node that reads that memory."""
    return leaf(plan.target, *evaluate(plan, [x]))


def _filled(result: Layout, target: Target, bits: Given | None = None) -> Node:
    number = b"" if bits is None else Number(bits.position, unsigned(result.dtype.itemsize))
    return Node(target, Fill(number), result.dtype, result.shape)


def zeros(target: Target, shape: Shape, dtype: DType) -> Node:
    return Node(target, Fill(b""), dtype, shape)


def _element(dtype: DType, target: Target, value: Given) -> Node:
    return nodes.number(target, value.position, dtype)


def _assigned(dtype: DType, source: Node) -> Node:
    """The values that an assignment gives to a target of this dtype."""
    if source.dtype != dtype:
        check_cast(source.dtype, dtype, "assignment", "unsafe")
    return nodes.cast(source, dtype)


def _overwritten(*pairs: Node) -> tuple[Node, ...]:
    """Each target is followed by its source, which is in other memory."""
    targets, sources = pairs[::2], pairs[1::2]
    return tuple(
        nodes.routine(Overwrite(), target, source, shape=target.shape, dtype=target.dtype)
        for target, source in zip(targets, sources, strict=True)
    )


COPY = Function("copy", lambda x: x, keeps_order=False, only_moves=True)
STOP = Function("stop_gradient", stopped, keeps_order=False, only_moves=True)
FILL = Function("fill", _filled, is_elementwise=True)
#: A fill of one element, with the call's number itself.
SET = Function("fill", _element, is_elementwise=True)
ASSIGN = Function("assignment", _assigned, is_elementwise=True, only_moves=True)
OVERWRITE = Function("overwrite", _overwritten, only_moves=True)
