"""The kernels of attention, which never store the scores.

A workgroup goes through its keys a block at a time. For each query it keeps the largest score so
far, the sum of the weights and the weighted sum of the values, and scales both sums down whenever
the largest grows: the online softmax of Milakov and Gimelshein, as FlashAttention uses it.
"""

import functools
import math
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..codegen.bits import words_of
from ..codegen.builder import KernelBuilder, coordinates
from ..codegen.formula import Lanes
from ..codegen.reducers import pairwise
from ..errors import BoundsError
from ..ir import Builder, Memory, Register, Value, f32, u32, vec
from ..memory.geometry import ceildiv, power_of_two
from ..memory.layout import DType
from ..plans.planner import Signature
from ..wgsl import status
from . import faults
from .access import Access, Port
from .loaders import Loader, Site, Storer, site_along
from .promotion import FLOAT
from .rows import RADIX

NAME = "scaled_dot_product_attention"
PACK = 4
#: Where the largest score starts. Being finite, it gives a hidden key a weight of 0 and not NaN.
LOWEST = float(np.finfo(FLOAT).min)

_VECTOR = vec(f32, PACK)


class Limit(NamedTuple):
    """How a kernel learns `key_length`."""

    dtype: DType
    is_array: bool
    is_known: bool


class Operands(NamedTuple):
    """Each has the axes of the batch and two more."""

    query: Port
    key: Port
    value: Port
    output: Port
    mask: Port | None
    limit: Limit | None
    batch_rank: int
    #: Of a key, and of a value.
    packs: tuple[int, int]
    is_causal: bool
    #: Whether the keys are split in parts, each of which also gives its largest score and its sum.
    is_split: bool


class Tile(NamedTuple):
    """A workgroup's queries, the keys of a block, and the threads that share a query. A thread has
    `thread_queries`, which are whole packs."""

    queries: int
    keys: int
    lanes: int
    thread_queries: int = PACK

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


def _out_of_range(data: bytes) -> BoundsError:
    keys, given = struct.unpack_from("<Iq", data, 4 * status.FIRST_FAULT)
    return out_of_range(given, keys)


def out_of_range(given: int, keys: int) -> BoundsError:
    error = BoundsError(f"{NAME}: key_length is {given}, but key has {keys} rows")
    error.index, error.length = given, keys
    return error


def decay(k: Builder, score: Value, top: Value) -> Value:
    """Subtracting comes first, as a mask may have made both as low as a float goes."""
    return k.unary("exp2", (score - top) * math.log2(math.e))


@dataclass(frozen=True)
class _Kernel(Signature):
    operands: Operands

    name = NAME

    @property
    def explain(self) -> Any:
        return _out_of_range if self.operands.limit else None


