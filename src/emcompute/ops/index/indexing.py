"""Operations that choose elements by position: the gathers, and reshape."""

import math
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.codegen.bits import words_of
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Builder, Value
from ...core.geometry import Region, Shape, check_rank, checked_axis
from ...core.layout import resolved_shape
from ...core.promotion import BOOL, INT, UINT
from ...errors import ArgumentError, BoundsError, LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, leaf, raw
from ...graph.primitives import Check, Copy, Gather, Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import clone, in_units
from ...plans.elementwise import LEAST_TILED
from ...plans.faults import FaultMessage
from ...plans.planner import Operand, Planner
from ...plans.splitter import fitting_tile, span, tiles


def copied(x: Node) -> Node:
    return nodes.routine(Copy(), x, shape=x.shape, dtype=x.dtype)


def reshape(shape: Shape, may_copy: bool, x: Node) -> Node:
    wanted = resolved_shape(x.shape, shape)
    if found := views.viewed(x, lambda operand: operand.reshaped(wanted)):
        return found
    if not may_copy:
        raise ArgumentError(f"reshape: this view cannot become {wanted} without a copy")
    return views.view(copied(x), lambda operand: operand.as_shape(wanted))


def _position(is_signed: bool) -> Operation:
    """The operation that turns an index into a row, counting a negative one from the end. An index
    that is out of range gives a row of at least the length."""

    def code(k: Builder, index: Value, length: Value) -> Value:
        low, *rest = words_of(k, index)
        if not rest:
            return k.select(index < 0, low + length, low) if is_signed else low
        (high,) = rest
        row = k.select(high == 0, low, 0xFFFFFFFF)
        from_end = (high == 0xFFFFFFFF) & (low + length < low)
        return k.select(from_end, low + length, row) if is_signed else row

    return Operation("take", None, code)


_POSITIONS = {"i": _position(True), "u": _position(False)}


def checked_rows(name: str | None, index: Node, length: int, counts_back: bool = True) -> Node:
    """Indices as uint32 rows. Given an operation's name, one out of range is a fault."""
    index = cast(index, INT) if index.dtype.itemsize < 4 else index
    limit = nodes.as_node(index.target, "take", length, UINT)
    row = raw(_POSITIONS[index.dtype.kind if counts_back else "u"], UINT, index, limit)
    if name is None:
        return row
    return Node(index.target, Check(FaultMessage(name)), UINT, row.shape, row, index, limit)


class CheckPositions(Routine):
    """Casts indices to int32, and reports one that is negative or not below `length`."""

    name: str
    length: int

    def plan(self, plan: Planner, result: Operand, given: Operand) -> None:
        rows = checked_rows(self.name, leaf(plan.target, given), self.length, False)
        evaluate_into(plan, cast(rows, INT), result, self.name)


def checked_positions(name: str, index: Node, length: int) -> Node:
    """Indices as int32. One that is negative or out of range is a fault."""
    if index.dtype.kind not in "iu" or length > 1 << 31:
        raise ArgumentError(f"{name}: give integers, for a shape of at most 2**31 elements")
    return nodes.routine(CheckPositions(name, length), index, shape=index.shape, dtype=INT)


def _check_indices(name: str, x: Node, axis: int, indices: Node, shape: Shape) -> None:
    if indices.dtype.kind not in "iu" and 0 not in indices.shape:
        raise ArgumentError(f"{name}: indices are {indices.dtype}; give integers")
    check_rank(shape)
    if not (rows := x.shape[axis]) and 0 not in shape:
        raise BoundsError(f"{name}: axis {axis} of shape {x.shape} has nothing to take")
    if rows > 1 << 31:
        raise LimitError(f"{name}: {rows:,} positions are more than an int32 index can number")


def take(axis: int | None, is_checked: bool, x: Node, indices: Node) -> Node:
    """Indices may count from the end. With `is_checked`, one out of range is a fault."""
    if axis is None:
        x, axis = reshape((-1,), True, x), 0
    return _rows(
        Take("take", checked_axis(axis, len(x.shape), "take"), is_checked, True), x, indices
    )


def check_embedding(weight: Any, tokens: Any) -> None:
    if len(weight.shape) != 2 or (tokens.dtype.kind not in "iu" and tokens.size):
        raise ArgumentError(
            f"embedding: x is {tokens.dtype} of shape {tokens.shape}, and weight has shape "
            f"{weight.shape}; give integers and (tokens, size)"
        )


def embedding(is_checked: bool, padding: int | None, weight: Node, tokens: Node) -> Node:
    check_embedding(weight, tokens)
    return _rows(Take("embedding", 0, is_checked, False, padding), weight, tokens)


