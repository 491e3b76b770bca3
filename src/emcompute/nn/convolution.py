"""Convolution. Its arguments are PyTorch's."""

import functools
from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import parameter
from ..core.geometry import whole_number
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.conv.convolution import convolution
from ..ops.conv.transposed_convolution import transposed_convolution
from .keywords import takes_input

_CONV1D, _CONV2D, _CONV3D = (
    Function(f"conv{rank}d", functools.partial(convolution, rank)) for rank in (1, 2, 3)
)
_TRANSPOSED_1D, _TRANSPOSED_2D = (
    Function(f"conv_transpose{rank}d", functools.partial(transposed_convolution, rank))
    for rank in (1, 2)
)


def _convolved(function: Function, x: Any, weight: Any, bias: Any, **options: Any) -> Array:
    """The options come in the order in which the function takes its parameters."""
    count = whole_number(options["groups"]) or 0
    if count < 1:
        raise ArgumentError(f"{function.name}: groups is {options['groups']!r}; give a count")
    options["groups"] = count
    call = function, *[parameter(v, f"{function.name}: {name}") for name, v in options.items()]
    return dispatch(call, (x, weight) if bias is None else (x, weight, bias))


@takes_input
def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for (N, C, L) or (C, L), with a weight of shape (outputs, C / groups, size).

    Example:
        nn.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]])  # [[1.0, 2.0]]
    """
    return _convolved(
        _CONV1D, x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@takes_input
def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation over (N, C, H, W) or (C, H, W), as in PyTorch.

    Args:
        weight: Of shape (outputs, C / groups, height, width).
        bias: Of shape (outputs,), or None.
        stride, padding, dilation: A count, or one for the height and one for the width. `padding`
            may also be "same" or "valid".

    Example:
        nn.conv2d([[[1.0, 2.0, 4.0]]], [[[[-1.0, 1.0]]]])  # [[[1.0, 2.0]]]
    """
    return _convolved(
        _CONV2D, x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@takes_input
def conv3d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for (N, C, D, H, W) or (C, D, H, W), with a weight that has a depth too.

    Example:
        nn.conv3d(emc.ones((1, 3, 2, 2)), emc.ones((1, 1, 2, 2, 2)))  # [[[[8.0]], [[8.0]]]]
    """
    return _convolved(
        _CONV3D, x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@takes_input
def conv_transpose1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    """`conv_transpose2d` for (N, C, L) or (C, L), with a weight of (C, outputs / groups, size).

    Example:
        nn.conv_transpose1d([[1.0, 2.0]], [[[1.0, 3.0]]], stride=2)  # [[1.0, 3.0, 2.0, 6.0]]
    """
    options = {"stride": stride, "padding": padding, "output_padding": output_padding}
    return _convolved(_TRANSPOSED_1D, x, weight, bias, **options, groups=groups, dilation=dilation)


@takes_input
def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    """The transpose of `conv2d`, which spreads each input over a window, as in PyTorch.

    Args:
        weight: Of shape (C, outputs / groups, height, width).
        padding: What is cut from both ends of the result.
        output_padding: What is then added to the last end.

    Example:
        nn.conv_transpose2d([[[1.0, 2.0]]], [[[[1.0, 3.0]]]], stride=2)  # [[[1.0, 3.0, 2.0, 6.0]]]
    """
    options = {"stride": stride, "padding": padding, "output_padding": output_padding}
    return _convolved(_TRANSPOSED_2D, x, weight, bias, **options, groups=groups, dilation=dilation)
