"""Collects the module-scope declarations of a source."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .source import Source
from .syntax import Cursor, Node


class Attribute(NamedTuple):
    arguments: tuple[Node, ...]
    start: int
    end: int


@dataclass
class Declaration:
    """A variable, constant, override, alias, struct, function, member or parameter."""

    #: The keyword, or "member".
    kind: str
    name: str
    start: int
    attributes: dict[str, Attribute]
    type: Node | None = None
    value: Node | None = None
    #: A variable's address space and access mode, as far as given.
    qualifiers: tuple[str, ...] = ()
    #: A struct's members or a function's parameters.
    members: list["Declaration"] = field(default_factory=list)
    #: A function's tokens, braces included.
    body: range = range(0)


def parse(source: Source) -> dict[str, Declaration]:
    """Every named declaration, in source order."""
    cursor = Cursor(source)
    found = {}
    while cursor.token.kind != "end":
        attributes = _attributes(cursor)
        keyword = cursor.take().text
        if keyword in ("var", "const", "override", "alias", "struct", "fn"):
            declaration = _declaration(cursor, keyword, attributes)
            found[declaration.name] = declaration
        else:  # A directive or an assertion.
            while keyword != ";":
                keyword = cursor.take().text
    return found


def _declaration(cursor: Cursor, keyword: str, attributes: dict[str, Attribute]) -> Declaration:
    qualifiers = tuple(node.text for node in cursor.items(">")) if cursor.accept("<") else ()
    name = cursor.take()
    declaration = Declaration(keyword, name.text, name.start, attributes, qualifiers=qualifiers)
    if keyword == "struct":
        declaration.members = _members(cursor, "{", "}")
    elif keyword == "fn":
        declaration.members = _members(cursor, "(", ")")
        declaration.body = _body(cursor)
    else:
        if cursor.accept("=" if keyword == "alias" else ":"):
            declaration.type = cursor.type()
        if cursor.accept("="):
            declaration.value = cursor.expression()
        cursor.expect(";")
    return declaration


def _attributes(cursor: Cursor) -> dict[str, Attribute]:
    attributes = {}
    while cursor.token.text == "@":
        start = cursor.take().start
        name = cursor.take().text
        arguments = cursor.items(")") if cursor.accept("(") else ()
        attributes[name] = Attribute(arguments, start, cursor.consumed)
    return attributes


def _members(cursor: Cursor, opening: str, closing: str) -> list[Declaration]:
    cursor.expect(opening)
    members = []
    while not cursor.accept(closing):
        attributes = _attributes(cursor)
        name = cursor.take()
        cursor.expect(":")
        members.append(Declaration("member", name.text, name.start, attributes, cursor.type()))
        cursor.accept(",")
    return members


def _body(cursor: Cursor) -> range:
    while cursor.token.text != "{":
        cursor.take()
    first = cursor.index
    depth = 0
    while True:
        text = cursor.take().text
        depth += (text == "{") - (text == "}")
        if depth == 0:
            return range(first, cursor.index)
