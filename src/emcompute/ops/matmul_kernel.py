"""The tiled matmul kernel.

A workgroup keeps a tile of each operand in workgroup memory, both laid out along K, and each
thread keeps a block of the result in named vectors. The next tile is fetched into registers while
this one is used. Sizes are uniforms, so one kernel serves every shape.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.builder import KernelBuilder, coordinates
from ..codegen.formula import Evaluator, Formula, Lanes
from ..ir import Value
from ..plans.planner import Signature
from .access import Access, Port
from .loaders import Loader, Site, Storer
from .matmul_operands import PACK, Part, Side, Tile


class Ending(NamedTuple):
    """What becomes of the sums. Its windows have the batch's axes, m, and those that make up n."""

    epilogue: Formula
    extras: tuple[Port, ...]
    output: Port
    batch_rank: int
    column_rank: int


class Results:
    """Takes packs of a row's sums through the epilogue to the output."""

    def __init__(self, k: KernelBuilder, ending: Ending, n: Value) -> None:
        self._k, self._n, rows = k, n, ending.batch_rank + 1
        self._lengths, rank = (
            k.words("column_length", ending.column_rank),
            rows + ending.column_rank,
        )
        output = Storer(k, "out", ending.output, rank, PACK)
        extras = [Loader(k, f"extra{i}", port, rank, PACK) for i, port in enumerate(ending.extras)]

        @k.function
        def finish(sums: Value, shift: Value, is_inside: Value, *at: Value) -> None:
            lanes = [[*at[:rows], *[axis[lane] for axis in at[rows:]]] for lane in range(PACK)]
            site = Site(lanes[0], lanes, is_inside[0], list(is_inside))
            with k.when(site.is_live):
                evaluator = Evaluator(k, ending.epilogue, "last")
                (values,) = evaluator(PACK, lambda i, _: extras[i].load(site), [list(sums)])
                output.store(site, values, shift)

        self._finish, self._is_vector = finish, ending.output.access is Access.VECTOR

    def locate(self, columns: Lanes) -> Lanes:
        """For a pack, as vectors: whether each lane exists, and its place along each axis of n."""
        k, is_inside = self._k, self._k.vector(*[column < self._n for column in columns])
        if self._is_vector:
            *outer, last = coordinates(columns[0], self._lengths[1:])
            lanes = [[*outer, last + lane] for lane in range(PACK)]
        else:
            lanes = [coordinates(k.smaller(j, self._n - 1), self._lengths[1:]) for j in columns]
        return [is_inside, *[k.vector(*axis) for axis in zip(*lanes, strict=True)]]

    def store(self, sums: Value, part: Value, row: Lanes, located: Lanes) -> None:
        """`part` numbers the parts of K, and `row` has the batch's axes and m."""
        self._finish(sums, part * self._k.word("part_step"), located[0], *row, *located[1:])


@dataclass(frozen=True)
class ProductKernel(Signature):
    name: str
    tile: Tile
    sides: tuple[Side, Side]
    is_ragged: bool
    ending: Ending
    checked: bool

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.tile.threads

    def build(self, k: KernelBuilder) -> None:
        tile = self.tile
        *lengths, m, n, k_length = k.words("length", self.ending.batch_rank + 3)
        results = Results(k, self.ending, n)
        chunk, across, down, batches, groups = map(
            k.word, ("chunk", "across", "down", "batches", "groups")
        )

        number = k.workgroup()
        part, batch, y, x = coordinates(k.smaller(number, groups - 1), [batches, down, across])
        place = coordinates(batch, lengths[1:])
        common = k_length, self.is_ragged, PACK if self.ending.output.access is Access.VECTOR else 1
        a = self.sides[0].staging(k, Part(0, tile, place, y * tile.rows, m, *common))
        b = self.sides[1].staging(k, Part(1, tile, place, x * tile.columns, n, *common))
        wide = tile.columns // tile.thread_columns
        row, column = k.local_id[0] / wide, k.local_id[0] % wide
        column_packs = tile.thread_columns // PACK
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
                lefts = [value for pack in a.read(a_base, level) for value in pack]
                rights = b.read(b_base, level)
                for value, registers in zip(lefts, sums, strict=True):
                    spread = k.vector(*[value] * PACK)
                    for pack, register in zip(rights, registers, strict=True):
                        register.value = k.fma(spread, pack, register.value)
            if tile.stages == 1:
                k.barrier()

        columns = b.positions(column)
        packs = [columns[at : at + PACK] for at in range(0, len(columns), PACK)]
        located = [results.locate([j for _, _, j in pack]) for pack in packs]
        for (_, _, i), registers in zip(a.positions(row), sums, strict=True):
            with k.when((i < m) & (number < groups)):
                for places, where in zip(packs, located, strict=True):
                    own = k.vector(*[registers[index].value[lane] for index, lane, _ in places])
                    results.store(own, part, [*place, i], where)
