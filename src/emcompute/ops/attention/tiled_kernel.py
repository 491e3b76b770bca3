"""The tiled kernel of attention, for many queries."""

import contextlib
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import assign
from ...compiler.codegen.formula import Lanes
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import Memory, Register, Value, atomic, f32, u32
from ...plans.loaders import Loader, in_packs
from ..matmul.share import spread
from .head import HEADROOM, LOWEST, PACK, VECTOR, AttentionKernel, Head, decay, held_for, largest

#: How many steps of each product are unrolled.
_UNROLL = 8


class AttentionTile(NamedTuple):
    """A workgroup's queries, the keys of a block, and the threads that share a query. A thread has
    `thread_queries`, which are whole packs."""

    queries: int
    keys: int
    lanes: int
    thread_queries: int = PACK
    #: Whether keys and values have workgroup memory of their own, which halves the barriers.
    separates: bool = False

    @property
    def threads(self) -> int:
        return self.queries // self.thread_queries * self.lanes

    def shared_packs(self, packs: tuple[int, int]) -> dict[str, int]:
        """Rows are an odd number of packs apart, which spreads them over the banks."""
        across = self.queries // PACK
        blocks = {"keys": packs[0], "values": packs[1]} if self.separates else {"keys": max(packs)}
        return {
            "queries": self.queries * (packs[0] | 1),
            **{name: self.keys * (count | 1) for name, count in blocks.items()},
            "weights": self.keys * (across | 1),
            "told": across * self.lanes,
        }

    def shared_bytes(self, packs: tuple[int, int]) -> int:
        return 4 * PACK * (sum(self.shared_packs(packs).values()) + 1)


class TiledKernel(AttentionKernel):
    tile: AttentionTile
    checked = False

    def build(self, k: KernelBuilder) -> None:
        _TiledWriter(k, self).build()


def unrolled(k: KernelBuilder, count: int) -> Iterator[Value]:
    """The steps of a loop, a few to each iteration."""
    unroll = math.gcd(count, _UNROLL)
    with k.loop(0, count, unroll) as first:
        yield from (first + n for n in range(unroll))


def add_products(k: KernelBuilder, total: Register, a: Value, b: Value) -> None:
    result = total.value
    for x, y in zip(a, b, strict=True):
        result = k.fma(x, y, result)
    total.value = result


class _RowLoader:
    """Moves some rows of an operand through registers to workgroup memory."""

    def __init__(
        self, k: KernelBuilder, head: Head, loader: Loader, memory: Memory, rows: int, packs: int
    ) -> None:
        self._k, self._head, self._loader, self._memory = k, head, loader, memory
        jobs = [k.local_id[0] + first for first in range(0, rows * packs, k.width)]
        self._last = jobs[-1] < rows * packs if rows * packs % k.width else None
        self._jobs, self._step = [(job / packs, job % packs) for job in jobs], packs | 1
        self._held = [held_for(k, loader) for _ in jobs]

    def fetch(self, first: Value) -> None:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            assign(held, self._head.fetch(self._loader, first + row, pack))

    def stash(self, first: Value) -> None:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            vector = self._head.decode(self._loader, first + row, pack, [x.value for x in held])
            exists = self._last if held is self._held[-1] else None
            with contextlib.nullcontext() if exists is None else self._k.when(exists):
                self._memory[row * self._step + pack] = vector


