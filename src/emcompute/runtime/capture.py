"""What the calling thread's work is being captured by."""

import contextvars
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from .. import _interruptions
from ..errors import ArgumentError
from ..memory.pool import Allocation, ImageLoan
from ..webgpu.commands import Command, Stamp

if TYPE_CHECKING:
    from .engine import Engine

F = TypeVar("F", bound=Callable[..., Any])

Loans: TypeAlias = Sequence[Allocation | ImageLoan]


class Recorder(Protocol):
    #: `_interruptions.depth()` where it began.
    depth: int
    #: The value of `recording_mark` for the code that it records.
    mark: object
    #: Copies that have been updated in place, and not yet assigned to where they came from.
    unassigned: set[Allocation]

    def add(
        self,
        engine: "Engine",
        commands: Sequence[Command],
        loans: Loans,
        read: Iterable[int],
        written: Iterable[int],
    ) -> None: ...

    def allocate(self, engine: "Engine", size: int) -> Allocation: ...


class Timer(Protocol):
    def stamp(self, engine: "Engine", name: str) -> tuple[Stamp, _interruptions.Step]: ...


class _Current(threading.local):
    recorder: Recorder | None = None
    timer: Timer | None = None
    #: The code that calls a fused function, if one may be running. Its reads are put off.
    fusing: CodeType | None = None


current = _Current()
#: Tells the asyncio task that records, and those that it starts, from the thread's other tasks.
recording_mark: contextvars.ContextVar[object] = contextvars.ContextVar("recording", default=None)


def recorder() -> Recorder | None:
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


class Scope:
    """Sets an attribute of `current` for a `with` block, and never for longer.

    Ctrl-C can stop `__exit__` before its first line. But the `with` statement lets go of that
    method however it ends, and a weak reference to it then clears the attribute.
    """

    def __init__(self, attribute: str, value: object) -> None:
        self._attribute, self._value = attribute, value
        self._thread: dict[str, object] = {}
        self.exit: Callable[[], object] = lambda: None
        self._guard: object = None

    def open(self) -> None:
        self._thread = vars(current)
        end = functools.partial(self._thread.pop, self._attribute)
        self._guard = self.exit() and weakref.ref(self.exit(), end)
        self._thread[self._attribute] = self._value

    @property
    def is_open(self) -> bool:
        return self._thread.get(self._attribute) is self._value

    def close(self) -> None:
        """Any thread may."""
        if self.is_open:
            self._thread.pop(self._attribute, None)
        self._guard = None


class _ExitMethod:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, instance: Any, _owner: object = None) -> Callable[..., Any]:
        if instance is None:
            return self._function
        # A bound method would be taken apart, and dropped, before it is called.
        bound = functools.partial(self._function, instance)
        instance._scope.exit = weakref.ref(bound)
        return bound


def closes_scope(function: F) -> F:
    """For the `__exit__` of a class that has a `_scope`."""
    return _ExitMethod(function)  # type: ignore[return-value]
