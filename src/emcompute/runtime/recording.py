"""Captures work once, to run it many times."""

import weakref
from collections.abc import Sequence
from typing import Any, Self

from .. import _interruptions
from .._interruptions import Scope, closes_scope
from ..core.geometry import whole_number
from ..errors import ArgumentError
from ..memory.pool import Allocation, ImageAllocation
from ..webgpu.commands import Command, Dispatch
from ..webgpu.context import Resource
from .capture import Allocations, Flows, current, living_tapes, recorder, recording_mark
from .device import engine_of
from .engine import NO_BACKLOG, Engine, Ticket
from .event import Event
from .queue.queue import BATCH_COMMANDS

#: A replay is queued in parts, so that the GPU starts on the first while the host encodes the rest.
#: The first has about this many commands, and they double from there, as batches do.
_FIRST_COMMANDS = 8


class _RecordedCalls:
    """Some whole calls. It holds their memory, which the pool must not give to anybody else."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.allocations: list[Allocation | ImageAllocation] = []
        #: Positions among the allocations, one for each buffer.
        self.read: dict[Resource, int] = {}
        self.written: dict[Resource, int] = {}
        self.is_watched = False


class Tape:
    def __init__(self) -> None:
        #: `_interruptions.depth()` where it began, and `recording_mark` in the recorded code.
        self.depth, self.mark = 0, object()
        #: For each copy that an index on the device has given, what was indexed and by what.
        self.origins: weakref.WeakKeyDictionary[Allocation, object] = weakref.WeakKeyDictionary()
        #: Those that have been updated in place, and not yet assigned to where they came from.
        self.unassigned: set[Allocation] = set()
        self.engine: Engine | None = None
        self.backlog: Any = NO_BACKLOG
        self.parts: list[_RecordedCalls] = []
        #: The memory of the operations' results, and those uses of it that have ended.
        self._own: dict[Resource, Allocation] = {}
        self._parents: dict[weakref.ref[Allocation], Allocation] = {}
        self._returned: list[weakref.ref[Allocation]] = []
        self._idle: dict[int, list[Allocation]] = {}

    @property
    def own_buffers(self) -> list[Resource]:
        """Those that each replay fills."""
        return [*self._own]

    @property
    def used_buffers(self) -> set[Resource]:
        return {each.buffer for part in self.parts for each in part.allocations}

    @property
    def written_buffers(self) -> set[Resource]:
        return {buffer for part in self.parts for buffer in part.written}

    def living(self) -> int:
        """How many of the recorded operations' results are still held."""
        return len(self._parents) - len(self._returned)

    def has_made(self, allocation: Allocation) -> bool:
        """Whether it holds the result of a recorded operation."""
        step = allocation.step
        return step.backlog is self.backlog if step else allocation.buffer in self._own

    def use(self, engine: Engine) -> None:
        if self.engine not in (None, engine):
            raise ArgumentError("a recording holds the work of one Device; make one for each")
        self.engine = engine

    def add(
        self,
        engine: Engine,
        commands: Sequence[Command],
        allocations: Allocations,
        flows: Flows,
    ) -> None:
        self.use(engine)
        read, written = ([n for flow in flows for n in flow[side]] for side in range(2))
        full = min(_FIRST_COMMANDS << len(self.parts) >> 1, BATCH_COMMANDS)
        if not self.parts or len(self.parts[-1].commands) >= full:
            self.parts.append(_RecordedCalls())
        part, first = self.parts[-1], len(self.parts[-1].allocations)
        # Holding an array that was made here would keep its memory from being used again.
        part.allocations += [self._own.get(each.buffer, each) for each in allocations]
        part.read |= {
            allocations[n].buffer: first + n
            for n in read
            if allocations[n].buffer not in part.written
        }
        part.written |= {allocations[n].buffer: first + n for n in written}
        part.is_watched |= any(type(c) is Dispatch and c.program.monitor for c in commands)
        part.commands += commands

    def allocate(self, engine: Engine, size: int) -> Allocation:
        """Memory that the recorded commands fill, which may be that of an array dropped earlier in
        this recording: at each replay, that array's life is over by then too."""
        self.use(engine)
        while self._returned:
            parent = self._parents.pop(self._returned.pop())
            self._idle.setdefault(parent.buffer.size, []).append(parent)
        fitting = [n for n, idle in self._idle.items() if idle and size <= n <= max(2 * size, 4096)]
        if fitting:
            parent = self._idle[min(fitting)].pop()
        else:
            parent = engine.new_memory(size)
            self._own[parent.buffer] = parent
        allocation = Allocation()
        allocation.buffer, allocation.size = parent.buffer, size
        allocation.engine, allocation.parent, allocation.step = engine, parent, None
        self._parents[weakref.ref(allocation, self._returned.append)] = parent
        return allocation


class Recording:
    """The launches, fills and device copies that a thread made inside `with record()`."""

    def __init__(self) -> None:
        self._tape = Tape()
        self._scope = Scope(current, "recorder", self._tape)
        self._has_begun = self._is_whole = False

    def __enter__(self) -> Self:
        _refuse_another()
        if self._has_begun:
            raise ArgumentError("a recording is made once; call record() for another")
        self._has_begun, self._tape.depth = True, _interruptions.depth()
        recording_mark.set(self._tape.mark)
        self._scope.open()
        return self

    @closes_scope
    def __exit__(self, failure: object, *_: object) -> None:
        if current.recorder is not self._tape:
            raise ArgumentError("this thread is not making that recording")
        self._scope.close()
        if failure is None and self._tape.backlog.steps:
            self._tape.backlog.flush()
        if failure is None and self._tape.unassigned:
            raise ArgumentError(
                "record: an array that came from an index on the device was updated in place, but "
                "it is a copy, so the update would be lost; write a[i] += value in one step"
            )
        self._is_whole = failure is None

    def _abandon(self) -> None:
        """End it, whichever thread is still making it."""
        self._scope.close()

    def replay(self, times: int = 1) -> Event:
        """Queue the recorded work, on the same arrays, `times` times over."""
        if not self._is_whole:
            state = "is still being made" if self._scope.is_open else "was cut short by an error"
            raise ArgumentError(
                f"replay: the recording {state if self._has_begun else 'has not been made yet'}"
            )
        count = whole_number(times)
        if count is None or count < 0:
            raise ArgumentError(f"replay: times is {times!r}; give a count")
        parts = self._tape.parts
        engine = self._tape.engine or engine_of(None)
        engine.check()
        for each in living_tapes():
            each.before_replay(self._tape.written_buffers)
        tickets: list[Ticket] = []

        def enqueue_parts() -> None:
            for part in parts:
                read, written = part.read.values(), part.written.values()
                ticket = engine.enqueue(
                    part.commands, part.allocations, read, written, part.is_watched
                )
                if part.is_watched:
                    tickets.append(ticket)

        for _ in range(count if parts else 0):
            with engine.lock:
                enqueue_parts()
        return Event(engine, engine.settle(), watched=tickets)


def _refuse_another() -> None:
    if current.recorder is not None:
        where = "" if recorder() else " in another task, a signal handler or a finalizer"
        raise ArgumentError(
            f"another record(){where} cannot be recorded; do it before or after record()"
        )


def record() -> Recording:
    """Capture this thread's or task's launches, fills and device copies without running them.

    Use it as `with record() as steps:`, and then call `steps.replay()`. Numbers, dicts and
    read-only host arrays are frozen; to vary a uniform, pass an Array and write to it. State
    carries from one replay to the next only if it is updated in place: `x += 1`, not `x = x + 1`.
    """
    _refuse_another()
    return Recording()
