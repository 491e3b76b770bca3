"""The windows that convolution and pooling slide over NCHW arrays."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import ArgumentError
from ..memory.geometry import Shape, ceildiv, integers
from ..plans.planner import Operand
from . import joining, views
from .graph import Node


def checked_pair(operation: str, name: str, value: Any, least: int) -> Shape:
    pair = integers(value, f"{operation}: {name}")
    if len(pair) not in (1, 2) or min(pair) < least:
        raise ArgumentError(f"{operation}: {name} is {value!r}; give one or two of {least} or more")
    return (pair * 2)[:2]


class Axis(NamedTuple):
    """How windows lie along the height or the width."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def windows(self) -> int:
        room = self.before + self.length + self.after - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # A last, short window counts unless it starts in the padding.
        return min(ceildiv(room, self.stride), (self.before + self.length - 1) // self.stride) + 1

    @property
    def widths(self) -> tuple[int, int]:
        reach = (self.windows - 1) * self.stride + self.span
        return self.before, max(0, reach - self.before - self.length)


def checked_windows(
    operation: str,
    shape: Shape,
    size: Shape,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> list[Axis]:
    strides, dilations = (
        checked_pair(operation, "stride", stride, 1),
        checked_pair(operation, "dilation", dilation, 1),
    )
    if isinstance(padding, str) and operation.startswith("conv"):
        if padding not in ("same", "valid") or (padding == "same" and strides != (1, 1)):
            raise ArgumentError(
                f"{operation}: padding as text is 'valid', or 'same' with a stride of 1"
            )
        totals = [d * (n - 1) * (padding == "same") for d, n in zip(dilations, size, strict=True)]
    else:
        totals = [2 * each for each in checked_pair(operation, "padding", padding, 0)]
    axes = [
        Axis(
            shape[i - 2],
            size[i],
            strides[i],
            dilations[i],
            totals[i] // 2,
            ceildiv(totals[i], 2),
            ceil_mode,
        )
        for i in range(2)
    ]
    if any(axis.windows < 1 or not axis.length for axis in axes):
        raise ArgumentError(
            f"{operation}: a window that spans {tuple(axis.span for axis in axes)} is larger than "
            f"an input of shape {shape} with padding {padding!r}"
        )
    return axes


def windows_of(x: Node, axes: list[Axis], value: Any) -> Node:
    """A view of shape (..., rows of windows, columns, window's height, width)."""
    if any(any(axis.widths) for axis in axes):
        widths = [(0, 0)] * (len(x.shape) - 2) + [axis.widths for axis in axes]
        x = joining.pad(widths, "constant", np.array(value, x.dtype).tobytes(), x)
    y, z = axes

    def slid(image: Operand) -> Operand:
        *outer, down, across = image.strides
        steps = (down * y.stride, across * z.stride, down * y.dilation, across * z.dilation)
        shape = (*image.shape[:-2], y.windows, z.windows, y.size, z.size)
        return image.derive(shape, (*outer, *steps))

    return views.view(x, slid)


def check_image(operation: str, shape: Shape) -> None:
    if len(shape) not in (3, 4):
        raise ArgumentError(f"{operation}: x has shape {shape}; give (N, C, H, W) or (C, H, W)")
