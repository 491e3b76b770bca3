"""The dense layer, with its weights either way round, and its gradients."""

import math
from typing import Any

from ..arrays.array import Array, dispatch
from ..core.promotion import check_real
from ..errors import ArgumentError
from ..graph import views
from ..graph.functions import Function
from ..graph.nodes import Node, cast, layer_input
from ..ops.elementwise import activations
from ..ops.index import indexing
from ..ops.matmul import products
from ..ops.reduce import reductions
from ..ops.reduce.reductions import Axes
from .keywords import takes_input


def _checked_name(operation: str, name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and name in activations.BY_NAME):
        known = ", ".join(activations.BY_NAME)
        raise ArgumentError(f"{operation}: activation is {name!r}; use None or one of {known}")
    return name


def _check_shapes(operation: str, x: Node, weight: Node, *bias: Node) -> None:
    order = -1 if operation == "linear" else 1
    sides, names = weight.shape[::order], ", ".join(("inputs", "outputs")[::order])
    if len(sides) != 2 or x.shape[-1:] != sides[:1]:
        raise ArgumentError(
            f"{operation}: x has shape {x.shape} and weight {weight.shape}; "
            f"they must be (..., inputs) and ({names})"
        )
    if bias and bias[0].shape != sides[1:]:
        raise ArgumentError(
            f"{operation}: bias has shape {bias[0].shape}, but weight has {weight.shape}"
        )


def _dense(activation: str | None, x: Node, weight: Node, *bias: Node) -> Node:
    _check_shapes("dense", x, weight, *bias)
    return _layer("dense", activation, x, weight, *bias)


def _linear(activation: str | None, x: Node, weight: Node, *bias: Node) -> Node:
    _check_shapes("linear", x, weight, *bias)
    return _layer("linear", activation, x, _transposed(weight), *bias)


def _layer(name: str, activation: str | None, x: Node, weight: Node, *bias: Node) -> Node:
    sums, dtype = products.sums(name, layer_input(x, weight, *bias), weight, *bias)
    for each in bias:
        sums = sums + cast(each, sums.dtype)
    if activation is None:
        return cast(sums, dtype)
    function = activations.BY_NAME[activation].forward
    return cast(function(sums), dtype) if dtype.kind == "f" else function(cast(sums, dtype))


def _dense_backward(
    activation: str | None, grad: Node, x: Node, weight: Node, *bias: Node
) -> tuple[Node, Node, Node]:
    _check_shapes("dense_backward", x, weight, *bias)
    check_real("dense_backward", *[each.dtype for each in (grad, x, weight, *bias)])
    wanted = x.shape[:-1] + weight.shape[1:]
    if grad.shape != wanted:
        raise ArgumentError(f"dense_backward: grad has shape {grad.shape}, but the result {wanted}")
    grad, x = layer_input(grad, weight, *bias), layer_input(x, weight, *bias)
    if activation is not None:
        grad = activations.BY_NAME[activation].backward(grad, _dense(None, x, weight, *bias))
    grad = views.stored(grad)
    count = math.prod(x.shape[:-1])
    rows, inputs = (indexing.reshape((count, each.shape[-1]), True, each) for each in (grad, x))
    return (
        products.matmul(grad, _transposed(weight)),
        products.matmul(_transposed(inputs), rows),
        reductions.total(rows, Axes.of("sum", rows, 0, False)),
    )


def _transposed(x: Node) -> Node:
    return views.view(x, lambda operand: operand.permute((1, 0)))


_DENSE, _DENSE_BACKWARD = Function("dense", _dense), Function("dense_backward", _dense_backward)
_LINEAR = Function("linear", _linear)


def dense(x: Any, weight: Any, bias: Any = None, activation: str | None = None) -> Array:
    """`activation(x @ weight + bias)`, the last two steps in the matmul's epilogue.

    Args:
        x: Of shape (..., inputs).
        weight: Of shape (inputs, outputs).
        bias: Of shape (outputs,), or None.
        activation: "relu", "leaky_relu", "sigmoid", "silu", "tanh", "gelu", "gelu_tanh" or None.

    Example:
        nn.dense([[1.0, 2.0]], [[1.0, -1.0], [1.0, -1.0]], [1.0, 1.0], "relu")  # [[4.0, 0.0]]
    """
    arrays = (x, weight) if bias is None else (x, weight, bias)
    return dispatch((_DENSE, _checked_name("dense", activation)), arrays)


@takes_input
def linear(x: Any, weight: Any, bias: Any = None, activation: str | None = None) -> Array:
    """`dense` with PyTorch's weights, of shape (outputs, inputs), which are read in place.

    Example:
        nn.linear([1.0, 2.0], [[1.0, 1.0], [0.0, -1.0]], [1.0, 1.0])  # [4.0, -1.0]
    """
    arrays = (x, weight) if bias is None else (x, weight, bias)
    return dispatch((_LINEAR, _checked_name("linear", activation)), arrays)


def dense_backward(
    grad: Any, x: Any, weight: Any, bias: Any = None, activation: str | None = None
) -> tuple[Array, Array, Array]:
    """The gradients for `x`, `weight` and the bias, from that for the result of `dense`.

    With an activation, the layer's product is worked out again, for which `bias` is needed.

    Example:
        nn.dense_backward([[1.0]], [[2.0, 3.0]], [[4.0], [5.0]])[1]  # [[2.0], [3.0]]
    """
    arrays = (grad, x, weight) if bias is None else (grad, x, weight, bias)
    call = _DENSE_BACKWARD, _checked_name("dense_backward", activation)
    return dispatch(call, arrays)  # type: ignore[return-value]
