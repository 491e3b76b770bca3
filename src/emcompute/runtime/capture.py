"""What the calling thread's work is being captured by."""

import contextvars
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from .. import _interruptions
from ..errors import ArgumentError
from ..memory.pool import Allocation, ImageAllocation

Allocations: TypeAlias = Sequence[Allocation | ImageAllocation]
#: Each is the positions of some allocations, and of those that are written from them.
Flows: TypeAlias = Sequence[tuple[Iterable[int], Iterable[int]]]


class _Current(threading.local):
    #: A recording's `Tape` and a profile's `Clock`. They use the Engine, which consults them.
    recorder: Any = None
    timer: Any = None
    #: Whether it is in a fused function, whose steps stay together for as long as they can.
    is_fusing = False
    #: Whether the tapes know the launch that it is queueing.
    is_on_tape = False


current = _Current()
#: The tapes of the gradients that are being taken, in any thread. Each is told of every call, and
#: of every write to memory.
tapes: list[weakref.ref[Any]] = []
#: Tells the asyncio task that records, and those that it starts, from the thread's other tasks.
recording_mark: contextvars.ContextVar[object] = contextvars.ContextVar("recording", default=None)


def recorder() -> Any:
    """What records this call. Another task, a signal handler or a finalizer is no part of what it
    interrupts."""
    found = current.recorder
    if found is None or found.mark is not recording_mark.get():
        return None
    return found if found.depth == _interruptions.depth() else None


def living_tapes() -> list[Any]:
    """The innermost comes first. What it copies before a write is then logged before that write by
    the checkpoints of the others."""
    return [tape for reference in tapes[::-1] if (tape := reference())]


def refuse_in_recording(action: str) -> None:
    if current.recorder is not None and recorder() is not None:
        raise ArgumentError(f"{action} cannot be recorded; do it before or after record()")
