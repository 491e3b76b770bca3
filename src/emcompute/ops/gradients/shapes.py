"""The transposes of broadcasting, of casts and of views."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ...core.geometry import Shape
from ...core.layout import DType, Strided, layout_of
from ...core.promotion import BOOL, UINT, accumulator
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, cast, conjugate, leaf
from ...graph.primitives import Cast, Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import aligned, fill
from ...plans.planner import Operand, Planner
from ..index.accumulation import UPDATES, totals
from ..index.indexing import gathered, reshape
from ..reduce import reductions
from ..reduce.reductions import Axes

S = TypeVar("S", bound=Strided)


def spread(x: Node, shape: Shape) -> Node:
    """`x` broadcast as an element-wise step. Unlike a view, that can follow a reduction in its
    kernel."""
    return x if x.shape == shape else Node(x.target, Cast(), x.dtype, shape, x)


def summed(x: Node, axes: Sequence[int]) -> Node:
    return reductions.total(x, Axes("sum", x.shape, tuple(axes), True)) if axes else x


def fitted(g: Node, shape: Shape, dtype: DType) -> Node:
    """The cotangent of an operand that was broadcast and cast."""
    g = g if dtype.kind == "c" else nodes.real(g)
    own = (1,) * (len(g.shape) - len(shape)) + shape
    g = summed(g, [axis for axis, length in enumerate(g.shape) if length != own[axis]])
    return cast(views.with_unit_axes(g, shape), dtype)


class Window(NamedTuple):
    """Where a view lies in some memory. Unlike a Layout, equal ones always compare so."""

    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @classmethod
    def of(cls, view: Strided) -> "Window":
        return cls(view.offset, view.shape, view.strides, view.dtype)

    def on(self, memory: Any, kind: type[S]) -> S:
        return kind(memory, self.offset, layout_of(*self[1:], self.offset))


def in_memory_order(view: Strided) -> Callable[[S], S]:
    """What flips and permutes a view so that its addresses rise, and does the same to others."""
    flips = tuple([slice(None, None, -1 if stride < 0 else 1) for stride in view.strides])
    order = sorted(range(len(flips)), key=lambda axis: -abs(view.strides[axis]))
    return lambda x: x.index(flips).permute(order)


def may_overlap(view: Strided) -> bool:
    """Whether some elements of a view may be the same, as those of sliding windows are."""
    reach = view.dtype.itemsize
    for stride, length in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def unviewed(shape: Shape, dtype: DType, windows: Sequence[Window], *parts: Node) -> Node:
    """The cotangent of a dense array, from those of some views of it. A view of a real array may
    be a complex one."""
    terms, rest = [], []
    for window, g in zip(windows, parts, strict=True):
        repeated = [a for a, n in enumerate(window.shape) if n > 1 and not window.strides[a]]
        g = summed(g if window.dtype == dtype else conjugate(g), repeated)
        seen = window._replace(shape=g.shape).on(None, Operand)
        if not seen.contiguous:
            turned = (turn := in_memory_order(seen))(seen)
            seen, g = turned, g if turned.strides == seen.strides else views.view(g, turn)
        if seen.contiguous and seen.dtype == dtype and g.size == math.prod(shape):
            terms.append(g if g.shape == shape else reshape(shape, True, g))
        else:
            rest.append((Window.of(seen), g))
    if rest:
        places, values = zip(*rest, strict=True)
        terms.append(nodes.routine(Unview(places), *values, shape=shape, dtype=dtype))
    return sum(terms[1:], terms[0])


class Unview(Routine):
    """Adds each operand to its window of an array of zeros. The windows' strides are positive."""

    can_wait = True
    windows: Sequence[Window]

    def plan(self, plan: Planner, result: Operand, *parts: Operand) -> None:
        is_reached = all(x.layout.high - x.layout.low <= plan.target.reach for x in parts)
        if is_reached and (grid := _grid(result, self.windows)):
            terms = [_placed(plan, grid, *pair) for pair in zip(self.windows, parts, strict=True)]
            total = spread(sum(terms[1:], terms[0]), grid.shape)
            evaluate_into(plan, cast(total, result.dtype), grid, "gradient of a view")
            return
        fill(plan, result, b"")
        for number, (window, part) in enumerate(zip(self.windows, parts, strict=True)):
            seen, value = window.on(result.allocation, Operand), leaf(plan.target, part)
            if may_overlap(seen):
                size = seen.dtype.itemsize
                steps = tuple([stride // size for stride in seen.strides])
                place = nodes.counter(plan.target, seen.shape, steps, UINT)
                seen = seen.derive((seen.layout.high // size,), (size,))
                value = totals(plan, "gradient", UPDATES["add"], place, value, seen.size)
            value = value + leaf(plan.target, seen) if number else value
            evaluate_into(plan, cast(value, seen.dtype), seen, "gradient of a view")


def _grid(whole: Operand, windows: Sequence[Window]) -> Operand | None:
    """A reshape of an array of which each window is a box, as those of a stencil are."""
    moves = [[s for s, n in zip(x.strides, x.shape, strict=True) if n > 1] for x in windows]
    steps = [whole.nbytes, *sorted({whole.dtype.itemsize}.union(*moves), reverse=True)]
    is_alike = all(x.dtype == whole.dtype and not x.offset % steps[-1] for x in windows)
    if not is_alike or whole.size >> 31 or any(a % b for a, b in itertools.pairwise(steps)):
        return None
    grid = whole.as_shape(tuple([a // b for a, b in itertools.pairwise(steps)]))
    ends = [zip(grid.shape, _box(grid, x), strict=True) for x in windows]
    is_inside = all(own.stop <= length for each in ends for length, own in each)
    return grid if is_inside and all(len({*own}) == len(own) for own in moves) else None


def _box(grid: Operand, window: Window) -> list[range]:
    lengths = {step: n for step, n in zip(window.strides, window.shape, strict=True) if n > 1}
    starts = [window.offset // step % n for step, n in zip(grid.strides, grid.shape, strict=True)]
    return [range(at, at + lengths.get(s, 1)) for at, s in zip(starts, grid.strides, strict=True)]


def _placed(plan: Planner, grid: Operand, window: Window, part: Operand) -> Node:
    """A part in its box, with zeros around it. Each element is gathered, so all the parts and
    their sum take one launch."""
    part, whole, box = aligned(plan, part), leaf(plan.target, grid), _box(grid, window)
    size, low = part.dtype.itemsize, part.layout.low
    own = {
        s: x // size
        for s, x, n in zip(window.strides, part.strides, part.shape, strict=True)
        if n > 1
    }
    steps = tuple([own.get(step, 0) for step in grid.strides])
    first = -low // size - sum([each.start * step for each, step in zip(box, steps, strict=True)])
    tests = [
        cast(nodes.position(whole, axis) - each.start, UINT) < len(each)
        for axis, each in enumerate(box)
        if len(each) < grid.shape[axis]
    ]
    is_inside = functools.reduce(
        Node.__and__, tests, nodes.as_node(plan.target, "view", True, BOOL)
    )
    index = nodes.counter(plan.target, grid.shape, steps, UINT) + first % (1 << 32)
    flat = part.derive(((part.layout.high - low) // size,), (size,), low)
    found = gathered(flat, 0, len(grid.shape), nodes.where(is_inside, index, 0))
    return nodes.where(is_inside, cast(found, accumulator(found.dtype)), 0)


@derivative(Unview)
def _unview(g: Node, y: Node, unview: Unview, *_: Node) -> Cotangents:
    parts = [views.part_of(g, window.on(None, Strided), False) for window in unview.windows]
    return [each if each.dtype == g.dtype else conjugate(each) for each in parts]
