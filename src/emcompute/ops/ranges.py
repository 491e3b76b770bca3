"""Evenly spaced values."""

from ..codegen.formula import Kind
from ..codegen.operations import ADD, MULTIPLY
from ..memory.layout import DType
from ..plans.plan import Number
from ..plans.planner import Operand, Planner
from . import graph
from .graph import Node, cast, raw
from .promotion import UINT
from .schedule import evaluate


def arange(count: int, work: DType, dtype: DType, plan: Planner) -> list[Operand]:
    """The call's first number plus multiples of its second, worked out in `work` as NumPy does."""
    target = plan.target
    start, step = (Node(target, Kind.NUMBER, work, (), detail=Number(n, work)) for n in range(2))
    steps = raw(MULTIPLY, work, cast(graph.counter(target, (count,), (1,), UINT), work), step)
    return evaluate(plan, [cast(raw(ADD, work, start, steps), dtype)])
