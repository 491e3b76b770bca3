"""The opcodes of the IR, and the statements of a function's body."""

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .values import Value


class Op(enum.Enum):
    """What a node does. Its `text` is the literal, name, operator or function that goes with it."""

    # Values
    NAME = enum.auto()
    #: Gives a constant a name, so that the compiler does not evaluate its uses.
    LET = enum.auto()
    LOAD = enum.auto()
    INDEX = enum.auto()
    LENGTH = enum.auto()
    MEMBER = enum.auto()
    UNARY = enum.auto()
    BINARY = enum.auto()
    CALL = enum.auto()
    #: A call on a pointer to an element. Its first two operands are the array and the index.
    ELEMENT_CALL = enum.auto()
    LOAD_MATRIX = enum.auto()

    # Statements
    DECLARE = enum.auto()
    ASSIGN = enum.auto()
    STORE = enum.auto()
    ATOMIC_STORE = enum.auto()
    STORE_MATRIX = enum.auto()
    #: A call without a result, such as a barrier.
    PERFORM = enum.auto()
    FOR = enum.auto()
    FOR_DOWN = enum.auto()
    LOOP = enum.auto()
    IF = enum.auto()
    ELSE = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()
    COMMENT = enum.auto()


class Effect(enum.IntEnum):
    """How freely a value can be moved or dropped."""

    NONE = 0
    #: It reads memory that a later statement may change.
    READS = 1
    #: It has a side effect, so it stays in its place and is kept even if it is unused.
    ACTS = 2


@dataclass(eq=False)
class Body:
    """The contents of a function, a loop or a branch: its values and lines, in program order."""

    items: list["Value | Line"] = field(default_factory=list)
    is_loop: bool = False


@dataclass(eq=False)
class Line:
    """A statement. One that has a `body` is the header of a loop or a branch."""

    op: Op
    text: str = ""
    operands: tuple["Value", ...] = ()
    body: Body | None = None
