"""Activations and their gradients. All are element-wise, so they can be part of a fused function.

`f_backward(grad, x)` is `grad * f'(x)`, where `x` is what `f` was given.
"""

import math
from typing import Any

from ..arrays import elementwise
from ..arrays.array import Array
from ..arrays.dispatch import call
from ..arrays.elementwise import where
from ..arrays.fusion import fuse
from ..errors import ArgumentError

__all__ = [
    "gelu",
    "gelu_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "relu",
    "relu_backward",
    "sigmoid",
    "sigmoid_backward",
    "tanh",
    "tanh_backward",
]

_GELU_SCALE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


def relu(x: Any) -> Array:
    return call("relu", (x,))


@fuse
def relu_backward(grad: Any, x: Any) -> Array:
    return where(elementwise.greater(x, 0), grad, 0)


@fuse
def leaky_relu(x: Any, negative_slope: float = 0.01) -> Array:
    return where(elementwise.greater(x, 0), x, elementwise.multiply(x, negative_slope))


@fuse
def leaky_relu_backward(grad: Any, x: Any, negative_slope: float = 0.01) -> Array:
    return where(elementwise.greater(x, 0), grad, elementwise.multiply(grad, negative_slope))


def sigmoid(x: Any) -> Array:
    return call("sigmoid", (x,))


@fuse
def sigmoid_backward(grad: Any, x: Any) -> Array:
    return sigmoid(x) * sigmoid(elementwise.multiply(x, -1.0)) * grad


def tanh(x: Any) -> Array:
    return call("tanh", (x,))


@fuse
def tanh_backward(grad: Any, x: Any) -> Array:
    return (1 - elementwise.square(tanh(x))) * grad


@fuse
def gelu(x: Any, approximate: str = "none") -> Array:
    """`x` times the normal distribution function, or with "tanh" its usual approximation."""
    x, dtype = _widened(x)
    gate = sigmoid(_gelu_argument(x)) if _is_tanh(approximate) else call("normal_cdf", (x,))
    return (gate * x).astype(dtype)


@fuse
def gelu_backward(grad: Any, x: Any, approximate: str = "none") -> Array:
    x, dtype = _widened(x)
    x = elementwise.clip(x, -30, 30)  # The slope is flat from there on, and its terms overflow.
    if _is_tanh(approximate):
        inner = _gelu_argument(x)
        steepness = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)
        slope = sigmoid(inner) * (1 + sigmoid(-inner) * steepness * x)
    else:
        slope = call("normal_cdf", (x,)) + call("normal_pdf", (x,)) * x
    return slope.astype(dtype) * grad


def _widened(x: Any) -> tuple[Array, Any]:
    """`x` as floats of at least 32 bits, and the dtype for the result."""
    x = elementwise.multiply(x, 1.0)
    return x.astype(float) if x.dtype.itemsize < 4 else x, x.dtype


def _gelu_argument(x: Array) -> Array:
    """(1 + tanh(u)) / 2 is sigmoid(2u), and this is 2u."""
    return _GELU_SCALE * (1 + _GELU_CUBIC * x * x) * x


def _is_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"gelu: approximate is {approximate!r}; use 'none' or 'tanh'")
    return approximate == "tanh"
