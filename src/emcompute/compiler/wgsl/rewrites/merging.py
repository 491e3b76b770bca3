"""Makes several variables one, for a device that refuses to bind the same memory twice."""

from collections.abc import Mapping

from ..editor import Editor
from ..interface import Interface
from ..source import Source
from ..tree import nodes_in
from .edits import rename


def with_variables_merged(interface: Interface, replacements: Mapping[str, str]) -> Source:
    """Replace each variable named by a key with the one named by its value, of the same type."""
    module, editor, users = interface.module, Editor(interface.source), interface.module.functions
    kept = {
        name: rename(module, editor, interface.declarations[name], users)
        for name in dict.fromkeys(replacements.values())
    }
    for node in nodes_in(users):
        if node.kind == "name" and node.local is None and node.text in replacements:
            editor.replace(node.word, kept[replacements[node.text]])
    return interface.source.rewritten(editor.pieces())
