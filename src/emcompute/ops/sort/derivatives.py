"""The derivative of a sort."""

from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node
from ..index.indexing import take_along_axis
from .sorting import argsort, sort


@derivative(sort)
def _sort(g: Node, y: Node, axis: int, is_descending: bool, x: Node) -> Cotangents:
    ranks = argsort(axis, False, argsort(axis, is_descending, x))
    return [take_along_axis(axis, False, g, ranks)]
