"""Steps, which are calls that have been checked, and segments, which are steps that share a plan.

A segment ends with its first write to memory. Its key says all that its plan depends on: each
step's rule and where its operands come from, which results are kept, and how the write lies to the
inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.layout import Layout, are_apart
from ..memory.pool import Allocation
from ..plans.plan import Plan
from ..runtime.engine import Engine
from .rules import Rule

#: An array as a step holds it: its Allocation, or the step that makes it; its offset; its layout.
Reference: TypeAlias = tuple[Any, int, Layout]


class PendingCall:
    """A step. It names no other by position, so it stays right whatever is queued meanwhile."""

    __slots__ = ("backlog", "numbers", "operands", "queued", "result", "rule", "stored")

    rule: Rule
    #: Its arrays, and then the one that it writes.
    operands: Sequence[Reference]
    numbers: Sequence[Any]
    #: Gives its result's allocation, while anything in the program still holds that.
    result: Callable[[], Allocation | None]
    #: Where it waits.
    backlog: Any
    #: Once it has been queued: its result's memory. If it could not be planned: the error.
    stored: Allocation | Exception | None
    #: If it is the first of some steps that are being queued, or have been: their `Work`.
    queued: Any


class WritePlace(NamedTuple):
    """How the array that a segment writes lies in its allocation."""

    #: Whether it ends where that does, and whether it fills it.
    is_last: bool
    is_whole: bool
    #: The position of each other input in that allocation, and whether it is known to lie apart.
    neighbours: tuple[tuple[int, bool], ...]


class Work:
    """Some steps that are queued together. Each part of `finish` can be repeated, so after an
    interruption the next caller finishes it."""

    __slots__ = ("commands", "count", "inputs", "kept", "memory", "numbers", "plan", "steps")

    steps: list[PendingCall]
    #: Those whose results are stored, each with the allocation that gets it.
    kept: list[tuple[PendingCall, Any]]
    #: What the plan runs on.
    inputs: list[Any]
    numbers: list[Any]
    plan: Plan
    #: What the executor has made of those.
    memory: list[Allocation]
    commands: list[Any]
    #: How many of the backlog's first steps are still to be removed.
    count: int

    def finish(self, engine: Engine, backlog: Any, tape: Any) -> None:
        plan, memory = self.plan, self.memory
        engine.submit(self.commands, memory, plan.flows, plan.is_watched, tape, backlog.timer)
        for position, (step, own) in enumerate(self.kept):
            own.parent = parent = memory[plan.results[position]]
            # A later step may hold this one, but must not hold all those before it.
            own.engine, own.size, step.stored, step.operands = engine, parent.size, own, ()
            own.__class__, own.buffer, own.step = Allocation, parent.buffer, None
        backlog.steps[: self.count], self.count, self.steps[0].queued = (), 0, DONE


DONE = Work()


class Segment(Work):
    """Its key has each step's rule and operands, then the positions of the steps that are kept as
    the bits of an integer, and then the fields of a `WritePlace`, or None. An operand is an input's
    position, the complement of the position of the step that makes it, or that position with the
    offset of a view."""

    __slots__ = ("key",)

    key: tuple[Any, ...]


def first_segment(
    steps: list[PendingCall], others: Sequence[PendingCall], most: int, shares_buffers: bool
) -> Segment:
    """`others` wait elsewhere, and may need its results too. `shares_buffers` says whether a kernel
    can read one part of a buffer and write another."""
    segment, key, placement, bits, position = Segment(), [], None, 0, 0
    known: dict[Any, Any] = {}
    inputs: list[Reference] = []
    numbers: list[Any] = []
    own, kept = steps[:most], []
    for step in own:
        key.append(rule := step.rule)
        for operand in step.operands:
            if operand in known:
                place = known[operand]
            elif type(operand[0]) is not PendingCall:
                known[operand] = place = len(inputs)
                inputs.append(operand)
            else:
                place = _place(operand, known, inputs)
            key.append(place)
        numbers += step.numbers
        if not rule.writes:
            known[step, 0, rule.layout] = ~position
            if held := step.result():
                kept.append((step, held))
                bits |= 1 << position
        elif type(place) is int and place >= 0:
            placement = _placement(inputs, place, shares_buffers and rule.weight > 0)
            del own[position + 1 :]
        elif type(place) is tuple or not rule.outcome.planned[-1].contiguous:
            # It does not simply replace an earlier result, so that needs its memory first.
            count = 1 + (place[0] if type(place) is tuple else ~place)
            return first_segment(steps, others, count, shares_buffers)
        position += 1
    # These are looked at last, since whoever adds a step holds its operands.
    if len(steps) != position or others:
        kept = with_needed(kept, own, [*steps, *others])
        bits = sum([1 << ~known[step, 0, step.rule.layout] for step, _ in kept])
    segment.steps, segment.kept = own, kept
    segment.inputs, segment.numbers = inputs, numbers
    segment.key = (*key, bits, placement)
    return segment


def _place(operand: Reference, known: dict[Any, Any], inputs: list[Reference]) -> Any:
    """That of a view of a result, or of a result that has been queued since it was used."""
    source, offset, layout = operand
    if (whole := known.get((source, 0, source.rule.layout))) is not None:
        return ~whole, offset
    if (stored := (memory_of(source), offset, layout)) not in known:
        known[stored] = len(inputs)
        inputs.append(stored)
    return known[stored]


def _placement(inputs: list[Reference], position: int, shares_buffers: bool) -> tuple[Any, ...]:
    memory, offset, layout = written = inputs[position]
    neighbours: tuple[tuple[int, bool], ...] = ()
    for other, each in enumerate(inputs):
        if each[0] is memory and each is not written:
            is_apart = shares_buffers and are_apart(each[2], layout, offset - each[1])
            neighbours += ((other, is_apart),)
    return offset + layout.nbytes == memory.size, layout.nbytes == memory.size, neighbours


def with_needed(kept: list[Any], own: list[PendingCall], steps: list[PendingCall]) -> list[Any]:
    """The `kept` of the first steps, and those whose results a later step needs."""
    found = dict(kept)
    needed = {source for step in steps[len(own) :] for source, _, _ in step.operands}
    return [(x, found.get(x) or Allocation()) for x in own if x in found or x in needed]


def memory_of(step: PendingCall) -> Allocation:
    """That of an earlier step's result. It may still be waiting, in or outside a recording."""
    if step.stored is None:
        step.backlog.flush()
    if step.stored is None:  # It has stalled, and this raises unless there is room by now.
        step.backlog.flush()
    if isinstance(step.stored, Exception):
        raise step.stored
    assert step.stored is not None
    return step.stored


def are_same(a: Reference, b: Reference, depth: int = 4) -> bool:
    """Whether two arrays are one, or wait for the same calls on the same arrays. They then have the
    same values, unless a write has come between those calls."""
    x, y = ((each.stored or each) if type(each) is PendingCall else each for each in (a[0], b[0]))
    if a[1:] != b[1:] or x is y:
        return a[1:] == b[1:]
    if not (depth and type(x) is PendingCall is type(y) and x.backlog is y.backlog):
        return False
    is_alike = x.rule is y.rule and repr(x.numbers) == repr(y.numbers)  # 0.0 equals -0.0.
    pairs = [*zip(x.operands, y.operands, strict=False)]  # A step that is queued loses them.
    return is_alike and bool(pairs) and all(are_same(*pair, depth - 1) for pair in pairs)
