"""Adds up, or takes the extreme of, the values that go to each element: `add.at` and `bincount`.

Atomics do it where the device has them for the dtype. Otherwise the values are sorted by their
element and scanned, which is slower but does not depend on how many meet in one place.
"""

import functools
import math
from typing import NamedTuple

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.operations import Operation
from ...compiler.codegen.reducers import Reducer, State, either, ends_of
from ...compiler.ir import Builder
from ...core.geometry import c_strides, power_of_two_within
from ...core.layout import DType
from ...core.promotion import UINT, accumulator
from ...errors import LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, leaf, raw
from ...graph.primitives import Routine
from ...graph.schedule import evaluate, evaluate_into
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..elementwise.copies import materialized
from ..reduce.reductions import Axes, in_range, order_keys
from ..scan.scan import scan_into
from ..sort import sorting
from . import indexing
from .scatter import MOST_BINS, scatter
from .selection import NOWHERE, Selection

#: With `_CROWDED` values or more for each element, they go to several copies of the target, which
#: together have at most `_MOST_COPIED` elements.
_CROWDED, _MOST_COPIED = 64, 1 << 16


class Update(NamedTuple):
    operation: Operation
    reducer: Reducer
    #: The name of its atomic operation, if WGSL has one.
    atomic: str | None
    #: The float identity of the operation.
    neutral: float
    #: For an extreme: what turns floats into integers in their order.
    key: Operation | None = None

    def is_atomic(self, target: Target, dtype: DType) -> bool:
        if self.atomic is None or dtype.itemsize < 4 or dtype.kind == "c":
            return False
        if dtype.kind == "f":
            return self.atomic == "add" and dtype.itemsize == 4 and target.dialect.has_float_atomics
        return self.atomic == "add" or dtype.itemsize == 4


UPDATES = {
    "add": Update(op.ADD, reducers.SUM, "add", -0.0),
    "multiply": Update(op.MULTIPLY, reducers.PRODUCT, None, 1.0),
    "maximum": Update(op.MAXIMUM, reducers.MAXIMUM, "max", -math.inf, op.KEY_NAN_HIGH),
    "minimum": Update(op.MINIMUM, reducers.MINIMUM, "min", math.inf, op.KEY_NAN_LOW),
}


class Accumulate(Routine):
    """Applies `add.at` or another ufunc's `at`. Its operands are those of `Scatter`."""

    is_in_place = True
    selection: Selection
    update: Update

    def plan(self, plan: Planner, target: Operand, given: Operand, *indices: Operand) -> None:
        selection, update = self.selection, self.update
        if not given.size:
            return
        name, axis, values = selection.name, selection.axis, leaf(plan.target, given)
        after = len(target.shape) - selection.end
        picks = [views.unit_reshaped(each, each.shape + (1,) * after) for each in indices]
        flat = selection.rows(plan, target.shape, picks)
        is_crowded = given.size >= _CROWDED * target.size and 2 * target.size <= _MOST_COPIED
        is_atomic = update.is_atomic(plan.target, target.dtype) and target.layout.is_aligned
        if is_atomic and not is_crowded:
            if any(each.allocation.buffer is target.allocation.buffer for each in (given, *picks)):
                flat, values = materialized(plan, flat), materialized(plan, values)
            merged, row = selection.merged(target, flat)
            scatter(plan, name, merged, axis, row, values, update.atomic)
            return
        if target.size > 1 << 31:
            raise LimitError(f"{name}: {target.size:,} elements are more than an int32 can number")
        rows, strides = math.prod(selection.lengths(target.shape)), c_strides(target.shape, 1)
        own = (*strides[:axis], *[0] * (len(given.shape) - axis - after), *strides[selection.end :])
        row_start = flat * math.prod(target.shape[selection.end :])
        place = row_start + nodes.counter(plan.target, given.shape, own, UINT)
        place = nodes.where(flat < rows, place, NOWHERE)
        found = totals(plan, name, update, place, values, target.size)
        found = indexing.reshape(target.shape, True, found)
        old = cast(leaf(plan.target, target), found.dtype)
        evaluate_into(plan, cast(apply(update.operation, old, found), target.dtype), target, name)


def accumulate(selection: Selection, update: Update, x: Node, *others: Node) -> Node:
    return nodes.routine(Accumulate(selection, update), x, *others, shape=x.shape, dtype=x.dtype)


