"""The queues of this process: one for each adapter, from its first use to the exit."""

import atexit
import contextlib
import threading

from .. import _output
from ..errors import EMComputeError
from ..webgpu.adapters import Adapter
from ..webgpu.threads import has_forked, on_deep_stack
from .faults import take_unseen
from .queue.queue import Queue
from .queue.submission import Watch

_EXIT_SECONDS = 10.0
_MOST_MESSAGES = 10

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
    it crashes when its exit handlers pull its state away. Then print the faults that nobody saw."""
    if has_forked():
        return
    for queue in list(_queues.values()):
        with contextlib.suppress(EMComputeError):
            if queue.context.lost is None:
                _finish(queue)
    messages = take_unseen()
    if len(messages) > _MOST_MESSAGES:
        messages[_MOST_MESSAGES:] = [f"and {len(messages) - _MOST_MESSAGES:,} more"]
    for message in messages:
        _output.write(f"EMCompute: a fault that nobody waited for: {message}\n", is_error=True)


def _finish(queue: Queue) -> None:
    """Work that was never submitted is left undone, unless it could report a fault."""
    could_report = any(isinstance(command, Watch) for command in queue.pending[:])
    if not could_report or queue.reach(queue.batch, _EXIT_SECONDS):
        queue.wait_until(lambda: not queue.flight, _EXIT_SECONDS)
