"""Collects the memory and the launches that operations ask for, and turns them into a Plan."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, dataclass_transform

from ..compiler.codegen.builder import FIRST_WORKGROUP, ZERO, GeneratedSource, KernelBuilder
from ..compiler.codegen.dialect import Dialect
from ..core.geometry import Shape, grid_for
from ..core.layout import DType, Layout, Strided, dense_layout
from ..core.sizes import check_fits
from ..errors import LimitError
from . import disk_cache
from .plan import Explainer, GeneratedKernel, Launch, Number, Plan, SlotRange
from .target import Target
from .uniforms import packer

#: The most bytes of a launch's uniform.
_MOST_UNIFORM_BYTES = 4 << 10

#: GPUs of all sizes do about this many operations in the time that they take to move a byte.
_BYTE_OPERATIONS = 12

#: The name under which a kernel binds the queue's status.
STATUS = "status"


class Block:
    """Memory that a plan uses: the call's array at `position`, or else the plan's own scratch."""

    def __init__(self, size: int, position: int | None = None) -> None:
        #: Where it ends. For one of the call's arrays that may be unknown, and is then 0.
        self.size = size
        self.position = position
        #: The block that is written in its buffer, if that is another, and whether the two are
        #: apart.
        self._written: Block | None = None
        self._is_apart = False

    def share(self, written: "Block", is_apart: bool) -> "Block":
        """Note that it lies in the buffer of a block that is written."""
        self._written, self._is_apart = written, is_apart
        return self

    def twin(self) -> "Block":
        """The same memory, for a kernel that is known to read each element before it writes it."""
        return Block(self.size, self.position).share(self, True)

    @property
    def buffer(self) -> "Block":
        """One block that stands for all that may overlap. No launch reads one and writes
        another."""
        return self if self._is_apart else self._written or self


#: What a counter is a view of: memory in which each byte holds its own address.
COUNTING = Block(0)


class Operand(Strided):
    """An array as a planner sees it."""

    __slots__ = ()

    allocation: Block

    @classmethod
    def given(cls, position: int, layout: Layout) -> "Operand":
        """One of a call's arrays."""
        return cls(Block(0, position), layout.phase, layout)


class Extent(NamedTuple):
    """The part of a block that a launch binds."""

    block: Block
    #: In bytes: the first element, and the range that is touched.
    offset: int
    low: int
    high: int
    itemsize: int


@dataclass_transform(frozen_default=True)
class _Frozen:
    """Every subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True)


class Signature(_Frozen):
    """Its fields are all that decides a generated kernel's text, so it is the kernel's key."""

    name: str
    #: The threads of a workgroup.
    width: int
    #: Whether the compiler adds bounds checks. A tiled kernel's indices need none.
    checked = True

    @property
    def explain(self) -> Explainer | None:
        return None

    def build(self, k: KernelBuilder) -> None:
        raise NotImplementedError


class NamedValues(Protocol):
    """What a launch gives its kernel, under the kernel's names. `access.Arguments` builds it."""

    buffers: dict[str, Extent]
    uniforms: dict[str, int | Number]


class _Request(NamedTuple):
    signature: Signature
    workgroups: int
    work: int
    buffers: Mapping[str, Extent]
    uniforms: Mapping[str, int | Number]


