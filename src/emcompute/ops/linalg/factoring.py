"""Solutions, determinants and Cholesky factors, as nodes of a graph.

Matrices that fit a workgroup take one launch. Larger ones are left to `blocked`.
"""

import math
from collections.abc import Callable
from operator import methodcaller
from typing import ClassVar

from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import precision
from ...compiler.codegen.operations import Operation
from ...core.geometry import Shape, round_up
from ...core.layout import DType, is_wide
from ...core.promotion import BOOL, DOUBLE, INT, UINT, accumulator, check_numeric, promote
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, cast, conjugate, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate, evaluate_into
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..elementwise.copies import materialized
from ..index import indexing
from ..matmul.products import matmul, transposed
from ..matmul.share import PACK
from ..reduce import reductions
from ..reduce.reductions import Axes, mean_dtype
from .blocked import Exchange, Panels, turned
from .elimination import Eliminator, largest_order
from .elimination_kernel import Goal
from .pivots import LinAlgError

#: The size of a balanced row. It is above 1 so that the row's smallest elements do not vanish.
_BALANCED = 2.0**20
_INVERSE_SIZE = Operation("balance", None, precision.inverse_size)
_MANTISSA = Operation("slogdet", None, lambda k, x: precision.normalised(k, x)[0])
_EXPONENT = Operation("slogdet", None, lambda k, x: precision.normalised(k, x)[1])


def float_dtype(name: str, *dtypes: DType) -> DType:
    check_numeric(name, *dtypes)
    return promote(*[mean_dtype(name, dtype, None) for dtype in dtypes])


def check_square(name: str, shape: Shape) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise LinAlgError(f"{name}: shape {shape} is not that of square matrices")


def _working_dtype(a: Node, dtype: DType, pivots: bool) -> DType:
    """NumPy works in 64 bits, which makes up for pivots chosen among rows of unequal size. For a
    large matrix, emulating 64 bits would take too long, so its rows are balanced instead."""
    is_worth_it = _is_small(a, dtype) or (pivots and a.target.dialect.has_float64)
    return promote(dtype, DOUBLE) if is_worth_it else accumulator(dtype)


def _is_small(a: Node, dtype: DType) -> bool:
    return a.shape[-1] <= largest_order(a.target, promote(dtype, DOUBLE))


def _balancing(plan: Planner, a: Node) -> Node:
    """A column of the powers of two that scale all rows to the same size. Only among such rows is
    a column's largest element a good pivot, and their sums do not overflow."""
    parts = [nodes.real(a), nodes.imag(a)] if a.dtype.kind == "c" else [a]
    sizes = apply(op.MAXIMUM, apply(op.ABS, parts[0]), apply(op.ABS, parts[-1]))
    largest = reductions.largest(sizes, Axes.of("balance", sizes, -1, True))
    return materialized(plan, nodes.raw(_INVERSE_SIZE, largest.dtype, largest / _BALANCED))


class Factorization(Routine):
    """The base of the routines that factor square matrices."""

    name: str

    #: `factor(self, plan, result, *matrices)`, which gets nodes in the dtype that it works in.
    factor: ClassVar[Callable[..., None]]
    pivots: ClassVar[bool] = True

    @composite
    def of(self, shape: Shape, *matrices: Node) -> Node:
        dtype = float_dtype(self.name, *[each.dtype for each in matrices])
        is_small = _is_small(matrices[0], dtype)
        stored = dtype if is_small else _working_dtype(matrices[0], dtype, self.pivots)
        return cast(nodes.routine(self, *matrices, shape=shape, dtype=stored), dtype)

    def plan(self, plan: Planner, result: Operand, *given: Operand) -> None:
        matrices = [leaf(plan.target, each) for each in given]
        wide = _working_dtype(matrices[0], result.dtype, self.pivots)
        self.factor(plan, result, *[cast(each, wide) for each in matrices])


def _identity(target: Target, order: int, dtype: DType) -> Node:
    row, column = (nodes.counter(target, (order, order), steps) for steps in ((1, 0), (0, 1)))
    return cast(apply(op.EQUAL, row, column), dtype)


def solve(a: Node, b: Node, method: "Solve | None" = None) -> Node:
    """As in the standard, `b` is a vector only if it has one axis."""
    method = method or Solve("solve")
    check_square(name := method.name, a.shape)
    rows = b.shape if len(b.shape) == 1 else b.shape[-2:-1]
    if rows != a.shape[-1:]:
        raise ArgumentError(f"{name}: matrices of shape {a.shape} do not suit shape {b.shape}")
    if len(b.shape) == 1:
        found = solve(a, views.with_unit_axes(b, (*b.shape, 1)), method)
        return views.with_unit_axes(found, found.shape[:-1])
    shape = (*nodes.broadcast_shape(name, [a.shape[:-2], b.shape[:-2]]), *b.shape[-2:])
    return method.of(shape, a, b)


