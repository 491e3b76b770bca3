"""Activations and their gradients. All are element-wise, so they join any fused kernel.

`f_backward(grad, x)` is `grad * f'(x)`, where `x` is what `f` was given.
"""

from collections.abc import Callable
from typing import Any

from ..arrays.array import Array, dispatch
from ..graph.functions import Function, strong_among
from ..graph.nodes import Node
from ..ops.elementwise import activations

__all__ = [
    "gelu",
    "gelu_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "relu",
    "relu_backward",
    "sigmoid",
    "sigmoid_backward",
    "silu",
    "silu_backward",
    "tanh",
    "tanh_backward",
]


def _function(build: Callable[..., Node], *arrays: int, text: bool = False) -> Function:
    """The operands at the positions in `arrays` get a dtype of their own if they are numbers. With
    `text`, the call's one parameter goes last."""

    def ordered(*given: Any, **named: str) -> Node:
        operands = list(given)
        for position in arrays:
            operands[position] = strong_among(build.__name__, operands[position], operands)
        return build(*operands, *named.values())

    def with_text(approximate: str, *operands: Any) -> Node:
        return ordered(*operands, approximate=approximate)

    return Function(build.__name__, with_text if text else ordered, is_elementwise=True)


_RELU = (_function(activations.relu),)
_RELU_BACKWARD = (_function(activations.relu_backward, 1),)
_LEAKY_RELU = (_function(activations.leaky_relu, 0),)
_LEAKY_RELU_BACKWARD = (_function(activations.leaky_relu_backward, 0, 1),)
_SIGMOID = (_function(activations.sigmoid),)
_SIGMOID_BACKWARD = (_function(activations.sigmoid_backward, 1),)
_SILU = (_function(activations.silu),)
_SILU_BACKWARD = (_function(activations.silu_backward, 1),)
_TANH = (_function(activations.tanh),)
_TANH_BACKWARD = (_function(activations.tanh_backward, 1),)
_GELU = _function(activations.gelu, text=True)
_GELU_BACKWARD = _function(activations.gelu_backward, 1, text=True)


def relu(x: Any) -> Array:
    """`x` where it is positive, and 0 elsewhere. NaN stays.

    Example:
        nn.relu([-1.0, 2.0])  # [0.0, 2.0]
    """
    return dispatch(_RELU, (x,))


def relu_backward(grad: Any, x: Any) -> Array:
    """The gradient for the input `x` of `relu`, from the gradient for its result.

    Example:
        nn.relu_backward([5.0, 5.0], [-1.0, 2.0])  # [0.0, 5.0]
    """
    return dispatch(_RELU_BACKWARD, (grad, x))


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


def sigmoid(x: Any) -> Array:
    """`1 / (1 + exp(-x))`, without overflow.

    Example:
        nn.sigmoid([0.0, 200.0])  # [0.5, 1.0]
    """
    return dispatch(_SIGMOID, (x,))


def sigmoid_backward(grad: Any, x: Any) -> Array:
    """The gradient for the input `x` of `sigmoid`, from the gradient for its result.

    Example:
        nn.sigmoid_backward([4.0], [0.0])  # [1.0]
    """
    return dispatch(_SIGMOID_BACKWARD, (grad, x))


def silu(x: Any) -> Array:
    """`x * sigmoid(x)`, which is also called swish.

    Example:
        nn.silu([0.0, 1.0])  # [0.0, 0.731]
    """
    return dispatch(_SILU, (x,))


def silu_backward(grad: Any, x: Any) -> Array:
    """The gradient for the input `x` of `silu`, from the gradient for its result.

    Example:
        nn.silu_backward([4.0], [0.0])  # [2.0]
    """
    return dispatch(_SILU_BACKWARD, (grad, x))


def tanh(x: Any) -> Array:
    """The hyperbolic tangent.

    Example:
        nn.tanh([1.0])  # [0.762]
    """
    return dispatch(_TANH, (x,))


def tanh_backward(grad: Any, x: Any) -> Array:
    """The gradient for the input `x` of `tanh`, from the gradient for its result.

    Example:
        nn.tanh_backward([4.0], [0.0])  # [4.0]
    """
    return dispatch(_TANH_BACKWARD, (grad, x))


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
