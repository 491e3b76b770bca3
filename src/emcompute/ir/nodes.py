"""The statements of a function's body."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .values import Value


@dataclass(eq=False)
class Block:
    """Values where they are worked out, and statements, in order."""

    items: list["Value | Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Statement:
    """`template` has a `{}` for each operand. With a `body` it is a loop's or a branch's head."""

    template: str
    operands: tuple["Value", ...] = ()
    body: Block | None = None
