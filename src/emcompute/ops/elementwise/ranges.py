"""Evenly spaced values."""

from ...compiler.codegen.operations import ADD, MULTIPLY
from ...core.layout import DType, Layout
from ...core.promotion import UINT
from ...graph import nodes
from ...graph.functions import Function
from ...graph.nodes import Given, Node, cast, raw
from ...plans.target import Target


def arange(result: Layout, work: DType, target: Target, *numbers: Given) -> Node:
    """The call's first number plus multiples of its second, worked out in `work` as NumPy does."""
    start, step = (nodes.number(target, each.position, work) for each in numbers)
    steps = raw(MULTIPLY, work, cast(nodes.counter(target, result.shape, (1,), UINT), work), step)
    return cast(raw(ADD, work, start, steps), result.dtype)


ARANGE = Function("arange", arange, is_elementwise=True)
