"""The path that every operation takes: look its plan up, or make it, and run it."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.layout import Layout
from ..core.promotion import check_cast
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Call, Function, called, expanded
from ..graph.nodes import Given, Node
from ..graph.printing import describe
from ..graph.schedule import evaluate, evaluate_into
from ..plans.plan import Plan
from ..plans.planner import Operand, Planner
from ..runtime.engine import Engine
from ..runtime.executor import execute, remember
from .view import Scalar, View, refuse_broadcast

#: How an input lies to the output.
_APART, _SAME, _BESIDE = range(3)

_log = logging.getLogger("emcompute.graphs")


def launch(
    engine: Engine, key: list[Any], views: list[View], numbers: Sequence[Any], out: View | None
) -> list[View]:
    """Queue a call, and give its new results. The key is the call, and then each argument's layout
    or kind of number. With `out`, the call's one result is written there.

    A fused function gives the count of its arrays and its results' nodes in place of a call.
    """
    count = len(key)
    if out is not None:
        key += _placement(out, views)
        views.append(out)
    plan: Plan | None = engine.plans.get(whole := tuple(key))
    if plan is None:
        engine.check()
        made = _plan(Planner(engine.target), key[0], key[1:count], key[count:], len(views), numbers)
        plan = remember(engine, whole, made)
    memory = execute(engine, plan, views, numbers)
    results = []
    for slot, layout in plan.results:
        results.append((View if layout.shape else Scalar)(memory[slot], 0, layout))
    return results


def run(
    engine: Engine,
    call: Call,
    inputs: Sequence[View] = (),
    numbers: Sequence[Any] = (),
    out: View | None = None,
) -> View:
    """`launch` for a function that takes only arrays, and finds its numbers by their positions.
    It gives the first new result if there is one, and else `out`."""
    results = launch(engine, [call, *[view.layout for view in inputs]], [*inputs], numbers, out)
    first = results[0] if results else out or inputs[0]
    return first if first.layout.shape else first.retyped(View)


def _placement(out: View, inputs: Sequence[View]) -> list[Any]:
    """All that a plan depends on, beside the inputs' layouts, when it writes an existing view."""
    memory, layout = out.allocation, out.layout
    is_last = out.offset + layout.nbytes == memory.size
    facts = [layout, is_last, layout.nbytes == memory.size]
    for view in inputs:
        if view.allocation is not memory:
            facts.append(_APART)
        else:
            facts.append(_SAME if view.offset == out.offset and view.layout is layout else _BESIDE)
    return facts


def _plan(
    plan: Planner,
    call: Call,
    kinds: list[Any],
    placement: list[Any],
    count: int,
    numbers: Sequence[Any],
) -> Plan:
    layouts = [each for each in kinds if isinstance(each, Layout)]
    operands = [Operand.given(position, layout) for position, layout in enumerate(layouts)]
    if placement:
        layout, is_last, is_whole, *relations = placement
        out = Operand.given(count - 1, layout, is_last)
        for position, relation in enumerate(relations):
            if relation != _APART:
                beside = Operand.given(position, layouts[position], beside=out)
                operands[position] = out if relation == _SAME else beside
    arrays, given = iter(operands), enumerate(numbers)
    arguments = [
        nodes.leaf(plan.target, next(arrays))
        if isinstance(kind, Layout)
        else _given(kind, *next(given))
        for kind in kinds
    ]
    is_traced = not isinstance(call[0], Function)
    results = list(call[1:]) if is_traced else called(plan.target, call, arguments)
    if _log.level == logging.DEBUG:  # Its own level: the parent's is for seeing the kernels.
        _log.debug("planning\n%s", describe(results))
    roots = [expanded(each) for each in results]
    if not placement:
        return plan.finish(count, evaluate(plan, roots))
    (root,) = roots
    check_out(call[0], root, out)
    evaluate_into(plan, nodes.cast(root, out.dtype), out)
    return plan.finish(count, replaced=[count - 1] if is_whole else [])


def _given(kind: Any, position: int, number: Any) -> Given:
    """Kernels are given Python's numbers, but a graph has to know a NumPy scalar's type."""
    own = kind[0] if isinstance(kind, tuple) else kind
    is_numpys = isinstance(own, type) and issubclass(own, np.generic)
    return Given(position, own(number) if is_numpys else number)


def check_out(function: Function, result: Node, out: Node | Operand) -> None:
    """A result must cast to `out` as in NumPy. An element-wise one may broadcast to it."""
    name, shape = function.name, result.shape
    if isinstance(out, Operand):
        refuse_broadcast(f"{name}: out", out.layout)
    if result.dtype != out.dtype:
        check_cast(result.dtype, out.dtype, name, "same_kind")
    if function.is_elementwise and isinstance(out, Operand):
        shape = nodes.broadcast_shape(name, (out.shape, shape))
    if shape != out.shape:
        raise ArgumentError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")
