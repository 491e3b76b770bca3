"""Writes a function's body as WGSL that a person can read.

A value that nothing uses is left out, and one that is used once is written where it is used.
"""

from collections import Counter
from typing import NamedTuple

from .nodes import Body, Effect, Line, Op
from .values import Value

_LONGEST_INLINE = 60

#: A numbered field is an operand. `all` lists every operand, and `rest` those after the second.
_TEMPLATES = {
    Op.LET: "{0}",
    Op.LOAD: "{0}",
    Op.INDEX: "{0}[{1}]",
    Op.LENGTH: "arrayLength(&{0})",
    Op.MEMBER: "{0}.{text}",
    Op.UNARY: "{text}{0}",
    Op.BINARY: "{0} {text} {1}",
    Op.CALL: "{text}({all})",
    Op.ELEMENT_CALL: "{text}(&{0}[{1}]{rest})",
    Op.LOAD_MATRIX: "subgroupMatrixLoad<{text}>(&{all})",
    Op.STORE_MATRIX: "subgroupMatrixStore<{text}>(&{all});",
    Op.DECLARE: "var {text} = {0};",
    Op.ASSIGN: "{0} = {1};",
    Op.STORE: "{0}[{1}] = {2};",
    Op.ATOMIC_STORE: "atomicStore(&{0}[{1}], {2});",
    Op.PERFORM: "{text}({all});",
    Op.FOR: "for (var {text} = {0}; {text} < {1}; {text} += {2})",
    Op.FOR_DOWN: "for (var {text} = {0}; {text} > {1}; {text} -= {2})",
    Op.LOOP: "loop",
    Op.IF: "if {0}",
    Op.ELSE: "else",
    Op.BREAK: "break;",
    Op.CONTINUE: "continue;",
    Op.RETURN: "return {all};",
    Op.COMMENT: "// {text}",
}
_OPERATORS = (Op.UNARY, Op.BINARY)


class _Emitted(NamedTuple):
    text: str
    #: Whether it needs brackets as the operand of an operator.
    is_compound: bool
    reads: bool


def emit(body: Body) -> list[str]:
    emitter = _Emitter()
    emitter.count(body)
    emitter.block(body, "    ")
    return emitter.lines


class _Emitter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._uses: Counter[int] = Counter()
        self._names: dict[int, str] = {}
        #: The text of values that are used once, kept until it can be inlined at that use.
        self._pending: dict[int, _Emitted] = {}

    def count(self, block: Body) -> None:
        for item in reversed(block.items):
            if isinstance(item, Line):
                if item.body is not None:
                    self.count(item.body)
                self._uses.update(map(id, item.operands))
            elif self._uses[id(item)] or item._effect is Effect.ACTS:
                self._uses.update(map(id, item._operands))

    def block(self, block: Body, indent: str) -> None:
        for item in block.items:
            if isinstance(item, Line):
                self._statement(item, indent)
            elif self._uses[id(item)] or item._effect is Effect.ACTS:
                self._value(item, indent)

    def _value(self, value: Value, indent: str) -> None:
        text = self._fill(value._op, value._text, value._operands, value._effect is Effect.READS)
        is_short = self._uses[id(value)] == 1 and len(text.text) <= _LONGEST_INLINE
        if value._effect is Effect.ACTS:
            self._name_pending(indent, everything=False)
        elif is_short and value._op is not Op.LET and not value._label:
            self._pending[id(value)] = text
            return
        self._name(id(value), text, indent, value._label)

    def _statement(self, statement: Line, indent: str) -> None:
        if statement.op in (Op.FOR, Op.FOR_DOWN):  # Named bounds are computed only once.
            self._name_pending(indent, everything=True)
        line = self._fill(statement.op, statement.text, statement.operands, False).text
        self._name_pending(indent, everything=statement.body is not None)
        if statement.body is None:
            self.lines.append(indent + line)
            return
        opening = self.lines.pop() + " " if statement.op is Op.ELSE else indent
        self.lines.append(f"{opening}{line} {{")
        self.block(statement.body, indent + "    ")
        self.lines.append(indent + "}")

    def _name_pending(self, indent: str, everything: bool) -> None:
        for key in [key for key, text in self._pending.items() if everything or text.reads]:
            self._name(key, self._pending.pop(key), indent)

    def _name(self, key: int, text: _Emitted, indent: str, label: str = "") -> None:
        self._names[key] = name = label or f"v{len(self._names)}"
        self.lines.append(f"{indent}let {name} = {text.text};")

    def _fill(self, op: Op, word: str, operands: tuple[Value, ...], reads: bool) -> _Emitted:
        binds_tightly = op in _OPERATORS or op is Op.MEMBER
        parts = []
        for operand in operands:
            text = self._pending.pop(id(operand), None)
            if text is None:
                name = self._names.get(id(operand), operand._text)
                text = _Emitted(name, name.startswith("-"), False)
            reads |= text.reads
            # Among arguments, `a < b, c > d` would be read as a template list.
            is_listed = len(operands) > 1 and (" <" in text.text or " >" in text.text)
            needs_brackets = text.is_compound and (binds_tightly or is_listed)
            parts.append(f"({text.text})" if needs_brackets else text.text)
        rest = "".join([f", {part}" for part in parts[2:]])
        line = _TEMPLATES[op].format(*parts, text=word, all=", ".join(parts), rest=rest)
        return _Emitted(line, op in _OPERATORS, reads)
