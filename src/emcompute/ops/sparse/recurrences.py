"""The kernels of conjugate gradients and BiCGSTAB, which update a solver's vectors in place.

The host's cost of a launch bounds an iteration on a small system, so sums get no launch to finish
them. A kernel leaves a partial sum for each workgroup, and every workgroup of a later one adds
those up. They lie in the rows of one table, beside the solver's numbers. No kernel reads a row that
it writes.
"""

import enum
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeAlias

from ...compiler.codegen import operations as op
from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import combined_over
from ...compiler.codegen.reducers import SUM
from ...compiler.ir import Value, u32
from ...core.geometry import Shape, ceildiv
from ...core.layout import DType
from ...core.promotion import UINT
from ...errors import LimitError
from ...graph.functions import Function
from ...graph.nodes import Node
from ...graph.primitives import Routine
from ...plans.access import Access, Arguments, Pattern
from ...plans.accessors import Accessor
from ...plans.copying import aligned
from ...plans.loaders import Loader, Storer, site_at
from ...plans.planner import Operand, Planner, Signature
from ..elementwise.updates import in_place
from ..linalg import pivots

#: The elements that a thread loads at once, and the most workgroups.
_UNROLL, _MOST_GROUPS = 4, 1024


class Row(enum.IntEnum):
    """The first five have a number each, and the others partial sums."""

    #: The square of the residual's length at which it stops.
    BOUND = 0
    #: The residual's product with the preconditioned one, or with the first, before and in a step.
    RHO = enum.auto()
    LAST_RHO = enum.auto()
    #: The length of a step along the direction, which is 0 once it has stopped, and of BiCGSTAB's
    #: second step.
    ALPHA = enum.auto()
    OMEGA = enum.auto()
    #: The divisor of alpha or of omega, and the dividend of omega.
    DIVISOR = enum.auto()
    DIVIDEND = enum.auto()
    SQUARE = enum.auto()
    NEXT_RHO = enum.auto()


class Control(enum.IntEnum):
    """The words that the host looks at."""

    STEPS = 0
    MOST_STEPS = enum.auto()
    GOES_ON = enum.auto()


def table_shape(order: int) -> Shape:
    return len(Row), min(ceildiv(order, 256 * _UNROLL), _MOST_GROUPS)


#: From an element of each vector, those of the written vectors, and then the terms of some sums.
_VectorUpdate: TypeAlias = Callable[..., Sequence[Value]]


class SolverKernel(Signature):
    """The word `row` names a row that depends on the solver."""

    dtype: DType
    #: How many vectors it writes, and how many after those it only reads.
    vectors: ClassVar[tuple[int, int]]
    checked = False


class _Solver:
    def __init__(self, k: KernelBuilder, signature: SolverKernel) -> None:
        self._k, self._signature, self._sums = k, signature, 0
        self._pattern = Pattern(signature.dtype, Access.EACH)
        self._table = Storer(k, "table", self._pattern, 2, 1)
        self._type, self._zero = self._table.codec.type, k.const(0, u32)
        self._is_first = (k.workgroup() == 0) & (k.local_id[0] == 0)

    def number(self, row: Row | Value, column: Value | int = 0) -> Value:
        place = [self._zero + row, self._zero + column]
        return self._table.load(site_at(place, self._is_first))[0]

    def keep(self, row: Row, value: Value) -> None:
        self._table.store(site_at([self._zero + row, self._zero], self._is_first), [value])

    def control(self) -> tuple[list[Value], Callable[[Control, Value], None]]:
        """The control words, and a function that writes one."""
        words = Storer(self._k, "control", Pattern(UINT, Access.EACH), 1, 1)
        sites = [site_at([self._zero + each], self._is_first) for each in Control]
        return [words.load(x)[0] for x in sites], lambda n, value: words.store(sites[n], [value])

    def _over_workgroup(self, own: Sequence[Value]) -> Sequence[Value]:
        self._sums += 1
        return combined_over(self._k, self._sums, self._k.width, SUM.combine, own)

    def totals(self, *rows: Row | Value) -> Sequence[Value]:
        k = self._k
        sums = [k.register(self._type) for _ in rows]
        with k.loop(k.local_id[0], k.word("groups"), k.width) as group:
            for total, row in zip(sums, rows, strict=True):
                total.value += self.number(row, group)
        return self._over_workgroup([total.value for total in sums])

    def quotient(self, a: Value, b: Value) -> Value:
        """`a / b`, or 0 if that is not finite."""
        is_complex = a.type.kind == "c"
        found = op.DIVIDE.code_for(is_complex, 4)(self._k, a, b)
        return self._k.select(op.ISFINITE.code_for(is_complex, 1)(self._k, found), found, 0)

    def each(self, goes_on: Value | None, update: _VectorUpdate, *rows: Row | Value) -> None:
        """Apply `update` to each element, unless `goes_on` is false. `rows` get the sums."""
        k, (written, read), order = self._k, self._signature.vectors, self._k.word("order")
        storers = Storer.numbered(k, "out", [self._pattern] * written, 1, 1)
        loaders = [*storers, *Loader.numbered(k, "in", [self._pattern] * read, 1, 1)]
        sums, span = [k.register(self._type) for _ in rows], k.width * _UNROLL
        end = order if goes_on is None else k.select(goes_on, order, 0)
        with k.loop(k.workgroup() * span + k.local_id[0], end, k.word("groups") * span) as first:
            places = [first + n * k.width for n in range(_UNROLL)]
            sites = [site_at([k.smaller(at, order - 1)], at < order) for at in places]
            loaded = [[x.load(site)[0] for x in loaders] for site in sites]
            for site, given in zip(sites, loaded, strict=True):
                found = update(*given)
                for storer, value in zip(storers, found, strict=False):
                    storer.store(site, [value])
                for total, term in zip(sums, found[written:], strict=True):
                    total.value += k.select(site.is_live, term, 0)
        if rows:
            for row, whole in zip(rows, self._over_workgroup([x.value for x in sums]), strict=True):
                place = [self._zero + row, k.workgroup()]
                self._table.store(site_at(place, k.local_id[0] == 0), [whole])


