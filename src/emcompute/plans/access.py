"""Chooses how a kernel reads and writes each window, and gives a launch what that takes.

A thread works on packs: a few elements that are neighbours along one axis.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..core.geometry import Shape, c_strides
from ..core.layout import DType
from .accessors import Accessor, Space, scalar_words
from .plan import Number
from .planner import Extent

#: The most bytes that hardware loads at once.
VECTOR_BYTES = 16
#: A pack of at least so many elements is whole words in every dtype.
LEAST_PACK = 4


class Access(enum.Enum):
    #: Whole, aligned vectors of words.
    VECTOR = enum.auto()
    #: Small elements side by side. They are loaded from any start. To be stored, their packs must
    #: start where words do, and those at the ends of a row are merged into their words.
    RUN = enum.auto()
    #: One element for the whole pack.
    SAME = enum.auto()
    EACH = enum.auto()
    #: Not memory, but the addresses themselves.
    COUNTER = enum.auto()


class Pattern(NamedTuple):
    """All that a kernel's text knows of a window."""

    dtype: DType
    access: Access
    #: Whether it lies in the order of the kernel's shape, so that it needs no coordinates.
    is_flat: bool = False


def pattern_for(window: Accessor, shape: Shape, pack: int, axis: int = -1) -> Pattern:
    """For packs that lie along an axis, and start at multiples of their size."""
    size, stride = window.itemsize, window.strides[axis]
    others = [s for a, s in enumerate(window.strides) if a != axis % len(shape) and shape[a] > 1]
    if window.is_counter:
        access = Access.COUNTER
    elif not stride or (shape[axis] == 1 and stride != size):
        access = Access.SAME
    elif stride != size or pack * size < 4:
        access = Access.EACH
    elif not any(n % min(pack * size, 32) for n in (window.offset, window.step, *others)):
        access = Access.VECTOR
    else:
        access = Access.RUN if size < 4 else Access.EACH
    return Pattern(window.dtype, access)


def single_pattern(window: Accessor) -> Pattern:
    """For elements that are taken one at a time."""
    return Pattern(window.dtype, Access.COUNTER if window.is_counter else Access.EACH)


def unaligned(pattern: Pattern) -> Pattern:
    """The same for packs that may start anywhere."""
    if pattern.access is not Access.VECTOR:
        return pattern
    return pattern._replace(access=Access.RUN if pattern.dtype.itemsize < 4 else Access.EACH)


def is_flat(window: Accessor, shape: Shape) -> bool:
    dense = c_strides(shape, window.itemsize)
    return all(n == 1 or a == b for n, a, b in zip(shape, window.strides, dense, strict=True))


def takes_packs(window: Accessor, shape: Shape, pack: int) -> bool:
    """Whether whole packs can be stored to it. The last may spill into a buffer's spare bytes."""
    size, end = pack * window.itemsize, window.offset + math.prod(shape) * window.itemsize
    is_whole = not end % size or end == window.block.size
    return is_flat(window, shape) and not window.offset % size and is_whole


def widest_pack(windows: Sequence[Accessor], axis: int = -1) -> int:
    """The pack that is one vector of the largest elements."""
    sizes = [w.itemsize for w in windows if w.strides[axis] and not w.is_counter]
    return VECTOR_BYTES // max(sizes, default=4)


def output_patterns(
    outputs: Sequence[Accessor], shape: Shape, pack: int
) -> tuple[int, list[Pattern]]:
    """The pack, at most as large as the one given, with which rows can be stored, and how."""
    smallest = min([window.itemsize for window in outputs])
    while pack >= min(LEAST_PACK, VECTOR_BYTES // smallest):
        patterns = [pattern_for(window, shape, pack) for window in outputs]
        if not shape[-1] % pack and all(pattern.access is Access.VECTOR for pattern in patterns):
            return pack, patterns
        pack //= 2
    if smallest < 4 and all(w.strides[-1] == w.itemsize for w in outputs):
        return LEAST_PACK, [Pattern(window.dtype, Access.RUN) for window in outputs]
    return 1, [Pattern(window.dtype, Access.EACH) for window in outputs]


class Arguments:
    """The buffers and uniforms of one launch, by name."""

    def __init__(self, **uniforms: int) -> None:
        self.buffers: dict[str, Extent] = {}
        self.uniforms: dict[str, int | Number] = {**uniforms}

    def words(self, name: str, values: Sequence[int]) -> None:
        self.uniforms |= {f"{name}{index}": value for index, value in enumerate(values)}

    def scalar(self, name: str, item: bytes) -> None:
        self.uniforms |= scalar_words(name, item)

    def windows(self, name: str, space: Space) -> None:
        for index, window in enumerate(space.windows):
            self.window(f"{name}{index}", window, space.shape)

    def window(self, name: str, window: Accessor, shape: Shape) -> None:
        self.words(f"{name}_stride", [stride // window.itemsize for stride in window.strides])
        self.uniforms[f"{name}_step"] = window.step // window.itemsize
        if window.is_counter:
            self.uniforms[f"{name}_start"] = window.offset
        else:
            self.buffers[name] = window.extent(shape)