class _Head:
    """A workgroup's part of the operands: some queries of one head, and a run of its keys."""

    def __init__(self, k: KernelBuilder, operands: Operands, queries: int) -> None:
        self._k, self._is_causal, rank = k, operands.is_causal, operands.batch_rank + 2
        self.query = Loader(k, "query", operands.query, rank, PACK)
        self.key = Loader(k, "key", operands.key, rank, PACK)
        self.value = Loader(k, "value", operands.value, rank, PACK)
        self._mask = operands.mask and Loader(k, "mask", operands.mask, rank, 1)
        self._output = Storer(k, "out", operands.output, rank + 1, PACK)
        self._sums = None
        if operands.is_split:
            self._sums = Storer(k, "sums", Port(FLOAT, Access.VECTOR), rank + 1, 2)
        self.queries, self._keys, self._key_size, self._value_size = k.words("size", 4)
        self._scale, chunk = k.scalar("scale", FLOAT, True), k.word("chunk")

        number, groups, down = k.workgroup(), k.word("groups"), k.word("down")
        self._exists = number < groups
        *self._batch, self._part, tile = coordinates(
            k.smaller(number, groups - 1),
            [*k.words("length", operands.batch_rank)[1:], k.word("parts"), down],
        )
        # Under a causal mask the last queries have the most keys, so they start first.
        self.top = (down - 1 - tile) * queries
        self._limit = self._read_limit(operands.limit) if operands.limit else self._keys
        self.begin = self._part * chunk
        self.end = k.smaller(self._limit, self.begin + chunk)
        if operands.is_causal:
            self.end = k.smaller(self.end, k.word("first_query") + self.top + queries)

    def _site(self, row: Value, column: Value) -> Site:
        at = [*self._batch, row, column]
        return Site(at, [at], self._exists, [self._exists])

    def _read_limit(self, limit: Limit) -> Value:
        k, zero = self._k, self._k.const(0, u32)
        if limit.is_array:
            loader = Loader(k, "limit", Port(limit.dtype, Access.EACH), len(self._batch) + 2, 1)
            (given,) = loader.load(self._site(zero, zero))
        else:
            given = k.scalar("limit", limit.dtype, limit.is_known)
        low, high, *_ = *words_of(k, given), zero
        if limit.dtype.kind == "i" and limit.dtype.itemsize < 8:
            high = zero - (low >> 31)
        is_faulty = (high != 0) | (low > self._keys)
        faults.describe(k, is_faulty & (k.local_id[0] == 0), lambda: [self._keys, low, high])
        return k.select(is_faulty, 0, low)

    def load(self, loader: Loader, row: Value, pack: Value) -> Value:
        """Zeros past the end of a row, and for a key past `key_length`, which may hold anything."""
        k, size = self._k, self._value_size if loader is self.value else self._key_size
        rows = self.queries if loader is self.query else self._keys
        first = [*self._batch, k.smaller(row, rows - 1), pack * PACK]
        site = site_along(k, first, -1, size, PACK, self._exists)
        is_used = row < (rows if loader is self.query else self._limit)
        pairs = zip(loader.load(site), site.is_inside, strict=True)
        return k.vector(*[k.select(is_used & is_inside, x, 0.0) for x, is_inside in pairs])

    def score(self, product: Value, query: Value, key: Value) -> Value:
        k, score, is_seen = self._k, product * self._scale, key < self.end
        if self._is_causal:
            is_seen &= key <= query + k.word("first_query")
        if self._mask:
            site = self._site(k.smaller(query, self.queries - 1), k.smaller(key, self._keys - 1))
            (mask,) = self._mask.load(site)
            if self._mask.port.dtype.kind == "b":
                is_seen &= mask
            else:
                score += mask
        return k.select(is_seen, score, k.codec(FLOAT).constant(-math.inf))

    def store(self, query: Value, pack: Value, sums: Value, top: Value, total: Value) -> None:
        """A query that sees no key gets zeros."""
        k, size, row = self._k, self._value_size, [self._part, *self._batch, query]
        is_live = self._exists & (query < self.queries) & (pack * PACK < size)
        values = [k.select(total == 0.0, 0.0, x / total) for x in sums]
        self._output.store(site_along(k, [*row, pack * PACK], -1, size, PACK, is_live), values)
        if self._sums:
            at = [*row, k.const(0, u32)]
            self._sums.store(Site(at, [at], is_live & (pack == 0), []), [top, total])


def _spread(k: KernelBuilder, x: Value) -> Value:
    return k.vector(*[x] * PACK)


def _largest(k: KernelBuilder, values: Sequence[Value]) -> Value:
    """It may drop a NaN, but that score's weight is then NaN."""
    return pairwise(functools.partial(k.binary, "max"), values)


def _add_products(k: KernelBuilder, total: Register, a: Value, b: Value) -> None:
    result = total.value
    for x, y in zip(a, b, strict=True):
        result = k.fma(x, y, result)
    total.value = result


@dataclass(frozen=True)
class TiledKernel(_Kernel):
    tile: Tile
    checked: bool

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.tile.threads

    def build(self, k: KernelBuilder) -> None:
        _Tiled(k, self).build()


