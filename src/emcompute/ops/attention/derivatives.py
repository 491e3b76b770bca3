"""The derivative of attention. Only the gradient of a float mask, and gradients of gradients, store
the scores."""

import dataclasses
import math

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import Region, ceildiv
from ...core.promotion import FLOAT
from ...graph import nodes, views
from ...graph.derivatives import Cotangents, derivative, stopped
from ...graph.nodes import Node, apply, cast, where
from ...graph.primitives import Routine
from ...plans.access import Arguments, pattern_for, single_pattern
from ...plans.accessors import Accessor, Space
from ...plans.copying import aligned
from ...plans.planner import Operand, Planner
from ...plans.splitter import fitting_tile, span, tiles
from ..gradients.reverse import through
from ..gradients.shapes import spread, summed
from ..index.joining import concat, zero_padded
from ..matmul.products import matmul, transposed
from ..reduce.reductions import Axes
from .attention import masked_scores, with_stored_scores, within_limit
from .gradient_kernel import GradientKernel, GradientTile, Sweep
from .head import LOWEST, PACK
from .launches import Attention

_NAME = "gradient of attention"
#: The first that fits the device is used.
TILES = [GradientTile(*each) for each in ((32, 32, 16), (16, 16, 16), (8, 8, 8), (4, 4, 4))]
#: A workgroup goes through all the keys or queries, which a driver must not take for a hang.
_MOST_ROWS, _MOST_ROWS_IN_SOFTWARE = 1 << 18, 1 << 12


@derivative(Attention)
def _attention(g: Node, y: Node, job: Attention, *operands: Node) -> Cotangents:
    target, (query, key, value) = g.target, operands[:3]
    packs = ceildiv(key.shape[-1], PACK), ceildiv(value.shape[-1], PACK)
    usable = [
        x
        for x in TILES
        if x.shared_bytes(packs) <= target.shared_bytes and x.threads <= target.most_threads
    ]
    most = _MOST_ROWS_IN_SOFTWARE if target.is_software else _MOST_ROWS
    if not usable or max(query.shape[-2], key.shape[-2]) > most:
        names = [name for name in ("query", "key", "value", "mask", "limit") if getattr(job, name)]
        return through(
            lambda *own: with_stored_scores(
                dataclasses.replace(job, **dict(zip(names, own, strict=False)))
            ),
            g,
            *operands,
        )

    masks = [] if job.mask is None else [job.mask]
    if job.limit is not None:  # The keys and values past it may hold anything.
        is_there = within_limit(job)
        key, value = (where(transposed(is_there), x, 0) for x in (key, value))
        masks.append(is_there)
    sweep = Sweeping(Sweep.SUMS, usable[0], job.is_causal, job.scale, packs, len(masks))
    sums = sweep.of((*job.batch, query.shape[-2], PACK), query, key, *masks)
    top, total = (views.narrowed(sums, -1, n, n + 1) for n in range(2))
    mean = summed(cast(g, FLOAT) * y, [len(g.shape) - 1])
    facts = concat(-1, top, where(apply(op.EQUAL, total, 0), 0, 1 / total), mean, top)
    given = query, key, g, value, facts, *masks
    for_queries, for_keys = (
        dataclasses.replace(sweep, sweep=kind).of((*job.batch, x.shape[-2], PACK * count), *given)
        for kind, x, count in ((Sweep.QUERIES, query, packs[0]), (Sweep.KEYS, key, sum(packs)))
    )
    size, first = key.shape[-1], PACK * packs[0]
    return (
        views.narrowed(for_queries, -1, 0, size),
        views.narrowed(for_keys, -1, 0, size),
        views.narrowed(for_keys, -1, first, first + value.shape[-1]),
        sweep.slopes(*given)[1] if job.mask and job.mask.dtype.kind == "f" else None,
    )


