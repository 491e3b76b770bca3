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
from ..webgpu.commands import DISPATCH, Command
from ..webgpu.pipelines import Pipeline, Slot, compile_module
from ..wgsl import status
from ..wgsl.files import read_file
from ..wgsl.source import Source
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
        if counts.offset % size or step % size or abs(step) > engine.target.reach // 4:
            counts, step = clone(counts), size
        self.allocation = counts.allocation
        self._range = window(engine, counts.allocation.buffer, *counts.region.bounds(counts.shape))
        places = [(counts.offset - self._range[1] + axis * step) % (1 << 32) for axis in range(3)]
        divisors = kernel.interface.workgroup_size if are_threads else (1, 1, 1)
        words = [
            *places,
            counts.size,
            *divisors,
            size,
            *kernel.grids.most,
            counts.dtype.kind == "i",
        ]
        self._plan = struct.pack("<14I8x", *words, kernel.grid_limit, grids.MAX_WORKGROUPS)
        if kernel.counter is None:
            monitor = Monitor(functools.partial(_explain, kernel.name, kernel.grid_limit))
            kernel.counter = engine.program(_pipeline(engine), "counts", monitor)
        self._program: Program = kernel.counter

    def command(self) -> Command:
        """It goes straight before the launch that uses them. Hold the queue's lock."""
        queue = self._engine.queue
        outputs = ((queue.indirect, 0, INDIRECT_BYTES), (queue.status, 0, status.HEADER_BYTES))
        bound = self._program.bind(((queue.constants, 0, len(self._plan)), self._range, *outputs))
        return DISPATCH, bound, (self._plan,), (1, 1, 1), self._program


def _pipeline(engine: Engine) -> Pipeline:
    path = Path(__file__).with_suffix(".wgsl")
    if (program := engine.builtins.get(path)) is None:
        source = Source(
            read_file(path), path.name, {"grid_offset": INDIRECT_GRID, "flags": status.FLAGS}
        )
        slots = [Slot(0, index, kind, 0, kind == "uniform") for index, kind in enumerate(_KINDS)]
        pipeline = Pipeline(compile_module(engine.context, source.text), "main", slots, {})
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
