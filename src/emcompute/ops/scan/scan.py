"""Cumulative sums, products and extremes, and the positions of the elements that are not zero.

No workgroup waits for another, which could hang on Apple's and Arm's GPUs. A long row is cut into
chunks: one pass reduces each, their totals are scanned, and a last pass scans each from its carry.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.reducers import Reducer
from ...core.geometry import Shape, ceildiv, checked_axis, power_of_two
from ...core.layout import DType
from ...core.promotion import BOOL, UINT, accumulator, check_numeric, check_real, total_dtype
from ...errors import LimitError
from ...graph import nodes
from ...graph.derivatives import composite
from ...graph.nodes import Node, cast, leaf
from ...graph.primitives import Routine
from ...graph.schedule import as_expression
from ...plans.access import (
    LEAST_PACK,
    Access,
    Arguments,
    Pattern,
    pattern_for,
    single_pattern,
    takes_packs,
)
from ...plans.accessors import Accessor, Expression, Space
from ...plans.copying import fill_with_item
from ...plans.planner import Operand, Planner
from ...plans.splitter import intervals, tiles
from ..index.indexing import reshape
from ..reduce.passes import BUSY_THREADS, plan_reduction
from ..reduce.reductions import from_keys, in_range, order_keys
from .kernel import ScanBody, SerialScan, WorkgroupScan

#: A row of up to `_SHORT_ROW` elements goes to one thread. Of a longer row, a thread's chunk has
#: from `_SHORT_ROW` to `_LONGEST_SERIAL` elements.
_SHORT_ROW, _LONGEST_SERIAL = 32, 1024
#: This many rows side by side fill a cache line.
_LEAST_ACROSS = 16
_ROUNDS, _LEAST_WIDTH = 4, 32


class Cumulate(Routine):
    """A cumulative sum or product along an axis."""

    name: str
    reducer: Reducer
    axis: int
    has_initial: bool

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        if self.has_initial:
            first = np.array(self.reducer.identity(0, 0)[0], result.dtype)
            fill_with_item(plan, result.narrow(self.axis, 0, 1), first.tobytes())
        terms = cast(cast(leaf(plan.target, source), result.dtype), accumulator(result.dtype))
        rest = result.narrow(self.axis, self.has_initial, result.shape[self.axis])
        scan_into(plan, self.name, *in_range(self.reducer, terms), self.axis, rest)


def cumulative(
    name: str, reducer: Reducer, axis: int, dtype: DType | None, has_initial: bool, x: Node
) -> Node:
    """Cumulative sums or products. With `has_initial` they start with the reducer's identity."""
    check_numeric(name, x.dtype)
    axis = checked_axis(axis, len(x.shape), name)
    dtype = total_dtype(x.dtype) if dtype is None else dtype
    shape = (*x.shape[:axis], x.shape[axis] + has_initial, *x.shape[axis + 1 :])
    return nodes.routine(Cumulate(name, reducer, axis, has_initial), x, shape=shape, dtype=dtype)


class RunningExtreme(Routine):
    """A cumulative maximum or minimum, as integer keys that sort as the elements do."""

    name: str
    is_largest: bool
    axis: int

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        nan = op.KEY_NAN_HIGH if self.is_largest else op.KEY_NAN_LOW
        reducer = reducers.MAXIMUM if self.is_largest else reducers.MINIMUM
        keys = order_keys(leaf(plan.target, source), nan)
        scan_into(plan, self.name, reducer, [keys], self.axis, result)


@composite
def running_extreme(is_largest: bool, axis: int, x: Node) -> Node:
    """The largest or the smallest element so far, or NaN from the first one on."""
    name = "maximum" if is_largest else "minimum"
    check_real(name, x.dtype)
    axis, wide = checked_axis(axis, len(x.shape), name), accumulator(x.dtype)
    keys = np.dtype(f"i{wide.itemsize}") if wide.kind == "f" else wide
    found = nodes.routine(RunningExtreme(name, is_largest, axis), x, shape=x.shape, dtype=keys)
    return from_keys(found, x.dtype)


def scan_into(
    plan: Planner, name: str, reducer: Reducer, state: Sequence[Node], axis: int, result: Operand
) -> None:
    """Write the inclusive scan of `state` along an axis. The reducer has to be commutative."""
    if result.size:
        loader = as_expression(plan, state, result.shape, result, spare=len(state) + 1)
        others = sorted(set(range(len(result.shape))) - {axis}, key=lambda a: -result.strides[a])
        space = Space(result.shape, [Accessor.on(result), *loader.inputs])
        _ScanPlanner(plan, name, reducer, loader, 1).run(space.permuted([*others, axis]))


class NonZero(Routine):
    """The positions of the elements of a vector that are not zero."""

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        flags = cast(cast(leaf(plan.target, source), BOOL), UINT)
        loader = as_expression(plan, [flags], source.shape, result, spare=2)
        planner = _ScanPlanner(plan, "nonzero", reducers.SUM, loader, 0, result)
        planner.run(Space(source.shape, loader.inputs))


def positions(dtype: DType, x: Node, like: Node) -> Node:
    """The positions in C order of the elements that are not zero. The rest is not set. The result
    takes its length from an array, so that one plan serves many."""
    if x.size > 1 << 31:
        raise LimitError(f"nonzero: {x.size:,} elements are more than an int32 index can number")
    return nodes.routine(NonZero(), reshape((-1,), True, x), shape=like.shape, dtype=dtype)


