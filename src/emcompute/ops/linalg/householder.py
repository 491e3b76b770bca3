"""QR of small matrices by Householder reflections, and the step that turns the Q of a tall panel
into one block reflector."""

from contextlib import AbstractContextManager

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.maths import precision
from ...compiler.ir import Value
from ...core.geometry import Shape, ceildiv, power_of_two, power_of_two_within
from ...core.layout import DType
from .teams import Team, TeamKernel, TeamRoutine

#: A thread takes about this many rows of its column.
_ROWS = 8


class SmallQR(TeamRoutine):
    """Its results are R and Q. `mode` is NumPy's, but R always has the rows of a reduced one."""

    mode: str
    cost = 8

    def _q_columns(self, rows: int, columns: int) -> int:
        return {"r": 0, "reduced": min(rows, columns), "complete": rows}[self.mode]

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        return [(min(rows, columns), columns), (rows, self._q_columns(rows, columns))]

    def uniforms(self, rows: int, columns: int) -> dict[str, int]:
        wanted = self._q_columns(rows, columns)
        return {"q_columns": wanted, "pitch": max(columns, wanted)}

    def needs(self, rows: int, columns: int, width: int) -> tuple[int, int]:
        pitch = self.uniforms(rows, columns)["pitch"]
        groups = min(power_of_two(ceildiv(rows, _ROWS)), power_of_two_within(width // pitch or 1))
        return groups * pitch, (rows + groups + 3) * pitch

    def kernel(self, width: int, dtype: DType, capacity: int) -> TeamKernel:
        return _QRKernel(self.name, width, dtype, capacity)


class _QRKernel(TeamKernel):
    def build(self, k: KernelBuilder) -> None:
        _QRWriter(k, Team(k, self)).build()


class _QRWriter:
    """A thread keeps to one column, and to every `groups`-th row of it. Below the matrix lie rows
    for the threads' partial sums, a copy of the step's own row, and each reflection's two factors.
    A reflection is `1 - tau v vᴴ`, where `v` is 1 and then `scale` times the column below."""

    def __init__(self, k: KernelBuilder, team: Team) -> None:
        self._k, self._t, self._pitch = k, team, k.word("pitch")
        self._group, self._column = coordinates(team.thread, [self._pitch])
        self._groups = team.size / self._pitch
        self._steps = k.smaller(team.rows, team.columns)
        self._top, self._scale, self._tau = (team.rows + self._groups + n for n in range(3))

    def _at(self, row: Value, column: Value | None = None) -> Value:
        return row * self._pitch + (self._column if column is None else column)

    def _own_rows(self, is_wanted: Value) -> AbstractContextManager[Value]:
        k, t = self._k, self._t
        return k.loop(self._group, k.select(t.is_live & is_wanted, t.rows, 0), self._groups)

    def build(self) -> None:
        k, t, column = self._k, self._t, self._column
        exists, q_columns = column < t.columns, k.word("q_columns")
        with self._own_rows(exists) as row:
            t[self._at(row)] = value = t.read(row, column)
            t.note_size(column, value)
        k.barrier()
        with self._own_rows(exists) as row:
            t[self._at(row)] = t.times(t[self._at(row)], t.factor(column))
        with k.loop(0, self._steps) as step:
            self._reduce(step, exists)
        r_size = self._steps * t.columns
        with self._own_rows(k.const(True, exists.type)) as row:
            with k.when(exists & (row < self._steps)):
                value = precision.denormalised(k, t[self._at(row)], t.octaves(column))
                t.write([], r_size, row * t.columns + column, k.select(row > column, 0, value))
            with k.when((row <= column) | (column >= self._steps)):
                t[self._at(row)] = k.select(row == column, t.number(1), 0)
        with k.loop(0, k.select(q_columns > 0, self._steps, 0)) as turn:
            self._expand(self._steps - 1 - turn, column < q_columns)
        with self._own_rows(column < q_columns) as row:
            t.write([r_size], t.rows * q_columns, row * q_columns + column, t[self._at(row)])

    def _products(self, step: Value, is_wanted: Value) -> None:
        """Share each column's product with the step's, below the step's row."""
        k, t, total = self._k, self._t, self._k.register(self._t.type)
        k.barrier()
        with self._own_rows(is_wanted) as row:
            own = t[self._at(row)]
            total.value += k.select(row > step, k.conjugate(t[self._at(row, step)]) * own, 0)
            with k.when(row == step):
                t[self._at(self._top)] = own
        with k.when(t.is_live):
            t[self._at(t.rows + self._group)] = total.value
        k.barrier()

    def _product(self, column: Value) -> Value:
        total = self._k.register(self._t.type)
        with self._k.loop(0, self._groups) as group:
            total.value += self._t[self._at(self._t.rows + group, column)]
        return total.value

    def _reflect(self, step: Value, scale: Value, tau: Value, is_wanted: Value) -> None:
        k, t = self._k, self._t
        change = tau * (t[self._at(self._top)] + k.conjugate(scale) * self._product(self._column))
        with self._own_rows(is_wanted & (self._column > step)) as row, k.when(row >= step):
            part = k.select(row == step, t.number(1), scale * t[self._at(row, step)])
            t[self._at(row)] = t[self._at(row)] - part * change

    def _reduce(self, step: Value, exists: Value) -> None:
        """As in LAPACK, R's diagonal is real, and a column that is in shape is left alone."""
        k, t = self._k, self._t
        self._products(step, exists & (self._column >= step))
        with k.when(t.is_live):
            first, below = t[self._at(self._top, step)], k.real(self._product(step))
            is_done = below + t.square(first - t.number(k.real(first))) < t.negligible
            size = t.root(below + t.square(first))
            last = k.select(is_done, k.real(first), k.select(k.real(first) < 0, size, -size))
            scale = k.select(is_done, 0, t.inverse(first - t.number(last)))
            tau = k.select(is_done, 0, t.times(t.number(last) - first, t.inverse(last)))
            self._reflect(step, scale, k.conjugate(tau), exists)
            with k.when((self._column == step) & (self._group == step % self._groups)):
                t[self._at(step)], t[self._at(self._scale)] = t.number(last), scale
                t[self._at(self._tau)] = tau

    def _expand(self, step: Value, exists: Value) -> None:
        """Apply a reflection to the later columns of Q, and then make its own."""
        k, t = self._k, self._t
        self._products(step, exists & (self._column > step))
        scale, tau = (k.register(t.type) for _ in range(2))
        with k.when(t.is_live):
            scale.value, tau.value = (t[self._at(at, step)] for at in (self._scale, self._tau))
            self._reflect(step, scale.value, tau.value, exists)
        k.barrier()
        with self._own_rows(self._column == step) as row, k.when(row >= step):
            below = -(tau.value * scale.value * t[self._at(row)])
            t[self._at(row)] = k.select(row == step, t.number(1) - tau.value, below)


class BlockReflector(TeamRoutine):
    """From the top square of a matrix with orthonormal columns: the inverse of `top - diag(signs)`,
    and the signs, which are chosen one by one to keep each pivot's size above 1. They are those of
    Householder's method (Ballard and others, "Reconstructing Householder vectors", 2014)."""

    cost = 4

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        return [(rows, rows), (rows,)]

    def needs(self, rows: int, columns: int, width: int) -> tuple[int, int]:
        return min(power_of_two(rows * rows), width), (rows + 3) * rows

    def kernel(self, width: int, dtype: DType, capacity: int) -> TeamKernel:
        return _ReflectorKernel(self.name, width, dtype, capacity)


class _ReflectorKernel(TeamKernel):
    def build(self, k: KernelBuilder) -> None:
        """Gauss-Jordan elimination in place."""
        t = Team(k, self)
        order, size = t.rows, t.rows * t.rows
        across, down = size, size + order
        with t.each_cell(order, order) as (row, column):
            t[row * order + column] = t.read(row, column)
        with k.loop(0, order) as step:
            k.barrier()
            with t.each(order) as n:
                t[across + n], t[down + n] = t[step * order + n], t[n * order + step]
            k.barrier()
            with t.each_cell(order, order) as (row, column):
                sign = k.select(k.real(t[across + step]) < 0, t.number(1), t.number(-1))
                above = k.select(column == step, t.number(1), t[across + column])
                above *= t.inverse(t[across + step] - sign)
                own = k.select(column == step, 0, t[row * order + column])
                t[row * order + column] = k.select(row == step, above, own - t[down + row] * above)
                with k.when((row == step) & (column == step)):
                    t.write([size], order, step, sign)
        with t.each(size) as n:
            t.write([], size, n, t[n])
