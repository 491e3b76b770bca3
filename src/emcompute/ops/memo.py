"""Remembers the launches that an operation came to, so that repeating it skips the planning.

Planning a matmul or a reduction in Python takes longer than the GPU takes to run a small one.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..errors import OutOfMemoryError
from ..runtime.capture import Allocated, Commanded, Launched, Logged, Uploaded, current
from ..runtime.engine import Engine
from ..runtime.pool import Allocation
from ..runtime.view import View
from .launching import remembered

#: A repeat holds all of its scratch memory at once, and planning a long job costs little beside it.
_MOST_STEPS = 24


class _Script(NamedTuple):
    #: The sizes to allocate. They are numbered after the inputs.
    sizes: list[int]
    #: The arguments of `Engine.run`, with a number in place of each buffer. A copy or a clear
    #: has no program, and its parts in place of the ranges.
    launches: list[tuple[Any, ...]]
    #: The number of the result's memory, and the rest of its View.
    result: tuple[Any, ...]


def memoized(key: Hashable, inputs: Sequence[View], work: Callable[[], View]) -> View:
    """The result of `work`, which must depend only on `key` and on how the inputs lie."""
    engine = inputs[0].engine
    memory = [view.allocation for view in inputs]
    places = [(v.form, v.offset, v.allocation.size, memory.index(v.allocation)) for v in inputs]
    key = (key, *places)
    script = engine.plans.get(key)
    if script is None:
        return _watch(engine, key, memory, work)
    sizes, launches, (number, *geometry) = script
    try:
        memory += list(map(engine.allocate, sizes))
    except OutOfMemoryError:
        sizes = None
    if sizes is None:  # Step by step, it may fit.
        return work()
    for program, ranges, uniform, grid in launches:
        if program is None:
            engine.command(
                tuple([memory[n].buffer if is_buffer else n for is_buffer, n in ranges]), memory
            )
            continue
        bound = tuple([(memory[index].buffer, start, size) for index, start, size in ranges])
        engine.run(program, bound, uniform, grid, memory)
    return View(engine, memory[number], *geometry)


def _watch(
    engine: Engine, key: Hashable, memory: list[Allocation], work: Callable[[], View]
) -> View:
    outer = current.log
    log: list[Logged] = []
    current.log = log
    try:
        result = work()
    finally:
        current.log = outer
        if outer is not None:
            outer += log
    if len(log) > _MOST_STEPS or any(isinstance(step, Uploaded) for step in log):
        return result
    numbers: dict[object, int] = {
        allocation.buffer: index for index, allocation in enumerate(memory)
    }
    sizes: list[int] = []
    launches: list[tuple[Any, ...]] = []
    for step in log:
        match step:
            case Allocated(buffer, size):
                numbers[buffer] = len(memory) + len(sizes)
                sizes.append(size)
            case Commanded(command):
                parts = [(part in numbers, numbers.get(part, part)) for part in command]
                launches.append((None, parts, None, None))
            case Launched(program, ranges, uniform, grid):
                numbered = [(numbers[buffer], start, size) for buffer, start, size in ranges]
                launches.append((program, numbered, uniform, grid))
    number = numbers[result.allocation.buffer]
    script = _Script(
        sizes, launches, (number, result.offset, result.shape, result.strides, result.dtype)
    )
    remembered(engine, key, lambda: script)
    return result
