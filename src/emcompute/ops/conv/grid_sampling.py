"""Samples images at the places that a grid gives, with PyTorch's coordinates."""

import functools
import itertools
import math
from collections.abc import Callable

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, c_strides
from ...core.promotion import INT, UINT, accumulator, promote
from ...errors import ArgumentError, LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, leaf, where
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import aligned
from ...plans.planner import Operand, Planner
from ..index import indexing
from .filters import cubic

MODES, PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
_NAME = "grid_sample"


class GridSample(Routine):
    """Its operands are images of (N, C, places) and a grid of (N, points, axes)."""

    mode: str
    padding: str
    aligns_corners: bool
    lengths: Shape

    def plan(self, plan: Planner, result: Operand, planes: Operand, grid: Operand) -> None:
        fetch = functools.partial(indexing.gathered, aligned(plan, planes), 2, 3)
        found = self._sampled(fetch, leaf(plan.target, aligned(plan, grid)))
        evaluate_into(plan, cast(found, result.dtype), result, _NAME)

    def by_gathers(self, planes: Node, grid: Node) -> Node:
        """The same result from a gather for each neighbour, which takes planes of any size."""
        fetch = functools.partial(indexing.take_along_axis, 2, False, planes)
        return cast(self._sampled(fetch, grid), planes.dtype)

    def _sampled(self, fetch: Callable[[Node], Node], grid: Node) -> Node:
        grid, terms = cast(grid, accumulator(grid.dtype)), []
        taps = [
            self._taps(views.indexed(grid, (slice(None), None, ..., -1 - axis)), length)
            for axis, length in enumerate(self.lengths)
        ]
        for corner in itertools.product(*taps):
            places, weights, tests = zip(*corner, strict=True)
            first, *others = map(Node.__mul__, places, c_strides(self.lengths, 1))
            value = fetch(cast(sum(others, first), UINT))
            value = cast(value, promote(accumulator(value.dtype), grid.dtype))
            value = where(functools.reduce(Node.__and__, tests), value, 0)
            terms.append(functools.reduce(Node.__mul__, filter(None, weights), value))
        return sum(terms[1:], terms[0])

    def _taps(self, given: Node, length: int) -> list[tuple[Node, Node | None, Node]]:
        """Along one axis: each neighbour's place, its weight, and whether it is in the image."""
        place = (given + 1) * ((length - self.aligns_corners) / 2)
        place = place if self.aligns_corners else place - 0.5
        taps: list[tuple[Node, Node | None]]
        if self.mode == "bicubic":
            near = [apply(op.FLOOR, place) + shift for shift in (-1, 0, 1, 2)]
            taps = [(self._padded(each, length), cubic(place - each, -0.75)) for each in near]
        elif self.mode == "nearest":
            taps = [(apply(op.ROUND, self._padded(place, length)), None)]
        else:
            low = apply(op.FLOOR, place := self._padded(place, length))
            taps = [(low, low + 1 - place), (low + 1, place - low)]
        tests = [(at >= 0) & (at <= length - 1) for at, _ in taps]
        return [
            (apply(op.MINIMUM, cast(where(is_in, at, 0), INT), length - 1), weight, is_in)
            for (at, weight), is_in in zip(taps, tests, strict=True)
        ]

    def _padded(self, place: Node, length: int) -> Node:
        if self.padding == "reflection" and length > 1:
            edge, span = (0, length - 1) if self.aligns_corners else (-0.5, length)
            place = edge + span - apply(op.ABS, (place - edge) % (2 * span) - span)
        if self.padding == "zeros":
            return place
        return where(place <= 0, 0, where(place >= length - 1, length - 1, place))


def grid_sample(mode: str, padding: str, aligns_corners: bool, x: Node, grid: Node) -> Node:
    lengths, rank = x.shape[2:], len(x.shape) - 2
    has_rank = len(grid.shape) == len(x.shape) and (rank == 2 or (rank == 3 and mode != "bicubic"))
    if not has_rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank) or 0 in lengths:
        raise ArgumentError(
            f"{_NAME}: x has shape {x.shape} and grid {grid.shape}; give (N, C, H, W) and "
            "(N, rows, columns, 2), or unless it is bicubic, (N, C, D, H, W) and (N, ..., 3)"
        )
    if x.dtype.kind != "f" or grid.dtype.kind != "f":
        raise ArgumentError(f"{_NAME}: x is {x.dtype} and grid {grid.dtype}; give floats")
    if math.prod(lengths) >> 31:
        raise LimitError(f"{_NAME}: images of {lengths} are beyond 32-bit positions")
    count, sample = math.prod(grid.shape[1:-1]), GridSample(mode, padding, aligns_corners, lengths)
    planes = indexing.reshape((*x.shape[:2], math.prod(lengths)), True, x)
    points = indexing.reshape((x.shape[0], count, rank), True, grid)
    if indexing.rows_fit_a_binding(planes, 2):
        found = nodes.routine(sample, planes, points, shape=(*x.shape[:2], count), dtype=x.dtype)
    else:
        found = sample.by_gathers(planes, points)
    return indexing.reshape((*x.shape[:2], *grid.shape[1:-1]), True, found)
