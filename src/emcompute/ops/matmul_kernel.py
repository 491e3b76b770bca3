"""The tiled matmul kernel, and the kernel that adds up a product whose depth was split.

A workgroup keeps a slab of each operand in workgroup memory, both laid out by depth, and each
thread keeps a block of the result in named vectors. The next slab is fetched into registers while
this one is used. Sizes are uniforms, so one kernel serves every shape.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ..ir import Memory, Register, Type, Value, u32, vec
from ..runtime.view import DType
from .elements import PACK
from .formula import Evaluator, Formula
from .launching import Workbench, address, coordinates


class Tile(NamedTuple):
    """A workgroup's part of the result, its slab's depth, and a thread's part."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    #: With two slabs in turn, a round needs one barrier and not two.
    slabs: int = 1

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * (self.columns // self.thread_columns)

    def shared_bytes(self, itemsize: int) -> int:
        packs = sum(_slab_packs(extent, self.depth) for extent in (self.rows, self.columns))
        return self.slabs * packs * PACK * itemsize


def _slab_packs(extent: int, depth: int) -> int:
    # Two spare packs after every four rows spread the transposing stores over all banks.
    return depth // PACK * (extent + 2)


class Signature(NamedTuple):
    tile: Tile
    #: For each operand: its dtype, and whether its packs lie along the depth.
    operands: tuple[tuple[DType, bool], ...]
    #: Whether the depth is no multiple of the slab's, so that loads past its end are masked.
    ragged: bool
    batch_rank: int
    #: From the sum, and the bias if there is one, to the result.
    last_step: Formula


class _Output:
    """Applies the last step to packs of sums, and stores them."""

    def __init__(self, bench: Workbench, last_step: Formula) -> None:
        self._bench, self._formula = bench, last_step
        self._target = bench.buffer("out", last_step.results[0], packed=True, writable=True)
        self._bias = [bench.buffer("bias", dtype, packed=True) for dtype in last_step.inputs[1:]]
        self.sum_type = vec(bench.elements.type_of(last_step.inputs[0]), PACK)

    def declare_scalars(self) -> None:
        self._evaluator = Evaluator(self._bench.elements, self._formula)

    def store(self, at: Value, column: Value, sums: Value) -> None:
        """`at` and `column` count elements."""
        elements = self._bench.elements
        inputs = [list(sums)]
        for (memory, start), dtype in zip(self._bias, self._formula.inputs[1:], strict=True):
            inputs.append(elements.load_pack(memory, start + column, dtype))
        values = [self._evaluator(lane)[0] for lane in zip(*inputs, strict=True)]
        memory, start = self._target
        elements.store_pack(memory, start + at, values, self._formula.results[0])


class _Operand:
    """Moves one operand's slabs from its buffer, through registers, to workgroup memory."""

    def __init__(self, bench: Workbench, name: str, signature: Signature, side: int) -> None:
        self._k, self._elements, self._name = bench.k, bench.elements, name
        self._tile, self._ragged = signature.tile, signature.ragged
        self._dtype, self._is_deep = signature.operands[side]
        self._extent = self._tile[side]
        self._memory, self.start = bench.buffer(name, self._dtype, packed=True)

    def prepare(
        self, kind: Type, origin: Value, first: Value, length: Value, stride: Value, depth: Value
    ) -> None:
        """`origin` and `stride` count packs; `first` and `length` count rows or columns."""
        k, tile, across = self._k, self._tile, self._extent // PACK
        self._slab = _slab_packs(self._extent, tile.depth)
        self._shared: Memory = k.shared(f"{self._name}_slab", kind, tile.slabs * self._slab)
        self._stride, self._depth = stride, depth
        #: For each job of this thread: its number, its depth in the slab, its place across the
        #: slab, and where each of its packs is at depth 0. Rows past the end repeat the last.
        self._jobs: list[tuple[Value, Value, Value, list[Value]]] = []
        self._count = across * (tile.depth // PACK if self._is_deep else tile.depth)
        for base in range(0, self._count, tile.threads):
            job = k.local_id[0] + base
            if self._is_deep:  # Four packs along the depth, which are transposed in registers.
                level, place = job % (tile.depth // PACK) * PACK, job / (tile.depth // PACK)
                rows = [k.binary("min", first + place * PACK + n, length - 1) for n in range(PACK)]
                packs = [origin + row * stride for row in rows]
            else:
                level, place = job / across % tile.depth, job % across
                packs = [origin + k.binary("min", (first >> 2) + place, length - 1 >> 2)]
            self._jobs.append((job, level, place, packs))
        self._held: list[list[Register]] = [
            [k.register(kind) for _ in job[3]] for job in self._jobs
        ]

    def _each(self) -> Iterator[tuple[Value, Value, list[Value], list[Register]]]:
        for (job, level, place, packs), held in zip(self._jobs, self._held, strict=True):
            is_partial = self._count % self._tile.threads
            with self._k.when(job < self._count) if is_partial else contextlib.nullcontext():
                yield level, place, packs, held

    def fetch(self, start: Value) -> None:
        k = self._k
        for level, _, packs, held in self._each():
            at = start + level
            safe = k.binary("min", at, self._depth - 1) if self._ragged else at
            offset = safe >> 2 if self._is_deep else safe * self._stride
            for pack, register in zip(packs, held, strict=True):
                values = self._elements.load_nth_pack(self._memory, pack + offset, self._dtype)
                register.value = k.vector(*values)

    def stash(self, start: Value, slab: Value) -> None:
        """Masking here, not in `fetch`, lets the loads stay under way during the arithmetic."""
        k, across = self._k, self._extent // PACK
        for level, place, _, held in self._each():
            packs = [register.value for register in held]
            if self._is_deep:
                packs = [k.vector(*(pack[lane] for pack in packs)) for lane in range(PACK)]
            at = slab * self._slab + level * across + (level >> 2) * 2 + place
            for step, pack in enumerate(packs):
                if self._ragged:
                    pack = k.select(start + level + step < self._depth, pack, 0)
                self._shared[at + step * across] = pack

    def read(self, base: Value, level: int, count: int) -> list[Value]:
        """A thread's packs at one depth. They are spread, so that neighbours read neighbours."""
        across = self._extent // PACK
        offset = level * across + level // PACK * 2
        return [self._shared[base + (offset + n * across // count)] for n in range(count)]

    def base(self, slab: Value, place: Value) -> Value:
        return slab * self._slab + place


def build_product(bench: Workbench, signature: Signature) -> None:
    k, tile, rank = bench.k, signature.tile, signature.batch_rank
    output = _Output(bench, signature.last_step)
    a, b = (_Operand(bench, name, signature, side) for side, name in enumerate("ab"))
    names = ("m", "n", "depth", "chunk", "across", "down", "batches", "groups")
    m, n, depth, chunk, across, down, batches, groups = map(bench.word, names)
    a_stride, b_stride, out_stride = map(bench.word, ("a_stride", "b_stride", "out_stride"))
    lengths = bench.words("batch", rank - 1)
    a_steps, b_steps = bench.words("a_step", rank), bench.words("b_step", rank)
    output.declare_scalars()

    number = bench.workgroup()
    part, batch, y, x = coordinates(k.binary("min", number, groups - 1), [batches, down, across])
    place, top, left = coordinates(batch, lengths), y * tile.rows, x * tile.columns
    kind = output.sum_type
    a.prepare(kind, address(a.start, place, a_steps) >> 2, top, m, a_stride >> 2, depth)
    b.prepare(kind, address(b.start, place, b_steps) >> 2, left, n, b_stride >> 2, depth)
    wide = tile.columns // tile.thread_columns
    row, column = k.local_id[0] / wide, k.local_id[0] % wide
    row_packs, column_packs = tile.thread_rows // PACK, tile.thread_columns // PACK
    sums = [[k.register(kind) for _ in range(column_packs)] for _ in range(tile.thread_rows)]

    begin = part * chunk
    rounds = (k.binary("min", chunk, depth - begin) + (tile.depth - 1)) / tile.depth
    a.fetch(begin)
    b.fetch(begin)
    with k.loop(0, rounds) as lap:
        slab = lap & tile.slabs - 1
        a.stash(begin + lap * tile.depth, slab)
        b.stash(begin + lap * tile.depth, slab)
        k.barrier()
        following = begin + k.binary("min", lap + 1, rounds - 1) * tile.depth
        a.fetch(following)
        b.fetch(following)
        a_base, b_base = a.base(slab, row), b.base(slab, column)
        for level in range(tile.depth):
            lefts = [value for pack in a.read(a_base, level, row_packs) for value in pack]
            rights = b.read(b_base, level, column_packs)
            for value, registers in zip(lefts, sums, strict=True):
                spread = k.vector(*[value] * PACK)
                for pack, register in zip(rights, registers, strict=True):
                    register.value = k.fma(spread, pack, register.value)
        if tile.slabs == 1:
            k.barrier()

    for index, registers in enumerate(sums):
        i = top + row * PACK + (index // PACK * tile.rows // row_packs + index % PACK)
        with k.when((i < m) & (number < groups)):
            for step, register in enumerate(registers):
                j = left + column * PACK + step * tile.columns // column_packs
                with k.when(j < n):
                    output.store(
                        ((part * batches + batch) * m + i) * out_stride + j, j, register.value
                    )


def build_total(bench: Workbench, last_step: Formula, width: int) -> None:
    """Adds the parts of a split product. Several threads share a pack when there are many parts."""
    k = bench.k
    output = _Output(bench, last_step)
    memory, start = bench.buffer("parts", last_step.inputs[0], packed=True)
    packs, count, stride, slot_bits = map(bench.word, ("packs", "count", "stride", "slot_bits"))
    output.declare_scalars()
    thread = k.local_id[0]
    slots = k.const(1, u32) << slot_bits
    pack = (bench.workgroup() << slot_bits) + (thread & slots - 1)
    total, shared = k.register(output.sum_type), k.shared("totals", output.sum_type, width)
    with k.when(pack < packs), k.loop(thread >> slot_bits, count, width / slots) as part:
        at = start + (part * packs + pack) * PACK
        total.value += k.vector(*bench.elements.load_pack(memory, at, last_step.inputs[0]))
    shared[thread] = total.value
    k.barrier()
    with k.when((pack < packs) & (thread < slots)):
        with k.loop(thread + slots, width, slots) as other:
            total.value += shared[other]
        output.store(pack * PACK, pack * PACK % stride, total.value)
