"""Plans the direct kernel, in which a thread reduces the windows of a few neighbouring results."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...compiler.codegen.formula import Formula
from ...compiler.codegen.reducers import Reducer
from ...core.geometry import ceildiv
from ...graph.flattening import flatten
from ...graph.nodes import Node, leaf
from ...plans.access import (
    LEAST_PACK,
    Access,
    Arguments,
    input_pattern,
    output_patterns,
    packs_in_row,
)
from ...plans.accessors import Expression, Space
from ...plans.planner import Operand, Planner
from ...plans.splitter import MOST_ELEMENTS, span, tiles
from ...plans.target import Target
from .sliding import CHANNEL, COLUMN, OUTPUT, ROW, TAP_ROW, Axis, bind_image, moved
from .stencil_kernel import Slide, StencilInput, StencilKernel

#: The most terms of one result. Old llvmpipe ends a thread's loops after 65,535 iterations in all.
_MOST_TERMS = 1 << 13
#: The most terms that are unrolled in a thread's code, and the most along one row of a window.
_MOST_UNROLLED, _MOST_IN_A_ROW = 600, 16
#: A thread's results, and the most channels and rows that they lie in.
_RESULTS, _MOST_OUTPUTS, _MOST_ROWS = 16, 4, 7


class Job(NamedTuple):
    name: str
    reducer: Reducer
    #: Turns an element of the image into a term. With weights, the sum is of their products.
    loader: Formula
    weights: Formula | None
    #: The value outside the image, in the image's dtype. Missing bytes are zeros.
    padding: bytes
    epilogue: Expression


def loader_of(plan: Planner, operand: Operand, load: Callable[[Node], Node]) -> Expression:
    return flatten([load(leaf(plan.target, operand))], operand.shape, {}, lambda x: x)


def fits_stencil(target: Target, space: Space) -> bool:
    """Whether one thread can work out a whole result."""
    one = (*[1] * CHANNEL, *space.shape[CHANNEL:])
    widest = max(span(accessor.region, one) for accessor in space.accessors)
    return math.prod(one) <= _MOST_TERMS and widest <= target.reach


def plan_stencil(plan: Planner, job: Job, space: Space, axes: Sequence[Axis]) -> None:
    """The space is a stencil's. Its accessors are the output, the epilogue's inputs, the weights
    if there are any, and an `image_accessor`."""
    most = MOST_ELEMENTS // LEAST_PACK * math.prod(space.shape[CHANNEL:])
    tile = space.tile(plan.target, range(CHANNEL, len(space.shape)), most)
    for origin, lengths in tiles(space.shape, tile):
        _launch(plan, job, space.part(origin, lengths), moved(axes, origin))


def _launch(plan: Planner, job: Job, space: Space, axes: Sequence[Axis]) -> None:
    shape, kept, arguments = space.shape, space.shape[:CHANNEL], Arguments()
    finals = space.accessors[: 1 + len(job.epilogue.inputs)]
    output, *extras = (accessor.leading(CHANNEL) for accessor in finals)
    pack, (store,) = output_patterns([output], kept, LEAST_PACK)
    has_lead = store.access is Access.RUN

    # With a lead, the packs of different rows start in different columns, and share no loads.
    outputs, (height, width) = min(shape[OUTPUT], 1 if has_lead else _MOST_OUTPUTS), shape[TAP_ROW:]
    across = max(n for n in range(1, _MOST_IN_A_ROW + 1) if not width % n)
    row_terms = outputs * pack * across
    down = height if across == width and row_terms * height <= _MOST_UNROLLED else 1
    rows = min(_RESULTS // (outputs * pack), _MOST_UNROLLED // (row_terms * down), _MOST_ROWS)
    rows = 1 if has_lead else min(rows, shape[ROW])
    counts = [*kept]
    counts[OUTPUT], counts[ROW] = ceildiv(kept[OUTPUT], outputs), ceildiv(kept[ROW], rows)
    counts[COLUMN] = packs_in_row(kept[COLUMN], pack, store)

    arguments.uniforms |= job.epilogue.uniforms("last") | {"threads": math.prod(counts)}
    arguments.words("length", shape)
    arguments.words("count", counts)
    arguments.accessor("out", output, kept)
    arguments.accessors("extra", extras, kept)
    arguments.scalar("padding", job.padding)
    bind_image(arguments, "image", space.accessors[-1], shape, axes)
    if job.weights:
        arguments.accessor("weights", space.accessors[-2], shape)
    y, z = axes
    signature = StencilKernel(
        job.name,
        plan.target.workgroup_width(),
        job.reducer,
        StencilInput(space.accessors[-1].dtype, job.loader),
        job.weights and StencilInput(space.accessors[-2].dtype, job.weights),
        outputs,
        (Slide(rows, down, y.stride, y.dilation), Slide(pack, across, z.stride, z.dilation)),
        job.epilogue.formula,
        tuple([input_pattern(accessor, kept, pack, store) for accessor in extras]),
        store,
    )
    workgroups = ceildiv(math.prod(counts), signature.width)
    plan.launch(signature, workgroups, arguments, math.prod(shape), 6)
