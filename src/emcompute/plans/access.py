"""Chooses the access pattern of each accessor, and collects the arguments of a launch.

A thread works on packs: a few elements that are neighbours along one axis.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..core.geometry import Shape, c_strides, ceildiv
from ..core.layout import DType
from .accessors import Accessor, scalar_words
from .plan import Number
from .planner import Extent, Operand

#: The most bytes that hardware loads at once.
VECTOR_BYTES = 16
#: A pack of this many elements or more fills whole words in every dtype.
LEAST_PACK = 4


class Access(enum.Enum):
    #: Whole, aligned vectors of words.
    VECTOR = enum.auto()
    #: Neighbouring elements smaller than a word. A load may start anywhere. A stored pack must
    #: start on a word boundary, and the packs at the ends of a row are merged into their words.
    RUN = enum.auto()
    #: One element for the whole pack.
    SAME = enum.auto()
    #: Each element is loaded or stored on its own.
    EACH = enum.auto()
    #: The values are the addresses themselves, so no memory is read.
    COUNTER = enum.auto()


class Pattern(NamedTuple):
    """An access pattern: all that a kernel's text depends on about an accessor."""

    dtype: DType
    access: Access
    #: Whether it lies in the order of the kernel's shape, so that it needs no coordinates.
    is_flat: bool = False


def pattern_for(accessor: Accessor, shape: Shape, pack: int, axis: int = -1) -> Pattern:
    """The pattern for packs that lie along `axis` and start at multiples of their size."""
    size, stride = accessor.itemsize, accessor.strides[axis]
    others = [s for a, s in enumerate(accessor.strides) if a != axis % len(shape) and shape[a] > 1]
    if accessor.is_counter:
        access = Access.COUNTER
    elif not stride or (shape[axis] == 1 and stride != size):
        access = Access.SAME
    elif stride != size or pack * size < 4:
        access = Access.EACH
    elif not any(n % min(pack * size, 32) for n in (accessor.offset, accessor.step, *others)):
        access = Access.VECTOR
    else:
        access = Access.RUN if size < 4 else Access.EACH
    return Pattern(accessor.dtype, access)


def single_pattern(accessor: Accessor) -> Pattern:
    """The pattern for elements that are taken one at a time."""
    return Pattern(accessor.dtype, Access.COUNTER if accessor.is_counter else Access.EACH)


def input_pattern(accessor: Accessor, shape: Shape, pack: int, store: Pattern) -> Pattern:
    """An input's pattern beside the output's pattern `store`. A RUN's packs may start anywhere."""
    pattern = pattern_for(accessor, shape, pack)
    if pattern.access is Access.VECTOR and store.access is Access.RUN:
        return pattern._replace(access=Access.RUN if pattern.dtype.itemsize < 4 else Access.EACH)
    return pattern


def packs_in_row(length: int, pack: int, store: Pattern) -> int:
    """How many packs cover a row. The first pack of a RUN may start before the row does."""
    return ceildiv(length + (pack - 1 if store.access is Access.RUN else 0), pack)


def is_flat(accessor: Accessor, shape: Shape) -> bool:
    dense = c_strides(shape, accessor.itemsize)
    return all(n == 1 or a == b for n, a, b in zip(shape, accessor.strides, dense, strict=True))


def takes_packs(accessor: Accessor, shape: Shape, pack: int) -> bool:
    """Whether whole packs can be stored to it. The last may spill into a buffer's spare bytes."""
    size, end = pack * accessor.itemsize, accessor.offset + math.prod(shape) * accessor.itemsize
    is_whole = not end % size or end == accessor.block.size
    return is_flat(accessor, shape) and not accessor.offset % size and is_whole


def widest_pack(accessors: Sequence[Accessor], axis: int = -1) -> int:
    """The length of a pack that fills one vector with the largest elements."""
    sizes = [x.itemsize for x in accessors if x.strides[axis] and not x.is_counter]
    return VECTOR_BYTES // max(sizes, default=4)


def output_patterns(
    outputs: Sequence[Accessor], shape: Shape, pack: int
) -> tuple[int, list[Pattern]]:
    """The largest pack up to `pack` in which rows can be stored, and each output's pattern."""
    smallest = min([accessor.itemsize for accessor in outputs])
    while pack >= min(LEAST_PACK, VECTOR_BYTES // smallest):
        patterns = [pattern_for(accessor, shape, pack) for accessor in outputs]
        if not shape[-1] % pack and all(pattern.access is Access.VECTOR for pattern in patterns):
            return pack, patterns
        pack //= 2
    if smallest < 4 and all(x.strides[-1] == x.itemsize for x in outputs):
        return LEAST_PACK, [Pattern(accessor.dtype, Access.RUN) for accessor in outputs]
    return 1, [Pattern(accessor.dtype, Access.EACH) for accessor in outputs]


class Arguments:
    """The buffers and uniforms of one launch, by name."""

    def __init__(self, **values: int | Operand) -> None:
        self.buffers: dict[str, Extent] = {}
        self.uniforms: dict[str, int | Number] = {}
        self.add(**values)

    def add(self, **values: int | Operand) -> None:
        """An integer becomes a uniform, and an operand is bound whole."""
        for name, value in values.items():
            if isinstance(value, Operand):
                self.buffers[name] = Accessor.on(value).extent(value.shape)
            else:
                self.uniforms[name] = value

    def words(self, name: str, values: Sequence[int]) -> None:
        self.uniforms |= {f"{name}{index}": value for index, value in enumerate(values)}

    def scalar(self, name: str, item: bytes) -> None:
        self.uniforms |= scalar_words(name, item)

    def accessors(self, name: str, accessors: Sequence[Accessor], shape: Shape) -> None:
        for index, accessor in enumerate(accessors):
            self.accessor(f"{name}{index}", accessor, shape)

    def accessor(self, name: str, accessor: Accessor, shape: Shape) -> None:
        self.words(f"{name}_stride", [stride // accessor.itemsize for stride in accessor.strides])
        self.uniforms[f"{name}_step"] = accessor.step // accessor.itemsize
        if accessor.is_counter:
            self.uniforms[f"{name}_start"] = accessor.offset
        else:
            self.buffers[name] = accessor.extent(shape)
