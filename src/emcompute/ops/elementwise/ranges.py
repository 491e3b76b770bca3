"""Evenly spaced values."""

from ...compiler.codegen.operations import ADD, MULTIPLY
from ...core.layout import DType
from ...core.promotion import UINT
from ...graph import nodes
from ...graph.functions import Function
from ...graph.nodes import Node, cast, raw
from ...plans.target import Target


def arange(count: int, work: DType, dtype: DType, target: Target) -> Node:
    """The call's first number plus multiples of its second, worked out in `work` as NumPy does."""
    start, step = (nodes.number(target, position, work) for position in range(2))
    steps = raw(MULTIPLY, work, cast(nodes.counter(target, (count,), (1,), UINT), work), step)
    return cast(raw(ADD, work, start, steps), dtype)


ARANGE = Function("arange", arange)
