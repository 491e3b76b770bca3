"""Marks a point in a device's queue."""

import numbers
from collections.abc import Generator
from time import perf_counter
from typing import Any

from ..errors import ArgumentError
from .engine import Engine
from .queue import Batch


class Event:
    """The end of a launch and of all that was queued before it. It can be awaited."""

    __slots__ = ("_batch", "_engine")

    def __init__(self, engine: Engine, batch: Batch | None) -> None:
        self._engine = engine
        self._batch = batch

    def done(self) -> bool:
        """Whether the work has finished. It never blocks, and submits work that is waiting."""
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
        return self._batch is None or self._engine.queue.reach(self._batch, timeout)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        start = perf_counter()
        while not self.done():
            yield from asyncio.sleep(min((perf_counter() - start) / 64, 0.002)).__await__()
        self.wait()
