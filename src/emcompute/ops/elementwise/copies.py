"""Copies, fills and assignments."""

from ...core.geometry import Shape
from ...core.layout import DType
from ...core.promotion import check_cast
from ...graph import nodes, views
from ...graph.functions import Function
from ...graph.nodes import Node, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate
from ...plans.copying import copy, fill, unsigned
from ...plans.plan import Number
from ...plans.planner import Operand, Planner
from ...plans.target import Target


class Fill(Routine):
    """Sets each element to the bits of the call's number, or to zero."""

    writes_anywhere = True
    is_zero: bool

    def plan(self, plan: Planner, result: Operand) -> None:
        fill(plan, result, b"" if self.is_zero else Number(0, unsigned(result.dtype.itemsize)))


class Overwrite(Routine):
    """Copies its second operand over its first."""

    is_in_place = True

    def plan(self, plan: Planner, target: Operand, source: Operand) -> None:
        copy(plan, target, source)


def materialized(plan: Planner, x: Node) -> Node:
    """Compute a node into new memory now, and give a node that reads that memory."""
    return leaf(plan.target, *evaluate(plan, [x]))


def _filled(shape: Shape, dtype: DType, is_zero: bool, target: Target) -> Node:
    return Node(target, Fill(is_zero), dtype, shape)


def _assigned(shape: Shape, dtype: DType, source: Node) -> Node:
    """The values that an assignment gives to a target of this shape and dtype."""
    if source.dtype != dtype:
        check_cast(source.dtype, dtype, "assignment", "unsafe")
    return views.view(nodes.cast(source, dtype), lambda operand: operand.fitted(shape))


def _overwritten(*pairs: Node) -> tuple[Node, ...]:
    """Each target is followed by its source, which is in other memory."""
    targets, sources = pairs[::2], pairs[1::2]
    return tuple(
        nodes.routine(Overwrite(), target, source, shape=target.shape, dtype=target.dtype)
        for target, source in zip(targets, sources, strict=True)
    )


COPY = Function("copy", lambda x: x)
FILL = Function("fill", _filled)
ASSIGN = Function("assignment", _assigned)
OVERWRITE = Function("overwrite", _overwritten)
