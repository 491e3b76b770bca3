"""LU, Cholesky and substitution for matrices that do not fit a workgroup, a panel at a time.

They look left, in Crout's order: one matmul brings a panel up to date just before its turn. So each
element is written once, where updating the whole rest after each panel would be bound by memory.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...core.geometry import ceildiv, power_of_two
from ...core.layout import DType
from ...core.promotion import UINT
from ...graph import nodes, views
from ...graph.nodes import Node, conjugate, leaf
from ...graph.schedule import as_expression
from ...plans.batched import BatchInput, batches
from ...plans.copying import fill
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..elementwise.copies import materialized
from ..index import indexing
from ..index.scatter import scatter
from ..matmul.products import matmul, transposed
from .elimination import largest_order
from .panel_kernels import CholeskyPanel, PanelKernel, PanelSubstitution, PivotSearch

#: The most bytes of a thread's line, and the most elements of one whose arithmetic is emulated.
_LINE_BYTES, _EMULATED_LINE = 256, 8
#: The columns of a panel that is searched for pivots. With more, the search takes more rounds.
_SEARCHED = 32
#: Small workgroups spread a panel's loads, which are not side by side, over the GPU.
_FEW_THREADS = 64


def turned(x: Operand) -> Operand:
    return x.permute((*range(len(x.shape) - 2), -1, -2))


def _line_size(target: Target, dtype: DType) -> int:
    most = (
        _EMULATED_LINE if target.dialect.emulates_floats(dtype) else _LINE_BYTES // dtype.itemsize
    )
    return min(most, largest_order(target, dtype))


class Exchange(NamedTuple):
    """How a panel moved the rows that were left, as `PivotSearch` tells it."""

    table: Node

    def parts(self, first: int, end: int) -> Node:
        """Some thirds of the table: the pivots' rows, the rows at the top, and where those go."""
        order = self.table.shape[-2] // 3
        return views.narrowed(self.table, -2, first * order, end * order)


