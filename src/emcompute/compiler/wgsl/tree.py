"""The syntax tree of a source. Each part knows where its text starts and ends."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .editor import Located
from .types import ValueType

LOOPS = ("for", "while", "loop")
_BARRIERS = ("workgroupBarrier", "storageBarrier", "textureBarrier", "workgroupUniformLoad")


@dataclass(eq=False, repr=False, slots=True)
class Expr:
    """An expression, or a type. Its span includes any round brackets around it.

    `kind` is "number", "string", "name" (children: template arguments), "call" (the callee, then
    the arguments), "member", "index" (the array, then the index), "unary" or "binary".
    """

    kind: str
    #: The literal, name, member or operator, and the offset at which it stands.
    text: str
    at: int
    start: int
    end: int
    children: tuple["Expr", ...]
    #: The declaration that a name refers to, if that is inside the function.
    local: "Declaration | None" = None
    #: `Inference.infer` sets these two. A place in memory has the type of the value in it.
    type: ValueType | None = None
    is_constant: bool = False

    @property
    def word(self) -> Located:
        """Where `text` stands."""
        return Located(self.at, self.at + len(self.text))

    @property
    def operands(self) -> tuple["Expr", ...]:
        """The children that are values: not a callee, nor the arguments of a template."""
        if self.kind == "name":
            return ()
        return self.children[1:] if self.kind == "call" else self.children

    @property
    def is_access(self) -> bool:
        """Whether it refers to the memory of its first child, or to a part of that memory."""
        return self.kind in ("index", "member") or (self.kind == "unary" and self.text in "&*")

    @property
    def is_pointer(self) -> bool:
        if self.kind == "name":
            return self.local is not None and self.local.is_pointer
        return self.kind == "unary" and self.text == "&"

    @property
    def is_barrier(self) -> bool:
        """Whether it is a call that waits for the other threads of the workgroup."""
        return self.kind == "call" and self.text in _BARRIERS

    def walk(self) -> list["Expr"]:
        """The node and its descendants, children first. Chains are too deep for recursion."""
        found = [self]
        for node in found:
            found += node.children
        return found[::-1]

    def path(self) -> list["Expr"]:
        """The expression that a chain of accesses starts from, and then each access in turn."""
        steps = [self]
        while steps[-1].is_access:
            steps.append(steps[-1].children[0])
        return steps[::-1]

    def paths(self) -> list[list["Expr"]]:
        """The path of each `let` pointer that leads from a variable to this place, then its own."""
        paths = [self.path()]
        while (base := paths[0][0].local) and base.is_pointer and base.value is not None:
            paths.insert(0, base.value.path())
        return paths

    def root(self) -> "Expr":
        """The variable or value that an access reaches into, through any `let` pointers."""
        node = self.path()[0]
        while node.local is not None and node.local.points_into is not None:
            node = node.local.points_into
        return node


class Attribute(NamedTuple):
    arguments: tuple[Expr, ...]
    start: int
    end: int


class Declaration:
    """A variable, constant, override, alias, struct, function, member or parameter."""

    def __init__(
        self, kind: str, name: str, at: int, start: int, attributes: dict[str, Attribute]
    ) -> None:
        #: The keyword, or "member" or "parameter".
        self.kind = kind
        self.name = name
        self.at = at
        self.start = self.end = start
        self.attributes = attributes
        #: A variable's address space and access mode, as far as given.
        self.qualifiers: tuple[Expr, ...] = ()
        #: The declared type, which for a function is the type of its result.
        self.type: Expr | None = None
        self.value: Expr | None = None
        #: A struct's members or a function's parameters.
        self.members: Sequence[Declaration] = ()
        self.is_pointer = False
        #: For a `let` pointer, the root of its value.
        self.points_into: Expr | None = None
        #: Only a function has statements in its body.
        self.body = Statement("block", start, None)
        #: At module scope, these are its nodes, children first, and its statements in source order.
        self.nodes: Sequence[Expr] = ()
        self.statements: Sequence[Statement] = ()

    @property
    def word(self) -> Located:
        """Where its name stands."""
        return Located(self.at, self.at + len(self.name))

    @functools.cached_property
    def uses(self) -> dict["Declaration | str", list[Expr]]:
        """Its names by local declaration, or else by text. The index keeps mass renaming fast."""
        uses: dict[Declaration | str, list[Expr]] = {}
        for node in self.nodes:
            if node.kind == "name":
                uses.setdefault(node.local or node.text, []).append(node)
        return uses

    @property
    def is_binding(self) -> bool:
        """Whether the host gives it its value."""
        return "binding" in self.attributes or self.address_space == "immediate"

    @property
    def address_space(self) -> str:
        """The address space that a variable declares, or an empty string."""
        return self.qualifiers[0].text if self.qualifiers else ""


class Statement:
    """`values` are its own expressions, and `parts` the statements in it.

    | kind                 | values                  | parts                                  |
    | "block"              |                         | its statements                         |
    | "if"                 | each branch's condition | the branches, and last any `else`      |
    | "switch"             | the selector, the cases | the bodies                             |
    | "for" "while" "loop" | any condition           | the body; see also `setup` and `update`|
    | "declare"            | any initial value       |                                        |
    | "assign"             | the target, any value   |                                        |
    | "evaluate"           | a call, or `_ = value`  |                                        |
    | "return" "break if"  | any value               |                                        |

    The others are "break", "continue", "discard" and "const_assert".
    """

    def __init__(self, kind: str, start: int, loop: "Statement | None") -> None:
        self.kind = kind
        self.start = self.end = start
        #: The innermost loop that repeats it.
        self.loop = loop
        self.values: list[Expr] = []
        self.parts: list[Statement] = []
        self.declared: Declaration | None = None
        #: An assignment's "=", "+=", "++" and so on.
        self.operator = ""
        #: The first and the last clause of a `for`. The update of a `loop` is its `continuing`.
        self.setup: Statement | None = None
        self.update: Statement | None = None
        #: For such a clause, its `for`. The clause's span has no semicolon.
        self.header_of: Statement | None = None

    def walk(self) -> list["Statement"]:
        """The statement and all statements inside it, each before its own parts."""
        found = [self]
        for each in found:
            found += filter(None, (each.setup, each.update if each.kind == "for" else None))
            found += each.parts
        return found

    def nodes(self) -> Iterator[Expr]:
        """All nodes of the expressions in it, at any depth."""
        return (node for statement in self.walk() for node in nodes_of(statement.values))

    def contains(self, offset: int) -> bool:
        return self.start <= offset < self.end


def nodes_of(values: Iterable[Expr]) -> list[Expr]:
    return [node for value in values for node in value.walk()]


def nodes_in(declarations: Iterable[Declaration]) -> list[Expr]:
    return [node for declaration in declarations for node in declaration.nodes]


def statements_in(functions: Iterable[Declaration]) -> list[Statement]:
    return [statement for function in functions for statement in function.statements]
