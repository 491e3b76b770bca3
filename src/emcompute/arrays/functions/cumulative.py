"""Running totals, and differences between neighbours."""

import functools
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import checked_axis
from ...core.promotion import check_cast, check_numeric
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.functions import Function
from ...graph.nodes import Node
from ...ops.index import joining
from ...ops.scan import scan
from .. import calls
from ..array import Array, dispatch
from ..conversion import joinable, storable
from .composite import where
from .creation import asarray, together
from .manipulation import concat

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff", "ediff1d", "nancumsum"]

_SUM, _PROD = (
    Function(name, functools.partial(scan.cumulative, name, reducer))
    for name, reducer in (("cumulative_sum", reducers.SUM), ("cumulative_prod", reducers.PRODUCT))
)


def _running(
    function: Function, x: Any, axis: Any, dtype: Any, has_initial: bool, out: Array | None
) -> Array:
    if axis is None:
        x, axis = asarray(x), 0
        if x.ndim > 1:
            raise ArgumentError(f"{function.name}: shape {x.shape} has several axes; give one")
        x = x if x.shape else x[None]
    dtype = calls.working_dtype(x, dtype, out)
    wanted = None if dtype is None else storable(dtype)
    axis = calls.one_axis(axis, function.name)
    return dispatch((function, axis, wanted, bool(has_initial)), (x,), out)


def _flattening(function: Function, x: Any, axis: Any, dtype: Any, out: Array | None) -> Array:
    if axis is None:
        x, axis = asarray(x).reshape(-1), 0
    return _running(function, x, axis, dtype, False, out)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
    out: Array | None = None,
) -> Array:
    """The sums of the elements up to each position along an axis.

    Args:
        axis: A vector needs none.
        dtype: The result's dtype. By default it is that of `x`, with integers widened to 64 bits.
        include_initial: Whether the result starts with 0, and so is one longer.
        out: An Array of the result's shape to write it to.

    Example:
        emc.cumulative_sum([1, 2, 3], include_initial=True)  # [0, 1, 3, 6]
    """
    return _running(_SUM, x, axis, dtype, include_initial, out)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
    out: Array | None = None,
) -> Array:
    """The products of the elements up to each position. The arguments are `cumulative_sum`'s.

    Example:
        emc.cumulative_prod([1, 2, 3])  # [1, 2, 6]
    """
    return _running(_PROD, x, axis, dtype, include_initial, out)


def cumsum(
    x: Any, /, axis: int | None = None, dtype: Any = None, out: Array | None = None
) -> Array:
    """`cumulative_sum`, which without an axis flattens `x`.

    Example:
        emc.cumsum([[1, 2], [3, 4]])  # [1, 3, 6, 10]
    """
    return _flattening(_SUM, x, axis, dtype, out)


def nancumsum(
    x: Any, /, axis: int | None = None, dtype: Any = None, out: Array | None = None
) -> Array:
    """`cumsum` with 0 in place of NaN.

    Example:
        emc.nancumsum([1, np.nan, 2])  # [1.0, 1.0, 3.0]
    """
    x = asarray(x)
    return cumsum(where(x != x, False, x), axis, dtype, out)


def cumprod(
    x: Any, /, axis: int | None = None, dtype: Any = None, out: Array | None = None
) -> Array:
    """`cumulative_prod`, which without an axis flattens `x`.

    Example:
        emc.cumprod([[1, 2], [3, 4]], axis=0)  # [[1, 2], [3, 8]]
    """
    return _flattening(_PROD, x, axis, dtype, out)


def _differences(count: int, axis: int, place: int, *parts: Node) -> Node:
    """`parts[place]` is the array, and the other parts are joined to it first."""
    x = parts[place]
    check_numeric("diff", x.dtype)
    axis = checked_axis(axis, len(x.shape), "diff")
    if count and len(parts) > 1:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = joining.concat(
            axis,
            *[n if n.shape else views.view(n, lambda o: o.broadcast(edge, "diff")) for n in parts],
        )
    for _ in range(min(count, x.shape[axis])):
        later, earlier = (views.narrowed(x, axis, n, x.shape[axis] - 1 + n) for n in (1, 0))
        x = nodes.apply(op.NOT_EQUAL if x.dtype.kind == "b" else op.SUBTRACT, later, earlier)
    return x


_DIFF = Function("diff", _differences)


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The differences between neighbours along an axis, taken `n` times.

    Args:
        prepend, append: Arrays or numbers to join to `x` first.

    Example:
        emc.diff([1, 4, 9], prepend=0)  # [1, 3, 5]
    """
    if (count := calls.whole(n, "diff: n")) < 0:
        raise ArgumentError(f"diff: n is {n}; give 0 or more")
    parts = [joinable(part) for part in (prepend, x, append) if part is not None]
    axis, place = calls.whole(axis, "diff: axis"), int(prepend is not None)
    return dispatch((_DIFF, count, axis, place), parts)


def ediff1d(x: Any, /, to_end: Any = None, to_begin: Any = None) -> Array:
    """`diff` of the flattened array, with some values after it and before it.

    Example:
        emc.ediff1d([1, 4, 9], to_begin=0)  # [0, 3, 5]
    """
    steps = diff(asarray(x).reshape(-1))
    if to_begin is None and to_end is None:
        return steps
    parts = together(*[part for part in (to_begin, steps, to_end) if part is not None])
    for part in parts:
        check_cast(part.dtype, steps.dtype, "ediff1d", "same_kind")
    return concat([part.reshape(-1).astype(steps.dtype, copy=False) for part in parts])
