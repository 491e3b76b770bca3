"""What generated kernels share: their compilation, their uniforms and their bindings.

A kernel's uniforms are, in order: a start for each buffer, words that depend only on shapes, and
the scalars. So all but the starts and scalars is worked out once for each shape, in a Plan.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..errors import LimitError
from ..ir import Builder, Memory, Value, u32
from ..runtime import builtin
from ..runtime.engine import Engine
from ..runtime.geometry import Region, Shape
from ..runtime.program import Program
from ..runtime.queue import LARGEST_CONSTANT, Grid
from ..runtime.view import DType, View
from .elements import Elements, has_wide_types

T = TypeVar("T")

#: Kernels that go without bounds checks are also tested with this set.
ALWAYS_CHECKED = False

_CACHED_PLANS = 4096


class Workbench:
    """A generated kernel in the making."""

    def __init__(self, engine: Engine, workgroup_size: int) -> None:
        self.k = Builder(workgroup_size)
        self.elements = Elements(self.k, has_wide_types(engine))
        self.kinds = ["uniform"]

    def buffer(
        self, name: str, dtype: DType, packed: bool, writable: bool = False
    ) -> tuple[Memory, Value]:
        """A binding, and where in it the operand starts. Declare them all before any word."""
        self.kinds.append("read_write" if writable else "read")
        return self.elements.buffer(name, dtype, packed, writable), self.word(f"{name}_start")

    def word(self, name: str) -> Value:
        return self.k.uniform(name, u32)

    def words(self, name: str, count: int) -> list[Value]:
        return [self.word(f"{name}{index}") for index in range(count)]

    def workgroup(self) -> Value:
        """This workgroup's number in a grid that `builtin.folded` made."""
        return self.k.workgroup_id[1] * self.k.workgroup_count[0] + self.k.workgroup_id[0]


def generate(
    engine: Engine,
    key: Hashable,
    name: str,
    workgroup_size: int,
    build: Callable[[Workbench], None],
    checked: bool = True,
) -> Program:
    """The program for a signature; `build` runs only if the device does not have it yet."""

    def recipe() -> builtin.Recipe:
        bench = Workbench(engine, workgroup_size)
        build(bench)
        most = engine.limits["max_storage_buffers_per_shader_stage"]
        if len(bench.kinds) - 1 > most:
            raise LimitError(
                f"{name} needs {len(bench.kinds) - 1} buffers, but the device's "
                f"max_storage_buffers_per_shader_stage is {most}"
            )
        return builtin.Recipe(name, bench.k.wgsl(), tuple(bench.kinds), checked or ALWAYS_CHECKED)

    return builtin.program_for(engine, key, recipe)


class Plan(NamedTuple):
    """One launch, for any operands of certain shapes, strides and alignments."""

    program: Program
    #: For each buffer: the bytes from its operand's offset to the first in use, and to the end.
    bounds: list[tuple[int, int]]
    layout: struct.Struct
    words: bytes
    grid: Grid

    def run(self, views: Sequence[View], scalars: bytes = b"") -> None:
        engine = views[0].engine
        mask = -engine.storage_alignment
        ranges, starts, keep = [], [], []
        for view, (low, high) in zip(views, self.bounds):  # noqa: B905 (strict is slower)
            offset, allocation = view.offset, view.allocation
            start = offset + low & mask
            ranges.append((allocation.buffer, start, (offset + high + 31 & -32) - start))
            starts.append((offset - start) // view.dtype.itemsize)
            keep.append(allocation)
        uniform = self.layout.pack(*starts, self.words, scalars)
        engine.run(self.program, tuple(ranges), uniform, self.grid, keep)


def make_plan(
    program: Program,
    views: Sequence[View],
    words: Sequence[int],
    grid: Grid,
    scalar_bytes: int = 0,
    outputs: Sequence[int] = (),
) -> Plan:
    """The kernel's buffers are contiguous `outputs` of so many bytes, and then `views`."""
    bounds = [(0, size) for size in outputs]
    bounds += [Region(0, v.strides, v.dtype.itemsize).bounds(v.shape) for v in views]
    packed = builtin.packed_words(words)
    size = 4 * len(bounds) + len(packed) + scalar_bytes
    if size > LARGEST_CONSTANT:
        raise LimitError(f"{program.name}: too many arrays and numbers for one kernel; split it")
    layout = struct.Struct(f"<{len(bounds)}I{len(packed)}s{scalar_bytes}s{-size % 16}x")
    return Plan(program, bounds, layout, packed, grid)


def remembered(engine: Engine, key: Hashable, make: Callable[[], T]) -> T:
    """A plan from the device's bounded cache."""
    plan: Any = engine.plans.get(key)
    if plan is None:
        if len(engine.plans) >= _CACHED_PLANS:
            engine.plans.clear()
        plan = engine.plans[key] = make()
    return plan  # type: ignore[no-any-return]


def coordinates(index: Value, lengths: Sequence[Value]) -> list[Value]:
    """A position in C order as one for each axis, given the lengths of all axes but the first."""
    found = []
    for length in reversed(lengths):
        quotient = index / length
        found.append(index - quotient * length)
        index = quotient
    return [index, *reversed(found)]


def address(start: Value, places: Sequence[Value], strides: Sequence[Value]) -> Value:
    for place, stride in zip(places, strides, strict=True):
        start = start + place * stride
    return start


def element_strides(region: Region) -> Shape:
    return tuple(stride // region.itemsize for stride in region.strides)
