"""The dense layer, with its weights either way round, and its gradients."""

import functools
from typing import Any

from ..arrays.array import Array, dispatch
from ..core.layout import DType
from ..core.promotion import FLOAT, HALF, check_real, promote, total_dtype
from ..errors import ArgumentError
from ..graph import views
from ..graph.functions import Function
from ..graph.nodes import Node, as_node, cast, layer_input
from ..ops.elementwise import activations
from ..ops.matmul import products
from ..ops.quantized.kernels import Packing
from ..ops.quantized.products import packed_product
from ..runtime.capture import tapes
from .keywords import takes_input
from .quantization import QuantizedWeight


def _run(function: Function, activation: Any, arrays: tuple[Any, ...], bias: Any) -> Array:
    is_known = isinstance(activation, str) and activation in activations.BY_NAME
    if activation is not None and not is_known:
        known = ", ".join(activations.BY_NAME)
        raise ArgumentError(
            f"{function.name}: activation is {activation!r}; use None or one of {known}"
        )
    values = arrays if bias is None else (*arrays, bias)
    if tapes and activation and function is not _DENSE_BACKWARD:
        # The backward pass would else repeat the product, to learn what the activation was given.
        return dispatch((_ACTIVATION, activation), (dispatch((function, None), values),))
    return dispatch((function, activation), values)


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


def _layer(name: str, activation: str | None, x: Node, weight: Node, *bias: Node) -> Node:
    _check_shapes(name, x, weight, *bias)
    weight = _transposed(weight) if name == "linear" else weight
    return _finished(
        activation, *products.sums(name, layer_input(x, weight, *bias), weight, *bias), *bias
    )


def _packed_layer(
    packing: Packing, activation: str | None, x: Node, codes: Node, *rest: Node
) -> Node:
    ranges, *bias = rest
    _check_shapes(
        "linear", x, codes.with_shape((codes.shape[0], codes.shape[1] * 32 // packing.bits)), *bias
    )
    check_real("linear", *[each.dtype for each in (x, *bias)])
    dtype = HALF if promote(*[each.dtype for each in (x, *bias)]) == HALF else FLOAT
    return _finished(activation, packed_product(packing, x, codes, ranges), dtype, *bias)


def _finished(activation: str | None, sums: Node, dtype: DType, *bias: Node) -> Node:
    for each in bias:
        sums = sums + cast(each, sums.dtype)
    if activation is None:
        return cast(sums, dtype)
    function = activations.BY_NAME[activation]
    return cast(function(sums), dtype) if dtype.kind == "f" else function(cast(sums, dtype))


def _dense_backward(
    activation: str | None, grad: Node, x: Node, weight: Node, *bias: Node
) -> tuple[Node, ...]:
    from ..ops.gradients.pullbacks import through  # It brings all the rules.

    _check_shapes("dense_backward", x, weight, *bias)
    check_real("dense_backward", *[each.dtype for each in (grad, x, weight, *bias)])
    wanted = x.shape[:-1] + weight.shape[1:]
    if grad.shape != wanted:
        raise ArgumentError(f"dense_backward: grad has shape {grad.shape}, but the result {wanted}")
    grad, x = layer_input(grad, weight, *bias), layer_input(x, weight, *bias)
    # Each gradient has the dtype that they all promote to, and there is one for a missing bias.
    own_bias, dtype = bias, promote(*[each.dtype for each in (grad, x, weight, *bias)], float)
    bias = bias or (as_node(x.target, "dense_backward", 0, dtype).with_shape(wanted[-1:]),)
    given = [views.stored(cast(each, dtype)) for each in (grad, x, weight, *bias)]
    found: Any = through(functools.partial(_layer, "dense", activation), *given)
    own = promote(grad.dtype, _layer("dense", activation, x, weight, *own_bias).dtype)
    return cast(found[0], own), cast(found[1], own), cast(found[2], total_dtype(own))


def _transposed(x: Node) -> Node:
    return views.view(x, lambda operand: operand.permute((1, 0)))


def _activation(name: str, x: Node) -> Node:
    return activations.BY_NAME[name](x)


_ACTIVATION = Function("activation", _activation)
_DENSE = Function("dense", functools.partial(_layer, "dense"))
_LINEAR = Function("linear", functools.partial(_layer, "linear"))
_PACKED = {
    each: Function("linear", functools.partial(_packed_layer, each))
    for each in [Packing(bits, words) for bits in (4, 8) for words in (1, 2)]
}
_DENSE_BACKWARD = Function("dense_backward", _dense_backward)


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
    return _run(_DENSE, activation, (x, weight), bias)


@takes_input
def linear(x: Any, weight: Any, bias: Any = None, activation: str | None = None) -> Array:
    """`dense` with PyTorch's weights, of shape (outputs, inputs), which are read in place.

    They may come from `quantize`.

    Example:
        nn.linear([1.0, 2.0], [[1.0, 1.0], [0.0, -1.0]], [1.0, 1.0])  # [4.0, -1.0]
    """
    if type(weight) is QuantizedWeight:
        return _run(_PACKED[weight._packing], activation, (x, *weight._words), bias)
    return _run(_LINEAR, activation, (x, weight), bias)


def dense_backward(
    grad: Any, x: Any, weight: Any, bias: Any = None, activation: str | None = None
) -> tuple[Array, Array, Array]:
    """The gradients for `x`, `weight` and the bias, from that for the result of `dense`.

    With an activation, the layer's product is worked out again, for which `bias` is needed.

    Example:
        nn.dense_backward([[1.0]], [[2.0, 3.0]], [[4.0], [5.0]])[1]  # [[2.0], [3.0]]
    """
    return _run(_DENSE_BACKWARD, activation, (grad, x, weight), bias)  # type: ignore[return-value]
