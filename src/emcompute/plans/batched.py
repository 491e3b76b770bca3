"""What the kernels share that work on whole rows or matrices, for each point of a batch."""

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
from .splitter import MOST_ELEMENTS, fitting_tile, tiles
from .target import Target


class BatchInput(NamedTuple):
    """All that a kernel's text knows of an expression that it reads an element at a time."""

    formula: Formula
    patterns: tuple[Pattern, ...]

    @classmethod
    def of(cls, expression: Expression) -> "BatchInput":
        return cls(expression.formula, tuple(map(single_pattern, expression.inputs)))


class BatchReader:
    def __init__(self, k: KernelBuilder, name: str, given: BatchInput, rank: int) -> None:
        self._evaluator = Evaluator(k, given.formula, f"{name}_scalar")
        self._loaders = [
            Loader(k, f"{name}{index}", pattern, rank, 1)
            for index, pattern in enumerate(given.patterns)
        ]

    def __call__(self, sites: Sequence[Site], *results: Lanes) -> Lanes:
        """An epilogue takes its results too."""
        loaded = [[each.load(site)[0] for site in sites] for each in self._loaders]
        return self._evaluator(len(sites), lambda i, _: loaded[i], results, is_stored=False)[0]


class BatchPart(NamedTuple):
    """A part that fits one launch. Its lengths are the words `batch`, and its output is `out`."""

    shape: Shape
    arguments: Arguments
    #: By name: those of the output, and of each expression's first array.
    strides: dict[str, Shape]


def batches(
    target: Target, output: Operand, core: int, inputs: Mapping[str, tuple[Expression, Shape]]
) -> Iterator[BatchPart]:
    """Each expression comes with its shape. Only its last `core` axes differ from the output's."""
    named = [("out", "out", Accessor.on(output), output.shape[-core:])]
    uniforms: dict[str, int | Number] = {}
    for name, (expression, shape) in inputs.items():
        named += [(name, f"{name}{i}", w, shape[-core:]) for i, w in enumerate(expression.inputs)]
        uniforms |= expression.uniforms(f"{name}_scalar")
    whole = Space(output.shape, [window for _, _, window, _ in named])
    whole = whole.collapsed(0, len(output.shape) - core)

    regions, most = [], 1
    for (*_, lengths), window in zip(named, whole.windows, strict=True):
        low, high = Region(0, window.strides[-core:], window.itemsize).bounds(lengths)
        regions += [] if window.is_counter else [Region(0, window.strides[:-core], high - low)]
        most = max(most, math.prod(lengths))
    tile = fitting_tile(whole.shape[:-core], regions, target.reach, MOST_ELEMENTS // most)
    for origin, shape in tiles(whole.shape[:-core], tile):
        batch = BatchPart(shape, Arguments(), {})
        batch.arguments.uniforms |= uniforms
        batch.arguments.words("batch", shape)
        windows = whole.part((*origin, *[0] * core), shape).windows
        for (owner, name, _, lengths), window in zip(named, windows, strict=True):
            batch.arguments.window(name, window, (*shape, *lengths))
            if not window.is_counter:
                batch.strides.setdefault(owner, window.strides)
        yield batch
