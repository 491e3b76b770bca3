"""The reductions, as nodes of a graph."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.operations import Operation
from ...compiler.codegen.reducers import Reducer, pairwise
from ...core.geometry import Shape, c_strides, checked_axes
from ...core.layout import DType, part_dtype
from ...core.promotion import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    accumulator,
    check_numeric,
    check_real,
    total_dtype,
)
from ...errors import ArgumentError, LimitError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import SCALARS, Node, cast, raw
from ...graph.primitives import Reduction, Surroundings
from ...plans.accessors import Accessor, Expression
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from .passes import plan_reduction
from .rows import MOST_STATE_BYTES, fits_rows, plan_rows

#: `_LEAST_RESULTS` or more results of at most `_MOST_UNROLLED` elements are computed element-wise.
_MOST_UNROLLED, _LEAST_RESULTS = 9, 1024


class Reduce(Reduction):
    def plan(self, plan: Planner, around: Surroundings, *state: Node) -> None:
        loader = around.loader(state, self.shape)
        epilogue, out = around.epilogue(self.kept)
        plan_reduction(
            plan, self.name, self.reducer, loader, self.shape, self.axes, epilogue, [out]
        )

    def fits_rows(self, target: Target, state_bytes: int) -> bool:
        return state_bytes <= MOST_STATE_BYTES and fits_rows(target, self.shape, self.axes)

    def plan_rows(
        self, plan: Planner, name: str, body: Expression, outputs: list[Accessor]
    ) -> None:
        plan_rows(plan, name, body, outputs, self.shape, min(self.axes))


class Axes(NamedTuple):
    """What a call reduces over."""

    name: str
    shape: Shape
    axes: Shape
    keepdims: bool

    @classmethod
    def of(cls, name: str, x: Node, axis: int | Shape | None, keepdims: bool) -> "Axes":
        rank = len(x.shape)
        axes = tuple(range(rank)) if axis is None else checked_axes(axis, rank, name)
        check_numeric(name, x.dtype)
        return cls(name, x.shape, axes, keepdims)

    @property
    def elements(self) -> int:
        return math.prod([self.shape[axis] for axis in self.axes])

    @property
    def result(self) -> Shape:
        lengths = [(axis in self.axes, length) for axis, length in enumerate(self.shape)]
        return tuple(1 if gone else n for gone, n in lengths if self.keepdims or not gone)

    @composite
    def reduce(self, reducer: Reducer, *state: Node) -> Node:
        """The reducer's result. The state's last value has its dtype."""
        last = state[-1]
        if 0 in self.shape:
            return self.filled(last.target, reducer.identity(0, 0)[-1], last.dtype)
        if self.elements == 1 or self._is_short(state):
            return self._unrolled(reducer, state)
        reduction = Reduce(self.name, reducer, self.shape, tuple(sorted(self.axes)))
        return Node(last.target, reduction, last.dtype, self.result, *state)

    def filled(self, target: Target, value: Any, dtype: DType) -> Node:
        """The result for no elements. It is stored, since later steps take a number to have no
        shape."""
        return views.stored(nodes.as_node(target, self.name, value, dtype).with_shape(self.result))

    def _is_short(self, state: Sequence[Node]) -> bool:
        if self.elements > _MOST_UNROLLED or math.prod(self.result) < _LEAST_RESULTS:
            return False
        inputs = views.inputs_if_short(next(x for x in state if x.kind not in SCALARS))
        return 0 < inputs * self.elements < state[0].target.most_buffers

    def _unrolled(self, reducer: Reducer, state: Sequence[Node]) -> Node:
        def at(place: Shape, x: Operand) -> Operand:
            for axis, position in zip(sorted(self.axes), place, strict=True):
                x = x.narrow(axis, position, position + 1)
            return views.unit_reshaped(x, self.result)

        def combine(a: list[Node], b: list[Node]) -> list[Node]:
            parts = enumerate(a)
            return [raw(_step(self.name, reducer, i, len(a)), x.dtype, *a, *b) for i, x in parts]

        places = np.ndindex(*[self.shape[axis] for axis in sorted(self.axes)])
        slices = [
            [x if x.kind in SCALARS else views.view(x, functools.partial(at, place)) for x in state]
            for place in places
        ]
        found = pairwise(combine, slices)
        return raw(reducer.finish, found[-1].dtype, *found) if reducer.finish else found[-1]

    def check_not_empty(self) -> None:
        if not self.elements:
            raise ArgumentError(
                f"{self.name}: axis {self.axes} of shape {self.shape} has no elements to "
                "choose from"
            )


@functools.cache
def _step(name: str, reducer: Reducer, index: int, size: int) -> Operation:
    """The operation that combines two states of `size` values, and gives value `index`."""
    combine = reducer.combine_in_order or reducer.combine
    return Operation(name, None, lambda k, *both: combine(k, both[:size], both[size:])[index])


def in_range(reducer: Reducer, x: Node) -> tuple[Reducer, list[Node]]:
    """A reducer with the same result whose partial products cannot overflow, and its state."""
    if reducer is reducers.PRODUCT and x.dtype.kind in "fc":
        return reducers.SCALED_PRODUCT, [nodes.as_node(x.target, "prod", 0, INT), x]
    return reducer, [x]


def _accumulate(reducer: Reducer, x: Node, over: Axes, dtype: DType | None) -> Node:
    dtype = total_dtype(x.dtype) if dtype is None else dtype
    reducer, state = in_range(reducer, cast(cast(x, dtype), accumulator(dtype)))
    return cast(over.reduce(reducer, *state), dtype)


def total(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    return _accumulate(reducers.SUM, x, over, dtype)


def product(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    return _accumulate(reducers.PRODUCT, x, over, dtype)


def mean_dtype(name: str, own: DType, asked: DType | None) -> DType:
    if asked is None:
        return own if own.kind in "fc" else DOUBLE
    if asked.kind not in "fc":
        raise ArgumentError(f"{name}: dtype is {asked}; a mean is a float")
    return asked


def mean(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    dtype = mean_dtype(over.name, x.dtype, dtype)
    if x.dtype.kind in "biu" and x.dtype.itemsize < 8 and over.elements < 1 << 31:
        sums = cast(total(x, over), accumulator(dtype))  # Exact, and quicker than float64.
    else:
        sums = over.reduce(reducers.SUM, cast(cast(x, dtype), accumulator(dtype)))
    return cast(sums / nodes.count(x.target, over.elements, part_dtype(sums.dtype)), dtype)


def _keys(x: Node, over: Axes, nan: Operation) -> Node:
    check_real(over.name, x.dtype)
    over.check_not_empty()
    return order_keys(x, nan)


def order_keys(x: Node, nan: Operation) -> Node:
    """Integers in the order of the elements."""
    wide = cast(x, accumulator(x.dtype))
    return raw(nan, np.dtype(f"i{wide.dtype.itemsize}"), wide) if x.dtype.kind == "f" else wide


def from_keys(keys: Node, dtype: DType) -> Node:
    return cast(raw(op.FROM_KEY, accumulator(dtype), keys) if dtype.kind == "f" else keys, dtype)


@composite
def extreme(reducer: Reducer, nan: Operation, x: Node, over: Axes) -> Node:
    return from_keys(over.reduce(reducer, _keys(x, over, nan)), x.dtype)


def largest(x: Node, over: Axes) -> Node:
    return extreme(reducers.MAXIMUM, op.KEY_NAN_HIGH, x, over)


def smallest(x: Node, over: Axes) -> Node:
    return extreme(reducers.MINIMUM, op.KEY_NAN_LOW, x, over)


def _search(keys: Node, over: Axes) -> Node:
    if over.elements > 1 << 31:
        raise LimitError(
            f"{over.name}: {over.elements:,} elements are more than an int32 index can number"
        )
    axes = sorted(over.axes)
    steps = dict(zip(axes, c_strides(tuple(over.shape[a] for a in axes), 1), strict=True))
    strides = tuple(steps.get(axis, 0) for axis in range(len(over.shape)))
    positions = nodes.counter(keys.target, over.shape, strides)
    return cast(over.reduce(reducers.SEARCH, keys, positions), LONG)


def position_of_largest(x: Node, over: Axes) -> Node:
    return _search(_keys(x, over, op.KEY_NAN_HIGH), over)


def position_of_smallest(x: Node, over: Axes) -> Node:
    keys = _keys(x, over, op.KEY_NAN_LOW)
    return _search(raw(op.INVERT, keys.dtype, keys), over)


def _truth(reducer: Reducer, x: Node, over: Axes, if_empty: bool) -> Node:
    if not over.elements:
        return over.filled(x.target, if_empty, BOOL)
    return cast(over.reduce(reducer, cast(cast(x, BOOL), INT)), BOOL)


def is_any(x: Node, over: Axes) -> Node:
    return _truth(reducers.MAXIMUM, x, over, False)


def are_all(x: Node, over: Axes) -> Node:
    return _truth(reducers.MINIMUM, x, over, True)
