"""The operations that a program calls. Each is a primitive that expands into simpler ones."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..compiler.codegen.formula import Kind
from ..core.promotion import (
    BOOL,
    FLOAT,
    bfloat,
    check_numeric,
    computed,
    is_bfloat,
    keeps_all_digits,
    promote,
)
from ..plans.target import Target
from . import nodes, views
from .nodes import Given, Node
from .primitives import Primitive


class Function:
    """`build(*parameters, *operands)` gives the node of its result, or a tuple of them, and so is
    also the rule for their shapes and dtypes. Its signature has the parameters' names and types.
    A function of no arrays gets the Target first, and takes its numbers as element-wise ones do."""

    def __init__(
        self,
        name: str,
        build: Callable[..., Any],
        is_elementwise: bool = False,
        on_host: Callable[..., Any] | None = None,
        keeps_order: bool = True,
        only_moves: bool = False,
    ) -> None:
        self.name = name
        self.build = build
        #: Whether numbers take the dtype of the arrays beside them, and `out` may be larger.
        self.is_elementwise = is_elementwise
        #: NumPy's form of it, `on_host(*parameters, *operands)`. That answers a call on numbers
        #: alone, and if it is a ufunc, asks another library's array to take a call over.
        self.on_host = on_host
        #: Whether an element-wise result lies in memory as its operands do, and not in C order.
        self.keeps_order = keeps_order
        #: Whether it does no arithmetic on elements, and so takes bfloat16 ones as they are.
        self.only_moves = only_moves

    @property
    def declared(self) -> list[inspect.Parameter]:
        """Its parameters, which its operands may follow."""
        return list(inspect.signature(self.build).parameters.values())

    def expand(self, parameters: Sequence[Any], operands: Sequence[Any]) -> Any:
        if not self.only_moves and any(
            isinstance(x, Node) and is_bfloat(x.dtype) for x in operands
        ):
            return _in_float32(self, parameters, operands)
        if not self.is_elementwise:
            operands = [strong_among(self.name, each, operands) for each in operands]
        return self.build(*parameters, *operands)


def _in_float32(function: Function, parameters: Sequence[Any], operands: Sequence[Any]) -> Any:
    """A call on bfloat16. A float32 result is rounded to that again, unless a float32 was given."""
    arrays = [x for x in operands if isinstance(x, Node)]
    wide = {x: nodes.cast(x, computed(x.dtype)) for x in arrays}
    given = [wide[x] if isinstance(x, Node) else x for x in operands]
    found = function.expand(parameters, given)
    roots = found if isinstance(found, tuple) else (found,)
    if any(x.is_in_place and x.operands[0] not in arrays for x in roots):
        check_numeric(function.name, bfloat())  # It would write to the float32 copy.
    kinds = [nodes.kind_of(x) for x in operands]
    dtypes = [each for each in kinds if isinstance(each, np.dtype)]
    is_asked = any(isinstance(each, np.dtype) for each in parameters)
    if is_asked or promote(*dtypes) == FLOAT or any(each.kind == "f" for each in dtypes):
        return found
    if function.is_elementwise and getattr(found, "dtype", None) == BOOL:
        # In a comparison, as in NumPy, a Python number is first rounded to the array's dtype.
        for at in [at for at, kind in enumerate(kinds) if isinstance(kind, type)]:
            number = nodes.as_node(arrays[0].target, function.name, given[at], FLOAT)
            given[at] = nodes.cast(nodes.cast(number, bfloat()), FLOAT)
        return function.expand(parameters, given)

    if function.on_host is np.nextafter:  # Rounding would undo a step of float32.
        check_numeric(function.name, bfloat())
    roots = tuple([nodes.cast(x, bfloat()) if x.dtype == FLOAT else x for x in roots])
    return roots if isinstance(found, tuple) else roots[0]


class ViewFunction(Function):
    """`change(memory, *parameters)` makes the view of an array's memory, and by default also that
    of a node's."""

    def __init__(
        self, name: str, change: Callable[..., Any], build: Callable[..., Any] | None = None
    ) -> None:
        def of_node(*given: Any) -> Node:
            return views.view(given[-1], lambda operand: change(operand, *given[:-1]))

        super().__init__(name, build or of_node, only_moves=True)
        self.change = change

    @property
    def declared(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.change).parameters.values())[1:]


#: A Function, and then its parameters. It is a key, so they are hashable, and are equal only if
#: they mean the same: see `arrays.calls.parameter`. A new array's shape is best given as a Layout,
#: since a plan can then serve other lengths too.
Call: TypeAlias = tuple[Any, ...]


class Called(Primitive):
    """A result of a call, as the program made it."""

    kind = Kind.CALL
    call: Call
    #: The node's operands, with the call's numbers among them.
    arguments: Sequence[Node | Given]
    #: The same result in simpler primitives, which is what gets scheduled.
    body: Node


def called(target: Target, call: Call, arguments: Sequence[Node | Given]) -> list[Node]:
    """The results of a call."""
    expansions = [expanded(each) if isinstance(each, Node) else each for each in arguments]
    operands = [each for each in arguments if isinstance(each, Node)]
    found = call[0].expand(call[1:], expansions if operands else [target, *expansions])
    return [
        Node(target, Called(call, arguments, body), body.dtype, body.shape, *operands)
        for body in (found if isinstance(found, tuple) else (found,))
    ]


def expanded(node: Node) -> Node:
    return node.primitive.body if isinstance(node.primitive, Called) else node


def strong_among(name: str, operand: Node | Given, operands: Sequence[Any]) -> Node:
    """A number as an array of no axes."""
    if isinstance(operand, Node):
        return operand
    arrays = [each for each in operands if isinstance(each, Node)]
    is_wide = keeps_all_digits(*[x.dtype for x in arrays])
    return nodes.strong(arrays[0].target, name, operand, is_wide)
