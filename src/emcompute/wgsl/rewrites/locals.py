"""Edits of declarations that several rewrites need."""

from collections.abc import Iterable

from ..editor import Editor
from ..parser import Module
from ..tree import Declaration, Node, Statement


def rename(
    module: Module, editor: Editor, declared: Declaration, users: Iterable[Declaration]
) -> str:
    """Give a declaration a name that hides nothing, and return it."""
    name = f"{module.prefix}_{declared.name}"
    editor.replace(declared.word, name)
    for user in users:
        for node in user.nodes:
            if node.kind == "name" and module.declaration_of(node) is declared:
                editor.replace(node.word, name)
    return name


def capture_indices(module: Module, editor: Editor, pointer: Statement) -> dict[Node, str]:
    """Have a `let` pointer's indices worked out into variables first. Returns those, by access."""
    names, lines = {}, []
    for access in pointer.values[0].path():
        if access.kind == "index":
            index = access.children[1]
            names[access] = name = f"{module.prefix}index{access.at}"
            lines.append(f"var {name} = {editor.render(index)}; ")
            editor.replace(index, name)
    if pointer.header_of is None:
        editor.wrap(pointer, "".join(lines))
    else:
        editor.wrap(pointer.header_of, "{ " + "".join(lines), " }")
    return names
