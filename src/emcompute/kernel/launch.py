"""The one path from checked arguments to the queue."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ..errors import ArgumentError
from ..runtime.capture import refuse_in_recording
from ..runtime.direct import ALIGNMENT, DIRECT_BYTES
from ..runtime.faults import Faults
from ..runtime.pool import Allocation
from ..runtime.queue import STATUS_BYTES, Batch, Grid
from ..runtime.transfer import Piece
from ..webgpu.native import address_of
from ..webgpu.pipelines import Bound, Range
from ..wgsl.types import round_up
from ..wgsl.wrapping import GRID_BYTES
from . import grid as grids
from .compiled import GRID, STATUS, Compiled, Variant


class Span:
    """Device memory that can be bound as it lies. `size` may stop short of a whole word."""

    __slots__ = ("allocation", "offset", "size")

    def __init__(self, allocation: Allocation, offset: int, size: int) -> None:
        self.allocation = allocation
        self.offset = offset
        self.size = size

    def __len__(self) -> int:
        return self.size


#: Host memory that the kernel writes is a writable memoryview.
Argument: TypeAlias = bytes | memoryview | Span


def launch(kernel: Compiled, arguments: list[Argument], grid: Grid) -> Batch | None:
    """Run a kernel on an argument for each parameter. Returns the batch to wait for, if any."""
    engine = kernel.engine
    engine.check()
    count = grid[0] * grid[1] * grid[2]
    total = 0
    padded: tuple[str, ...] = ()
    for index, parameter in enumerate(kernel.parameters):
        argument = arguments[index]
        size = len(argument)
        if not parameter.least <= size <= parameter.most and (size or count):
            raise parameter.size_error(size)
        if type(argument) is Span:
            total += DIRECT_BYTES
        elif parameter.uniform_size not in (0, size):
            size = parameter.uniform_size
            arguments[index] = bytes(argument[:size]).ljust(size, b"\0")  # type: ignore[index]
        if parameter.halves and size % 4 in (1, 2):
            padded += (parameter.variable.name,)
        total += size + ALIGNMENT
    twins = _twins(kernel, arguments) if len(kernel.writable) > 1 else {}
    if not count:
        return None

    split = not grids.fits(grid, kernel.grid_limit)
    variant = kernel.variant(split, padded) if split or padded else kernel.plain
    if (
        count <= kernel.direct_workgroups
        and total <= DIRECT_BYTES
        and not (split or twins)
        and engine.run_direct(variant.program, arguments, kernel.written, grid)  # type: ignore[arg-type]
    ):
        return None
    pieces = grids.pieces(kernel.name, grid, kernel.grid_limit) if split else [(grid, b"")]
    return Placement(kernel, arguments, twins).run(variant, pieces)


def overlap_error(kernel: Compiled, first: int, second: int) -> ArgumentError:
    names = [kernel.parameters[index].variable.name for index in (first, second)]
    return ArgumentError(
        f"{kernel.name}: '{names[0]}' and '{names[1]}' are both writable and overlap in part; "
        "pass the same memory, or separate memory"
    )


def _twins(kernel: Compiled, arguments: Sequence[Argument]) -> dict[int, int]:
    """The writable arguments that are the same memory as an earlier one, and which."""
    spans = {}
    for index in kernel.writable:
        if isinstance(memory := arguments[index], memoryview) and memory:
            start = address_of(memory)
            spans[index] = start, start + len(memory)
    twins: dict[int, int] = {}
    for (first, a), (second, b) in itertools.combinations(spans.items(), 2):
        if a[0] < b[1] and b[0] < a[1] and (first in kernel.written or second in kernel.written):
            if a != b:
                raise overlap_error(kernel, first, second)
            twins.setdefault(second, twins.get(first, first))
    return twins


class Placement:
    """Gives each argument a range on the device, and knows what to copy there and back."""

    def __init__(self, kernel: Compiled, arguments: Sequence[Argument], twins: dict[int, int]):
        self._engine = engine = kernel.engine
        self._keep: list[Allocation] = []
        self._uploads: list[Piece] = []
        self._downloads: list[Piece] = []
        queue = engine.queue
        self._ranges: dict[int, Range] = {
            GRID: (queue.constants, 0, GRID_BYTES),
            STATUS: (queue.status, 0, STATUS_BYTES),
        }
        self._constants: dict[int, bytes] = {}
        written = {twins.get(index, index) for index in kernel.written}
        for index, (parameter, data) in enumerate(zip(kernel.parameters, arguments, strict=True)):
            if isinstance(data, Span):
                self._keep.append(data.allocation)
                buffer, size = data.allocation.buffer, round_up(data.size, 4)
                size = min(parameter.uniform_size or size, buffer.size - data.offset)
                self._ranges[index] = (buffer, data.offset, size)
                if parameter.slot.dynamic:
                    self._constants[index] = b""
            elif parameter.slot.dynamic:
                self._constants[index] = bytes(data)
                self._ranges[index] = (queue.constants, 0, len(data))
            elif index in twins:
                self._ranges[index] = self._ranges[twins[index]]
            else:
                if index in written:
                    refuse_in_recording(f"{parameter.what} is host memory, and writing it")
                self._ranges[index] = self._stage(memoryview(data), index in written)

    def _stage(self, memory: memoryview, written: bool) -> Range:
        size = round_up(len(memory), 4)
        self._keep.append(self._engine.allocate(size))
        piece = Piece(self._keep[-1].buffer, 0, memory)
        self._uploads.append(piece)
        if written:
            self._downloads.append(piece)
        return piece.buffer, 0, size

    def bind(self, variant: Variant) -> Bound:
        """Hold the queue's lock."""
        self._engine.check()
        return variant.program.bind(tuple([self._ranges[index] for index in variant.order]))

    def run(self, variant: Variant, pieces: Iterable[tuple[Grid, bytes]]) -> Batch | None:
        engine, (program, order) = self._engine, variant
        faults = Faults() if self._downloads else None  # This call waits, and keeps its fault.
        with engine.lock:
            bound = self.bind(variant)
            engine.upload(self._uploads)
            for grid, position in pieces:
                if position:
                    self._constants[GRID] = position
                    engine.queue.settle()
                constants = tuple([self._constants[i] for i in order if i in self._constants])
                batch = engine.launch(program, bound, constants, grid, self._keep, faults)
        if faults is None:
            return batch
        engine.read(self._downloads, faults)
        return None