class Planner:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._requests: list[_Request] = []

    def new(self, shape: Shape, dtype: DType) -> Operand:
        """New contiguous memory, which is not initialised."""
        layout = dense_layout(shape, dtype)
        check_fits(layout.nbytes, self.target.largest_buffer)
        return Operand(Block(layout.nbytes), 0, layout)

    def launch(
        self, signature: Signature, workgroups: int, given: NamedValues, elements: int, cost: int
    ) -> None:
        """Add a launch that does about `cost` operations for each of `elements` elements. A buffer
        `x` also sets the word `x_start`."""
        buffers, uniforms = dict(given.buffers), dict(given.uniforms)
        moved = [min(each.high - each.low, elements * each.itemsize) for each in buffers.values()]
        work = elements * cost + _BYTE_OPERATIONS * sum(moved)
        self._requests.append(_Request(signature, workgroups, work, buffers, uniforms))

    def finish(self, arrays: int, results: Sequence[Operand] = ()) -> Plan:
        """The plan of a call that has `arrays` arrays, and whose `results` come from `new`."""
        slots, sizes = self._assign_slots(arrays, [result.allocation for result in results])
        steps = tuple([self._launch(request, slots) for request in self._requests])
        new = tuple([slots[result.allocation] for result in results])
        written = {
            each.slot
            for step in steps
            for each, is_written in zip(step.bindings, step.kernel.source.buffers.values())  # noqa: B905
            if is_written and each.slot < arrays
        }
        is_watched = any(step.kernel.explain for step in steps)
        return Plan(tuple(sizes), steps, new, ((range(arrays), (*written, *new)),), is_watched)

    def _launch(self, request: _Request, slots: Mapping[Block, int]) -> Launch:
        signature, workgroups, work, buffers, uniforms = request
        target, name = self.target, signature.name
        kernel = generated(signature, target.dialect)
        source = kernel.source
        if len(source.buffers) > target.most_buffers:
            raise LimitError(
                f"{name} needs {len(source.buffers)} buffers, but the device's "
                f"max_storage_buffers_per_shader_stage is {target.most_buffers}"
            )
        if 4 * len(source.words) + 8 * len(source.numbers) > _MOST_UNIFORM_BYTES:
            raise LimitError(f"{name}: too many arrays and numbers for one kernel")
        extents = {name: buffers[name] for name in source.buffers if name != STATUS}
        written = [each.block for name, each in extents.items() if source.buffers[name]]
        # A buffer that is bound as writable once must be bound so throughout.
        if beside := [name for name, each in extents.items() if each.block._written in written]:
            kernel = with_writable(kernel, tuple(beside))
        given: dict[str, Any] = {**uniforms, FIRST_WORKGROUP: 0, ZERO: 0}
        bindings, starts = [], []
        for name, (block, offset, low, high, itemsize) in extents.items():
            slot, word = slots.get(block, block.position), source.words.index(f"{name}_start")
            assert slot is not None
            bindings.append(SlotRange(slot, low, high, itemsize, word))
            given[f"{name}_start"] = offset // itemsize
            if block.position is not None:
                starts.append((word, slot, offset, itemsize))
        return Launch(
            kernel,
            grid_for(workgroups),
            workgroups,
            work,
            _picker(*[each.slot for each in bindings]),
            # Negative words wrap, as the kernel's arithmetic does.
            tuple([given[name] % (1 << 32) for name in source.words]),
            tuple(starts),
            packer(len(source.words), tuple([given[name] for name in source.numbers])),
            tuple(bindings),
        )

    def _assign_slots(self, first: int, results: list[Block]) -> tuple[dict[Block, int], list[int]]:
        """Scratch blocks whose lives do not overlap share a slot."""
        slots = {block: first + index for index, block in enumerate(results)}
        sizes = [block.size for block in results]
        uses = [
            [extent.block for extent in request.buffers.values() if extent.block.position is None]
            for request in self._requests
        ]
        last = {block: time for time, blocks in enumerate(uses) for block in blocks}
        free: list[int] = []
        for time, blocks in enumerate(uses):
            for block in blocks:
                if block in slots:
                    continue
                free.sort(key=sizes.__getitem__)
                fitting = [index for index in free if sizes[index] >= block.size] or free[-1:]
                if fitting:
                    free.remove(index := fitting[0])
                    sizes[index] = max(sizes[index], block.size)
                else:
                    index = len(sizes)
                    sizes.append(block.size)
                slots[block] = first + index
            ended = {slots[block] - first for block in blocks if last[block] == time}
            free += [index for index in sorted(ended) if index >= len(results)]
        return slots, sizes


_picker = functools.lru_cache(maxsize=4096)(itemgetter)


@functools.lru_cache(maxsize=4096)
def generated(signature: Signature, dialect: Dialect) -> GeneratedKernel:
    def build() -> GeneratedSource:
        k = KernelBuilder(signature.width, dialect)
        signature.build(k)
        return k.source()

    source = disk_cache.cached((signature, dialect), build)
    return GeneratedKernel(signature, signature.name, source, signature.checked, signature.explain)


@functools.lru_cache(maxsize=1024)
def with_writable(kernel: GeneratedKernel, names: tuple[str, ...]) -> GeneratedKernel:
    """The kernel with some of the buffers that it only reads declared as writable."""
    text, buffers = kernel.source.text, kernel.source.buffers | dict.fromkeys(names, True)
    for name in names:
        text = text.replace(f"<storage, read> {name}:", f"<storage, read_write> {name}:")
    return dataclasses.replace(kernel, source=kernel.source._replace(text=text, buffers=buffers))
