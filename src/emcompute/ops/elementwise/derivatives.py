"""The derivatives of the activations, and of copies."""

from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node
from ..gradients import slopes
from ..gradients.reverse import through
from . import activations
from .copies import Overwrite
from .guards import Guarded

slopes.OF_ONE |= {
    "relu": lambda g, y, x: activations.relu_backward(g, y),  # The next layer saves `y` anyway.
    "sigmoid": lambda g, y, x: activations.sigmoid_backward(g, x),
    "normal_cdf": lambda g, y, x: g * activations.density(x),
    "normal_pdf": lambda g, y, x: g * y * x * -1,
}


@derivative(activations.silu)
def _silu(g: Node, y: Node, x: Node) -> Cotangents:
    return [activations.silu_backward(g, x)]


@derivative(activations.gelu)
def _gelu(g: Node, y: Node, x: Node, approximate: str = "none") -> Cotangents:
    return [activations.gelu_backward(g, x, approximate)]


@derivative(Overwrite)
def _overwrite(g: Node, y: Node, *_: object) -> Cotangents:
    return None, g


@derivative(Guarded)
def _guarded(g: Node, y: Node, guarded: Guarded, *operands: Node) -> Cotangents:
    return through(lambda *own: guarded.compute(*own)[1], g, *operands)
