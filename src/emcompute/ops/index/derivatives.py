"""The derivatives of gathers, of scatters, and of the operations that join arrays."""

import itertools
import math

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, c_strides
from ...core.promotion import UINT, accumulator
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, cast, where
from ..elementwise.copies import zeros
from ..gradients.reverse import NoRule
from ..gradients.shapes import summed
from . import indexing, joining
from .accumulation import UPDATES, Accumulate, BinCount, accumulate
from .selection import Scatter, Select, Selection, read, write


def _unchecked(selection: Selection) -> Selection:
    """The forward pass has reported any index that is out of range."""
    return selection._replace(name="gradient", doubts=(False,) * len(selection.doubts))


def added(selection: Selection, shape: Shape, g: Node, *indices: Node) -> Node:
    """The transpose of reading a selection of an array of some shape."""
    start = zeros(g.target, shape, accumulator(g.dtype))
    g = cast(g, start.dtype)
    return views.stored(accumulate(_unchecked(selection), UPDATES["add"], start, g, *indices))


def _rows_added(shape: Shape, axis: int, rows: Node, g: Node) -> Node:
    return added(Selection("gradient", axis, (1,), (False,)), shape, g, rows)


def added_along(shape: Shape, axis: int, indices: Node, g: Node) -> Node:
    """The transpose of `take_along_axis`."""
    whole = zeros(g.target, shape, g.dtype)
    places = [indices if a == axis else nodes.position(whole, a) for a in range(len(shape))]
    return added(
        Selection("gradient", 0, (1,) * len(shape), (False,) * len(shape)), shape, g, *places
    )


@derivative(indexing.Take)
def _take(g: Node, y: Node, take: indexing.Take, x: Node, rows: Node) -> Cotangents:
    if take.constant_row is not None:
        tokens = views.with_unit_axes(rows, (*rows.shape, 1))
        g = where(apply(op.EQUAL, tokens, take.constant_row), 0, g)
    return [_rows_added(x.shape, take.axis, rows, g)]


@derivative(indexing.TakeAlongAxis)
def _take_along(g: Node, y: Node, take: indexing.TakeAlongAxis, x: Node, at: Node) -> Cotangents:
    return [added_along(x.shape, take.axis, at, g)]


@derivative(Select)
def _select(g: Node, y: Node, select: Select, x: Node, *indices: Node) -> Cotangents:
    return [added(select.selection, x.shape, g, *indices)]


@derivative(Scatter)
def _scatter(g: Node, y: Node, scatter: Scatter, x: Node, values: Node, *at: Node) -> Cotangents:
    """The values' numbers are scattered in their place, which shows the one that stayed."""
    selection, may_repeat = _unchecked(scatter.selection), scatter.may_repeat
    numbers = nodes.counter(g.target, values.shape, c_strides(values.shape, 1), UINT) + 1
    stayed = views.stored(
        write(selection, may_repeat, zeros(g.target, x.shape, UINT), numbers, *at)
    )
    own = read(selection, g, *at)
    if may_repeat:
        own = where(apply(op.EQUAL, read(selection, stayed, *at), numbers), own, 0)
    return where(stayed > 0, 0, g), own


@derivative(Accumulate)
def _accumulate(g: Node, y: Node, at: Accumulate, x: Node, values: Node, *rows: Node) -> Cotangents:
    selection = _unchecked(at.selection)
    if at.update is UPDATES["add"]:
        return g, read(selection, g, *rows)
    if at.update.key is None:
        raise NoRule
    # Ties share the gradient of an extreme.
    y = views.stored(accumulate(selection, at.update, indexing.copied(x), values, *rows))
    has_stayed, has_won = apply(op.EQUAL, x, y), apply(op.EQUAL, values, read(selection, y, *rows))
    share = g / (added(selection, x.shape, cast(has_won, g.dtype), *rows) + has_stayed)
    return where(has_stayed, share, 0), where(has_won, read(selection, share, *rows), 0)


@derivative(BinCount)
def _bin_count(g: Node, y: Node, _: BinCount, bins: Node, weights: Node) -> Cotangents:
    return None, indexing.take(0, False, g, cast(bins, UINT))  # A bin that is none gives 0.


@derivative(joining.Concat)
def _concat(g: Node, y: Node, concat: joining.Concat, *parts: Node) -> Cotangents:
    ends = itertools.accumulate([part.shape[concat.axis] for part in parts], initial=0)
    return [views.narrowed(g, concat.axis, *span) for span in itertools.pairwise(ends)]


@derivative(joining.rolled)
def _rolled(g: Node, y: Node, shift: int, axis: int, x: Node) -> Cotangents:
    return [joining.rolled(x.shape[axis] - shift, axis, g)]


@derivative(joining.Surround)
def _surround(g: Node, y: Node, pad: joining.Surround, x: Node) -> Cotangents:
    pairs = zip(pad.widths, x.shape, strict=True)
    return [views.indexed(g, tuple([slice(before, before + n) for (before, _), n in pairs]))]


@derivative(joining.Extend)
def _extend(g: Node, y: Node, pad: joining.Extend, x: Node) -> Cotangents:
    position = nodes.counter(g.target, (g.shape[pad.axis],), (1,))
    return [_rows_added(x.shape, pad.axis, pad.rows(position, x.shape[pad.axis]), g)]


@derivative(joining.Repeat)
def _repeat(g: Node, y: Node, repeat: joining.Repeat, x: Node) -> Cotangents:
    for axis, split in enumerate(zip(repeat.outer, x.shape, repeat.inner, strict=True)):
        if (shape := g.shape)[axis] != split[1]:
            before, after = (math.prod(part) for part in (shape[:axis], shape[axis + 1 :]))
            g = summed(indexing.reshape((before, *split, after), True, g), (1, 3))
            g = indexing.reshape((*shape[:axis], split[1], *shape[axis + 1 :]), True, g)
    return [g]
