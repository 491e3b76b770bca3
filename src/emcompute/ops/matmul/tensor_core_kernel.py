"""The matmul kernel for tensor cores: float16 through subgroup matrices, with float32 sums.

As in the tiled kernel, the next tile is fetched into registers while this one is used. A thread
cannot see the elements of a matrix, so the sums go through workgroup memory to the epilogue.

Keep the offsets of matrices to sums, products, quotients and remainders of ids and constants. Tint
then proves them in range. Otherwise it picks their stride at run time, and NVIDIA's compiler loads
them an element at a time, at less than half the speed.
"""

import contextlib
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.dialect import Matrices
from ...compiler.ir import Type, Value, f16, f32, subgroup_matrix, vec
from ...plans.planner import Signature
from ...plans.target import Target
from .operands import Side
from .share import PACK, Ending, Share
from .tensor_core_operands import HALVES, WORDS, row_step


class MatrixTile(NamedTuple):
    """A workgroup's part of the result, how much of K it holds at once, and its subgroups."""

    rows: int
    columns: int
    k: int
    down: int
    across: int

    def scaled(self, sizes: Matrices) -> "MatrixTile":
        """The tile with as many matrices of `sizes` as this one has of 16 x 16 x 16."""
        rows, columns = self.rows * sizes.m // 16, self.columns * sizes.n // 16
        return self._replace(rows=rows, columns=columns, k=self.k * sizes.k // 16)

    def threads(self, target: Target) -> int:
        assert target.dialect.matrices is not None
        return self.down * self.across * target.dialect.matrices.lanes

    def room(self, extent: int) -> int:
        """The packs that one operand's tile takes, whether or not it is transposed."""
        return max(extent * row_step(self.k), self.k * row_step(extent))

    def shared_packs(self, sizes: Matrices) -> int:
        operands = self.room(self.rows) + self.room(self.columns)
        return max(operands, self.down * sizes.m * (self.columns // PACK + 1))

    def fits(self, target: Target, _itemsize: int) -> bool:
        sizes = target.dialect.matrices
        return (
            sizes is not None
            and self.columns // PACK <= self.threads(target) <= target.most_threads
            and 16 * self.shared_packs(sizes) <= target.shared_bytes
        )


def matrix_types(sizes: Matrices) -> tuple[Type, Type, Type]:
    return (
        subgroup_matrix("left", f16, sizes.m, sizes.k),
        subgroup_matrix("right", f16, sizes.k, sizes.n),
        subgroup_matrix("result", f32, sizes.m, sizes.n),
    )


def in_first_subgroups(k: KernelBuilder, count: int) -> contextlib.AbstractContextManager[None]:
    """Run a block in the first `count` subgroups. A workgroup is sized for `count` of the largest
    subgroups, so it has more if the device chooses smaller ones."""
    assert k.dialect.matrices is not None
    may_vary = k.dialect.matrices.may_vary
    return k.when(k.subgroup_id < count) if may_vary else contextlib.nullcontext()


class MatrixKernel(Signature):
    tile: MatrixTile
    sides: tuple[Side, Side]
    is_ragged: bool
    ending: Ending

    def build(self, k: KernelBuilder) -> None:
        _ProductWriter(k, self).build()


class _ProductWriter:
    def __init__(self, k: KernelBuilder, kernel: MatrixKernel) -> None:
        assert k.dialect.matrices is not None
        tile, sizes = self._tile, self._sizes = kernel.tile, k.dialect.matrices
        self._k, self._memory = k, k.shared("tiles", WORDS, tile.shared_packs(sizes))
        self._share = Share(k, kernel.ending, tile.rows, tile.columns, tile.k, kernel.is_ragged)
        self._operands = [
            side.halves(k, part, extent, tile.k)
            for side, part, extent in zip(kernel.sides, self._share.parts, tile[:2], strict=True)
        ]
        self._bases = 0, tile.room(tile.rows)
        #: A subgroup's place among the others, and where its matrices start within its block.
        self._places = k.subgroup_id / tile.across % tile.down, k.subgroup_id % tile.across
        self._blocks = tile.rows // tile.down, tile.columns // tile.across
        self._starts = range(0, self._blocks[0], sizes.m), range(0, self._blocks[1], sizes.n)
        *self._types, result = matrix_types(sizes)
        self._sums = [[k.register(result) for _ in self._starts[1]] for _ in self._starts[0]]

    def build(self) -> None:
        k, tile, share = self._k, self._tile, self._share
        self._fetch(share.begin)
        self._stash(share.begin)
        with k.loop(1, share.iterations + 1) as following:
            start = share.begin + following * tile.k
            with k.when(following < share.iterations):
                self._fetch(start)
            with in_first_subgroups(k, tile.down * tile.across):
                self._multiply()
            k.barrier()
            self._stash(start)
        self._finish()

    def _fetch(self, start: Value) -> None:
        for operand in self._operands:
            operand.fetch(start)

    def _stash(self, start: Value) -> None:
        for operand, base in zip(self._operands, self._bases, strict=True):
            for place, words in operand.packs(start):
                self._memory[place + base] = words
        self._k.barrier()

    def _matrices(self, side: int, level: int) -> list[Value]:
        operand, base = self._operands[side], self._bases[side]
        line = HALVES * operand.step
        along_side, along_k = (line, 1) if operand.is_deep else (1, line)
        first = base + self._places[side] * (self._blocks[side] * along_side // HALVES)
        return [
            self._k.load_matrix(
                self._types[side],
                self._memory,
                first + (start * along_side + level * along_k) // HALVES,
                operand.step,
                column_major=operand.is_deep == bool(side),
            )
            for start in self._starts[side]
        ]

    def _multiply(self) -> None:
        for level in range(0, self._tile.k, self._sizes.k):
            lefts, rights = self._matrices(0, level), self._matrices(1, level)
            for left, sums in zip(lefts, self._sums, strict=True):
                for right, register in zip(rights, sums, strict=True):
                    register.value = self._k.fma(left, right, register.value)

    def _finish(self) -> None:
        """Store the sums through workgroup memory, a row of each subgroup's matrices at a time."""
        k, tile, share, height = self._k, self._tile, self._share, self._sizes.m
        packs, (rows, columns) = tile.columns // PACK, share.parts
        step, together, lines = packs + 1, k.width // packs, tile.down * height
        pack, first = k.local_id[0] % packs, k.local_id[0] / packs
        located = share.locate([columns.first + pack * PACK + lane for lane in range(PACK)])
        corner = self._places[0] * (height * step) + self._places[1] * (self._blocks[1] // PACK)
        for top, sums in zip(self._starts[0], self._sums, strict=True):
            if top:
                k.barrier()
            with in_first_subgroups(k, tile.down * tile.across):
                for left, register in zip(self._starts[1], sums, strict=True):
                    k.store_matrix(register.value, self._memory, corner + left // PACK, step)
            k.barrier()
            with k.loop(0, max(lines // together, 1)) as turn:
                line = turn * together + first
                row = rows.first + line / height * self._blocks[0] + top + line % height
                with k.when(share.has_row(row) & (line < lines)):
                    values = k.bitcast(self._memory[line * step + pack], vec(f32, PACK))
                    share.store(values, row, located)
