"""Plans an expression that goes on after its reductions, as a layer norm or a softmax does.

A few threads keep each row in their registers, so that it is read once.
"""

import functools
import math
from collections.abc import Sequence

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import combined_over
from ...compiler.codegen.formula import Evaluator, Formula, Lanes
from ...compiler.codegen.reducers import Reducer, State, pairwise
from ...core.geometry import Shape, ceildiv, power_of_two
from ...core.layout import DType
from ...plans.access import (
    LEAST_PACK,
    Access,
    Arguments,
    Pattern,
    input_pattern,
    output_patterns,
    packs_in_row,
    widest_pack,
)
from ...plans.accessors import Accessor, Expression, Space
from ...plans.loaders import Loader, Storer, in_packs, site_along, site_in_row
from ...plans.planner import Planner, Signature
from ...plans.target import Target
from .kernel import reduce_pack

#: The most values of a row that one thread keeps, and the most bytes of its reductions' states.
_MOST_VALUES, MOST_STATE_BYTES = 64, 64
#: The loads that a thread gets while there are threads to spare.
USUAL_LOADS = 4
#: Eight threads with a pack each read a whole cache line.
_LEAST_LANES = 8


def fits_rows(target: Target, shape: Shape, axes: Sequence[int]) -> bool:
    """Whether a workgroup can hold what a reduction over some axes reads for one result."""
    first = min(axes, default=len(shape))
    are_last = all(axis in axes or shape[axis] == 1 for axis in range(first, len(shape)))
    most = min(target.workgroup_width(MOST_STATE_BYTES) * _MOST_VALUES, target.reach // 8)
    return are_last and math.prod(shape[first:]) <= most


def plan_rows(
    plan: Planner,
    name: str,
    expression: Expression,
    outputs: Sequence[Accessor],
    shape: Shape,
    kept: int,
) -> None:
    """Reduce the axes from `kept` on. The outputs cover `shape`, or have one element per row."""
    expression.check_iterations(plan.target, _MOST_VALUES)
    space, kept = Space(shape, [*outputs, *expression.inputs]).collapsed_around(kept)
    for part in space.parts(plan.target, whole=range(kept, len(space.shape))):
        _launch(plan, name, expression, len(outputs), part, kept)


def _launch(
    plan: Planner, name: str, expression: Expression, count: int, space: Space, kept: int
) -> None:
    shape, outputs, inputs = space.shape, space.accessors[:count], space.accessors[count:]
    pack = min(max(widest_pack(space.accessors), LEAST_PACK), 8)
    width = plan.target.workgroup_width(MOST_STATE_BYTES)
    is_whole = any(outputs[0].strides[kept:])
    stores = [Pattern(accessor.dtype, Access.EACH) for accessor in outputs]
    if is_whole:
        pack, stores = output_patterns(outputs, shape, pack)
    per_row = packs_in_row(shape[-1], pack, stores[0])
    rows, depth = math.prod(shape[:kept]), math.prod(shape[kept:-1]) * per_row
    slots, usual = power_of_two(depth), USUAL_LOADS * (2 if pack == 1 else 1)
    lanes = min(width, max(1, slots // usual, min(_LEAST_LANES, slots // 2)))
    loads = ceildiv(depth, lanes)
    loads += -loads % (power_of_two(loads) // 4 or 1)  # Rounding up lets lengths share a kernel.
    signature = _RowKernel(
        name,
        width,
        expression.formula,
        tuple(stores),
        tuple([input_pattern(accessor, shape, pack, stores[0]) for accessor in inputs]),
        tuple([not any(accessor.strides[kept:]) for accessor in inputs]),
        (kept, len(shape) - kept),
        pack,
        lanes,
        loads,
        is_whole,
        is_ragged=stores[0].access is Access.RUN or shape[-1] % pack != 0,
    )
    arguments = Arguments(rows=rows, depth=depth, per_row=per_row)
    arguments.words("length", shape)
    arguments.accessors("out", outputs, shape)
    arguments.accessors("in", inputs, shape)
    arguments.uniforms |= expression.uniforms()
    workgroups = ceildiv(rows, width // lanes)
    plan.launch(signature, workgroups, arguments, math.prod(shape), expression.formula.weight)


class _RowKernel(Signature):
    formula: Formula
    outputs: tuple[Pattern, ...]
    inputs: tuple[Pattern, ...]
    #: For each input, whether it is the same all along a row.
    are_per_row: tuple[bool, ...]
    #: How many axes are kept and how many reduced, each at least one.
    ranks: tuple[int, int]
    pack: int
    #: The threads of a row, and the packs of each.
    lanes: int
    loads: int
    #: Whether the outputs have an element for each of the inputs', or one for each row.
    is_whole: bool
    is_ragged: bool

    def build(self, k: KernelBuilder) -> None:
        rank, pack, thread = sum(self.ranks), self.pack, k.local_id[0]
        outputs = Storer.numbered(k, "out", self.outputs, rank, pack if self.is_whole else 1)
        inputs = Loader.numbered(k, "in", self.inputs, rank, pack)
        lengths, rows, depth = k.words("length", rank), k.word("rows"), k.word("depth")
        row = k.workgroup() * (self.width // self.lanes) + thread / self.lanes
        place = coordinates(k.smaller(row, rows - 1), lengths[1 : self.ranks[0]])
        sites = []
        for load in range(self.loads):
            position = thread % self.lanes + load * self.lanes
            divisors = [*lengths[len(place) : -1], k.word("per_row")][1:]
            *inner, column = coordinates(k.smaller(position, depth - 1), divisors)
            is_live = (position < depth) & (row < rows)
            site = site_in_row(k, place + inner, column, lengths[-1], pack, is_live, outputs[0])
            sites.append(site)
        numbers = iter(range(len(self.formula.steps)))

        def read(index: int, _rows: Lanes | None) -> Lanes:
            if self.are_per_row[index]:
                return [*inputs[index].load(sites[0])] * self.loads
            return [x for site in sites for x in inputs[index].load(site)]

        def reduce(reducer: Reducer, operands: list[Lanes], dtypes: list[DType]) -> Lanes:
            empty = reducer.empty([k.codec(dtype) for dtype in dtypes])
            packs: list[list[State]] = in_packs(list(zip(*operands, strict=True)), pack)
            states = [
                reduce_pack(k, reducer.combine, empty, site, own, self.is_ragged)
                for site, own in zip(sites, packs, strict=True)
            ]
            total = pairwise(functools.partial(reducer.combine, k), states)
            return combined_over(k, next(numbers), self.lanes, reducer.combine, total)

        values = Evaluator(k, self.formula)(self.loads * pack, read, reduce=reduce)
        for storer, lanes in zip(outputs, values, strict=True):
            if not self.is_whole:
                is_first = sites[0].is_live & (thread % self.lanes == 0)
                storer.store(site_along(k, sites[0].first, -1, lengths[-1], 1, is_first), lanes[:1])
                continue
            for site, own in zip(sites, in_packs(lanes, pack), strict=True):
                storer.store(site, own)
