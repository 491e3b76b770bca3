"""What each workgroup of a matrix product works out, and how its sums reach the output."""

from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.formula import Formula, Lanes
from ...compiler.ir import Value
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Site, Storer, apply_epilogue

PACK = 4


def spread(k: KernelBuilder, x: Value) -> Value:
    """A pack that has `x` in every lane."""
    return k.vector(*[x] * PACK)


class Part(NamedTuple):
    """What a workgroup takes of one operand."""

    #: 0 for `a`, and 1 for `b`.
    side: int
    batch: Lanes
    #: These two count rows or columns.
    first: Value
    length: Value
    k_length: Value
    #: Whether K may be no multiple of the tile's, so that loads past its end are masked.
    is_ragged: bool

    @property
    def name(self) -> str:
        return "ab"[self.side]


class Ending(NamedTuple):
    """How the sums are finished and stored. Its accessors have the batch's axes, m, and n's."""

    epilogue: Formula
    extras: tuple[Pattern, ...]
    output: Pattern
    batch_rank: int
    column_rank: int


class Share:
    """A workgroup's tile of the result and its run of K. It takes the sums through the epilogue."""

    def __init__(
        self, k: KernelBuilder, ending: Ending, height: int, width: int, step: int, is_ragged: bool
    ) -> None:
        *lengths, self._m, self._n, k_length = k.words("length", ending.batch_rank + 3)
        number, groups, chunk = k.workgroup(), k.word("groups"), k.word("chunk")
        counts = [*map(k.word, ("batches", "down", "across"))]
        part, batch, y, x = coordinates(k.smaller(number, groups - 1), counts)
        self._exists, self._place = number < groups, coordinates(batch, lengths[1:])
        self.parts = (
            Part(0, self._place, y * height, self._m, k_length, is_ragged),
            Part(1, self._place, x * width, self._n, k_length, is_ragged),
        )
        self.begin, self._shift = part * chunk, part * k.word("part_step")
        self.iterations = (k.smaller(chunk, k_length - self.begin) + (step - 1)) / step

        self._k, rows = k, ending.batch_rank + 1
        self._lengths = k.words("column_length", ending.column_rank)
        rank = rows + ending.column_rank
        output = Storer(k, "out", ending.output, rank, PACK)
        extras = Loader.numbered(k, "extra", ending.extras, rank, PACK)

        @k.function
        def finish(sums: Value, shift: Value, is_inside: Value, *at: Value) -> None:
            lanes = [[*at[:rows], *[axis[lane] for axis in at[rows:]]] for lane in range(PACK)]
            site = Site(lanes[0], lanes, is_inside[0], list(is_inside))
            with k.when(site.is_live):
                (values,) = apply_epilogue(k, ending.epilogue, extras, site, list(sums))
                output.store(site, values, shift)

        self._finish, self._is_vector = finish, ending.output.access is Access.VECTOR

    def locate(self, columns: Lanes) -> Lanes:
        """Vectors that say whether each column of a pack exists, and its coordinates within n."""
        k, is_inside = self._k, self._k.vector(*[column < self._n for column in columns])
        if self._is_vector:
            *outer, last = coordinates(columns[0], self._lengths[1:])
            lanes = [[*outer, last + lane] for lane in range(PACK)]
        else:
            lanes = [coordinates(k.smaller(j, self._n - 1), self._lengths[1:]) for j in columns]
        return [is_inside, *[k.vector(*axis) for axis in zip(*lanes, strict=True)]]

    def has_row(self, row: Value) -> Value:
        return (row < self._m) & self._exists

    def store(self, sums: Value, row: Value, located: Lanes) -> None:
        self._finish(sums, self._shift, located[0], *self._place, row, *located[1:])
