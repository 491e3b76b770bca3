"""The one path from checked arguments to the queue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..compiler.wgsl.rewrites.lowering import LaunchTraits
from ..compiler.wgsl.rewrites.wrapping import GRID_BYTES
from ..compiler.wgsl.status import STATUS_BYTES
from ..core.geometry import round_up
from ..errors import ArgumentError
from ..memory.pool import Allocation, ImageAllocation
from ..runtime.capture import Allocations, living_tapes, refuse_in_recording
from ..runtime.engine import Ticket
from ..runtime.program import Program
from ..runtime.queue.queue import INDIRECT_GRID, Grid
from ..runtime.queue.transfer import Piece
from ..runtime.queue.zero_copy import ALIGNMENT, ZERO_COPY_BYTES
from ..webgpu.commands import Dispatch
from ..webgpu.native import address_of
from ..webgpu.pipelines import BindGroups, Range
from . import grid as grids
from .compiled import GRID, STATUS, TABLES, Compiled, Variant

if TYPE_CHECKING:
    from .counts import DeviceCounts
    from .textures import Handles


@dataclass(eq=False, slots=True)
class DeviceSpan:
    """Device memory that can be bound without a copy. `size` need not be a multiple of 4."""

    allocation: Allocation
    offset: int
    size: int

    def __len__(self) -> int:
        return self.size


#: Host memory that the kernel writes is a writable memoryview.
BoundArgument: TypeAlias = bytes | memoryview | DeviceSpan


class PreparedLaunch(NamedTuple):
    """The results of preparing a launch, which the next launch on the same memory can reuse."""

    program: Program
    bound: BindGroups
    #: The positions, in the launch's list of allocations, of those that the kernel may write.
    written: list[int]
    #: The position of a split launch's hidden uniform among the dynamic slots. None if not split.
    grid_slot: int | None


def launch(
    kernel: Compiled,
    arguments: list[BoundArgument],
    grid: "Grid | DeviceCounts",
    handles: "Handles | None" = None,
    key: tuple[object, ...] | None = None,
    copy_back: Callable[[], None] | None = None,
) -> Ticket | None:
    """Run a kernel on an argument for each parameter. Returns what to wait for, if anything.

    If `key` is given, the `PreparedLaunch` is stored under it in the plain program's cache.
    `copy_back` is called once the launch is queued, before the wait for host memory, which may
    raise a fault.
    """
    engine = kernel.engine
    engine.check()
    count = grid[0] * grid[1] * grid[2] if isinstance(grid, tuple) else 1
    total = 0
    padded: tuple[str, ...] = ()
    for index, parameter in enumerate(kernel.parameters):
        argument = arguments[index]
        size = len(argument)
        if not parameter.least <= size <= parameter.most and (size or count):
            raise parameter.size_error(size)
        if type(argument) is DeviceSpan:
            total += ZERO_COPY_BYTES
        elif parameter.uniform_size not in (0, size):
            size = parameter.uniform_size
            arguments[index] = bytes(argument[:size]).ljust(size, b"\0")  # type: ignore[index]
        if parameter.halves and size % 4 in (1, 2):
            padded += (parameter.variable.name,)
        total += size + ALIGNMENT
    aliases = _aliases(kernel, arguments) if len(kernel.writable) > 1 else {}
    if not count:
        return None
    if len(kernel.writable) > 1 and not engine.target.shares_buffers:
        aliases |= _same_spans(kernel, arguments)
        if aliases:
            kept = [each for index, each in enumerate(arguments) if index not in aliases]
            return launch(kernel.merged(aliases), kept, grid, handles, None, copy_back)

    is_split = not (isinstance(grid, tuple) and grids.fits(grid, kernel.grid_limit))
    variant = kernel.plain
    is_aliased = bool(variant.narrowed) and (bool(aliases) or _shares_buffer(kernel, arguments))
    if is_split or padded or is_aliased or handles is not None:
        variant = kernel.variant(
            LaunchTraits(is_split, padded, is_aliased), not handles or handles.filters
        )
    if (
        count <= kernel.zero_copy_workgroups
        and total <= ZERO_COPY_BYTES
        and not (is_split or aliases or key)
        and engine.run_zero_copy(variant.program, arguments, kernel.written, grid)  # type: ignore[arg-type]
    ):
        return None
    return Placement(kernel, variant, arguments, aliases, handles).run(
        grid, is_split, key, copy_back
    )


def enqueue(
    kernel: Compiled,
    prepared: PreparedLaunch,
    constants: list[bytes],
    allocations: Allocations,
    grid: "Grid | DeviceCounts",
) -> Ticket:
    """Queue a launch: whole, in pieces, or with its size on the device. Hold the queue's lock."""
    engine, (program, bound, written, grid_slot) = kernel.engine, prepared
    is_watched = program.monitor is not None
    if grid_slot is None and isinstance(grid, tuple):
        command = Dispatch(bound, tuple(constants), grid, program)
        return engine.enqueue([command], allocations, None, written, is_watched)
    before, after = constants[:grid_slot], constants[grid_slot:]
    if isinstance(grid, tuple):
        pieces = grids.pieces(kernel.name, grid, kernel.grid_limit)
        commands = [Dispatch(bound, (*before, at, *after), size, program) for size, at in pieces]
        return engine.enqueue(commands, allocations, None, written, is_watched)
    command = Dispatch(bound, (*before, b"", *after), engine.queue.indirect, program)
    used = [*allocations, grid.allocation]
    return engine.enqueue([grid.command(), command], used, None, written, True)


