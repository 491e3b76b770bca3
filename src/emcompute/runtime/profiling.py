"""Measures each launch with the GPU's own clock."""

import functools
import json
import os
from collections.abc import Sequence
from typing import NamedTuple, Self

from .._interruptions import Action, Scope, closes_scope
from ..errors import ArgumentError, UnsupportedError
from ..webgpu.commands import Command, Dispatch, EndPass, Resolve, TimedPass
from ..webgpu.timestamps import Timestamps
from .capture import current
from .engine import Engine
from .queue.submission import Watch
from .queue.transfer import Piece

_LAUNCHES_PER_SET = 1024


class Timing(NamedTuple):
    """One launch. `start` counts seconds from the first launch on its device."""

    name: str
    start: float
    seconds: float
    #: Numbers the devices in the order of their first launch.
    device: int


class Transfer(NamedTuple):
    """Data that crossed the bus."""

    #: "upload" or "download".
    direction: str
    bytes: int


class Compilation(NamedTuple):
    """A kernel that was compiled, with the time that the host spent on it."""

    name: str
    seconds: float


class Clock:
    def __init__(self) -> None:
        self._sets: dict[Engine, list[tuple[Timestamps, list[str | None]]]] = {}
        self._collected: dict[Engine, list[Timing]] = {}
        #: The devices on which the thread has left steps to wait.
        self.engines: set[Engine] = set()
        self.transfers: list[Transfer] = []
        self.compilations: list[Compilation] = []

    def clear(self) -> None:
        self._sets, self.engines, self.transfers, self.compilations = {}, set(), [], []
        self._collected = {}

    def note_transfers(self, direction: str, pieces: Sequence[Piece]) -> None:
        self.transfers += [Transfer(direction, len(piece.host)) for piece in pieces if piece.host]

    def note_compilation(self, name: str, seconds: float) -> None:
        self.compilations.append(Compilation(name, seconds))

    def timed(
        self, engine: Engine, commands: list[Command], actions: list[Action]
    ) -> list[Command]:
        """With a pass of its own for each launch. `actions` gets what goes with queueing them."""
        found: list[Command] = []
        for command in commands:
            if type(command) is Dispatch:
                stamp, confirm = self._stamp(engine, command.program.name)
                found += stamp, command, EndPass()
                actions.append(confirm)
            else:  # A launch's slot is watched before its pass ends.
                is_slot = isinstance(command, Watch) and command.size is None
                found.insert(len(found) - is_slot, command)
        return found

    def _stamp(self, engine: Engine, name: str) -> tuple[TimedPass, Action]:
        """A pair of timestamps, and the step to take when their launch is queued."""
        if "timestamp-query" not in engine.adapter.features:
            raise UnsupportedError(f"profile: {engine.info.name} has no timestamp-query feature")
        sets = self._sets.setdefault(engine, [])
        if not sets or len(sets[-1][1]) >= _LAUNCHES_PER_SET:
            sets.append((Timestamps(engine.context, 2 * _LAUNCHES_PER_SET), []))
        stamps, names = sets[-1]
        names.append(None)
        index = len(names) - 1
        return TimedPass(stamps, 2 * index, 2 * index + 1), functools.partial(
            names.__setitem__, index, name
        )

    def collect(self, engine: Engine) -> None:
        """Read a device's timestamps, which has to happen before it closes."""
        sets, timings, origin = self._sets.get(engine, []), [], None
        if engine in self._collected or not sets:
            return
        number = list(self._sets).index(engine)
        for stamps, names in sets:
            memory = memoryview(bytearray(16 * len(names)))
            unwritten = [index for index, name in enumerate(names) if name is None]
            with engine.lock:  # Resolving one that was never written could wait for ever.
                for index in unwritten:
                    engine.queue.pending += TimedPass(stamps, 2 * index, 2 * index + 1), EndPass()
            engine.synchronize()  # Some drivers resolve a timestamp without waiting for it.
            with engine.lock:
                engine.queue.pending.append(Resolve(stamps, 2 * len(names)))
            engine.read([Piece(stamps.buffer, 0, memory)])
            ticks, scale = memory.cast("Q"), stamps.seconds_per_tick
            origin = ticks[0] if origin is None else origin
            timings += [
                Timing(name, (start - origin) * scale, (end - start) * scale, number)
                for name, start, end in zip(names, ticks[::2], ticks[1::2], strict=True)
                if name is not None
            ]
        self._collected[engine] = timings

    def timings(self) -> list[Timing]:
        for engine in self._sets:
            self.collect(engine)
        return [timing for engine in self._sets for timing in self._collected.get(engine, ())]


class Profile:
    """The GPU time of each launch that a thread made inside `with profile()`."""

    def __init__(self) -> None:
        self._clock = Clock()
        self._scope = Scope(current, "timer", self._clock)
        self._results: tuple[list[Timing], list[Transfer], list[Compilation]] | None = None

    def __enter__(self) -> Self:
        if current.timer is not None:
            raise ArgumentError("this thread is already inside profile()")
        self._clock.clear()
        self._results = None
        self._scope.open()
        return self

    @closes_scope
    def __exit__(self, failure: object, *_: object) -> None:
        if current.timer is not self._clock:
            raise ArgumentError("this thread is not making that profile")
        clock = self._clock
        for engine in [*clock.engines] if failure is None else ():
            if engine.usable and engine.backlog.timer is clock:
                engine.backlog.flush()
        self._scope.close()
        if failure is None:
            self._results = clock.timings(), clock.transfers, clock.compilations
        clock.clear()

    def _abandon(self) -> None:
        """End it, whichever thread is still making it."""
        self._scope.close()

    def _ended(self) -> tuple[list[Timing], list[Transfer], list[Compilation]]:
        if self._results is None:
            raise ArgumentError("a profile has its results only after it has ended without error")
        return self._results

    @property
    def launches(self) -> list[Timing]:
        """Each launch in order, with its `name`, `start`, `seconds` and `device`."""
        return self._ended()[0]

    @property
    def transfers(self) -> list[Transfer]:
        """What crossed the bus, in order: `direction` is "upload" or "download", with `bytes`."""
        return self._ended()[1]

    @property
    def compilations(self) -> list[Compilation]:
        """Each kernel that was compiled, with its `name` and the host's `seconds`."""
        return self._ended()[2]

    def __str__(self) -> str:
        times: dict[str, list[float]] = {}
        for launch in self.launches:
            times.setdefault(launch.name, []).append(launch.seconds)
        whole = sum(launch.seconds for launch in self.launches) or 1.0
        width = max(map(len, ["kernel", *times]))
        lines = [f"{'kernel':<{width}}  launches    total ms     mean us   share"]
        for name, each in sorted(times.items(), key=lambda item: -sum(item[1])):
            total = sum(each)
            lines.append(
                f"{name:<{width}}  {len(each):8}  {total * 1e3:10.3f}  "
                f"{total / len(each) * 1e6:10.1f}  {total / whole:6.1%}"
            )
        return "\n".join(lines)

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write a trace in Chrome's format, which Perfetto opens too."""
        events = [
            {"name": name, "ph": "X", "ts": start * 1e6, "dur": time * 1e6, "pid": device, "tid": 0}
            for name, start, time, device in self.launches
        ]
        try:
            with open(os.fspath(path), "w", encoding="utf-8") as file:
                json.dump({"traceEvents": events}, file)
        except (OSError, TypeError, ValueError) as error:
            raise ArgumentError(f"cannot write the trace: {error}") from error


def profile() -> Profile:
    """Time this thread's launches: `with profile() as p:`, then `print(p)` or `p.save(path)`."""
    return Profile()
