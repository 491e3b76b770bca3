"""Remembers plans, and runs them: it allocates everything, and then queues everything."""

import logging
import math
import struct
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from ..core.geometry import round_up
from ..core.layout import ALIGNMENT, Strided, part_dtype
from ..memory.pool import Allocation
from ..plans.plan import GeneratedKernel, Number, Plan
from ..plans.planner import STATUS
from ..webgpu.commands import (
    Dispatch,
)
from ..webgpu.pipelines import Pipeline, Range, Slot, compile_module
from .capture import current, recorder
from .engine import Engine
from .program import Monitor, Program
from .queue.pacing import grid_for
from .queue.submission import SLOT_BYTES
from .selection import is_silent

T = TypeVar("T")

#: How many compiled kernels a device keeps; the one used longest ago goes first.
CACHED_PROGRAMS = 512
#: How many plans and steps of fused functions, and how many sets of a plan's commands.
_CACHED_PLANS, _CACHED_COMMANDS = 1 << 14, 1 << 12

#: How `struct` writes a number as whole words, by its dtype's kind and size.
_CODES = {
    (kind, size): code + "x" * (4 - size)
    for kind, codes in {"b": "?", "i": "bhiq", "u": "BHIQ", "f": " efd"}.items()
    for size, code in zip((1, 2, 4, 8), codes, strict=False)
}
#: The least sizes that round to infinity, by a float's bytes.
_OVERFLOWS = {2: 65520, 4: 2**128 - 2**103, 8: 2**1024 - 2**970}

#: Turns a call's numbers into the end of a launch's uniform.
_NumberPacker: TypeAlias = Callable[[Sequence[Any]], bytes]
#: A plan's commands; for those that take numbers, their positions and packers; and whether any can
#: report a fault.
_Bound: TypeAlias = tuple[list[Dispatch], list[tuple[int, _NumberPacker]], bool]


def remember(engine: Engine, key: Hashable, value: T) -> T:
    """Put something in the device's one cache of what follows from layouts alone."""
    if len(engine.plans) >= _CACHED_PLANS:
        engine.plans.clear()
    engine.plans[key] = value
    return value


def execute(
    engine: Engine, plan: Plan, views: Sequence[Strided], numbers: Sequence[Any] = ()
) -> list[Allocation]:
    """Run a plan on a call's arrays and numbers. Returns the memory of each slot."""
    if engine.context.lost is not None:
        engine.check()
    key: list[object] = [plan]
    memory = []
    for view in views:
        memory.append(allocation := view.allocation)
        key += allocation.buffer, view.offset
    tape = None if current.recorder is None else recorder()
    with engine.lock:
        if engine.closed:
            engine.check()
        for size in plan.sizes:
            allocation = engine.pool.allocate(size) if tape is None else tape.allocate(engine, size)
            allocation.engine = engine
            memory.append(allocation)
            key.append(allocation.buffer)
        bound = engine.bound.get(tuple(key))
        if bound is not None:
            commands, packers, is_watched = bound
            if packers:
                commands = _with_numbers(commands, packers, numbers)
            engine.enqueue(commands, memory, plan.read, plan.written, is_watched)
            return memory
    # Compiling takes long, and other threads go on meanwhile.
    programs = [_program(engine, step.kernel) for step in plan.steps]
    origins = [view.offset & -ALIGNMENT for view in views] + [0] * len(plan.sizes)
    with engine.lock:
        engine.check()
        commands, packers, is_watched = bound = _bind(engine, plan, programs, memory, origins)
        if len(engine.bound) >= _CACHED_COMMANDS:
            engine.bound.clear()
        engine.bound[tuple(key)] = bound
        commands = _with_numbers(commands, packers, numbers)
        engine.enqueue(commands, memory, plan.read, plan.written, is_watched)
    return memory


def _with_numbers(
    commands: list[Dispatch], packers: list[tuple[int, _NumberPacker]], numbers: Sequence[Any]
) -> list[Dispatch]:
    commands = commands[:]
    for index, pack in packers:
        old = commands[index]
        uniform = old.constants[0] + pack(numbers)
        constants = (uniform,) if old.program.monitor is None else (uniform, b"")
        commands[index] = Dispatch(
            old.bound, constants, old.grid, old.program, old.work, old.workgroups
        )
    return commands


