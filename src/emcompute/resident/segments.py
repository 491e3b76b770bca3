"""Steps, which are calls that have been checked, and segments, which are steps that share a plan.

A segment ends with its first write to memory. Its key says all that its plan depends on: each
step's rule and where its operands come from, which results are kept, and how the write lies to the
inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.layout import Layout, are_apart
from ..memory.pool import Allocation
from .rules import Rule

#: An array as a step holds it: its Allocation, or the Step that makes it; its offset; its layout.
Reference: TypeAlias = tuple[Any, int, Layout]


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

    __slots__ = ("inputs", "kept", "key", "numbers", "steps")

    def __init__(self, steps: list[PendingCall], most: int, shares_buffers: bool) -> None:
        """`shares_buffers` says whether a kernel can read one part of a buffer and write
        another."""
        key: list[Any] = []
        known: dict[Any, Any] = {}
        inputs: list[Reference] = []
        numbers: list[Any] = []
        place: Any
        placement, own = None, steps[:most]
        self.steps, self.inputs, self.numbers = own, inputs, numbers
        for position, step in enumerate(own):
            key.append(rule := step.rule)
            for operand in step.operands:
                if type(source := operand[0]) is not PendingCall:
                    place = known.setdefault(operand, count := len(inputs))
                    if place == count:
                        inputs.append(operand)
                elif operand[2] is not source.rule.layout or (place := known.get(source)) is None:
                    place = self._place(operand, known)
                key.append(place)
            numbers += step.numbers
            if not rule.writes:
                known[step] = ~position
            elif type(place) is int and place >= 0:
                placement = self._placement(place, shares_buffers and rule.weight > 0)
                del own[position + 1 :]
            elif type(place) is tuple or not rule.outcome.planned[-1].contiguous:
                # It does not simply replace an earlier result, so that needs its memory first.
                count = 1 + (place[0] if type(place) is tuple else ~place)
                self.__init__(steps, count, shares_buffers)  # type: ignore[misc]
                return
        self.kept = kept_results(own, steps, key)
        key.append(placement)
        self.key = tuple(key)

    def _place(self, operand: Reference, known: dict[Any, Any]) -> Any:
        """That of a view of a result, or of a result that has been queued since it was used."""
        source, offset, layout = operand
        if source in known:
            return ~known[source], offset
        if (stored := (memory_of(source), offset, layout)) not in known:
            known[stored] = len(self.inputs)
            self.inputs.append(stored)
        return known[stored]

    def _placement(self, position: int, shares_buffers: bool) -> tuple[Any, ...]:
        memory, offset, layout = self.inputs[position]
        neighbours: tuple[tuple[int, bool], ...] = ()
        for other, each in enumerate(self.inputs):
            if each[0] is memory and other != position:
                is_apart = shares_buffers and are_apart(each[2], layout, offset - each[1])
                neighbours += ((other, is_apart),)
        is_last = offset + layout.nbytes == memory.size
        return is_last, layout.nbytes == memory.size, neighbours


def kept_results(own: list[PendingCall], steps: list[PendingCall], flags: list[Any]) -> list[Any]:
    """Those of the first steps whose results the program or a later step still needs, each with the
    allocation that is to get it. `flags` gets whether each of `own` is among them."""
    kept, first = [], len(flags)
    for step in own:
        if held := step.result():
            kept.append((step, held))
        flags.append(held is not None)
    if len(steps) == len(own):  # Looked at last, since whoever adds a step holds its operands.
        return kept
    found = dict(kept)
    needed = {source for step in steps[len(own) :] for source, _, _ in step.operands}
    flags[first:] = [step in found or step in needed for step in own]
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
