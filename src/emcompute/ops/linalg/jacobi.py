"""Eigenvalues and singular values of small matrices, by Jacobi's rotations from both sides.

In each round the rows pair off as in a tournament, and each pair's 2 x 2 block becomes diagonal.
The vectors are products of rotations, so they are orthonormal whatever the rank. A matrix is padded
with zeros to an even order. A rotation is kept as its difference from the identity, so that a small
one adds almost no rounding.
"""

import functools
from typing import TypeAlias

from ...compiler.codegen import bits
from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.maths import complex_functions, precision
from ...compiler.codegen.maths import functions as fn
from ...compiler.ir import Value, u32
from ...core.geometry import Shape, power_of_two
from ...core.layout import DType
from ...plans import faults
from ...plans.plan import Explainer
from .pivots import LinAlgError
from .teams import Team, TeamKernel, TeamRoutine

#: Convergence is quadratic, and takes about ten sweeps.
_MOST_SWEEPS = 40
_LARGEST_ORDER = 64

#: A thread turns this many 2 x 2 blocks of the same columns in a round.
_THREAD_BLOCKS = 4

#: A 2 x 2 matrix, row by row.
_Square: TypeAlias = list[Value]


class Jacobi(TeamRoutine):
    """Its results are the values; then the eigenvectors, or V and all of U. It reads the lower
    triangle of a Hermitian matrix. Any other has at least as many rows as columns."""

    is_hermitian: bool
    has_vectors: bool
    #: Whether it takes only one sweep, and leaves the vectors in their places.
    is_partial: bool = False
    cost = 200

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        vectors: list[Shape] = [(columns, columns), (rows, rows)]
        return [(columns,), *vectors[: self.has_vectors * (2 - self.is_hermitian)]]

    def uniforms(self, rows: int, columns: int) -> dict[str, int]:
        return {"sweeps": 1 if self.is_partial else _MOST_SWEEPS}

    def needs(self, rows: int, columns: int, width: int) -> tuple[int, int]:
        order = rows + rows % 2
        blocks = order * order // (4 if self.is_partial else 4 * _THREAD_BLOCKS)
        team = max(min(power_of_two(blocks), width), power_of_two(order))
        cells = len(self.shapes(rows, columns)) * order * (order + 1) + 4 * order
        return team if order <= _LARGEST_ORDER else 2 * width, cells

    def kernel(self, width: int, dtype: DType, capacity: int) -> TeamKernel:
        return _JacobiKernel(self.name, width, dtype, capacity, self.is_hermitian, self.has_vectors)


class _JacobiKernel(TeamKernel):
    is_hermitian: bool
    has_vectors: bool

    @property
    def explain(self) -> Explainer:
        return lambda _: LinAlgError(f"{self.name}: a matrix has NaN or an infinity")

    def build(self, k: KernelBuilder) -> None:
        _JacobiWriter(k, self).build()


def _product(a: _Square, b: _Square) -> _Square:
    return [a[row] * b[column] + a[row + 1] * b[column + 2] for row in (0, 2) for column in (0, 1)]


def _sum(a: _Square, b: _Square) -> _Square:
    return [x + y for x, y in zip(a, b, strict=True)]


