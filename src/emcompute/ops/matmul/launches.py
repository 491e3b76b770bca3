"""Plans a tiled matrix product, which reads through two loaders and writes through an epilogue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from ...compiler.codegen import reducers
from ...compiler.codegen.formula import Formula, Kind, Step
from ...compiler.codegen.operations import ADD
from ...core.geometry import Region, Shape, c_strides, ceildiv, round_up
from ...core.layout import DType
from ...core.promotion import FLOAT, HALF
from ...plans.access import Access, Arguments, pattern_for, single_pattern
from ...plans.accessors import Accessor, Expression, Space
from ...plans.copying import copy_accessors
from ...plans.planner import Planner, Signature
from ...plans.splitter import MOST_ELEMENTS, fitting_tile, span, tiles
from ...plans.target import Target
from ..reduce.passes import plan_reduction
from . import tiling
from .operands import Packed, Side
from .share import PACK, Ending
from .tensor_core_kernel import MatrixKernel, MatrixTile
from .tensor_core_operands import HALVES
from .tiled_kernel import ProductKernel

#: The last axes of a product's space, after those of its batch.
_M, _N, _K = -3, -2, -1


def plan_product(
    plan: Planner,
    loaders: tuple[Expression, Expression],
    shape: Shape,
    epilogue: Expression,
    output: Accessor,
) -> None:
    """All accessors are over `shape`, which is (batches..., m, n, K). A loader has one input."""
    a, b = (loader.inputs[0] for loader in loaders)
    space = Space(shape, [output, *epilogue.inputs, a, b])
    # Against a single matrix, a batch is just more rows.
    space = space.collapsed(0, len(shape) + _N)
    if space.accessors[-1].strides[_M]:
        rows = [x._replace(strides=(*x.strides[:_N], 0, *x.strides[_N:])) for x in space.accessors]
        space = Space((*space.shape[:_N], 1, *space.shape[_N:]), rows)
    ProductPlanner(plan, "matmul", loaders, epilogue).run(space.collapsed(0, len(space.shape) + _M))


def takes_tensor_cores(target: Target, loaders: Sequence[Formula]) -> bool:
    """Whether a product can use tensor cores: its factors are float16 that were only widened."""

    def is_widened(formula: Formula) -> bool:
        last = formula.steps[formula.outputs[0]]
        sources = [step.dtype for step in formula.steps if step.kind is Kind.INPUT]
        sources += [formula.steps[at].dtype for at in last.operands]
        return last.kind is Kind.CAST and last.dtype == FLOAT and all(x == HALF for x in sources)

    return all(map(is_widened, loaders)) and bool(tiling.for_tensor_cores(target))


def _without(shape: Shape, axis: int) -> Shape:
    return tuple(length for a, length in enumerate(shape) if a != axis % len(shape))


def _stored_shape(accessor: Accessor, shape: Shape, absent: int) -> Shape:
    """The lengths of an operand, without the batches along which it repeats."""
    lengths = [n if stride else 1 for n, stride in zip(shape[:_M], accessor.strides, strict=False)]
    own = [*shape[_M:]]
    own[absent] = 1
    return (*lengths, *own)


def _padded_strides(accessor: Accessor, shape: Shape, absent: int, pack: int) -> Shape:
    """The strides of a copy in which every row starts a pack. A row of `b` lies along n."""
    lengths, inner = [*_stored_shape(accessor, shape, absent)], _K if absent == _N else _N
    order = [*range(len(shape) + _M), *((_M, _N, _K) if inner == _K else (_M, _K, _N))]
    padded = [round_up(lengths[a], pack) if a == inner else lengths[a] for a in order]
    strides = [0] * len(shape)
    for axis, stride in zip(order, c_strides(tuple(padded), accessor.itemsize), strict=True):
        strides[axis] = stride if lengths[axis] > 1 or axis == inner else 0
    return tuple(strides)


@dataclass(frozen=True)
class ProductPlanner:
    """The accessors of its spaces are the output, the epilogue's inputs, `a` and `b`."""

    plan: Planner
    name: str
    loaders: tuple[Expression, Expression]
    epilogue: Expression

    #: How many axes of a space make up n, and how many K.
    ranks: ClassVar[tuple[int, int]] = (1, 1)
    candidates: ClassVar[list[tiling.Candidate]] = tiling.CANDIDATES

    def run(self, space: Space) -> None:
        shape, target, kept = space.shape, self.plan.target, len(space.shape) - self.ranks[1]
        regions = [accessor.region for accessor in space.accessors if not accessor.is_counter]
        largest = shape[:kept] + fitting_tile(shape[kept:], [], 0, tiling.most_k(target))
        reach = min(target.reach, 2 * MOST_ELEMENTS)
        tile = fitting_tile(largest, regions + self._copies(space), reach, 1 << 62)
        for origin, lengths in tiles(shape, tile[:kept] + shape[kept:]):
            product, part = self._at(origin), space.part(origin, lengths)
            if tile[kept:] == shape[kept:]:
                product._launch(part)
            else:
                product._accumulate(part, tile[kept:])

    @property
    def _on_tensor_cores(self) -> bool:
        return takes_tensor_cores(self.plan.target, [loader.formula for loader in self.loaders])

    @property
    def _pack(self) -> int:
        return HALVES if self._on_tensor_cores else PACK

    def _at(self, origin: Shape) -> Self:
        """The planner for the part of its space that starts at `origin`."""
        return self

    def _copies(self, space: Space) -> list[Region]:
        """The regions of the padded copies that a launch may make of its operands."""
        pack, operands = self._pack, zip(space.accessors[-2:], (_N, _M), strict=True)
        return [
            Region(0, _padded_strides(x, space.shape, absent, pack), pack * x.itemsize)
            for x, absent in operands
        ]

    def _accumulate(self, space: Space, k_tile: Shape) -> None:
        """Plan one product for each part of K, whose epilogue adds the sums of earlier parts."""
        kept, sums, wide = space.shape[: -len(k_tile)], None, self._wide
        steps = (Step(Kind.RESULT, wide, (), 0), Step(Kind.INPUT, wide, (), 0))
        adding = Formula((*steps, Step(Kind.APPLY, wide, (0, 1), ADD)), (2,))
        for origin, lengths in tiles(space.shape, kept + k_tile):
            earlier: list[Accessor] = [] if sums is None else [sums]
            sums = self._partial(kept, 1)
            sums = sums._replace(strides=sums.strides[:-1] + (0,) * len(k_tile))
            epilogue = Expression(adding, earlier, {}) if earlier else self._plain
            operands = space.part(origin, lengths).accessors[-2:]
            product = replace(self._at(origin), epilogue=epilogue)
            product.run(Space(lengths, [sums, *earlier, *operands]))
        assert sums is not None
        self._add_up(space, sums, 1)

    @property
    def _wide(self) -> DType:
        return self.loaders[0].formula.results[0]

    @property
    def _plain(self) -> Expression:
        return Expression.of_results([self._wide])

    def _partial(self, kept: Shape, count: int) -> Accessor:
        """Memory for the sums over `count` parts of K, which lie along its last axis."""
        memory = Accessor.on(self.plan.new((count, *kept), self._wide))
        return memory._replace(strides=(*memory.strides[1:], memory.strides[0]))

    def _add_up(self, space: Space, partial: Accessor, count: int) -> None:
        kept = len(space.shape) - self.ranks[1]
        output, *extras = (accessor.leading(kept + 1) for accessor in space.accessors[:-2])
        loader = Expression.of_inputs([partial.leading(kept + 1)])
        name, shape = f"{self.name} total", (*space.shape[:kept], count)
        epilogue = self.epilogue._replace(inputs=extras)
        plan_reduction(self.plan, name, reducers.SUM, loader, shape, [kept], epilogue, [output])

    def _sides(self, space: Space, shape: Shape, arguments: Arguments) -> tuple[Side, Side]:
        """How the kernel reads `a` and `b`. `shape` has one axis for n and one for K."""
        a, b = space.accessors[-2:]
        return self._packed(0, a, shape, arguments), self._packed(1, b, shape, arguments)

    def _packed(self, side: int, given: Accessor, shape: Shape, arguments: Arguments) -> Packed:
        name, absent, loader = "ab"[side], (_N, _M)[side], self.loaders[side]
        accessor, is_deep = self._in_packs(given, shape, absent)
        own = accessor._replace(strides=_without(accessor.strides, absent))
        arguments.accessor(name, own, _without(shape, absent))
        arguments.uniforms |= loader.uniforms(f"{name}_scalar")
        return Packed(accessor.dtype, loader.formula, is_deep)

    def _in_packs(self, accessor: Accessor, shape: Shape, absent: int) -> tuple[Accessor, bool]:
        """An operand with whole packs along one of its axes, and whether that axis is K. An odd
        size needs a copy, which is cheap compared with the product."""
        own, side = _stored_shape(accessor, shape, absent), _M if absent == _N else _N
        for axis in (_K, _M) if absent == _N else (_N, _K):
            is_vector = pattern_for(accessor, own, self._pack, axis).access is Access.VECTOR
            if is_vector and min(accessor.strides) >= 0:
                return accessor, axis != side
        strides = _padded_strides(accessor, shape, absent, self._pack)
        end = span(Region(0, strides, accessor.itemsize), own)
        size = round_up(end, self._pack * accessor.itemsize)
        memory = self.plan.new((size // accessor.itemsize,), accessor.dtype)
        padded = Accessor.on(memory)._replace(strides=strides)
        copy_accessors(self.plan, Space(own, [padded, accessor]))
        return padded, absent == _N

    def _launch(self, space: Space) -> None:
        plan, wide, kept = self.plan, self._wide, space.shape[: -self.ranks[1]]
        *batch, m = kept[: -self.ranks[0]]
        n, k_length = math.prod(kept[len(batch) + 1 :]), math.prod(space.shape[len(kept) :])
        shape, batches = (*batch, m, n, k_length), math.prod(batch)
        candidates = self.candidates
        if self._on_tensor_cores:
            candidates = tiling.for_tensor_cores(plan.target)
        tile, parts = tiling.choose(plan.target, candidates, batches, m, n, k_length, wide.itemsize)
        room = plan.target.reach // (batches * m * n * wide.itemsize)
        chunk = round_up(ceildiv(k_length, max(1, min(parts, room))), tile.k)
        parts = ceildiv(k_length, chunk)
        across, down = ceildiv(n, tile.columns), ceildiv(m, tile.rows)
        groups = across * down * batches * parts
        arguments = Arguments(chunk=chunk, across=across, down=down, batches=batches, groups=groups)
        arguments.words("length", shape)
        sides = self._sides(space, shape, arguments)

        epilogue, finals = self.epilogue, space.accessors[:-2]
        if parts > 1:
            partial = self._partial(kept, parts)
            epilogue, finals = self._plain, [partial]
        results = Space(kept, [accessor.leading(len(kept)) for accessor in finals])
        if self.ranks[0] > 1:
            results = results.collapsed(len(batch) + 1)
        ending = _ending(epilogue, results, len(batch), arguments)
        arguments.add(part_step=batches * m * n)
        if parts > 1:
            arguments.buffers["out"] = partial.extent((*kept, parts))
        is_ragged = k_length % tile.k != 0 or ending.output.access is not Access.VECTOR
        signature: Signature
        if isinstance(tile, MatrixTile):
            threads = tile.threads(plan.target)
            signature = MatrixKernel(self.name, threads, tile, sides, is_ragged, ending)
        else:
            signature = ProductKernel(self.name, tile.threads, tile, sides, is_ragged, ending)
        work = 2 if wide.itemsize == 4 else 16
        plan.launch(signature, groups, arguments, math.prod(shape), work)
        if parts > 1:
            self._add_up(space, partial, parts)


def _ending(epilogue: Expression, results: Space, batch_rank: int, arguments: Arguments) -> Ending:
    shape, (output, *extras) = results
    columns = shape[batch_rank + 1 :]
    arguments.accessors("extra", extras, shape)
    arguments.accessor("out", output, shape)
    arguments.words("column_length", columns)
    arguments.uniforms |= epilogue.uniforms("last")
    store, *loads = (pattern_for(accessor, shape, PACK) for accessor in results.accessors)
    if store.access is not Access.VECTOR or shape[-1] % PACK:
        store = single_pattern(output)
        loads = [
            single_pattern(accessor) if any(accessor.strides[batch_rank + 1 :]) else pattern
            for accessor, pattern in zip(extras, loads, strict=True)
        ]
    return Ending(epilogue.formula, tuple(loads), store, batch_rank, len(columns))
