"""The tiled kernel of attention, for many queries."""

import contextlib
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.builder import KernelBuilder
from ..codegen.cooperation import assign
from ..codegen.formula import Lanes
from ..codegen.reducers import pairwise
from ..ir import Memory, Value, f32
from .access import Access
from .attention_head import (
    LOWEST,
    PACK,
    VECTOR,
    AttentionKernel,
    Head,
    add_products,
    decay,
    largest,
    spread,
)
from .loaders import Loader


class Tile(NamedTuple):
    """A workgroup's queries, the keys of a block, and the threads that share a query. A thread has
    `thread_queries`, which are whole packs."""

    queries: int
    keys: int
    lanes: int
    thread_queries: int = PACK
    #: Whether the next block is loaded into registers while this one is used.
    prefetches: bool = False
    #: How many steps of each product the code spells out.
    unroll: int = 1

    @property
    def threads(self) -> int:
        return self.queries // self.thread_queries * self.lanes

    def shared_packs(self, packs: tuple[int, int]) -> tuple[int, int, int, int]:
        """For the queries, a block of keys or values, the weights, and what lanes tell each other.
        Rows are an odd number of packs apart, which spreads them over the banks."""
        across = self.queries // PACK
        return (
            self.queries * (packs[0] | 1),
            self.keys * (max(packs) | 1),
            self.keys * (across | 1),
            across * self.lanes,
        )


@dataclass(frozen=True)
class TiledKernel(AttentionKernel):
    tile: Tile
    checked: bool

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.tile.threads

    def build(self, k: KernelBuilder) -> None:
        _Tiled(k, self).build()


class _Block:
    """Moves some rows of an operand through registers to workgroup memory."""

    def __init__(
        self, k: KernelBuilder, head: Head, loader: Loader, memory: Memory, rows: int, packs: int
    ) -> None:
        self._k, self._head, self._loader, self._memory = k, head, loader, memory
        jobs = [k.local_id[0] + first for first in range(0, rows * packs, k.width)]
        self._last = jobs[-1] < rows * packs if rows * packs % k.width else None
        self._jobs, self._step = [(job / packs, job % packs) for job in jobs], packs | 1
        is_vector = loader.port.access is Access.VECTOR
        kinds = [loader.memory.type] if is_vector else [f32] * PACK
        self._held = [[*map(k.register, kinds)] for _ in jobs]

    def fetch(self, first: Value) -> None:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            assign(held, self._head.fetch(self._loader, first + row, pack))

    def stash(self, first: Value) -> None:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            vector = self._head.decode(self._loader, first + row, pack, [x.value for x in held])
            exists = self._last if held is self._held[-1] else None
            with contextlib.nullcontext() if exists is None else self._k.when(exists):
                self._memory[row * self._step + pack] = vector