class Take(Routine):
    """Gathers whole rows along an axis. With `counts_back`, negative indices count from the end."""

    name: str
    axis: int
    is_checked: bool
    counts_back: bool
    #: A row that gets no gradient.
    constant_row: int | None = None

    def plan(self, plan: Planner, result: Operand, source: Operand, picks: Operand) -> None:
        spare = len(source.shape) - self.axis
        index = leaf(plan.target, views.unit_reshaped(picks, picks.shape + (1,) * spare))
        checked = self.name if self.is_checked else None
        row = checked_rows(checked, index, source.shape[self.axis], self.counts_back)
        gather_rows(plan, self.name, result, source, self.axis, row)


def _rows(take: Take, x: Node, indices: Node) -> Node:
    shape = (*x.shape[: take.axis], *indices.shape, *x.shape[take.axis + 1 :])
    _check_indices(take.name, x, take.axis, indices, shape)
    return nodes.routine(take, x, indices, shape=shape, dtype=x.dtype)


class TakeAlongAxis(Routine):
    axis: int
    is_checked: bool

    def plan(self, plan: Planner, result: Operand, source: Operand, picks: Operand) -> None:
        name = "take_along_axis"
        index = leaf(plan.target, views.unit_reshaped(picks, (*picks.shape, 1)))
        row = checked_rows(name if self.is_checked else None, index, source.shape[self.axis])
        gather(plan, name, result, source, self.axis, row)


def take_along_axis(axis: int, is_checked: bool, x: Node, indices: Node) -> Node:
    name = "take_along_axis"
    axis = checked_axis(axis, len(x.shape), name)
    if len(indices.shape) != len(x.shape):
        raise ArgumentError(
            f"{name}: shapes {x.shape} and {indices.shape} differ in their count of axes"
        )
    shape = nodes.broadcast_shape(name, [(*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape])
    _check_indices(name, x, axis, indices, shape)
    return nodes.routine(TakeAlongAxis(axis, is_checked), x, indices, shape=shape, dtype=x.dtype)


def gather_rows(
    plan: Planner, name: str, result: Operand, source: Operand, axis: int, row: Node
) -> None:
    """A `gather` of whole rows: `row` does not vary along the axes after `axis`."""
    if _is_transposed(source, axis) and 4 * result.size >= source.size >= LEAST_TILED:
        source = clone(plan, source)
    gather(plan, name, result, source, axis, row, len(source.shape) - axis - 1)


def _is_transposed(source: Operand, axis: int) -> bool:
    """Whether the rows along an axis are long and scattered, and so faster copied through tiles."""
    is_across = abs(source.strides[-1]) > 8 * source.dtype.itemsize
    return axis < len(source.shape) - 1 and source.shape[-1] >= 16 and is_across


def gathered(source: Operand, axis: int, rank: int, row: Node) -> Node:
    """`source` at the rows along `axis` that `row` gives, all of which must exist. That axis is
    replaced by as many as give the result `rank` axes."""
    rows = Gather.along(source, axis, rank - len(source.shape) + 1)
    whole = nodes.broadcast_shape("take", [rows.source.shape[:-1], row.shape])
    return Node(row.target, rows, source.dtype, whole, row)


def rows_fit_a_binding(x: Node, axis: int) -> bool:
    """Whether one kernel can gather from anywhere along an axis."""
    step = x.memory.strides[axis] if x.memory else math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize
    return abs(step) * x.shape[axis] <= x.target.reach // 2


def row_pieces(plan: Planner, source: Operand, axis: int) -> list[tuple[int, int]]:
    """The first and the count of each run of rows along an axis that one binding can hold."""
    tile = rows = source.shape[axis : axis + 1]
    if span(source.region, source.shape) > plan.target.reach:
        region = Region(0, source.strides[axis : axis + 1], source.dtype.itemsize)
        tile = fitting_tile(rows, [region], plan.target.reach // 2, 1 << 31)
    return [(start, count) for (start,), (count,) in tiles(rows, tile)]


def gather(
    plan: Planner,
    name: str,
    result: Operand,
    source: Operand,
    axis: int,
    row: Node,
    joinable: int = 0,
) -> None:
    """A row that does not exist gives zeros. A source that is too large for one binding takes
    several passes, each of which fills only its own rows. `row` has a last axis of 1 for the units
    of an item, and up to `joinable` of the source's last axes may become part of the item."""
    result, source = in_units([result, source], joinable)
    otherwise = nodes.as_node(plan.target, name, 0, result.dtype)
    for start, count in row_pieces(plan, source, axis):
        local = row - start if start else row
        part = source.narrow(axis, start, start + count)
        values = gathered(part, axis, len(result.shape), apply(op.MINIMUM, local, count - 1))
        chosen = raw(op.WHERE, result.dtype, below(local, count), values, otherwise)
        evaluate_into(plan, chosen, result, name)
        otherwise = leaf(plan.target, result)


def below(x: Node, count: int) -> Node:
    return raw(op.LESS, BOOL, x, nodes.as_node(x.target, "take", count, UINT))
