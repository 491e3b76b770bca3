"""Shared code for kernels that work on a whole row or matrix at each point of a batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..compiler.codegen.builder import KernelBuilder
from ..compiler.codegen.formula import Evaluator, Formula, Lanes
from ..core.geometry import Region, Shape
from .access import Arguments, Pattern, single_pattern
from .accessors import Accessor, Expression, Space
from .loaders import Loader, Site
from .plan import Number
from .planner import Operand
from .splitter import MOST_ELEMENTS, fitting_tile, span, tiles
from .target import Target


class BatchInput(NamedTuple):
    """All that a kernel's text depends on about an expression that it reads element by element."""

    formula: Formula
    patterns: tuple[Pattern, ...]

    @classmethod
    def of(cls, expression: Expression) -> "BatchInput":
        return cls(expression.formula, tuple(map(single_pattern, expression.inputs)))


class BatchReader:
    def __init__(self, k: KernelBuilder, name: str, given: BatchInput, rank: int) -> None:
        self._evaluator = Evaluator(k, given.formula, f"{name}_scalar")
        self._loaders = Loader.numbered(k, name, given.patterns, rank, 1)

    def __call__(self, sites: Sequence[Site], *results: Lanes) -> Lanes:
        """The expression's value at each site. An epilogue also takes the kernel's `results`."""
        loaded = [[each.load(site)[0] for site in sites] for each in self._loaders]
        return self._evaluator(len(sites), lambda i, _: loaded[i], results, is_stored=False)[0]


class BatchPart(NamedTuple):
    """A part that fits one launch. Its lengths are the words `batch`, and its output is `out`."""

    shape: Shape
    arguments: Arguments
    #: The strides of the output and of each expression's first array, by name.
    strides: dict[str, Shape]


def batches(
    target: Target,
    output: Operand,
    core: int,
    inputs: Mapping[str, tuple[Expression, Shape]],
    **more: Operand,
) -> Iterator[BatchPart]:
    """Split a batch into launches. Each input is an expression and its shape, which differs from
    the output's only in the last `core` axes. So do those of `more` outputs."""
    outputs = {"out": output, **more}
    named = [(name, name, Accessor.on(x), x.shape[-core:]) for name, x in outputs.items()]
    uniforms: dict[str, int | Number] = {}
    for name, (expression, shape) in inputs.items():
        named += [(name, f"{name}{i}", x, shape[-core:]) for i, x in enumerate(expression.inputs)]
        uniforms |= expression.uniforms(f"{name}_scalar")
    whole = Space(output.shape, [accessor for _, _, accessor, _ in named])
    whole = whole.collapsed(0, len(output.shape) - core)

    regions, most = [], 1
    for (*_, lengths), accessor in zip(named, whole.accessors, strict=True):
        if not accessor.is_counter:
            core_bytes = span(Region(0, accessor.strides[-core:], accessor.itemsize), lengths)
            regions.append(Region(0, accessor.strides[:-core], core_bytes))
        most = max(most, math.prod(lengths))
    tile = fitting_tile(whole.shape[:-core], regions, target.reach, MOST_ELEMENTS // most)
    for origin, shape in tiles(whole.shape[:-core], tile):
        batch = BatchPart(shape, Arguments(), {})
        batch.arguments.uniforms |= uniforms
        batch.arguments.words("batch", shape)
        accessors = whole.part((*origin, *[0] * core), shape).accessors
        for (owner, name, _, lengths), accessor in zip(named, accessors, strict=True):
            batch.arguments.accessor(name, accessor, (*shape, *lengths))
            if not accessor.is_counter:
                batch.strides.setdefault(owner, accessor.strides)
        yield batch
