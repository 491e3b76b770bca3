"""The derivatives of solutions, determinants and Cholesky factors."""

from ...compiler.codegen import operations as op
from ...core.geometry import Shape
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, conjugate, where
from ..matmul.products import matmul, transposed
from .factoring import Cholesky, Factorization, LogDeterminant, Solve, inverse, solve

_NAME = "the gradient of a determinant"


@derivative(Factorization.of)
def _factored(g: Node, y: Node, kind: Factorization, _: Shape, a: Node, *b: Node) -> Cotangents:
    if isinstance(kind, Cholesky):
        return [
            _cholesky(g, y)
            if not kind.is_upper
            else transposed(_cholesky(*map(transposed, (g, y))))
        ]
    if isinstance(kind, Solve):
        for_right = solve(transposed(a), g) if b else matmul(transposed(y), g)
        return apply(op.NEGATIVE, matmul(for_right, transposed(y))), for_right
    factor = g * y
    if isinstance(kind, LogDeterminant):  # Only a complex sign changes smoothly.
        turn, factor = views.indexed(factor, 0), nodes.real(views.indexed(g, 1))
        factor = nodes.from_parts(factor, nodes.imag(turn)) if y.dtype.kind == "c" else factor
    return [views.with_unit_axes(factor, (*factor.shape, 1, 1)) * transposed(inverse(_NAME, a))]


def _cholesky(g: Node, lower: Node) -> Node:
    """Iain Murray's formula (2016). The gradient is Hermitian, as in PyTorch and JAX."""
    inner, turned = matmul(transposed(lower), g), transposed(lower)
    row, column = (nodes.position(inner, axis) for axis in (-2, -1))
    mirrored = conjugate(transposed(inner))
    whole = where(row > column, inner, where(row < column, mirrored, (inner + mirrored) * 0.5))
    return transposed(solve(conjugate(turned), transposed(solve(turned, whole * 0.5))))
