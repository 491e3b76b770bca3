"""Packed weights in a graph: their values, and products with them."""

import dataclasses
import math
from typing import Self

from ...compiler.codegen import operations as op
from ...compiler.codegen.formula import Kind
from ...core.geometry import Region, Shape, ceildiv, power_of_two
from ...core.promotion import FLOAT, UINT
from ...errors import LimitError
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative
from ...graph.nodes import Node, apply, cast
from ...graph.primitives import Producer, Surroundings
from ...plans.access import Access, Arguments, pattern_for, single_pattern
from ...plans.accessors import Accessor, Expression, Space
from ...plans.copying import clone
from ...plans.planner import Operand, Planner
from ...plans.splitter import intervals
from ..elementwise.copies import zeros
from ..index.indexing import reshape
from ..index.joining import concat
from ..matmul.launches import ProductPlanner
from ..matmul.operands import Side
from ..matmul.products import matmul
from .kernels import AS_FLOAT, OFFSET, SCALE, PackedRowKernel, PackedWeights, Packing, RowShare

#: More rows take the tiled kernel.
FEW_ROWS = 8
#: On an NVIDIA H100, none of eight other choices was clearly faster.
SHARE, MOST_THREADS = RowShare(8, 1), 128


def unpacked(packing: Packing, codes: Node, ranges: Node) -> Node:
    """The weights, as float32."""
    (*rows, words), (bits, range_words) = codes.shape, packing
    groups, each = ranges.shape[-1] // range_words, 32 // bits
    grouped = reshape((*rows, groups, words // groups, 1), True, codes)
    shifted = apply(op.RIGHT_SHIFT, grouped, nodes.counter(codes.target, (each,), (bits,), UINT))
    spread = reshape((*rows, groups, 1, range_words), True, ranges)
    if range_words == 1:
        scale, offset = (nodes.raw(each, FLOAT, spread) for each in (SCALE, OFFSET))
    else:
        parts = [views.narrowed(spread, len(rows) + 2, n, n + 1) for n in range(2)]
        scale, offset = (nodes.raw(AS_FLOAT, FLOAT, each) for each in parts)
    found = cast(shifted & ((1 << bits) - 1), FLOAT) * scale + offset
    return reshape((*rows, words * each), True, views.stored(found))


def packed_product(packing: Packing, x: Node, codes: Node, ranges: Node) -> Node:
    """`x @ weights.T`, as float32."""
    (*batch, length), outputs = x.shape, codes.shape[0]
    rows = views.stored(cast(reshape((math.prod(batch), length), True, x), FLOAT))
    if not rows.size:
        return zeros(x.target, (*batch, outputs), FLOAT)
    if length * FLOAT.itemsize > x.target.reach // 2:
        raise LimitError(f"linear: a row of {length:,} inputs is too long for a binding")
    # The steps after it join its kernel only if its result is not reshaped.
    kept, parts = batch if max(batch, default=1) == rows.shape[0] else rows.shape[:1], []
    for start, stop in intervals(outputs, x.target.reach // 2 // (codes.shape[1] * UINT.itemsize)):
        own = [views.narrowed(each, 0, start, stop) for each in (codes, ranges)]
        shape = *kept, stop - start
        parts.append(Node(x.target, PackedProduct(packing), FLOAT, shape, rows, *own))
    found = concat(-1, *parts) if parts[1:] else parts[0]
    return found if kept is batch else reshape((*batch, outputs), True, found)


class PackedProduct(Producer):
    """Its operands are rows of float32, and the codes and the ranges of weights."""

    kind = Kind.STENCIL
    packing: Packing

    def plan(self, plan: Planner, around: Surroundings, *operands: Node) -> None:
        x, codes, ranges = map(around.stored, operands)
        (rows, length), outputs = x.shape, codes.shape[0]
        epilogue, output = around.epilogue((rows, outputs))
        space = Space((rows, outputs), [output, *epilogue.inputs])
        fits = space.tile(plan.target) == space.shape and x.nbytes <= plan.target.reach // 2
        if rows <= FEW_ROWS and fits:
            self._for_few(plan, space, epilogue, _in_packs(plan, x), _in_packs(plan, codes), ranges)
            return
        finals = [each._replace(strides=(0, *each.strides, 0)) for each in space.accessors]
        left = Accessor.on(x)._replace(strides=(0, x.strides[0], 0, x.strides[1]))
        right = Accessor.on(codes)._replace(strides=(0, 0, codes.strides[0], 0))
        loaders = Expression.of_inputs([left]), Expression.of_results([FLOAT])
        planner = _TiledPlanner(plan, "linear", loaders, epilogue, self.packing, codes, ranges)
        planner.run(Space((1, rows, outputs, length), [*finals, left, right]))

    def _for_few(self, plan: Planner, space: Space, epilogue: Expression, *given: Operand) -> None:
        (rows, outputs), (output, *extras), (_, codes, ranges) = *space, given
        steps = codes.shape[1] // SHARE.words
        arguments = Arguments(rows=rows, outputs=outputs, steps=steps)
        arguments.add(steps_in_group=steps * self.packing.range_words // ranges.shape[1])
        for name, each in zip(("x", "codes", "ranges"), given, strict=True):
            arguments.accessor(name, Accessor.on(each), each.shape)
        arguments.accessors("extra", extras, space.shape)
        arguments.accessor("out", output, space.shape)
        arguments.uniforms |= epilogue.uniforms("last")
        width = min(max(power_of_two(steps) // 2, 32), MOST_THREADS, plan.target.workgroup_width())
        ends = epilogue.formula, tuple(map(single_pattern, extras)), single_pattern(output)
        kernel = PackedRowKernel("linear", width, self.packing, SHARE, *ends)
        groups = rows * ceildiv(outputs, SHARE.outputs)
        plan.launch(kernel, groups, arguments, rows * codes.size, 32 // self.packing.bits)


@derivative(PackedProduct)
def _for_rows(g: Node, y: Node, product: PackedProduct, x: Node, *weights: Node) -> Cotangents:
    return [views.with_unit_axes(matmul(g, unpacked(product.packing, *weights)), x.shape)]


def _in_packs(plan: Planner, x: Operand) -> Operand:
    is_whole = pattern_for(Accessor.on(x), x.shape, 4).access is Access.VECTOR
    return x if is_whole and min(x.strides) >= 0 else clone(plan, x)


@dataclasses.dataclass(frozen=True)
class _TiledPlanner(ProductPlanner):
    packing: Packing
    codes: Operand
    ranges: Operand
    #: Where its space starts, among the outputs and along K.
    first: tuple[int, int] = (0, 0)

    def _at(self, origin: Shape) -> Self:
        return dataclasses.replace(
            self, first=(self.first[0] + origin[-2], self.first[1] + origin[-1])
        )

    def _copies(self, space: Space) -> list[Region]:
        return super()._copies(space)[:1]

    def _sides(self, space: Space, shape: Shape, arguments: Arguments) -> tuple[Side, Side]:
        (output, level), size = self.first, self.codes.shape[1] * 32 // self.packing.bits
        if level % 4 or shape[-1] % 4:
            raise LimitError(f"linear: {size:,} inputs are too many for packed weights")
        for name, whole in (("codes", self.codes), ("ranges", self.ranges)):
            part = whole.narrow(0, output, output + shape[-2])
            arguments.accessor(name, Accessor.on(part), part.shape)
        arguments.add(
            first_k=level, group_size=size * self.packing.range_words // self.ranges.shape[1]
        )
        return self._packed(0, space.accessors[-2], shape, arguments), PackedWeights(self.packing)
