"""The dense layer and its gradients."""

import math
from collections.abc import Callable
from typing import Any

from ..arrays.array import Array, wrap
from ..arrays.creation import on_one_device
from ..arrays.linalg import matmul
from ..arrays.traced import Traced
from ..errors import ArgumentError
from ..ops import matmul as products
from ..ops.graph import Node
from ..ops.memo import memoized
from ..runtime.view import View
from . import activations

_ACTIVATIONS = [name for name in activations.__all__ if not name.endswith("_backward")]


def _activation(operation: str, name: str | None, suffix: str = "") -> Callable[..., Any] | None:
    if name is not None and name not in _ACTIVATIONS:
        known = ", ".join(_ACTIVATIONS)
        raise ArgumentError(f"{operation}: activation is {name!r}; use None or one of {known}")
    return None if name is None else getattr(activations, name + suffix)


def _dense_arrays(operation: str, x: Any, weight: Any, bias: Any, *more: Any) -> list[Array]:
    arrays = on_one_device(operation, [x, weight, *more, *([] if bias is None else [bias])])
    x, weight = arrays[:2]
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ArgumentError(
            f"{operation}: x has shape {x.shape} and weight {weight.shape}; "
            "they must be (..., inputs) and (inputs, outputs)"
        )
    if bias is not None and arrays[-1].shape != weight.shape[1:]:
        raise ArgumentError(
            f"{operation}: bias has shape {arrays[-1].shape}, but weight has {weight.shape}"
        )
    return arrays


def dense(x: Any, weight: Any, bias: Any = None, activation: str | None = None) -> Array:
    """`activation(x @ weight + bias)`, the last two steps inside the matmul.

    `weight` is [inputs, outputs], `x` may have leading axes, and `activation` is a name.
    """
    function = _activation("dense", activation)
    views = [array._view for array in _dense_arrays("dense", x, weight, bias)]

    def last_step(node: Node) -> Node:
        assert function is not None
        return function(Traced(node)).node("dense")

    def work() -> View:
        added = None if bias is None else views[2]
        return products.matmul(views[0], views[1], added, last_step if function else None, "dense")

    return wrap(memoized(("dense", activation), views, work))


def dense_backward(
    grad: Any, x: Any, weight: Any, bias: Any = None, activation: str | None = None
) -> tuple[Array, Array, Array]:
    """The gradients for `x`, `weight` and the bias, from that for the result of `dense`.

    With an activation, the layer's product is worked out again, for which `bias` is needed.
    """
    backward = _activation("dense_backward", activation, "_backward")
    x, weight, grad, *added = _dense_arrays("dense_backward", x, weight, bias, grad)
    wanted = x.shape[:-1] + weight.shape[1:]
    if grad.shape != wanted:
        raise ArgumentError(f"dense_backward: grad has shape {grad.shape}, but the result {wanted}")
    if backward is not None:
        grad = backward(grad, dense(x, weight, added[0] if added else None))
    count = math.prod(x.shape[:-1])
    rows = grad.reshape(count, weight.shape[1])
    return matmul(grad, weight.T), matmul(x.reshape(count, len(weight)).T, rows), rows.sum(0)
