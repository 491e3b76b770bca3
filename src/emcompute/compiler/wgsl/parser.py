"""Parses a source's declarations and statements, and ties local names to their declarations."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...errors import LimitError
from .editor import Editor
from .reachability import reachable
from .source import DIRECTIVES, Source
from .syntax import Cursor
from .text import Fragment
from .tokens import Token
from .tree import LOOPS, Attribute, Declaration, Expr, Statement, nodes_in

_ASSIGNMENTS = frozenset(("=", "<<=", ">>=", *(f"{op}=" for op in "+-*/%&|^")))
_HIDES_TEMPLATE = re.compile(
    r"(const|override|var|>)\s*(array|atomic|bitcast|ptr|vec\d|mat\dx\d)\s*[:=]"
)
_ALIAS = re.compile(r"\balias\s+(\w+)\s*=\s*(\w+)")
_HALF = re.compile(r"f16|vec\dh|mat\dx\dh")


class Directive(NamedTuple):
    keyword: str
    names: list[str]
    start: int
    end: int


class ParsedModule:
    """A parsed source. Raises CompileError for a mistake in its syntax."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.directives: list[Directive] = []
        #: By name, in source order.
        self.declarations: dict[str, Declaration] = {}
        #: The attributes that stand on statements.
        self.statement_attributes: list[Attribute] = []
        try:
            _Parser(self).parse()
        except RecursionError:
            raise LimitError(f"{source.name}: the source nests too deeply; split it up") from None

    @property
    def functions(self) -> list[Declaration]:
        return [each for each in self.declarations.values() if each.kind == "fn"]

    @property
    def entry_points(self) -> list[Declaration]:
        return [each for each in self.functions if "compute" in each.attributes]

    @functools.cached_property
    def prefix(self) -> str:
        """A prefix for generated names, with which no name in the source starts."""
        taken = set(re.findall(r"emc\d+_", self.source.text))
        return next(prefix for n in itertools.count() if (prefix := f"emc{n}_") not in taken)

    def declaration_of(self, node: Expr) -> Declaration | None:
        """The declaration that a name or a call refers to, or None for a predeclared name."""
        if node.kind not in ("name", "call"):
            return None
        return node.local or self.declarations.get(node.text)

    def is_builtin_call(self, node: Expr, names: Collection[str]) -> bool:
        return node.kind == "call" and node.text in names and node.text not in self.declarations

    def unaliased(self, kind: Expr) -> Expr:
        """The type expression that is left once aliases have been followed."""
        for _ in self.declarations:  # Aliases in a circle have not been refused yet.
            alias = self.declaration_of(kind)
            if alias is None or alias.kind != "alias" or alias.type is None:
                break
            kind = alias.type
        return kind

    def with_callees(self, nodes: Iterable[Expr]) -> list[Expr]:
        """`nodes`, and then the nodes of each function that they may call, without repeats."""
        found, seen = list(nodes), set()
        for node in found:
            callee = self.declarations.get(node.text) if node.kind == "call" else None
            if callee is not None and callee not in seen:
                seen.add(callee)
                found += callee.nodes
        return found

    def synchronises(self, statement: Statement) -> bool:
        return any(node.is_barrier for node in self.with_callees(statement.nodes()))

    def reached_from(self, entry: Declaration) -> list[Declaration]:
        """An entry point and all that it needs, in source order."""
        found = reachable([entry], self._named_in)
        return [each for each in self.declarations.values() if each in found]

    def _named_in(self, user: Declaration) -> list[Declaration]:
        names = {node.text for node in user.nodes if node.kind == "name" and node.local is None}
        return [self.declarations[name] for name in names if name in self.declarations]

    def part(self, editor: Editor, kept: Collection[Declaration]) -> list[Fragment]:
        """The edited text of some declarations alone, with f16 enabled only if they use it."""
        source, pieces = self.source, []
        for directive in self.directives:
            if directive.keyword != "enable":
                pieces.append(source.copy(directive.start, directive.end))
                continue
            names = [name for name in directive.names if name != "f16" or _use_halves(kept)]
            pieces += [Fragment(f"enable {name};", source, directive.start) for name in names]
        for declaration in kept:
            pieces += [Fragment("\n", source, declaration.start), *editor.pieces(declaration)]
        return pieces


