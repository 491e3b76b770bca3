"""What the calling thread's work is being captured by."""

import contextvars
import threading
from collections.abc import Sequence
from types import CodeType
from typing import Any, TypeAlias

from .. import _interruptions
from ..errors import ArgumentError
from ..memory.pool import Allocation, ImageAllocation

Allocations: TypeAlias = Sequence[Allocation | ImageAllocation]


class _Current(threading.local):
    #: A recording's `Tape` and a profile's `Clock`. They use the Engine, which consults them.
    recorder: Any = None
    timer: Any = None
    #: The code that calls a fused function, if one may be running. Its reads are put off.
    fusing: CodeType | None = None


current = _Current()
#: Tells the asyncio task that records, and those that it starts, from the thread's other tasks.
recording_mark: contextvars.ContextVar[object] = contextvars.ContextVar("recording", default=None)


def recorder() -> Any:
    """What records this call. Another task, a signal handler or a finalizer is no part of what it
    interrupts."""
    found = current.recorder
    if found is None or found.mark is not recording_mark.get():
        return None
    return found if found.depth == _interruptions.depth() else None


def is_fusing() -> bool:
    """Whether this call comes from a fused function, and not from what interrupts one."""
    if current.fusing is not None:
        for code, is_interruption in _interruptions.stack():
            if is_interruption or code is current.fusing:
                return not is_interruption
        current.fusing = None  # An interruption has left it behind.
    return False


def refuse_in_recording(action: str) -> None:
    if current.recorder is not None and recorder() is not None:
        raise ArgumentError(f"{action} cannot be recorded; do it before or after record()")
