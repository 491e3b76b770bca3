"""What attention's kernels share. They never store the scores.

A workgroup goes through its keys a block at a time. For each query it keeps the largest score so
far, the sum of the weights and the weighted sum of the values, and scales both sums down whenever
the largest grows: the online softmax of Milakov and Gimelshein, as FlashAttention uses it.
"""

import functools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...compiler.codegen.bits import words_of
from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.formula import Lanes
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import Builder, Register, Value, f32, u32, vec
from ...compiler.wgsl import status
from ...core.layout import DType
from ...core.promotion import FLOAT
from ...errors import BoundsError
from ...plans import faults
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Site, Storer, site_along, site_at
from ...plans.plan import Explainer
from ...plans.planner import Signature

NAME = "scaled_dot_product_attention"
PACK = 4
#: Where the largest score starts. Being finite, it gives a hidden key a weight of 0 and not NaN.
LOWEST = float(np.finfo(FLOAT).min)

VECTOR = vec(f32, PACK)
#: By how much a score may exceed the running maximum, `top`, that its weight is relative to. The
#: weight then still fits a float16.
HEADROOM = 8.0


class Limit(NamedTuple):
    """How a kernel learns `key_length`."""

    dtype: DType
    is_array: bool
    is_known: bool


class Operands(NamedTuple):
    """How a kernel reads and writes its arrays. Each has the axes of the batch and two more."""

    query: Pattern
    key: Pattern
    value: Pattern
    output: Pattern
    mask: Pattern | None
    limit: Limit | None
    batch_rank: int
    #: The number of packs in a key, and in a value.
    packs: tuple[int, int]
    #: Whether some pack that is loaded of a key or of a value is short or missing.
    is_ragged: bool
    is_causal: bool
    #: Whether the keys are split in parts, each of which also gives its largest score and its sum.
    is_split: bool


def held_for(k: KernelBuilder, loader: Loader) -> list[Register]:
    """Registers that can hold the result of `Head.fetch`."""
    is_vector = loader.pattern.access is Access.VECTOR
    return [k.register(kind) for kind in ([loader.memory.type] if is_vector else [f32] * PACK)]


def _out_of_range(data: bytes) -> BoundsError:
    keys, given = struct.unpack_from("<Iq", data, 4 * status.FIRST_FAULT)
    return out_of_range(given, keys)


def out_of_range(given: int, keys: int) -> BoundsError:
    error = BoundsError(f"{NAME}: key_length is {given}, but key has {keys} rows")
    error.index, error.length = given, keys
    return error


def decay(k: Builder, score: Value, top: Value) -> Value:
    """`exp(score - top)`. It subtracts first, as a mask may have made both the lowest float."""
    return k.unary("exp2", (score - top) * math.log2(math.e))


class AttentionKernel(Signature):
    operands: Operands

    @property
    def explain(self) -> Explainer | None:
        return _out_of_range if self.operands.limit else None


class Head:
    """A workgroup's part of the operands: some queries of one head, and a run of its keys."""

    def __init__(self, k: KernelBuilder, operands: Operands, queries: int) -> None:
        self._k, self._is_causal, rank = k, operands.is_causal, operands.batch_rank + 2
        self._is_ragged = operands.is_ragged
        self.query = Loader(k, "query", operands.query, rank, PACK)
        self.key = Loader(k, "key", operands.key, rank, PACK)
        self.value = Loader(k, "value", operands.value, rank, PACK)
        self._mask = operands.mask and Loader(k, "mask", operands.mask, rank, 1)
        self._output = Storer(k, "out", operands.output, rank + 1, PACK)
        self._sums = None
        if operands.is_split:
            self._sums = Storer(k, "sums", Pattern(FLOAT, Access.VECTOR), rank + 1, 2)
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
        return site_at([*self._batch, row, column], self._exists)

    def _read_limit(self, limit: Limit) -> Value:
        k, zero = self._k, self._k.const(0, u32)
        if limit.is_array:
            loader = Loader(k, "limit", Pattern(limit.dtype, Access.EACH), len(self._batch) + 2, 1)
            (given,) = loader.load(self._site(zero, zero))
        else:
            given = k.scalar("limit", limit.dtype, limit.is_known)
        low, high, *_ = *words_of(k, given), zero
        if limit.dtype.kind == "i" and limit.dtype.itemsize < 8:
            high = zero - (low >> 31)
        is_faulty = (high != 0) | (low > self._keys)
        faults.describe(k, is_faulty & (k.local_id[0] == 0), lambda: [self._keys, low, high])
        return k.select(is_faulty, 0, low)

    def _pack_at(self, loader: Loader, row: Value, pack: Value) -> Site:
        k, size = self._k, self._value_size if loader is self.value else self._key_size
        rows = self.queries if loader is self.query else k.binary("max", self._limit, 1)
        first = [*self._batch, k.smaller(row, rows - 1), pack * PACK]
        return site_along(k, first, -1, size, PACK, self._exists)

    def fetch(self, loader: Loader, row: Value, pack: Value) -> Lanes:
        """Begin to load a pack, for `decode`."""
        site = self._pack_at(loader, row, pack)
        if loader.pattern.access is not Access.VECTOR:
            return loader.load(site)
        return loader.fetch(loader.address(site, 0 if self._is_ragged else None) / PACK)

    def decode(self, loader: Loader, row: Value, pack: Value, fetched: Lanes) -> Value:
        """A fetched pack as floats. It has zeros past the end of a row, and for values past
        `key_length`, which may hold anything."""
        k, values = self._k, fetched
        if loader.pattern.access is Access.VECTOR:
            values = loader.unpack(fetched)
        if self._is_ragged:
            pairs = zip(self._pack_at(loader, row, pack).is_inside, values, strict=True)
            values = [k.select(is_inside, x, 0.0) for is_inside, x in pairs]
        vector = k.vector(*values)
        return k.select(row < self._limit, vector, 0.0) if loader is self.value else vector

    def words(self, loader: Loader, row: Value, pack: Value, fetched: Lanes) -> Lanes:
        """What `decode` gives, but as words of float16."""
        k = self._k
        if self._is_ragged or loader.pattern.access is not Access.VECTOR:
            return loader.codec.pack(list(self.decode(loader, row, pack, fetched)))
        words = list(fetched[0])
        return [k.select(row < self._limit, x, 0) for x in words] if loader is self.value else words

    def load(self, loader: Loader, row: Value, pack: Value) -> Value:
        return self.decode(loader, row, pack, self.fetch(loader, row, pack))

    def score(self, product: Value, query: Value, key: Value) -> Value:
        k, score, is_seen = self._k, product * self._scale, key < self.end
        if self._is_causal:
            is_seen &= key <= query + k.word("first_query")
        if self._mask:
            site = self._site(k.smaller(query, self.queries - 1), k.smaller(key, self._keys - 1))
            (mask,) = self._mask.load(site)
            if self._mask.pattern.dtype.kind == "b":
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
            self._sums.store(site_at([*row, k.const(0, u32)], is_live & (pack == 0)), [top, total])


def largest(k: KernelBuilder, values: Sequence[Value]) -> Value:
    """The largest of some scores. It may drop a NaN, but that score's weight is NaN anyway."""
    return pairwise(functools.partial(k.binary, "max"), values)
