"""Reading and assigning the elements that some arrays of indices select."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import Region, Shape, c_strides, check_rank, collapse
from ...core.promotion import UINT
from ...errors import ArgumentError, BoundsError, LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate
from ...plans.copying import fill
from ...plans.planner import Operand, Planner
from ..elementwise.copies import materialized
from ..reduce.reductions import Axes
from .indexing import checked_rows, gather, gather_rows
from .scatter import scatter, store_rows

#: The row of an index that is out of range, or is to be passed over.
NOWHERE = 0xFFFFFFFF
#: Up to this many indices, duplicates are found by comparing each with all the others.
_FEW_INDICES = 1024


class Selection(NamedTuple):
    """Arrays of indices, which broadcast, for neighbouring axes from `axis` on."""

    name: str
    axis: int
    #: For each array: how many axes it numbers, in C order. That is several for a mask's.
    spans: Shape
    #: For each array: whether an index may be out of range.
    doubts: tuple[bool, ...]

    @property
    def end(self) -> int:
        return self.axis + sum(self.spans)

    def lengths(self, shape: Shape) -> list[int]:
        """For each array, the number of positions that it chooses among."""
        ends = itertools.accumulate(self.spans, initial=self.axis)
        return [math.prod(shape[start:stop]) for start, stop in itertools.pairwise(ends)]

    def shape(self, own: Shape, indices: Sequence[Shape]) -> Shape:
        """The shape of the selected elements."""
        try:
            picks = nodes.broadcast_shape(self.name, indices)
        except ArgumentError:
            listed = " and ".join(map(str, indices))
            raise BoundsError(f"{self.name}: indices of shapes {listed} do not broadcast") from None
        shape, rows = (*own[: self.axis], *picks, *own[self.end :]), math.prod(self.lengths(own))
        check_rank(shape)
        if not rows and 0 not in picks:
            raise BoundsError(f"{self.name}: an axis of length 0 in shape {own} has no index")
        if rows > 1 << 31:
            raise LimitError(f"{self.name}: {rows:,} positions are more than an int32 can number")
        return shape

    def beside(self, own: Shape, indices: Sequence[Operand]) -> list[Operand]:
        """The indices, with an axis of 1 for each after the selection, and for an item's units."""
        spare = (1,) * (len(own) - self.end + 1)
        return [views.unit_reshaped(each, each.shape + spare) for each in indices]

    def rows(self, plan: Planner, own: Shape, indices: Sequence[Operand]) -> Node:
        """The positions in C order among the selected axes. A bad index gives one past them all."""
        lengths = self.lengths(own)
        rows = [
            checked_rows(self.name if doubt else None, leaf(plan.target, index), length)
            for index, length, doubt in zip(indices, lengths, self.doubts, strict=True)
        ]
        if len(rows) == 1:
            return rows[0]
        flat = rows[0]
        for row, length in zip(rows[1:], lengths[1:], strict=True):
            flat = flat * length + row
        exists = functools.reduce(operator.and_, map(operator.lt, rows, lengths))
        return nodes.where(exists, flat, NOWHERE)

    def merged(self, whole: Operand, flat: Node) -> tuple[Operand, Node]:
        """An operand with one axis in place of the selected ones, and some positions as its rows.

        If their strides do not merge, the new axis has their greatest common divisor as its stride.
        """
        span = slice(self.axis, self.end)
        lengths, (region,) = collapse(whole.shape[span], [Region(0, whole.strides[span], 0)])
        count, step, low, row = lengths[0], region.strides[0], 0, flat
        if len(lengths) > 1:
            step, (low, high) = math.gcd(*region.strides), region.bounds(lengths)
            if (count := (high - low) // step + 1) > 1 << 31:
                raise LimitError(
                    f"{self.name}: the axes span more than an int32 can number; index a copy"
                )
            row = nodes.as_node(flat.target, self.name, -low // step, UINT)
            units = c_strides(lengths, 1)
            for length, stride, unit in zip(lengths, region.strides, units, strict=True):
                row = row + flat // unit % length * (stride // step % 2**32)
            row = nodes.where(flat < math.prod(lengths), row, NOWHERE)
        shape = (*whole.shape[: self.axis], count, *whole.shape[self.end :])
        strides = (*whole.strides[: self.axis], step, *whole.strides[self.end :])
        return whole.derive(shape, strides, low), row


class Select(Routine):
    """Reads the elements of its first operand that the others select."""

    selection: Selection

    def plan(self, plan: Planner, result: Operand, source: Operand, *picks: Operand) -> None:
        flat = self.selection.rows(plan, source.shape, self.selection.beside(source.shape, picks))
        source, row = self.selection.merged(source, flat)
        gather_rows(plan, self.selection.name, result, source, self.selection.axis, row)


def read(selection: Selection, x: Node, *indices: Node) -> Node:
    shape = selection.shape(x.shape, [index.shape for index in indices])
    return nodes.routine(Select(selection), x, *indices, shape=shape, dtype=x.dtype)


class Scatter(Routine):
    """Assigns values, in the selection's shape, to the selected elements of its first operand. Of
    the values for one element, the last stays."""

    is_in_place = True
    selection: Selection
    may_repeat: bool

    def plan(self, plan: Planner, target: Operand, values: Operand, *picks: Operand) -> None:
        selection, axis = self.selection, self.selection.axis
        if not values.size:
            return
        flat = selection.rows(plan, target.shape, picks)
        own = zip(values.shape[axis:], values.strides[axis:], flat.shape, strict=False)
        if self.may_repeat and any(length > 1 and stride for length, stride, _ in own):
            (stored,) = evaluate(plan, [flat])
            limit = math.prod(selection.lengths(target.shape))
            flat = _last_of_each(plan, selection.name, stored, limit)
        elif any(each.allocation.buffer is target.allocation.buffer for each in picks):
            flat = materialized(plan, flat)
        else:
            flat = selection.rows(plan, target.shape, selection.beside(target.shape, picks))
        target, row = selection.merged(target, flat)
        store_rows(plan, selection.name, target, axis, row, values)


def write(selection: Selection, may_repeat: bool, x: Node, *others: Node) -> Node:
    return nodes.routine(Scatter(selection, may_repeat), x, *others, shape=x.shape, dtype=x.dtype)


def _last_of_each(plan: Planner, name: str, given: Operand, limit: int) -> Node:
    """The rows in `given`, all below `limit`, with NOWHERE for each that occurs again later."""
    target, count = plan.target, given.size
    rows = leaf(target, given)
    position = nodes.counter(target, given.shape, c_strides(given.shape, 1), UINT)
    if count <= _FEW_INDICES:
        own, other = (leaf(target, given.as_shape(shape)) for shape in ((count, 1), (count,)))
        numbers = nodes.counter(target, (count,), (1,), UINT)
        later = nodes.where(apply(op.EQUAL, own, other), numbers, 0)
        last = Axes(name, later.shape, (1,), False).reduce(reducers.MAXIMUM, later)
        winners = evaluate(plan, [last])[0].as_shape(given.shape)
    else:
        # `latest` gets, for each row, the last position at which it occurs.
        winners, latest = plan.new(given.shape, UINT), plan.new((limit,), UINT)
        if limit <= 16 * count:
            fill(plan, latest, b"")
        else:
            scatter(plan, name, latest, 0, rows, position * 0)
        scatter(plan, name, latest, 0, rows, position, "max")
        column = leaf(target, views.unit_reshaped(given, (*given.shape, 1)))
        gather(plan, name, winners, latest, 0, column)
    return nodes.where(apply(op.EQUAL, leaf(target, winners), position), rows, NOWHERE)
