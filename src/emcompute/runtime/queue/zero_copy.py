"""Runs a small, short kernel straight on staging memory.

A small call is all overhead, and a third of that is encoding copies and waiting between them.
Here there are none: the GPU reads the inputs where the host wrote them, and the host reads the
results where the GPU wrote them. Each access crosses the bus, so this is only for kernels whose
accesses are known to be few.
"""

from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import NamedTuple

from ..._interruptions import uninterrupted
from ...core.geometry import round_up
from ...webgpu.buffers import HostBuffer
from ...webgpu.commands import Command, Dispatch, Submitter
from ...webgpu.native import CData
from ..program import Program
from .queue import Grid, Queue

#: The most bytes of aligned arguments, and the most threads.
ZERO_COPY_BYTES = 128 << 10
ZERO_COPY_THREADS = 1 << 15
#: Each argument starts at a multiple of this.
ALIGNMENT = 256

_RECENT_CALLS = 8
_SPIN_SECONDS = 0.0002


class _StagedCall(NamedTuple):
    command: Dispatch
    #: For each argument, its bytes in a stage, and those from there to the end of a word.
    places: list[memoryview]
    paddings: list[memoryview]


class ZeroCopyPath:
    """It has one HostBuffer for read-only arguments, and one for writable ones."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._submitter = Submitter(queue.context)
        self._stages = [
            HostBuffer(queue.context, ZERO_COPY_BYTES, upload) for upload in (True, False)
        ]
        self._memories = [stage.memory() for stage in self._stages]
        #: The latest kinds of call, each with its next command buffer if that is recorded.
        self._recent: dict[Command, CData | None] = {}

    def run(
        self,
        program: Program,
        arguments: Sequence[bytes | memoryview],
        written: Sequence[int],
        grid: Grid,
    ) -> None:
        """Run on one argument for each slot, and update those at the `written` positions.

        Hold the queue's lock. After an exception the path must not be used again.
        """
        key = (self, grid, *map(len, arguments))
        command, places, paddings = program.cache.get(key) or self._plan(
            program, key, arguments, grid
        )
        for index, place in enumerate(places):
            place[:] = arguments[index]
        for padding in paddings:
            padding[:] = bytes(len(padding))

        submitter, is_repeat = self._submitter, command in self._recent
        work = [command], [(0,) * len(command.constants)]
        finished = self._recent.pop(command, None) or submitter.record(submitter.begin(), *work)
        encoder = submitter.begin() if is_repeat else None
        uninterrupted(submitter.sending(finished))
        # A call that has repeated will again, and recording it takes as long as the GPU does now.
        self._recent[command] = encoder and submitter.record(encoder, *work)
        self._wait()
        for index in written:
            arguments[index][:] = places[index]  # type: ignore[index]
        if len(self._recent) > _RECENT_CALLS:
            self._forget_oldest()

    def _wait(self) -> None:
        submitter, context = self._submitter, self._queue.context
        running = submitter.running
        uninterrupted(submitter.notifying(None))
        if context.garbage:
            context.collect()
        deadline = perf_counter() + _SPIN_SECONDS
        while running:
            context.poll()
            if perf_counter() > deadline:
                self._queue.wait_until(lambda: not running)

    def _forget_oldest(self) -> None:
        command = next(iter(self._recent))
        unwanted = self._recent.pop(command)
        if unwanted is not None:
            # wgpu-native leaks a command buffer that is never submitted. Running this one is
            # harmless: it is short, and touches only the path, which holds nothing between calls.
            submitter = self._submitter
            nothing = submitter.record(submitter.begin(), [], [])  # Checks the device.
            uninterrupted(submitter.sending(nothing) + submitter.sending(unwanted))
            self._wait()

    def _plan(
        self, program: Program, key: Hashable, arguments: Sequence[bytes | memoryview], grid: Grid
    ) -> _StagedCall:
        slots = program.pipeline.slots
        used = [0, 0]
        places, paddings, ranges = [], [], []
        for slot, size in zip(slots, map(len, arguments), strict=True):
            side = int(slot.kind == "read_write")
            start, whole = used[side], round_up(size, 4)
            places.append(self._memories[side][start : start + size])
            if whole > size:
                paddings.append(self._memories[side][start + size : start + whole])
            ranges.append((self._stages[side], start, whole))
            used[side] += round_up(size, ALIGNMENT)
        constants = (b"",) * sum(slot.dynamic for slot in slots)
        plan = _StagedCall(Dispatch(program.bind(tuple(ranges)), constants, grid), places, paddings)
        program.cache.keep(key, plan)
        return plan
