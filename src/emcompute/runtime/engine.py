"""The inside of a Device: its limits and memory, over the queue of its adapter."""

import functools
import weakref
from collections.abc import Callable, Sequence

from ..errors import DeviceLostError, EMComputeError
from ..webgpu.adapters import Adapter
from ..webgpu.pipelines import Bound, Pipeline
from . import transfer
from .direct import Lane
from .faults import Faults
from .pool import Allocation, Pool
from .program import Program
from .queue import Batch, Grid, Queue, queue_for

_lanes: dict[Queue, Lane] = {}


def _forget_bind_groups(programs: "weakref.WeakSet[Program]") -> None:
    for program in programs:
        program.cache.clear()


class Engine:
    """All work for one Device goes through here."""

    def __init__(self, adapter: Adapter, limits: dict[str, int], memory_limit: int | None) -> None:
        self.adapter = adapter
        self.info = adapter.info
        self.limits = limits
        self.queue = queue_for(adapter)
        self.context = self.queue.context
        self.lock = self.queue.lock
        self.faults = Faults()
        self.closed = False
        self._programs: weakref.WeakSet[Program] = weakref.WeakSet()
        forget = functools.partial(_forget_bind_groups, self._programs)
        self.pool = Pool(self.queue, limits["max_buffer_size"], memory_limit, forget)

    @property
    def usable(self) -> bool:
        return not self.closed and self.context.lost is None

    def check(self) -> None:
        """Raise if the device is gone. Call it before taking the lock, which a fork leaves held."""
        if self.context.lost is not None:
            self.context.check()
        if self.closed:
            raise DeviceLostError(f"this Device ({self.info.name}) is closed; make a new one")

    def program(
        self,
        pipeline: Pipeline,
        name: str,
        explain: Callable[[bytes], EMComputeError] | None = None,
    ) -> Program:
        program = Program(pipeline, name, explain)
        with self.lock:
            self._programs.add(program)
        return program

    def allocate(self, size: int) -> Allocation:
        """Memory with any contents, so the caller must fill it."""
        self.check()
        with self.lock:
            return self.pool.allocate(size)

    def launch(
        self,
        program: Program,
        bound: Bound,
        constants: tuple[bytes, ...],
        grid: Grid,
        faults: Faults | None = None,
    ) -> None:
        """Queue a dispatch. Hold the lock. `faults` takes its fault, if not the device."""
        self.queue.dispatch(bound, constants, grid)
        if program.explain is not None:
            self.queue.watch((faults or self.faults).watcher(program.explain))

    def run_direct(
        self,
        program: Program,
        arguments: Sequence[bytes | memoryview],
        written: Sequence[int],
        grid: Grid,
    ) -> bool:
        """Run a launch that fits the direct lane, unless it would hold up other threads by
        waiting behind earlier work."""
        queue = self.queue
        with self.lock:
            if queue.flight:
                queue.advance()
            if queue.flight or queue.batch.commands:
                return False
            lane = _lanes.pop(queue, None) or Lane(queue)
            lane.run(program, arguments, written, grid)
            _lanes[queue] = lane
        return True

    def read(self, pieces: Sequence[transfer.Piece], faults: Faults | None = None) -> None:
        """Wait for all queued work, and then fill host memory."""
        self.check()

        def check() -> None:
            if faults is not None:
                faults.check()
            self.faults.check()

        transfer.download(self.queue, pieces, check)

    def flush(self) -> Batch:
        self.check()
        with self.lock:
            return self.queue.flush()

    def trim(self) -> None:
        """Give all idle memory back to the driver."""
        self.queue.wait(self.flush())
        with self.lock:
            self.pool.shrink(0)
            self.queue.staging.trim()
            self.context.collect()
            self.queue.advance()

    def close(self) -> None:
        if self.usable:
            self.trim()
        self.closed = True
