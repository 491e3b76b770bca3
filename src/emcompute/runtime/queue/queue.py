"""Gathers commands into batches, submits them in order and waits for them."""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from time import perf_counter, sleep
from typing import TypeAlias

from ..._interruptions import Action, if_permitted, once, unless_locked
from ...compiler.wgsl.status import ONES, STATUS_BYTES
from ...memory.staging import PAGE, Staging
from ...webgpu.adapters import Adapter
from ...webgpu.buffers import INDIRECT_USAGE, Buffer
from ...webgpu.commands import Command, CopyBytes, Submitter
from ...webgpu.context import Context, Resource
from ...webgpu.textures import create_sampler
from .empty import fence, try_compiling
from .metal_timeouts import PassCounter
from .pacing import FIRST_BUDGETS, SUBMIT_SECONDS, first_submit, leading
from .submission import CONSTANTS_BYTES, SLOTS_BYTES, Fixtures, Submission, Write

Grid: TypeAlias = tuple[int, int, int]

#: A submit costs as much as ten launches, so launches share one. Batches start small, so that an
#: idle GPU soon has work, and double from there.
FIRST_BATCH_COMMANDS, BATCH_COMMANDS = 6, 256
#: A call with many commands is submitted in parts that double too, so that the GPU works on one
#: while the next is encoded.
FIRST_LEAD = 16
#: A launch this long after the last submit finds the GPU idle, and is submitted at once.
PAUSE_SECONDS = 0.002
#: A GPU with heavy launches to do must not wait so long for them. There the pause starts short, and
#: each submit adds about its own cost, which balances the two losses in a run of any length.
FIRST_HEAVY_PAUSE_SECONDS, PAUSE_STEP_SECONDS = 0.0002, 0.00004
#: For this long, a wait for a very small read looks at its memory and not at the driver.
_WATCH_SECONDS = 0.00005
#: The host runs at most this many batches ahead, which bounds the memory that they hold.
BATCHES_IN_FLIGHT = 8

#: The largest upload that shares a batch's page with its uniform values.
LARGEST_WRITE = PAGE - CONSTANTS_BYTES

#: The size of the buffer for an indirect dispatch's counts, and where its grid's uniform lies.
INDIRECT_BYTES, INDIRECT_GRID = 512, 256

_numbers = itertools.count()
_is_answered = operator.attrgetter("answered")
_work_of = operator.attrgetter("work")
_has_watchers = operator.attrgetter("watchers")


class Batch:
    """Commands that are submitted together."""

    __slots__ = ("done", "number", "visits")

    def __init__(self, done: bool = False) -> None:
        self.number = next(_numbers)
        self.done = done
        #: Counts the attempts to retire it.
        self.visits = itertools.count()


