"""Threads that copy host memory.

Ctrl-C inside `concurrent.futures` can leave one of its locks held for good. The queue and the locks
here are written in C, and a job that no worker has taken is done by whoever waits for it.
"""

import _thread
import contextlib
import functools
import itertools
import queue
from collections.abc import Iterator

from ... import _platform
from ...webgpu.native import copy_without_gil

THREADS = 10
#: Below this, handing a copy to a thread costs more than it saves.
SMALLEST_SHARE = 1 << 20


class _CopyShare:
    """`keep` owns one side's memory."""

    def __init__(self, target: memoryview, source: memoryview, keep: object) -> None:
        self.sides: tuple[memoryview, memoryview, object] | None = target, source, keep
        self.lock = _thread.allocate_lock()

    def finish(self) -> None:
        with self.lock:
            if self.sides is not None:
                copy_without_gil(*self.sides[:2])
                self.sides = None


class HostCopy:
    """A copy in shares of `step` bytes, for a thread each."""

    def __init__(self, target: memoryview, source: memoryview, keep: object, step: int) -> None:
        self._shares = [
            _CopyShare(target[start : start + step], source[start : start + step], keep)
            for start in range(0, len(source), step)
        ]

    @property
    def done(self) -> bool:
        return all(share.sides is None for share in self._shares)

    def start(self) -> None:
        for share in self._shares:
            sides = share.sides
            if sides and len(sides[1]) >= SMALLEST_SHARE and (jobs := next(_turns(), None)):
                jobs.put(share)
            else:
                share.finish()

    def finish(self) -> None:
        for share in reversed(self._shares):  # Those first whose threads have not woken yet.
            if not share.lock.locked():
                share.finish()
        for share in self._shares:
            share.finish()


@functools.cache
def _turns() -> "Iterator[queue.SimpleQueue[_CopyShare]]":
    """Each thread's queue in turn. On a shared one, each thread would have to wake the next."""
    queues = []
    with contextlib.suppress(RuntimeError):  # Python is exiting, or there is no room for more.
        for _ in range(min(THREADS, _platform.usable_cores())):
            jobs: queue.SimpleQueue[_CopyShare] = queue.SimpleQueue()
            _thread.start_new_thread(_work, (jobs,))
            queues.append(jobs)
    return itertools.cycle(queues)


def _work(jobs: "queue.SimpleQueue[_CopyShare]") -> None:
    _platform.leave_signals_to_other_threads()
    while True:
        jobs.get().finish()
