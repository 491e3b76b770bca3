"""Turns a plan into commands: it compiles the kernels, allocates the memory and binds the two."""

import logging
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from ..core.geometry import round_up
from ..core.layout import ALIGNMENT
from ..memory.pool import Allocation
from ..plans.plan import GeneratedKernel, Launch, Plan
from ..plans.planner import STATUS
from ..webgpu.commands import Command, Dispatch
from ..webgpu.pipelines import BindGroups, Pipeline, Range, Slot, compile_module
from .engine import Engine
from .program import Monitor, Program
from .queue.submission import SLOT_BYTES
from .selection import is_silent

_BLOCK = -ALIGNMENT


def prepare(
    engine: Engine, plan: Plan, inputs: Sequence[Any], numbers: Sequence[Any], tape: Any
) -> tuple[list[Allocation], list[Command]] | None:
    """The memory of each slot and the commands, or None if a kernel is still to be compiled. Each
    input is an allocation, an offset and a layout. Nothing has been queued yet. Hold the lock."""
    if engine.closed or engine.context.lost is not None:
        engine.check()
    if engine.stalled.steps and tape is None:
        engine.protect(
            [inputs[n][0] for _, written in plan.flows for n in written if n < len(inputs)]
        )
    memory, buffers, offsets = [], [], 0
    for allocation, offset, _ in inputs:
        offsets |= offset
        memory.append(allocation)
        buffers.append(allocation.buffer)
    for size in plan.sizes:
        allocation = engine.pool.allocate(size) if tape is None else tape.allocate(engine, size)
        allocation.engine = engine
        memory.append(allocation)
        buffers.append(allocation.buffer)
    commands: list[Command] = []
    for launch in plan.steps:
        kernel, grid, workgroups, work, pick, words, starts, pack, _ = launch
        if (program := engine.builtins.get(kernel)) is None:
            return None
        own = [*words]
        if offsets >= ALIGNMENT:
            for position, slot, offset, itemsize in starts:
                own[position] = ((inputs[slot][1] & _BLOCK) + offset) // itemsize
        if (bound := program.cache.get(pick(buffers))) is None:
            bound = _bind(engine, program, launch, inputs, buffers, own, len(pack(own, numbers)))
        uniform = pack(own, numbers)
        constants = (uniform,) if program.monitor is None else (uniform, b"")
        work = work if work > engine.queue.light_work else 0
        commands.append(Dispatch(bound, constants, grid, program, work, workgroups))
    return memory, commands


def _bind(
    engine: Engine,
    program: Program,
    launch: Launch,
    inputs: Sequence[Any],
    buffers: list[Any],
    words: list[int],
    uniform_bytes: int,
) -> BindGroups:
    """Where only a part of a buffer can be bound, it also moves the start among the words."""
    ranges = []
    for slot, low, high, itemsize, position in launch.bindings:
        origin = inputs[slot][1] & _BLOCK if slot < len(inputs) else 0
        ranges.append(window(engine, buffers[slot], origin + low, origin + high))
        words[position] -= ranges[-1][1] // itemsize
    is_whole = all(buffers[each.slot].size <= engine.target.reach for each in launch.bindings)
    if program.monitor is not None:
        ranges.append((engine.queue.slots, 0, SLOT_BYTES))
    whole = ((engine.queue.constants, 0, uniform_bytes), *ranges)
    if not is_whole:
        return program.bind(whole)
    return program.cache.keep(launch.pick(buffers), BindGroups(program.pipeline, whole))  # type: ignore[no-any-return]


def window(engine: Engine, buffer: Any, low: int, high: int) -> Range:
    """The range to bind for some bytes of a buffer, which are within the target's reach."""
    if buffer.size <= engine.target.reach:  # One bind group then serves every view of the buffer.
        return buffer, 0, buffer.size
    start = low & -engine.target.alignment
    return buffer, start, round_up(high, ALIGNMENT) - start


def own_pipeline(
    engine: Engine, text: str, slots: Sequence[Slot], checked: bool = True
) -> Pipeline:
    """Compile a kernel of the library's, whose entry point is `main`."""
    entry_point = "main"
    may_be_metal = engine.info.backend == "metal" or engine.adapter.exports_to == "c"
    if may_be_metal and not engine.adapter.library.is_standard:
        from ..compiler.wgsl.rewrites.metal import for_metal
        from ..compiler.wgsl.source import Source

        guarded, entry_point = for_metal(Source(text, None), entry_point, {})
        text = guarded.text
    if engine.adapter.is_nvidia_opengl and "Barrier" in text:
        from ..compiler.wgsl.rewrites.convergence import converging

        text = converging(text, entry_point)
    return Pipeline(compile_module(engine.context, text, checked), entry_point, slots, {})


def compile_missing(engine: Engine, plan: Plan) -> None:
    """Without the lock, so that other threads go on meanwhile."""
    kernels = dict.fromkeys([launch.kernel for launch in plan.steps])
    cache = engine.builtins
    cache.size = max(cache.size, 2 * len(kernels))
    for kernel in kernels:  # Each is kept anew, so that none makes room for another.
        found = cache.pop(kernel, None)
        cache.keep(kernel, found or _compiled(engine, kernel))


def _compiled(engine: Engine, kernel: GeneratedKernel) -> Program:
    engine.check()
    start, slots = perf_counter(), [Slot(0, 0, "uniform", 0, True)]
    for name, is_written in kernel.source.buffers.items():
        slots.append(Slot(0, len(slots), "read_write" if is_written else "read", 0, name == STATUS))
    sites = getattr(kernel.explain, "sites", ())
    monitor = None if kernel.explain is None else Monitor(kernel.explain, None, sites=sites)
    text = kernel.source.text
    if engine.adapter.exports_to == "js":
        # Chromium's software driver takes minutes over a long run of short circuits. The emitter
        # brackets each operand, and none has an effect, so the plain operators mean the same.
        text = text.replace(" && ", " & ").replace(" || ", " | ")
    pipeline = own_pipeline(engine, text, slots, kernel.checked)
    logging.getLogger("emcompute").debug("compiled %s:\n%s", kernel.name, text)
    engine.note_compilation(kernel.name, perf_counter() - start)
    is_new = not (engine.has_emulated or engine.adapter.exports_to)
    if kernel.source.emulated and is_new and not is_silent():
        engine.has_emulated = True
        logging.getLogger("emcompute").warning(
            "%s lacks %s, so it is emulated, which is slow; 32-bit dtypes avoid that",
            engine.info.name,
            min(kernel.source.emulated),
        )
    return engine.program(pipeline, kernel.name, monitor)
