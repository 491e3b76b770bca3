"""Keeps the bools of workgroup memory as u32.

On NVIDIA's Vulkan driver, a store to one bool there overwrites its neighbours. So each such
variable gets a type with u32 in place of bool, and values are converted on the way in and out.
"""

from ..editor import Editor, Located
from ..inference import Inference
from ..interface import Interface
from ..text import Fragment
from ..tree import Declaration, Expr
from ..types import (
    SCALARS,
    ArrayType,
    DataType,
    PointerType,
    StructType,
    ValueType,
    VectorType,
    with_scalar,
)


def has_bool(kind: ValueType | None) -> bool:
    if isinstance(kind, StructType):
        return any(has_bool(member.type) for member in kind.members)
    return (
        has_bool(kind.element)
        if isinstance(kind, ArrayType | VectorType)
        else kind is SCALARS["bool"]
    )


def with_shared_bools_as_words(interface: Interface) -> list[Fragment]:
    module, editor = interface.module, Editor(interface.source)
    words = _Words(module.prefix)
    variables = {
        interface.declarations[n] for n, kind in interface.shared.items() if has_bool(kind)
    }
    inference = Inference(module, interface.resolver)
    for variable in variables:
        assert variable.type is not None
        kind, written = interface.shared[variable.name], module.unaliased(variable.type)
        text = words.type(kind)
        if isinstance(kind, ArrayType):  # Its length may be an override.
            text = f"array<{words.type(kind.element)}, {editor.render(written.children[1])}>"
        editor.replace(variable.type, text)

    def is_shared(node: Expr) -> bool:
        root = node.root()
        return root.kind == "name" and module.declaration_of(root) in variables

    for function in module.functions:
        inference.infer(function)
        _convert(function, editor, words, {n for n in function.nodes if is_shared(n)})
    helpers = Fragment(
        "\n".join(["", *words.helpers.values()]), interface.source, interface.entry.at
    )
    return [*editor.pieces(), helpers]


def _convert(function: Declaration, editor: Editor, words: "_Words", places: set[Expr]) -> None:
    stores = [s for s in function.statements if s.kind == "assign" and s.values[0] in places]
    unread = {node.children[0] for node in places if node.is_access}
    unread |= {statement.values[0] for statement in stores}
    for node in function.nodes:
        if node.kind == "call" and node.text == "workgroupUniformLoad":
            is_load = node.children[-1] in places
        else:
            is_load = node in places and node not in unread
        if is_load and not isinstance(node.type, PointerType) and has_bool(node.type):
            editor.wrap(node, f"{words.converter(node.type, False)}(", ")")
    for statement in stores:
        if has_bool(kind := statement.values[0].type):
            editor.wrap(statement.values[1], f"{words.converter(kind, True)}(", ")")
    for statement in function.statements:
        declared = statement.declared
        if declared and declared.is_pointer and declared.type and declared.value in places:
            editor.replace(Located(declared.word.end, declared.type.end), " ")


class _Words:
    """The types with u32 for bool, and the functions between the two."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.helpers: dict[str, str] = {}

    def type(self, kind: DataType) -> str:
        if not has_bool(kind):
            return str(kind)
        if isinstance(kind, ArrayType):
            return f"array<{self.type(kind.element)}, {kind.count}>"
        if not isinstance(kind, StructType):
            return str(with_scalar(kind, SCALARS["u32"]))
        name = f"{self._prefix}words_{kind.name}"
        members = ", ".join(f"{member.name}: {self.type(member.type)}" for member in kind.members)
        self.helpers[name] = f"struct {name} {{ {members} }}"
        return name

    def converter(self, kind: ValueType | None, to_words: bool) -> str:
        assert isinstance(kind, DataType)
        bools, words = str(kind), self.type(kind)
        given, made = (bools, words) if to_words else (words, bools)
        stem = "".join(c if c.isalnum() else "_" for c in str(kind))
        name = f"{self._prefix}{'to' if to_words else 'from'}_words_{stem}"

        def part(text: str, own: DataType) -> str:
            return f"{self.converter(own, to_words)}({text})" if has_bool(own) else text

        if name not in self.helpers:
            x, r, i = (self._prefix + letter for letter in "xri")
            body = f"return {made}({x});"
            if isinstance(kind, StructType):
                parts = [part(f"{x}.{member.name}", member.type) for member in kind.members]
                body = f"return {made}({', '.join(parts)});"
            elif isinstance(kind, ArrayType):
                each = f"{r}[{i}] = {part(f'{x}[{i}]', kind.element)};"
                loop = f"for (var {i} = 0; {i} < {kind.count}; {i}++) {{ {each} }}"
                body = f"var {r}: {made}; {loop} return {r};"
            self.helpers[name] = f"fn {name}({x}: {given}) -> {made} {{ {body} }}"
        return name
