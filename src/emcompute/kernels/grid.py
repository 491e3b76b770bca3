"""Checks a launch's size, and cuts one that is too large for a single dispatch."""

import itertools
import math
import operator
import reprlib
import struct
from collections.abc import Iterator
from typing import Any

from ..core.geometry import ceildiv
from ..errors import ArgumentError, LimitError
from ..runtime.queue.queue import Grid

#: llvmpipe counts a dispatch's workgroups in 32 bits, and wraps.
MAX_WORKGROUPS = (1 << 31) - 1

_MAX_PIECES = 1 << 20


class Grids:
    """Turns the sizes that a kernel is launched with into counts of workgroups."""

    def __init__(self, kernel: str, size: Grid) -> None:
        self._kernel = kernel
        self._size = size
        # Every id of a thread, and every count of workgroups, has to fit in 32 bits.
        self.most = tuple(min((1 << 32) // width, (1 << 32) - 1) for width in size)

    def for_threads(self, counts: Any) -> Grid:
        width = self._size[0]
        if type(counts) is int and 0 <= counts < 1 << 31:
            return (counts + width - 1) // width, 1, 1
        x, y, z = (ceildiv(n, w) for n, w in zip(self._triple(counts), self._size, strict=True))
        return self.for_workgroups((x, y, z))

    def for_workgroups(self, counts: Any) -> Grid:
        x, y, z = counts if type(counts) is tuple and len(counts) == 3 else self._triple(counts)
        most = self.most
        is_plain = type(x) is type(y) is type(z) is int
        if is_plain and 0 <= x <= most[0] and 0 <= y <= most[1] and 0 <= z <= most[2]:
            return x, y, z
        grid = self._triple(counts)
        for axis, groups, width, limit in zip("xyz", grid, self._size, most, strict=True):
            if groups > limit and all(grid):
                raise LimitError(
                    f"{self._kernel}: {groups:,} workgroups of {width} along {axis} are more "
                    "than 32-bit ids can number; use another dimension too"
                )
        return grid

    def _triple(self, counts: Any) -> Grid:
        try:
            is_single = not hasattr(counts, "__len__") or getattr(counts, "shape", None) == ()
            given = [operator.index(n) for n in ([counts] if is_single else counts)]
        except TypeError:
            given = []
        if not 1 <= len(given) <= 3 or min(given) < 0:
            shape = getattr(counts, "shape", ())
            shown = f"an array of shape {shape}" if math.prod(shape) > 3 else reprlib.repr(counts)
            raise ArgumentError(
                f"{self._kernel}: the launch size is {shown}; as the first argument, give one to "
                "three integers, none negative"
            )
        x, y, z = [*given, 1, 1][:3]
        return x, y, z


def fits(grid: Grid, limit: int) -> bool:
    x, y, z = grid
    return x <= limit and y <= limit and z <= limit and x * y * z <= MAX_WORKGROUPS


def pieces(kernel: str, grid: Grid, limit: int) -> Iterator[tuple[Grid, bytes]]:
    """Dispatches that cover a grid, each with the hidden uniform that says where it lies."""
    folds = ceildiv(grid[0], limit)
    width = ceildiv(grid[0], folds)
    if grid[2] == 1 and fits((width, grid[1], folds), limit):  # One dispatch: z continues x.
        return iter([((width, grid[1], folds), struct.pack("<8I", 0, 0, 0, width, *grid, 0))])
    steps: list[int] = []
    for count in grid:
        steps.append(min(count, limit, MAX_WORKGROUPS // math.prod(steps)))
    starts = [range(0, count, step) for count, step in zip(grid, steps, strict=True)]
    if math.prod(map(len, starts)) > _MAX_PIECES:
        raise LimitError(f"{kernel}: a grid of {grid} needs more than {_MAX_PIECES:,} dispatches")

    def piece(first: tuple[int, ...]) -> tuple[Grid, bytes]:
        x, y, z = (min(step, n - at) for step, n, at in zip(steps, grid, first, strict=True))
        return (x, y, z), struct.pack("<8I", *first, 0, *grid, 1)

    return map(piece, itertools.product(*starts))
