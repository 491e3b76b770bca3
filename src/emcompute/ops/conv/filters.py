"""The weights with which values between an image's elements are made from their neighbours."""

from ...compiler.codegen.operations import ABS, MAXIMUM
from ...graph.nodes import Node, apply, where


def triangle(distance: Node) -> Node:
    return apply(MAXIMUM, 1 - apply(ABS, distance), 0)


def cubic(distance: Node, slope: float) -> Node:
    """Keys's filter, which has this slope at a distance of 1, and ends at 2."""
    x = apply(ABS, distance)
    near, far = ((slope + 2) * x - (slope + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * slope
    return where(x < 1, near, where(x >= 2, 0, far))