def solve_triangular(turns: int, is_lower: bool, is_unit: bool, a: Node, b: Node) -> Node:
    """`turns` is 1 for the transpose, and 2 for its conjugate."""
    check_square("solve_triangular", a.shape)
    a = transposed(a) if turns else a
    a, is_lower = conjugate(a) if turns == 2 else a, is_lower != bool(turns)
    row, column = (nodes.position(a, axis) for axis in (-2, -1))
    a = cast(a, float_dtype("solve_triangular", a.dtype, b.dtype))
    a = nodes.where(apply(op.EQUAL, row, column), 1, a) if is_unit else a
    a = nodes.where(row < column if is_lower else row > column, 0, a)
    return solve(a, b, Substitution("solve_triangular", is_lower))


def inverse(name: str, a: Node) -> Node:
    check_square(name, a.shape)
    return Solve(name).of(a.shape, a)


class Solve(Factorization):
    """Solves A X = B. Without `b`, it gives the inverse."""

    def factor(self, plan: Planner, result: Operand, a: Node, b: Node | None = None) -> None:
        is_inverse = b is None
        b = _identity(plan.target, a.shape[-1], a.dtype) if b is None else b
        if not is_wide(a.dtype):
            factors = _balancing(plan, a)
            a, b = (nodes.each_part(lambda part: part * factors, each) for each in (a, b))
        if is_inverse or is_wide(a.dtype):
            self._eliminate(plan, result, a, b)
            return
        # In 32 bits, no choice of pivots suits every scaling of the unknowns. One step of iterative
        # refinement makes up for a poor one (Skeel, 1980).
        first, second = (plan.new(result.shape, a.dtype) for _ in range(2))
        x, change = leaf(plan.target, first), leaf(plan.target, second)
        self._eliminate(plan, first, a, b)
        self._eliminate(plan, second, a, materialized(plan, b - matmul(a, x)))
        evaluate_into(plan, nodes.where(apply(op.ISFINITE, change), x + change, x), result)

    def _eliminate(self, plan: Planner, result: Operand, a: Node, b: Node) -> None:
        name, target, order = self.name, plan.target, a.shape[-1]
        if order <= largest_order(target, a.dtype):
            Eliminator(plan, name, pivots=True).run(Goal.SOLUTION, result, a, b)
            return
        end = order + b.shape[-1]
        # With rows of whole packs, matmul copies nothing.
        both = plan.new((*result.shape[:-1], round_up(end, PACK)), a.dtype)
        evaluate_into(plan, a, both.narrow(-1, 0, order))
        evaluate_into(plan, b, both.narrow(-1, order, end))

        squares, _ = Panels(plan, name).lu(both, end)
        a, b = (leaf(target, both.narrow(-1, *span)) for span in ((0, order), (order, end)))
        Panels(plan, name).solve_upper(result, a, b, squares)


class Substitution(Solve):
    """Solves with triangular matrices. A lower one is an upper one with both axes reversed."""

    pivots = False
    is_lower: bool

    def factor(self, plan: Planner, result: Operand, a: Node, b: Node | None = None) -> None:
        assert b is not None
        if self.is_lower:
            back = slice(None, None, -1)
            result, a = result.index((..., back, slice(None))), views.indexed(a, (..., back, back))
            b = views.indexed(b, (..., back, slice(None)))
        if a.shape[-1] <= largest_order(plan.target, a.dtype):
            Eliminator(plan, self.name, pivots=False).run(Goal.SOLUTION, result, a, b)
        else:
            Panels(plan, self.name).solve_upper(result, a, b)


class Determinant(Factorization):
    """The determinant of matrices that fit a workgroup."""

    def factor(self, plan: Planner, result: Operand, matrix: Node) -> None:
        eliminator = Eliminator(plan, self.name, pivots=True)
        eliminator.run(Goal.DETERMINANT, result.index((..., None, None)), matrix)


def determinant(a: Node) -> Node:
    check_square("det", a.shape)
    dtype = float_dtype("det", a.dtype)
    if a.shape[-1] and _is_small(a, dtype):
        return Determinant("det").of(a.shape[:-2], a)
    both = log_determinant("det", cast(a, _working_dtype(a, dtype, True)))
    sign, logarithm = (views.view(both, methodcaller("index", n)) for n in (0, 1))
    size = apply(op.EXP, nodes.real(logarithm))
    found = nodes.each_part(lambda x: nodes.where(apply(op.EQUAL, x, 0), 0, x * size), sign)
    return cast(found, dtype)


