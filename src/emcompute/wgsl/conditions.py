"""Works out the condition of an #if, as C does: on integers, where an unknown name is 0."""

import re
from typing import Any

from . import arithmetic
from .macros import MacroError, Macros
from .syntax import Cursor
from .text import Text
from .tokens import tokenize
from .tree import Node


def holds(line: str, macros: Macros) -> bool:
    """Raises MacroError, or CompileError for a syntax error."""
    text = Text("#if", macros.expand(_with_defined_replaced(line, macros))[0])
    cursor = Cursor(text, tokenize(text.text))
    try:
        condition = cursor.expression()
        if cursor.token.kind != "end":
            raise MacroError(f"the condition cannot go on with '{cursor.token.text}'")
        return bool(_value(condition))
    except RecursionError:
        raise MacroError("the condition nests too deeply") from None
    except (ArithmeticError, ValueError, TypeError) as error:
        raise MacroError(f"the condition has no value: {error}") from None


def _with_defined_replaced(line: str, macros: Macros) -> list[str]:
    waiting = [token.text for token in reversed(tokenize(line)) if token.kind != "end"]
    words = []
    while waiting:
        word = waiting.pop()
        if word == "defined":
            if waiting[-1:] == ["("] and waiting[-3:-2] == [")"]:
                waiting[-3:] = [waiting[-2]]
            name = waiting.pop() if waiting else ""
            if not name.isidentifier():
                raise MacroError("'defined' needs a name")
            word = "1" if name in macros.defined else "0"
        words.append(word)
    return words


def _value(node: Node) -> Any:
    if node.kind == "number":
        octal = re.fullmatch(r"(0\d+)\D*", node.text)
        return int(octal[1], 8) if octal else arithmetic.literal(node.text).value
    if node.kind == "name" and not node.children:
        return int(node.text == "true")
    if node.kind not in ("unary", "binary") or (node.kind == "unary" and node.text in "*&"):
        raise MacroError("a condition takes numbers, macros, defined() and operators")
    if node.text in ("&&", "||"):
        return int((all if node.text == "&&" else any)(map(_value, node.children)))
    values = list(map(_value, node.children))
    numbers = [arithmetic.Number(v, "float" if type(v) is float else "int") for v in values]
    return arithmetic.apply(node.text, numbers).value + 0
