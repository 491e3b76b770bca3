"""The inside of a Device: its limits and memory, over the queue of its adapter."""

import math
import operator
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

from .._interruptions import if_permitted
from ..core.caches import Cache
from ..errors import DeviceLostError
from ..memory.pool import Allocation, ImageAllocation, Pool
from ..plans.target import Target, target_for, usable_matrices
from ..webgpu.adapters import Adapter
from ..webgpu.commands import Clear, Command, Dispatch
from ..webgpu.context import Resource
from ..webgpu.pipelines import Pipeline
from .capture import Allocations, Flows, current, living_tapes, recorder, tapes
from .contents import Contents
from .faults import Faults, Origin, callers
from .program import Monitor, Program
from .queue import transfer
from .queue.queue import Batch, Grid, Queue
from .queue.small_reads import TINY_READ_BYTES, read_pipeline
from .queue.submission import Watch
from .queue.zero_copy import ZeroCopyPath
from .registry import queue_for

#: What stands for the batch of work that was recorded, not queued.
RECORDED = Batch()

#: What to wait for after a call. It is an Origin if the call can report a fault.
Ticket: TypeAlias = Batch | Origin

#: Compiling the kernel for tiny reads takes as long as it saves on this many of them.
_READS_WITHOUT_KERNEL = 100

_paths: dict[Queue, ZeroCopyPath] = {}
#: Assigning to the first extends a list, without a call.
_END, _ALL = slice(sys.maxsize, None), slice(None)
_has_bytes, _buffer_of = operator.attrgetter("host"), operator.attrgetter("buffer")


#: How many of the library's kernels a device keeps, and how many rules and plans.
_CACHED_PROGRAMS, _CACHED_PLANS = 1024, 1 << 14
#: Before an allocation of this size, the steps that wait are queued, as they may hold dropped
#: arrays.
_LARGE_BYTES = 1 << 16
#: What stands for a backlog until the first step needs one.
NO_BACKLOG = SimpleNamespace(steps=(), weight=math.inf)


def _forget_buffers(programs: "weakref.WeakSet[Program]", contents: Contents) -> None:
    contents.clear()
    for program in programs:
        program.cache.clear()


def _watched(commands: list[Command], origin: Origin) -> tuple[list[Command], bool]:
    """With a Watch after each launch that can report, and whether any of them prints."""
    found: list[Command] = []
    launcher, prints = callers()[0], False
    for command in commands:
        found.append(command)
        if type(command) is Dispatch and (monitor := command.program.monitor) is not None:
            found.append(Watch(monitor.size, partial(origin.receive, monitor, launcher, [])))
            prints |= monitor.show is not None
    return found, prints


def target_of(adapter: Adapter, limits: dict[str, int]) -> Target:
    if adapter.exports_to:  # Metal's compiler assumes the most.
        return target_for("other", adapter.features, limits, "metal")
    return target_for(
        adapter.info.device_type,
        adapter.features,
        limits,
        adapter.info.backend,
        adapter.is_nvidia,
        adapter.buffer_slots,
        usable_matrices(adapter.matrix_shapes, adapter.subgroup_sizes),
    )._replace(shares_buffers=adapter.library.binds_aliases)


