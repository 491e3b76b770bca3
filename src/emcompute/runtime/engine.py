"""The inside of a Device: its limits and memory, over the queue of its adapter."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..errors import DeviceLostError
from ..webgpu.adapters import Adapter
from ..webgpu.buffers import Buffer
from ..webgpu.commands import CLEAR, Command
from ..webgpu.pipelines import Bound, Pipeline, Range
from . import transfer
from .capture import Allocated, Commanded, Launched, Uploaded, current
from .direct import Lane
from .faults import Faults
from .pool import Allocation, Pool
from .program import Monitor, Program
from .queue import Batch, Grid, Queue
from .registry import queue_for

#: What stands for the batch of work that was recorded, not queued.
RECORDED = Batch(-1)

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
        #: The public face of this engine, held weakly so that dropping it frees the memory at once.
        self.device: Callable[[], Any] = lambda: None
        #: The library's own kernels by signature, and how many of them have been compiled.
        self.builtins: dict[Hashable, Program] = {}
        self.compilations = 0
        #: Launches of those kernels that have been worked out, by the shapes that they are for.
        self.plans: dict[Hashable, Any] = {}
        #: Where their bindings start: a multiple of the device's alignment and of a pack's size.
        self.storage_alignment = max(limits["min_storage_buffer_offset_alignment"], 32)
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

    def program(self, pipeline: Pipeline, name: str, monitor: Monitor | None = None) -> Program:
        program = Program(pipeline, name, monitor)
        with self.lock:
            self._programs.add(program)
        return program

    def allocate(self, size: int) -> Allocation:
        """Memory with any contents, so the caller must fill it."""
        self.check()
        with self.lock:
            allocation = self.pool.allocate(size)
            if current.recorder is not None:  # Nothing fills it until a replay, if there is one.
                self.queue.batch.commands.append(
                    (CLEAR, allocation.buffer, 0, allocation.buffer.size)
                )
        if current.log is not None:
            current.log.append(Allocated(allocation.buffer, size))
        return allocation

    def launch(
        self,
        program: Program,
        bound: Bound,
        constants: tuple[bytes, ...],
        grid: Grid | Buffer,
        keep: Sequence[object],
        faults: Faults | None = None,
    ) -> Batch:
        """Queue or record a dispatch. Hold the lock.

        `keep` holds the memory that it uses. A caller that is about to wait gives its own
        `faults`, and submits by itself.
        """
        if current.recorder is not None:
            current.recorder.add(self, program, (bound, constants, grid), keep)
            return RECORDED
        if self.closed:  # By another thread, since the caller checked.
            self.check()
        queue = self.queue
        stamp = None if current.timer is None else current.timer.stamp(self, program.name)
        queue.dispatch(bound, constants, grid)
        if stamp is not None:
            queue.time_last(stamp)
        if (monitor := program.monitor) is not None:
            queue.watch(monitor.size, (faults or self.faults).watcher(monitor))
            if monitor.show is not None:  # Its lines then appear even if nobody ever waits.
                return queue.flush()
        return queue.settle() if faults is None else queue.batch

    def run(
        self,
        program: Program,
        ranges: tuple[Range, ...],
        uniform: bytes,
        grid: Grid,
        keep: Sequence[object],
    ) -> None:
        """Queue or record a built-in kernel, whose first binding is its uniform."""
        self.check()
        if current.log is not None:
            current.log.append(Launched(program, ranges, uniform, grid))
        with self.lock:
            bound = program.bind(((self.queue.constants, 0, len(uniform)), *ranges))
            self.launch(program, bound, (uniform,), grid, keep)

    def command(self, command: Command, keep: Sequence[object]) -> None:
        """Queue or record a copy or a clear."""
        if current.log is not None:
            current.log.append(Commanded(command))
        if current.recorder is not None:
            current.recorder.add(self, None, command, keep)
            return
        with self.lock:
            self.check()
            self.queue.batch.commands.append(command)
            self.queue.settle()

    def upload(self, pieces: Sequence[transfer.Piece]) -> None:
        """Queue uploads, also while recording. The host memory is free again on return."""
        if current.log is not None:
            current.log.append(Uploaded())
        self.check()
        with self.lock:
            self.check()
            transfer.upload(self.queue, pieces)

    def settle(self) -> Batch:
        """The batch to wait for, to wait for all that this thread has queued."""
        with self.lock:
            return self.queue.settle() if current.recorder is None else RECORDED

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
        if current.recorder is not None or current.timer is not None:
            return False
        with self.lock:
            if queue.flight:
                queue.advance()
            if queue.flight or queue.batch.commands:
                return False
            self.faults.check()
            lane = _lanes.pop(queue, None) or Lane(queue)
            lane.run(program, arguments, written, grid)
            _lanes[queue] = lane
        return True

    def read(self, pieces: Sequence[transfer.Piece], faults: Faults | None = None) -> None:
        """Wait for all queued work, and then fill host memory."""
        pieces = [piece for piece in pieces if piece.host]
        self.check()
        with self.lock:
            self.check()
            is_small = pieces and transfer.Readback.takes(pieces)
            readback = transfer.Readback(self.queue, pieces) if is_small else None
            batch = self.queue.flush()
        self.queue.wait(batch)
        if faults is not None:
            faults.check()
        self.faults.check()
        if readback is not None:
            readback.deliver()
        elif pieces:
            with self.lock:
                self.check()
                transfer.download(self.queue, pieces)

    def synchronize(self) -> None:
        self.read(())

    def flush(self) -> Batch:
        self.check()
        with self.lock:
            return self.queue.flush()

    def trim(self) -> None:
        """Give all idle memory back to the driver."""
        self.queue.wait(self.flush())
        with self.lock:
            self._give_back()

    def _give_back(self) -> None:
        self.pool.shrink(0)
        self.queue.staging.trim()
        self.context.collect()
        self.queue.advance()

    def close(self) -> None:
        if self.usable:
            with self.lock:  # Throughout, so that no other thread queues more in between.
                self.closed = True
                self.queue.wait(self.queue.flush())
                self.pool.close()
                self.builtins.clear()
                self.plans.clear()
                self._give_back()
            self.faults.check()
        self.closed = True
