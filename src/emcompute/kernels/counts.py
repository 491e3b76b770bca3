"""Launch sizes that lie in an array on the device, and are read there when the launch runs."""

import functools
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.wgsl import status
from ..compiler.wgsl.preprocessing.files import read_file
from ..compiler.wgsl.source import Source
from ..errors import ArgumentError, EMComputeError, LimitError
from ..resident import host
from ..resident.copying import clone
from ..resident.view import View
from ..runtime.executor import own_pipeline, window
from ..runtime.program import Monitor, Program
from ..runtime.queue.queue import INDIRECT_BYTES, INDIRECT_GRID, Grid
from ..runtime.queue.submission import SLOT_BYTES
from ..webgpu.commands import Command, Dispatch
from ..webgpu.pipelines import Slot
from . import grid as grids
from .compiled import Compiled

_SLOTS = (
    Slot(0, 0, "uniform", 0, dynamic=True),
    Slot(0, 1, "read", 0),
    Slot(0, 2, "read_write", 0),
    Slot(0, 3, "read_write", 0, dynamic=True),
)


def grid_from(kernel: Compiled, counts: View, are_threads: bool) -> "Grid | DeviceCounts":
    if counts.dtype.kind not in "iu" or len(counts.shape) > 1 or not 1 <= counts.size <= 3:
        raise ArgumentError(
            f"{kernel.name}: the launch size is an array of {counts.dtype} with shape "
            f"{counts.shape}; give one to three integers"
        )
    if counts.engine is kernel.engine:
        size, step = counts.dtype.itemsize, (*counts.strides, 0)[0]
        is_misaligned = counts.offset % size or step % size
        is_awkward = is_misaligned or abs(step) > kernel.engine.target.reach // 4
        return DeviceCounts(kernel, clone(counts) if is_awkward else counts, are_threads)
    values = np.empty(counts.shape, counts.dtype)
    host.read(counts, host.bytes_of(values))
    return (kernel.grids.for_threads if are_threads else kernel.grids.for_workgroups)(values)


class DeviceCounts:
    """Before each launch, a small kernel checks the counts and writes the indirect dispatch."""

    def __init__(self, kernel: Compiled, counts: View, are_threads: bool) -> None:
        self._engine, self._counts, self.allocation = kernel.engine, counts, counts.allocation
        kind = counts.dtype, counts.size, are_threads
        self._program = kernel.counters.get(kind) or _counter(kernel, *kind)

    def command(self) -> Command:
        """The command to queue directly before the launch. Hold the queue's lock."""
        key = self.allocation.buffer, self._counts.offset, self._counts.layout
        command: Command | None = self._program.cache.get(key)
        if command is None:
            self._program.cache.keep(key, command := self._new_command())
        return command

    def _new_command(self) -> Command:
        counts, queue = self._counts, self._engine.queue
        sizes = window(self._engine, self.allocation.buffer, *counts.region.bounds(counts.shape))
        step = (*counts.strides, 0)[0]
        places = [(counts.offset - sizes[1] + axis * step) % (1 << 32) for axis in range(3)]
        uniform = struct.pack("<3I4x", *places)
        outputs = (queue.indirect, 0, INDIRECT_BYTES), (queue.slots, 0, SLOT_BYTES)
        bound = self._program.bind(((queue.constants, 0, len(uniform)), sizes, *outputs))
        return Dispatch(bound, (uniform, b""), (1, 1, 1), self._program)


def _counter(kernel: Compiled, dtype: "np.dtype[Any]", rank: int, are_threads: bool) -> Program:
    """The program that checks counts. The launch waits for it, so constants keep it short."""
    engine, path = kernel.engine, Path(__file__).with_suffix(".wgsl")
    template = {
        "rank": rank,
        "item_bytes": dtype.itemsize,
        "is_signed": int(dtype.kind == "i"),
        "divisors": str(kernel.interface.workgroup_size if are_threads else (1, 1, 1)),
        "most": str(kernel.grids.most),
        "per_axis": kernel.grid_limit,
        "in_all": grids.MAX_WORKGROUPS,
        "grid_offset": INDIRECT_GRID,
        "flags": status.FLAGS,
    }
    key = path, *template.values()
    if (shared := engine.builtins.get(key)) is None:
        pipeline = own_pipeline(engine, Source(read_file(path), path.name, template).text, _SLOTS)
        shared = engine.builtins.keep(key, engine.program(pipeline, path.stem))
    monitor = Monitor(functools.partial(_explain, kernel.name, kernel.grid_limit), None)
    program = engine.program(shared.pipeline, path.stem, monitor)
    return kernel.counters.setdefault((dtype, rank, are_threads), program)


def _explain(kernel: str, limit: int, report: bytes) -> EMComputeError:
    what = f"{kernel}: the launch did not run, because its size on the device"
    if memoryview(report).cast("I")[status.FLAGS] == 1:
        return ArgumentError(f"{what} was negative")
    return LimitError(
        f"{what} was too large: y and z take up to {limit:,} workgroups, x takes more only if z "
        "is 1, and ids have 32 bits; give such a size from the host"
    )
