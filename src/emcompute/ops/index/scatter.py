"""Plans stores and atomic updates at positions that only the device knows."""

import math

from ...core.geometry import ceildiv, power_of_two
from ...graph import views
from ...graph.nodes import Node, broadcast_shape, cast, leaf
from ...graph.schedule import as_expression
from ...plans.access import Arguments, single_pattern
from ...plans.accessors import Accessor, Space
from ...plans.copying import clone, in_units
from ...plans.planner import Operand, Planner
from .indexing import row_pieces
from .scatter_kernel import UNROLL, ScatterKernel

#: The most bins that a workgroup sums in its own memory, and the elements it takes for each bin.
MOST_BINS, _ELEMENTS_PER_BIN = 4096, 16


def store_rows(
    plan: Planner, name: str, target: Operand, axis: int, row: Node, values: Operand
) -> None:
    """Store values of any dtype at rows along an axis. `values` has the target's shape, with that
    axis replaced by the axes of `row`. `row` may end in an axis of 1 for each later axis of the
    target, and one more for an item's units. Rows that repeat must be given the same value."""
    if values.allocation.buffer is target.allocation.buffer:
        values = clone(plan, values)
    missing = len(values.shape) + 1 - axis - len(row.shape)
    row = views.with_unit_axes(row, row.shape + (1,) * missing)
    if values.dtype == target.dtype:
        target, values = in_units([target, values], len(target.shape) - axis - 1)
    else:
        target, values = target.index((..., None)), values.index((..., None))
    scatter(plan, name, target, axis, row, cast(leaf(plan.target, values), target.dtype))


def scatter(
    plan: Planner,
    name: str,
    target: Operand,
    axis: int,
    row: Node,
    value: Node,
    update: str | None = None,
) -> None:
    """`value` has the shape of the target with an axis replaced by some, and `row` is uint32
    and broadcasts to that too. `update` is "add", "max" or "min" for 32-bit integers, or "add" for
    64-bit ones and for floats if the device has such atomics."""
    rank = len(value.shape)
    new = rank - len(target.shape) + 1
    lengths = (*target.shape[:axis], *[1] * new, *target.shape[axis + 1 :])
    shape = broadcast_shape(name, [lengths, row.shape, value.shape])
    if 0 in shape:
        return
    expression = as_expression(plan, [row, value], shape, target, spare=2)
    width, formula = plan.target.workgroup_width(), expression.formula
    patterns = tuple(map(single_pattern, expression.inputs))
    shared_words = plan.target.shared_bytes // 4
    most_bins = min(MOST_BINS, shared_words, math.prod(shape) // _ELEMENTS_PER_BIN)
    adds_words = update == "add" and value.dtype.kind in "iu" and value.dtype.itemsize == 4
    is_private = adds_words and len(target.shape) == 1 and target.size <= most_bins
    bins = min(max(power_of_two(target.size), 1024), shared_words) if is_private else 0
    iterations = max(ceildiv(bins * _ELEMENTS_PER_BIN, width * UNROLL), 1)
    cost = formula.weight + (16 if bins else 256)  # Without bins, each takes a cache line's time.
    strides = (*target.strides[:axis], *[0] * new, *target.strides[axis + 1 :])
    for first, count in row_pieces(plan, target, axis):
        offset, step = target.narrow(axis, first, first + count).offset, target.strides[axis]
        output = Accessor(target.allocation, offset, strides, target.dtype, count, step)
        for part in Space(shape, [output, *expression.inputs]).collapsed().parts(plan.target):
            size = math.prod(part.shape)
            arguments = Arguments(size=size, iterations=iterations, first_row=first, rows=count)
            arguments.words("length", part.shape)
            arguments.accessor("out", part.accessors[0], part.shape)
            arguments.accessors("in", part.accessors[1:], part.shape)
            arguments.uniforms |= expression.uniforms()
            signature = ScatterKernel(name, width, formula, patterns, len(part.shape), update, bins)
            workgroups = ceildiv(size, width * UNROLL * iterations)
            plan.launch(signature, workgroups, arguments, size, cost)