def _shares_buffer(kernel: Compiled, arguments: Sequence[BoundArgument]) -> bool:
    """Whether a buffer would be bound both as read-only and as writable, which WebGPU refuses."""
    spans = {
        i: span.allocation for i in kernel.writable if isinstance(span := arguments[i], DeviceSpan)
    }
    narrowed = kernel.plain.narrowed
    writable = {allocation for index, allocation in spans.items() if index not in narrowed}
    return any(spans.get(index) in writable for index in narrowed)


def _same_spans(kernel: Compiled, arguments: Sequence[BoundArgument]) -> dict[int, int]:
    """Like `_aliases`, for device memory. The binder has left none that overlap in part."""
    first: dict[tuple[Allocation, int], int] = {}
    spans = [(i, span) for i in kernel.writable if isinstance(span := arguments[i], DeviceSpan)]
    found = {i: first.setdefault((span.allocation, span.offset), i) for i, span in spans}
    return {index: earlier for index, earlier in found.items() if index != earlier}


def overlap_error(kernel: Compiled, first: int, second: int) -> ArgumentError:
    names = [kernel.parameters[index].variable.name for index in (first, second)]
    return ArgumentError(
        f"{kernel.name}: '{names[0]}' and '{names[1]}' are both writable and overlap in part; "
        "pass the same memory, or separate memory"
    )


def join(aliases: dict[int, int], first: int, second: int) -> None:
    """Note that one of the kernel's `exclusive_pairs` is the same memory. Given the pairs in their
    order, it maps each position to the earliest one with that memory."""
    earliest = aliases.get(second, aliases.get(first, first))
    aliases |= {index: earliest for index in (first, second) if index != earliest}


def _aliases(kernel: Compiled, arguments: Sequence[BoundArgument]) -> dict[int, int]:
    """Map each writable host argument that is the same memory as an earlier one to that one."""
    spans = {}
    for index in kernel.writable:
        if isinstance(memory := arguments[index], memoryview) and memory:
            start = address_of(memory)
            spans[index] = start, start + len(memory)
    aliases: dict[int, int] = {}
    for first, second in kernel.exclusive_pairs:
        a, b = spans.get(first), spans.get(second)
        if a and b and a[0] < b[1] and b[0] < a[1]:
            if a != b:
                raise overlap_error(kernel, first, second)
            join(aliases, first, second)
    return aliases


