"""The kernel of attention's backward pass, which works the scores out again a tile at a time.

It runs three times, and needs no atomics. For `SUMS` and `QUERIES` a workgroup keeps some queries
and goes through the keys. For `KEYS` it keeps some keys and values, and goes through the queries.
"""

import contextlib
import enum
import math
from collections.abc import Callable
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.formula import Lanes
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import Register, Value, f32, u32
from ...core.promotion import FLOAT
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Storer, site_along, site_at
from ...plans.planner import Signature
from ..matmul.share import spread
from .head import LOWEST, PACK, VECTOR, decay, largest
from .tiled_kernel import add_products, unrolled


class Sweep(enum.Enum):
    """What a launch gives. Each result's rows have whole packs."""

    #: For each query, its largest score and the sum of its weights.
    SUMS = enum.auto()
    #: The cotangents of the queries.
    QUERIES = enum.auto()
    #: Those of the keys, each followed by that of its value.
    KEYS = enum.auto()


class GradientTile(NamedTuple):
    """The rows that a workgroup keeps, those that it takes at a time, and the threads that share
    four kept ones."""

    rows: int
    columns: int
    lanes: int

    @property
    def threads(self) -> int:
        return self.rows // PACK * self.lanes

    @property
    def scores(self) -> int:
        """The packs of a tile of scores. An odd step spreads its columns over the banks."""
        return self.columns * (self.rows // PACK | 1)

    def shared_bytes(self, packs: tuple[int, int]) -> int:
        operands = (self.rows + self.columns) * sum([count | 1 for count in packs])
        return 4 * PACK * (operands + 2 * self.scores)


class GradientKernel(Signature):
    sweep: Sweep
    tile: GradientTile
    #: Of the query and the key; and unless it sums, of the result's cotangent and the value.
    operands: tuple[Pattern, ...]
    masks: tuple[Pattern, ...]
    batch_rank: int
    packs: tuple[int, int]
    is_causal: bool
    checked = False

    def build(self, k: KernelBuilder) -> None:
        _GradientWriter(k, self).build()


class _StagedRows:
    """Some rows of an operand in workgroup memory."""

    def __init__(self, k: KernelBuilder, name: str, loader: Loader, rows: int, packs: int) -> None:
        self._k, self._loader, self._count, self.packs = k, loader, rows * packs, packs
        self._memory = k.shared(name, VECTOR, rows * (packs | 1))

    def at(self, row: Value, pack: Value) -> Value:
        return self._memory[row * (self.packs | 1) + pack]

    def load(self, batch: Lanes, first: Value, length: Value, size: Value) -> None:
        """Rows past the end repeat the last, and columns past the end are zeros."""
        k = self._k
        for base in range(0, self._count, k.width):
            job = k.local_id[0] + base
            row, pack, exists = job / self.packs, job % self.packs, job < self._count
            with k.when(exists) if base + k.width > self._count else contextlib.nullcontext():
                place = [*batch, k.smaller(first + row, length - 1), pack * PACK]
                site = site_along(k, place, -1, size, PACK, exists)
                pairs = zip(site.is_inside, self._loader.load(site), strict=True)
                values = [k.select(is_inside, x, 0.0) for is_inside, x in pairs]
                self._memory[row * (self.packs | 1) + pack] = k.vector(*values)


class _GradientWriter:
    def __init__(self, k: KernelBuilder, kernel: GradientKernel) -> None:
        self._k, self._kernel, tile, rank = k, kernel, kernel.tile, kernel.batch_rank + 2
        self._for_keys, self._tile = kernel.sweep is Sweep.KEYS, tile
        self._queries, self._keys, *self._sizes = k.words("size", 4)
        self._scale = k.scalar("scale", FLOAT, True)
        loaders = Loader.numbered(k, "in", kernel.operands, rank, PACK)
        self._kept, self._passing = (
            [
                _StagedRows(k, f"{name}{n}", loader, rows, kernel.packs[n])
                for n, loader in enumerate(loaders[first::2])
            ]
            for name, rows, first in (
                ("kept", tile.rows, self._for_keys),
                ("passing", tile.columns, not self._for_keys),
            )
        )
        self._masks = Loader.numbered(k, "mask", kernel.masks, rank, 1)
        self._output = Storer(k, "out", Pattern(FLOAT, Access.VECTOR), rank, PACK)
        self._tiles = [k.shared(f"scores{n}", VECTOR, tile.scores) for n in range(2)]

        number, groups = k.workgroup(), k.word("groups")
        lengths = [*k.words("length", kernel.batch_rank)[1:], k.word("down")]
        *self._batch, down = coordinates(k.smaller(number, groups - 1), lengths)
        self._exists, self._top = number < groups, down * tile.rows
        self._group, self._lane = k.local_id[0] / tile.lanes, k.local_id[0] % tile.lanes
        self._rows = [self._group + n for n in range(0, tile.rows, tile.rows // PACK)]
        self._columns = [self._lane + n for n in range(0, tile.columns, tile.lanes)]
        self._lengths = (self._queries, self._keys)[:: -1 if self._for_keys else 1]

    def build(self) -> None:
        k, tile, (own, others) = self._k, self._tile, self._lengths
        for rows, size in zip(self._kept, self._sizes, strict=False):
            rows.load(self._batch, self._top, own, size)
        begin, end = k.const(0, u32), others
        if self._kernel.is_causal:
            begin = self._top if self._for_keys else begin
            end = end if self._for_keys else k.smaller(end, self._top + tile.rows)
        step, finish = self._summing() if self._kernel.sweep is Sweep.SUMS else self._pulling()
        with k.loop(begin, end, tile.columns) as start:
            for rows, size in zip(self._passing, self._sizes, strict=False):
                rows.load(self._batch, start, others, size)
            k.barrier()
            step(start, self._scores(start))
            k.barrier()
        finish()

    def _products(self, which: int) -> list[Lanes]:
        """For each of the thread's columns, the products with its four rows."""
        k, kept, passing = self._k, self._kept[which], self._passing[which]
        totals = [[k.register(f32, 0.0) for _ in self._rows] for _ in self._columns]
        for pack in unrolled(k, kept.packs):
            rows = [kept.at(row, pack) for row in self._rows]
            for column, own in zip(self._columns, totals, strict=True):
                vector = passing.at(column, pack)
                for row, total in zip(rows, own, strict=True):
                    add_products(k, total, row, vector)
        return [[total.value for total in own] for own in totals]

    def _scores(self, start: Value) -> Lanes:
        k, found = self._k, []
        for column, products in zip(self._columns, self._products(0), strict=True):
            pairs = [(self._top + row, start + column) for row in self._rows]
            places = [pair[::-1] if self._for_keys else pair for pair in pairs]
            found.append(k.vector(*map(self._score, products, *zip(*places, strict=True))))
        return found

    def _score(self, product: Value, query: Value, key: Value) -> Value:
        k, score = self._k, product * self._scale
        is_seen = (query < self._queries) & (key < self._keys)
        is_seen = is_seen & (key <= query) if self._kernel.is_causal else is_seen
        place = [*self._batch, k.smaller(query, self._queries - 1), k.smaller(key, self._keys - 1)]
        for loader in self._masks:
            (mask,) = loader.load(site_at(place, self._exists))
            is_bool = loader.pattern.dtype.kind == "b"
            is_seen, score = (is_seen & mask, score) if is_bool else (is_seen, score + mask)
        return k.select(is_seen, score, k.codec(FLOAT).constant(-math.inf))

    def _slot(self, column: Value | int) -> Value:
        return self._group + column * (self._tile.rows // PACK | 1)

    def _store(self, row: Value, pack: Value, values: Lanes, is_live: Value) -> None:
        is_live &= self._exists & (self._top + row < self._lengths[0])
        self._output.store(site_at([*self._batch, self._top + row, pack * PACK], is_live), values)

    def _summing(self) -> tuple[Callable[[Value, Lanes], None], Callable[[], None]]:
        k = self._k
        top, total = k.register(VECTOR, spread(k, k.const(LOWEST, f32))), k.register(VECTOR)

        def step(_: Value, scores: Lanes) -> None:
            new = largest(k, [top.value, *scores])
            weights = pairwise(Value.__add__, [decay(k, each, new) for each in scores])
            total.value, top.value = total.value * decay(k, top.value, new) + weights, new

        def finish() -> None:
            for memory, register in zip(self._tiles, (top, total), strict=True):
                memory[self._slot(self._lane)] = register.value
            k.barrier()
            tops, totals = (
                [x[self._slot(n)] for n in range(self._tile.lanes)] for x in self._tiles
            )
            best = largest(k, tops)
            terms = [own * decay(k, each, best) for each, own in zip(tops, totals, strict=True)]
            for row, *pair in zip(self._rows, best, pairwise(Value.__add__, terms), strict=True):
                self._store(row, k.const(0, u32), pair * 2, self._lane == 0)

        return step, finish

    def _pulling(self) -> tuple[Callable[[Value, Lanes], None], Callable[[], None]]:
        k, rank = self._k, self._kernel.batch_rank + 2
        loader = Loader(k, "sums", Pattern(FLOAT, Access.VECTOR), rank, PACK)
        results = self._passing[: 1 + self._for_keys]
        packs = [[self._lane + n for n in range(0, x.packs, self._tile.lanes)] for x in results]
        sums = [[[k.register(VECTOR) for _ in self._rows] for _ in own] for own in packs]

        def facts(queries: Lanes) -> Lanes:
            """For four queries: the largest score, the weights' factor, and the mean slope."""
            places = [
                [*self._batch, k.smaller(x, self._queries - 1), k.const(0, u32)] for x in queries
            ]
            rows = [loader.load(site_at(place, self._exists)) for place in places]
            return [k.vector(*column) for column in zip(*(rows * PACK)[:PACK], strict=True)][:3]

        kept = () if self._for_keys else facts([self._top + row for row in self._rows])

        def step(start: Value, scores: Lanes) -> None:
            for column, score, slopes in zip(self._columns, scores, self._products(1), strict=True):
                top, factor, mean = kept or facts([start + column])
                weights = decay(k, score, top) * factor
                self._tiles[0][self._slot(column)] = (
                    weights * (k.vector(*slopes) - mean) * spread(k, self._scale)
                )
                if self._for_keys:
                    self._tiles[1][self._slot(column)] = weights
            k.barrier()
            for column in unrolled(k, self._tile.columns):
                for memory, rows, own, totals in zip(
                    self._tiles, results, packs, sums, strict=False
                ):
                    _add_scaled(
                        k,
                        totals,
                        [rows.at(column, k.smaller(n, rows.packs - 1)) for n in own],
                        memory[self._slot(column)],
                    )

        def finish() -> None:
            for first, rows, own, totals in zip(
                (0, results[0].packs), results, packs, sums, strict=False
            ):
                for pack, registers in zip(own, totals, strict=True):
                    for row, register in zip(self._rows, registers, strict=True):
                        self._store(row, pack + first, [*register.value], pack < rows.packs)

        return step, finish


def _add_scaled(
    k: KernelBuilder, sums: list[list[Register]], vectors: Lanes, weights: Value
) -> None:
    factors = [spread(k, weight) for weight in weights]
    for vector, registers in zip(vectors, sums, strict=True):
        for factor, register in zip(factors, registers, strict=True):
            register.value = k.fma(factor, vector, register.value)
