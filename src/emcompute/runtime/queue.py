"""Gathers commands into batches, submits them in order and waits for them."""

from collections import deque
from collections.abc import Callable
from time import perf_counter, sleep
from typing import TypeAlias

from ..webgpu.adapters import Adapter
from ..webgpu.buffers import INDIRECT_USAGE, Buffer, Stage
from ..webgpu.commands import CLEAR, COPY, DISPATCH, END_PASS, STAMP, Command, Stamp, Submitter
from ..webgpu.context import Context, Resource, one_line
from ..webgpu.pipelines import Bound, Pipeline, Slot, compile_module
from ..webgpu.textures import create_sampler
from ..wgsl.status import HEADER_BYTES, ONES, STATUS_BYTES
from ..wgsl.types import round_up
from .staging import NOTE, PAGE, Staging

Grid: TypeAlias = tuple[int, int, int]
#: Where a copy of the status starts and ends in a batch's notes, and who is told if it has news.
Watcher: TypeAlias = tuple[int, int, Callable[[memoryview], None]]

#: A submit costs as much as ten launches, so launches share one. Batches start small, so that an
#: idle GPU soon has work, and double from there.
FIRST_BATCH_COMMANDS, BATCH_COMMANDS = 6, 256
#: A launch this long after the last submit finds the GPU idle, and is submitted at once.
PAUSE_SECONDS = 0.002
#: The host runs at most this many batches ahead, which bounds the memory that they hold.
BATCHES_IN_FLIGHT = 8

#: Uniform values live in one buffer, which is filled from the start of a batch's page.
CONSTANTS_BYTES = 256 << 10
LARGEST_CONSTANT = 4 << 10
#: The largest upload that goes in the rest of a page.
LARGEST_WRITE = PAGE - CONSTANTS_BYTES

#: The size of the buffer for an indirect dispatch's counts, and where its grid's uniform lies.
INDIRECT_BYTES, INDIRECT_GRID = 512, 256

_NO_NEWS = bytes(HEADER_BYTES)


class Batch:
    """Commands that are submitted together, and what has to be done when they finish."""

    __slots__ = ("commands", "done", "notes", "number", "page", "stages", "watchers")

    def __init__(self, number: int) -> None:
        self.number = number
        self.commands: list[Command] = []
        #: Mapped again after the submit. Those for uploads are then idle.
        self.stages: list[Stage] = []
        self.page: Stage | None = None
        #: Where the copies of the status go.
        self.notes: Stage | None = None
        self.watchers: list[Watcher] = []
        self.done = False


