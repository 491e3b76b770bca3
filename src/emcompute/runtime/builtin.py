"""Compiles and binds the library's own kernels."""

import logging
import struct
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..webgpu.buffers import Buffer
from ..webgpu.pipelines import Pipeline, Range, Slot, compile_module
from ..wgsl.files import read_file
from ..wgsl.source import Source
from ..wgsl.types import round_up
from .engine import Engine
from .geometry import Region, Shape
from .program import Monitor, Program
from .queue import Grid

#: How many compiled kernels a device keeps; the one used longest ago goes first.
CACHED_PROGRAMS = 512

#: Every device has at least this many workgroups along a dimension.
_GRID_WIDTH = 65535


class Recipe(NamedTuple):
    name: str
    source: str
    #: Group 0's bindings in order: "uniform", "read" or "read_write".
    kinds: tuple[str, ...]
    #: Whether the compiler adds bounds checks.
    checked: bool = True
    #: For a kernel whose last binding is the queue's status.
    monitor: Monitor | None = None


def program_for(engine: Engine, key: Hashable, recipe: Callable[[], Recipe]) -> Program:
    """The program for a signature, compiled on first use. Do not hold the queue's lock."""
    cache = engine.builtins
    program = cache.pop(key, None)
    if program is None:
        engine.check()
        name, source, kinds, checked, monitor = recipe()
        slots = [Slot(0, index, kind, 0, kind == "uniform") for index, kind in enumerate(kinds)]
        pipeline = Pipeline(compile_module(engine.context, source, checked), "main", slots, {})
        program = engine.program(pipeline, name, monitor)
        logging.getLogger("emcompute").debug("compiled %s:\n%s", name, source)
        engine.compilations += 1
        for oldest in list(cache)[: max(0, len(cache) + 1 - CACHED_PROGRAMS)]:
            cache.pop(oldest, None)
            engine.plans.clear()  # They would keep it alive.
    cache[key] = program
    return program


def program_from_file(
    engine: Engine,
    path: Path,
    template: dict[str, object],
    kinds: tuple[str, ...],
    monitor: Monitor | None = None,
) -> Program:
    """The program of a hand-written kernel of the library."""

    def recipe() -> Recipe:
        source = Source(read_file(path), path.name, template)
        return Recipe(path.stem, source.text, kinds, monitor=monitor)

    return program_for(engine, (path, *template.values()), recipe)


def reach(engine: Engine) -> int:
    """The most bytes that an operand can span and still fit a binding, wherever it starts."""
    limit = min(engine.limits["max_storage_buffer_binding_size"], 1 << 31)
    return limit - engine.storage_alignment - 32


def window(engine: Engine, buffer: Buffer, shape: Shape, region: Region) -> tuple[Range, int]:
    """The range to bind for a region within `reach`, and the region's offset in it."""
    if buffer.size <= reach(engine):  # One bind group then serves every view of the buffer.
        return (buffer, 0, buffer.size), region.offset
    low, high = region.bounds(shape)
    start = low - low % engine.storage_alignment
    return (buffer, start, round_up(high, 32) - start), region.offset - start


def folded(workgroups: int) -> Grid:
    """A grid with at least so many workgroups, numbered `y * width + x`."""
    rows = -(-workgroups // _GRID_WIDTH)
    return -(-workgroups // rows), rows, 1


def workgroup_width(engine: Engine, shared_bytes: int = 0) -> int:
    """The largest power of two up to 256 that the device allows as the size of a workgroup whose
    threads each take so much workgroup memory."""
    limits = engine.limits
    most = min(
        limits["max_compute_invocations_per_workgroup"], limits["max_compute_workgroup_size_x"], 256
    )
    if shared_bytes:
        most = min(most, limits["max_compute_workgroup_storage_size"] // shared_bytes or 1)
    return 1 << most.bit_length() - 1


def packed_words(words: Sequence[int]) -> bytes:
    """Numbers as u32 for a uniform. Negative ones wrap, as the kernel's arithmetic does."""
    return struct.pack(f"<{len(words)}I", *[word % (1 << 32) for word in words])
