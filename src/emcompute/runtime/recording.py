"""Captures work once, to run it many times."""

from collections.abc import Sequence
from typing import Any, Self

from ..errors import ArgumentError
from ..webgpu.commands import Command
from .capture import current, refuse_in_recording
from .device import engine_of
from .engine import Engine
from .event import Event
from .geometry import whole_number
from .program import Program


class _Tape:
    def __init__(self) -> None:
        self.engine: Engine | None = None
        #: A launch's command holds its uniform values, in place of where they are.
        self.steps: list[tuple[Program | None, Command]] = []
        #: The pool must not lend the memory that the steps use to anybody else.
        self.keep: list[object] = []

    def add(
        self, engine: Engine, program: Program | None, command: Command, keep: Sequence[object]
    ) -> None:
        if self.engine not in (None, engine):
            raise ArgumentError("a recording holds the work of one Device; make one for each")
        self.engine = engine
        self.steps.append((program, command))
        self.keep += keep


class Recording:
    """The launches, fills and device copies that a thread made inside `with record()`."""

    def __init__(self) -> None:
        self._tape = _Tape()
        self._state = "has not been made yet"

    def __enter__(self) -> Self:
        refuse_in_recording("another record()")
        if self._state != "has not been made yet":
            raise ArgumentError("a recording is made once; call record() for another")
        self._state = "is still being made"
        current.recorder = self._tape
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if current.recorder is not self._tape:
            raise ArgumentError("this thread is not making that recording")
        current.recorder = None
        self._state = "" if failure is None else "was cut short by an error"

    def _abandon(self) -> None:
        """End it if this thread is still making it."""
        if current.recorder is self._tape:
            self.__exit__(True)

    def replay(self, times: int = 1) -> Event:
        """Queue the recorded work, on the same arrays, `times` times over."""
        if self._state:
            raise ArgumentError(f"replay: the recording {self._state}")
        count = whole_number(times)
        if count is None or count < 0:
            raise ArgumentError(f"replay: times is {times!r}; give a count")
        tape = self._tape
        engine = tape.engine or engine_of(None)
        engine.check()
        for _ in range(count if tape.steps else 0):
            if current.recorder is None:
                _enqueue(engine, tape.steps)
                continue
            for program, command in tape.steps:
                current.recorder.add(engine, program, command, (tape,))
        return Event(engine, engine.settle())


def _enqueue(engine: Engine, steps: list[tuple[Program | None, Any]]) -> None:
    queue, is_timed = engine.queue, current.timer is not None
    with engine.lock:
        engine.check()
        for program, command in steps:
            if program is None:
                queue.batch.commands.append(command)
            elif is_timed or program.monitor is not None:
                engine.launch(program, command[0], command[1], command[2], ())
            else:
                queue.dispatch(*command)
            if len(queue.batch.commands) >= queue.capacity:
                queue.settle()
        queue.settle()


def record() -> Recording:
    """Capture this thread's launches, fills and device copies without running them.

    Use it as `with record() as steps:`, and then call `steps.replay()`. Numbers, dicts and
    read-only host arrays are frozen; to vary a uniform, pass an Array and write to it. State
    carries from one replay to the next only if it is updated in place: `x += 1`, not `x = x + 1`.
    """
    refuse_in_recording("another record()")
    return Recording()
