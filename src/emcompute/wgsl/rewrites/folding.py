"""Writes out the values of built-in functions that naga cannot work out at compile time."""

from collections.abc import Iterable
from typing import Any

from ..arithmetic import Number
from ..editor import Editor
from ..inference import is_pure
from ..parser import Module
from ..resolver import SHAPED, Resolver
from ..tree import Declaration
from ..types import SCALARS


def fold_builtins(
    module: Module, resolver: Resolver, editor: Editor, declarations: Iterable[Declaration]
) -> None:
    """Replace each call of one, and each member of its result, whose value the resolver knows."""
    for declaration in declarations:
        for node in declaration.nodes:
            call = node.children[0] if node.kind == "member" else node
            if call.kind != "call" or module.declaration_of(call) or not is_pure(module, call):
                continue
            if call.text == "array" or call.text in SCALARS or SHAPED.match(call.text):
                continue
            if isinstance(value := resolver.known(node), Number | list):
                editor.replace(node, f" {_literal(value)} ")


def _literal(value: Any) -> str:
    if isinstance(value, Number):
        text = str(value.value).lower()
        return f"{value.type}({text})" if value.type in SCALARS else text
    is_matrix = isinstance(value[0], list)
    shape = f"mat{len(value)}x{len(value[0])}" if is_matrix else f"vec{len(value)}"
    return f"{shape}({', '.join(map(_literal, value))})"
