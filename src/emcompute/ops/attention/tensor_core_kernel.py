"""The kernel of attention for tensor cores: float16 through subgroup matrices.

A subgroup keeps its queries and their sums in matrices. A thread cannot see their elements, so the
scores go through workgroup memory, and come back as float16 weights. The sums have to go that way
too, but only when a query's running maximum rises.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import assign, values
from ...compiler.codegen.dialect import Matrices
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import Value, atomic, f32, u32
from ...core.geometry import round_up
from ...core.promotion import HALF
from ...plans.loaders import Loader
from ...plans.target import Target
from ..matmul.share import spread
from ..matmul.tensor_core_kernel import in_first_subgroups, matrix_types
from ..matmul.tensor_core_operands import HALVES, WORDS, row_step
from .head import HEADROOM, LOWEST, PACK, VECTOR, AttentionKernel, Head, decay, held_for, largest

#: A head is padded with zeros to a multiple of this, which every matrix size divides.
MULTIPLE = 16


def _sizes(packs: tuple[int, int]) -> list[int]:
    return [round_up(count * PACK, MULTIPLE) for count in packs]


class Blocks(NamedTuple):
    subgroups: int
    keys: int

    def queries(self, sizes: Matrices) -> int:
        return self.subgroups * sizes.m

    def shared_packs(self, sizes: Matrices, packs: tuple[int, int]) -> int:
        """Room for the scores, the keys and the values. The queries use the same room first."""
        (key_step, value_step), queries = map(row_step, _sizes(packs)), self.queries(sizes)
        scores = queries * (self.keys // PACK + 1)
        return max(scores + self.keys * (key_step + value_step), queries * key_step)

    def fits(self, target: Target, sizes: Matrices, packs: tuple[int, int]) -> bool:
        width = self.subgroups * sizes.lanes
        shared_bytes = 16 * (self.shared_packs(sizes, packs) + 1) + 4 * width
        return width <= target.most_threads and shared_bytes <= target.shared_bytes


def blocks_for(target: Target, sizes: Matrices, packs: tuple[int, int]) -> Blocks | None:
    """Blocks with the fewest keys that give each thread a pack of weights. On an H200, fitting
    more workgroups on a core gains more than having fewer barriers does."""
    keys = max(sizes.n, sizes.k, sizes.lanes * HALVES // sizes.m)
    choices = Blocks(4, keys), Blocks(2, keys)
    return next((blocks for blocks in choices if blocks.fits(target, sizes, packs)), None)


class MatrixAttention(AttentionKernel):
    blocks: Blocks

    def build(self, k: KernelBuilder) -> None:
        _AttentionWriter(k, self).build()


class _Rows:
    """Moves some rows of an operand through registers to workgroup memory."""

    def __init__(self, k: KernelBuilder, head: Head, loader: Loader, rows: int, size: int) -> None:
        self._k, self._head, self._loader, self.step = k, head, loader, row_step(size)
        packs, count = size // HALVES, rows * size // HALVES
        jobs = [k.local_id[0] + first for first in range(0, count, k.width)]
        if count % k.width:  # Spare threads do the last job again.
            jobs[-1] = k.smaller(jobs[-1], count - 1)
        self._jobs = [(job / packs, job % packs) for job in jobs]
        self._held = [[held_for(k, loader) for _ in range(2)] for _ in jobs]

    def fetch(self, first: Value) -> None:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            for n, registers in enumerate(held):
                assign(registers, self._head.fetch(self._loader, first + row, pack * 2 + n))

    def packs(self, first: Value) -> Iterator[tuple[Value, Value]]:
        for (row, pack), held in zip(self._jobs, self._held, strict=True):
            words = [
                word
                for n, own in enumerate(held)
                for word in self._head.words(self._loader, first + row, pack * 2 + n, values(own))
            ]
            yield row * self.step + pack, self._k.vector(*words)


class _AttentionWriter:
    def __init__(self, k: KernelBuilder, kernel: MatrixAttention) -> None:
        assert k.dialect.matrices is not None
        blocks, sizes = self._blocks, self._sizes = kernel.blocks, k.dialect.matrices
        self._k, self._count, packs = k, blocks.queries(sizes), kernel.operands.packs
        self._head, self._lengths = Head(k, kernel.operands, self._count), _sizes(packs)
        self._memory = k.shared("blocks", WORDS, blocks.shared_packs(sizes, packs))
        self._published = k.shared("told", f32, k.width)
        #: The end of the latest block in which some score outgrew its query's top.
        self._outgrown = k.shared("outgrown", atomic(u32), 1)
        self._left, self._right, self._result = matrix_types(sizes)
        #: Each query has a line at the start of the memory, and each of its threads a part of that.
        self._step, own = blocks.keys // PACK + 1, blocks.keys * self._count // k.width
        self._row, self._first = k.local_id[0] % self._count, k.local_id[0] / self._count * own
        self._line, self._own = self._row * self._step, range(0, own, PACK)
        #: A subgroup's first query, and where its line starts.
        self._first_row = k.subgroup_id % blocks.subgroups * sizes.m
        self._corner = self._first_row * self._step
        self._sums = {at: k.register(self._result) for at in range(0, self._lengths[1], sizes.n)}
        self._top, self._total = k.register(f32, LOWEST), k.register(f32)

    def build(self) -> None:
        k, head, count = self._k, self._head, self._blocks.keys
        queries = self._queries()
        keys = _Rows(k, head, head.key, count, self._lengths[0])
        values = _Rows(k, head, head.value, count, self._lengths[1])
        keys_at = self._count * self._step
        values_at = keys_at + count * keys.step
        keys.fetch(head.begin)
        values.fetch(head.begin)
        with k.loop(head.begin, head.end, count) as start:
            k.barrier()
            for rows, base in ((keys, keys_at), (values, values_at)):
                for place, words in rows.packs(start):
                    self._memory[place + base] = words
                rows.fetch(start + count)
            k.barrier()
            with in_first_subgroups(k, self._blocks.subgroups):
                self._score(queries, keys_at, keys.step)
            k.barrier()
            self._weigh(start)
            k.barrier()
            with in_first_subgroups(k, self._blocks.subgroups):
                self._add_values(values_at, values.step)
        self._published[k.local_id[0]] = self._total.value
        k.barrier()
        total = pairwise(operator.add, self._gather())
        for column, sums in self._through_memory(is_changed=False):
            with k.when(column < self._lengths[1]):
                head.store(head.top + self._row, column / PACK, sums, self._top.value, total)

    def _queries(self) -> list[Value]:
        k, head, size = self._k, self._head, self._lengths[0]
        rows = _Rows(k, head, head.query, self._count, size)
        rows.fetch(head.top)
        for place, words in rows.packs(head.top):
            self._memory[place] = words
        k.barrier()
        first = self._first_row * rows.step
        return [
            k.load_matrix(self._left, self._memory, first + at // HALVES, rows.step)
            for at in range(0, size, self._sizes.k)
        ]

    def _score(self, queries: list[Value], base: int, step: int) -> None:
        k, sizes = self._k, self._sizes
        for key in range(0, self._blocks.keys, sizes.n):
            product = k.register(self._result)
            for left, at in zip(queries, range(0, self._lengths[0], sizes.k), strict=True):
                place = base + key * step + at // HALVES
                right = k.load_matrix(self._right, self._memory, place, step, column_major=True)
                product.value = k.fma(left, right, product.value)
            k.store_matrix(product.value, self._memory, self._corner + key // PACK, self._step)

    def _gather(self) -> list[Value]:
        return [self._published[self._row + n] for n in range(0, self._k.width, self._count)]

    def _floats(self, at: int) -> Value:
        return self._k.bitcast(self._memory[self._line + (self._first + at) / PACK], VECTOR)

    def _weigh(self, start: Value) -> None:
        k, head, top, end = self._k, self._head, self._top, start + self._blocks.keys
        query, first = head.top + self._row, start + self._first
        scores = [
            head.score(product, query, first + (at + lane))
            for at in self._own
            for lane, product in enumerate(self._floats(at))
        ]
        highest = self._published[k.local_id[0]] = largest(k, scores)
        with k.when(highest > top.value + HEADROOM):
            self._outgrown[0] = end
        with k.when(k.agreed(self._outgrown, 0) == end):
            new = largest(k, [top.value, *self._gather()])
            factor = decay(k, top.value, new)
            top.value, self._total.value = new, self._total.value * factor
            with k.when(start != head.begin):  # The first block has no sums to scale.
                for column, sums in self._through_memory(is_changed=True):
                    place = self._line + column % self._blocks.keys / PACK
                    self._memory[place] = k.bitcast(sums * spread(k, factor), WORDS)
                k.barrier()
        weights = [decay(k, score, top.value) for score in scores]
        self._total.value += pairwise(operator.add, weights)
        for at in range(0, len(weights), HALVES):
            words = k.vector(*k.codec(HALF).pack(weights[at : at + HALVES]))
            self._memory[self._line + (self._first + at) / HALVES] = words

    def _add_values(self, base: int, step: int) -> None:
        k = self._k
        for key in range(0, self._blocks.keys, self._sizes.k):
            left = k.load_matrix(self._left, self._memory, self._corner + key // HALVES, self._step)
            for column, sums in self._sums.items():
                place = base + key * step + column // HALVES
                right = k.load_matrix(self._right, self._memory, place, step)
                sums.value = k.fma(left, right, sums.value)

    def _through_memory(self, is_changed: bool) -> Iterator[tuple[Value, Value]]:
        """A thread's packs of its query's sums, each with its column, a line's length at a time."""
        k, length = self._k, self._blocks.keys
        for first in range(0, self._lengths[1], length):
            places = [
                (register, self._corner + (column - first) // PACK)
                for column, register in self._sums.items()
                if first <= column < first + length
            ]
            k.barrier()
            with in_first_subgroups(k, self._blocks.subgroups):
                for register, place in places:
                    k.store_matrix(register.value, self._memory, place, self._step)
            k.barrier()
            yield from ((self._first + (first + at), self._floats(at)) for at in self._own)
            if is_changed:
                k.barrier()
                for register, place in places:
                    register.value = k.load_matrix(self._result, self._memory, place, self._step)