class Placement:
    """Gives each argument a range on the device, and knows what to copy there and back."""

    def __init__(
        self,
        kernel: Compiled,
        variant: Variant,
        arguments: Sequence[BoundArgument],
        aliases: dict[int, int],
        handles: "Handles | None",
    ) -> None:
        self._kernel, self._variant, self._handles = kernel, variant, handles
        self._engine, queue = kernel.engine, kernel.engine.queue
        #: The memory of the arguments in their order, and which of it the kernel may write.
        self._allocations: list[Allocation | ImageAllocation] = []
        self._written: list[int] = []
        self._uploads: list[Piece] = []
        self._downloads: list[Piece] = []
        self._ranges: dict[int, Range] = {GRID: (queue.constants, 0, GRID_BYTES)}
        if STATUS in variant.order:
            self._ranges[STATUS] = (queue.status, 0, STATUS_BYTES)
        if variant.tables is not None:
            self._ranges[TABLES] = (variant.tables, 0, variant.tables.size)
        self._constants: dict[int, bytes] = {}
        written = {aliases.get(index, index) for index in kernel.written}
        for index, (parameter, data) in enumerate(zip(kernel.parameters, arguments, strict=True)):
            if isinstance(data, DeviceSpan):
                self._use(data.allocation, index in kernel.written)
                buffer, size = data.allocation.buffer, round_up(data.size, 4)
                size = min(parameter.uniform_size or size, buffer.size - data.offset)
                self._ranges[index] = (buffer, data.offset, size)
                if parameter.slot.dynamic:
                    self._constants[index] = b""
            elif parameter.slot.dynamic:
                self._constants[index] = bytes(data)
                self._ranges[index] = (queue.constants, 0, len(data))
            elif index in aliases:
                self._ranges[index] = self._ranges[aliases[index]]
            else:
                if index in written:
                    refuse_in_recording(f"{parameter.what} is host memory, and writing it")
                self._ranges[index] = self._stage(memoryview(data), index in written)

        for image, is_written in handles.allocations() if handles else ():
            self._use(image, is_written)

    def _use(self, allocation: Allocation | ImageAllocation, is_written: bool) -> None:
        self._written += [len(self._allocations)] * is_written
        self._allocations.append(allocation)

    def _stage(self, memory: memoryview, written: bool) -> Range:
        size = round_up(len(memory), 4)
        self._use(allocation := self._engine.allocate(size), written)
        piece = Piece(allocation.buffer, 0, memory)
        self._uploads.append(piece)
        if written:
            self._downloads.append(piece)
        return piece.buffer, 0, size

    def run(
        self,
        grid: "Grid | DeviceCounts",
        is_split: bool,
        key: tuple[object, ...] | None,
        copy_back: Callable[[], None] | None,
    ) -> Ticket | None:
        kernel, engine, (program, order, *_) = self._kernel, self._engine, self._variant
        if not isinstance(grid, tuple):
            self._ranges[GRID] = (engine.queue.indirect, INDIRECT_GRID, GRID_BYTES)
        for tape in living_tapes() if self._downloads else ():
            tape.before_download(self._allocations)
        if self._handles is not None:
            self._handles.copy_in()
        dynamic = [index for index in order if index in self._constants or index == GRID]
        constants = [self._constants[index] for index in dynamic if index != GRID]
        with engine.lock:
            engine.check()
            if self._handles is not None:
                self._ranges.update(enumerate(self._handles.ranges(), len(kernel.parameters)))
            bound = program.bind(tuple([self._ranges[index] for index in order]))
            grid_slot = dynamic.index(GRID) if is_split else None
            prepared = PreparedLaunch(program, bound, self._written, grid_slot)
            engine.upload(self._uploads)
            ticket = enqueue(kernel, prepared, constants, self._allocations, grid)
            if key is not None:
                kernel.plain.program.cache.keep(key, prepared)
        if copy_back is not None:
            copy_back()
        if not self._downloads:
            return ticket
        engine.read(self._downloads)
        return None
