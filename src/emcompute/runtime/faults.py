"""Errors that a kernel reports while it runs, and who is told of them.

The thread or task that made the launch is told at its next wait or read. So is whoever reads what
the launch wrote, or anything computed from that. Nobody is told of one fault twice. One that nobody
has been told of is printed at exit.
"""

import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ..compiler.wgsl.status import FAULTS, FAULTS_BYTES, FLAGS
from ..webgpu.context import Resource
from .program import Monitor
from .queue.queue import Batch


class _Thread:
    """Stands for a thread, and goes when it ends. C threads are not listed anywhere else."""

    def done(self) -> bool:
        return False


#: A `_Thread`, or an asyncio task.
Caller: TypeAlias = weakref.ref[Any]


def _hashed(caller: object) -> Caller:
    reference = weakref.ref(caller)
    hash(reference)  # A weak reference can be hashed later only if it was while alive.
    return reference


class _Local(threading.local):
    def __init__(self) -> None:
        self._thread = _Thread()
        self.caller = _hashed(self._thread)


_local = _Local()


def callers() -> list[Caller]:
    """The task that is running, if there is one, and this thread."""
    asyncio: Any = sys.modules.get("asyncio")
    loop = hasattr(asyncio, "current_task") and asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    return [_local.caller] if task is None else [_hashed(task), _local.caller]


class Fault:
    def __init__(self, monitor: Monitor, status: bytes, launcher: Caller) -> None:
        self.monitor, self.status, self.launcher = monitor, status, launcher
        self.told: set[Caller] = set()

    @property
    def is_orphaned(self) -> bool:
        launcher = self.launcher()
        return launcher is None or launcher.done()


#: The faults that a device holds for their launchers. They outlive the device here.
_held_anywhere: dict[Fault, None] = {}


def take_unseen() -> list[str]:
    """The messages of the faults that nobody has been told of, each once."""
    faults = [fault for fault in [*_held_anywhere] if not fault.told]
    _held_anywhere.clear()
    return list(dict.fromkeys(str(fault.monitor.explain(fault.status)) for fault in faults))


class Origin:
    """A call that could report a fault, or that read the results of one that could."""

    def __init__(self, faults: "Faults", sources: Sequence["Origin"], written: list[Resource]):
        self._faults, self._sources, self.written = faults, sources, written
        self.batch: Batch | None = None
        #: Until then, what is computed from its results alone can join `written`.
        self.is_settled = False
        #: Once it has run: its first fault, and that with those of its sources.
        self.own: Fault | None = None
        self.all: list[Fault] = []

    def receive(self, monitor: Monitor, launcher: Caller, shown: list[bool], status: bytes) -> None:
        """The watcher of one of its launches. `shown` starts empty."""
        if not status:
            return
        words = memoryview(status).cast("I")
        if (words[FAULTS] or words[FLAGS]) and self.own is None:
            self.own = Fault(monitor, status[:FAULTS_BYTES], launcher)
        if self.own is not None and not self.own.told:
            _held_anywhere[self._faults.held.setdefault(launcher, self.own)] = None
        if monitor.show is not None and not shown:
            shown.append(True)
            monitor.show(memoryview(status))

    def settle(self, _status: bytes) -> None:
        """The watcher after those. Its sources came earlier in the queue, so they are settled."""
        self.is_settled = True
        found = self.all if self.own is None else [*self.all, self.own]
        for source in self._sources:
            found = source.all + found
        # A kernel that goes wrong in each round of a loop is one fault until somebody is told.
        kinds: dict[tuple[Caller, Monitor], Fault] = {}
        for fault in found:
            kind = fault.launcher, fault.monitor
            if kind not in kinds or kinds[kind].told:
                kinds[kind] = fault
        self.all = list(kinds.values())
        if not kinds:
            self.unmark()
        self._sources = ()

    def unmark(self) -> None:
        marks = self._faults.marks
        for buffer in self.written:
            if marks.get(buffer) is self:
                marks.pop(buffer, None)
        self.written = []


class Faults:
    def __init__(self) -> None:
        #: The buffers that are spoiled, or may turn out to be. Usually there are none.
        self.marks: dict[Resource, Origin] = {}
        #: The first fault that each launcher has still to be told of.
        self.held: dict[Caller, Fault] = {}

    def origins(self, buffers: Iterable[Resource]) -> dict[Resource, Origin]:
        return {buffer: origin for buffer in buffers if (origin := self.marks.get(buffer))}

    def _release(self, launcher: Caller) -> None:
        if (fault := self.held.pop(launcher, None)) is not None:
            _held_anywhere.pop(fault, None)

    def check(
        self,
        read: dict[Resource, Origin] | None = None,
        awaited: Fault | None = None,
        is_device_wide: bool = False,
        readers: list[Caller] | None = None,
    ) -> None:
        """Raise a fault that is this caller's, that spoiled what it has read, or that it has waited
        for. A wait for the whole device also gets those whose launcher has ended untold."""
        if not (self.held or read or awaited):
            return
        readers = readers or callers()
        found = [fault for origin in (read or {}).values() for fault in origin.all]
        own = [*filter(None, map(self.held.get, readers))]
        orphans = [
            fault
            for fault in [*self.held.values()]
            if fault.is_orphaned and (fault.told or is_device_wide)
        ]
        found += filter(None, [awaited, *own, *(fault for fault in orphans if not fault.told)])
        raised = next((fault for fault in found if fault.told.isdisjoint(readers)), None)
        # A raised fault stands for its launcher's others, and for its kernel's that are orphaned.
        # The rest stay for the next wait.
        for fault in own:
            if raised is None or fault.launcher == raised.launcher:
                self._release(fault.launcher)
        for fault in orphans:
            if raised is None or fault.told or fault.monitor is raised.monitor:
                self._release(fault.launcher)
        for buffer, origin in (read or {}).items():
            if self.marks.get(buffer) is origin:
                self.marks.pop(buffer, None)
        if raised is not None:
            raised.told.add(raised.launcher if raised.launcher in readers else readers[0])
            raise raised.monitor.explain(raised.status)
