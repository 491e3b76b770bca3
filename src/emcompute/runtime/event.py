"""Marks a point in a device's queue."""

import numbers
import threading
from collections.abc import Callable, Generator
from time import perf_counter
from typing import Any

from ..errors import ArgumentError, EMComputeError
from .engine import RECORDED, Engine
from .queue import Batch, pause_after


class Delivery:
    """The last step of an asynchronous read: filling the host's memory. It happens once."""

    def __init__(self, engine: Engine, deliver: Callable[[], None]) -> None:
        self._engine = engine
        self._deliver: Callable[[], None] | None = deliver
        self._failure: EMComputeError | None = None
        self._lock = threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            if self._deliver is not None:
                try:
                    self._engine.faults.check()
                    self._deliver()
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

    __slots__ = ("_batch", "_delivery", "_engine")

    def __init__(self, engine: Engine, batch: Batch | None, delivery: Delivery | None = None):
        self._engine = engine
        self._batch = batch
        self._delivery = delivery

    def done(self) -> bool:
        """Whether the work has finished. It submits work that is waiting, and does not wait."""
        return self._reached(0.0)

    def wait(self, timeout: float | None = None) -> None:
        """Block until the work has finished; raise TimeoutError after `timeout` seconds."""
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout >= 0):
            raise ArgumentError(f"timeout is {timeout!r}; give seconds, or None to wait for good")
        if not self._reached(timeout):
            raise TimeoutError(f"the GPU has not finished after {timeout} s")
        self._engine.faults.check()

    def _reached(self, timeout: float | None) -> bool:
        self._engine.check()
        if self._batch is RECORDED:
            raise ArgumentError("a recorded launch has not run; wait for the event of replay()")
        if self._batch is not None and not self._engine.queue.reach(self._batch, timeout):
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
