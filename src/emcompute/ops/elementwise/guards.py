"""Element-wise results that need a condition on their operands, which only the device can check."""

from collections.abc import Callable

from ...compiler.codegen import operations as op
from ...core.layout import DType
from ...core.promotion import UINT
from ...graph import nodes
from ...graph.nodes import Argument, Node, apply, cast, leaf
from ...graph.primitives import Check, Routine
from ...graph.schedule import evaluate_into
from ...plans.faults import FaultMessage
from ...plans.planner import Operand, Planner


class Guarded(Routine):
    """`compute(*operands)` gives a condition and the result. Where the condition fails, the result
    is 0 and the next wait raises. It takes its own kernel, as only element-wise ones report."""

    fault: FaultMessage
    compute: Callable[..., tuple[Node, Node]]

    def plan(self, plan: Planner, result: Operand, *given: Operand) -> None:
        holds, value = self.compute(*[leaf(plan.target, each) for each in given])
        failed, one = cast(~holds, UINT), nodes.as_node(plan.target, self.fault.operation, 1, UINT)
        check = Node(plan.target, Check(self.fault), UINT, failed.shape, failed, failed, one)
        evaluate_into(plan, nodes.where(check < 1, value, False), result, self.fault.operation)


def guarded(
    fault: FaultMessage, compute: Callable[..., tuple[Node, Node]], *operands: Node
) -> Node:
    _, found = compute(*operands)
    return nodes.routine(Guarded(fault, compute), *operands, shape=found.shape, dtype=found.dtype)


def required(fault: FaultMessage, condition: Node) -> Node:
    return guarded(fault, lambda holds: (holds, holds), condition)


def narrowed(fault: FaultMessage, dtype: DType, x: Node) -> Node:
    """Cast integers to a smaller dtype. A value that does not fit is a fault."""
    return guarded(fault, lambda own: (fits(dtype, own), cast(own, dtype)), x)


def fits(dtype: DType, x: Node) -> Node:
    return apply(op.EQUAL, cast(cast(x, dtype), x.dtype), x)


_NEGATIVE_POWER = FaultMessage("pow", "integers have no negative powers; cast them to floats")


def power(base: Argument, exponent: Argument) -> Node:
    found = apply(op.POW, base, exponent)
    if found.dtype.kind != "i" or not isinstance(exponent, Node) or exponent.dtype.kind != "i":
        return found
    base = base if isinstance(base, Node) else found.operands[0]
    return guarded(_NEGATIVE_POWER, lambda x, n: (n >= 0, apply(op.POW, x, n)), base, exponent)