def _use_halves(declarations: Collection[Declaration]) -> bool:
    return any(
        node.text.endswith("h") if node.kind == "number" else _HALF.fullmatch(node.text)
        for node in nodes_in(declarations)
    )


class _Parser(Cursor):
    def __init__(self, module: ParsedModule) -> None:
        tokens = module.source.tokens
        super().__init__(module.source, tokens)
        self._module = module
        self._statements: list[Statement] = []
        self._loop: Statement | None = None
        #: The name of each declaration in scope, with the declaration that it shadows.
        self._hidden: list[tuple[str, Declaration | None]] = []
        self._pointers = {"ptr"}
        aliases = _ALIAS.findall(module.source.text)
        while fresh := {name for name, of in aliases if of in self._pointers} - self._pointers:
            self._pointers |= fresh
        if _HIDES_TEMPLATE.search(module.source.text):
            self.hiding = set(_values_declared(tokens))

    def parse(self) -> None:
        while self.token.kind != "end":
            self.nodes, self._statements = [], []
            start, keyword = self.token.start, self.token.text
            if keyword in (*DIRECTIVES, ";"):
                words = list(iter(lambda: self.take().text, ";"))
                if keyword in DIRECTIVES:
                    names = [word for word in words[1:] if word != ","]
                    self._module.directives.append(Directive(keyword, names, start, self.consumed))
                continue
            declaration = self._global(start, self._attributes())
            declaration.end = self.consumed
            declaration.nodes, declaration.statements = self.nodes, self._statements
            self._module.declarations[declaration.name] = declaration

    def _global(self, start: int, attributes: dict[str, Attribute]) -> Declaration:
        keyword = self.token.text
        if keyword != "fn" and "compute" in attributes:  # naga ignores it there.
            raise self.source.error("@compute belongs on a function", attributes["compute"].start)
        if keyword in ("var", "const", "override"):
            declaration = self._variable(start, attributes)
            self.expect(";")
            return declaration
        if self.accept("const_assert"):  # It gets a name that nothing can refer to.
            declaration = Declaration(keyword, f"{keyword} {start}", start, start, attributes)
            declaration.value = self.expression()
            self.expect(";")
            return declaration
        if keyword not in ("alias", "struct", "fn"):
            raise self.source.error("expected a declaration", self.token.start)
        self.take()
        name = self.name()
        declaration = Declaration(keyword, name.text, name.start, start, attributes)
        if keyword == "alias":
            self.expect("=")
            declaration.type = self.type()
            self.expect(";")
        elif keyword == "struct":
            declaration.members = self._members("member", "{", "}")
        else:
            declaration.members = self._members("parameter", "(", ")")
            if self.accept("->"):
                self._attributes()
                declaration.type = self.type()
            for parameter in declaration.members:
                self._declare(parameter)
            declaration.body = self._block()
            self._leave_scope(0)
        return declaration

    def _attributes(self) -> dict[str, Attribute]:
        attributes = {}
        while self.token.text == "@":
            start, name = self.take().start, self.name().text
            count = len(self.nodes)
            arguments = self.items(")") if self.accept("(") else ()
            if name in ("builtin", "diagnostic", "interpolate"):  # Their arguments are keywords.
                del self.nodes[count:]
            attributes[name] = Attribute(arguments, start, self.consumed)
        return attributes

    def _members(self, kind: str, opening: str, closing: str) -> list[Declaration]:
        self.expect(opening)
        members = []
        while not self.accept(closing):
            start, attributes, name = self.token.start, self._attributes(), self.name()
            members.append(member := Declaration(kind, name.text, name.start, start, attributes))
            self.expect(":")
            member.type, member.end = self.type(), self.consumed
            member.is_pointer = kind == "parameter" and member.type.text in self._pointers
            self.accept(",")
        return members

    def _variable(self, start: int, attributes: dict[str, Attribute]) -> Declaration:
        keyword, count = self.take().text, len(self.nodes)
        qualifiers = self.items(">") if self.accept("<") else ()
        del self.nodes[count:]
        name = self.name()
        declaration = Declaration(keyword, name.text, name.start, start, attributes)
        declaration.qualifiers = qualifiers
        if self.accept(":"):
            declaration.type = self.type()
        if self.accept("="):
            declaration.value = value = self.expression()
            if value.is_pointer:
                declaration.is_pointer, declaration.points_into = True, value.root()
        declaration.end = self.consumed
        return declaration

    def _declare(self, declaration: Declaration) -> None:
        self._hidden.append((declaration.name, self.locals.get(declaration.name)))
        self.locals[declaration.name] = declaration

    def _leave_scope(self, depth: int) -> None:
        while len(self._hidden) > depth:
            name, self.locals[name] = self._hidden.pop()

    def _begin(self, kind: str) -> Statement:
        self._statements.append(Statement(kind, self.token.start, self._loop))
        return self._statements[-1]

    def _skip_attributes(self) -> None:
        if self.token.text == "@":
            self._module.statement_attributes += self._attributes().values()

    def _block(self) -> Statement:
        self._skip_attributes()
        block, depth = self._begin("block"), len(self._hidden)
        self.expect("{")
        while not self.accept("}"):
            if self._loop is not None and self._loop.kind == "loop" and self.accept("continuing"):
                self._loop.update = self._block()
                block.parts.append(self._loop.update)
            elif not self.accept(";"):
                block.parts.append(self._statement())
        self._leave_scope(depth)
        block.end = self.consumed
        return block

    def _statement(self) -> Statement:
        self._skip_attributes()
        keyword = self.token.text
        if keyword == "{":
            return self._block()
        if keyword in ("if", "switch", *LOOPS):
            statement = self._begin(keyword)
            self.take()
            {"if": self._if, "switch": self._switch}.get(keyword, self._repetition)(statement)
        else:
            statement = self._simple()
            self.expect(";")
        statement.end = self.consumed
        return statement

    def _simple(self) -> Statement:
        """Parse a statement that ends in a semicolon, up to that semicolon."""
        keyword = self.token.text
        statement = self._begin(keyword)
        if keyword in ("let", "var", "const"):
            statement.kind = "declare"
            statement.declared = declared = self._variable(statement.start, {})
            statement.values += filter(None, [declared.value])
            self._declare(declared)
        elif keyword in ("return", "break", "continue", "discard", "const_assert"):
            self.take()
            if keyword == "break" and self.accept("if"):
                statement.kind = "break if"
            if self.token.text != ";":
                statement.values.append(self.expression())
        else:
            if self.accept("_"):
                self.expect("=")
            statement.kind, statement.values = "evaluate", [self.expression()]
            if self.token.text in ("++", "--") or self.token.text in _ASSIGNMENTS:
                statement.kind, statement.operator = "assign", self.take().text
                if statement.operator in _ASSIGNMENTS:
                    statement.values.append(self.expression())
        statement.end = self.consumed
        return statement

    def _if(self, statement: Statement) -> None:
        while True:
            statement.values.append(self.expression())
            statement.parts.append(self._block())
            if not self.accept("else"):
                return
            if not self.accept("if"):
                statement.parts.append(self._block())
                return

    def _switch(self, statement: Statement) -> None:
        statement.values.append(self.expression())
        self._skip_attributes()
        self.expect("{")
        while not self.accept("}"):
            self.accept("case")
            while self.token.text not in (":", "{", "@"):
                if not (self.accept("default") or self.accept(",")):
                    statement.values.append(self.expression())
            self.accept(":")
            statement.parts.append(self._block())

    def _repetition(self, loop: Statement) -> None:
        outer, depth = self._loop, len(self._hidden)
        if loop.kind == "for":
            self.expect("(")
            loop.setup = self._clause(loop, ";")
        self._loop = loop
        if loop.kind == "while" or (loop.kind == "for" and self.token.text != ";"):
            loop.values.append(self.expression())
        if loop.kind == "for":
            self.expect(";")
            loop.update = self._clause(loop, ")")
        loop.parts.append(self._block())
        self._loop = outer
        self._leave_scope(depth)

    def _clause(self, loop: Statement, closing: str) -> Statement | None:
        if self.accept(closing):
            return None
        clause = self._simple()
        clause.header_of = loop
        self.expect(closing)
        return clause


def _values_declared(tokens: list[Token]) -> Iterator[str]:
    """The names of the constants and variables at module scope, which may follow their uses."""
    texts, depth = [token.text for token in tokens], 0
    for before, text, after in zip(texts, texts[1:], texts[2:], strict=False):
        depth += (text == "{") - (text == "}")
        if not depth and after in (":", "=") and before in ("const", "override", "var", ">"):
            yield text
