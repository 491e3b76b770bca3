"""Arithmetic on shapes and strides. Strides and offsets are in bytes."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ..errors import ArgumentError, LimitError

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 8
#: Every device has at least this many workgroups along a dimension.
GRID_WIDTH = 65535


class Region(NamedTuple):
    """Where the elements of an array of some shape lie in a buffer."""

    offset: int
    strides: Shape
    itemsize: int

    def at(self, origin: Shape) -> "Region":
        """The region of a part that starts at some coordinates."""
        return self._replace(offset=self.offset + sum(map(operator.mul, origin, self.strides)))

    def bounds(self, shape: Shape) -> tuple[int, int]:
        """The first byte, and the end of the last."""
        reaches = [(length - 1) * step for length, step in zip(shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        return self.offset + low, self.offset + sum(reaches) - low + self.itemsize


def broadcasts_to(shape: Shape, whole: Shape) -> bool:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(length in (1, wanted) for length, wanted in pairs)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def ceildiv(count: int, size: int) -> int:
    return -(-count // size)


def grid_for(workgroups: int) -> tuple[int, int, int]:
    """A grid with at least `workgroups` places, numbered `y * width + x`."""
    if workgroups <= GRID_WIDTH:
        return workgroups, 1, 1
    rows = ceildiv(workgroups, GRID_WIDTH)
    return ceildiv(workgroups, rows), rows, 1


def power_of_two(count: int) -> int:
    """The least one that is at least `count`."""
    return 1 << (max(count, 1) - 1).bit_length()


def power_of_two_within(count: int) -> int:
    """The greatest one that is at most `count`, or 1."""
    return 1 << (max(count, 1).bit_length() - 1)


def integers(value: Any, what: str) -> Shape:
    """An integer or a sequence of them, as a tuple."""
    try:
        if type(value) is tuple:
            return tuple(map(operator.index, value))
        if hasattr(value, "__len__") and getattr(value, "shape", None) != ():
            return tuple(map(operator.index, value))
        return (operator.index(value),)
    except TypeError:
        raise ArgumentError(f"{what} is {value!r}; give an integer or a tuple of them") from None


def checked_shape(value: Any) -> Shape:
    return _checked_shape((value,) if type(value) is int else integers(value, "shape"))


@functools.lru_cache(maxsize=1024)
def _checked_shape(shape: Shape) -> Shape:
    if min(shape, default=0) < 0:
        raise ArgumentError(f"shape {shape} has a negative length")
    if math.prod(length or 1 for length in shape) >> 56:
        raise LimitError(f"shape {shape} is larger than any memory")
    check_rank(shape)
    return shape


def whole_number(value: Any) -> int | None:
    """The value of anything that can be an index, or None."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def check_rank(shape: Shape) -> None:
    if len(shape) > MAX_RANK:
        raise LimitError(f"shape {shape} has {len(shape)} axes; an array has at most {MAX_RANK}")


def checked_axes(value: Any, rank: int, operation: str) -> Shape:
    """Distinct axes, counted from the front."""
    axes = integers(value, f"{operation}: axis")
    if any(not -rank <= axis < rank for axis in axes):
        raise ArgumentError(f"{operation}: axis {value} is out of range for {rank} dimensions")
    if len({axis % rank for axis in axes}) < len(axes):
        raise ArgumentError(f"{operation}: axis {value} names an axis twice")
    return tuple(axis % rank for axis in axes)


def checked_axis(value: Any, rank: int, operation: str) -> int:
    if whole_number(value) is None:
        raise ArgumentError(f"{operation}: axis is {value!r}; give one axis")
    return checked_axes(value, rank, operation)[0]


@functools.lru_cache(maxsize=4096)
def c_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def repeats(shape: Shape, strides: Shape) -> bool:
    """Whether an array shows some element more than once, as a broadcast one does."""
    pairs = zip(shape, strides, strict=True)
    return 0 in strides and 0 not in shape and any(n > 1 and not step for n, step in pairs)


def collapse(shape: Shape, regions: Sequence[Region]) -> tuple[Shape, list[Region]]:
    """The same elements in the same order, over as few axes as possible, and at least one."""
    axes: list[tuple[int, Shape]] = []
    for axis, length in enumerate(shape):
        steps = tuple(region.strides[axis] for region in regions)
        if length == 1:
            continue
        if axes and axes[-1][1] == tuple(step * length for step in steps):
            length *= axes.pop()[0]
        axes.append((length, steps))
    axes = axes or [(1, tuple(region.itemsize for region in regions))]
    return tuple(length for length, _ in axes), [
        region._replace(strides=tuple(steps[index] for _, steps in axes))
        for index, region in enumerate(regions)
    ]


def reshaped_strides(shape: Shape, region: Region, wanted: Shape) -> Shape | None:
    """The strides that show the same elements in a new shape, or None if it takes a copy."""
    if 0 in shape:
        return c_strides(wanted, region.itemsize)
    lengths, (flat,) = collapse(shape, [region])
    runs = list(zip(lengths, flat.strides, strict=True))
    left, step = runs.pop()
    strides = []
    for length in reversed(wanted):
        if left == 1 and runs:
            left, step = runs.pop()
        if left % length:
            return None
        strides.append(step)
        left, step = left // length, step * length
    return tuple(reversed(strides))
