"""Pooling: the direct kernel for small windows, and a reduction over a view for large ones."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.codegen import reducers
from ...compiler.codegen.operations import KEY_NAN_HIGH
from ...compiler.codegen.reducers import Reducer
from ...core.layout import DType
from ...graph.derivatives import composite
from ...graph.nodes import Node, cast
from ...graph.primitives import Surroundings
from ...plans.accessors import Space
from ...plans.copying import clone
from ...plans.planner import Planner
from ..reduce.reductions import Axes, from_keys, order_keys
from .sliding import Axis, Stencil, image_accessor, windows_of
from .stencil import Job, fits_stencil, loader_of, plan_stencil

#: The largest window that one thread reduces, if windows overlap and if they do not.
_MOST_SHARED, _MOST_APART = 1024, 16


class Pooling(Stencil):
    """Reduces what `load` makes of each window's elements. `padding` is the value outside."""

    reducer: Reducer
    load: Callable[[Node], Node]
    padding: float

    def plan(self, plan: Planner, around: Surroundings, *operands: Node) -> None:
        axes, (images, channels, *places) = self.axes, self.shape
        epilogue, finals = self.ending(around, 1)
        (source,) = map(around.stored, operands)
        lengths = (channels, 1, images, *places, 1, *[axis.size for axis in axes])
        space = Space(lengths, [*finals, image_accessor(source, channels, axes)])
        if not fits_stencil(plan.target, space):  # `pooled` has checked that a dense copy fits.
            source = clone(plan, source)
            space = Space(lengths, [*finals, image_accessor(source, channels, axes)])
        loader = loader_of(plan, source, self.load).formula
        fill = np.array(self.padding, source.dtype).tobytes()
        plan_stencil(plan, Job(self.name, self.reducer, loader, None, fill, epilogue), space, axes)


@composite
def largest(axes: Sequence[Axis], x: Node) -> Node:
    kind = x.dtype.kind
    lowest = -math.inf if kind == "f" else np.iinfo(x.dtype).min if kind == "i" else 0
    keys = functools.partial(order_keys, nan=KEY_NAN_HIGH)
    return from_keys(_pooled("max_pool2d", reducers.MAXIMUM, keys, lowest, axes, x), x.dtype)


@composite
def window_sums(axes: Sequence[Axis], wide: DType, x: Node) -> Node:
    return _pooled("avg_pool2d", reducers.SUM, functools.partial(cast, dtype=wide), 0, axes, x)


def _pooled(
    name: str,
    reducer: Reducer,
    load: Callable[[Node], Node],
    padding: Any,
    axes: Sequence[Axis],
    x: Node,
) -> Node:
    """Reduce what `load` makes of each window's elements. `padding` is the value outside `x`."""
    target, dtype = x.target, load(x).dtype
    overlaps = any(axis.windows > 1 and axis.stride < axis.size for axis in axes)
    if (
        math.prod([axis.size for axis in axes]) > (_MOST_SHARED if overlaps else _MOST_APART)
        or target.dialect.emulates(dtype)
        or (axes[0].span * x.shape[-1] + axes[1].span) * x.dtype.itemsize > target.reach
    ):
        values = load(windows_of(x, axes, padding))
        return Axes.of(name, values, (-2, -1), False).reduce(reducer, values)
    shape = (*x.shape[:-2], *[axis.windows for axis in axes])
    pool = Pooling(name, axes, (1, *shape)[-4:], reducer, load, padding)
    return Node(target, pool, dtype, shape, x)
