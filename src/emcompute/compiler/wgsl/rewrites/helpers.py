"""Puts calls of generated functions in place of operators, and adds those to the text."""

from ..editor import Editor, Located
from ..text import Fragment
from ..tree import Expr, Statement
from ..types import DataType, VectorType, scalar_of
from .rewriter import Rewriter


def typed_helper(
    rewriter: Rewriter, stem: str, kind: DataType, parameters: str, result: object, body: str
) -> str:
    """Declare a function, once for each scalar or vector `kind`. Returns its name."""
    name = f"{stem}{getattr(kind, 'count', '')}_{scalar_of(kind)}"
    return rewriter.declare(name, f"fn ${name}({parameters}) -> {result} {{ {body} }}")


def components(kind: DataType) -> list[str]:
    """What follows the name of a scalar or a vector to give each of its numbers."""
    return [f".{axis}" for axis in "xyzw"[: kind.count]] if isinstance(kind, VectorType) else [""]


def operands(operation: Expr) -> Located:
    """A binary operation without its round brackets."""
    return Located(operation.children[0].start, operation.children[1].end)


def as_call(editor: Editor, operation: Expr, head: str) -> None:
    """`a op b` becomes `head a, b)`, with both operands converted to the type of the result."""
    editor.replace(operation.word, f"), {operation.type}(")
    editor.wrap(operands(operation), f"{head}{operation.type}(", "))")


def assign_call(editor: Editor, statement: Statement, head: str) -> None:
    """`a op= b` becomes `a = head a, b)`. It copies `a`, so make the edits inside that first."""
    target, value = statement.values
    before = f" = {head}{editor.render(target)}, {target.type}("
    editor.replace(Located(target.end, value.start), before)
    editor.wrap(Located(target.end, value.end), after="))")


def rewritten_pieces(rewriter: Rewriter) -> list[Fragment]:
    """What the entry point reaches, with its edits, and then the generated declarations."""
    interface = rewriter.interface
    helpers = "\n".join(["", *rewriter.helpers.values()])
    pieces = rewriter.module.part(rewriter.editor, interface.usage.reached)
    return [*pieces, Fragment(helpers, interface.source, interface.entry.at)]
