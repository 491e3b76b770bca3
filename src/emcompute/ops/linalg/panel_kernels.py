"""The kernels for one panel of a large matrix. A thread keeps a line of the panel in registers.

Each step divides the line's first element by a pivot, subtracts that multiple of the pivot's line,
and moves the rest one place forward. So no index into the registers depends on the step. Workgroup
memory has the pivots' lines, each from its pivot on.
"""

from ...compiler.codegen import operations as op
from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import assign, values
from ...compiler.ir import Register, Value, atomic, bool_, u32
from ...core.promotion import UINT
from ...plans import faults
from ...plans.access import Access, Pattern
from ...plans.batched import BatchInput, BatchReader
from ...plans.loaders import Storer, site_at
from ...plans.plan import Explainer
from ...plans.planner import Signature
from . import pivots


class PanelKernel(Signature):
    lines: BatchInput
    #: What else it reads.
    other: BatchInput | None
    batch_rank: int
    #: The most elements of a line. The word `order` has their count, and `length` that of lines.
    size: int
    checked = False


class _Panel:
    """One workgroup's view. A matrix has `chunks` workgroups."""

    def __init__(self, k: KernelBuilder, signature: PanelKernel) -> None:
        self._k, self.size, self._rank = k, signature.size, signature.batch_rank + 2
        self.dtype = signature.lines.formula.results[0]
        self._lines = BatchReader(k, "lines", signature.lines, self._rank)
        self._other = signature.other and BatchReader(k, "other", signature.other, self._rank)
        self.type, self.order = k.codec(self.dtype).type, k.word("order")
        lengths = [*k.words("batch", signature.batch_rank), k.word("chunks")]
        number, count = k.workgroup(), k.word("count")
        *self._place, self.chunk = coordinates(k.smaller(number, count - 1), lengths[1:])
        self.is_live, self.thread = number < count, k.local_id[0]
        self._pivots = k.shared("pivots", self.type, self.size * self.size)

    def load(self, number: Value) -> list[Register]:
        places = [self._k.smaller(self.order - 1, n) for n in range(self.size)]
        loaded = self._lines([site_at([*self._place, number, n], self.is_live) for n in places])
        return [self._k.register(self.type, value) for value in loaded]

    def other(self, *cells: tuple[Value, Value]) -> list[Value]:
        assert self._other is not None
        return list(self._other([site_at([*self._place, *cell], self.is_live) for cell in cells]))

    def storer(self, name: str, pattern: Pattern | None = None) -> Storer:
        return Storer(self._k, name, pattern or Pattern(self.dtype, Access.EACH), self._rank, 1)

    def store(self, to: Storer, row: Value, column: Value, value: Value, is_live: Value) -> None:
        to.store(site_at([*self._place, row, column], self.is_live & is_live), [value])

    def __getitem__(self, at: tuple[Value, Value | int]) -> Value:
        return self._pivots[at[0] * self.size + at[1]]

    def __setitem__(self, at: tuple[Value, Value | int], value: Value) -> None:
        self._pivots[at[0] * self.size + at[1]] = value

    def advance(self, line: list[Register], step: Value, factor: Value) -> None:
        rest = [self._k.fma(-factor, self[step, n], x) for n, x in enumerate(values(line)) if n]
        assign(line[:-1], rest)


