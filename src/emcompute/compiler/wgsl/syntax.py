"""Parses WGSL expressions, which include its types."""

import re

from .text import Text
from .tokens import Token
from .tree import Declaration, Expr

#: The binary operators, from the loosest to the tightest.
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_PREFIXES = frozenset("-!~*&")
_TAKES_TEMPLATE = re.compile(
    r"vec[234]|mat[234]x[234]|(binding_)?array|atomic|ptr|bitcast"
    r"|texture_(storage_|multisampled_)?([123]d|cube)(_array)?"
    r"|subgroup_matrix_(left|right|result)|subgroupMatrix(Load|Store|Multiply)"
)


class Cursor:
    """A position in a source's tokens."""

    def __init__(self, source: Text, tokens: list[Token]) -> None:
        self.source = source
        self._tokens = iter(tokens)
        self.token = next(self._tokens)
        #: Where the last token taken ends.
        self.consumed = 0
        #: Every node is appended to this list as it is made.
        self.nodes: list[Expr] = []
        #: The parameters and local declarations that are in scope.
        self.locals: dict[str, Declaration | None] = {}
        #: The values at module scope that shadow one of WGSL's templates, such as `array`.
        self.hiding: set[str] = set()

    def take(self) -> Token:
        kind, text, start = token = self.token
        if kind == "end":
            raise self.source.error("the source ends too early", start)
        self.token = next(self._tokens)
        self.consumed = start + len(text)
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

    def name(self) -> Token:
        if self.token.kind != "name":
            raise self.source.error("expected a name", self.token.start)
        return self.take()

    def items(self, closing: str) -> tuple[Expr, ...]:
        """Expressions between commas, up to and including `closing`."""
        items = []
        while not self.accept(closing):
            items.append(self.expression(in_template=closing == ">"))
            if not self.accept(","):
                self.expect(closing)
                break
        return tuple(items)

    def _node(self, kind: str, token: Token, start: int, children: tuple[Expr, ...] = ()) -> Expr:
        node = Expr(kind, token.text, token.start, start, self.consumed, children)
        self.nodes.append(node)
        return node

    def type(self) -> Expr:
        token = self.name()
        return self._node("name", token, token.start, self.items(">") if self.accept("<") else ())

    def expression(self, level: int = 0, in_template: bool = False) -> Expr:
        left = self._unary()
        while PRECEDENCE.get(self.token.text, -1) >= level:
            if in_template and self.token.text.startswith(">"):
                break
            operator = self.take()
            right = self.expression(PRECEDENCE[operator.text] + 1, in_template)
            left = self._node("binary", operator, left.start, (left, right))
        return left

    def _unary(self) -> Expr:
        prefixes = []
        while self.token.text in _PREFIXES:
            prefixes.append(self.take())
        node = self._primary()
        while self.token.text in (".", "["):
            mark = self.take()
            if mark.text == ".":
                node = self._node("member", self.name(), node.start, (node,))
            else:
                index = self.expression()
                self.expect("]")
                node = self._node("index", mark, node.start, (node, index))
        while prefixes:
            prefix = prefixes.pop()
            node = self._node("unary", prefix, prefix.start, (node,))
        return node

    def _primary(self) -> Expr:
        kind, text, start = token = self.token
        if kind == "name":
            self.take()
            local = self.locals.get(text)
            has_template = self.token.text == "<" and local is None and self._is_template(text)
            arguments = self.items(">") if has_template and self.accept("<") else ()
            node = self._node("name", token, start, arguments)
            node.local = local
            if self.accept("("):
                return self._node("call", token, start, (node, *self.items(")")))
            return node
        if kind in ("number", "string"):
            return self._node(kind, self.take(), start)
        if not self.accept("("):
            raise self.source.error("expected an expression", start)
        node = self.expression()
        self.expect(")")
        node.start, node.end = start, self.consumed
        return node

    def _is_template(self, name: str) -> bool:
        return name not in self.hiding and _TAKES_TEMPLATE.fullmatch(name) is not None
