"""Keeps indices inside their arrays, where no hardware does.

naga clamps every one. That stops a driver from keeping a local array in registers and from
merging neighbouring loads, so here an index that is proved to be in range is left alone.
"""

from collections.abc import Collection

from ..tree import Expr
from ..types import ArrayType, MatrixType, VectorType, pointee
from .edits import around_index
from .rewriter import Rewriter


def indexed(access: Expr) -> ArrayType | MatrixType | VectorType | None:
    """The type that an index goes into, if it is known."""
    kind = pointee(access.children[0].type)
    return kind if isinstance(kind, ArrayType | MatrixType | VectorType) else None


def may_stray(rewriter: Rewriter, access: Expr) -> bool:
    """Whether an index may be out of range. Index 0 never is, since no array is empty."""
    known, kind = rewriter.ranges[access.children[1]], indexed(access)
    return not known.is_within(0, ((kind and kind.count) or 1) - 1)


def clamp_indices(rewriter: Rewriter, spared: Collection[Expr]) -> bool:
    """Clamp the indices outside buffers. Returns whether all are now in range, or `spared`. If
    not, the compiler's checks have to stay."""
    clamped = [_clamp(rewriter, access) for access in _unproved(rewriter, spared)]
    return all(clamped)


def clamp_constant_indices(rewriter: Rewriter, spared: Collection[Expr]) -> None:
    """Clamp constant indices, which naga never checks against a length that is an override."""
    interface = rewriter.interface
    if not (interface.shared and any(each.kind == "override" for each in interface.usage.reached)):
        return
    for access in _unproved(rewriter, spared):
        low, high = rewriter.ranges[access.children[1]]
        if low == high:
            _clamp(rewriter, access)


def _unproved(rewriter: Rewriter, spared: Collection[Expr]) -> list[Expr]:
    """The accesses outside buffers whose index may be out of range."""
    accesses = [node for node in rewriter.nodes if node.kind == "index" and node not in spared]
    return [a for a in accesses if not rewriter.is_in_buffer(a) and may_stray(rewriter, a)]


def _clamp(rewriter: Rewriter, access: Expr) -> bool:
    kind = indexed(access)
    if kind is None or kind.count is None:
        return False
    around_index(rewriter.editor, access, "min(u32(", f"), {kind.count - 1}u)")
    return True
