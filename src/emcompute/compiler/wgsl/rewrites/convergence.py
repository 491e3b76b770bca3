"""Keeps barriers working on NVIDIA's OpenGL.

Where threads leave an inner loop at different times, and no barrier follows it in the loop around
it, that driver does not bring them together before the next round. Each part of a warp then counts
as the whole at a barrier, which lets threads through early. A barrier at the end of the round
brings them together.
"""

from ..analysis.flow import completes, exits
from ..interface import Interface
from ..parser import ParsedModule
from ..source import Source
from ..text import Text
from ..tree import LOOPS, Statement
from .rewriter import Rewriter


def end_rounds_together(rewriter: Rewriter) -> None:
    """A loop with a `continue` is left alone: naga lets some threads take that and not others, and
    those would miss the new barrier."""
    module = rewriter.module
    for loop in rewriter.statements:
        if loop.kind not in LOOPS or not module.synchronises(loop):
            continue
        body = loop.parts[0]
        parts = [each for each in body.parts if each is not loop.update]
        if not (parts and completes(body)) or any(node.is_barrier for node in parts[-1].values):
            continue
        if _has_loop(module, body) and all(jump.kind != "continue" for jump in exits(body)):
            rewriter.editor.wrap(parts[-1], after=" workgroupBarrier();")


def converging(text: str, entry_point: str) -> str:
    """The same, as a pass of its own for the library's kernels."""
    source = Source(text, None)
    end_rounds_together(rewriter := Rewriter(Interface(source, entry_point)))
    return Text(source.name, rewriter.pieces()).text if rewriter.editor.edit_count else text


def _has_loop(module: ParsedModule, body: Statement) -> bool:
    calls = [node for node in module.with_callees(body.nodes()) if node.kind == "call"]
    callees = filter(None, map(module.declaration_of, calls))
    statements = [*body.walk(), *[each for callee in callees for each in callee.statements]]
    return any(each.kind in LOOPS for each in statements)
