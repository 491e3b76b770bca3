"""The kernel of Gaussian elimination, on tiles in workgroup memory.

A tile is a square matrix with some columns beside it. Each thread of its team keeps to one row.
Rows are never swapped: each remembers the step at which it was the pivot, so a step takes one
barrier. Sizes are uniforms, and no loop depends on a value.
"""

import contextlib
import enum
import functools
import math
import operator
from collections.abc import Iterator

from ...compiler.codegen import operations as op
from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import assign, values
from ...compiler.codegen.maths import complex_functions
from ...compiler.codegen.maths import functions as fn
from ...compiler.codegen.maths.precision import denormalised, exponent_bias, exponent_of, normalised
from ...compiler.ir import Value, atomic, bool_, i32, u32
from ...core.layout import DType
from ...plans import faults
from ...plans.access import Access, Pattern
from ...plans.batched import BatchInput, BatchReader
from ...plans.loaders import Storer, site_at
from ...plans.plan import Explainer
from ...plans.planner import Signature
from . import pivots

#: The step of a row that has not been a pivot yet.
_WAITING = 0xFFFF
#: A thread loads this many neighbours at once, since no compiler moves a load past a store to the
#: same memory. Each row has spare cells, into which its last run may reach.
RUN = 4


class Goal(enum.Enum):
    #: X in A X = B.
    SOLUTION = enum.auto()
    #: From the upper triangle of A: R with A = RᴴR.
    CHOLESKY = enum.auto()
    DETERMINANT = enum.auto()
    #: Its sign, and beside that the logarithm of its magnitude.
    LOG_DETERMINANT = enum.auto()


class Elimination(Signature):
    goal: Goal
    matrix: BatchInput
    #: B, for a solution.
    beside: BatchInput | None
    #: The dtype that it stores, which may be narrower than the one that it works in.
    result: DType
    batch_rank: int
    #: The elements of workgroup memory.
    capacity: int
    checked = False

    @property
    def reports(self) -> bool:
        """Whether a pivot that cannot be used is a fault."""
        return self.goal in (Goal.SOLUTION, Goal.CHOLESKY)

    @property
    def explain(self) -> Explainer | None:
        flaw = "not positive definite" if self.goal is Goal.CHOLESKY else "singular"
        return pivots.explainer(self.name, flaw) if self.reports else None

    def build(self, k: KernelBuilder) -> None:
        _EliminationWriter(k, self).build()


