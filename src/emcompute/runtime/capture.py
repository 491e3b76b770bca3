"""What the calling thread's work is being captured by."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from ..errors import ArgumentError
from ..webgpu.buffers import Buffer
from ..webgpu.commands import Command, Stamp
from ..webgpu.pipelines import Range
from .program import Program
from .queue import Grid

if TYPE_CHECKING:
    from .engine import Engine


class Recorder(Protocol):
    def add(
        self, engine: "Engine", program: Program | None, command: Command, keep: Sequence[object]
    ) -> None: ...


class Timer(Protocol):
    def stamp(self, engine: "Engine", name: str) -> Stamp: ...


class Allocated(NamedTuple):
    buffer: Buffer
    size: int


class Launched(NamedTuple):
    program: Program
    ranges: tuple[Range, ...]
    uniform: bytes
    grid: Grid


class Commanded(NamedTuple):
    """A copy or a clear."""

    command: Command


class Uploaded:
    """Host data, which a log does not hold and so cannot repeat."""


Logged: TypeAlias = Allocated | Launched | Commanded | Uploaded


class _Current(threading.local):
    recorder: Recorder | None = None
    timer: Timer | None = None
    #: Whether a fused function is running, whose reads are put off until it returns.
    fusing = False
    #: Gains all that built-in operations do, while one of them is being remembered.
    log: list[Logged] | None = None


current = _Current()


def refuse_in_recording(action: str) -> None:
    if current.recorder is not None:
        raise ArgumentError(f"{action} cannot be recorded; do it before or after record()")
