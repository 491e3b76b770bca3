"""Activations, and the rules for their gradients, as nodes of a graph."""

import math
from collections.abc import Callable

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen.bits import is_negative, routine
from ...compiler.codegen.maths import functions as fn
from ...compiler.codegen.maths.exponentials import erfc
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Builder, Value
from ...core.layout import DType
from ...core.promotion import accumulator
from ...errors import ArgumentError
from ...graph.derivatives import composite
from ...graph.nodes import Argument, Node, apply, cast, where
from ..gradients import slopes

_RELU = Operation("relu", np.positive, lambda k, x: op.MAXIMUM.code(k, x, k.const(0, x.type)))


@routine
def _logistic(k: Builder, x: Value) -> Value:
    decay = op.EXP.code(k, -fn.absolute(k, x))
    return k.select(is_negative(k, x), decay, 1.0) / (decay + 1.0)


def _double_distribution(k: Builder, x: Value) -> Value:
    return erfc(k, x * -math.sqrt(0.5)) * 0.5


def _density(k: Builder, x: Value) -> Value:
    return op.EXP.code(k, x * x * -0.5) * math.sqrt(0.5 / math.pi)


_SIGMOID = Operation("sigmoid", np.exp, _logistic, is_transcendental=True)
_NORMAL_CDF = Operation(
    "normal_cdf",
    np.exp,
    op.by_size(fn.normal_distribution, _double_distribution),
    is_transcendental=True,
)
_NORMAL_PDF = Operation("normal_pdf", np.exp, _density, is_transcendental=True)

_GELU_SCALE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


def _widened(x: Node) -> tuple[Node, DType]:
    """`x` as floats of 32 bits or more, and the dtype that the result is rounded to."""
    dtype = (x * 1.0).dtype
    return cast(cast(x, dtype), accumulator(dtype)), dtype


def relu(x: Node) -> Node:
    return apply(_RELU, x)


def relu_backward(grad: Argument, x: Node) -> Node:
    return where(x > 0, grad, 0)


def leaky_relu(x: Node, slope: Argument = 0.01) -> Node:
    return where(x > 0, x, x * slope)


def leaky_relu_backward(grad: Node, x: Node, slope: Argument = 0.01) -> Node:
    return where(x > 0, grad, grad * slope)


def sigmoid(x: Node) -> Node:
    return apply(_SIGMOID, x)


def sigmoid_backward(grad: Argument, x: Node) -> Node:
    return sigmoid(x) * sigmoid(x * -1.0) * grad


@composite
def silu(x: Node) -> Node:
    x, dtype = _widened(x)
    return cast(sigmoid(x) * x, dtype)


def silu_backward(grad: Argument, x: Node) -> Node:
    x, dtype = _widened(x)
    return cast(sigmoid(x) * (1 + sigmoid(apply(op.NEGATIVE, x)) * x), dtype) * grad


def tanh(x: Node) -> Node:
    return apply(op.TANH, x)


def tanh_backward(grad: Argument, x: Node) -> Node:
    return slopes.of_tanh(grad, tanh(x), x)


@composite
def gelu(x: Node, approximate: str = "none") -> Node:
    x, dtype = _widened(x)
    gate = sigmoid(_gelu_argument(x)) if _is_tanh(approximate) else apply(_NORMAL_CDF, x)
    return cast(gate * x, dtype)


def gelu_backward(grad: Argument, x: Node, approximate: str = "none") -> Node:
    x, dtype = _widened(x)
    # Beyond 30 the slope is constant, and its terms would overflow.
    x = apply(op.MINIMUM, apply(op.MAXIMUM, x, -30), 30)
    if _is_tanh(approximate):
        inner = _gelu_argument(x)
        steepness = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)
        slope = sigmoid(inner) * (1 + sigmoid(apply(op.NEGATIVE, inner)) * steepness * x)
    else:
        slope = apply(_NORMAL_CDF, x) + density(x) * x
    return cast(slope, dtype) * grad


def density(x: Node) -> Node:
    return apply(_NORMAL_PDF, x)


def _gelu_argument(x: Node) -> Node:
    """(1 + tanh(u)) / 2 is sigmoid(2u), and this is 2u."""
    return _GELU_SCALE * (1 + _GELU_CUBIC * x * x) * x


def _is_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"gelu: approximate is {approximate!r}; use 'none' or 'tanh'")
    return approximate == "tanh"


BY_NAME: dict[str, Callable[[Node], Node]] = {
    "gelu": gelu,
    "gelu_tanh": lambda x: gelu(x, "tanh"),
    "leaky_relu": leaky_relu,
    "relu": relu,
    "sigmoid": sigmoid,
    "silu": silu,
    "tanh": tanh,
}
