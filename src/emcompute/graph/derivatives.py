"""How a primitive, or a function of nodes, gets its derivative. Each family of `ops` has its rules
in a module `derivatives`, which is imported when a gradient is first taken.

A rule takes the cotangent `g` and the result `y`, and gives a cotangent or None for each operand.
It may leave them in the result's shape and dtype, where the operand was broadcast or cast. Complex
cotangents are JAX's: a rule is the plain transpose of the derivative, with no conjugate.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ..compiler.codegen.formula import Kind
from .nodes import Node
from .primitives import Primitive

F = TypeVar("F", bound=Callable[..., Any])
Cotangents: TypeAlias = Sequence[Node | None]

#: By the class of a routine, `rule(g, y, routine, *operands)`; or by a composite function,
#: `rule(g, y, *arguments)`.
RULES: dict[Any, Callable[..., Cotangents]] = {}


def derivative(*owners: Any) -> Callable[[F], F]:
    def register(rule: F) -> F:
        RULES.update(dict.fromkeys(owners, rule))
        return rule

    return register


class Composite(Primitive):
    """A call of a function that has a rule of its own. Only an abstract graph has these."""

    kind = Kind.ROUTINE
    function: Callable[..., Node]
    arguments: tuple[Any, ...]

    def on(self, operands: Sequence[Node]) -> list[Any]:
        """Its arguments, with other nodes in the place of its own."""
        others = iter(operands)
        return [next(others) if isinstance(each, Node) else each for each in self.arguments]


def composite(build: F) -> F:
    """For a function that is not differentiated through its steps, because those work on bits or
    would give a slower or less accurate gradient. It takes its nodes as positional arguments."""

    @functools.wraps(build)
    def function(*arguments: Any) -> Any:
        found = build(*arguments)
        if not found.target.is_abstract:
            return found
        operands = [each for each in arguments if isinstance(each, Node)]
        whole = Composite(function, arguments)
        return Node(found.target, whole, found.dtype, found.shape, *operands)

    return function  # type: ignore[return-value]


@composite
def stopped(x: Node) -> Node:
    """The same values, which carry no gradient."""
    return x


RULES[stopped] = lambda g, y, x: [None]
