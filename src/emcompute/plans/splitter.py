"""Cuts work that is too large for one launch into tiles."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

from ..core.geometry import Region, Shape
from ..errors import LimitError

#: Index arithmetic is in 32 bits, with room for rounding up.
MOST_ELEMENTS = 1 << 30


def span(region: Region, shape: Shape) -> int:
    """The bytes from the start of a region's lowest element to the end of its highest."""
    low, high = region.bounds(shape)
    return high - low


def fitting_tile(
    shape: Shape,
    regions: Sequence[Region],
    reach: int,
    count: int = MOST_ELEMENTS,
    whole: Collection[int] = (),
) -> Shape:
    """A part of a shape with at most `count` elements, in which no region spans more than `reach`
    bytes. The axes in `whole` are not cut. The others become powers of two, which keeps tiles as
    aligned as the whole."""
    tile = list(shape)
    while True:
        axes = [axis for axis, length in enumerate(tile) if length > 1 and axis not in whole]
        spans = [span(region, tuple(tile)) for region in regions]
        if (widest := max(spans, default=0)) > reach:
            strides = regions[spans.index(widest)].strides
            axes = sorted((axis for axis in axes if strides[axis]), key=lambda a: -abs(strides[a]))
            if not axes:
                raise LimitError(
                    f"this operation needs {widest:,} bytes in one binding, and the device's "
                    f"max_storage_buffer_binding_size leaves {reach:,}"
                )
        elif math.prod(tile) <= count or not axes:
            return tuple(tile)
        tile[axes[0]] = 1 << ((tile[axes[0]] - 1).bit_length() - 1)


def tiles(shape: Shape, tile: Shape) -> Iterator[tuple[Shape, Shape]]:
    """The origin and the shape of each tile, in C order."""
    if tile == shape:  # Counting would pin lengths that are Symbols.
        yield (0,) * len(shape), shape
        return
    starts = [range(0, length, step) for length, step in zip(shape, tile, strict=True)]
    for origin in itertools.product(*starts):
        yield origin, tuple(min(t, n - at) for t, n, at in zip(tile, shape, origin, strict=True))


def intervals(length: int, most: int) -> list[tuple[int, int]]:
    """The start and the stop of each tile of one axis."""
    if 0 < length <= most:  # As in `tiles`.
        return [(0, length)]
    return [(start, min(start + most, length)) for start in range(0, length, most)]
