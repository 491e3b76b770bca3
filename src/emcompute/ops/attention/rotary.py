"""Rotary position embeddings, as nodes of a graph.

A float32 product of a position and a frequency is off by a hundredth of a radian at 200,000. So a
frequency is a 32-bit fraction of a turn, whose product with an integer drops whole turns exactly as
it wraps, and a small float for the rest.
"""

import functools
import math
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import Shape, broadcasts_to
from ...core.promotion import FLOAT, INT, accumulator
from ...errors import ArgumentError
from ...graph import views
from ...graph.nodes import Node, apply, cast
from ..index.indexing import reshape

_RADIANS_A_STEP = 2 * math.pi / 2**32
_LARGEST_WHOLE = 2.0**30


@functools.lru_cache(maxsize=32)
def frequencies(size: int, base: float, is_interleaved: bool, is_double: bool) -> Any:
    """The frequency of each element of a vector in radians per position, negated for the first of
    a pair. For float64 that is all. Otherwise there are three rows, stored as int32: the frequency
    in 2**-32 turns, the bits of the float32 remainder, and the bits of the whole as a float32."""
    exact = np.outer([-1.0, 1.0], base ** (-np.arange(0, size, 2) / max(size, 1)))
    exact = np.ascontiguousarray(exact.T if is_interleaved else exact)
    if is_double:
        return exact
    steps = np.rint(exact / _RADIANS_A_STEP)
    wrapped = (steps % 2**32).astype(np.uint32)
    rest = np.stack([exact - steps * _RADIANS_A_STEP, exact]).astype(FLOAT)
    return np.concatenate([wrapped[None], rest.view(np.uint32)]).view(INT)


def check(shape: Shape, dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f" or not shape or shape[-1] % 2:
        raise ArgumentError(
            f"rope: x is {dtype} of shape {shape}; give floats with a last axis of even length"
        )


def rope(is_interleaved: bool, x: Node, positions: Node, table: Node) -> Node:
    if positions.dtype.kind not in "iuf" or not broadcasts_to(positions.shape, x.shape[:-1]):
        raise ArgumentError(
            f"rope: positions are {positions.dtype} of shape {positions.shape}; x of shape "
            f"{x.shape} needs numbers that broadcast to {x.shape[:-1]}"
        )
    wide, backwards = accumulator(x.dtype), slice(None, None, -1)
    own = reshape((*x.shape[:-1], *table.shape[-2:]), True, x)
    swap = (..., backwards) if is_interleaved else (..., backwards, slice(None))
    other = views.view(own, lambda operand: operand.index(swap))
    angle = _angle(views.with_unit_axes(positions, (*positions.shape, 1, 1)), table)
    turned = cast(own, wide) * apply(op.COSINE, angle) + cast(other, wide) * apply(op.SINE, angle)
    return reshape(x.shape, True, views.stored(cast(turned, x.dtype)))


def _angle(positions: Node, table: Node) -> Node:
    if table.dtype.kind == "f":
        return cast(positions, table.dtype) * table
    steps, rest, whole = (
        views.with_unit_axes(views.narrowed(table, 0, row, row + 1), table.shape[1:])
        for row in range(3)
    )
    count = positions
    if positions.dtype.kind == "f":
        positions = cast(positions, accumulator(positions.dtype))
        within = apply(op.MINIMUM, apply(op.MAXIMUM, positions, -_LARGEST_WHOLE), _LARGEST_WHOLE)
        count = cast(within, INT)
    angle = cast(cast(count, INT) * steps, FLOAT) * _RADIANS_A_STEP
    angle = angle + cast(count, FLOAT) * views.reinterpreted(rest, FLOAT)
    if count is positions:
        return angle
    fraction = cast(positions - cast(count, positions.dtype), FLOAT)
    return angle + fraction * views.reinterpreted(whole, FLOAT)
