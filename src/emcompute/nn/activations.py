"""Activations and their gradients. All are element-wise, so they join any fused kernel.

`f_backward(grad, x)` is `grad * f'(x)`, where `x` is what `f` was given.
"""

from collections.abc import Callable
from typing import Any, Protocol

from ..arrays.array import Array, dispatch
from ..arrays.ufuncs.docstrings import documented
from ..graph.functions import Function, strong_among
from ..graph.nodes import Given, Node
from ..ops.elementwise import activations

_DOCSTRING = """{summary}

Example:
    nn.{name}({arguments})  # {result}
"""


class Forward(Protocol):
    def __call__(self, x: Any) -> Array: ...


class Backward(Protocol):
    def __call__(self, grad: Any, x: Any) -> Array: ...


def _function(build: Callable[..., Node], *arrays: int) -> Function:
    """`arrays` has the positions of the operands that `build` needs as arrays, even if the caller
    gives numbers."""

    def with_arrays(*given: Any) -> Node:
        operands = list(given)
        for position in arrays:
            operands[position] = strong_among(build.__name__, operands[position], operands)
        return build(*operands)

    return Function(build.__name__, with_arrays, is_elementwise=True)


def _forward(build: Callable[..., Node], summary: str, example: str) -> Forward:
    call = (_function(build),)

    def function(x: Any) -> Array:
        return dispatch(call, (x,))

    return documented(function, build.__name__, _DOCSTRING, example, summary=summary)


def _backward(build: Callable[..., Node], example: str) -> Backward:
    call, forward = (_function(build, 1),), build.__name__.removesuffix("_backward")

    def function(grad: Any, x: Any) -> Array:
        return dispatch(call, (grad, x))

    summary = f"The gradient for the input `x` of `{forward}`, from the gradient for its result."
    return documented(function, build.__name__, _DOCSTRING, example, summary=summary)


relu = _forward(
    activations.relu,
    "`x` where it is positive, and 0 elsewhere. NaN stays.",
    "[-1.0, 2.0] -> [0.0, 2.0]",
)
sigmoid = _forward(
    activations.sigmoid, "`1 / (1 + exp(-x))`, without overflow.", "[0.0, 200.0] -> [0.5, 1.0]"
)
silu = _forward(
    activations.silu, "`x * sigmoid(x)`, which is also called swish.", "[0.0, 1.0] -> [0.0, 0.731]"
)
tanh = _forward(activations.tanh, "The hyperbolic tangent.", "[1.0] -> [0.762]")

relu_backward = _backward(activations.relu_backward, "[5.0, 5.0], [-1.0, 2.0] -> [0.0, 5.0]")
sigmoid_backward = _backward(activations.sigmoid_backward, "[4.0], [0.0] -> [1.0]")
silu_backward = _backward(activations.silu_backward, "[4.0], [0.0] -> [2.0]")
tanh_backward = _backward(activations.tanh_backward, "[4.0], [0.0] -> [4.0]")

_LEAKY_RELU = (_function(activations.leaky_relu, 0),)
_LEAKY_RELU_BACKWARD = (_function(activations.leaky_relu_backward, 0, 1),)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Array:
    """`x` where it is positive, and `x * negative_slope` elsewhere.

    Example:
        nn.leaky_relu([-1.0, 2.0], 0.5)  # [-0.5, 2.0]
    """
    return dispatch(_LEAKY_RELU, (x, negative_slope))


def leaky_relu_backward(grad: Any, x: Any, negative_slope: float = 0.01) -> Array:
    """The gradient for the input `x` of `leaky_relu`, from the gradient for its result.

    Example:
        nn.leaky_relu_backward([4.0, 4.0], [-1.0, 2.0], 0.5)  # [2.0, 4.0]
    """
    return dispatch(_LEAKY_RELU_BACKWARD, (grad, x, negative_slope))


def _gelu(approximate: str, x: Node) -> Node:
    return activations.gelu(x, approximate)


def _gelu_backward(approximate: str, grad: Node | Given, x: Node | Given) -> Node:
    return activations.gelu_backward(grad, strong_among("gelu_backward", x, (grad, x)), approximate)


_GELU = Function("gelu", _gelu, is_elementwise=True)
_GELU_BACKWARD = Function("gelu_backward", _gelu_backward, is_elementwise=True)


def gelu(x: Any, approximate: str = "none") -> Array:
    """`x` times the normal distribution function, or with "tanh" its usual approximation.

    Example:
        nn.gelu([1.0])  # [0.841]
    """
    return dispatch((_GELU, _text(approximate)), (x,))


def gelu_backward(grad: Any, x: Any, approximate: str = "none") -> Array:
    """The gradient for the input `x` of `gelu`, from the gradient for its result.

    Example:
        nn.gelu_backward([4.0], [0.0])  # [2.0]
    """
    return dispatch((_GELU_BACKWARD, _text(approximate)), (grad, x))


def _text(value: Any) -> str:
    return value if type(value) is str else repr(value)
