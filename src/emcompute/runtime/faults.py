"""Errors that a kernel reports while it runs, held until somebody waits."""

import threading
import weakref
from collections.abc import Callable

from ..errors import EMComputeError
from ..wgsl.status import FAULTS, FAULTS_BYTES, FLAGS
from .program import Monitor


class _Thread:
    """Stands for a thread, and goes when it ends. C threads are not listed anywhere else."""


_local = threading.local()


def _this_thread() -> _Thread:
    thread: _Thread = vars(_local).setdefault("thread", _Thread())
    return thread


class Faults:
    """A fault is raised in the thread that made the launch, at its next wait or read. Until then
    any other thread that waits gets it once too, since it may be reading the same results."""

    def __init__(self) -> None:
        self._held: dict[
            weakref.ref[_Thread], tuple[Callable[[], EMComputeError], weakref.WeakSet[_Thread]]
        ] = {}

    def watcher(self, monitor: Monitor) -> Callable[[memoryview], None]:
        """What to call with the status of a launch that this thread is making."""
        launcher = weakref.ref(_this_thread())
        hash(launcher)  # A weak reference can be hashed later only if it was while alive.

        def hold(status: memoryview) -> None:
            if status.cast("I")[FAULTS] or status.cast("I")[FLAGS]:
                report = bytes(status[:FAULTS_BYTES])
                self._held.setdefault(
                    launcher, (lambda: monitor.explain(report), weakref.WeakSet())
                )
            if monitor.show is not None:
                monitor.show(status)

        return hold

    def check(self) -> None:
        """Raise a fault that this thread has not seen."""
        if not self._held:
            return
        thread = _this_thread()
        for launcher, (error, told) in list(self._held.items()):
            if launcher() in (thread, None):
                self._held.pop(launcher, None)
            if thread not in told:
                told.add(thread)
                raise error()
