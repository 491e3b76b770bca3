"""Threads that copy host memory.

Ctrl-C inside `concurrent.futures` can leave one of its locks held for good. The queue and the locks
here are written in C, and a job that no worker has taken is done by whoever waits for it.
"""

import _thread
import contextlib
import functools
import queue

from .. import _platform
from ..webgpu.native import copy_without_gil

THREADS = 10


class Copy:
    """`keep` owns one side's memory."""

    def __init__(self, target: memoryview, source: memoryview, keep: object) -> None:
        self._sides: tuple[memoryview, memoryview, object] | None = target, source, keep
        self._lock = _thread.allocate_lock()

    @property
    def done(self) -> bool:
        return self._sides is None

    def start(self) -> None:
        if jobs := _jobs():
            jobs.put(self)

    def finish(self) -> None:
        with self._lock:
            if self._sides is not None:
                copy_without_gil(*self._sides[:2])
                self._sides = None


@functools.cache
def _jobs() -> "queue.SimpleQueue[Copy] | None":
    jobs: queue.SimpleQueue[Copy] = queue.SimpleQueue()
    started = None
    with contextlib.suppress(RuntimeError):  # Python is exiting, or there is no room for more.
        for _ in range(min(THREADS, _platform.usable_cores())):
            _thread.start_new_thread(_work, (jobs,))
            started = jobs
    return started


def _work(jobs: "queue.SimpleQueue[Copy]") -> None:
    _platform.leave_signals_to_other_threads()
    while True:
        jobs.get().finish()
