"""Evenly spaced values."""

from ...compiler.codegen.formula import Kind
from ...compiler.codegen.operations import ADD, MULTIPLY
from ...core.layout import DType
from ...core.promotion import UINT
from ...graph import nodes
from ...graph.nodes import Node, cast, raw
from ...graph.schedule import evaluate
from ...plans.plan import Number
from ...plans.planner import Operand, Planner


def arange(count: int, work: DType, dtype: DType, plan: Planner) -> list[Operand]:
    """The call's first number plus multiples of its second, worked out in `work` as NumPy does."""
    target = plan.target
    start, step = (Node(target, Kind.NUMBER, work, (), detail=Number(n, work)) for n in range(2))
    steps = raw(MULTIPLY, work, cast(nodes.counter(target, (count,), (1,), UINT), work), step)
    return evaluate(plan, [cast(raw(ADD, work, start, steps), dtype)])
