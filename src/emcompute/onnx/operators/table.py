"""How an operator is declared.

Its function takes a node's inputs by position and its attributes by name, so one parameter serves
where a later opset made an attribute an input. An input's annotation says where it is wanted. The
keywords `node` and `run` get the node and the model's `Runner`. A tuple is several outputs, and
`NotImplemented` leaves a case to the nodes that define the operator.
"""

import enum
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from ..graphs import OnnxNode

F = TypeVar("F", bound=Callable[..., Any])


class InputRole(enum.Enum):
    TENSOR, EITHER, BROADCAST, HOST, INTS, SINGLE, ANY = range(7)


#: On the device.
Tensor: TypeAlias = Annotated[Any, InputRole.TENSOR]
#: On the host if all such inputs are there and are small, and else on the device.
Either: TypeAlias = Annotated[Any, InputRole.EITHER]
#: The same for an element-wise step, where one element on the host may become a number.
Broadcast: TypeAlias = Annotated[Any, InputRole.BROADCAST]
#: A NumPy array, a list of its elements, and its only element. One on the device is waited for.
OnHost: TypeAlias = Annotated[Any, InputRole.HOST]
Ints: TypeAlias = Annotated[Any, InputRole.INTS]
Single: TypeAlias = Annotated[Any, InputRole.SINGLE]


class OnnxOperator:
    def __init__(self, function: Callable[..., Any], keeps: bool, widens: bool, folds: bool):
        self.function, self.keeps_dtype, self.widens, self.folds = function, keeps, widens, folds
        self._signature = inspect.signature(function)
        self._parameters = parameters = self._signature.parameters
        self.extras = [name for name in ("node", "run") if name in parameters]
        self._roles = [
            getattr(each.annotation, "__metadata__", [InputRole.ANY])[0]
            for each in parameters.values()
            if each.kind is not each.KEYWORD_ONLY
        ]

    def roles(self, count: int) -> list[InputRole]:
        return self._roles[:count] + self._roles[-1:] * (count - len(self._roles))

    def objection(self, node: OnnxNode) -> str | None:
        """What the function cannot take of a node, if anything. A `Literal` lists the choices."""
        for name, value in node.attributes.items():
            if name not in self._parameters or name in self.extras:
                return f"with {name}"
            kind = self._parameters[name].annotation
            if get_origin(kind) is Literal and value not in get_args(kind):
                return f"with {name} {value!r}"
        try:
            self._signature.bind(*node.inputs, **node.attributes, **dict.fromkeys(self.extras))
        except TypeError as error:
            return f"({error})"
        return None


#: A name with a small letter first is a step of our own, which replaces some of a file's.
OPERATORS: dict[str, OnnxOperator] = {}


def operator(
    *names: str, keeps: bool = True, widens: bool = False, folds: bool = True
) -> Callable[[F], F]:
    """Declare an operator.

    Args:
        keeps: Whether its first output is cast to the dtype of its first input.
        widens: Whether it gets float32 for float16 and bfloat16, as its steps would each round.
        folds: Whether it runs at the load, if its inputs are constants.
    """

    def declare(function: F) -> F:
        OPERATORS.update(dict.fromkeys(names, OnnxOperator(function, keeps, widens, folds)))
        return function

    return declare
