"""The product of one normalised row with a matrix, as a single kernel.

Each output's threads work the row's mean and variance out for themselves. For a small matrix, as in
decoding a token, that takes less time than a launch does.
"""

import math

from ...compiler.codegen import reducers
from ...compiler.codegen.formula import Kind
from ...core.geometry import Shape
from ...core.layout import DType
from ...graph import views
from ...graph.nodes import SCALARS, Node, cast
from ...plans.planner import Operand
from ..reduce.reductions import Axes, Reduce
from ..reduce.rows import fits_rows

#: The most elements of the matrix, and the most steps that each of them repeats.
_MOST_ELEMENTS, _MOST_STEPS = 1 << 22, 32


def after_row_reductions(name: str, row: Node, matrix: Node, wide: DType) -> Node | None:
    """The product as one reduction. It is None unless the row comes from a few element-wise steps
    and whole-row reductions, and the matrix is small and has contiguous columns."""
    if len(matrix.shape) != 2 or matrix.memory is None:
        return None
    shape = matrix.shape[::-1]
    if min(shape) < 2 or matrix.size > _MOST_ELEMENTS:
        return None
    has_dense_columns = matrix.memory.strides[0] == matrix.dtype.itemsize
    if not has_dense_columns or not fits_rows(row.target, shape, (1,)):
        return None
    body = _body(row, shape[1])
    if all(node.kind is not Kind.REDUCE for node in body):
        return None
    terms = cast(_for_each_output(body, shape), wide) * cast(views.moved(matrix, 0, 1), wide)
    return Axes(name, shape, (1,), False).reduce(reducers.SUM, terms)


def _body(root: Node, length: int) -> list[Node]:
    """The element-wise steps and the reductions of a whole row that end in a node, in order."""
    body: dict[Node, None] = {}

    def visit(node: Node, depth: int) -> bool:
        is_step = node.kind in (Kind.APPLY, Kind.CAST) or (
            node.kind is Kind.REDUCE
            and node.size == 1
            and math.prod(node.reduction.shape) == node.reduction.shape[-1] == length
        )
        if is_step and node not in body:
            if depth > _MOST_STEPS or not all(visit(each, depth + 1) for each in node.operands):
                return False
            body[node] = None
        return len(body) <= _MOST_STEPS

    return list(body) if visit(root, 0) else []


def _for_each_output(body: list[Node], shape: Shape) -> Node:
    def repeated(x: Operand) -> Operand:
        return x.derive((shape[0], x.size), (0, x.strides[-1] if x.shape else 0))

    new: dict[Node, Node] = {}
    for node in body:
        for each in node.operands:
            if each not in new:
                new[each] = each if each.kind in SCALARS else views.view(each, repeated)
        new[node] = node.with_shape((shape[0], node.size), [new[x] for x in node.operands])
        if node.kind is Kind.REDUCE:
            new[node].primitive = Reduce(node.reduction.name, node.reduction.reducer, shape, (1,))
    return new[body[-1]]
