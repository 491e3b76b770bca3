"""The windows that convolution and pooling slide over NCHW arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...compiler.codegen.formula import Kind
from ...core.geometry import Shape, ceildiv, integers
from ...errors import ArgumentError
from ...graph import views
from ...graph.nodes import Node
from ...graph.primitives import Producer, Surroundings
from ...plans.access import Arguments
from ...plans.accessors import Accessor, Expression
from ...plans.planner import Operand
from ..index import joining

#: The axes of a stencil's space: groups of channels and the outputs of one; images and the rows and
#: columns of their windows; a group's channels and the rows and columns of one window.
GROUP, OUTPUT, IMAGE, ROW, COLUMN, CHANNEL, TAP_ROW, TAP_COLUMN = range(8)


#: An option for the height and the width, as it was given and before it is checked.
Sides: TypeAlias = int | Shape | str | None


class Axis(NamedTuple):
    """How windows lie along the height or the width. Padding that is negative skips elements."""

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
        return max(0, self.before), max(0, reach - self.before - self.length)


def checked_windows(
    operation: str,
    shape: Shape,
    size: Shape,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> list[Axis]:
    rank = len(size)
    strides = checked_sides(operation, "stride", stride, 1, rank)
    dilations = checked_sides(operation, "dilation", dilation, 1, rank)
    if isinstance(padding, str) and operation.startswith("conv"):
        if padding not in ("same", "valid") or (padding == "same" and max(strides) > 1):
            raise ArgumentError(
                f"{operation}: padding as text is 'valid', or 'same' with a stride of 1"
            )
        totals = [d * (n - 1) * (padding == "same") for d, n in zip(dilations, size, strict=True)]
    else:
        totals = [2 * each for each in checked_sides(operation, "padding", padding, 0, rank)]
    befores, afters = [total // 2 for total in totals], [ceildiv(total, 2) for total in totals]
    fields = zip(shape[-rank:], size, strides, dilations, befores, afters, strict=True)
    axes = [Axis(*each)._replace(ceil_mode=ceil_mode) for each in fields]
    if any(axis.windows < 1 or not axis.length for axis in axes):
        raise ArgumentError(
            f"{operation}: a window that spans {tuple(axis.span for axis in axes)} is larger than "
            f"an input of shape {shape} with padding {padding!r}"
        )
    return axes


def padded(x: Node, axes: Sequence[Axis], value: Any) -> tuple[Node, list[Axis]]:
    """A copy that holds the padding, if there is any, and how the same windows lie in that."""
    if any(any(axis.widths) for axis in axes):
        widths = [(0, 0)] * (len(x.shape) - 2) + [axis.widths for axis in axes]
        x = joining.pad(widths, "constant", np.array(value, x.dtype).tobytes(), x)
    moved = []
    for axis, length in zip(axes, x.shape[-2:], strict=True):
        before, after = axis.before - axis.widths[0], axis.after - axis.widths[1]
        moved.append(axis._replace(length=length, before=before, after=after))
    return x, moved


def windows_of(x: Node, axes: Sequence[Axis], value: Any) -> Node:
    """A view of shape (..., rows of windows, columns, window's height, width)."""
    lengths = (*[axis.windows for axis in axes], *[axis.size for axis in axes])
    x, (y, z) = padded(x, axes, value)

    def slid(image: Operand) -> Operand:
        *outer, down, across = image.strides
        steps = (down * y.stride, across * z.stride, down * y.dilation, across * z.dilation)
        shift = -y.before * down - z.before * across
        return image.derive((*image.shape[:-2], *lengths), (*outer, *steps), shift)

    return views.view(x, slid)


def image_accessor(x: Operand, groups: int, axes: Sequence[Axis]) -> Accessor:
    """The accessor of images over a stencil's space, as if their padding were in memory."""
    (images, channels, down, across), (y, z) = (0, *x.strides)[-4:], axes
    kept = (channels * (x.shape[-3] // groups), 0, images, down * y.stride, across * z.stride)
    strides = (*kept, channels, down * y.dilation, across * z.dilation)
    return Accessor(x.allocation, x.offset - y.before * down - z.before * across, strides, x.dtype)


def moved(axes: Sequence[Axis], origin: Shape) -> list[Axis]:
    """The axes as they are for the part of a stencil's space that starts at `origin`."""
    starts = zip(axes, origin[ROW:CHANNEL], origin[TAP_ROW:], strict=True)
    return [a._replace(before=a.before - at * a.stride - tap * a.dilation) for a, at, tap in starts]


def bind_image(
    arguments: Arguments, name: str, image: Accessor, shape: Shape, axes: Sequence[Axis]
) -> bool:
    """Give a launch the part of an `image_accessor` that exists, with the axes (groups, images,
    channels, rows, columns). The words `<name>_first` say where in its last two the first window
    starts, and `<name>_length` how long they are. Returns whether any window reaches outside."""
    offset, steps, firsts, lengths, is_padded = image.offset, [], [], [], False
    for n, axis in enumerate(axes):
        reach = (shape[ROW + n] - 1) * axis.stride + (shape[TAP_ROW + n] - 1) * axis.dilation
        ends = [-axis.before, reach - axis.before]
        low, high = inside = [min(max(end, 0), axis.length - 1) for end in ends]
        is_padded |= inside != ends
        steps.append(image.strides[ROW + n] // axis.stride)
        offset += (low - ends[0]) * steps[-1]
        firsts.append(ends[0] - low)
        lengths.append(high - low + 1)
    outer = (GROUP, IMAGE, CHANNEL)
    part = image._replace(offset=offset, strides=(*[image.strides[a] for a in outer], *steps))
    arguments.accessor(name, part, (*[shape[a] for a in outer], *lengths))
    arguments.words(f"{name}_first", firsts)
    arguments.words(f"{name}_length", lengths)
    return is_padded


class Stencil(Producer):
    """A convolution or a pooling."""

    kind = Kind.STENCIL
    name: str
    axes: Sequence[Axis]
    #: The result's shape, with all four axes.
    shape: Shape

    def ending(self, around: Surroundings, outputs: int) -> tuple[Expression, list[Accessor]]:
        """The epilogue, and the accessors of its output and its inputs over a stencil's space in
        which each group has `outputs` outputs."""
        epilogue, output = around.epilogue(self.shape)
        finals = []
        for accessor in (output, *epilogue.inputs):
            images, channels, down, across = accessor.strides
            strides = (channels * outputs, channels, images, down, across, 0, 0, 0)
            finals.append(accessor._replace(strides=strides))
        return epilogue, finals


def checked_sides(operation: str, name: str, value: Any, least: int, rank: int = 2) -> Shape:
    sides = integers(value, f"{operation}: {name}")
    if len(sides) not in (1, rank) or min(sides) < least:
        count = ("one", "one or two", "one or three")[rank - 1]
        raise ArgumentError(f"{operation}: {name} is {value!r}; give {count} of {least} or more")
    return (sides * rank)[:rank]


def check_image(operation: str, shape: Shape, rank: int = 2) -> None:
    if len(shape) - rank not in (1, 2):
        sides = ("L", "H, W", "D, H, W")[rank - 1]
        raise ArgumentError(
            f"{operation}: x has shape {shape}; give (N, C, {sides}) or (C, {sides})"
        )


def as_row(x: Node) -> Node:
    """A signal as an image with a single row."""
    return views.with_unit_axes(x, (*x.shape[:-1], 1, x.shape[-1]))