class LogDeterminant(Factorization):
    """The signs of determinants and the logarithms of their magnitudes, along a first axis."""

    def factor(self, plan: Planner, result: Operand, matrix: Node) -> None:
        name, target, rank = self.name, plan.target, len(result.shape)
        if matrix.shape[-1] and _is_small(matrix, matrix.dtype):
            pairs = result.permute((*range(1, rank), 0)).index((..., None, slice(None)))
            Eliminator(plan, name, pivots=True).run(Goal.LOG_DETERMINANT, pairs, matrix)
            return
        shifts: Node | int = 0
        if matrix.size and not is_wide(matrix.dtype):
            factors = _balancing(plan, matrix)
            matrix = nodes.each_part(lambda part: part * factors, matrix)
            shifts = nodes.raw(_EXPONENT, INT, views.with_unit_axes(factors, factors.shape[:-1]))
        squares, exchanges = Panels(plan, name).lu(evaluate(plan, [matrix])[0], matrix.shape[-1])
        is_odd = nodes.as_node(target, name, False, BOOL)
        for exchange in exchanges:
            is_odd = materialized(plan, apply(op.XOR, is_odd, _is_odd(name, exchange)))
        column = nodes.counter(target, (matrix.shape[-1], 1), (1, 0), UINT) % squares.shape[-1]
        column = views.with_unit_axes(column, (1,) * (rank - 1) + column.shape)
        pivots = views.indexed(indexing.take_along_axis(-1, False, squares, column), (..., 0))
        over, sizes = Axes.of(name, pivots, -1, False), apply(op.ABS, pivots)
        sign = reductions.product(apply(op.SIGN, pivots), over)
        sign = nodes.where(is_odd, apply(op.NEGATIVE, sign), sign)
        evaluate_into(plan, cast(apply(op.SIGN, sign), result.dtype), result.index(0))
        # The exponents cancel against those of the balancing, so they are added up exactly.
        octaves = reductions.total(nodes.raw(_EXPONENT, INT, sizes) - shifts, over, INT)
        rest = reductions.total(apply(op.LOG, nodes.raw(_MANTISSA, sizes.dtype, sizes)), over)
        logarithm = rest + cast(octaves, rest.dtype) * math.log(2)
        evaluate_into(plan, cast(logarithm, result.dtype), result.index(1))


def log_determinant(name: str, a: Node) -> Node:
    """The signs, and after them along a first axis the logarithms of the magnitudes."""
    check_square(name, a.shape)
    return LogDeterminant(name).of((2, *a.shape[:-2]), a)


def _is_odd(name: str, exchange: Exchange) -> Node:
    """Whether an odd count of pairs of rows pass each other: two that come to the top, two that
    leave it, or one of each."""
    chosen, places = exchange.parts(0, 1), exchange.parts(2, 3)
    count = chosen.shape[-2]
    mine, theirs = (nodes.counter(chosen.target, (count, count), s, UINT) for s in ((1, 0), (0, 1)))
    others, their_places = (transposed(each) for each in (chosen, places))
    leaves, is_before = their_places >= count, mine < theirs
    kinds = is_before & (chosen > others), is_before & leaves & (places > their_places)
    passed = sum([cast(each, UINT) for each in kinds], cast(leaves & (chosen > theirs), UINT))
    return (reductions.total(passed, Axes.of(name, passed, (-2, -1), False), UINT) & 1) > 0


class Cholesky(Factorization):
    """The lower Cholesky factor, or with `is_upper` the upper one."""

    pivots = False
    is_upper: bool

    def factor(self, plan: Planner, result: Operand, matrix: Node) -> None:
        if matrix.shape[-1] <= largest_order(plan.target, matrix.dtype):
            upper = result if self.is_upper else turned(result)
            matrix = matrix if self.is_upper else transposed(matrix)
            Eliminator(plan, self.name, pivots=False).run(Goal.CHOLESKY, upper, matrix)
        elif self.is_upper:
            Panels(plan, self.name).cholesky(turned(result), transposed(matrix))
        else:
            Panels(plan, self.name).cholesky(result, matrix)


def cholesky(is_upper: bool, a: Node) -> Node:
    """Only the triangle that `is_upper` names is read."""
    check_square("cholesky", a.shape)
    return Cholesky("cholesky", is_upper).of(a.shape, a)