class BinCount(Routine):
    """Counts the integers that fall in each bin, or adds up their weights."""

    def plan(self, plan: Planner, result: Operand, given: Operand, *others: Operand) -> None:
        place = cast(leaf(plan.target, given), UINT)
        if others:
            values = cast(leaf(plan.target, others[0]), result.dtype)
        else:
            values = cast(place * 0 + 1, UINT if given.size < 1 << 32 else result.dtype)
        sums = totals(plan, "bincount", UPDATES["add"], place, values, result.size)
        evaluate_into(plan, cast(sums + 0, result.dtype), result)


def bin_totals(size: int, dtype: DType, bins: Node, *weights: Node) -> Node:
    """How often each integer below `size` occurs in `bins`, or the sum of its weights."""
    return nodes.routine(BinCount(), bins, *weights, shape=(size,), dtype=dtype)


def totals(plan: Planner, name: str, update: Update, place: Node, values: Node, size: int) -> Node:
    """For each of `size` places, the reduction of its values, in a dtype of 32 bits or more."""
    wide = accumulator(values.dtype)
    values = cast(values, wide)
    neutral = update.neutral if wide.kind in "fc" else update.reducer.identity(*ends_of(wide))[0]
    empty = nodes.as_node(plan.target, name, neutral, wide)
    key = update.key if wide.kind == "f" else None
    if key is not None:
        values, empty = order_keys(values, key), order_keys(empty, key)

    is_atomic, copies = update.is_atomic(plan.target, values.dtype), 1
    adds_words = update.atomic == "add" and wide.kind != "f" and wide.itemsize == 4
    is_private = adds_words and size <= MOST_BINS
    if is_atomic and not is_private:  # Copies cut contention and keep float sums accurate.
        copies = power_of_two_within(min(values.size // (_CROWDED * size), _MOST_COPIED // size))
    scratch = plan.new((size * copies,), values.dtype)
    evaluate_into(plan, empty, scratch, name)
    if copies > 1:
        turn = nodes.counter(plan.target, values.shape, c_strides(values.shape, 1), UINT)
        turn &= copies - 1
        place = nodes.where(place < size, place * copies + turn, NOWHERE)
    if is_atomic:
        scatter(plan, name, scratch, 0, place, values, update.atomic)
    elif values.size:
        _by_sorting(plan, name, update.reducer, scratch, place, values)
    found = leaf(plan.target, scratch.as_shape((size, copies)))
    found = Axes(name, found.shape, (1,), False).reduce(update.reducer, found)
    return found if key is None else raw(op.FROM_KEY, wide, found)


def _by_sorting(
    plan: Planner, name: str, reducer: Reducer, result: Operand, place: Node, values: Node
) -> None:
    target, count = plan.target, values.size
    places = plan.new(values.shape, UINT)
    evaluate_into(plan, apply(op.MINIMUM, place, result.size), places, name)
    keys = leaf(target, places.as_shape((count,)))
    order = sorting.argsort_below(result.size + 1, keys)
    in_order = evaluate(plan, [indexing.take(None, False, x, order) for x in (keys, values)])
    keys, values = (leaf(target, each) for each in in_order)
    running = plan.new((count,), values.dtype)
    reducer, state = in_range(reducer, values)
    scan_into(plan, name, _of_last_run(reducer, values.dtype), [keys, *state], 0, running)
    head, tail = views.narrowed(keys, 0, 0, count - 1), views.narrowed(keys, 0, 1, count)
    last = views.narrowed(keys, 0, count - 1, count)
    ends = nodes.where(head < tail, head, NOWHERE)
    scatter(plan, name, result, 0, ends, leaf(target, running.narrow(0, 0, count - 1)))
    scatter(plan, name, result, 0, last, leaf(target, running.narrow(0, count - 1, count)))


@functools.cache
def _of_last_run(reducer: Reducer, dtype: DType) -> Reducer:
    """A reducer of (key, state) that gives the largest key and the total of its states."""

    def combine(k: Builder, a: State, b: State) -> State:
        both = [a[0], *reducer.combine(k, a[1:], b[1:])]
        return either(k, a[0] == b[0], both, either(k, a[0] > b[0], a, b))

    finish = Operation("at", None, lambda k, _key, *state: reducer.result(k, state))
    return Reducer(lambda *_: [0, *reducer.identity(*ends_of(dtype))], combine, finish=finish)
