"""What the calling thread's work is being captured by."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import ArgumentError
from ..webgpu.commands import Command, Stamp
from .program import Program

if TYPE_CHECKING:
    from .engine import Engine


class Recorder(Protocol):
    def add(
        self, engine: "Engine", program: Program | None, command: Command, keep: Sequence[object]
    ) -> None: ...


class Timer(Protocol):
    def stamp(self, engine: "Engine", name: str) -> Stamp: ...


class _Current(threading.local):
    recorder: Recorder | None = None
    timer: Timer | None = None
    #: Whether a fused function is running, whose reads are put off until it returns.
    fusing = False
    #: Gains (buffer, size) for an allocation, the arguments of each `Engine.run` and
    #: `Engine.command` but `keep`, and None for an upload.
    log: list[Any] | None = None


current = _Current()


def refuse_in_recording(action: str) -> None:
    if current.recorder is not None:
        raise ArgumentError(f"{action} cannot be recorded; do it before or after record()")