class _Tiled:
    """Two matrix products in registers, with the weights passing through workgroup memory."""

    def __init__(self, k: KernelBuilder, kernel: TiledKernel) -> None:
        tile, packs = self._tile, self._packs = kernel.tile, kernel.operands.packs
        self._k, self._head = k, Head(k, kernel.operands, tile.queries)
        names = ("queries", "block", "weights", "told")
        self._queries, self._block, self._weights, self._told = (
            k.shared(name, VECTOR, count)
            for name, count in zip(names, tile.shared_packs(packs), strict=True)
        )
        self._group, self._lane = k.local_id[0] / tile.lanes, k.local_id[0] % tile.lanes
        #: A thread's queries are as many apart as there are groups of lanes, and its keys and its
        #: packs of the result as many as there are lanes. Neighbours then read neighbours.
        self._rows = [self._group + n for n in range(0, tile.queries, k.width // tile.lanes)]
        self._columns = [self._lane + n for n in range(0, tile.keys, tile.lanes)]
        self._outputs = [self._lane + n for n in range(0, packs[1], tile.lanes)]
        #: For each four of its queries: their place in a row of the weights.
        count = tile.thread_queries // PACK
        self._fours = [self._group * count + n for n in range(count)]
        lowest = spread(k, k.const(LOWEST, f32))
        self._tops = [k.register(VECTOR, lowest) for _ in self._fours]
        self._totals = [k.register(VECTOR) for _ in self._fours]
        self._sums = [[k.register(VECTOR) for _ in self._outputs] for _ in self._rows]

    def build(self) -> None:
        k, head, tile = self._k, self._head, self._tile
        queries = _Block(k, head, head.query, self._queries, tile.queries, self._packs[0])
        queries.fetch(head.top)
        queries.stash(head.top)
        keys, values = (
            _Block(k, head, loader, self._block, tile.keys, packs)
            for loader, packs in zip((head.key, head.value), self._packs, strict=True)
        )
        if tile.prefetches:
            keys.fetch(head.begin)
        with k.loop(head.begin, head.end, tile.keys) as start:
            if not tile.prefetches:
                keys.fetch(start)
            keys.stash(start)
            k.barrier()
            if tile.prefetches:
                values.fetch(start)
            scores = self._scores(start)
            if not tile.prefetches:
                values.fetch(start)
            told = self._tell([largest(k, each) for each in scores])
            values.stash(start)
            if tile.prefetches:
                keys.fetch(start + tile.keys)
            self._weigh(scores, [largest(k, each) for each in told])
            k.barrier()
            self._add_values()
            k.barrier()
        told = self._tell([total.value for total in self._totals])
        totals = [x for each in told for x in pairwise(operator.add, each)]
        tops = [x for top in self._tops for x in top.value]
        for row, sums, top, total in zip(self._rows, self._sums, tops, totals, strict=True):
            for pack, register in zip(self._outputs, sums, strict=True):
                head.store(head.top + row, pack, register.value, top, total)

    def _steps(self, count: int) -> Iterator[Value]:
        spelled = math.gcd(count, self._tile.unroll)
        with self._k.loop(0, count, spelled) as first:
            yield from (first + n for n in range(spelled))

    def _scores(self, start: Value) -> list[Lanes]:
        """For each four queries, a vector for each key."""
        k, head, step = self._k, self._head, self._packs[0] | 1
        products = [[k.register(f32, 0.0) for _ in self._columns] for _ in self._rows]
        for pack in self._steps(self._packs[0]):
            keys = [self._block[column * step + pack] for column in self._columns]
            for row, totals in zip(self._rows, products, strict=True):
                query = self._queries[row * step + pack]
                for key, total in zip(keys, totals, strict=True):
                    add_products(k, total, query, key)
        scores = [
            [
                head.score(total.value, head.top + row, start + column)
                for column, total in zip(self._columns, totals, strict=True)
            ]
            for row, totals in zip(self._rows, products, strict=True)
        ]
        return [
            [k.vector(*four) for four in zip(*scores[at : at + PACK], strict=True)]
            for at in range(0, len(scores), PACK)
        ]

    def _tell(self, vectors: Lanes) -> list[Lanes]:
        """For each four queries, the vectors of all their lanes."""
        lanes = self._tile.lanes
        for four, vector in zip(self._fours, vectors, strict=True):
            self._told[four * lanes + self._lane] = vector
        self._k.barrier()
        return [[self._told[four * lanes + n] for n in range(lanes)] for four in self._fours]

    def _weigh(self, scores: list[Lanes], highest: Lanes) -> None:
        k, step = self._k, self._tile.queries // PACK | 1
        for n, (top, total) in enumerate(zip(self._tops, self._totals, strict=True)):
            new = k.binary("max", top.value, highest[n])
            factors = decay(k, top.value, new)
            weights = [decay(k, each, new) for each in scores[n]]
            top.value = new
            total.value = k.fma(total.value, factors, pairwise(operator.add, weights))
            for column, weight in zip(self._columns, weights, strict=True):
                self._weights[column * step + self._fours[n]] = weight
            for factor, sums in zip(factors, self._sums[n * PACK :], strict=False):
                for register in sums:
                    register.value *= spread(k, factor)

    def _add_values(self) -> None:
        k, packs, step = self._k, self._packs[1], self._tile.queries // PACK | 1
        places = [k.smaller(pack, packs - 1) for pack in self._outputs]
        for key in self._steps(self._tile.keys):
            values = [self._block[key * (packs | 1) + place] for place in places]
            weights = [x for four in self._fours for x in self._weights[key * step + four]]
            for weight, sums in zip(weights, self._sums, strict=True):
                for value, register in zip(values, sums, strict=True):
                    register.value = k.fma(spread(k, weight), value, register.value)