class InnerProduct(SolverKernel):
    vectors = 0, 2

    def build(self, k: KernelBuilder) -> None:
        _Solver(k, self).each(None, lambda a, b: [k.conjugate(a) * b], k.word("row"))


class ResidualStep(SolverKernel):
    """It takes the residual, and the matrix's product with the direction."""

    vectors = 1, 1

    def build(self, k: KernelBuilder) -> None:
        s = _Solver(k, self)
        rho, goes_on = s.number(Row.RHO), s.control()[0][Control.GOES_ON] != 0
        alpha = k.select(goes_on, s.quotient(rho, *s.totals(Row.DIVISOR)), 0)
        s.keep(Row.ALPHA, alpha)
        s.keep(Row.LAST_RHO, rho)

        def update(r: Value, v: Value) -> list[Value]:
            return [r := r - alpha * v, k.conjugate(r) * r]

        s.each(~pivots.is_zero(k, alpha), update, Row.SQUARE)


class Stabilising(SolverKernel):
    """It takes the solution, the residual, the matrix's product with that, and the first residual.
    Half a step may have reached the solution, and omega is then 0."""

    vectors = 2, 2

    def build(self, k: KernelBuilder) -> None:
        s = _Solver(k, self)
        omega = s.quotient(*s.totals(Row.DIVIDEND, Row.DIVISOR))
        s.keep(Row.OMEGA, omega)

        def update(x: Value, half: Value, t: Value, first: Value) -> list[Value]:
            r = half - omega * t
            return [x + omega * half, r, k.conjugate(r) * r, k.conjugate(first) * r]

        s.each(~pivots.is_zero(k, s.number(Row.ALPHA)), update, Row.SQUARE, Row.NEXT_RHO)


class Turn(SolverKernel):
    """Ends a step. It takes the solution, the direction, and the preconditioned residual."""

    vectors = 2, 1

    def build(self, k: KernelBuilder) -> None:
        s = _Solver(k, self)
        alpha, (square, rho) = s.number(Row.ALPHA), s.totals(Row.SQUARE, k.word("row"))
        beta, omega = s.quotient(rho, s.number(Row.LAST_RHO)), s.number(Row.OMEGA)
        if isinstance(self, StabilisedTurn):
            beta *= s.quotient(alpha, omega)
        has_moved = ~pivots.is_zero(k, alpha)
        (steps, most, _), write = s.control()
        is_far = op.GREATER.code(k, *[k.real(x) for x in (square, s.number(Row.BOUND))])
        steps += k.cast(has_moved, u32)
        write(Control.STEPS, steps)
        can_go_on = has_moved & ~pivots.is_zero(k, beta) & (steps < most)
        write(Control.GOES_ON, k.cast(can_go_on & is_far, u32))
        s.keep(Row.RHO, rho)

        def update(x: Value, p: Value, z: Value, v: Value | None = None) -> list[Value]:
            return [x + alpha * p, z + beta * (p if v is None else p - omega * v)]

        s.each(has_moved, update)


class StabilisedTurn(Turn):
    """It takes the residual itself, and also the matrix's product with the direction."""

    vectors = 2, 2


class _SolverStage(Routine):
    """It takes the table, the control words and the kernel's vectors."""

    is_in_place = True
    name: str
    kernel: type[SolverKernel]
    row: int

    def plan(self, plan: Planner, table: Operand, *given: Operand) -> None:
        (control, *vectors), groups = given, table.shape[1]
        arguments = Arguments(order=(order := vectors[0].size), groups=groups, row=self.row)
        arguments.accessor("table", Accessor.on(table), table.shape)
        arguments.accessor("control", Accessor.on(control), control.shape)
        written = self.kernel.vectors[0]
        for name, own in (("out", vectors[:written]), ("in", vectors[written:])):
            arguments.accessors(name, [Accessor.on(aligned(plan, x)) for x in own], (order,))
        kernel = self.kernel(self.name, plan.target.workgroup_width(), table.dtype)
        plan.launch(kernel, groups, arguments, order, 8)


def _stage(name: str, kernel: type[SolverKernel], row: int, *given: Node) -> tuple[Node, ...]:
    """Its vectors are contiguous."""
    if given[-1].size * given[-1].dtype.itemsize > given[-1].target.reach:
        raise LimitError(f"{name}: a vector is over max_storage_buffer_binding_size")
    return in_place(_SolverStage(name, kernel, row), given[: 2 + kernel.vectors[0]], given[1:])


STAGE = Function("a solver's step", _stage)
