"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from ...core.geometry import MAX_RANK, Shape, checked_axes, checked_axis, integers, whole_number
from ...core.promotion import accumulator, promote
from ...errors import ArgumentError
from ...graph import views
from ...graph.functions import Function
from ...graph.nodes import Node, cast, conjugate
from ...ops.index import joining
from ...ops.matmul import contraction
from ...ops.reduce import reductions
from .. import calls
from ..array import Array, dispatch, wrap
from ..calls import MATMUL
from ..conversion import is_number
from .creation import together
from .elementwise import multiply
from .shapes import ndim
from .special_arrays import diagonal

__all__ = [
    "cross",
    "dot",
    "einsum",
    "inner",
    "matmul",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
]


def matmul(x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
    """The product of vectors, matrices or broadcast batches of matrices, as in NumPy.

    Args:
        x1, x2: Arrays or host data. float16 is added up in float32, and integers wrap.
        out: An Array of the result's shape to write it to. It may be an operand.

    Example:
        emc.matmul([[1, 2], [3, 4]], [1, 1])  # [3, 7]
    """
    return dispatch(MATMUL, (x1, x2), out)


def _tensordot(name: str, mine: Shape, theirs: Shape, a: Node, b: Node) -> Node:
    mine, theirs = checked_axes(mine, len(a.shape), name), checked_axes(theirs, len(b.shape), name)
    if [a.shape[axis] for axis in mine] != [b.shape[axis] for axis in theirs]:
        raise ArgumentError(
            f"{name}: axes {mine} of shape {a.shape} and {theirs} of {b.shape} do not match"
        )
    left, right = ascii_lowercase[: len(a.shape)], list(ascii_uppercase[: len(b.shape)])
    for own, other in zip(mine, theirs, strict=True):
        right[other] = left[own]
    wanted = "".join([c for c in (*left, *right) if (c in left) != (c in right)])
    return contraction.contract(name, [left, "".join(right)], wanted, [a, b])


def _moved_last(name: str, axis: int, *operands: Node) -> list[Node]:
    return [views.moved(x, checked_axis(axis, len(x.shape), name), -1) for x in operands]


def _vecdot(axis: int, a: Node, b: Node) -> Node:
    a, b = _moved_last("vecdot", axis, a, b)
    if a.shape[-1] != b.shape[-1]:
        raise ArgumentError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    dtype = promote(a.dtype, b.dtype)
    terms = conjugate(cast(a, accumulator(dtype))) * cast(b, accumulator(dtype))
    over = reductions.Axes.of("vecdot", terms, -1, False)
    return cast(reductions.total(terms, over, terms.dtype), dtype)


def _cross(axis: int, u: Node, v: Node) -> Node:
    u, v = _moved_last("cross", axis, u, v)
    if (u.shape[-1], v.shape[-1]) != (3, 3):
        raise ArgumentError(f"cross: the vectors have lengths {u.shape[-1]} and {v.shape[-1]}")
    a, b = ([views.narrowed(x, -1, n, n + 1) for n in range(3)] for x in (u, v))
    parts = [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)]
    return views.moved(joining.concat(-1, *parts), -1, axis)


_CROSS = Function("cross", _cross)
_TENSORDOT = Function("tensordot", _tensordot)
_VECDOT = Function("vecdot", _vecdot)
_EINSUM = Function("einsum", contraction.einsum)


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """The sums of products over some axes of each. The result has the other axes of both.

    Args:
        axes: A count, for the last of `x1` and the first of `x2`; or the axes of each, as a pair.

    Example:
        emc.tensordot([[1, 2], [3, 4]], [[1, 0], [0, 1]])  # 5
    """
    if (count := whole_number(axes)) is not None and 0 <= count <= MAX_RANK:
        axes = range(-count, 0), range(count)
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise ArgumentError(f"tensordot: axes is {axes!r}; give a count of axes or a pair")
    mine, theirs = (integers(each, "tensordot: axes") for each in axes)
    return dispatch((_TENSORDOT, "tensordot", mine, theirs), (x1, x2))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The dot products of vectors that lie along an axis, with `x1` conjugated. The other axes
    broadcast.

    Example:
        emc.vecdot([[1, 2], [3, 4]], [1, 1])  # [3, 7]
    """
    return dispatch((_VECDOT, calls.whole(axis, "vecdot: axis")), (x1, x2))


def vdot(a: Any, b: Any, /) -> Array:
    """The dot product of two flattened arrays, with `a` conjugated.

    Example:
        emc.vdot([[1, 2]], [3, 4])  # 11
    """
    a, b = together(a, b)
    return vecdot(a.reshape(-1), b.reshape(-1))


def dot(a: Any, b: Any, out: Array | None = None) -> Array:
    """The sums of products over the last axis of `a`, and the second last or only axis of `b`.

    Example:
        emc.dot([1, 2], [3, 4])  # 11
    """
    ranks = ndim(a), ndim(b)
    if 0 in ranks:
        if not (is_number(a) and is_number(b)):
            a, b = together(a, b)
        return multiply(a, b, out=out)
    return dispatch(MATMUL if ranks[1] <= 2 else (_TENSORDOT, "dot", (-1,), (-2,)), (a, b), out)


def inner(a: Any, b: Any, /) -> Array:
    """The sums of products over the last axis of each.

    Example:
        emc.inner([[1, 2], [3, 4]], [1, 1])  # [3, 7]
    """
    if not (ndim(a) and ndim(b)):
        return dot(a, b)
    return dispatch((_TENSORDOT, "inner", (-1,), (-1,)), (a, b))


def outer(a: Any, b: Any, out: Array | None = None) -> Array:
    """The product of each element of `a` with each of `b`, as a matrix.

    Example:
        emc.outer([1, 2], [1, 10])  # [[1, 10], [2, 20]]
    """
    a, b = together(a, b)
    return multiply(a.reshape(a.size, 1), b.reshape(-1), out=out)


def cross(a: Any, b: Any, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of three that lie along an axis. The other axes broadcast.

    Example:
        emc.cross([1, 0, 0], [0, 1, 0])  # [0, 0, 1]
    """
    return dispatch((_CROSS, calls.whole(axis, "cross: axis")), (a, b))


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The sum of a diagonal.

    Example:
        emc.trace([[1, 2], [3, 4]])  # 5
    """
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype=dtype)


def einsum(
    subscripts: str,
    /,
    *operands: Any,
    out: Array | None = None,
    optimize: Any = True,
    dtype: Any = None,
) -> Array:
    """Sums of products over named axes, with NumPy's notation. With nothing to sum, it is a view.

    Args:
        optimize: It changes nothing: the pair with the smallest product always goes first.
        dtype: The operands are cast to it first.

    Example:
        emc.einsum("ij,kj->ik", [[1, 2]], [[1, 0], [1, 1]])  # [[1, 3]]
    """
    if not isinstance(subscripts, str) or not operands:
        raise ArgumentError('einsum: give subscripts such as "ij,jk->ik", and then the arrays')
    if len(operands) == 1 and out is None and dtype is None and type(operands[0]) is Array:
        view = contraction.rearranged(subscripts, operands[0]._view)
        if view is not None:
            return wrap(view)
    if dtype is not None:
        operands = tuple([x.astype(dtype, copy=False) for x in together(*operands)])
    return dispatch((_EINSUM, subscripts), operands, out)
