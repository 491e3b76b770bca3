"""Operations that put arrays side by side: concat, stack, roll, pad and repeat."""

import itertools
import math
from collections.abc import Callable, Sequence

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, check_rank, checked_axis, checked_shape
from ...core.promotion import HALF, UINT, check_numeric, promote
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, cast
from ...graph.primitives import Assembly, Routine, Shifted
from ...graph.schedule import evaluate_into
from ...plans.copying import copy, fill_with_item
from ...plans.planner import Operand, Planner
from ...plans.splitter import span
from .indexing import below, gather, gathered, reshape, rows_fit_a_binding

#: One kernel joins up to `_MOST_JOINED` parts, if the result is small or its rows are short.
_MOST_JOINED, _SMALL_RESULT, _SHORT_ROW_BYTES = 4, 1 << 16, 128

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


# concat


def concat(axis: int | None, *parts: Node) -> Node:
    if axis is None:
        parts, axis = tuple(reshape((-1,), True, part) for part in parts), 0
    first = parts[0].shape
    axis = checked_axis(axis, len(first), "concat")
    others = {(len(part.shape), *part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}
    if len(others) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ArgumentError(f"concat: shapes {shapes} differ in more than axis {axis}")
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1:
        check_numeric("concat", *dtypes)
    dtype = promote(*dtypes) if len(dtypes) > 1 else parts[0].dtype
    parts = tuple([cast(part, dtype) for part in parts])
    shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    return nodes.routine(Concat(axis), *parts, shape=shape, dtype=dtype)


def stack(axis: int, *parts: Node) -> Node:
    first = parts[0].shape
    if any(part.shape != first for part in parts):
        raise ArgumentError(f"stack: shapes {', '.join(str(part.shape) for part in parts)} differ")
    axis = checked_axis(axis, len(first) + 1, "stack")
    check_rank(shape := (*first[:axis], 1, *first[axis:]))
    return concat(axis, *[views.with_unit_axes(part, shape) for part in parts])


class Concat(Assembly):
    """Joins its operands along an axis."""

    axis: int

    def places(self, plan: Planner, result: Operand, *parts: Node) -> list[Operand] | None:
        given = [part.memory for part in parts if part.size]
        if all(given) and _is_joined(plan, result, self.axis, given):  # type: ignore[arg-type]
            return None
        ends = itertools.accumulate([part.shape[self.axis] for part in parts], initial=0)
        return [result.narrow(self.axis, *span) for span in itertools.pairwise(ends)]

    def plan(self, plan: Planner, result: Operand, *given: Operand) -> None:
        """As one kernel, which picks each element from its part."""
        parts = [part for part in given if part.size]
        counts = [part.shape[self.axis] for part in parts]
        places = zip(parts, itertools.accumulate(counts, initial=0), counts, strict=False)
        strides = tuple(int(each == self.axis) for each in range(len(result.shape)))
        position, joined = nodes.counter(plan.target, result.shape, strides, UINT), None
        for part, start, count in places:
            local = position - start
            row = apply(op.MINIMUM, local, count - 1)
            values = gathered(part, self.axis, len(result.shape), row)
            joined = values if joined is None else nodes.where(below(local, count), values, joined)
        assert joined is not None
        evaluate_into(plan, joined, result, "concat")


def _is_joined(plan: Planner, result: Operand, axis: int, parts: Sequence[Operand]) -> bool:
    if not (
        1 < len(parts) <= min(_MOST_JOINED, plan.target.most_buffers - 1)
        and result.dtype.kind in "biufc"
        and all(part.layout.is_aligned for part in parts)
        and all(span(part.region, part.shape) <= plan.target.reach for part in parts)
    ):
        return False
    row_bytes = min(math.prod(part.shape[axis:]) for part in parts) * result.dtype.itemsize
    has_short_rows = row_bytes < _SHORT_ROW_BYTES and math.prod(result.shape[:axis]) > 1
    whole_row = math.prod(result.shape[axis:]) * result.dtype.itemsize
    return result.size <= _SMALL_RESULT or (has_short_rows and whole_row < 4 * _SHORT_ROW_BYTES)


# roll

#: A position before the shift wraps around to a large number.
_ROLLED_ROW = op.Operation(
    "roll", None, lambda k, at, shift, n: k.smaller(at - shift, at - shift + n)
)


@composite
def rolled(shift: int, axis: int, x: Node) -> Node:
    """By less than the axis's length. The kernel that uses the result reads `x` itself, unless its
    elements have to be moved as bits or in several parts."""
    length = x.shape[axis]
    is_plain = x.dtype.kind in "biufc" and x.dtype != HALF and x.size > 0
    is_aligned = x.memory is None or x.memory.layout.is_aligned
    if not (is_plain and is_aligned and length < 1 << 31 and rows_fit_a_binding(x, axis)):
        spans = (length - shift, length), (0, length - shift)
        return concat(axis, *[views.narrowed(x, axis, *span) for span in spans])
    counts = [nodes.count(x.target, each, UINT) for each in (shift, length)]
    row = nodes.raw(_ROLLED_ROW, UINT, cast(nodes.position(x, axis), UINT), *counts)
    return Node(x.target, Shifted(axis), x.dtype, x.shape, row, x)


# pad


def pad(widths: Sequence[Shape], mode: str, item: bytes, x: Node) -> Node:
    """`item` is the bytes of the constant."""
    if mode == "constant":
        shape = tuple(n + sum(both) for n, both in zip(x.shape, widths, strict=True))
        return nodes.routine(Surround(widths, item), x, shape=shape, dtype=x.dtype)
    for axis, (length, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if not before + after:
            continue
        if not length:
            raise ArgumentError(f"pad: axis {axis} of shape {x.shape} has no values to repeat")
        shape = (*x.shape[:axis], before + length + after, *x.shape[axis + 1 :])
        extend = Extend(axis, before, mode if length > 1 else "edge")
        x = nodes.routine(extend, x, shape=shape, dtype=x.dtype)
    return x


def zero_padded(widths: Sequence[Shape], x: Node) -> Node:
    return pad(widths, "constant", bytes(x.dtype.itemsize), x)


class Surround(Assembly):
    """Pads with a constant."""

    widths: Sequence[Shape]
    item: bytes

    def places(self, plan: Planner, result: Operand, *parts: Node) -> list[Operand]:
        (source,), inside = parts, result
        for axis, (length, (before, _)) in enumerate(zip(source.shape, self.widths, strict=True)):
            inside = inside.narrow(axis, before, before + length)
        if inside.shape != result.shape:
            fill_with_item(plan, result, self.item)
        return [inside]


def _mirrored(position: Node, period: int, turn: int) -> Node:
    phase = position % period
    return apply(op.MINIMUM, phase, turn - phase)


#: For each mode: the row that fills a position, which may lie outside an axis of `n` rows.
_PADDED_ROWS: dict[str, Callable[[Node, int], Node]] = {
    "edge": lambda at, n: apply(op.MINIMUM, apply(op.MAXIMUM, at, 0), n - 1),
    "reflect": lambda at, n: _mirrored(at, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda at, n: _mirrored(at, 2 * n, 2 * n - 1),
    "wrap": lambda at, n: at % n,
}


class Extend(Routine):
    """Pads one axis with its own elements."""

    can_wait = True
    axis: int
    before: int
    mode: str

    def rows(self, position: Node, length: int) -> Node:
        """Those of the operand that some positions of the result repeat."""
        return cast(_PADDED_ROWS[self.mode](position - self.before, length), UINT)

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        shape = (result.shape[self.axis], *[1] * (len(result.shape) - self.axis))
        position = nodes.counter(plan.target, shape, (1, *[0] * (len(shape) - 1)))
        row = self.rows(position, source.shape[self.axis])
        gather(plan, "pad", result, source, self.axis, row, len(source.shape) - self.axis - 1)


# repeat


class Repeat(Routine):
    """Repeats each axis as a whole `outer` times, and each position along it `inner` times."""

    can_wait = True
    outer: Shape
    inner: Shape

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        axes = zip(self.outer, source.shape, self.inner, strict=True)
        shape = tuple([n for each in axes for n in each])
        strides = tuple([n for stride in source.strides for n in (0, stride, 0)])
        copy(plan, result.as_shape(shape), source.derive(shape, strides))


def repeated(outer: Shape, inner: Shape, x: Node) -> Node:
    shape = checked_shape([a * n * b for a, n, b in zip(outer, x.shape, inner, strict=True)])
    return nodes.routine(Repeat(outer, inner), x, shape=shape, dtype=x.dtype)
