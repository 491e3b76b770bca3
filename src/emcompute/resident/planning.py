"""Between views and plans: what a plan may know of a call's views, and how it is run on them."""

from collections.abc import Callable, Sequence
from typing import Any

from ..plans.plan import Plan
from ..plans.planner import Operand, Planner
from ..runtime.engine import Engine
from ..runtime.executor import execute, remember
from .view import View

#: How an input lies to the output.
_APART, _SAME, _BESIDE = range(3)


def placement(out: View, inputs: Sequence[View]) -> list[Any]:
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


def make_plan(
    engine: Engine,
    planner: Callable[..., Sequence[Operand] | None],
    inputs: Sequence[View],
    out: View | None = None,
) -> Plan:
    """The plan of `planner(plan, *inputs)` or `planner(plan, *inputs, out)`, which returns any new
    results."""
    plan, count = Planner(engine.target), len(inputs)
    if out is None:
        results = planner(plan, *[Operand.given(i, view.layout) for i, view in enumerate(inputs)])
        return plan.finish(count, results or ())
    layout, is_last, is_whole, *relations = placement(out, inputs)
    target = Operand.given(count, layout, is_last)
    operands = [
        target
        if relation == _SAME
        else Operand.given(i, view.layout, beside=target if relation else None)
        for i, (view, relation) in enumerate(zip(inputs, relations, strict=True))
    ]
    results = planner(plan, *operands, target)
    return plan.finish(count + 1, results or (), [count], [count] if is_whole else [])


def run(
    engine: Engine,
    call: tuple[Any, ...],
    inputs: Sequence[View] = (),
    numbers: Sequence[Any] = (),
    out: View | None = None,
) -> View:
    """Run a planner of one result: the first item of `call`, which is given the others first."""
    key = call
    for view in inputs:
        key += (view.layout,)
    if out is not None:
        key += tuple(placement(out, inputs))
    plan: Plan | None = engine.plans.get(key)
    if plan is None:
        plan = make_plan(engine, lambda *more: call[0](*call[1:], *more), inputs, out)
        remember(engine, key, plan)
    memory = execute(engine, plan, inputs if out is None else [*inputs, out], numbers)
    if out is not None and not plan.results:
        return out
    ((slot, layout),) = plan.results
    return View(memory[slot], 0, layout)
