"""Convolution. Its arguments are PyTorch's."""

from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import parameter
from ..arrays.dispatch import Function
from ..errors import ArgumentError
from ..memory.geometry import whole_number
from ..ops.convolution import convolution
from .keywords import takes_input

_CONV2D = Function("conv2d", convolution)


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
    count = whole_number(groups) or 0
    if count < 1:
        raise ArgumentError(f"conv2d: groups is {groups!r}; give a count")
    call = (
        _CONV2D,
        parameter(stride, "conv2d: stride"),
        parameter(padding, "conv2d: padding"),
        parameter(dilation, "conv2d: dilation"),
        count,
    )
    return dispatch(call, (x, weight) if bias is None else (x, weight, bias))