class _EliminationWriter:
    def __init__(self, k: KernelBuilder, signature: Elimination) -> None:
        self._k, self._s, self._goal = k, signature, signature.goal
        rank, self._dtype = signature.batch_rank + 2, signature.matrix.formula.results[0]
        self._output = Storer(k, "out", Pattern(signature.result, Access.EACH), rank, 1)
        self._matrix = BatchReader(k, "matrix", signature.matrix, rank)
        self._beside = signature.beside and BatchReader(k, "beside", signature.beside, rank)
        self._type = k.codec(self._dtype).type
        self._unroll = 1 if k._lacks(self._type) else RUN

        self._order, self._team, self._slots = map(k.word, ("order", "team", "slots"))
        team, self._thread = coordinates(k.local_id[0], [self._team])
        self._group, self._row = coordinates(self._thread, [self._slots])
        self._groups = self._team / self._slots
        number, count = k.workgroup() * (signature.width / self._team) + team, k.word("count")
        lengths = [*k.words("batch", signature.batch_rank), k.word("chunks")]
        *self._place, self._chunk = coordinates(k.smaller(number, count - 1), lengths[1:])
        self._is_live = number < count

        #: Where its part of the columns of B starts.
        self._first = self._chunk * k.word("chunk")
        own = k.smaller(k.word("length") - self._first, k.word("chunk"))
        self._columns = self._order + own
        self._cells = k.shared("cells", self._type, signature.capacity)
        self._origin = team * k.word("tile")
        self._keys = k.shared("keys", atomic(u32), signature.width)
        self._first_key = team * self._team
        self._step, self._is_odd = k.register(u32, _WAITING), k.register(bool_)

    def build(self) -> None:
        k = self._k
        self._keys[k.local_id[0]] = 0
        self._load()
        k.barrier()
        self._eliminate()
        k.barrier()
        if self._s.reports:
            self._store_rows()
        else:
            self._store_determinant()

    def _at(self, row: Value, column: Value | int = 0) -> Value:
        return self._origin + row * self._k.word("pitch") + column

    def _pivot_row(self, step: Value) -> Value:
        return pivots.row_of(self._keys[self._first_key + step])

    @contextlib.contextmanager
    def _each(
        self, rows: Value, columns: Value, order: str, unroll: int = 1
    ) -> Iterator[list[tuple[Value, Value]]]:
        """The team loops over some cells, down the columns first if the word named `order` is set.
        The last cell may come more than once."""
        k, count = self._k, rows * columns
        is_turned = k.word(order) != 0
        with k.loop(self._thread, count, self._team * unroll) as first:
            numbers = [k.smaller(first + self._team * n, count - 1) for n in range(unroll)]
            pairs = [coordinates(n, [k.select(is_turned, rows, columns)]) for n in numbers]
            yield [(k.select(is_turned, b, a), k.select(is_turned, a, b)) for a, b in pairs]

    def _read(self, reader: BatchReader | None, cells: list[tuple[Value, Value]]) -> list[Value]:
        assert reader is not None
        return list(reader([site_at([*self._place, *cell], self._is_live) for cell in cells]))

    def _load(self) -> None:
        with self._each(self._order, self._order, "matrix_is_turned", 2 * self._unroll) as cells:
            for cell, value in zip(cells, self._read(self._matrix, cells), strict=True):
                self._cells[self._at(*cell)] = value
        if self._beside is None:
            return
        columns = self._columns - self._order
        with self._each(self._order, columns, "beside_is_turned", self._unroll) as cells:
            loaded = self._read(self._beside, [(row, self._first + c) for row, c in cells])
            for (row, column), value in zip(cells, loaded, strict=True):
                self._cells[self._at(row, self._order + column)] = value

    def _offer(self, step: Value) -> None:
        """Offer this thread's row as the pivot of a step. The thread wrote that cell itself."""
        k = self._k
        may_be = (k.word("pivots") != 0) | (self._row == step)
        with k.when((self._group == 0) & (step < self._order) & may_be):
            key = pivots.key(k, self._dtype, self._cells[self._at(self._row, step)], self._row)
            k.atomic("max", self._keys, self._first_key + step, key)

    def _eliminate(self) -> None:
        """Eliminate downwards, and for a solution then upwards in the columns of B alone."""
        k, order, exists = self._k, self._order, self._row < self._order
        with k.when(exists):
            self._offer(k.const(0, u32))
        with k.loop(0, order * 2 - 1 if self._goal is Goal.SOLUTION else order) as turn:
            k.barrier()
            goes_down = turn < order
            step = k.select(goes_down, turn, order * 2 - 1 - turn)
            pivot_row = self._pivot_row(step)
            with k.when(goes_down & exists & (self._row == pivot_row)):
                self._step.value = step
            own = self._step.value
            with k.when(exists & k.select(goes_down, own == _WAITING, own < step)):
                self._is_odd.value ^= self._row < pivot_row
                self._subtract(pivot_row, step, k.select(goes_down, step + 1, order))
                self._offer(turn + 1)

    def _subtract(self, pivot_row: Value, step: Value, first: Value) -> None:
        """Subtract a multiple of the pivot's row from this one. Equal rows, and equal columns,
        leave exact zeros however the device rounds."""
        k, cells, mine, theirs = self._k, self._cells, self._at(self._row), self._at(pivot_row)
        pivot, own = cells[theirs + step], cells[mine + step]
        if self._goal is Goal.CHOLESKY:
            pivot = pivots.like(k, k.real(pivot), pivot)
            own = k.conjugate(cells[theirs + self._row])
        factor, scale = k.select(self._are_same(own, pivot), 1, pivots.divided(k, own, pivot)), None
        if self._goal is Goal.SOLUTION:
            # On the way up nothing bounds the factor. If it overflows, the other row is divided.
            held = [k.register(self._type, factor), k.register(self._type, 1)]
            with k.when(~pivots.is_zero(k, own) & ~_is_normal(k, factor)):
                assign(held, [own, pivots.divided(k, k.const(1, self._type), pivot)])
            factor, scale = values(held)
        run = self._unroll
        with k.loop(first + self._group * run, self._columns, self._groups * run) as start:
            pairs = [(cells[theirs + start + n], cells[mine + start + n]) for n in range(run)]
            for n, (above, old) in enumerate(pairs):
                product = factor * (above if scale is None else k.opaque(above * scale))
                less = k.select(self._are_same(above, pivot), own, product)
                cells[mine + start + n] = old + -less

    def _are_same(self, a: Value, b: Value) -> Value:
        pairs = zip(*map(self._k.codec(self._dtype).encode, (a, b)), strict=True)
        flags: list[Value] = [x == y for x, y in pairs]
        return functools.reduce(operator.and_, flags)

    def _write(self, row: Value, column: Value, value: Value) -> None:
        site = site_at([*self._place, row, column], self._is_live)
        self._output.store(site, [self._output.codec.cast(value)])

    def _store_rows(self) -> None:
        k, order, is_solution = self._k, self._order, self._goal is Goal.SOLUTION
        skipped = order if is_solution else 0
        with self._each(order, self._columns - skipped, "out_is_turned") as ((row, number),):
            source, column = self._pivot_row(row), skipped + number
            value, pivot = (self._cells[self._at(source, at)] for at in (column, row))
            if is_solution:
                self._write(row, self._first + number, pivots.divided(k, value, pivot))
            else:
                root = op.SQRT.code(k, k.real(pivot))
                value = pivots.divided_by_real(k, value, root)
                value = k.select(column == row, pivots.like(k, root, value), value)
                self._write(row, column, k.select(column < row, 0, value))
        row = k.smaller(self._row, order - 1)
        pivot = self._cells[self._at(self._pivot_row(row), row)]
        faults.flag(k, (pivots.is_zero if is_solution else pivots.is_not_positive)(k, pivot))

    def _store_determinant(self) -> None:
        """Each pivot is a mantissa and an exponent, so that no partial product overflows."""
        k, zero = self._k, self._k.const(0, u32)
        with k.when((self._group == 0) & (self._row < self._order) & self._is_odd.value):
            at = self._at(self._row, self._step.value)
            self._cells[at] = -self._cells[at]
        k.barrier()
        with k.when(self._thread == 0):
            product, octaves = k.register(self._type, 1), k.register(i32)
            with k.loop(0, self._order) as step:
                factor, own = normalised(k, self._cells[self._at(self._pivot_row(step), step)])
                product.value, more = normalised(k, product.value * factor)
                octaves.value += own + more
            found, is_complex = product.value, self._type.kind == "c"
            if self._goal is Goal.DETERMINANT:
                found = denormalised(k, found, octaves.value)
                self._write(zero, zero, k.select(pivots.is_zero(k, found), 0, found))
                return
            size = complex_functions.magnitude(k, found) if is_complex else fn.absolute(k, found)
            logarithm = op.LOG.code(k, size) + k.cast(octaves.value, size.type) * math.log(2)
            sign = complex_functions.direction(k, found) if is_complex else fn.sign(k, found)
            self._write(zero, zero, sign)
            self._write(zero, zero + 1, pivots.like(k, logarithm, sign))


def _is_normal(k: KernelBuilder, x: Value) -> Value:
    return k.unary("abs", exponent_of(k, x)) < exponent_bias(x)
