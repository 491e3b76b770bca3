"""Keeps the bools of workgroup memory as u32.

On NVIDIA's Vulkan driver, a store to one bool there overwrites its neighbours. So each such
variable gets a type with u32 in place of bool, and values are converted on the way in and out.
"""

import re

from ..interface import Interface
from ..text import Fragment
from ..tree import Declaration, Expr
from ..types import SCALARS, ArrayType, DataType, StructType, ValueType, has_bool, with_scalar
from .edits import ModuleEdits, drop_pointer_types


def with_shared_bools_as_words(interface: Interface) -> list[Fragment]:
    module, words = interface.module, _Words(interface.module)
    editor = words.editor
    variables = {module.declarations[n]: t for n, t in interface.shared.items() if has_bool(t)}
    for variable, kind in variables.items():
        assert variable.type is not None
        text = words.type(kind)
        if isinstance(kind, ArrayType):  # Its length may be an override.
            length = editor.render(module.unaliased(variable.type).children[1])
            text = f"array<{words.type(kind.element)}, {length}>"
        editor.replace(variable.type, text)

    def is_shared(node: Expr) -> bool:
        root = node.root()
        return root.kind == "name" and module.declaration_of(root) in variables

    for function in module.functions:
        interface.inference.infer(function)
        words.convert_accesses(function, set(filter(is_shared, function.nodes)))
    drop_pointer_types(editor, module.functions, is_shared)
    return [*editor.pieces(), words.helper_text(interface.entry.at)]


class _Words(ModuleEdits):
    """Declares the types that have u32 in place of bool, and the conversions to and from them."""

    def convert_accesses(self, function: Declaration, places: set[Expr]) -> None:
        stores = [s for s in function.statements if s.kind == "assign" and s.values[0] in places]
        unread = {node.children[0] for node in places if node.is_access}
        unread |= {statement.values[0] for statement in stores}
        for node in function.nodes:
            if node.kind == "call" and node.text == "workgroupUniformLoad":
                is_load = node.children[-1] in places
            else:
                is_load = node in places and node not in unread
            if is_load and has_bool(node.type):
                self.editor.wrap(node, f"{self._converter(node.type, to_words=False)}(", ")")
        for target, *values in (statement.values for statement in stores):
            if has_bool(target.type):
                self.editor.wrap(values[0], f"{self._converter(target.type, to_words=True)}(", ")")

    def type(self, kind: DataType) -> str:
        if not has_bool(kind):
            return str(kind)
        if isinstance(kind, ArrayType):
            return f"array<{self.type(kind.element)}, {kind.count}>"
        if not isinstance(kind, StructType):
            return str(with_scalar(kind, SCALARS["u32"]))
        members = ", ".join(f"{member.name}: {self.type(member.type)}" for member in kind.members)
        return self.declare(f"words_{kind.name}", f"struct $words_{kind.name} {{ {members} }}")

    def _converter(self, kind: ValueType | None, to_words: bool) -> str:
        assert isinstance(kind, DataType)
        bools, words = str(kind), self.type(kind)
        given, made = (bools, words) if to_words else (words, bools)
        name = re.sub(r"\W", "_", f"{'to' if to_words else 'from'}_words_{kind}")
        if name in self.helpers:
            return self.prefix + name

        def part(text: str, own: DataType) -> str:
            return f"{self._converter(own, to_words)}({text})" if has_bool(own) else text

        body = f"return {made}($x);"
        if isinstance(kind, StructType):
            parts = [part(f"$x.{member.name}", member.type) for member in kind.members]
            body = f"return {made}({', '.join(parts)});"
        elif isinstance(kind, ArrayType):
            each = f"$r[$i] = {part('$x[$i]', kind.element)};"
            loop = f"for (var $i = 0; $i < {kind.count}; $i++) {{ {each} }}"
            body = f"var $r: {made}; {loop} return $r;"
        return self.function(name, f"$x: {given}", made, body)