class Sweeping(Routine):
    """Its operands are the query and the key; unless it sums, the result's cotangent, the value and
    three facts about each query; and then the masks."""

    sweep: Sweep
    tile: GradientTile
    is_causal: bool
    scale: float
    packs: tuple[int, int]
    masks: int

    def of(self, shape: tuple[int, ...], *operands: Node) -> Node:
        return nodes.routine(self, *operands, shape=shape, dtype=FLOAT)

    def plan(self, plan: Planner, result: Operand, *given: Operand) -> None:
        batch, count = result.shape[:-2], len(given) - self.masks
        (queries, size), keys = given[0].shape[-2:], given[1].shape[-2]
        sizes = queries, keys, size, given[3].shape[-1] if count > 2 else size
        names = ["in0", "in1", "in2", "in3", "sums"][:count]
        names += [f"mask{n}" for n in range(self.masks)]
        ends = [*[x.shape[-2:] for x in given[:count]], *[(queries, keys)] * self.masks]
        arrays = {"out": result} | {
            name: aligned(plan, x).broadcast((*batch, *end), _NAME)
            for name, x, end in zip(names, given, ends, strict=True)
        }
        regions = [
            Region(
                0, x.strides[:-2], span(Region(0, x.strides[-2:], x.dtype.itemsize), x.shape[-2:])
            )
            for x in arrays.values()
        ]
        for origin, lengths in tiles(batch, fitting_tile(batch, regions, plan.target.reach)):
            key = tuple([slice(at, at + n) for at, n in zip(origin, lengths, strict=True)])
            self._launch(plan, {name: x.index(key) for name, x in arrays.items()}, sizes)

    def _launch(self, plan: Planner, arrays: dict[str, Operand], sizes: tuple[int, ...]) -> None:
        (*batch, rows, _), tile = arrays["out"].shape, self.tile
        down = ceildiv(rows, tile.rows)
        arguments = Arguments(down=down, groups=(groups := math.prod(batch) * down))
        space = Space((*batch, 1, 1), [*map(Accessor.on, arrays.values())]).collapsed(0, len(batch))
        arguments.words("length", merged := space.shape[:-2])
        arguments.words("size", sizes)
        arguments.scalar("scale", np.float32(self.scale).tobytes())
        operands, masks = [], []
        for (name, x), accessor in zip(arrays.items(), space.accessors, strict=True):
            arguments.accessor(name, accessor, shape := (*merged, *x.shape[-2:]))
            operands += [pattern_for(accessor, shape, PACK)] * name.startswith("in")
            masks += [single_pattern(accessor)] * name.startswith("mask")
        fields = tuple(operands), tuple(masks), len(merged), self.packs, self.is_causal
        kernel = GradientKernel(_NAME, tile.threads, self.sweep, tile, *fields)
        scores = math.prod(batch) * sizes[0] * sizes[1]
        plan.launch(kernel, groups, arguments, scores, 4 * (sizes[2] + sizes[3]))

    # The same results from stored scores

    def slopes(
        self, query: Node, key: Node, g: Node, value: Node, facts: Node, *masks: Node
    ) -> tuple[Node, Node]:
        """The weights, and the cotangents of the scores."""
        top, factor, mean = (views.narrowed(facts, -1, n, n + 1) for n in range(3))
        scores = masked_scores(query, key, FLOAT, self.scale, self.is_causal, masks)
        weights = apply(op.EXP, scores - top) * factor
        return weights, weights * (matmul(cast(g, FLOAT), transposed(value)) - mean)

    def reference(self, batch: tuple[int, ...], query: Node, key: Node, *others: Node) -> Node:
        if self.sweep is Sweep.SUMS:
            scores = masked_scores(query, key, FLOAT, self.scale, self.is_causal, others)
            scores = spread(scores, (*batch, *scores.shape[-2:]))
            over = Axes(_NAME, scores.shape, (len(scores.shape) - 1,), True)
            top = stopped(apply(op.MAXIMUM, over.reduce(reducers.MAXIMUM, scores), LOWEST))
            return concat(-1, *[top, summed(apply(op.EXP, scores - top), over.axes)] * 2)
        weights, slopes = self.slopes(query, key, *others)
        parts = [matmul(slopes, key) * self.scale]
        if self.sweep is Sweep.KEYS:
            parts = [
                matmul(transposed(slopes), query) * self.scale,
                matmul(transposed(weights), others[0]),
            ]
        widths = [(0, 0)] * (len(batch) + 1)
        return concat(-1, *[zero_padded([*widths, (0, -x.shape[-1] % PACK)], x) for x in parts])


@derivative(Sweeping)
def _sweeping(g: Node, y: Node, sweep: Sweeping, *operands: Node) -> Cotangents:
    return through(lambda *own: sweep.reference(y.shape[:-2], *own), g, *operands)
