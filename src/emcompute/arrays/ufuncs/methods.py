"""`at`, `reduce`, `accumulate` and `outer`, which NumPy's ufuncs have as methods."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ...compiler.codegen.operations import ABS, Operation
from ...compiler.codegen.reducers import Reducer
from ...core.geometry import checked_axes, checked_axis
from ...core.layout import DType
from ...core.promotion import accumulator, check_real
from ...errors import ArgumentError
from ...graph import nodes
from ...graph.functions import Function
from ...graph.nodes import Node, cast
from ...graph.signatures import signature
from ...ops.index import accumulation
from ...ops.reduce.reductions import Axes
from ...ops.scan import scan
from .. import calls, partial_reductions, subscripts
from ..array import Array, dispatch
from ..functions import reductions
from ..functions.creation import asarray, full, together
from ..functions.cumulative import cumprod, cumsum
from ..functions.manipulation import stack
from ..functions.shapes import moveaxis

_EXTREME = Function("accumulate", scan.running_extreme)


def _running_extreme(is_largest: bool, x: Any, axis: int, dtype: Any, out: Array | None) -> Array:
    x = x if dtype is None else together(x)[0].astype(dtype)
    return dispatch((_EXTREME, is_largest, calls.whole(axis, "accumulate: axis")), (x,), out)


#: The functions that have a reduction and a scan of their own.
_OWN: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "add": (reductions.sum, cumsum),
    "multiply": (reductions.prod, cumprod),
    "maximum": (reductions.max, functools.partial(_running_extreme, True)),
    "minimum": (reductions.min, functools.partial(_running_extreme, False)),
}
#: The identity element of each other function that may combine its elements in any order.
_NEUTRAL: dict[str, float] = {
    **dict.fromkeys(("logical_or", "logical_xor", "bitwise_or", "bitwise_xor", "hypot"), 0),
    **dict.fromkeys(("fmax", "fmin"), math.nan),
    "logical_and": 1,
    "bitwise_and": -1,
    "logaddexp": -math.inf,
}


@functools.cache
def _reducer(operation: Operation, dtype: DType) -> Reducer:
    neutral = _NEUTRAL[operation.name]
    if dtype.kind == "u" and neutral == -1:
        neutral += 1 << (8 * dtype.itemsize)
    return Reducer(lambda *_: [neutral], lambda k, a, b: [operation.code(k, *a, *b)])


def _terms(operation: Operation, x: Node) -> tuple[Node, DType]:
    """`x` cast to a dtype that a reduction can accumulate in, and the dtype of the result."""
    check_real(operation.name, x.dtype)
    result = signature(operation, x.dtype, x.dtype)[-1]
    return cast(cast(x, result), accumulator(result)), result


def _reduced(operation: Operation, axes: Any, keepdims: bool, x: Node, *mask: Node) -> Node:
    terms, result = _terms(operation, x)
    over = Axes.of(operation.name, x, axes, keepdims)
    if math.isnan(_NEUTRAL[operation.name]):
        over.check_not_empty()
    reducer = _reducer(operation, terms.dtype)
    if operation.name == "hypot":  # A lone element is combined with nothing.
        terms = nodes.apply(ABS, terms)
    for each in mask:
        is_counted = partial_reductions.mask_for(operation.name, each, x)
        terms = nodes.where(is_counted, terms, reducer.identity(0, 0)[0])
    return cast(over.reduce(reducer, terms), result)


def _scanned(operation: Operation, axis: int, x: Node) -> Node:
    terms, result = _terms(operation, x)
    reducer = _reducer(operation, terms.dtype)
    return cast(scan.cumulative(operation.name, reducer, axis, terms.dtype, False, terms), result)


_COPY = (Function("reduce", lambda x: x),)
_REDUCE, _SCAN = Function("reduce", _reduced), Function("accumulate", _scanned)


def _in_turn(name: str, function: Any, x: Array, axis: int, first: Any) -> list[Array]:
    """The running results of a function whose order matters. Each one takes a launch."""
    rows = moveaxis(x, axis, 0)
    dtype = function(rows[:0], rows[:0]).dtype
    found = [] if first is None else [full(rows.shape[1:], first, dtype, x.device)]
    for index in range(len(rows)):
        row = rows[index, ...]
        found.append(function(found[-1], row) if found else row.astype(dtype))
    if not found:
        raise ArgumentError(f"{name}.reduce: axis {axis} of shape {x.shape} has no elements")
    return found


def _stored(result: Array, out: Array | None) -> Array:
    return result if out is None else dispatch(_COPY, (result,), out)


def methods_of(operation: Operation, function: Callable[..., Array]) -> dict[str, Any]:
    """The ufunc methods of an element-wise function of two operands, by name."""
    name = operation.name

    def own_methods(x: Array) -> tuple[Callable[..., Array], Callable[..., Array]] | None:
        """For a dtype that has no NaN, `fmax` and `fmin` use those of `maximum` and `minimum`."""
        plain = {"fmax": "maximum", "fmin": "minimum"}
        return _OWN.get(name if x.dtype.kind == "f" else plain.get(name, name))

    def outer(a: Any, b: Any, /, *, out: Array | None = None, **options: Any) -> Array:
        """The function of each element of `a` with each of `b`. The result has the axes of both."""
        a, b = together(a, b)
        return function(a[(..., *[None] * b.ndim)], b, out, **options)

    def at(a: Array, indices: Any, b: Any, /) -> None:
        """Combine `b` into `a[indices]` in place, where an index that repeats counts each time."""
        if not isinstance(a, Array):
            raise ArgumentError(f"{name}.at: a is a {type(a).__name__}; give an Array")
        subscripts.accumulate(name, a, indices, b)

    def reduce(
        x: Any,
        /,
        axis: Any = 0,
        dtype: Any = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """Combine all the elements along some axes, after `initial`, where a mask holds."""
        x = asarray(x)
        if own := own_methods(x):
            return own[0](
                x, axis, keepdims=keepdims, dtype=dtype, out=out, initial=initial, where=where
            )
        dtype = calls.working_dtype(x, dtype, out)
        x = x if dtype is None else x.astype(dtype, copy=False)
        axes = tuple(range(x.ndim)) if axis is None else checked_axes(axis, x.ndim, name)
        if name in _NEUTRAL:
            values = (x,) if where is True else (x, where)
            found = dispatch((_REDUCE, operation, axes, bool(keepdims)), values)
            return _stored(found if initial is None else function(found, initial), out)
        if len(axes) != 1 or where is not True:
            raise ArgumentError(f"{name}.reduce: its order matters, so give one axis and no where")
        found = _in_turn(name, function, x, axes[0], initial)[-1]
        return _stored(found[(*[slice(None)] * axes[0], None)] if keepdims else found, out)

    def accumulate(x: Any, /, axis: int = 0, dtype: Any = None, out: Array | None = None) -> Array:
        """Combine the elements up to each position along an axis."""
        x = asarray(x)
        axis = checked_axis(axis, x.ndim, f"{name}.accumulate")
        if own := own_methods(x):
            return own[1](x, axis, dtype, out)
        dtype = calls.working_dtype(x, dtype, out)
        x = x if dtype is None else x.astype(dtype, copy=False)
        if name in _NEUTRAL:
            return dispatch((_SCAN, operation, axis), (x,), out)
        if not x.shape[axis]:
            return function(x, x, out)
        return _stored(stack(_in_turn(name, function, x, axis, None), axis), out)

    methods: list[Callable[..., Any]] = [outer, reduce, accumulate]
    methods += [at] if name in accumulation.UPDATES else []
    for method in methods:
        method.__module__, method.__qualname__ = "emcompute", f"{name}.{method.__name__}"
    return {method.__name__: method for method in methods}
