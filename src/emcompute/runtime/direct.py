"""Runs a small, short kernel straight on staging memory.

A small call is all overhead, and a third of that is encoding copies and waiting between them.
Here there are none: the GPU reads the inputs where the host wrote them, and the host reads the
results where the GPU wrote them. Each access crosses the bus, so this is only for kernels whose
accesses are known to be few.
"""

from collections.abc import Hashable, Sequence
from time import perf_counter

from ..webgpu.buffers import Stage
from ..webgpu.commands import DISPATCH
from ..webgpu.pipelines import Bound
from ..wgsl.types import round_up
from .program import Program
from .queue import Grid, Queue, put
from .staging import map_idle

#: The most bytes of arguments, and the most threads.
DIRECT_BYTES = 128 << 10
DIRECT_THREADS = 1 << 15

_ALIGNMENT = 256
_SPIN_SECONDS = 0.0002


class Lane:
    """A stage for read-only arguments and one for writable ones, both mapped between calls.

    The second is mapped for reading and is written through that mapping too. That holds on
    Vulkan, where wgpu maps coherent memory directly, and nowhere else is this class used.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._stages = [
            Stage(queue.context, 2 * DIRECT_BYTES, upload, bindable=True)
            for upload in (True, False)
        ]
        for stage in self._stages:
            map_idle(stage)
        self._memories = [stage.memory() for stage in self._stages]

    def run(
        self,
        program: Program,
        arguments: Sequence[bytes | memoryview],
        written: Sequence[int],
        grid: Grid,
    ) -> None:
        """Run on one argument for each slot, and update those at the `written` positions.

        Hold the queue's lock. After an exception the lane must not be used again.
        """
        key = (self, *map(len, arguments))
        plan = program.cache.get(key) or self._plan(program, key, arguments)
        bound, offsets, places = plan
        queue, memories = self._queue, self._memories
        for data, (side, start, end) in zip(arguments, places):  # noqa: B905 (strict is slower)
            if end % 4:
                put(memories[side], start, data)
            else:
                memories[side][start:end] = data
        inputs, outputs = self._stages
        inputs.unmap()
        outputs.unmap()
        queue.submitter.submit([(DISPATCH, bound, offsets, grid)])
        inputs.request_map()
        outputs.request_map()
        poll, deadline = queue.context.poll, perf_counter() + _SPIN_SECONDS
        while not (outputs.answered and inputs.answered):
            poll()
            if perf_counter() > deadline:
                queue.wait_until(lambda: outputs.answered and inputs.answered)
        memories[:] = inputs.memory(), outputs.memory()
        for index in written:
            _, start, end = places[index]
            arguments[index][:] = memories[1][start:end]  # type: ignore[index]

    def _plan(
        self, program: Program, key: Hashable, arguments: Sequence[bytes | memoryview]
    ) -> tuple[Bound, tuple[int, ...], list[tuple[int, int, int]]]:
        slots = program.pipeline.slots
        used = [0, 0]
        places, ranges = [], []
        for slot, size in zip(slots, map(len, arguments), strict=True):
            side = int(slot.kind == "read_write")
            places.append((side, used[side], used[side] + size))
            ranges.append((self._stages[side], used[side], round_up(size, 4)))
            used[side] += round_up(size, _ALIGNMENT)
        plan = Bound(program.pipeline, ranges), (0,) * sum(s.dynamic for s in slots), places
        program.remember(key, plan)
        self._queue.context.collect()
        return plan