class PanelSubstitution(PanelKernel):
    """Solves with the lower triangle of `other`. Each line is a right-hand side."""

    #: Whether a zero on the diagonal is a fault.
    reports: bool

    @property
    def explain(self) -> Explainer | None:
        return pivots.explainer(self.name, "singular") if self.reports else None

    def build(self, k: KernelBuilder) -> None:
        p = _Panel(k, self)
        out, number, last = p.storer("out"), p.chunk * self.width + p.thread, p.order - 1
        line = p.load(k.smaller(number, k.word("length") - 1))
        unroll = min(max(self.size * self.size // self.width, 1), 16)
        with k.loop(p.thread, self.size * self.size, self.width * unroll) as first:
            cells = [
                coordinates(first + n * self.width, [k.const(self.size, u32)])
                for n in range(unroll)
            ]
            found = p.other(*[(k.smaller(a + b, last), k.smaller(a, last)) for a, b in cells])
            for (step, n), value in zip(cells, found, strict=True):
                p[step, n] = k.select((n == 0) & (k.word("is_unit") != 0), 1, value)
        k.barrier()
        with k.when(number < k.word("length")), k.loop(0, p.order) as step:
            factor = pivots.divided(k, line[0].value, p[step, 0])
            p.store(out, number, step, factor, p.is_live)
            p.advance(line, step, factor)
        if self.reports:
            faults.flag(k, pivots.is_zero(k, p[k.smaller(p.thread, last), 0]))


class CholeskyPanel(PanelKernel):
    """The first threads of every workgroup factor the square at the top. Each has a row."""

    @property
    def explain(self) -> Explainer:
        return pivots.explainer(self.name, "not positive definite")

    def build(self, k: KernelBuilder) -> None:
        p = _Panel(k, self)
        is_top, out = p.thread < p.order, p.storer("out")
        row = k.select(is_top, p.thread, p.chunk * (self.width - p.order) + p.thread)
        is_stored = (row < k.word("length")) & (~is_top | (p.chunk == 0))
        line = p.load(k.smaller(row, k.word("length") - 1))
        with k.loop(0, p.order) as step:
            with k.when(is_top & (row >= step)):
                p[step, row - step] = k.conjugate(line[0].value)
            k.barrier()
            first, pivot = line[0].value, k.real(p[step, 0])
            p.advance(line, step, pivots.divided_by_real(k, first, pivot))
            root = op.SQRT.code(k, pivot)
            value = k.select(
                row == step, pivots.like(k, root, first), pivots.divided_by_real(k, first, root)
            )
            p.store(out, row, step, value, is_stored & (row >= step))
        faults.flag(k, pivots.is_not_positive(k, p[k.smaller(p.thread, p.order - 1), 0]))


class PivotSearch(PanelKernel):
    """LU with partial pivoting of each chunk of the rows that `other` names. `out` gets the names
    of the pivots' rows, in order.

    If there is one chunk, `square` gets U of those rows. `out` then goes on with the names of
    the rows at the top, and with where each of them goes: to its step if it has a pivot, and
    otherwise to a place that such a row left.
    """

    def build(self, k: KernelBuilder) -> None:
        p, zero = _Panel(k, self), k.const(0, u32)
        out = p.storer("out", Pattern(UINT, Access.EACH))
        square, number = p.storer("square"), p.chunk * self.width + p.thread
        keys, chosen = k.shared("keys", atomic(u32), self.size), k.shared("chosen", u32, self.size)
        (name,) = p.other((k.smaller(number, k.word("length") - 1), zero))
        line, waits = p.load(name), k.register(bool_, number < k.word("length"))
        with k.when(p.thread < self.size):
            keys[p.thread] = 0
        k.barrier()
        with k.loop(0, p.order) as step:
            with k.when(waits.value):
                k.atomic("max", keys, step, pivots.key(k, p.dtype, line[0].value, p.thread))
            k.barrier()
            with k.when(waits.value & (p.thread == pivots.row_of(keys[step]))):
                waits.value, chosen[step] = k.const(False, bool_), name
                p.store(out, p.chunk * p.order + step, zero, name, p.is_live)
                for n, value in enumerate(values(line)):
                    p[step, n] = value
            k.barrier()
            with k.when(waits.value):
                p.advance(line, step, pivots.divided(k, line[0].value, p[step, 0]))
        is_last = k.word("chunks") == 1
        with k.when(is_last), k.loop(p.thread, self.size**2, self.width) as cell:
            step, later = coordinates(cell, [k.const(self.size, u32)])
            p.store(square, step, step + later, p[step, later], step + later < p.order)
        with k.when(is_last & (p.thread < p.order)):
            place = k.register(u32, p.thread)
            with k.loop(0, p.order), k.when(place.value < p.order):
                place.value = chosen[place.value]
            with k.loop(0, p.order) as step:
                place.value = k.select(chosen[step] == p.thread, step, place.value)
            p.store(out, p.order + p.thread, zero, p.thread, p.is_live)
            p.store(out, 2 * p.order + p.thread, zero, place.value, p.is_live)