class _JacobiWriter:
    """Workgroup memory has each pair's right and left rotation, the matrix, and then V and U."""

    def __init__(self, k: KernelBuilder, signature: _JacobiKernel) -> None:
        self._k, self._is_hermitian = k, signature.is_hermitian
        self._t = t = Team(k, signature)
        self._order = order = t.rows + (t.rows & 1)
        self._pairs = order >> 1
        self._group, self._across = coordinates(t.thread, [self._pairs])
        self._groups = t.size / self._pairs
        self._sides = range(signature.has_vectors * (2 - signature.is_hermitian))
        self._has_turned = k.shared("has_turned", u32, 1)
        self._ranks = k.shared("ranks", u32, signature.width)

    def _at(self, tile: int, row: Value, column: Value) -> Value:
        return 4 * self._order + (tile * self._order + row) * (self._order + 1) + column

    def _pair(self, turn: Value, number: Value) -> tuple[Value, Value]:
        k, last = self._k, self._order - 1
        a, b = turn + number, turn + last - number
        a, b = (k.select(x < last, x, x - last) for x in (a, b))
        b = k.select(number == 0, last, b)
        return k.smaller(a, b), k.binary("max", a, b)

    def _adjoint(self, a: _Square) -> _Square:
        return [self._k.conjugate(a[n]) for n in (0, 2, 1, 3)]

    def _rotation(self, side: int, number: Value) -> _Square:
        count = 2 if self._is_hermitian else 4
        found = [self._t[(side * count + n) * self._pairs + number] for n in range(count)]
        # A Hermitian matrix's rotation is stored as its first row.
        return [*found, -self._k.conjugate(found[1]), found[0]] if self._is_hermitian else found

    def build(self) -> None:
        k, t = self._k, self._t
        self._load()
        with k.loop(0, k.word("sweeps")):
            k.barrier()
            with k.when(k.local_id[0] == 0):
                self._has_turned[0] = 0
            with k.loop(0, self._order - 1) as turn:
                k.barrier()
                with t.each(self._pairs) as number:
                    self._choose(turn, number)
                k.barrier()
                with k.when(t.is_live & (self._group < self._groups) & (self._has_turned[0] != 0)):
                    self._rotate(turn)
            with k.when(k.agreed(self._has_turned, 0) == 0):
                k.break_()
        self._store()

    def _load(self) -> None:
        k, t = self._k, self._t
        with t.each_cell(self._order, self._order) as (row, column):
            place = k.smaller(row, t.rows - 1), k.smaller(column, t.columns - 1)
            if self._is_hermitian:
                value = t.read(k.binary("max", *place), k.smaller(*place))
                value = k.select(row < column, k.conjugate(value), value)
                value = k.select(row == column, t.number(k.real(value)), value)
            else:
                value = t.read(*place)
            t[self._at(0, row, column)] = k.select((row < t.rows) & (column < t.columns), value, 0)
            t.note_size(0, value)
            for side in self._sides:
                t[self._at(1 + side, row, column)] = k.select(row == column, t.number(1), 0)
        k.barrier()
        is_finite = bits.is_finite(k, t.largest(0))
        faults.flag(k, t.is_live & ~is_finite)
        with t.each_cell(self._order, self._order) as (row, column):
            at = self._at(0, row, column)
            t[at] = k.select(is_finite, t.times(t[at], t.factor(0)), 0)

    def _choose(self, turn: Value, number: Value) -> None:
        k, t, pair = self._k, self._t, self._pair(turn, number)
        block = [t[self._at(0, row, column)] for row in pair for column in pair]
        # A block may be so far below the largest element that its squares would underflow.
        parts = [part for x in block for part in (k.parts(x) if t.type.kind == "c" else [x])]
        largest = functools.reduce(
            functools.partial(k.binary, "max"), [k.unary("abs", x) for x in parts]
        )
        block = [k.opaque(t.times(x, precision.inverse_size(k, largest))) for x in block]
        on, off = (k.binary("max", t.square(block[n]), t.square(block[3 - n])) for n in (0, 1))
        places = [n * self._pairs + number for n in range(2 if self._is_hermitian else 8)]
        for at in places:
            t[at] = t.number(0)
        with k.when(off > on * t.epsilon**2 + t.negligible):
            self._has_turned[0] = 1
            if self._is_hermitian:
                rotations = self._diagonalizing(block)
            else:
                first = self._polar(block)
                right = self._diagonalizing(_sum(block, _product(self._adjoint(first), block)))
                rotations = right + _sum(_sum(first, right), _product(first, right))
            for at, value in zip(places, rotations, strict=False):
                t[at] = value

    def _diagonalizing(self, block: _Square) -> _Square:
        """The smaller rotation that makes a Hermitian block diagonal."""
        k, t = self._k, self._t
        half, size = (k.real(block[3]) - k.real(block[0])) * 0.5, t.square(block[1])
        root = t.root(half * half + size)
        ratio = k.select(size > t.negligible, t.inverse(half + k.select(half < 0, -root, root)), 0)
        square = size * ratio * ratio  # That of the tangent.
        secant = t.root(1 + square)
        sine = t.times(block[1], ratio * t.inverse(secant))
        less = t.number(-square * t.inverse(secant * (1 + secant)))
        return [less, sine, -k.conjugate(sine), less]

    def _polar(self, block: _Square) -> _Square:
        """The unitary factor, whose adjoint makes a block Hermitian."""
        k, t, (a, b, c, d) = self._k, self._t, block
        det = a * d - b * c
        phase = k.select(t.square(det) > t.negligible, t.times(det, self._shrinking(det)), 1)
        phase = k.select(k.real(phase) < 0, t.number(-1), 1) if t.type.kind != "c" else phase
        x, y = a + phase * k.conjugate(d), b - phase * k.conjugate(c)
        factor = self._shrinking(x, y)
        x, y = self._less_one(t.times(x, factor), t.times(y, factor)), t.times(y, factor)
        last = phase * k.conjugate(x) + self._less_one(phase, t.number(0))
        return [x, y, -(phase * k.conjugate(y)), last]

    def _shrinking(self, first: Value, *others: Value) -> Value:
        t = self._t
        return t.inverse(t.root(sum(map(t.square, others), t.square(first))))

    def _less_one(self, x: Value, y: Value) -> Value:
        """`x - 1` for a unit vector `(x, y)`, without cancellation."""
        t, real = self._t, self._k.real(x)
        rest = x - t.number(real)
        near = -(t.square(rest) + t.square(y)) * t.inverse(1 + real)
        return rest + t.number(self._k.select(real > 0, near, real - 1))

    def _rotate(self, turn: Value) -> None:
        k, t, across = self._k, self._t, self._across
        columns = self._pair(turn, across)
        rotations = [self._rotation(side, across) for side in self._sides or [0]]
        with k.loop(self._group, self._pairs, self._groups) as down:
            rows = self._pair(turn, down)

            def turned(tile: int, side: int) -> tuple[list[Value], _Square]:
                places = [self._at(tile, row, column) for row in rows for column in columns]
                block = [t[at] for at in places]
                return places, _sum(block, _product(block, rotations[side]))

            places, block = turned(0, 0)
            left = self._rotation(not self._is_hermitian, down)
            block = _sum(block, _product(self._adjoint(left), block))
            block[1:3] = [k.select(down == across, 0, x) for x in block[1:3]]
            for own, values in [(places, block), *[turned(1 + n, n) for n in self._sides]]:
                for at, value in zip(own, values, strict=True):
                    t[at] = value

    def _value(self, n: Value) -> Value:
        own = self._t[self._at(0, n, n)]
        if self._is_hermitian:
            return self._k.real(own)
        return (complex_functions.magnitude if own.type.kind == "c" else fn.absolute)(self._k, own)

    def _store(self) -> None:
        """Eigenvalues rise, and singular values fall."""
        k, t, first = self._k, self._t, self._k.local_id[0] - self._t.thread
        with t.each(t.columns) as n:
            t[n] = t.number(self._value(n))
        k.barrier()
        with t.each(t.rows) as n:
            own, rank = k.real(t[n]), k.register(u32)
            with k.loop(0, t.columns) as other:
                theirs = k.real(t[other])
                is_before = theirs < own if self._is_hermitian else theirs > own
                rank.value += k.cast(is_before | ((theirs == own) & (other < n)), u32)
            self._ranks[first + n] = k.select(
                (n < t.columns) & (k.word("sweeps") > 1), rank.value, n
            )
            with k.when(n < t.columns):
                t.write([], t.columns, rank.value, precision.denormalised(k, t[n], t.octaves(0)))
        k.barrier()
        before = [t.columns]
        for side, order in zip(self._sides, (t.columns, t.rows), strict=False):
            with t.each_cell(order, order) as (row, column):
                value = t[self._at(1 + side, row, column)]
                if side:  # U takes the diagonal's signs.
                    own, size = t[self._at(0, column, column)], k.real(t[column])
                    is_turned = (column < t.columns) & (size > t.negligible)
                    phase = t.times(own, t.inverse(size))
                    phase = phase if t.type.kind == "c" else k.select(own < 0, t.number(-1), 1)
                    value *= k.select(is_turned, phase, 1)
                t.write(before, order * order, row * order + self._ranks[first + column], value)
            before.append(order * order)
