"""Keeps indices inside workgroup, private and local memory, where no hardware does.

naga clamps every one. That stops a driver from keeping a local array in registers and from
merging neighbouring loads, so here an index that is proved to be in range is left alone.
"""

from ..tree import Node
from ..types import Array, Matrix, Pointer, Vector
from .rewriter import Rewriter


def indexed(access: Node) -> Array | Matrix | Vector | None:
    """The type that an index goes into, if it is known."""
    kind = access.children[0].type
    kind = kind.target if isinstance(kind, Pointer) else kind
    return kind if isinstance(kind, Array | Matrix | Vector) else None


def clamp_indices(rewriter: Rewriter) -> bool:
    """Returns whether all are now in range. If not, the compiler's checks have to stay."""
    is_complete = True
    for function in rewriter.interface.usage.functions:
        for access in function.nodes:
            if access.kind != "index" or rewriter.is_in_buffer(access):
                continue
            index = access.children[1]
            if index.kind == "number":  # The compiler has checked it.
                continue
            known, kind = rewriter.ranges[index], indexed(access)
            if kind is None or kind.count is None:
                is_complete = False
            elif not known.is_within(0, kind.count - 1):
                rewriter.editor.wrap(index, "min(u32(", f"), {kind.count - 1}u)")
    return is_complete
