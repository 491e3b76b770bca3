"""The matrix product, as a node of a graph."""

import math

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.formula import Kind
from ...core.geometry import Shape
from ...core.layout import DType, part_dtype
from ...core.promotion import accumulator, check_numeric, promote
from ...errors import ArgumentError
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, broadcast_shape, cast, from_parts, imag, real
from ...graph.primitives import Producer, Surroundings
from ...graph.views import moved, reinterpreted, with_unit_axes
from ...plans.planner import Planner
from ..index.indexing import copied, reshape
from ..index.joining import concat
from ..reduce.reductions import Axes
from .launches import plan_product
from .row_products import after_row_reductions

#: A product with an inner size and a side of at most this would leave most of a tile empty.
_TINY = 8
#: With no more terms, a complex product takes less time than the launches that rearrange it.
_FEW_COMPLEX_TERMS = 1 << 21


class Product(Producer):
    """Multiplies matrices whose batches broadcast. An operand is a few cheap steps on one array."""

    kind = Kind.PRODUCT

    def plan(self, plan: Planner, around: Surroundings, *operands: Node) -> None:
        a, b = operands
        batch = broadcast_shape("matmul", [a.shape[:-2], b.shape[:-2]])
        (m, k), n = a.shape[-2:], b.shape[-1]
        left, right = around.loader([a], (*batch, m, k)), around.loader([b], (*batch, k, n))
        (x,), (y,) = left.inputs, right.inputs
        x = x._replace(strides=(*x.strides[:-1], 0, x.strides[-1]))
        y = y._replace(strides=(*y.strides[:-2], 0, y.strides[-1], y.strides[-2]))
        loaders = left._replace(inputs=[x]), right._replace(inputs=[y])
        plan_product(plan, loaders, (*batch, m, n, k), *around.epilogue((*batch, m, n, 1)))


def as_matrices(a: Node, b: Node) -> tuple[Shape, Shape]:
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    return left, b.shape if len(b.shape) > 1 else (*b.shape, 1)


def transposed(x: Node) -> Node:
    return moved(x, -1, -2)


def sums(name: str, a: Node, b: Node, *others: Node) -> tuple[Node, np.dtype[np.generic]]:
    """NumPy's matmul, left in the dtype that it is accumulated in, and the dtype of its result.
    `others` take part in the promotion of that dtype."""
    if not a.shape or not b.shape:
        raise ArgumentError(f"{name}: shapes {a.shape} and {b.shape} include a scalar; use *")
    left, right = as_matrices(a, b)
    k, other_k = left[-1], right[-2]
    if k != other_k:
        raise ArgumentError(
            f"{name}: shapes {a.shape} and {b.shape} differ in their inner size, {k} and {other_k}"
        )
    try:
        broadcast_shape(name, [left[:-2], right[:-2]])
    except ArgumentError:
        raise ArgumentError(
            f"{name}: the batches of {a.shape} and {b.shape} do not broadcast"
        ) from None
    dtypes = [node.dtype for node in (a, b, *others)]
    check_numeric(name, *dtypes)
    dtype = promote(*dtypes)
    return product(name, accumulator(dtype), a, b), dtype


@composite
def product(name: str, wide: DType, a: Node, b: Node) -> Node:
    left, right = as_matrices(a, b)
    (*_, m, k), n, batch = left, right[-1], broadcast_shape(name, [left[:-2], right[:-2]])
    shape = (*batch, *[m][: len(a.shape) - 1], *[n][: len(b.shape) - 1])

    rows = math.prod(left[:-1]) if len(right) == 2 else m
    is_tiny = max(k, min(rows, n)) <= _TINY and math.prod(shape) >= 1024
    is_tiny |= wide.kind == "c" and math.prod(shape) * k <= _FEW_COMPLEX_TERMS
    if rows == 1 and len(right) == 2 and (joined := after_row_reductions(name, a, b, wide)):
        return with_unit_axes(joined, shape)
    # A fused reduction is fastest for these, and emulated types have no vectors for tiles.
    if 1 in (rows, n, k) or is_tiny or 0 in (*shape, k) or a.target.dialect.emulates(wide):
        x = cast(with_unit_axes(a, (*left, 1)), wide)
        y = cast(with_unit_axes(b, (*right[:-2], 1, k, n)), wide)
        terms = x * y
        over = Axes(name, terms.shape, (len(terms.shape) - 2,), False)
        return with_unit_axes(over.reduce(reducers.SUM, terms), shape)
    operands = (cast(with_unit_axes(a, left), wide), cast(with_unit_axes(b, right), wide))
    if wide.kind == "c":
        return with_unit_axes(_complex_product(*operands, batch), shape)
    return Node(a.target, Product(), wide, shape, *operands)


def _complex_product(a: Node, b: Node, batch: Shape) -> Node:
    """One real product, in which each element of `b` is the matrix [[re, im], [-im, re]]."""
    (*outer, k, n), part = b.shape, part_dtype(b.dtype)
    both = concat(-1, b, from_parts(apply(op.NEGATIVE, imag(b)), real(b)))
    operands = as_parts(a), reshape((*outer, 2 * k, 2 * n), True, as_parts(both))
    product = Node(a.target, Product(), part, (*batch, a.shape[-2], 2 * n), *operands)
    return reinterpreted(product, a.dtype)


def as_parts(z: Node) -> Node:
    """Complex elements as twice as many real ones along the last axis."""
    is_dense = z.memory is None or z.memory.strides[-1] == z.dtype.itemsize
    return reinterpreted(z if is_dense else copied(z), part_dtype(z.dtype))


def matmul(a: Node, b: Node) -> Node:
    return cast(*sums("matmul", a, b))