def _bind(
    engine: Engine,
    plan: Plan,
    programs: list[Program],
    memory: list[Allocation],
    origins: list[int],
) -> _Bound:
    commands: list[Dispatch] = []
    packers = []
    for step, program in zip(plan.steps, programs, strict=True):
        words, ranges = list(step.words), []
        for binding, position in zip(step.bindings, step.starts, strict=True):
            buffer, origin = memory[binding.slot].buffer, origins[binding.slot]
            ranges.append(window(engine, buffer, origin + binding.low, origin + binding.high))
            words[position] = (origin + binding.offset - ranges[-1][1]) // binding.itemsize
        if program.monitor is not None:
            ranges.append((engine.queue.slots, 0, SLOT_BYTES))
        uniform = struct.pack(f"<{len(words)}I", *words)
        size = round_up(len(uniform) + sum([max(n.dtype.itemsize, 4) for n in step.numbers]), 16)
        if step.numbers:
            packers.append((len(commands), _packer(step.numbers, size - len(uniform))))
        else:
            uniform = uniform.ljust(size, b"\0")
        groups = program.bind(((engine.queue.constants, 0, size), *ranges))
        constants = (uniform,) if program.monitor is None else (uniform, b"")
        work = step.work if step.work > engine.queue.light_work else 0
        grid = grid_for(step.workgroups)
        commands.append(Dispatch(groups, constants, grid, program, work, step.workgroups))
    return commands, packers, any(program.monitor for program in programs)


def window(engine: Engine, buffer: Any, low: int, high: int) -> Range:
    """The range to bind for some bytes of a buffer, which are within the target's reach."""
    if buffer.size <= engine.target.reach:  # One bind group then serves every view of the buffer.
        return buffer, 0, buffer.size
    start = low & -engine.target.alignment
    return buffer, start, round_up(high, ALIGNMENT) - start


def _packer(numbers: Sequence[Number], size: int) -> _NumberPacker:
    if any(number.dtype.kind == "c" for number in numbers):
        return _parts_packer(numbers, size)
    codes = "".join([_CODES[number.dtype.kind, number.dtype.itemsize] for number in numbers])
    pack = struct.Struct(f"<{codes}{size - struct.calcsize(f'<{codes}')}x").pack
    if any(number.may_overflow for number in numbers):
        return lambda given: pack(*[_saturated(given[n.position], n) for n in numbers])
    if len(numbers) == 1:
        position = numbers[0].position
        return lambda given: pack(given[position])
    pick = itemgetter(*[number.position for number in numbers])
    return lambda given: pack(*pick(given))


def _parts_packer(numbers: Sequence[Number], size: int) -> _NumberPacker:
    """A complex number goes as two real ones."""
    sources = [
        (number, name)
        for number in numbers
        for name in (("real", "imag") if number.dtype.kind == "c" else ("real",))
    ]
    parts = [Number(at, part_dtype(n.dtype), n.may_overflow) for at, (n, _) in enumerate(sources)]
    pack = _packer(parts, size)
    return lambda given: pack([getattr(given[n.position], name) for n, name in sources])


def _saturated(value: Any, number: Number) -> Any:
    if number.may_overflow and abs(value) >= _OVERFLOWS[number.dtype.itemsize]:
        return math.inf if value > 0 else -math.inf
    return value


def own_pipeline(
    engine: Engine, text: str, slots: Sequence[Slot], checked: bool = True
) -> Pipeline:
    """Compile a kernel of the library's, whose entry point is `main`."""
    entry_point = "main"
    if engine.info.backend == "metal" and not engine.adapter.library.is_standard:
        from ..compiler.wgsl.rewrites.metal import for_metal
        from ..compiler.wgsl.source import Source

        guarded, entry_point = for_metal(Source(text, None), entry_point, {})
        text = guarded.text
    return Pipeline(compile_module(engine.context, text, checked), entry_point, slots, {})


def _program(engine: Engine, kernel: GeneratedKernel) -> Program:
    """Compiled on first use."""
    cache = engine.builtins
    program = cache.pop(kernel.key, None)
    if program is None:
        engine.check()
        slots = [Slot(0, 0, "uniform", 0, True)]
        for name, is_written in kernel.source.buffers.items():
            slots.append(
                Slot(0, len(slots), "read_write" if is_written else "read", 0, name == STATUS)
            )
        monitor = None if kernel.explain is None else Monitor(kernel.explain, None)
        pipeline = own_pipeline(engine, kernel.source.text, slots, kernel.checked)
        program = engine.program(pipeline, kernel.name, monitor)
        logging.getLogger("emcompute").debug("compiled %s:\n%s", kernel.name, kernel.source.text)
        engine.compilations += 1
        if kernel.source.emulated and not engine.has_emulated and not is_silent():
            engine.has_emulated = True
            logging.getLogger("emcompute").warning(
                "%s lacks %s, so it is emulated, which is slow; 32-bit dtypes avoid that",
                engine.info.name,
                min(kernel.source.emulated),
            )
        for oldest in list(cache)[: max(0, len(cache) + 1 - CACHED_PROGRAMS)]:
            cache.pop(oldest, None)
            engine.bound.clear()  # They would keep it alive.
    cache[kernel.key] = program
    return program
