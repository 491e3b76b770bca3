"""Finds the rule of a call and the plan of a segment: in the device's caches, by a shortcut that
serves many lengths, or from the graph."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.generalizing import Generalizer, pinned
from ..core.geometry import Shape
from ..core.layout import DType, Layout, Strided, layout_of
from ..graph import nodes, views
from ..graph.functions import Call, Function, called, expanded
from ..graph.nodes import Node, leaf
from ..graph.primitives import Copy, Routine
from ..graph.printing import describe
from ..graph.schedule import evaluate, evaluate_and_write
from ..plans.plan import Flow, Plan
from ..plans.planner import Block, Operand, Planner, Signature
from ..plans.target import Target
from ..runtime.engine import Engine
from .rules import Outcome, Rule, arguments_of, has_out, outcome_of, with_layouts
from .segments import PendingCall, Segment, WritePlace

_log = logging.getLogger("emcompute.graphs")


def _generalizer(engine: Engine) -> Generalizer[Any]:
    """For both rules and plans, whose families never look alike."""
    engine.generalizer = found = engine.generalizer or Generalizer(1 << 13)
    return found


def _layouts_in(key: tuple[Any, ...]) -> list[Layout]:
    """Those among a call's parameters, and then those of its arrays."""
    return [each for each in (*key[0], *key) if type(each) is Layout]


def _replaced(key: tuple[Any, ...], others: Iterator[Any]) -> list[Any]:
    """A key with the next of `others` in the place of each of `_layouts_in(key)`."""
    return with_layouts((tuple(with_layouts(key[0], others)), *key[1:]), others)


def new_rule(engine: Engine, key: tuple[Any, ...], numbers: Sequence[Any]) -> Rule:
    engine.check()
    layouts = _layouts_in(key)
    family = tuple(_replaced(key, iter([each.family for each in layouts])))

    def work_out(others: Sequence[Layout]) -> Outcome:
        general = _replaced(key, iter(others))
        outcome = outcome_of(engine.target, general, numbers)
        spans = [each.high - each.low for each in (*others, *outcome.results)]
        if outcome.weight and engine.target.may_refuse(max(spans, default=0)):
            _check_limits(engine.target, general, outcome, numbers)
        return outcome

    outcome = _generalizer(engine).answer(family, layouts, work_out)
    rule: Rule = engine.rules.keep(key, Rule(key, family, outcome))
    return rule


def _check_limits(target: Target, key: list[Any], outcome: Outcome, numbers: Sequence[Any]) -> None:
    """Plan a call by itself, so that a refusal is raised on the call's own line."""
    count, graph = len(outcome.planned), _Graph(target, (True,), WritePlace(True, True, ()))
    graph.add(key, outcome, range(count), numbers)
    graph.plan(_DryPlanner(target))


def new_plan(engine: Engine, segment: Segment) -> Plan:
    engine.check()
    steps, key = segment.steps, segment.key
    family = tuple([each.family if type(each) is Rule else each for each in key])
    layouts = [each for step in steps for each in _layouts_in(step.rule.key)]

    def work_out(others: Sequence[Layout]) -> Plan:
        kept = [bool(key[-2] >> position & 1) for position in range(len(steps))]
        graph = _Graph(engine.target, kept, key[-1])
        references = (each for each in key if type(each) is not Rule)
        remaining = iter(others)
        for step in steps:
            rule, outcome = step.rule, step.rule.outcome
            own = _replaced(rule.key, remaining)
            if others is not layouts:
                outcome = outcome_of(engine.target, own, step.numbers)
            graph.add(own, outcome, [next(references) for _ in outcome.planned], step.numbers)
        if others is layouts and _log.level == logging.DEBUG:  # The parent's level shows kernels.
            _log.debug("planning\n%s", describe(graph.calls))
        return graph.plan((Planner if others is layouts else _GeneralPlanner)(engine.target))

    plan: Plan = engine.plans.keep(key, _generalizer(engine).answer(family, layouts, work_out))
    if len(steps) == 1 and key[-2] and len(segment.inputs) == len(key) - 3:
        steps[0].rule.plan = plan
    return plan


def lone_plan(step: PendingCall) -> Plan | None:
    """The plan of a step that runs by itself, if it can be told without a segment's key."""
    operands = step.operands
    if (plan := step.rule.plan) is None:
        return None
    for source, _, _ in operands:
        if type(source) is PendingCall:
            return None
    return plan if len(operands) < 2 or len({*operands}) == len(operands) else None


class _GeneralPlanner(Planner):
    """For lengths that are Symbols, of which a kernel's text must know nothing."""

    def launch(self, signature: Signature, *others: Any, **named: Any) -> None:
        super().launch(pinned(signature), *others, **named)


class _DryPlanner(Planner):
    """It generates no kernels."""

    def launch(self, *_: Any, **__: Any) -> None:
        pass


