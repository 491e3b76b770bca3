"""The edits that several repairs and rewrites share."""

import re
from collections.abc import Callable, Iterable

from ..editor import Editor, Located
from ..inference import is_pure
from ..parser import ParsedModule
from ..text import Fragment
from ..tree import Declaration, Expr, Statement, statements_in
from ..types import DataType, VectorType


class ModuleEdits:
    """The edits of a module's text, and the generated declarations that they need."""

    def __init__(self, module: ParsedModule) -> None:
        self.module, self.prefix = module, module.prefix
        self.editor = Editor(module.source)
        #: The text of each generated declaration, by its name without the prefix.
        self.helpers: dict[str, str] = {}

    def declare(self, name: str, text: str) -> str:
        """Add a declaration, in whose text `$` stands for the prefix. Returns its full name."""
        self.helpers.setdefault(name, text.replace("$", self.prefix))
        return self.prefix + name

    def function(self, name: str, parameters: str, result: object, body: str) -> str:
        """Declare a function that has a result. Returns its full name."""
        return self.declare(name, f"fn ${name}({parameters}) -> {result} {{ {body} }}")

    def helper_text(self, offset: int) -> Fragment:
        """The generated declarations. An error in them is reported at `offset` in the source."""
        return Fragment("\n".join(["", *self.helpers.values()]), self.module.source, offset)


def rename(
    module: ParsedModule, editor: Editor, declared: Declaration, users: Iterable[Declaration]
) -> str:
    """Give a declaration a name that hides nothing, and return it."""
    name = f"{module.prefix}at{declared.at}__{declared.name}"
    editor.replace(declared.word, name)
    is_global = module.declarations.get(declared.name) is declared
    for user in users:
        for node in user.uses.get(declared.name if is_global else declared, ()):
            editor.replace(node.word, name)
    return name


def as_written(name: str) -> str:
    """The user's name for a declaration that has been renamed."""
    return re.sub(r"^(emc\d+_at\d+__)+", "", name)


def capture_indices(module: ParsedModule, editor: Editor, pointer: Statement) -> dict[Expr, str]:
    """Evaluate the indices of a statement's place into variables first. Returns their names."""
    names, lines = {}, []
    for access in pointer.values[0].path():
        if access.kind == "index":
            index = access.children[1]
            names[access] = name = f"{module.prefix}index{access.at}"
            lines.append(f"var {name} = {editor.render(index)}; ")
            editor.replace(index, name)
            if (checked := bracketed(editor, access)).strip() != name:
                lines.append(f"var {name}_checked = {checked}; ")
                editor.replace(Located(access.at, index.end), f"[{name}_checked")
    put_before(editor, pointer, "".join(lines))
    return names


def drop_pointer_types(
    editor: Editor, functions: Iterable[Declaration], has_changed: Callable[[Expr], bool]
) -> None:
    """Remove the written type of each `let` pointer into a variable whose own type has changed."""
    for pointer in filter(None, (statement.declared for statement in statements_in(functions))):
        if pointer.type and pointer.points_into and has_changed(pointer.points_into):
            editor.replace(Located(pointer.word.end, pointer.type.end), " ")


def put_before(editor: Editor, statement: Statement, text: str) -> None:
    """Add statements before one, which may be the first clause of a `for`."""
    if statement.header_of is None:
        editor.wrap(statement, text)
    else:
        editor.wrap(statement.header_of, "{ " + text, " }")


def around_index(editor: Editor, access: Expr, before: str, after: str) -> None:
    """Put text around an index. It belongs to the brackets, so edits of the index stay inside."""
    editor.replace(access.word, f"[{before}{editor.render(access.word)[1:]}")
    editor.wrap(Located(access.at, access.children[1].end), after=after)


def bracketed(editor: Editor, access: Expr) -> str:
    """What stands between the brackets of an access, with the text of `around_index`."""
    return editor.render(Located(access.at, access.children[1].end))[1:]


def is_plain(module: ParsedModule, value: Expr) -> bool:
    """Whether evaluating it has no side effect."""
    return all(is_pure(module, node) for node in value.walk() if node.kind == "call")


def components(kind: DataType) -> list[str]:
    """The suffixes that pick each number of a scalar or a vector."""
    return [f".{axis}" for axis in "xyzw"[: kind.count]] if isinstance(kind, VectorType) else [""]


def operands(operation: Expr) -> Located:
    """The span of a binary operation without its round brackets."""
    return Located(operation.children[0].start, operation.children[1].end)


def as_call(editor: Editor, operation: Expr, head: str, kind: object) -> None:
    """Turn `a op b` into `head a, b)`, with both operands converted to the type `kind`."""
    editor.replace(operation.word, f"), {kind}(")
    editor.wrap(operands(operation), f"{head}{kind}(", "))")


def assign_call(editor: Editor, statement: Statement, head: str) -> None:
    """Turn `a op= b` into `a = head a, b)`. It copies `a`, so make the edits inside `a` first."""
    target, value = statement.values
    before = f" = {head}{editor.render(target)}, {target.type}("
    editor.replace(Located(target.end, value.start), before)
    editor.wrap(Located(target.end, value.end), after="))")
