"""Norms of vectors and matrices."""

import math
from typing import Any

from ..arrays import calls
from ..arrays.array import Array, dispatch
from ..arrays.functions.creation import asarray
from ..compiler.codegen import operations as op
from ..compiler.codegen import reducers
from ..core.geometry import Shape, checked_axes, integers
from ..core.layout import part_dtype
from ..core.promotion import BOOL, accumulator
from ..errors import ArgumentError
from ..graph import nodes, views
from ..graph.derivatives import stopped
from ..graph.functions import Function
from ..graph.nodes import Node, apply, cast
from ..ops.linalg.factoring import float_dtype
from ..ops.reduce import moments, reductions
from ..ops.reduce.reductions import Axes
from .decompositions import svdvals


def _widened(name: str, x: Node) -> Node:
    return cast(x, accumulator(float_dtype(name, x.dtype)))


def _extreme(power: float, sizes: Node, over: Axes) -> Node:
    if power < 0:
        return reductions.smallest(sizes, over)
    return (reductions.largest if over.elements else reductions.total)(sizes, over)


def _vector_norm(name: str, axis: Shape | None, keepdims: bool, power: float, x: Node) -> Node:
    over, wide = Axes.of(name, x, axis, keepdims), _widened(name, x)
    if power == 2:
        scale = reducers.square_scale(8 * part_dtype(wide.dtype).itemsize)
        scaled = [nodes.each_part(lambda part, n=n: part * n, wide) for n in (scale, 1 / scale)]  # type: ignore[misc]
        found = over.reduce(reducers.LENGTH, *map(nodes.squared_size, (*scaled, wide)))
    elif math.isinf(power):
        found = _extreme(power, apply(op.ABS, wide), over)
    elif power in (0, 1):
        terms = apply(op.ABS, wide) if power else cast(cast(x, BOOL), part_dtype(wide.dtype))
        found = reductions.total(terms, over)
    else:
        # Dividing by the dominant term first keeps every power from overflowing.
        sizes, rows = apply(op.ABS, wide), over._replace(keepdims=True)
        if over.elements:
            unit = _extreme(power, sizes, rows)
        else:
            unit = nodes.as_node(x.target, name, 1, sizes.dtype)
        unit = nodes.where(apply(op.ISFINITE, unit) & (unit > 0), stopped(unit), 1.0)
        total = reductions.total(apply(op.POW, sizes / unit, power), rows)
        found = views.with_unit_axes(moments.root(total, power) * unit, over.result)
    return cast(found, part_dtype(float_dtype(name, x.dtype)))


def _extreme_sum(name: str, axes: Shape, keepdims: bool, power: float, x: Node) -> Node:
    """The largest or smallest sum of magnitudes: of columns for a power of ±1, rows for ±inf."""
    sizes = apply(op.ABS, _widened(name, x))
    sums = reductions.total(sizes, Axes.of(name, x, axes[math.isinf(power)], True))
    found = _extreme(power, sums, Axes.of(name, sums, axes, True))
    found = views.with_unit_axes(found, Axes.of(name, x, axes, keepdims).result)
    return cast(found, part_dtype(float_dtype(name, x.dtype)))


_VECTOR_NORM, _EXTREME_SUM = Function("norm", _vector_norm), Function("norm", _extreme_sum)


def _of_vectors(name: str, x: Any, axis: Any, keepdims: bool, order: Any) -> Array:
    axes = None if axis is None else integers(axis, f"{name}: axis")
    power = calls.real(order, f"{name}: ord")
    return dispatch((_VECTOR_NORM, name, axes, bool(keepdims), power), (x,))


def _of_matrices(name: str, x: Array, axes: Any, keepdims: bool, order: Any) -> Array:
    axes = checked_axes(axes, x.ndim, name)
    if not isinstance(order, str):
        order = calls.real(order, f"{name}: ord")
    if order == "fro":
        return _of_vectors(name, x, axes, keepdims, 2)
    if order in (1, -1, math.inf, -math.inf):
        return dispatch((_EXTREME_SUM, name, axes, bool(keepdims), order), (x,))
    if order not in (2, -2, "nuc"):
        raise ArgumentError(f'{name}: ord is {order!r}; use "fro", "nuc", or ±1, ±2 or ±inf')
    values = svdvals(x._permuted((*(axis for axis in range(x.ndim) if axis not in axes), *axes)))
    found = _of_vectors(name, values, -1, False, 1 if order == "nuc" else order * math.inf)
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return found.reshape(kept) if keepdims else found


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The norm of the elements along one axis, several, or all.

    Args:
        ord: The power: 0 counts what is not zero, and `inf` gives the largest magnitude.

    Example:
        emc.linalg.vector_norm([[3, 4], [0, 1]], axis=1)  # [5.0, 1.0]
    """
    return _of_vectors("vector_norm", x, axis, keepdims, ord)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of each matrix.

    Args:
        ord: "fro"; 1 or `inf` for the largest sum of a column's or a row's magnitudes; 2 for the
            largest singular value, and "nuc" for their sum. A negative one takes the smallest.
            Singular values come from `svdvals`, which may use the host.

    Example:
        emc.linalg.matrix_norm([[1, -2], [3, 4]], ord=1)  # 6.0
    """
    return _of_matrices("matrix_norm", asarray(x), (-2, -1), keepdims, ord)


def norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """`vector_norm` for one axis and `matrix_norm` for two. The default is the 2-norm of all.

    Example:
        emc.linalg.norm([3, 4])  # 5.0
    """
    x = asarray(x)
    axes = tuple(range(x.ndim)) if axis is None else integers(axis, "norm: axis")
    if (axis is not None or ord is not None) and len(axes) not in (1, 2):
        raise ArgumentError(f"norm: give one or two axes of shape {x.shape}, not {axes}")
    if ord is None or len(axes) == 1:
        return _of_vectors("norm", x, axes, keepdims, 2 if ord is None else ord)
    return _of_matrices("norm", x, axes, keepdims, ord)
