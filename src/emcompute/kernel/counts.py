"""Launch sizes that lie in an array on the device, and are read there when the launch runs."""

import functools
from pathlib import Path

import numpy as np

from ..errors import ArgumentError, EMComputeError, LimitError
from ..runtime import builtin, host
from ..runtime.copying import clone
from ..runtime.faults import Faults
from ..runtime.program import Monitor, Program
from ..runtime.queue import INDIRECT_BYTES, INDIRECT_GRID, Grid
from ..runtime.view import View
from ..wgsl import status
from . import grid as grids
from .compiled import Compiled

_KINDS = ("uniform", "read", "read_write", "read_write")


def grid_from(kernel: Compiled, counts: View, are_threads: bool) -> "Grid | DeviceCounts":
    if counts.dtype.kind not in "iu" or len(counts.shape) > 1 or not 1 <= counts.size <= 3:
        raise ArgumentError(
            f"{kernel.name}: the launch size is an array of {counts.dtype} with shape "
            f"{counts.shape}; give one to three integers"
        )
    if counts.engine is kernel.engine:
        return DeviceCounts(kernel, counts, are_threads)
    values = np.empty(counts.shape, counts.dtype)
    host.read(counts, host.bytes_of(values))
    return (kernel.grids.for_threads if are_threads else kernel.grids.for_workgroups)(values)


class DeviceCounts:
    """A small kernel checks them and writes the queue's indirect dispatch, just before each use."""

    def __init__(self, kernel: Compiled, counts: View, are_threads: bool) -> None:
        self._engine = engine = kernel.engine
        size, step = counts.dtype.itemsize, (*counts.strides, 0)[0]
        if counts.offset % size or step % size or abs(step) > builtin.reach(engine) // 4:
            counts, step = clone(counts), size
        self._allocation = counts.allocation
        self._range, start = builtin.window(
            engine, counts.allocation.buffer, counts.shape, counts.region
        )
        places = [start + axis * step for axis in range(3)]
        divisors = kernel.interface.workgroup_size if are_threads else (1, 1, 1)
        words = [
            *places,
            counts.size,
            *divisors,
            size,
            *kernel.grids.most,
            counts.dtype.kind == "i",
        ]
        self._plan = builtin.packed_words([*words, kernel.grid_limit, grids.MAX_WORKGROUPS, 0, 0])
        if kernel.counter is None:
            template: dict[str, object] = {"grid_offset": INDIRECT_GRID, "flags": status.FLAGS}
            shared = builtin.program_from_file(
                engine, Path(__file__).with_suffix(".wgsl"), template, _KINDS
            )
            monitor = Monitor(functools.partial(_explain, kernel.name, kernel.grid_limit))
            kernel.counter = engine.program(shared.pipeline, shared.name, monitor)
        self._program: Program = kernel.counter

    def prepare(self, faults: Faults | None) -> None:
        """Hold the queue's lock until the launch that uses them is queued too."""
        engine, queue = self._engine, self._engine.queue
        outputs = ((queue.indirect, 0, INDIRECT_BYTES), (queue.status, 0, status.HEADER_BYTES))
        bound = self._program.bind(((queue.constants, 0, len(self._plan)), self._range, *outputs))
        engine.launch(self._program, bound, (self._plan,), (1, 1, 1), (self._allocation,), faults)


def _explain(kernel: str, limit: int, report: bytes) -> EMComputeError:
    what = f"{kernel}: the launch did not run, because its size on the device"
    if memoryview(report).cast("I")[status.FLAGS] == 1:
        return ArgumentError(f"{what} was negative")
    return LimitError(
        f"{what} was too large: y and z take up to {limit:,} workgroups, x takes more only if z "
        "is 1, and ids have 32 bits; give such a size from the host"
    )