class _Tiled:
    """Two matrix products in registers, with the weights passing through workgroup memory."""

    def __init__(self, k: KernelBuilder, kernel: TiledKernel) -> None:
        tile, packs = self._tile, self._packs = kernel.tile, kernel.operands.packs
        self._k, self._head = k, _Head(k, kernel.operands, tile.queries)
        names = ("queries", "block", "weights", "told")
        self._queries, self._block, self._weights, self._told = (
            k.shared(name, _VECTOR, count)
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
        lowest = _spread(k, k.const(LOWEST, f32))
        self._tops = [k.register(_VECTOR, lowest) for _ in self._fours]
        self._totals = [k.register(_VECTOR) for _ in self._fours]
        self._sums = [[k.register(_VECTOR) for _ in self._outputs] for _ in self._rows]

    def build(self) -> None:
        k, head, tile = self._k, self._head, self._tile
        self._copy(self._queries, head.query, head.top, tile.queries, self._packs[0])
        with k.loop(head.begin, head.end, tile.keys) as start:
            self._copy(self._block, head.key, start, tile.keys, self._packs[0])
            k.barrier()
            scores = self._scores(start)
            told = self._tell([_largest(k, each) for each in scores])
            self._copy(self._block, head.value, start, tile.keys, self._packs[1])
            self._weigh(scores, [_largest(k, each) for each in told])
            k.barrier()
            self._add_values()
            k.barrier()
        told = self._tell([total.value for total in self._totals])
        totals = [x for each in told for x in pairwise(operator.add, each)]
        tops = [x for top in self._tops for x in top.value]
        for row, sums, top, total in zip(self._rows, self._sums, tops, totals, strict=True):
            for pack, register in zip(self._outputs, sums, strict=True):
                head.store(head.top + row, pack, register.value, top, total)

    def _copy(self, memory: Memory, loader: Loader, first: Value, rows: int, packs: int) -> None:
        k, count = self._k, rows * packs
        with k.loop(0, ceildiv(count, k.width)) as turn:
            job = turn * k.width + k.local_id[0]
            with k.when(job < count):
                row, pack = job / packs, job % packs
                memory[row * (packs | 1) + pack] = self._head.load(loader, first + row, pack)

    def _scores(self, start: Value) -> list[Lanes]:
        """For each four queries, a vector for each key."""
        k, head, step = self._k, self._head, self._packs[0] | 1
        products = [[k.register(f32, 0.0) for _ in self._columns] for _ in self._rows]
        with k.loop(0, self._packs[0]) as pack:
            keys = [self._block[column * step + pack] for column in self._columns]
            for row, totals in zip(self._rows, products, strict=True):
                query = self._queries[row * step + pack]
                for key, total in zip(keys, totals, strict=True):
                    _add_products(k, total, query, key)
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

    def _weigh(self, scores: list[Lanes], largest: Lanes) -> None:
        k, step = self._k, self._tile.queries // PACK | 1
        for n, (top, total) in enumerate(zip(self._tops, self._totals, strict=True)):
            new = k.binary("max", top.value, largest[n])
            factors = decay(k, top.value, new)
            weights = [decay(k, each, new) for each in scores[n]]
            top.value = new
            total.value = k.fma(total.value, factors, pairwise(operator.add, weights))
            for column, weight in zip(self._columns, weights, strict=True):
                self._weights[column * step + self._fours[n]] = weight
            for factor, sums in zip(factors, self._sums[n * PACK :], strict=False):
                for register in sums:
                    register.value *= _spread(k, factor)

    def _add_values(self) -> None:
        k, packs, step = self._k, self._packs[1], self._tile.queries // PACK | 1
        places = [k.smaller(pack, packs - 1) for pack in self._outputs]
        with k.loop(0, self._tile.keys) as key:
            values = [self._block[key * (packs | 1) + place] for place in places]
            weights = [x for four in self._fours for x in self._weights[key * step + four]]
            for weight, sums in zip(weights, self._sums, strict=True):
                for value, register in zip(values, sums, strict=True):
                    register.value = k.fma(_spread(k, weight), value, register.value)


@dataclass(frozen=True)
class OneQueryKernel(_Kernel):
    """Each thread scores one key of a block, and then adds up one pack of some of its values."""

    width: int
    checked: bool

    #: Of workgroup memory, for each thread.
    BYTES = 48

    def build(self, k: KernelBuilder) -> None:
        head, thread = _Head(k, self.operands, 1), k.local_id[0]
        key_packs, packs = self.operands.packs
        query, gathered = k.shared("asked", _VECTOR, key_packs), k.shared("all", _VECTOR, k.width)
        scores, tops, weights = (k.shared(n, f32, k.width) for n in ("scores", "tops", "weights"))
        lanes, few = power_of_two(packs), min(RADIX, k.width)
        group, lane, groups = thread / lanes, thread % lanes, k.width // lanes
        top, total, sums = k.register(f32, LOWEST), k.register(f32), k.register(_VECTOR)
        with k.when(thread < key_packs):
            query[thread] = head.load(head.query, head.top, thread)
        k.barrier()
        with k.loop(head.begin, head.end, k.width) as start:
            product = k.register(f32, 0.0)
            with k.loop(0, key_packs) as pack:
                _add_products(k, product, query[pack], head.load(head.key, start + thread, pack))
            score = scores[thread] = head.score(product.value, head.top, start + thread)
            k.barrier()
            with k.when(thread < few):
                tops[thread] = _largest(k, [scores[thread + n] for n in range(0, k.width, few)])
            k.barrier()
            new = _largest(k, [top.value, *[tops[n] for n in range(few)]])
            factor = decay(k, top.value, new)
            weights[thread] = decay(k, score, new)
            top.value, total.value = new, total.value * factor
            sums.value *= _spread(k, factor)
            k.barrier()
            with k.loop(0, lanes) as turn:
                key = turn * groups + group
                weight = weights[key]
                total.value += weight
                value = head.load(head.value, start + key, k.smaller(lane, packs - 1))
                sums.value = k.fma(_spread(k, weight), value, sums.value)
        gathered[thread], scores[thread] = sums.value, total.value
        k.barrier()
        with k.when(group == 0):
            with k.loop(1, groups) as other:
                sums.value += gathered[other * lanes + lane]
                total.value += scores[other * lanes + lane]
            head.store(head.top, lane, sums.value, top.value, total.value)