class Engine:
    """All work for one Device goes through here."""

    def __init__(self, adapter: Adapter, limits: dict[str, int], memory_limit: int | None) -> None:
        self.adapter = adapter
        self.info = adapter.info
        self.limits = limits
        self.target = target_of(adapter, limits)
        self.queue = queue_for(adapter)
        self.context = self.queue.context
        self.lock = self.queue.lock
        self.faults = Faults()
        self.contents = Contents()
        self.closed = False
        #: The public face of this engine, held weakly so that dropping it frees the memory at once.
        self.device: Callable[[], Any] = lambda: None
        #: The library's own kernels.
        self.builtins: Cache[Hashable, Program] = Cache(_CACHED_PROGRAMS)
        self.has_emulated = False
        #: The calls that wait.
        self.backlog: Any = NO_BACKLOG
        #: Those of them that got no memory. They are tried again when their results are needed.
        self.stalled: Any = NO_BACKLOG
        #: What `resident.planning` has worked out.
        self.rules: Cache[Hashable, Any] = Cache(2 * _CACHED_PLANS)
        self.plans: Cache[Hashable, Any] = Cache(_CACHED_PLANS)
        self.generalizer: Any = None
        #: What each kernel that is written in Python, or was made for another adapter, compiles to.
        self.python_kernels: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._read_kernel: Program | None = None
        self._tiny_reads = 0
        self._programs: weakref.WeakSet[Program] = weakref.WeakSet()
        forget = partial(_forget_buffers, self._programs, self.contents)
        largest = limits["max_buffer_size"]
        self.pool = Pool(self.queue, largest, memory_limit, self.faults.marks, forget)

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

    def note_compilation(self, name: str, seconds: float) -> None:
        if current.timer is not None:
            current.timer.note_compilation(name, seconds)

    def catch_up(self) -> None:
        """Queue the steps that wait, or in a recording those of that. Whatever else goes into the
        queue calls this first, so calls take effect in order."""
        tape = None if current.recorder is None else recorder()
        if (backlog := (tape or self).backlog).steps:
            backlog.flush()
        if self.stalled.steps:
            self.stalled.forget_dropped()

    def protect(self, written: Sequence[Any]) -> None:
        """Before some allocations are written, queue the stalled calls if they read any of them."""
        if any(source in written for step in self.stalled.steps for source, _, _ in step.operands):
            self.stalled.flush()

    def make_room(self, size: int) -> None:
        """Before an allocation, let go of the dropped arrays that waiting steps still hold."""
        if size >= _LARGE_BYTES or self.pool.limit is not None:
            self.catch_up()

    def allocate(self, size: int) -> Allocation:
        """Memory with any contents, so the caller must fill it."""
        self.check()
        self.make_room(size)
        return self.new_memory(size, recorder() is not None)

    def new_memory(self, size: int, is_recorded: bool = True) -> Allocation:
        with self.lock:
            allocation = self.pool.allocate(size)
            allocation.engine = self
            if is_recorded:  # Nothing fills it until a replay, if there is one.
                self.queue.pending.append(Clear(allocation.buffer, allocation.buffer.size))
        return allocation

    def enqueue(
        self,
        commands: Sequence[Command],
        allocations: Allocations,
        read: Iterable[int] | None,
        written: Iterable[int],
        is_watched: bool = False,
    ) -> Ticket:
        """Queue or record all of a call's commands, or none. Hold the lock.

        They use `allocations`. `read` has the positions in it of what they read or write only in
        part, or is None for all. `is_watched` says that some program has a monitor.
        """
        if tapes and not current.is_on_tape:
            names = [each.program.name for each in commands if type(each) is Dispatch]
            name = f"the kernel {names[-1]}" if names else "a texture"
            for each in living_tapes():
                each.before_launch(name, allocations, [allocations[n] for n in written])
        tape = None if current.recorder is None else recorder()
        if (tape or self).backlog.steps:
            self.catch_up()
        if self.stalled.steps:
            self.protect([allocations[position] for position in written])
        flows = ((range(len(allocations)) if read is None else read, written),)
        return self.submit([*commands], allocations, flows, is_watched, tape, current.timer)

    def submit(
        self,
        commands: list[Command],
        allocations: Allocations,
        flows: Flows,
        is_watched: bool,
        tape: Any,
        timer: Any,
    ) -> Ticket:
        """`enqueue`, ahead of the calls that wait. The commands are moved out of their list, so
        that a second call with it, after an interruption, adds nothing."""
        if self.contents or self.contents.unwritten:
            self.contents.forget(allocations, flows)
        if tape is not None:
            tape.add(self, commands, allocations, flows)
            commands.clear()
            return RECORDED
        if self.closed:  # By another thread, since the caller checked.
            self.check()
        marks = self.faults.marks
        is_marked = marks and any(map(marks.__contains__, map(_buffer_of, allocations)))
        if is_watched or is_marked or timer is not None:
            ticket = self._submit_observed(commands, allocations, flows, is_watched, timer)
        else:
            self.queue.pending[_END], commands[_ALL] = commands, ()
            ticket = self.queue.settle()
        if self.contents:
            self.contents.forget(allocations, flows)
        return ticket

    def _submit_observed(
        self,
        commands: list[Command],
        allocations: Allocations,
        flows: Flows,
        is_watched: bool,
        timer: Any,
    ) -> Ticket:
        """With timestamps, with watches for faults, or with marks for the results."""
        queue, marks = self.queue, self.faults.marks
        buffers = list(map(_buffer_of, allocations))
        observed = commands[:]
        actions: list[Any] = [partial(queue.pending.extend, observed), commands.clear]
        origin, prints = None, False
        for read, written in flows:
            sources = [*filter(None, dict.fromkeys(map(marks.get, map(buffers.__getitem__, read))))]
            changed: list[Resource] = list(map(buffers.__getitem__, written))
            if is_watched or len(sources) > 1 or (sources and sources[0].is_settled):
                origin = Origin(self.faults, sources, changed)
                if is_watched:
                    observed[:], prints = _watched(observed, origin)
                observed.append(Watch(0, origin.settle))
                actions.append(partial(marks.update, dict.fromkeys(changed, origin)))
            elif sources:  # The results can share the mark of their inputs.
                actions.append(partial(sources[0].written.extend, changed))
                actions.append(partial(marks.update, dict.fromkeys(changed, sources[0])))
            else:
                actions += [partial(marks.pop, buffer, None) for buffer in marks.keys() & changed]
        if timer is not None:
            observed[:] = timer.timed(self, observed, actions)
        if_permitted(commands.__len__, actions)
        # What is printed then appears even if nobody ever waits.
        batch = queue.flush() if prints else queue.settle()
        if origin is None or not is_watched:
            return batch
        origin.batch = batch
        return origin

    def command(
        self,
        command: Command,
        source: Allocation | ImageAllocation,
        target: Allocation | ImageAllocation,
    ) -> None:
        """Queue or record a copy."""
        self.check()
        with self.lock:
            self.enqueue([command], (source, target), None, (1,))

    def upload(self, pieces: Sequence[transfer.Piece]) -> None:
        """Queue uploads, also while recording, ahead of the steps that wait. The host memory is
        free again on return."""
        self.check()
        if current.timer is not None:
            current.timer.note_transfers("upload", pieces)
        flows = [((), range(len(pieces)))]
        with self.lock:
            self.check()
            self.contents.forget(pieces, flows)
            transfer.upload(self.queue, pieces)
            self.contents.forget(pieces, flows)

    def settle(self) -> Batch:
        """The batch to wait for, to wait for all that this thread has queued."""
        self.catch_up()
        with self.lock:
            return self.queue.settle() if recorder() is None else RECORDED

    def run_zero_copy(
        self,
        program: Program,
        arguments: Sequence[bytes | memoryview],
        written: Sequence[int],
        grid: Grid,
    ) -> bool:
        """Run a launch that fits the zero-copy path, unless it would hold up other threads by
        waiting behind earlier work."""
        queue = self.queue
        if current.recorder is not None or current.timer is not None:
            return False
        with self.lock:
            if not queue.is_idle:
                return False
            self.faults.check()
            path = _paths.pop(queue, None) or ZeroCopyPath(queue)
            path.run(program, arguments, written, grid)
            _paths[queue] = path
        return True

    def read(self, pieces: Sequence[transfer.Piece], raises_faults: bool = True) -> None:
        """Wait for all queued work, and then fill host memory. Without pieces it is a wait for the
        whole device. A wait that the program did not ask for leaves faults to the next one."""
        wanted = [*filter(_has_bytes, pieces)]
        if self.context.lost is not None:
            self.check()
        if (backlog := self.backlog).steps and (not pieces or backlog.has_writes):
            backlog.flush()
        if current.timer is not None:
            current.timer.note_transfers("download", wanted)
        with self.lock:
            if self.closed:
                self.check()
            faults = self.faults
            origins = faults.origins([piece.buffer for piece in pieces]) if faults.marks else None
            is_small = wanted and transfer.Readback.takes(wanted)
            kernel = self._read_kernel if self.queue.pending else None
            readback = transfer.Readback(self.queue, wanted, kernel) if is_small else None
            batch = self.queue.flush()
        if readback is None or not readback.shows_arrival:
            self.queue.wait(batch)
        else:
            self.queue.wait_for_arrival(batch, readback.has_arrived)
        if (origins or faults.held) and raises_faults:
            faults.check(origins, is_device_wide=not pieces)
        if readback is not None:
            readback.deliver()
            if self._read_kernel is None and len(wanted[0].host) <= TINY_READ_BYTES:
                self._count_tiny_read()
        elif wanted:
            with self.lock:
                self.check()
                transfer.download(self.queue, wanted)

    def _count_tiny_read(self) -> None:
        self._tiny_reads += 1
        if self._tiny_reads > _READS_WITHOUT_KERNEL and self.context.has_host_buffers:
            self._read_kernel = self.program(read_pipeline(self.context), "read")

    def synchronize(self) -> None:
        self.read(())

    def flush(self) -> Batch:
        self.check()
        self.catch_up()
        with self.lock:
            return self.queue.flush()

    def trim(self) -> None:
        """Give all idle memory back to the driver."""
        self.queue.wait(self.flush())
        with self.lock:
            self._give_back()

    def _give_back(self) -> None:
        self.pool.drop_spares()
        self.pool.shrink(0)
        self.queue.staging.trim()
        self.context.collect()
        self.queue.advance()

    def close(self) -> None:
        if self.usable:
            with self.lock:  # Throughout, so that no other thread queues more in between.
                self.closed, self.backlog, self.stalled = True, NO_BACKLOG, NO_BACKLOG
                self.queue.wait(self.queue.flush())
                self.pool.close()
                self.builtins.clear()
                self.python_kernels.clear()
                self._give_back()
            self.faults.check(is_device_wide=True)
        self.closed = True