class _Graph:
    """The steps of a segment as nodes. `kept` says of each whether its results are stored."""

    def __init__(self, target: Target, kept: Sequence[bool], placement: WritePlace | None) -> None:
        self._target, self._kept, self._placement = target, kept, placement
        #: The calls as the program made them.
        self.calls: list[Node] = []
        #: Each step's first result as it stands after the latest write to it, and its others.
        self._results: list[list[Node]] = []
        self._inputs: list[Block] = []
        self._written: tuple[Node, Operand] | None = None
        self._numbers = 0
        self._known: dict[tuple[Any, ...], list[Node]] = {}

    def add(
        self, key: Sequence[Any], outcome: Outcome, references: Any, numbers: Sequence[Any]
    ) -> None:
        arrays = list(map(self._operand, references, outcome.planned))
        arguments = arguments_of(key, arrays, numbers, self._numbers)
        self._numbers += len(numbers)
        self.calls += (results := self._called(key[0], arguments, not numbers))
        position = len(self._results)
        if has_out(key):
            self._results.append([])
            self._write(results[0], arrays[-1], references[-1])
        else:
            self._results.append([self._own(position, each, arrays) for each in results])

    def _own(self, position: int, result: Node, operands: Sequence[Node]) -> Node:
        """A result that is only its operand has memory of its own if it is kept, which later steps
        read. A stencil on a copy can then write the original."""
        node = expanded(result)
        is_operand = node.memory and (not node.operands or node in map(expanded, operands))
        if self._kept[position] and is_operand:
            return _copied(node)
        return result

    def _write(self, result: Node, out: Node, reference: int) -> None:
        value = nodes.cast(expanded(result), out.dtype)
        if isinstance(value.primitive, Routine) and value.primitive.writes_anywhere:
            value = value.with_shape(out.shape)
        elif value.shape != out.shape:
            value = views.view(value, lambda operand: operand.broadcast(out.shape))
        if reference >= 0:
            assert out.memory is not None
            self._written = value, out.memory
        else:  # The whole of an earlier result, which so far has no memory.
            self._results[~reference] = [self._own(~reference, value, ())]

    def _operand(self, reference: Any, layout: Layout) -> Node:
        if type(reference) is int and reference >= 0:
            if reference == len(self._inputs):
                self._inputs.append(Block(0, reference))
            operand = Operand(self._inputs[reference], layout.phase, layout)
            return self._known.setdefault((reference, layout), [leaf(self._target, operand)])[0]
        position, offset = (~reference, 0) if type(reference) is int else reference
        whole = self._results[position][0]
        if layout.contiguous and (layout.shape, layout.dtype) == (whole.shape, whole.dtype):
            return whole
        call = _VIEW, offset, layout.shape, layout.strides, layout.dtype, self._kept[position]
        return self._called(call, [whole], True)[0]

    def _called(self, call: Call, arguments: Sequence[Any], may_share: bool) -> list[Node]:
        """A call that the program has made twice is worked out once."""
        key = (call, *arguments) if may_share else (len(self._results),)
        if key not in self._known:
            self._known[key] = called(self._target, call, arguments)
        return self._known[key]

    def plan(self, plan: Planner) -> Plan:
        pairs = zip(self._results, self._kept, strict=True)
        roots = [expanded(each) for results, is_kept in pairs if is_kept for each in results]
        if self._written is None or self._placement is None:
            found = plan.finish(len(self._inputs), evaluate(plan, roots))
            is_one = len(self._results) == 1  # It may also write its operands.
            return found if is_one else found._replace(flows=_flows(roots, found.results))
        (value, out), (is_last, is_whole, neighbours) = self._written, self._placement
        block = out.allocation
        block.size = out.offset + out.nbytes if is_last else 0
        for position, is_apart in neighbours:
            self._inputs[position].share(block, is_apart)
        found = plan.finish(len(self._inputs), evaluate_and_write(plan, roots, value, out))
        assert block.position is not None
        ((read, written),) = _flows([value], [block.position])
        own = (read if is_whole else (*read, *written), written)
        return found._replace(flows=(*_flows(roots, found.results), own))


def _flows(roots: Sequence[Node], slots: Sequence[int]) -> tuple[Flow, ...]:
    written: dict[tuple[int, ...], tuple[int, ...]] = {}
    for root, slot in zip(roots, slots, strict=True):
        blocks = [
            x.memory.allocation for x in nodes.in_order([root]) if x.memory and not x.operands
        ]
        read = tuple(sorted({block.position for block in blocks if block.position is not None}))
        written[read] = (*written.get(read, ()), slot)
    return tuple(written.items())


def _copied(node: Node) -> Node:
    return nodes.routine(Copy(), node, shape=node.shape, dtype=node.dtype)


def _view(
    offset: int, shape: Shape, strides: Shape, dtype: DType, is_stored: bool, x: Node
) -> Node:
    return views.part_of(
        x, Strided(None, offset, layout_of(shape, strides, dtype, offset)), is_stored
    )


#: Whatever slices, transposes and reshapes a program has taken of a result that has no memory yet.
_VIEW = Function("view", _view, only_moves=True)