class Queue:
    """The queue of a native device. Hold `lock`, except to wait."""

    def __init__(self, adapter: Adapter) -> None:
        self.context = Context(adapter)
        self.lock = self.context.lock
        self._submitter = Submitter(self.context)
        self.staging = Staging(self.context)
        with self.lock:
            self.constants = Buffer(self.context, CONSTANTS_BYTES)
            self.indirect = Buffer(self.context, INDIRECT_BYTES, INDIRECT_USAGE)
        self._status: Buffer | None = None
        self._samplers: dict[tuple[str, str], Resource] = {}
        self._fence = self._make_fence() if adapter.info.backend == "opengl" else None
        #: How many commands fill the batch being gathered.
        self.capacity = FIRST_BATCH_COMMANDS
        #: The batch being gathered.
        self.batch = Batch(1)
        self.flight: deque[Batch] = deque()
        self._last = Batch(0)
        self._last.done = True
        self._last_submit = 0.0
        self._page = memoryview(b"")
        self._page_used = 0
        self._alignment = adapter.limits["min_uniform_buffer_offset_alignment"]
        self._offsets: dict[tuple[bytes, ...], tuple[int, ...]] = {}
        self._constants_used = self._constants_sent = 0
        # Spinning takes a core from an adapter that computes on the same cores.
        self._spin = 0.0002 if adapter.info.device_type == "software" else 0.001

    @property
    def status(self) -> Buffer:
        """Where kernels report while they run. It takes the lock by itself."""
        with self.lock:
            if self._status is None:
                buffer = Buffer(self.context, STATUS_BYTES)
                self.write(buffer, 4 * ONES, b"\1\0\0\0" * 2)
                self._status = buffer
            return self._status

    def sampler(self, filter: str, address: str) -> Resource:
        if (filter, address) not in self._samplers:
            self._samplers[filter, address] = create_sampler(self.context, filter, address)
        return self._samplers[filter, address]

    def dispatch(self, bound: Bound, constants: tuple[bytes, ...], grid: Grid | Buffer) -> None:
        """Add a dispatch. `constants` has a value for each dynamic slot, empty if it has none."""
        offsets = self._offsets.get(constants)
        if offsets is None:
            offsets = self._place(constants)
        if self._fence is not None:
            self.batch.commands.append(self._fence)
        self.batch.commands.append((DISPATCH, bound, offsets, grid))

    def _make_fence(self) -> Command:
        """An empty dispatch that makes wgpu put a barrier before it.

        On OpenGL, wgpu puts one only after a write. NVIDIA's driver then overlaps a kernel that
        reads a buffer with the next one, which overwrites it.
        """
        module = compile_module(self.context, "@compute @workgroup_size(1) fn main() {}")
        pipeline = Pipeline(module, "main", [Slot(0, 0, "read_write", 4)], {})
        with self.lock:
            return DISPATCH, Bound(pipeline, [(Buffer(self.context, 4), 0, 4)]), (), (1, 1, 1)

    def time_last(self, stamp: Stamp) -> None:
        """Give the dispatch that was just added a pass of its own, between two timestamps."""
        commands = self.batch.commands
        commands[-1:] = (STAMP, *stamp), commands[-1], (END_PASS,)

    def _place(self, constants: tuple[bytes, ...]) -> tuple[int, ...]:
        if self._constants_used + len(constants) * LARGEST_CONSTANT > CONSTANTS_BYTES:
            self.flush()  # The commands so far run before their values are overwritten.
            self._offsets.clear()
            self._constants_used = self._constants_sent = 0
        offsets = []
        for value in constants:
            start = self._constants_used if value else 0
            offsets.append(start)
            if value:
                if self.batch.page is None:
                    self._open_page()
                self._page[start : start + len(value)] = value
                self._constants_used = start + len(value) + -len(value) % self._alignment
        self._offsets[constants] = placed = tuple(offsets)
        return placed

    def _open_page(self) -> None:
        page = self.staging.take(PAGE, upload=True)
        self._page, self._page_used = page.memory(), CONSTANTS_BYTES
        self.batch.page = page

    def write(self, target: Buffer, offset: int, data: bytes | memoryview) -> None:
        """Add an upload of at most LARGEST_WRITE bytes, padded with zeros to a whole word."""
        size = round_up(len(data), 4)
        if self.batch.page is not None and self._page_used + size > PAGE:
            self.flush()
        if self.batch.page is None:
            self._open_page()
        start = self._page_used
        self._page_used += round_up(size, 16)
        put(self._page, start, data)
        self.batch.commands.append((COPY, self.batch.page, start, target, offset, size))

    def watch(self, size: int, watcher: Callable[[memoryview], None]) -> None:
        """Have `watcher` called with so much of the status, if the commands so far leave news."""
        start = self.batch.watchers[-1][1] if self.batch.watchers else 0
        if self.batch.notes is not None and start + size > self.batch.notes.size:
            self.flush()
            start = 0
        batch, status = self.batch, self.status
        if batch.notes is None:
            batch.notes = self.staging.take(max(size, NOTE), upload=False)
        batch.watchers += ((start, start + size, watcher),)
        batch.commands += (
            (COPY, status, 0, batch.notes, start, size),
            (CLEAR, status, 0, HEADER_BYTES),
        )

    def settle(self) -> Batch:
        """Submit if it is time to. Returns the batch that ends with the latest command."""
        batch = self.batch
        count = len(batch.commands)
        if 0 < count < self.capacity and perf_counter() - self._last_submit < PAUSE_SECONDS:
            return batch
        self.capacity = min(max(2 * count, self.capacity), BATCH_COMMANDS)
        return self.flush()

    def flush(self) -> Batch:
        """Submit what has been gathered. Returns the batch that ends with the latest command."""
        if not self.batch.commands and self._constants_used == self._constants_sent:
            return self._last
        if self.flight:
            self.advance()
            if len(self.flight) >= BATCHES_IN_FLIGHT:
                self.wait(self.flight[0])
        batch, following = self.batch, Batch(self.batch.number + 1)
        try:
            self._send(batch, following)
        except Exception as error:
            # The batch may hold the work of other callers, who must not go on without it.
            self.context.lost = self.context.lost or one_line(str(error))
            self.context.check()
        except BaseException:  # Ctrl-C. Every step can be repeated, so finish before raising.
            self._send(batch, following)
            raise
        self._last_submit = perf_counter()
        return batch

    def _send(self, batch: Batch, following: Batch) -> None:
        if self.batch is batch:
            # No call in this block, so Python raises no KeyboardInterrupt inside it.
            start, end = self._constants_sent, self._constants_used
            if end > start:
                batch.commands[:0] = [(COPY, batch.page, start, self.constants, start, end - start)]
            if batch.page is not None:
                batch.stages += (batch.page,)
            if batch.notes is not None:
                batch.stages += (batch.notes,)
            self._constants_sent = end
            self.batch, self._last = following, batch
            self.flight += (batch,)
        if batch.commands:
            for stage in batch.stages:
                stage.unmap()
            self._submitter.submit(batch.commands)
        for stage in batch.stages:
            stage.request_map()
        self._submitter.notify(batch.number)

    def advance(self) -> None:
        """Retire the batches that have finished."""
        self.context.poll()
        finished, flight = self._submitter.finished, self.flight
        while finished and all(stage.answered for stage in flight[0].stages):
            batch = flight[0]
            if batch.notes is not None:
                _tell_watchers(batch.watchers, batch.notes.memory())
            idle = [stage for stage in batch.stages if stage.upload or stage is batch.notes]
            del finished[0], flight[0]
            batch.done = True
            batch.stages, batch.watchers, batch.page, batch.notes = [], [], None, None
            for stage in idle:
                self.staging.give(stage)
            self.context.forget_mapped()
        if self.context.garbage:
            self.context.collect()

    def wait(self, batch: Batch, timeout: float | None = None) -> bool:
        """Wait for a submitted batch. False if the time ran out."""
        return batch.done or self.wait_until(lambda: batch.done, timeout)

    def reach(self, batch: Batch, timeout: float | None) -> bool:
        """Like `wait`, for a batch that may not have been submitted yet."""

        def submitted_and_done() -> bool:
            # With every place in flight taken, submitting would block past the timeout.
            is_due = batch is self.batch and len(self.flight) < BATCHES_IN_FLIGHT
            if is_due and self.lock.acquire(blocking=False):
                try:
                    if len(self.flight) < BATCHES_IN_FLIGHT:
                        self.flush()
                finally:
                    self.lock.release()
            return batch.done

        return submitted_and_done() or self.wait_until(submitted_and_done, timeout)

    def wait_until(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Poll until `ready`: at full speed at first, then between sleeps.

        A blocking native wait would wake later, shut out other threads' submits, and notice
        neither a timeout nor Ctrl-C.
        """
        start = perf_counter()
        while True:
            if timeout is None:
                with self.lock:
                    self.advance()
            elif self.lock.acquire(blocking=False):
                try:
                    self.advance()
                finally:
                    self.lock.release()
            if ready():
                if not self.flight:
                    self.capacity = FIRST_BATCH_COMMANDS
                return True
            elapsed = perf_counter() - start
            if timeout is not None and elapsed >= timeout:
                return False
            if elapsed > self._spin:
                sleep(pause_after(elapsed))


def _tell_watchers(watchers: list[Watcher], notes: memoryview) -> None:
    """Each is dropped once told, so that going on after Ctrl-C prints nothing twice."""
    while watchers:
        start, end, watcher = watchers[0]
        if notes[start : start + HEADER_BYTES] != _NO_NEWS:
            watcher(memoryview(bytes(notes[start:end])))
        del watchers[0]


def pause_after(elapsed: float) -> float:
    """How long a wait sleeps between polls: a share of its time so far, which bounds the delay."""
    return min(elapsed / 256, 0.002)


def put(memory: memoryview, start: int, data: bytes | memoryview) -> None:
    """Copy `data` in, and zero the rest of its last word so that no older data shows there."""
    end = start + len(data)
    memory[start:end] = data
    if end % 4:
        memory[end : end + -end % 4] = bytes(-end % 4)