class _ScanPlanner(NamedTuple):
    """Scans the last axis of a space, whose accessors are the outputs and then the inputs."""

    plan: Planner
    name: str
    reducer: Reducer
    loader: Expression
    outputs: int
    #: With no outputs, this takes the positions of the nonzero elements.
    positions: Operand | None = None

    def run(self, space: Space) -> None:
        target, dtypes = self.plan.target, self.loader.formula.results
        space = space.collapsed(0, len(space.shape) - 1)
        (*outer, length), strides = space.shape, space.accessors[0].strides
        is_across = outer[-1] >= _LEAST_ACROSS and abs(strides[-2]) < abs(strides[-1])
        width = rounds = 0
        if self.outputs and (length <= _SHORT_ROW or is_across):
            wanted = ceildiv(length, ceildiv(BUSY_THREADS, math.prod(outer)))
            chunk = min(max(power_of_two(wanted), _SHORT_ROW), _LONGEST_SERIAL)
        else:
            width = target.workgroup_width(_ROUNDS * sum([dtype.itemsize for dtype in dtypes]))
            width = min(width, max(power_of_two(ceildiv(length, LEAST_PACK)), _LEAST_WIDTH))
            is_short = length <= width * LEAST_PACK
            rounds = 1 if is_short or target.dialect.emulates(dtypes[-1]) else _ROUNDS
            chunk = width * rounds * LEAST_PACK
        tile = space.tile(target)
        chunk = chunk if tile[-1] == length else min(chunk, tile[-1])
        carries = []
        if length > chunk:
            carries = self._carries(space, chunk, is_across and chunk >= _SHORT_ROW)
        for origin, lengths in tiles(space.shape, tile):
            first, count = origin[-1] // chunk, ceildiv(lengths[-1], chunk)
            moved = [carry.at((*origin[:-1], first)) for carry in carries]
            own = [
                x._replace(strides=(*x.strides[:-1], 0), rows=count, step=x.strides[-1])
                for x in moved
            ]
            whole = Space(lengths, [*space.part(origin, lengths).accessors, *own])
            for part in whole.parts(target, whole=[len(outer)]):
                self._launch(part, len(carries), (width, rounds), chunk, origin[-1])

    def _carries(self, space: Space, chunk: int, is_across: bool) -> list[Accessor]:
        """The state of the scan before each chunk. It is not set for a row's first chunk."""
        (*outer, length), dtypes = space.shape, self.loader.formula.results
        rank, full = len(outer), (length - 1) // chunk
        order = [*range(rank - 1), rank, rank - 1] if is_across else list(range(rank + 1))
        shape = tuple([(*outer, full + 1)[axis] for axis in order])
        scratch, totals = (
            Space(shape, [Accessor.on(self.plan.new(shape, x)) for x in dtypes]).permuted(order)
            for _ in range(2)
        )
        inputs = [
            x._replace(strides=(*x.strides[:-1], x.strides[-1] * chunk, x.strides[-1]))
            for x in space.accessors[self.outputs :]
        ]
        plan_reduction(
            self.plan,
            self.name,
            self.reducer,
            self.loader._replace(inputs=inputs),
            (*outer, full, chunk),
            [rank + 1],
            Expression.of_results(dtypes),
            [x._replace(strides=(*x.strides, 0)) for x in totals.accessors],
        )
        later = scratch.part((0,) * rank + (1,), (*outer, full))
        second = self._replace(
            loader=Expression.of_inputs(totals.accessors), outputs=len(dtypes), positions=None
        )
        second.run(Space(later.shape, [*later.accessors, *totals.accessors]))
        return list(scratch.accessors)

    def _launch(
        self, space: Space, carried: int, geometry: tuple[int, int], chunk: int, start: int
    ) -> None:
        (shape, accessors), (width, rounds) = space, geometry
        end, chunks = len(accessors) - carried, ceildiv(shape[-1], chunk)
        outputs, inputs = accessors[: self.outputs], accessors[self.outputs : end]
        count = math.prod(shape[:-1]) * chunks
        arguments = Arguments(count=count, chunk=chunk, chunks=chunks, first_chunk=start // chunk)
        arguments.words("length", shape)
        for name, own in (("out", outputs), ("in", inputs), ("carry", accessors[end:])):
            arguments.accessors(name, own, shape)
        arguments.uniforms |= self.loader.uniforms()
        loads, stores = [*map(single_pattern, inputs)], [*map(single_pattern, outputs)]
        if width and not chunk % LEAST_PACK:
            loads = [pattern_for(accessor, shape, LEAST_PACK) for accessor in inputs]
            stores = [_output_pattern(accessor, shape) for accessor in outputs]
        formula = self.loader.formula
        body = ScanBody(self.reducer, formula, tuple(loads), tuple(stores), len(shape), carried > 0)
        words = 1 if self.positions is None else self.positions.dtype.itemsize // 4
        signature: WorkgroupScan | SerialScan = WorkgroupScan(self.name, width, body, rounds, words)
        if not width:
            signature = SerialScan(self.name, self.plan.target.workgroup_width(), body)
            count = ceildiv(count, signature.width)
        work = math.prod(shape), formula.weight + 4
        if self.positions is None:
            self.plan.launch(signature, count, arguments, *work)
            return
        # Only the device knows which part of the result these elements go to.
        for first, stop in intervals(self.positions.size, self.plan.target.reach // (4 * words)):
            arguments.add(positions=self.positions.narrow(0, first, stop))
            arguments.add(first_place=first, places=stop - first, first_position=start)
            self.plan.launch(signature, count, arguments, *work)


def _output_pattern(accessor: Accessor, shape: Shape) -> Pattern:
    pattern = pattern_for(accessor, shape, LEAST_PACK)
    is_one_row = math.prod(shape) == shape[-1]
    is_whole = not shape[-1] % LEAST_PACK or (
        is_one_row and takes_packs(accessor, shape, LEAST_PACK)
    )
    return pattern if pattern.access is Access.VECTOR and is_whole else single_pattern(accessor)
