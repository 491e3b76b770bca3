"""Marks a point in a device's queue."""

import numbers
import threading
from collections.abc import Callable, Generator, Sequence
from time import perf_counter
from typing import Any

from ..errors import ArgumentError, EMComputeError
from ..webgpu.buffers import Buffer
from .engine import RECORDED, Engine, Ticket
from .faults import Origin, callers
from .queue.queue import pause_after


class Delivery:
    """The end of an asynchronous read: filling the host's memory. It happens once."""

    def __init__(self, engine: Engine, source: Buffer, deliver: Callable[[], None]) -> None:
        self._faults = engine.faults
        self._origins = engine.faults.origins([source])
        #: Who asked for the read. asyncio may well finish it in a task of its own.
        self._readers = callers()
        self._deliver: Callable[[], None] | None = deliver
        self._failure: EMComputeError | None = None
        self._lock = threading.RLock()

    def __call__(self) -> None:
        with self._lock:
            if (deliver := self._deliver) is not None:
                try:
                    self._faults.check(self._origins, readers=self._readers)
                    deliver()
                except EMComputeError as error:
                    self._failure = error
                self._deliver = None
        if self._failure is not None:
            raise self._failure

    def cancel(self, failure: EMComputeError | None = None) -> None:
        """Leave the host's memory alone from now on."""
        with self._lock:
            if self._deliver is not None:
                self._deliver, self._failure = None, failure


class Event:
    """The end of a launch and of all that was queued before it. It can be awaited."""

    __slots__ = ("_delivery", "_engine", "_ticket", "_watched")

    def __init__(
        self,
        engine: Engine,
        ticket: Ticket | None,
        delivery: Delivery | None = None,
        watched: Sequence[Ticket] = (),
    ) -> None:
        self._engine = engine
        self._ticket = ticket
        self._delivery = delivery
        #: The earlier parts of the same call that can report a fault.
        self._watched = watched

    def done(self) -> bool:
        """Whether the work has finished. It submits work that is waiting, and does not wait."""
        return self._reached(0.0)

    def wait(self, timeout: float | None = None) -> None:
        """Block until the work has finished; raise TimeoutError after `timeout` seconds."""
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout >= 0):
            raise ArgumentError(f"timeout is {timeout!r}; give seconds, or None to wait for good")
        if not self._reached(timeout):
            raise TimeoutError(f"the GPU has not finished after {timeout} s")
        origins = [each for each in (*self._watched, self._ticket) if isinstance(each, Origin)]
        self._engine.faults.check(awaited=next((each.own for each in origins if each.own), None))

    def _reached(self, timeout: float | None) -> bool:
        self._engine.check()
        batch = self._ticket.batch if isinstance(self._ticket, Origin) else self._ticket
        if batch is RECORDED:
            raise ArgumentError("a recorded launch has not run; wait for the event of replay()")
        if batch is not None and not self._engine.queue.reach(batch, timeout):
            return False
        if self._delivery is not None:
            self._delivery()
        return True

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        start = perf_counter()
        while not self.done():
            yield from asyncio.sleep(pause_after(perf_counter() - start)).__await__()
        self.wait()
