"""Turns the element-wise part of a graph into the expression that one kernel evaluates."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..compiler.codegen.formula import Formula, Kind, Step
from ..core.geometry import Shape
from ..plans.accessors import Accessor, Expression
from ..plans.plan import Number
from ..plans.planner import COUNTING, Operand
from .nodes import Node, in_order
from .primitives import Apply, Check, Gather, Input, Reduction, Shifted, Uniform


def flatten(
    roots: Sequence[Node],
    shape: Shape,
    stored: Mapping[Node, Operand],
    prepare: Callable[[Operand], Operand],
    results: Mapping[Node, int] = {},
) -> Expression:
    """Some nodes as an expression over a shape. It ends at those that are `stored` and at the
    `results` that it is the epilogue of. Each array passes through `prepare`."""
    steps: dict[object, int] = {}
    listed: list[Step] = []
    places: dict[Node, int] = {}
    inputs: dict[object, int] = {}
    windows: list[Accessor] = []
    scalars: dict[int, Number | bytes | int] = {}

    def position(node: Node, operand: Operand) -> int:
        is_gathered = node.kind is Kind.GATHER and node not in stored
        if (key := (operand.identity, node.dtype, is_gathered)) not in inputs:
            inputs[key] = len(windows)
            if operand.allocation is COUNTING:
                windows.append(Accessor.on(operand, shape)._replace(dtype=node.dtype))
            elif is_gathered:
                *lengths, rows = operand.shape
                first = Accessor.on(operand.derive(tuple(lengths), operand.strides[:-1]), shape)
                windows.append(first._replace(rows=rows, step=operand.strides[-1]))
            else:
                windows.append(Accessor.on(prepare(operand), shape))
        return inputs[key]

    def detail(node: Node) -> object:
        match node.primitive:
            case Apply(found) | Check(found) | Reduction(reducer=found):
                return found
            case Gather(source):
                return position(node, source)
            case Shifted(axis):
                return position(node, Gather.along(stored[node.operands[1]], axis).source)
        return None

    for node in in_order(roots, ChainMap[Node, Any](stored, results)):  # type: ignore[arg-type]
        kind, primitive, dtype, scalar = node.kind, node.primitive, node.dtype, None
        if node in results and isinstance(primitive, Reduction) and primitive.reducer.finish:
            state = range(len(listed), len(listed) + len(node.operands))
            listed += [Step(Kind.RESULT, x.dtype, (), n) for n, x in enumerate(node.operands)]
            step = Step(Kind.APPLY, dtype, tuple(state), primitive.reducer.finish)
        elif node in results:
            step = Step(Kind.RESULT, dtype, (), results[node])
        elif node in stored:
            step = Step(Kind.INPUT, dtype, (), position(node, stored[node]))
        elif isinstance(primitive, Input):
            step = Step(Kind.INPUT, dtype, (), position(node, primitive.operand))
        elif isinstance(primitive, Uniform):
            step, scalar = Step(kind, dtype), primitive.value
        else:
            step = Step(kind, dtype, tuple([places[each] for each in node.operands]), detail(node))
        # Equal constants stay apart, or a kernel would depend on their values.
        key = node if kind is Kind.CONSTANT else (step, scalar)
        places[node] = steps.setdefault(key, len(listed))
        if places[node] == len(listed):
            listed.append(step)
            if scalar is not None:
                scalars[places[node]] = scalar
    return Expression(Formula(tuple(listed), tuple([places[r] for r in roots])), windows, scalars)
