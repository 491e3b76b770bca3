"""Plans a reduction over any axes, which reads through a loader and writes through an epilogue.

Each thread reduces a few values, a workgroup reduces their results as a tree, and further passes
reduce those of the workgroups. No step adds more than 32 values in a row, so a sum is as accurate
as a pairwise one. There are no atomics, so it is the same on every run.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...compiler.codegen.reducers import Reducer
from ...core.geometry import Region, Shape, ceildiv, power_of_two, power_of_two_within
from ...graph.flattening import flatten
from ...graph.nodes import Node, broadcast_shape, leaf
from ...plans import elementwise
from ...plans.access import LEAST_PACK, VECTOR_BYTES, Access, Arguments, pattern_for, single_pattern
from ...plans.accessors import Accessor, Expression, Space
from ...plans.planner import Planner
from ...plans.splitter import MOST_ELEMENTS, fitting_tile, span, tiles
from .kernel import ReduceKernel

#: The most rounds of loads that a thread makes along a row. Across rows it is twice as many.
MOST_ITERATIONS = 8
#: How many threads fill a large GPU, and how many workgroups keep it evenly busy.
BUSY_THREADS, _BUSY = 1 << 17, 2048
_MANY_ROWS = 32
#: The limit on a formula's weight times the number of its copies in a thread's code.
_MOST_WEIGHT = 1024
#: Eight threads with a pack each read a whole cache line.
_LEAST_LANES = 8
#: Across rows, a job of up to `_MOST_NARROWED` rounds lets as few as `_LEAST_NEIGHBOURS` threads
#: read neighbouring packs, if that saves it a second launch.
_MOST_NARROWED, _LEAST_NEIGHBOURS = 1 << 21, 2


def plan_reduction(
    plan: Planner,
    name: str,
    reducer: Reducer,
    loader: Expression,
    shape: Shape,
    axes: Sequence[int],
    epilogue: Expression,
    outputs: Sequence[Accessor],
) -> None:
    """All accessors are over `shape`. The outputs' and the epilogue's do not move along `axes`."""
    space = Space(shape, [*outputs, *epilogue.inputs, *loader.inputs])
    strides = _main(loader.inputs, shape)
    kept = sorted((a for a in range(len(shape)) if a not in axes), key=lambda a: -abs(strides[a]))
    reduced = sorted(axes)
    if reducer.combine_in_order is None:
        reduced.sort(key=lambda axis: -abs(strides[axis]))
    planner = _ReducePlanner(plan, name, reducer, loader, epilogue, len(outputs), True)
    planner.run(space.permuted([*kept, *reduced]), len(kept))


def reduce_to_states(
    plan: Planner, name: str, reducer: Reducer, state: Sequence[Node], axes: Sequence[int]
) -> list[Node]:
    """Every value of the state that a reducer leaves, where a REDUCE gives only the last. The
    nodes are element-wise steps on aligned arrays, and the results keep their axes."""
    shape, dtypes = broadcast_shape(name, [x.shape for x in state]), [x.dtype for x in state]
    kept = tuple([1 if axis in axes else length for axis, length in enumerate(shape)])
    results = [plan.new(kept, dtype) for dtype in dtypes]
    loader = flatten(state, shape, {}, lambda x: x)
    outputs = [Accessor.on(x, shape) for x in results]
    plan_reduction(plan, name, reducer, loader, shape, axes, Expression.of_results(dtypes), outputs)
    return [leaf(plan.target, each) for each in results]


def _main(inputs: Sequence[Accessor], shape: Shape) -> Shape:
    """The strides of the input that spans the most memory."""
    arrays = [accessor.strides for accessor in inputs if not accessor.is_counter]
    return max(arrays, key=lambda own: span(Region(0, own, 0), shape), default=(0,) * len(shape))


class _ReducePlanner(NamedTuple):
    """The accessors of its spaces are the outputs, the epilogue's inputs and the loader's."""

    plan: Planner
    name: str
    reducer: Reducer
    loader: Expression
    epilogue: Expression
    outputs: int
    #: Whether each thread meets its elements in the order of their positions.
    is_in_order: bool

    @property
    def _finals(self) -> int:
        return self.outputs + len(self.epilogue.inputs)

    def run(self, space: Space, kept: int) -> None:
        """Reduce all axes but the first `kept`."""
        target, shape = self.plan.target, space.shape
        # Partial results take at most a byte for each element.
        tile = space.tile(target, count=min(MOST_ELEMENTS, target.reach))
        if tile[kept:] == shape[kept:]:
            for origin, lengths in tiles(shape, tile):
                self._launch(space.part(origin, lengths), kept)
            return
        pieces = list(tiles(shape[kept:], tile[kept:]))
        results = fitting_tile(shape[:kept], [], 0, target.reach // (16 * len(pieces)))
        for origin, lengths in tiles(shape, results + shape[kept:]):
            self._run_in_pieces(space.part(origin, lengths), kept, pieces)

    def _run_in_pieces(self, space: Space, kept: int, pieces: list[tuple[Shape, Shape]]) -> None:
        """Reduce some tiles of the reduced axes, and then their results."""
        shape = space.shape
        partials = self._scratch((*shape[:kept], len(pieces)))
        for number, (origin, lengths) in enumerate(pieces):
            part = space.part((0,) * kept + origin, shape[:kept] + lengths)
            own = [_staying(x.at((0,) * kept + (number,)), kept, len(shape)) for x in partials]
            self._first().run(Space(part.shape, [*own, *part.accessors[self._finals :]]), kept)
        self._finish(space, kept, partials, len(pieces))

    def _scratch(self, shape: Shape) -> list[Accessor]:
        return [Accessor.on(self.plan.new(shape, dtype)) for dtype in self.loader.formula.results]

    def _first(self) -> "_ReducePlanner":
        """The planner of a first pass, which stores states and has no epilogue."""
        dtypes = self.loader.formula.results
        return self._replace(epilogue=Expression.of_results(dtypes), outputs=len(dtypes))

    def _finish(self, space: Space, kept: int, partials: list[Accessor], count: int) -> None:
        finals = [_staying(each, kept, kept + 1) for each in space.accessors[: self._finals]]
        second = self._replace(loader=Expression.of_inputs(partials), is_in_order=False)
        second.run(Space((*space.shape[:kept], count), [*finals, *partials]), kept)

    def _launch(self, space: Space, kept: int) -> None:
        space, kept = space.collapsed_around(kept)
        shape, inputs = space.shape, space.accessors[self._finals :]
        strides = _main(inputs, shape)
        is_interleaved = shape[kept - 1] > 1 and 0 < abs(strides[kept - 1]) < abs(strides[-1])
        across = shape[-1] == 1 or is_interleaved
        axis = kept - 1 if across else len(shape) - 1
        is_large = math.prod(shape) >= elementwise.LARGE_JOB
        pack = self._pack(inputs, shape, axis, across) if is_large else LEAST_PACK
        affordable = power_of_two_within(_MOST_WEIGHT // (pack * self.loader.formula.weight))
        unroll = min(8 if pack == 1 else 4, affordable)
        self.loader.check_iterations(self.plan.target, pack * unroll * 2 * MOST_ITERATIONS)
        state_bytes = sum([dtype.itemsize for dtype in self.loader.formula.results])
        width = self.plan.target.workgroup_width(max(48, state_bytes * pack * across))

        packs = ceildiv(shape[axis], pack)
        counts = [*shape[:axis], packs, *shape[axis + 1 :]]
        rows, loads = math.prod(counts[:kept]), math.prod(counts[kept:])
        lanes, iterations = _geometry(rows, ceildiv(loads, unroll), width, across)
        parts = ceildiv(loads, lanes * iterations * unroll)
        arguments = Arguments(rows=rows, loads=loads, packs=packs, parts=parts)
        arguments.add(lane_bits=lanes.bit_length() - 1, iterations=iterations)

        current, finals, steps = self, space.accessors[: self._finals], [0] * self.outputs
        if parts > 1:  # The next pass reads them along the same axis as this one.
            order = (parts, *shape[:kept]) if across else (*shape[:kept], parts)
            partials = self._scratch(order)
            if across:
                partials = list(Space(order, partials).permuted([*range(1, kept + 1), 0]).accessors)
            current, finals = self._first(), partials
            steps = [accessor.strides[-1] // accessor.itemsize for accessor in partials]
        results = [accessor.leading(kept) for accessor in finals]
        arguments.accessors("out", results[: current.outputs], shape[:kept])
        arguments.accessors("extra", results[current.outputs :], shape[:kept])
        arguments.accessors("in", inputs, shape)
        arguments.words("part_step", steps)
        arguments.words("length", shape)
        signature = ReduceKernel(
            self.name,
            width,
            self.reducer,
            self.loader.formula,
            tuple([pattern_for(accessor, shape, pack, axis) for accessor in inputs]),
            current.epilogue.formula,
            tuple([single_pattern(accessor) for accessor in finals[current.outputs :]]),
            (kept, len(shape) - kept),
            pack,
            unroll,
            across,
            is_ragged=not across and not (is_large and not shape[-1] % pack),
            is_in_order=self.is_in_order and self.reducer.combine_in_order is not None,
        )
        arguments.uniforms |= self.loader.uniforms() | current.epilogue.uniforms("last")
        workgroups, work = ceildiv(rows, width // lanes) * parts, self.loader.formula.weight + 1
        self.plan.launch(signature, workgroups, arguments, math.prod(shape), work)
        if parts > 1:
            self._finish(space, kept, partials, parts)

    def _pack(self, inputs: Sequence[Accessor], shape: Shape, axis: int, across: bool) -> int:
        """The pack that fills a vector with the input whose elements lie furthest apart."""
        arrays = [each for each in inputs if each.strides[axis] and not each.is_counter]
        apart = max([abs(accessor.strides[axis]) for accessor in arrays], default=4)
        pack = min(VECTOR_BYTES // min(power_of_two(apart), 8), 8 if across else 16)
        pack = min(pack, max(power_of_two(shape[axis]), LEAST_PACK))
        pack = pack if self.loader.formula.weight <= 16 else min(pack, LEAST_PACK)
        accesses = [pattern_for(accessor, shape, pack, axis).access for accessor in arrays]
        # Elements that are loaded one by one are best shared among neighbouring threads.
        return 1 if across and accesses and set(accesses) == {Access.EACH} else pack


def _staying(accessor: Accessor, kept: int, rank: int) -> Accessor:
    return accessor._replace(strides=accessor.strides[:kept] + (0,) * (rank - kept))


def _geometry(rows: int, rounds: int, width: int, across: bool) -> tuple[int, int]:
    """How many of a workgroup's threads share a row, and how many of its rounds each one makes.

    A thread's start and its part in the tree cost several rounds, so a row gets as few threads as
    will fill the GPU.
    """
    most = MOST_ITERATIONS * (1 + across)
    wanted = max(ceildiv(rounds, most), ceildiv(BUSY_THREADS, rows), 1 if across else _LEAST_LANES)
    # Across, up to 32 neighbouring threads take neighbouring rows.
    room = width // min(32, width, power_of_two(rows)) if across else width
    narrowest = width // _LEAST_NEIGHBOURS
    if across and rows * rounds <= _MOST_NARROWED and rounds <= most * narrowest:
        room = max(room, narrowest)
    lanes = min(room, power_of_two(min(wanted, rounds)))
    needed = ceildiv(rounds, lanes)
    # With enough rows to occupy a GPU, longer ones still take less than a second launch would.
    if needed <= most or (needed <= 2 * MOST_ITERATIONS and rows >= _MANY_ROWS):
        return lanes, needed
    workgroups = ceildiv(rows, width // lanes) * needed
    return lanes, min(max(workgroups // _BUSY, 2), MOST_ITERATIONS)