class _TiledWriter:
    """Two matrix products in registers, with the weights passing through workgroup memory."""

    def __init__(self, k: KernelBuilder, kernel: TiledKernel) -> None:
        tile, packs = self._tile, self._packs = kernel.tile, kernel.operands.packs
        self._k, self._head = k, Head(k, kernel.operands, tile.queries)
        shared = {name: k.shared(name, VECTOR, n) for name, n in tile.shared_packs(packs).items()}
        self._queries, self._keys = shared["queries"], shared["keys"]
        self._values = shared.get("values", self._keys)
        self._weights, self._published = shared["weights"], shared["told"]
        #: The end of the latest block in which some score outgrew its query's top.
        self._outgrown = k.shared("outgrown", atomic(u32), 1)
        self._group, self._lane = k.local_id[0] / tile.lanes, k.local_id[0] % tile.lanes
        #: A thread's queries are strided by the number of groups, and its keys and its packs of
        #: the result by the number of lanes, so that neighbouring threads read neighbouring memory.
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
        queries = _RowLoader(k, head, head.query, self._queries, tile.queries, self._packs[0])
        queries.fetch(head.top)
        queries.stash(head.top)
        keys = _RowLoader(k, head, head.key, self._keys, tile.keys, self._packs[0])
        values = _RowLoader(k, head, head.value, self._values, tile.keys, self._packs[1])
        keys.fetch(head.begin)
        keys.stash(head.begin)
        k.barrier()
        with k.loop(head.begin, head.end, tile.keys) as start:
            following = start + tile.keys
            values.fetch(start)
            if tile.separates:
                keys.fetch(following)
            scores = self._scores(start)
            self._raise_tops([largest(k, each) for each in scores], following)
            values.stash(start)
            (keys.stash if tile.separates else keys.fetch)(following)
            self._weigh(scores)
            k.barrier()
            self._add_values()
            if not tile.separates:
                k.barrier()
                keys.stash(following)
                k.barrier()
        self._publish([total.value for total in self._totals])
        k.barrier()
        totals = [x for each in self._gather() for x in pairwise(operator.add, each)]
        tops = [x for top in self._tops for x in top.value]
        for row, sums, top, total in zip(self._rows, self._sums, tops, totals, strict=True):
            for pack, register in zip(self._outputs, sums, strict=True):
                head.store(head.top + row, pack, register.value, top, total)

    def _scores(self, start: Value) -> list[Lanes]:
        """For each four queries, a vector for each key."""
        k, head, step = self._k, self._head, self._packs[0] | 1
        products = [[k.register(f32, 0.0) for _ in self._columns] for _ in self._rows]
        for pack in unrolled(k, self._packs[0]):
            keys = [self._keys[column * step + pack] for column in self._columns]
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
        fours = in_packs(scores, PACK)
        return [[k.vector(*column) for column in zip(*four, strict=True)] for four in fours]

    def _publish(self, vectors: Lanes) -> None:
        for four, vector in zip(self._fours, vectors, strict=True):
            self._published[four * self._tile.lanes + self._lane] = vector

    def _gather(self) -> list[Lanes]:
        """For each four queries, the vectors that all their lanes have published."""
        lanes = self._tile.lanes
        return [[self._published[four * lanes + n] for n in range(lanes)] for four in self._fours]

    def _raise_tops(self, highest: Lanes, end: Value) -> None:
        """Any top that is near the largest score will do, so most blocks leave them alone."""
        k = self._k
        self._publish(highest)
        pairs = zip(highest, self._tops, strict=True)
        are_over = [each for own, top in pairs for each in own > top.value + HEADROOM]
        with k.when(pairwise(operator.or_, are_over)):
            self._outgrown[0] = end
        k.barrier()
        with k.when(self._outgrown[0] == end):
            for n, (top, published) in enumerate(zip(self._tops, self._gather(), strict=True)):
                new = largest(k, [top.value, *published])
                factors = decay(k, top.value, new)
                top.value = new
                self._totals[n].value *= factors
                for factor, sums in zip(factors, self._sums[n * PACK :], strict=False):
                    for register in sums:
                        register.value *= spread(k, factor)

    def _weigh(self, scores: list[Lanes]) -> None:
        k, step = self._k, self._tile.queries // PACK | 1
        for n, (top, total) in enumerate(zip(self._tops, self._totals, strict=True)):
            weights = [decay(k, each, top.value) for each in scores[n]]
            total.value += pairwise(operator.add, weights)
            for column, weight in zip(self._columns, weights, strict=True):
                self._weights[column * step + self._fours[n]] = weight

    def _add_values(self) -> None:
        k, packs, step = self._k, self._packs[1], self._tile.queries // PACK | 1
        places = [k.smaller(pack, packs - 1) for pack in self._outputs]
        for key in unrolled(k, self._tile.keys):
            values = [self._values[key * (packs | 1) + place] for place in places]
            weights = [x for four in self._fours for x in self._weights[key * step + four]]
            for weight, sums in zip(weights, self._sums, strict=True):
                for value, register in zip(values, sums, strict=True):
                    register.value = k.fma(spread(k, weight), value, register.value)
