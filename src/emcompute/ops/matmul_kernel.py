"""The tiled matmul kernel.

A workgroup keeps a tile of each operand in workgroup memory, both laid out along K, and each
thread keeps a block of the result in named vectors. The next tile is fetched into registers while
this one is used. Sizes are uniforms, so one kernel serves every shape.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.builder import KernelBuilder, address, coordinates
from ..codegen.formula import Evaluator, Formula, Lanes
from ..ir import Register, Value, vec
from ..memory.layout import DType
from ..plans.planner import Signature
from .access import Access, Port
from .loaders import Loader, Storer, site_along

PACK = 4


class Tile(NamedTuple):
    """A workgroup's part of the result, how much of K it holds at once, and a thread's part."""

    rows: int
    columns: int
    k: int
    thread_rows: int
    thread_columns: int
    #: With two tiles of each operand in turn, an iteration needs one barrier and not two.
    stages: int = 1

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * (self.columns // self.thread_columns)

    def shared_bytes(self, itemsize: int) -> int:
        packs = sum(_stage_packs(extent, self.k) for extent in (self.rows, self.columns))
        return self.stages * packs * PACK * itemsize


def _stage_packs(extent: int, k_length: int) -> int:
    # Two spare packs after every four rows spread the transposing stores over all banks.
    return k_length // PACK * (extent + 2)


class Side(NamedTuple):
    dtype: DType
    #: From an element in memory to a factor.
    loader: Formula
    #: Whether its packs lie along K.
    is_deep: bool


@dataclass(frozen=True)
class ProductKernel(Signature):
    tile: Tile
    sides: tuple[Side, Side]
    #: Whether K may be no multiple of the tile's, so that loads past its end are masked.
    is_ragged: bool
    batch_rank: int
    epilogue: Formula
    extras: tuple[Port, ...]
    output: Port
    checked: bool

    name = "matmul"

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.tile.threads

    def build(self, k: KernelBuilder) -> None:
        tile, rank = self.tile, self.batch_rank + 2
        output = Storer(k, "out", self.output, rank, PACK)
        extras = [Loader(k, f"extra{i}", port, rank, PACK) for i, port in enumerate(self.extras)]
        *lengths, m, n, k_length = k.words("length", rank + 1)
        chunk, across, down, batches, groups = map(
            k.word, ("chunk", "across", "down", "batches", "groups")
        )

        number = k.workgroup()
        part, batch, y, x = coordinates(k.smaller(number, groups - 1), [batches, down, across])
        place, top, left = coordinates(batch, lengths[1:]), y * tile.rows, x * tile.columns
        a = _Operand(k, self, 0, place, top, m, k_length)
        b = _Operand(k, self, 1, place, left, n, k_length)
        wide = tile.columns // tile.thread_columns
        row, column = k.local_id[0] / wide, k.local_id[0] % wide
        row_packs, column_packs = tile.thread_rows // PACK, tile.thread_columns // PACK
        sums = [[k.register(a.type) for _ in range(column_packs)] for _ in range(tile.thread_rows)]

        begin = part * chunk
        iterations = (k.smaller(chunk, k_length - begin) + (tile.k - 1)) / tile.k
        a.fetch(begin)
        b.fetch(begin)
        with k.loop(0, iterations) as iteration:
            stage = iteration & (tile.stages - 1)
            a.stash(begin + iteration * tile.k, stage)
            b.stash(begin + iteration * tile.k, stage)
            k.barrier()
            following = begin + k.smaller(iteration + 1, iterations - 1) * tile.k
            a.fetch(following)
            b.fetch(following)
            a_base, b_base = a.base(stage, row), b.base(stage, column)
            for level in range(tile.k):
                lefts = [value for pack in a.read(a_base, level, row_packs) for value in pack]
                rights = b.read(b_base, level, column_packs)
                for value, registers in zip(lefts, sums, strict=True):
                    spread = k.vector(*[value] * PACK)
                    for pack, register in zip(rights, registers, strict=True):
                        register.value = k.fma(spread, pack, register.value)
            if tile.stages == 1:
                k.barrier()

        @k.function
        def finish(sums: Value, shift: Value, *first: Value) -> None:
            site = site_along(k, first, -1, n, PACK, first[-1] < n)

            def load(index: int, _rows: Lanes | None) -> Lanes:
                return extras[index].load(site)

            with k.when(site.is_live):
                (values,) = Evaluator(k, self.epilogue, "last")(PACK, load, [list(sums)])
                output.store(site, values, shift)

        for index, registers in enumerate(sums):
            i = top + row * PACK + (index // PACK * tile.rows // row_packs + index % PACK)
            with k.when((i < m) & (number < groups)):
                for step, register in enumerate(registers):
                    j = left + column * PACK + step * tile.columns // column_packs
                    finish(register.value, part * k.word("part_step"), *place, i, j)


class _Operand:
    """Moves one operand's tiles from its buffer, through registers, to workgroup memory."""

    def __init__(
        self,
        k: KernelBuilder,
        kernel: ProductKernel,
        side: int,
        batch: Lanes,
        first: Value,
        length: Value,
        k_length: Value,
    ) -> None:
        """`first` and `length` count rows or columns."""
        name, tile, (dtype, loader, is_deep) = "ab"[side], kernel.tile, kernel.sides[side]
        self._k, self._tile, self._is_ragged, self._is_deep = k, tile, kernel.is_ragged, is_deep
        self._extent, self._k_length = tile[side], k_length
        self._loader = Loader(k, name, Port(dtype, Access.VECTOR), len(batch) + 2, PACK)
        self._evaluator = Evaluator(k, loader, f"{name}_scalar")
        self.type = vec(k.codec(loader.results[0]).type, PACK)
        self._stage = _stage_packs(self._extent, tile.k)
        self._shared = k.shared(f"{name}_tile", self.type, tile.stages * self._stage)

        # From here on, addresses count packs.
        *steps, along_side, along_k = k.words(f"{name}_stride", len(batch) + 2)
        origin = address(k.word(f"{name}_start"), batch, steps) >> 2
        self._stride = (along_side if is_deep else along_k) >> 2
        across = self._extent // PACK
        #: For each job of this thread: its number, its K in the tile, its place across the
        #: tile, and where each of its packs is at K = 0. Rows past the end repeat the last.
        self._jobs: list[tuple[Value, Value, Value, list[Value]]] = []
        self._count = across * (tile.k // PACK if is_deep else tile.k)
        for base in range(0, self._count, tile.threads):
            job = k.local_id[0] + base
            if is_deep:  # Four packs along K, which are transposed in registers.
                level, place = job % (tile.k // PACK) * PACK, job / (tile.k // PACK)
                rows = [k.smaller(first + place * PACK + n, length - 1) for n in range(PACK)]
                packs = [origin + row * self._stride for row in rows]
            else:
                level, place = job / across % tile.k, job % across
                packs = [origin + k.smaller((first >> 2) + place, (length - 1) >> 2)]
            self._jobs.append((job, level, place, packs))
        kinds = [self._loader.memory.type] * self._loader.vectors_per_pack
        self._held = [[[k.register(t) for t in kinds] for _ in job[3]] for job in self._jobs]

    def _each(self) -> Iterator[tuple[Value, Value, list[Value], list[list[Register]]]]:
        for (job, level, place, packs), held in zip(self._jobs, self._held, strict=True):
            is_partial = self._count % self._tile.threads
            with self._k.when(job < self._count) if is_partial else contextlib.nullcontext():
                yield level, place, packs, held

    def fetch(self, start: Value) -> None:
        k = self._k
        for level, _, packs, held in self._each():
            at = start + level
            safe = k.smaller(at, self._k_length - 1) if self._is_ragged else at
            offset = safe >> 2 if self._is_deep else safe * self._stride
            for pack, registers in zip(packs, held, strict=True):
                for register, vector in zip(
                    registers, self._loader.fetch(pack + offset), strict=True
                ):
                    register.value = vector

    def stash(self, start: Value, stage: Value) -> None:
        """Decoding and masking here lets the loads stay under way during the arithmetic."""
        k, across = self._k, self._extent // PACK
        for level, place, _, held in self._each():
            packs = [self._factors([register.value for register in each]) for each in held]
            turned = zip(*packs, strict=True) if self._is_deep else packs
            at = stage * self._stage + level * across + (level >> 2) * 2 + place
            for step, values in enumerate(turned):
                pack = k.vector(*values)
                if self._is_ragged:
                    pack = k.select(start + level + step < self._k_length, pack, 0)
                self._shared[at + step * across] = pack

    def _factors(self, vectors: Lanes) -> Lanes:
        values = self._loader.unpack(vectors)
        return self._evaluator(PACK, lambda *_: values, is_stored=False)[0]

    def read(self, base: Value, level: int, count: int) -> list[Value]:
        """A thread's packs at one K. They are spread, so that neighbours read neighbours."""
        across = self._extent // PACK
        offset = level * across + level // PACK * 2
        return [self._shared[base + (offset + n * across // count)] for n in range(count)]

    def base(self, stage: Value, place: Value) -> Value:
        return stage * self._stage + place
