"""Lets functions take storage and workgroup pointers, which browsers accept and naga does not.

Such a function is copied for each variable that it is called on. The copy takes the indices that
lead into the variable, and makes the pointer from them itself.
"""

from typing import NamedTuple

from ...errors import LimitError
from ..editor import Editor
from ..parser import Module
from ..text import Piece
from ..tree import Declaration, Node
from .locals import capture_indices, rename

MAX_COPIES = 4096

_SPACES = ("storage", "workgroup", "uniform")


class _Target(NamedTuple):
    #: The place that a pointer points to, with `{}` for each index.
    pattern: str
    indices: tuple[str, ...]


def without_pointer_parameters(module: Module) -> list[Piece]:
    return _Copier(module).pieces()


class _Copier:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._pointers = {
            function: [each for each in function.members if self._is_refused(each)]
            for function in module.functions
        }
        #: The name of each copy that is called, by its function and its pointers' patterns.
        self._names: dict[tuple[Declaration, tuple[str, ...]], str] = {}
        self._waiting = [(f, f.name, list[str]()) for f, own in self._pointers.items() if not own]

    def _is_refused(self, parameter: Declaration) -> bool:
        assert parameter.type is not None
        kind = self._module.unaliased(parameter.type)
        return kind.text == "ptr" and kind.children[0].text in _SPACES

    def pieces(self) -> list[Piece]:
        source = self._module.source
        editor = Editor(source)
        for function in self._pointers:
            editor.replace(function, "")
        pieces = editor.pieces()
        for function, name, patterns in self._waiting:
            pieces += [Piece("\n", source, function.start), *self._copy(function, name, patterns)]
        return pieces

    def _copy(self, function: Declaration, name: str, patterns: list[str]) -> list[Piece]:
        module, editor = self._module, Editor(self._module.source)
        assert function.body is not None
        editor.replace(function.word, name)
        # A parameter with the name of a variable would hide it from the pointer into it.
        names = {
            parameter: rename(module, editor, parameter, [function])
            for parameter in function.members
            if patterns and parameter.name in module.declarations
        }
        targets: dict[Declaration | None, _Target] = {}
        prologue = ""
        for parameter, pattern in zip(self._pointers[function], patterns, strict=True):
            stem = f"{module.prefix}at{parameter.at}"
            indices = tuple(f"{stem}_{number}" for number in range(pattern.count("{}")))
            targets[parameter] = _Target(pattern, indices)
            editor.replace(parameter, ", ".join(f"{each}: i32" for each in indices or [stem]))
            prologue += (
                f"let {names.get(parameter, parameter.name)} = &{pattern.format(*indices)}; "
            )
        for statement in function.statements:
            for value in statement.values:
                for call in value.walk():
                    self._redirect(call, editor, targets)
            declared = statement.declared
            if declared is not None and declared.is_pointer:
                (value,) = statement.values
                if value.root().local is None or value.root().local in targets:
                    captured = capture_indices(module, editor, statement)
                    targets[declared] = _target_of(value, targets, captured)
        if prologue:
            editor.wrap(function.body, "{ " + prologue, " }")
        return editor.pieces(function)

    def _redirect(
        self, call: Node, editor: Editor, targets: dict[Declaration | None, _Target]
    ) -> None:
        function = self._module.declaration_of(call) if call.kind == "call" else None
        if function is None or not self._pointers.get(function):
            return
        patterns = []
        for parameter, argument in zip(function.members, call.children[1:], strict=True):
            if parameter in self._pointers[function]:
                accesses = [each for each in argument.path() if each.kind == "index"]
                indices = {each: editor.render(each.children[1]) for each in accesses}
                pattern, texts = _target_of(argument, targets, indices)
                editor.replace(argument, ", ".join(f"i32({text})" for text in texts) or "0")
                patterns.append(pattern)
        key = function, tuple(patterns)
        if key not in self._names:
            if len(self._names) == MAX_COPIES:
                raise LimitError(
                    f"{self._module.source.where(call.start)}: functions are called on over "
                    f"{MAX_COPIES:,} combinations of storage and workgroup pointers"
                )
            self._names[key] = f"{self._module.prefix}{len(self._names)}_{function.name}"
            self._waiting.append((function, self._names[key], patterns))
        editor.replace(call.word, self._names[key])


def _target_of(
    pointer: Node, targets: dict[Declaration | None, _Target], indices: dict[Node, str]
) -> _Target:
    base, *accesses = pointer.path()
    pattern, texts = _Target(base.text, ()) if base.local is None else targets[base.local]
    for access in accesses:
        if access.kind == "member":
            pattern += f".{access.text}"
        elif access.kind == "index":
            pattern, texts = pattern + "[{}]", (*texts, indices[access])
    return _Target(pattern, texts)