class Panels(NamedTuple):
    plan: Planner
    name: str

    def _launch(
        self,
        kernel: tuple[type[PanelKernel], int, int, *tuple[bool, ...]],
        chunks: int,
        outputs: Mapping[str, Operand],
        inputs: Mapping[str, Node],
        **uniforms: int,
    ) -> None:
        """`kernel` is a class, its threads, the size of its lines and its own fields."""
        kind, width, size, *fields = kernel
        plan, out, given = self.plan, outputs["out"], {}
        more = {name: each for name, each in outputs.items() if name != "out"}
        for name, node in inputs.items():
            shape = (*out.shape[:-2], *node.shape[-2:])
            given[name] = as_expression(plan, [node], shape, out, spare=len(outputs) + 2), shape
        lines = BatchInput.of(given["lines"][0])
        other = BatchInput.of(given["other"][0]) if "other" in given else None
        length, order = inputs["lines"].shape[-2:]
        for batch in batches(plan.target, out, 2, given, **more):
            count = math.prod(batch.shape) * chunks
            batch.arguments.add(**{"length": length} | uniforms, order=order)
            batch.arguments.add(chunks=chunks, count=count)
            signature = kind(self.name, width, lines, other, len(batch.shape), size, *fields)
            plan.launch(signature, count, batch.arguments, count * width * order, 4 * size)

    def _substitute(
        self, result: Operand, lower: Node, b: Node, is_unit: bool = False, reports: bool = False
    ) -> None:
        target = self.plan.target
        width = min(_FEW_THREADS, target.workgroup_width())
        size = min(_line_size(target, b.dtype), max(power_of_two(b.shape[-2]), _SEARCHED))
        inputs = {"lines": transposed(b), "other": lower}
        kernel, chunks = (PanelSubstitution, width, size, reports), ceildiv(b.shape[-1], width)
        self._launch(kernel, chunks, {"out": turned(result)}, inputs, is_unit=is_unit)

    def _less(self, x: Node, a: Node, b: Node) -> Node:
        """`x - a @ b`, in new memory."""
        return materialized(self.plan, x - matmul(a, b) if a.shape[-1] else x)

    def solve_upper(self, result: Operand, a: Node, b: Node, squares: Node | None = None) -> None:
        """`squares` has the blocks on the diagonal one below the other, if `a` does not."""
        target, order, back = self.plan.target, a.shape[-1], slice(None, None, -1)
        step = _line_size(target, a.dtype) if squares is None else squares.shape[-1]
        for start in reversed(range(0, order, step)):
            stop = min(start + step, order)
            rows, right = (views.narrowed(each, -2, start, stop) for each in (a, b))
            known = leaf(target, result.narrow(-2, stop, order))
            right = self._less(right, views.narrowed(rows, -1, stop, order), known)
            block = views.narrowed(rows, -1, start, stop)
            if squares is not None:
                block = views.indexed(squares, (..., slice(start, stop), slice(stop - start)))
            self._substitute(
                result.narrow(-2, start, stop).index((..., back, slice(None))),
                views.indexed(block, (..., back, back)),
                views.indexed(right, (..., back, slice(None))),
                reports=True,
            )

    def cholesky(self, lower: Operand, matrix: Node) -> None:
        target, order = self.plan.target, matrix.shape[-1]
        size = _line_size(target, matrix.dtype)
        width = min(max(2 * size, _FEW_THREADS), target.workgroup_width())
        fill(self.plan, lower, b"")
        for start in range(0, order, size):
            columns = min(size, order - start)
            place = (..., slice(start, None), slice(start, start + columns))
            known = leaf(target, lower.index((..., slice(start, None), slice(start))))
            top = conjugate(transposed(views.narrowed(known, -2, 0, columns)))
            panel = self._less(views.indexed(matrix, place), known, top)
            chunks = ceildiv(order - start - columns, width - columns) or 1
            outputs = {"out": lower.index(place)}
            self._launch((CholeskyPanel, width, size), chunks, outputs, {"lines": panel})

    def _search(self, panel: Node, names: Node, square: Operand, size: int) -> Exchange:
        """A tournament, in which no workgroup waits for another: the rows that partial pivoting
        picks from each chunk go on to the next round."""
        plan, (*batch, count, order) = self.plan, panel.shape
        width = plan.target.workgroup_width()
        while True:
            chunks = ceildiv(count, width)
            left = count // width * order + min(count % width, order) if chunks > 1 else 3 * order
            outputs = {"out": plan.new((*batch, left, 1), UINT), "square": square}
            inputs = {"lines": panel, "other": names}
            self._launch((PivotSearch, width, size), chunks, outputs, inputs, length=count)
            names, count = leaf(plan.target, outputs["out"]), left
            if chunks == 1:
                return Exchange(names)

    def lu(self, matrix: Operand, end: int) -> tuple[Node, list[Exchange]]:
        """Factor square matrices in place. Columns beside them, up to `end`, become L⁻¹ times
        those. It gives U's blocks on the diagonal, one below the other, whose places are unset."""
        plan, target, (*batch, order, _) = self.plan, self.plan.target, matrix.shape
        size, exchanges = min(_line_size(target, matrix.dtype), _SEARCHED), []
        squares = plan.new((*batch, order, size), matrix.dtype)
        numbers = materialized(plan, nodes.counter(target, (order, 1), (1, 0), UINT))
        for start in range(0, order, size):
            stop = min(start + size, order)
            rest, columns = matrix.narrow(-2, start, order), stop - start
            above, below = leaf(target, matrix.narrow(-2, 0, start)), leaf(target, rest)
            panel = self._less(
                views.narrowed(below, -1, start, stop),
                views.narrowed(below, -1, 0, start),
                views.narrowed(above, -1, start, stop),
            )
            square = squares.index((..., slice(start, stop), slice(columns)))
            names = views.narrowed(numbers, -2, 0, order - start)
            exchanges.append(exchange := self._search(panel, names, square, size))
            if stop == end:
                break
            lower = turned(rest.narrow(-1, start, stop))
            self._substitute(lower, leaf(target, turned(square)), transposed(panel))
            both = materialized(
                plan, indexing.take_along_axis(-2, False, below, exchange.parts(0, 2))
            )
            top, moved = (views.narrowed(both, -2, n, n + columns) for n in (0, columns))
            if stop < order:
                scatter(plan, self.name, rest, len(batch), exchange.parts(2, 3), moved)
            right = self._less(
                views.narrowed(top, -1, stop, end),
                views.narrowed(top, -1, 0, start),
                views.narrowed(above, -1, stop, end),
            )
            upper = rest.index((..., slice(columns), slice(stop, end)))
            self._substitute(upper, views.narrowed(top, -1, start, stop), right, is_unit=True)
        return leaf(target, squares), exchanges