class Queue:
    """The queue of a native device. Hold `lock`, except to wait.

    A command goes from `pending` to a sealed batch, to a submission in `flight`. Each move is one
    step that any caller can take, so whatever an interruption leaves, the next caller goes on with.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.context = Context(adapter)
        self.lock = self.context.lock
        self._submitter = Submitter(self.context)
        self.staging = Staging(self.context)
        with self.lock:
            self.constants = Buffer(self.context, CONSTANTS_BYTES)
            self.slots = Buffer(self.context, SLOTS_BYTES)
            self.indirect = Buffer(self.context, INDIRECT_BYTES, INDIRECT_USAGE)
        self._status: Buffer | None = None
        self._samplers: dict[tuple[str, str], Resource] = {}
        self._fixtures = Fixtures(
            self.staging,
            self.constants,
            self.slots,
            adapter.limits["min_uniform_buffer_offset_alignment"],
            {},
            lambda: self.status,
            fence(self.context) if adapter.info.backend == "opengl" else None,
            PassCounter(self.context) if adapter.info.backend == "metal" else None,
        )
        if adapter.info.backend == "dx12":
            try_compiling(self.context)
        self._start_small()
        #: How much of the library's own work one submit may hold.
        self.budget = FIRST_BUDGETS[adapter.info.device_type]
        #: A launch with more work is heavy. A batch of lighter ones fits any budget.
        self.light_work = self.budget / BATCH_COMMANDS
        #: The batch being gathered, and its commands. Add those of a call all at once.
        self.batch = Batch()
        self.pending: list[Command] = []
        self._pending_bytes = 0
        self._sealed: dict[Batch, tuple[list[Command], Action]] = {}
        self.flight: dict[Batch, Submission] = {}
        self._last = Batch(done=True)
        self._due = 0.0
        # Spinning takes a core from an adapter that computes on the same cores.
        self._spin = 0.0002 if adapter.info.device_type == "software" else 0.001
        # There, a batch is done long after its last command, and events would seem to lag behind.
        self._watches_memory = adapter.info.device_type != "software"

    def _start_small(self) -> None:
        """For a GPU that has run out of work."""
        #: How many commands fill the batch being gathered.
        self.capacity = FIRST_BATCH_COMMANDS
        self._lead = FIRST_LEAD
        self._heavy_pause = FIRST_HEAVY_PAUSE_SECONDS

    @property
    def status(self) -> Buffer:
        """Where kernels report while they run. It takes the lock by itself."""
        with self.lock:
            if self._status is None:
                buffer = Buffer(self.context, STATUS_BYTES)
                self.write(buffer, 4 * ONES, b"\1\0\0\0" * 2)
                self._status = self._status or buffer
            return self._status

    @property
    def is_idle(self) -> bool:
        if self.flight:
            self.advance()
        return not (self.flight or self.pending or self._sealed)

    def sampler(self, filter: str, address: str) -> Resource:
        if (filter, address) not in self._samplers:
            self._samplers[filter, address] = create_sampler(self.context, filter, address)
        return self._samplers[filter, address]

    def write(self, target: Buffer, offset: int, data: bytes | memoryview) -> None:
        """Add an upload of at most LARGEST_WRITE bytes, padded with zeros to a whole word."""
        if self._pending_bytes + len(data) > LARGEST_WRITE:
            self.flush()
        self._pending_bytes += len(data)
        self.pending.append(Write(target, offset, bytes(data)))

    def has_memory(self, buffer: Buffer) -> bool:
        """Whether a new buffer is real: on OpenGL, one that got no memory just reads as zeros."""
        if self.context.adapter.info.backend != "opengl" or buffer.size < 16 << 20:
            return True
        mark, stage = b"\xa5" * 4, self.staging.take(4, upload=False)
        self.write(buffer, buffer.size - 4, mark)
        self.pending.append(CopyBytes(buffer, buffer.size - 4, stage, 0, 4))
        self.wait(self.flush())
        echo = bytes(stage.memory()[:4])
        self.staging.give(stage)
        return echo == mark

    def settle(self) -> Batch:
        """Submit if it is time to. Returns the batch that ends with the latest command."""
        count = len(self.pending)
        if count < self.capacity and perf_counter() < self._due:
            return self.batch if self.pending else self._last
        self._lead = max(self._lead, self.capacity)
        self.capacity = min(max(2 * count, self.capacity), BATCH_COMMANDS)
        return self.flush()

    def flush(self, may_wait: bool = True) -> Batch:
        """Submit what has been gathered. Returns the batch that ends with the latest command."""
        if self.pending:
            due, now, new, permit = self._sealed, self.pending, Batch(), once()
            due[self.batch], now[:], self._last, self.batch = (now[:], permit), (), self.batch, new
            self._pending_bytes = 0
        last = self._last
        while sealed := [*self._sealed.items()]:
            if len(self.flight) > 1:
                self.advance()
            if len(self.flight) >= BATCHES_IN_FLIGHT:
                if not may_wait:
                    break
                self.wait_until(lambda: len(self.flight) < BATCHES_IN_FLIGHT)
            self._send(sealed[0][0], *sealed[0][1])
        return last

    def _send(self, batch: Batch, commands: list[Command], permit: Action) -> None:
        """Submit a sealed batch, or its start, unless a signal handler gets there first."""
        work, rest = 0.0, None
        if len(commands) > 2 * self._lead:
            commands, rest = leading(commands, self._lead)
            self._lead = min(2 * self._lead, 2 * BATCH_COMMANDS)
        if any(map(_work_of, commands)):
            commands, work, unsent = first_submit(commands, self.budget)
            rest = unsent + (rest or [])
        submitter, submission = self._submitter, Submission(self._fixtures, commands)
        finished = submitter.record(submitter.begin(), submission.commands, submission.offsets)
        steps = submission.steps(submitter.sending(finished))
        if rest:
            steps.append(partial(self._sealed.__setitem__, batch, (rest, once())))
            batch = Batch()
        else:
            steps.append(partial(self._sealed.pop, batch))
        steps += submitter.notifying(batch)
        steps.append(partial(self.flight.__setitem__, batch, submission))
        pause = PAUSE_SECONDS
        if work:
            submission.work, submission.start = work, perf_counter()
            pause = self._heavy_pause
            self._heavy_pause = min(pause + PAUSE_STEP_SECONDS, PAUSE_SECONDS)
        if not if_permitted(permit, steps):
            submitter.discard(finished)
        submission.commands = []
        self._due = perf_counter() + pause

    def advance(self) -> None:
        """Retire the batches that have finished."""
        self.context.poll()
        running = self._submitter.running
        for batch, submission in [*self.flight.items()] if len(running) < len(self.flight) else ():
            if batch in running or not all(map(_is_answered, submission.stages)):
                break
            # A signal handler may retire it while this call reads its stages, and must leave them.
            is_first = not next(batch.visits)
            if submission.watchers and not batch.done:
                submission.report()
            if submission.work:
                speed = submission.work / (perf_counter() - submission.start)
                self.budget = max(self.budget, speed * SUBMIT_SECONDS)
            batch.done = True
            self.flight.pop(batch, None)
            for stage in submission.own if is_first else ():
                self.staging.give(stage)
        if self.context.garbage:
            self.context.collect()

    def drain(self) -> None:
        """The driver gets a buffer back only when the commands that use it have run."""
        self.wait(self.flush())
        self.context.collect()
        self.advance()

    def wait(self, batch: Batch, timeout: float | None = None) -> bool:
        """Wait for a submitted batch. False if the time ran out."""
        return batch.done or self.wait_until(lambda: batch.done, timeout)

    def wait_for_arrival(self, batch: Batch, has_ended: Callable[[], bool]) -> None:
        """Like `wait`, where the batch's last command can be seen to end. Retiring the batch is
        then left to a later wait, which has time to spare. Reports would be missed, though."""
        if not self._watches_memory or any(map(_has_watchers, [*self.flight.values()])):
            self.wait(batch)
            return
        if len(self.flight) > 1:
            with self.lock:
                self.advance()
        deadline = perf_counter() + _WATCH_SECONDS
        while not has_ended():
            if perf_counter() > deadline:
                self.wait(batch)
                return
        self._start_small()

    def reach(self, batch: Batch, timeout: float | None) -> bool:
        """Like `wait`, for a batch that may not have been submitted yet."""

        def submitted_and_done() -> bool:
            if batch is self.batch or batch in self._sealed:
                unless_locked(self.lock, partial(self.flush, may_wait=False))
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
            else:
                unless_locked(self.lock, self.advance)
            if ready():
                if not self.flight:
                    self._start_small()
                return True
            elapsed = perf_counter() - start
            if timeout is not None and elapsed >= timeout:
                return False
            if elapsed > self._spin:
                sleep(pause_after(elapsed))


def pause_after(elapsed: float) -> float:
    """How long a wait sleeps between polls: a share of its time so far, which bounds the delay."""
    return min(elapsed / 256, 0.002)
