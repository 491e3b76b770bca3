"""The windows that convolution and pooling slide over NCHW arrays."""

from typing import Any, NamedTuple

from ..arrays.array import Array
from ..arrays.manipulation import pad
from ..errors import ArgumentError
from ..runtime.geometry import Shape, integers
from ..runtime.view import View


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
        return min(-(-room // self.stride), (self.before + self.length - 1) // self.stride) + 1

    @property
    def widths(self) -> tuple[int, int]:
        reach = (self.windows - 1) * self.stride + self.span
        return self.before, max(0, reach - self.before - self.length)


def checked_windows(
    operation: str,
    x: Array,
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
    if isinstance(padding, str) and operation == "conv2d":
        if padding not in ("same", "valid") or (padding == "same" and strides != (1, 1)):
            raise ArgumentError("conv2d: padding as text is 'valid', or 'same' with a stride of 1")
        totals = [d * (n - 1) * (padding == "same") for d, n in zip(dilations, size, strict=True)]
    else:
        totals = [2 * each for each in checked_pair(operation, "padding", padding, 0)]
    axes = [
        Axis(
            x.shape[i - 2],
            size[i],
            strides[i],
            dilations[i],
            totals[i] // 2,
            -(-totals[i] // 2),
            ceil_mode,
        )
        for i in range(2)
    ]
    if any(axis.windows < 1 or not axis.length for axis in axes):
        raise ArgumentError(
            f"{operation}: a window that spans {tuple(axis.span for axis in axes)} is larger than "
            f"an input of shape {x.shape} with padding {padding!r}"
        )
    return axes


def windows_of(x: Array, axes: list[Axis], value: Any) -> View:
    """A view of shape (..., rows of windows, columns, window's height, width)."""
    if any(any(axis.widths) for axis in axes):
        x = pad(x, [(0, 0)] * (x.ndim - 2) + [axis.widths for axis in axes], constant_values=value)
    (y, z), (down, across) = axes, x.strides[-2:]
    shape = (*x.shape[:-2], y.windows, z.windows, y.size, z.size)
    steps = (down * y.stride, across * z.stride, down * y.dilation, across * z.dilation)
    return x._view.derive(shape, x.strides[:-2] + steps)


def check_image(operation: str, x: Array) -> None:
    if x.ndim not in (3, 4):
        raise ArgumentError(f"{operation}: x has shape {x.shape}; give (N, C, H, W) or (C, H, W)")
