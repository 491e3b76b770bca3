"""Writes a function's body as WGSL that a person can read.

A value that nothing uses is left out, and one that is used once is written where it is used.
"""

import re
from collections import Counter
from typing import NamedTuple

from .nodes import Block, Statement
from .values import Value

_LONGEST_INLINE = 60
_IS_COMPOUND = re.compile(r"^[-!~]|\} \S+ \{")


class _Text(NamedTuple):
    text: str
    #: Whether it needs brackets as the operand of an operator.
    is_compound: bool
    loads: bool


def emit(body: Block) -> list[str]:
    emitter = _Emitter()
    emitter.count(body)
    emitter.block(body, "    ")
    return emitter.lines


class _Emitter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._uses: Counter[int] = Counter()
        self._names: dict[int, str] = {}
        #: Values that wait for their only use.
        self._pending: dict[int, _Text] = {}

    def count(self, block: Block) -> None:
        for item in reversed(block.items):
            if isinstance(item, Statement):
                if item.body is not None:
                    self.count(item.body)
                self._uses.update(map(id, item.operands))
            elif self._uses[id(item)]:
                self._uses.update(map(id, item._operands))

    def block(self, block: Block, indent: str) -> None:
        for item in block.items:
            if isinstance(item, Statement):
                self._statement(item, indent)
            elif uses := self._uses[id(item)]:
                text = self._fill(item._template, item._operands, item._loads)
                # A lone constant gets a name so that the compiler does not evaluate its uses.
                is_named_constant = item._template == "{}" and not item._loads
                if uses == 1 and len(text.text) <= _LONGEST_INLINE and not is_named_constant:
                    self._pending[id(item)] = text
                else:
                    self._name(id(item), text, indent)

    def _statement(self, statement: Statement, indent: str) -> None:
        if statement.template.startswith("for"):  # Its bounds are worked out once, before it.
            self._name_pending(indent, everything=True)
        line = self._fill(statement.template, statement.operands, False).text
        self._name_pending(indent, everything=statement.body is not None)
        if statement.body is None:
            self.lines.append(indent + line)
            return
        opening = self.lines.pop() + " " if line == "else" else indent
        self.lines.append(f"{opening}{line} {{")
        self.block(statement.body, indent + "    ")
        self.lines.append(indent + "}")

    def _name_pending(self, indent: str, everything: bool) -> None:
        for key in [key for key, text in self._pending.items() if everything or text.loads]:
            self._name(key, self._pending.pop(key), indent)

    def _name(self, key: int, text: _Text, indent: str) -> None:
        self._names[key] = name = f"v{len(self._names)}"
        self.lines.append(f"{indent}let {name} = {text.text};")

    def _fill(self, template: str, operands: tuple[Value, ...], loads: bool) -> _Text:
        is_compound = bool(_IS_COMPOUND.search(template)) and not template.endswith(";")
        binds_tightly = (is_compound and not template.startswith("for")) or "{}." in template
        parts = []
        for operand in operands:
            text = self._pending.pop(id(operand), None)
            if text is None:
                name = self._names.get(id(operand), operand._template)
                text = _Text(name, name.startswith("-"), False)
            loads |= text.loads
            # Among arguments, `a < b, c > d` would be read as a template list.
            is_listed = len(operands) > 1 and re.search(" [<>]", text.text)
            needs_brackets = text.is_compound and (binds_tightly or is_listed)
            parts.append(f"({text.text})" if needs_brackets else text.text)
        return _Text(template.format(*parts), is_compound, loads)
