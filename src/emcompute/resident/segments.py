"""Steps, which are calls that have been checked, and segments, which are steps that share a plan.

A segment ends with its first write to memory. Its key says all that its plan depends on: each
step's rule and where its operands come from, which results are kept, and how the write lies to the
inputs.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter, call, truth
from typing import Any, NamedTuple, TypeAlias

from ..core.layout import Layout, are_apart
from ..memory.pool import Allocation
from .rules import Rule

#: An array as a step holds it: its Allocation, or the Step that makes it; its offset; its layout.
Reference: TypeAlias = tuple[Any, int, Layout]

_result = attrgetter("result")


class PendingCall:
    """It names no other step by position, so it stays right whatever is queued meanwhile."""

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
    #: If it is the first of a segment that is being queued, or has been: see `backlog.Queued`.
    queued: Any


class WritePlace(NamedTuple):
    """How the array that a segment writes lies in its allocation."""

    #: Whether it ends where that does, and whether it fills it.
    is_last: bool
    is_whole: bool
    #: The position of each other input in that allocation, and whether it is known to lie apart.
    neighbours: tuple[tuple[int, bool], ...]


class Segment:
    """The start of some steps. In its key, an operand is an input's position, the complement of the
    position of the step that makes it, or that position with the offset of a view."""

    __slots__ = ("held", "inputs", "key", "numbers", "steps")

    def __init__(self, steps: list[PendingCall], most: int, shares_buffers: bool) -> None:
        """`shares_buffers` says whether a kernel can read one part of a buffer and write
        another."""
        key: list[Any] = []
        known: dict[Reference, Any] = {}
        self.inputs: list[Reference] = []
        self.numbers: list[Any] = []
        self.steps = own = steps[:most]
        placement = None
        place: Any
        for position, step in enumerate(own):
            key.append(rule := step.rule)
            for operand in step.operands:
                if (place := known.get(operand)) is None:
                    place = known[operand] = self._place(operand, known)
                key.append(place)
            self.numbers += step.numbers
            if not rule.writes:
                known[step, 0, rule.layout] = ~position
            elif type(place) is int and place >= 0:
                placement = self._placement(place, shares_buffers and rule.weight > 0)
                del own[position + 1 :]
            elif type(place) is tuple or not rule.outcome.planned[-1].contiguous:
                # It does not simply replace an earlier result, so that needs its memory first.
                count = 1 + (place[0] if type(place) is tuple else ~place)
                self.__init__(steps, count, shares_buffers)  # type: ignore[misc]
                return
        self.held = held_results(own, steps, len(own))
        self.key: tuple[Any, ...] = (*key, tuple(map(truth, self.held)), placement)

    def _place(self, operand: Reference, known: dict[Reference, Any]) -> Any:
        source, offset, layout = operand
        if type(source) is PendingCall:
            if (whole := known.get((source, 0, source.rule.layout), 0)) < 0:
                return ~whole, offset
            operand = memory_of(source), offset, layout
            if operand in known:
                return known[operand]
        known[operand] = position = len(self.inputs)
        self.inputs.append(operand)
        return position

    def _placement(self, position: int, shares_buffers: bool) -> tuple[Any, ...]:
        memory, offset, layout = self.inputs[position]
        neighbours: tuple[tuple[int, bool], ...] = ()
        for other, (allocation, start, own) in enumerate(self.inputs):
            if allocation is memory and other != position:
                is_apart = shares_buffers and are_apart(own, layout, offset - start)
                neighbours += ((other, is_apart),)
        is_last = offset + layout.nbytes == memory.size
        return is_last, layout.nbytes == memory.size, neighbours


def held_results(own: list[PendingCall], steps: list[PendingCall], first: int) -> list[Any]:
    """For each of some steps, the allocation that is to get its result, or None if neither the
    program nor any of `steps[first:]` needs it."""
    held = list(map(call, map(_result, own)))
    if later := steps[first:]:  # Looked at last, since whoever adds a step holds its operands.
        needed = {source for step in later for source, _, _ in step.operands}
        held = [x or (Allocation() if step in needed else None) for x, step in zip(held, own)]  # noqa: B905
    return held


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
