"""Functions that assemble arrays from blocks."""

from typing import Any

from ...core.geometry import MAX_RANK
from ...core.promotion import promote
from ...errors import ArgumentError
from ..array import Array
from ..conversion import is_number
from .creation import asarray, together
from .grids import spaced
from .manipulation import column_stack, concat

__all__ = ["block", "c_", "kron", "r_"]


def block(arrays: Any) -> Array:
    """Nested lists of arrays as one. The innermost lists are joined along the last axis.

    Example:
        emc.block([[emc.eye(2, dtype=int)], [5, 6]])  # [[1, 0], [0, 1], [5, 6]]
    """
    depths, leaves = zip(*_leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ArgumentError("block: the lists must all be nested equally deep")
    found = together(*leaves)
    rank, parts = max(depths[0], *[x.ndim for x in found]), iter(found)

    def joined(tree: Any, axis: int) -> Array:
        if not isinstance(tree, list):
            part = next(parts)
            return part[(*[None] * (rank - part.ndim), ...)]
        return concat([joined(item, axis + 1) for item in tree], axis)

    return joined(arrays, -depths[0]) if depths[0] else found[0].copy()


def _leaves(tree: Any, depth: int) -> list[tuple[int, Any]]:
    if isinstance(tree, tuple) or (isinstance(tree, list) and not (tree and depth < MAX_RANK)):
        raise ArgumentError(f"block: give lists that are not empty, at most {MAX_RANK} deep")
    if not isinstance(tree, list):
        return [(depth, tree)]
    return [leaf for item in tree for leaf in _leaves(item, depth + 1)]


def kron(a: Any, b: Any) -> Array:
    """The Kronecker product: a block for each element of `a`, which is that element times `b`.

    Example:
        emc.kron([1, 10], [1, 2])  # [1, 2, 10, 20]
    """
    a, b = together(a, b)
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    left = a.reshape([n for length in outer for n in (length, 1)])
    right = b.reshape([n for length in inner for n in (1, length)])
    product: Array = left * right
    return product.reshape([m * n for m, n in zip(outer, inner, strict=True)])


class _Joiner:
    """`r_[a, 0, 1:4]` joins arrays, numbers and slices along the first axis. `c_` takes vectors as
    columns, and joins along the last."""

    def __init__(self, takes_columns: bool) -> None:
        self._takes_columns = takes_columns

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        if not items or any(isinstance(item, str) for item in items):
            raise ArgumentError(
                "r_ and c_ take arrays, numbers and slices; use concat for the rest"
            )
        device = next((x.device for x in items if isinstance(x, Array)), None)
        items = [spaced(x, device) if isinstance(x, slice) else x for x in items]
        parts = together(*items)
        weak = [type(x) for x in items if is_number(x) and not hasattr(x, "dtype")]
        if weak and len(weak) < len(items):  # Python's numbers take the arrays' dtype.
            strong = [p.dtype for p, x in zip(parts, items, strict=True) if type(x) not in weak]
            dtype = promote(*strong, *weak)
            parts = [
                asarray(x, dtype, device) if type(x) in weak else p
                for p, x in zip(parts, items, strict=True)
            ]
        if not self._takes_columns:
            return concat([x if x.ndim else x[None] for x in parts])
        return column_stack(parts) if all(x.ndim <= 2 for x in parts) else concat(parts, -1)


r_, c_ = _Joiner(False), _Joiner(True)
