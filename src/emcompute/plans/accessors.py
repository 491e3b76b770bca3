"""An expression as a kernel takes it: a formula, and an accessor for each of its inputs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..compiler.codegen.builder import word_names
from ..compiler.codegen.formula import Formula, Kind, Step
from ..core.geometry import Region, Shape, collapse
from ..core.layout import DType
from ..errors import LimitError
from .plan import Number
from .planner import COUNTING, Block, Extent, Operand
from .splitter import MOST_ELEMENTS, fitting_tile, tiles
from .target import Target

_SERIES_ITERATIONS = 64


class Accessor(NamedTuple):
    """Where each point of a kernel's shape lies in a block. Strides are in bytes."""

    block: Block
    offset: int
    strides: Shape
    dtype: DType
    #: For a gather: how many rows it can choose among, and the bytes between them.
    rows: int = 0
    step: int = 0

    @classmethod
    def on(cls, operand: Operand, shape: Shape | None = None) -> "Accessor":
        """The accessor of an operand, broadcast to `shape` if one is given."""
        seen = operand if shape is None else operand.broadcast(shape, "operand")
        return cls(seen.allocation, seen.offset, seen.strides, seen.dtype)

    @property
    def is_counter(self) -> bool:
        return self.block is COUNTING

    @property
    def itemsize(self) -> int:
        """The unit of its strides."""
        return 1 if self.is_counter else self.dtype.itemsize

    @property
    def region(self) -> Region:
        """Its place in memory, where all the rows of a gather count as one large element."""
        span = max(self.rows - 1, 0) * self.step
        return Region(self.offset + min(span, 0), self.strides, self.itemsize + abs(span))

    def extent(self, shape: Shape) -> Extent:
        return Extent(self.block, self.offset, *self.region.bounds(shape), self.itemsize)

    def at(self, origin: Shape) -> "Accessor":
        """The accessor of the part that starts at `origin`."""
        return self._replace(offset=Region(self.offset, self.strides, 0).at(origin).offset)

    def leading(self, count: int) -> "Accessor":
        """The accessor of the first `count` axes alone."""
        return self._replace(strides=self.strides[:count])


class Space(NamedTuple):
    """The shape that a kernel goes over, with the accessors of its outputs and inputs."""

    shape: Shape
    accessors: Sequence[Accessor]

    def part(self, origin: Shape, shape: Shape) -> "Space":
        return Space(shape, [accessor.at(origin) for accessor in self.accessors])

    def permuted(self, order: Sequence[int]) -> "Space":
        moved = [x._replace(strides=tuple(x.strides[a] for a in order)) for x in self.accessors]
        return Space(tuple(self.shape[axis] for axis in order), moved)

    def collapsed(self, start: int = 0, stop: int | None = None) -> "Space":
        """The same points in the same order, with the axes from `start` to `stop` merged into as
        few as possible, and at least one."""
        stop = len(self.shape) if stop is None else stop
        regions = [Region(0, x.strides[start:stop], x.itemsize) for x in self.accessors]
        lengths, merged = collapse(self.shape[start:stop], regions)
        accessors = [
            x._replace(strides=x.strides[:start] + region.strides + x.strides[stop:])
            for x, region in zip(self.accessors, merged, strict=True)
        ]
        return Space(self.shape[:start] + lengths + self.shape[stop:], accessors)

    def collapsed_around(self, border: int) -> tuple["Space", int]:
        """Collapse the axes on each side of `border`. Returns the space and the new border."""
        before = self.collapsed(0, border)
        border += len(before.shape) - len(self.shape)
        return before.collapsed(border), border

    def tile(self, target: Target, whole: Sequence[int] = (), count: int = MOST_ELEMENTS) -> Shape:
        regions = [accessor.region for accessor in self.accessors if not accessor.is_counter]
        return fitting_tile(self.shape, regions, target.reach, count, whole)

    def parts(self, target: Target, whole: Sequence[int] = ()) -> Iterator["Space"]:
        """Parts that each fit one launch. The axes in `whole` are not cut."""
        return (self.part(*each) for each in tiles(self.shape, self.tile(target, whole)))


def scalar_words(name: str, item: bytes) -> dict[str, int]:
    """The uniforms of an element that the plan knows. Missing bytes are zeros."""
    names = enumerate(word_names(name, 4))
    return {each: int.from_bytes(item[4 * at : 4 * at + 4], "little") for at, each in names}


class Expression(NamedTuple):
    formula: Formula
    inputs: list[Accessor]
    #: The numbers and constants, by the position of their step in the formula.
    scalars: dict[int, Number | bytes | int]

    @classmethod
    def of_inputs(cls, accessors: Sequence[Accessor]) -> "Expression":
        steps = tuple(Step(Kind.INPUT, x.dtype, (), index) for index, x in enumerate(accessors))
        return cls(Formula(steps, tuple(range(len(steps)))), list(accessors), {})

    @classmethod
    def of_results(cls, dtypes: Sequence[DType]) -> "Expression":
        """The epilogue that does nothing."""
        steps = tuple(Step(Kind.RESULT, dtype, (), index) for index, dtype in enumerate(dtypes))
        return cls(Formula(steps, tuple(range(len(steps)))), [], {})

    def uniforms(self, prefix: str = "scalar") -> dict[str, int | Number]:
        found: dict[str, int | Number] = {}
        for position, value in self.scalars.items():
            if isinstance(value, bytes):
                found |= scalar_words(f"{prefix}{position}", value)
            else:
                found[f"{prefix}{position}"] = value
        return found

    def check_iterations(self, target: Target, elements_per_thread: int) -> None:
        """Old llvmpipe cuts a thread's loops short after 65,535 iterations in all."""
        each = self.formula.emulated_steps(target.dialect)
        for step in [step for step in self.formula.steps if step.kind is Kind.APPLY]:
            if step.dtype.kind in "fc" or step.detail.is_transcendental:  # Not integer division.
                each += step.detail.iterations
            if target.dialect.emulates(step.dtype):  # Emulated series are loops too.
                each += _SERIES_ITERATIONS * step.detail.is_expensive
        if target.is_software and each * elements_per_thread > 60_000:
            raise LimitError(
                "fuse: this function has more powers and remainders than one kernel can hold on "
                "a software adapter; split it in two"
            )
