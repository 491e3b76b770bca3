"""The derivatives of the Fourier transforms, whose matrices are their own transposes."""

from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, where
from ..index.joining import zero_padded
from .fourier import Along, of_complex, of_hermitian, of_real


def _like(x: Node, axis: int, g: Node) -> Node:
    """Undoes cutting `x` to the transform's length, or padding it."""
    missing = x.shape[axis] - g.shape[axis]
    if missing <= 0:
        return views.narrowed(g, axis, 0, x.shape[axis])
    return zero_padded([(0, missing * (each == axis)) for each in range(len(x.shape))], g)


@derivative(of_complex, of_real)
def _transform(g: Node, y: Node, along: Along, x: Node) -> Cotangents:
    return [_like(x, along.axis, of_complex(along, g))]


@derivative(of_hermitian)
def _hermitian(g: Node, y: Node, along: Along, x: Node) -> Cotangents:
    half = of_real(along, g)
    place = nodes.position(half, along.axis)
    has_mirror = (place > 0) & (place * 2 < along.length)
    return [_like(x, along.axis, where(has_mirror, half * 2, half))]
