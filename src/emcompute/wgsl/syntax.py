"""Parses WGSL expressions, which include its types."""

import re
from typing import NamedTuple

from .source import Source
from .tokens import Token


class Node(NamedTuple):
    """An expression.

    `kind` is "number", "name" (children: template arguments), "call" (the callee, then the
    arguments), "member", "index", "unary" or "binary".
    """

    kind: str
    text: str
    start: int
    children: tuple["Node", ...] = ()


_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_TAKES_TEMPLATE = re.compile(r"(vec[234]|mat[234]x[234]|array|atomic|ptr|bitcast)$")


class Cursor:
    """A position in a source's tokens."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.index = 0
        self.token = source.tokens[0]
        #: Where the last token taken ends.
        self.consumed = 0

    def take(self) -> Token:
        token = self.token
        if token.kind == "end":
            raise self.source.error("the source ends too early", token.start)
        self.index += 1
        self.token = self.source.tokens[self.index]
        self.consumed = token.end
        return token

    def accept(self, text: str) -> bool:
        if self.token.text == text:
            self.take()
            return True
        if text == ">" and self.token.text.startswith(">"):  # As in `array<vec2<u32>>`.
            self.consumed = self.token.start + 1
            self.token = Token("symbol", self.token.text[1:], self.consumed)
            return True
        return False

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.source.error(f"expected '{text}'", self.token.start)

    def items(self, closing: str) -> tuple[Node, ...]:
        """Expressions between commas, up to and including `closing`."""
        items = []
        while not self.accept(closing):
            items.append(self.expression(in_template=closing == ">"))
            self.accept(",")
        return tuple(items)

    def type(self) -> Node:
        token = self.take()
        return Node("name", token.text, token.start, self.items(">") if self.accept("<") else ())

    def expression(self, level: int = 0, in_template: bool = False) -> Node:
        left = self._unary()
        while _PRECEDENCE.get(self.token.text, -1) >= level:
            if in_template and self.token.text.startswith(">"):
                break
            operator = self.take()
            right = self.expression(_PRECEDENCE[operator.text] + 1, in_template)
            left = Node("binary", operator.text, operator.start, (left, right))
        return left

    def _unary(self) -> Node:
        prefixes = []
        while self.token.text in ("-", "!", "~", "*", "&"):
            prefixes.append(self.take())
        node = self._primary()
        while self.token.text in (".", "["):
            if self.take().text == ".":
                node = Node("member", self.take().text, node.start, (node,))
            else:
                node = Node("index", "", node.start, (node, *self.items("]")))
        for prefix in reversed(prefixes):
            node = Node("unary", prefix.text, prefix.start, (node,))
        return node

    def _primary(self) -> Node:
        token = self.token
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if token.kind == "number":
            return Node("number", self.take().text, token.start)
        if token.kind != "name":
            raise self.source.error("expected an expression", token.start)
        if _TAKES_TEMPLATE.match(token.text):
            node = self.type()
        else:
            node = Node("name", self.take().text, token.start)
        if self.accept("("):
            return Node("call", token.text, token.start, (node, *self.items(")")))
        return node
