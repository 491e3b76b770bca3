"""Remembers the launches that an operation came to, so that repeating it skips the planning.

Planning a matmul or a reduction in Python takes longer than the GPU takes to run a small one.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..errors import OutOfMemoryError
from ..runtime.capture import current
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
    log: list[Any] = []
    current.log = log
    try:
        result = work()
    finally:
        current.log = outer
        if outer is not None:
            outer += log
    if len(log) > _MOST_STEPS or None in log:
        return result
    numbers = {allocation.buffer: index for index, allocation in enumerate(memory)}
    sizes: list[int] = []
    launches: list[tuple[Any, ...]] = []
    for step in log:
        if len(step) == 2:
            numbers[step[0]] = len(memory) + len(sizes)
            sizes.append(step[1])
        elif len(step) == 1:
            parts = [(part in numbers, numbers.get(part, part)) for part in step[0]]
            launches.append((None, parts, None, None))
        else:
            program, ranges, uniform, grid = step
            launches.append((program, [(numbers[b], *rest) for b, *rest in ranges], uniform, grid))
    number = numbers[result.allocation.buffer]
    script = _Script(
        sizes, launches, (number, result.offset, result.shape, result.strides, result.dtype)
    )
    remembered(engine, key, lambda: script)
    return result
