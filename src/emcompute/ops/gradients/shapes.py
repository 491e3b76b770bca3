"""The transposes of broadcasting, of casts and of views."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ...core.geometry import Shape
from ...core.layout import DType, Strided, layout_of
from ...core.promotion import UINT
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, cast, conjugate, leaf
from ...graph.primitives import Cast, Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import fill
from ...plans.planner import Operand, Planner
from ..index.accumulation import UPDATES, totals
from ..index.indexing import reshape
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
            turn = in_memory_order(seen)
            seen, g = turn(seen), views.view(g, turn)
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


@derivative(Unview)
def _unview(g: Node, y: Node, unview: Unview, *_: Node) -> Cotangents:
    parts = [views.part_of(g, window.on(None, Strided), False) for window in unview.windows]
    return [each if each.dtype == g.dtype else conjugate(each) for each in parts]
