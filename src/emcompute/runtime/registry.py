"""The queues of this process: one for each adapter, from its first use to the exit."""

import atexit
import contextlib
import threading

from ..errors import EMComputeError
from ..webgpu.adapters import Adapter
from ..webgpu.threads import on_deep_stack
from .queue import Queue

_EXIT_SECONDS = 10.0

_queues: dict[Adapter, Queue] = {}
_queues_lock = threading.RLock()


def queue_for(adapter: Adapter) -> Queue:
    """The queue that all devices on an adapter share. A lost one is replaced."""

    def usable() -> Queue | None:
        queue = _queues.get(adapter)
        return queue if queue is not None and queue.context.lost is None else None

    def open_once() -> Queue:
        with _queues_lock:
            queue = _queues[adapter] = usable() or Queue(adapter)
            return queue

    return usable() or on_deep_stack(open_once)


def release_dropped() -> None:
    """Give the driver back what was dropped, which otherwise waits for the queue's next use."""
    for queue in list(_queues.values()):
        if queue.context.lost is None:
            with queue.lock:
                queue.context.collect()
                queue.advance()


@atexit.register
def drain() -> None:
    """Let submitted work end before the process does: a driver that is still compiling or running
    it crashes when its exit handlers pull its state away."""
    for queue in list(_queues.values()):
        with contextlib.suppress(EMComputeError):
            if queue.context.lost is None:
                queue.wait_until(lambda flight=queue.flight: not flight, _EXIT_SECONDS)  # type: ignore[misc]
