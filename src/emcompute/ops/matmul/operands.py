"""How the tiled matmul kernel moves an operand through registers to workgroup memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ...compiler.codegen.builder import KernelBuilder, address
from ...compiler.codegen.cooperation import assign
from ...compiler.codegen.formula import Evaluator, Formula, Lanes
from ...compiler.ir import Register, Value, vec
from ...core.layout import DType
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, in_packs
from ...plans.target import Target
from .share import PACK, Part
from .tensor_core_operands import Halves, PackedHalves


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

    def fits(self, target: Target, itemsize: int) -> bool:
        return (
            self.threads <= target.most_threads
            and self.shared_bytes(itemsize) <= target.shared_bytes
            and self.thread_rows * self.thread_columns * itemsize <= 512  # Registers.
        )


def _stage_packs(extent: int, k_length: int) -> int:
    # Two spare packs after every four rows spread the transposing stores over all banks.
    return k_length // PACK * (extent + 2)


class SharedTiles:
    """An operand's tiles in workgroup memory: for each K, packs that lie across the tile."""

    def __init__(self, k: KernelBuilder, part: Part, tile: Tile, loader: Formula) -> None:
        self._k, self._part, self._name, self._tile = k, part, part.name, tile
        self._across, self._stage = tile[part.side] // PACK, _stage_packs(tile[part.side], tile.k)
        #: The packs that one thread multiplies at each K.
        self._packs = (tile.thread_rows, tile.thread_columns)[part.side] // PACK
        self._evaluator = Evaluator(k, loader, f"{self._name}_scalar")
        self.type = vec(k.codec(loader.results[0]).type, PACK)
        # Workgroup memory serves 16 bytes to a thread at once, and fastest if neighbours read
        # adjacent ones. So the halves of 64-bit packs lie in two planes.
        self._lanes, plane = min(PACK, 128 // self.type.bits), tile.stages * self._stage
        self._planes = range(0, plane * PACK // self._lanes, plane)
        kind = vec(k.codec(loader.results[0]).type, self._lanes)
        self._shared = k.shared(f"{self._name}_tile", kind, self._planes.stop)

    def fetch(self, start: Value) -> None:
        """Begin to load the tile that starts at some K."""
        raise NotImplementedError

    def stash(self, start: Value, stage: Value) -> None:
        """Store the fetched tile. Decoding and masking only here lets loads overlap arithmetic."""
        raise NotImplementedError

    def _factors(self, values: Lanes) -> Lanes:
        return self._evaluator(PACK, lambda *_: values, is_stored=False)[0]

    def _slot(self, stage: Value, level: Value, place: Value) -> Value:
        return stage * self._stage + level * self._across + (level >> 2) * 2 + place

    def _put(self, slot: Value, pack: Value) -> None:
        for plane, lanes in zip(self._planes, in_packs([*pack], self._lanes), strict=True):
            self._shared[slot + plane] = self._k.vector(*lanes)

    def _get(self, slot: Value) -> Value:
        return self._k.vector(*[x for plane in self._planes for x in self._shared[slot + plane]])

    def base(self, stage: Value, thread: Value) -> Value:
        return stage * self._stage + thread

    def read(self, base: Value, level: int) -> list[Value]:
        """A thread's packs at one K. They are spread, so that neighbours read neighbours."""
        offset = level * self._across + level // PACK * 2
        spread = range(0, self._across, self._across // self._packs)
        return [self._get(base + (offset + each)) for each in spread]

    def positions(self, thread: Value) -> list[tuple[int, int, Value]]:
        """For each of a thread's values, rising: its pack, its lane, and its row or column."""
        first, apart = self._part.first + thread * PACK, self._across // self._packs * PACK
        return [(n, j, first + (n * apart + j)) for n in range(self._packs) for j in range(PACK)]


class Side(Protocol):
    """All that the kernel's text depends on about an operand."""

    def staging(self, k: KernelBuilder, part: Part, tile: Tile, run: int) -> SharedTiles:
        """Its tiles for the tiled kernel, where a thread stores `run` adjacent results at once."""

    def halves(self, k: KernelBuilder, part: Part, extent: int, k_length: int) -> Halves:
        """Its tile for tensor cores, with `extent` rows or columns and `k_length` steps of K."""


@dataclass(frozen=True)
class Packed:
    """A matrix with whole, aligned packs along one of its axes."""

    dtype: DType
    #: The steps that turn an element in memory into a factor.
    loader: Formula
    #: Whether its packs lie along K.
    is_deep: bool

    def staging(self, k: KernelBuilder, part: Part, tile: Tile, run: int) -> SharedTiles:
        return _PackedStaging(k, part, tile, self)

    def halves(self, k: KernelBuilder, part: Part, extent: int, k_length: int) -> Halves:
        return PackedHalves(k, part, extent, k_length, self.loader, self.is_deep)


class _PackedStaging(SharedTiles):
    def __init__(self, k: KernelBuilder, part: Part, tile: Tile, side: Packed) -> None:
        super().__init__(k, part, tile, side.loader)
        _, batch, first, length, *_ = part
        name, across, is_deep = self._name, self._across, side.is_deep
        self._is_deep = is_deep
        self._loader = Loader(k, name, Pattern(side.dtype, Access.VECTOR), len(batch) + 2, PACK)

        # From here on, addresses count packs.
        *steps, along_side, along_k = k.words(f"{name}_stride", len(batch) + 2)
        origin = address(k.word(f"{name}_start"), batch, steps) >> 2
        self._stride = (along_side if is_deep else along_k) >> 2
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
            safe = k.smaller(at, self._part.k_length - 1) if self._part.is_ragged else at
            offset = safe >> 2 if self._is_deep else safe * self._stride
            for pack, registers in zip(packs, held, strict=True):
                assign(registers, self._loader.fetch(pack + offset))

    def stash(self, start: Value, stage: Value) -> None:
        k, unpack = self._k, self._loader.unpack
        for level, place, _, held in self._each():
            packs = [self._factors(unpack([register.value for register in x])) for x in held]
            turned = zip(*packs, strict=True) if self._is_deep else packs
            at = self._slot(stage, level, place)
            for step, values in enumerate(turned):
                pack = k.vector(*values)
                if self._part.is_ragged:
                    pack = k.select(start + level + step < self._part.k_length, pack, 0)
                self._put(at + step * self._across, pack)
