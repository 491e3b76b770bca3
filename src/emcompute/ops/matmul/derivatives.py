"""The derivative of the matrix product."""

import math

from ...core.layout import DType
from ...core.promotion import promote
from ...graph import views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, broadcast_shape, cast
from ..gradients.shapes import fitted
from ..index.indexing import reshape
from .products import as_matrices, matmul, product, transposed


@derivative(product)
def _product(g: Node, y: Node, name: str, wide: DType, a: Node, b: Node) -> Cotangents:
    left, right = map(views.with_unit_axes, (a, b), as_matrices(a, b))
    batch = broadcast_shape(name, [left.shape[:-2], right.shape[:-2]])
    g = views.with_unit_axes(g, (*batch, left.shape[-2], right.shape[-1]))
    g = cast(g, promote(a.dtype, b.dtype))  # float16 then stays on the tensor cores.
    for_left = matmul(g, transposed(right))
    if len(right.shape) == 2:  # The batch is just more rows, which the product adds up.
        left, g = (reshape((math.prod(x.shape[:-1]), x.shape[-1]), True, x) for x in (left, g))
    # The cotangent of a transposed weight is made in the order of that weight's memory.
    is_turned = right.memory is not None and right.memory.strides[-2] < right.memory.strides[-1]
    for_right = (
        transposed(matmul(transposed(g), left)) if is_turned else matmul(transposed(left), g)
    )
    for_right = views.with_unit_axes(fitted(for_right, right.shape, b.dtype), b.shape)
    return for_left, for_right
