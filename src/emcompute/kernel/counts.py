"""Launch sizes that lie in an array on the device, and are read there when the launch runs."""

import functools
import struct
from pathlib import Path

import numpy as np

from ..errors import ArgumentError, EMComputeError, LimitError
from ..resident import host
from ..resident.copying import clone
from ..resident.view import View
from ..runtime.engine import Engine
from ..runtime.executor import window
from ..runtime.program import Monitor, Program
from ..runtime.queue import INDIRECT_BYTES, INDIRECT_GRID, Grid
from ..runtime.submission import SLOT_BYTES
from ..webgpu.commands import DISPATCH, Command
from ..webgpu.pipelines import Pipeline, Slot, compile_module
from ..wgsl import status
from ..wgsl.files import read_file
from ..wgsl.source import Source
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
        return DeviceCounts(kernel, counts, are_threads)
    values = np.empty(counts.shape, counts.dtype)
    host.read(counts, host.bytes_of(values))
    return (kernel.grids.for_threads if are_threads else kernel.grids.for_workgroups)(values)


class DeviceCounts:
    """A small kernel checks them and writes the queue's indirect dispatch, just before each use."""

    def __init__(self, kernel: Compiled, counts: View, are_threads: bool) -> None:
        engine = kernel.engine
        size, step = counts.dtype.itemsize, (*counts.strides, 0)[0]
        if counts.offset % size or step % size or abs(step) > engine.target.reach // 4:
            counts = clone(counts)
        if kernel.counter is None:
            monitor = Monitor(functools.partial(_explain, kernel.name, kernel.grid_limit), None)
            kernel.counter = engine.program(_pipeline(engine), "counts", monitor)
        self._kernel, self._counts, self._are_threads = kernel, counts, are_threads
        self._program: Program = kernel.counter
        self.allocation = counts.allocation

    def command(self) -> Command:
        """It goes straight before the launch that uses them. Hold the queue's lock."""
        key = self.allocation.buffer, self._counts.offset, self._counts.layout, self._are_threads
        command: Command | None = self._program.cache.get(key)
        if command is None:
            self._program.remember(key, command := self._new_command())
        return *command, self._program

    def _new_command(self) -> Command:
        kernel, counts, queue = self._kernel, self._counts, self._kernel.engine.queue
        sizes = window(kernel.engine, self.allocation.buffer, *counts.region.bounds(counts.shape))
        step = (*counts.strides, 0)[0]
        places = [(counts.offset - sizes[1] + axis * step) % (1 << 32) for axis in range(3)]
        divisors = kernel.interface.workgroup_size if self._are_threads else (1, 1, 1)
        plan = struct.pack(
            "<14I8x",
            *(*places, counts.size),
            *(*divisors, counts.dtype.itemsize),
            *(*kernel.grids.most, counts.dtype.kind == "i"),
            *(kernel.grid_limit, grids.MAX_WORKGROUPS),
        )
        outputs = (queue.indirect, 0, INDIRECT_BYTES), (queue.slots, 0, SLOT_BYTES)
        bound = self._program.bind(((queue.constants, 0, len(plan)), sizes, *outputs))
        return DISPATCH, bound, (plan, b""), (1, 1, 1)


def _pipeline(engine: Engine) -> Pipeline:
    path = Path(__file__).with_suffix(".wgsl")
    if (program := engine.builtins.get(path)) is None:
        source = Source(
            read_file(path), path.name, {"grid_offset": INDIRECT_GRID, "flags": status.FLAGS}
        )
        pipeline = Pipeline(compile_module(engine.context, source.text), "main", _SLOTS, {})
        program = engine.builtins[path] = engine.program(pipeline, path.stem)
    return program.pipeline


def _explain(kernel: str, limit: int, report: bytes) -> EMComputeError:
    what = f"{kernel}: the launch did not run, because its size on the device"
    if memoryview(report).cast("I")[status.FLAGS] == 1:
        return ArgumentError(f"{what} was negative")
    return LimitError(
        f"{what} was too large: y and z take up to {limit:,} workgroups, x takes more only if z "
        "is 1, and ids have 32 bits; give such a size from the host"
    )
