"""Edits of declarations that several rewrites need."""

import re
import weakref
from collections.abc import Iterable

from ..editor import Editor, Located
from ..inference import is_pure
from ..parser import ParsedModule
from ..tree import Declaration, Expr, Statement

_USES: weakref.WeakKeyDictionary[Declaration, dict[int, list[Expr]]] = weakref.WeakKeyDictionary()


def rename(
    module: ParsedModule, editor: Editor, declared: Declaration, users: Iterable[Declaration]
) -> str:
    """Give a declaration a name that hides nothing, and return it."""
    name = f"{module.prefix}at{declared.at}__{declared.name}"
    editor.replace(declared.word, name)
    for user in users:
        for node in _uses(module, user).get(declared.at, ()):
            editor.replace(node.word, name)
    return name


def _uses(module: ParsedModule, user: Declaration) -> dict[int, list[Expr]]:
    """The names in a declaration, by where each is declared. One may have thousands to rename."""
    if user not in _USES:
        uses: dict[int, list[Expr]] = {}
        for node in user.nodes:
            if node.kind == "name" and (declared := module.declaration_of(node)):
                uses.setdefault(declared.at, []).append(node)
        _USES[user] = uses
    return _USES[user]


def as_written(name: str) -> str:
    """The user's name for a declaration that has been renamed."""
    return re.sub(r"^(emc\d+_at\d+__)+", "", name)


def capture_indices(module: ParsedModule, editor: Editor, pointer: Statement) -> dict[Expr, str]:
    """Have a `let` pointer's indices worked out into variables first. Returns those, by access."""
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
    """Whether working it out has no effect."""
    return all(is_pure(module, node) for node in value.walk() if node.kind == "call")
