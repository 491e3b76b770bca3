"""The product of a sparse matrix, whose rows are not too long, with a vector or a dense matrix."""

import math
from typing import NamedTuple

from ...compiler.codegen.formula import Kind
from ...core.geometry import ceildiv
from ...core.layout import DType
from ...core.promotion import INT, accumulator, promote
from ...errors import LimitError
from ...graph.nodes import Node, cast
from ...graph.primitives import Producer, Surroundings
from ...plans.access import Arguments, single_pattern
from ...plans.accessors import Accessor, Space
from ...plans.planner import Planner
from ..elementwise.copies import zeros
from .kernels import LONGEST_ROW, STRETCH, Streaming, ThreadForEach

NAME = "sparse product"


class SparseParts(NamedTuple):
    """Which of its other operands a product has, after `x` and the starts of the rows."""

    data: bool
    indices: bool
    stretches: bool


def sparse_product(parts: SparseParts, x: Node, starts: Node, *others: Node) -> Node:
    dtype = promote(x.dtype, *[each.dtype for each in others[: parts.data]])
    wide = INT if dtype.kind in "biu" and dtype.itemsize < 4 else accumulator(dtype)
    shape = starts.size - 1, *x.shape[1:]
    if not all(each.size for each in (x, *others)):
        return zeros(x.target, shape, dtype)
    sizes = [each.size * each.dtype.itemsize for each in (x, starts, *others)]
    if max(*sizes, math.prod(shape) * wide.itemsize) > x.target.reach:
        raise LimitError(f"{NAME}: an array is over max_storage_buffer_binding_size")
    return cast(Node(x.target, SparseProduct(parts, wide), wide, shape, x, starts, *others), dtype)


class SparseProduct(Producer):
    kind = Kind.STENCIL
    parts: SparseParts
    dtype: DType

    def plan(self, plan: Planner, around: Surroundings, *operands: Node) -> None:
        names = ["x", "starts", *[n for n, has in self.parts._asdict().items() if has]]
        given = dict(zip(names, map(around.stored, operands), strict=True))
        given["x"] = x = given["x"] if len(given["x"].shape) == 2 else given["x"].index((..., None))
        shape, width = (given["starts"].size - 1, x.shape[1]), plan.target.workgroup_width()
        epilogue, output = around.epilogue(shape)
        if Space(shape, [output, *epilogue.inputs]).tile(plan.target) != shape:
            raise LimitError(f"{NAME}: an array is over max_storage_buffer_binding_size")
        arguments = Arguments(rows=shape[0], columns=shape[1])
        for name, operand in given.items():
            arguments.accessor(name, Accessor.on(operand), operand.shape)
        arguments.accessors("extra", epilogue.inputs, shape)
        arguments.accessor("out", output, shape)
        arguments.uniforms |= epilogue.uniforms("last")
        dtype = self.dtype
        needed = (STRETCH + LONGEST_ROW + width) * dtype.itemsize
        streams = self.parts.stretches and shape[1] == 1 and needed <= plan.target.shared_bytes
        streams = streams and width >= 64
        groups = given["stretches"].shape[0] - 1 if streams else ceildiv(math.prod(shape), width)
        arguments.add(count=groups)
        inputs = x.dtype, given["data"].dtype if self.parts.data else None, self.parts.indices
        ends = epilogue.formula, tuple(map(single_pattern, epilogue.inputs)), single_pattern(output)
        kernel = (Streaming if streams else ThreadForEach)(NAME, width, dtype, *inputs, *ends)
        terms = given.get("indices", x).shape[0] + shape[0]
        plan.launch(kernel, groups, arguments, terms * shape[1], 16)
