"""The direct kernel of pooling, and of convolutions that are too thin for a matmul's tiles."""

import functools
import itertools
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, address, coordinates
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.codegen.reducers import Reducer
from ...compiler.ir import Register, Value
from ...core.layout import DType
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Storer, apply_epilogue, site_in_row
from ...plans.planner import Signature
from .sliding import CHANNEL, COLUMN, GROUP, IMAGE, OUTPUT, ROW, TAP_COLUMN, TAP_ROW


class StencilInput(NamedTuple):
    dtype: DType
    #: Turns an element in memory into a term or a factor.
    loader: Formula


class Slide(NamedTuple):
    """Along the rows or the columns: a thread's results, and the taps that are unrolled."""

    results: int
    taps: int
    stride: int
    dilation: int

    def offset(self, result: int, tap: int) -> int:
        return (result * self.stride + tap * self.dilation) % (1 << 32)


class StencilKernel(Signature):
    reducer: Reducer
    image: StencilInput
    weights: StencilInput | None
    #: A thread's channels of the result.
    outputs: int
    slides: tuple[Slide, Slide]
    epilogue: Formula
    extras: tuple[Pattern, ...]
    output: Pattern
    checked = False

    def build(self, k: KernelBuilder) -> None:
        _StencilWriter(k, self).build()


class _StencilWriter:
    def __init__(self, k: KernelBuilder, signature: StencilKernel) -> None:
        self._k, self._s, (down, across) = k, signature, signature.slides
        self._output = Storer(k, "out", signature.output, CHANNEL, across.results)
        self._lengths = k.words("length", TAP_COLUMN + 1)
        self._image = Loader(k, "image", Pattern(signature.image.dtype, Access.EACH), 5, 1)
        if signature.weights:
            pattern = Pattern(signature.weights.dtype, Access.EACH)
            self._weights = Loader(k, "weights", pattern, len(self._lengths), 1)

        # Threads go through the result in the order of its memory, in which images come first.
        number, counts = k.workgroup() * k.width + k.local_id[0], k.words("count", CHANNEL)
        is_live = number < k.word("threads")
        image, group, block, row, column = coordinates(
            k.smaller(number, k.word("threads") - 1),
            [counts[axis] for axis in (GROUP, OUTPUT, ROW, COLUMN)],
        )
        self._sites = {}
        for output, step in itertools.product(range(signature.outputs), range(down.results)):
            own = {OUTPUT: block * signature.outputs + output, ROW: row * down.results + step}
            has_output = is_live & (own[OUTPUT] < self._lengths[OUTPUT])
            exists = has_output & (own[ROW] < self._lengths[ROW])
            channel, y = (k.smaller(at, self._lengths[axis] - 1) for axis, at in own.items())
            outer, length = [group, channel, image, y], self._lengths[COLUMN]
            site = site_in_row(k, outer, column, length, across.results, exists, self._output)
            self._sites[output, step] = site
        (empty,) = signature.reducer.empty([k.codec(signature.image.loader.results[0])])
        self._totals = {
            key: [k.register(empty.type, empty) for _ in range(across.results)]
            for key in self._sites
        }

    def build(self) -> None:
        k, s, (down, across) = self._k, self._s, self._s.slides
        with (
            k.loop(0, self._lengths[CHANNEL]) as channel,
            k.loop(0, self._lengths[TAP_ROW], down.taps) as row,
            k.loop(0, self._lengths[TAP_COLUMN], across.taps) as column,
        ):
            self._reduce_taps(channel, row, column)
        extras = Loader.numbered(k, "extra", s.extras, CHANNEL, across.results)
        for key, site in self._sites.items():
            totals = [total.value for total in self._totals[key]]
            (values,) = apply_epilogue(k, s.epilogue, extras, site, totals)
            self._output.store(site, values)

    def _reduce_taps(self, channel: Value, *taps: Value) -> None:
        """Neighbouring windows overlap, so each element is loaded once for all that hold it."""
        k, s, (down, across) = self._k, self._s, self._s.slides
        first = self._sites[0, 0].first
        *outer, row_step, column_step = k.words("image_stride", 5)
        plane = address(k.word("image_start"), [first[GROUP], first[IMAGE], channel], outer)
        padding = k.scalar("padding", s.image.dtype, True)
        corner = [
            k.word(f"image_first{axis}")
            + first[ROW + axis] * slide.offset(1, 0)
            + taps[axis] * slide.offset(0, 1)
            for axis, slide in enumerate(s.slides)
        ]

        @functools.cache
        def along(axis: int, offset: int) -> tuple[Value, Value]:
            at, length = corner[axis] + offset, k.word(f"image_length{axis}")
            return at < length, k.smaller(at, length - 1) * (row_step, column_step)[axis]

        @functools.cache
        def term(*offsets: int) -> Value:
            (has_row, row), (has_column, column) = map(along, (0, 1), offsets)
            element = self._image.load_element(plane + row + column)
            return self._loaded(s.image, k.select(has_row & has_column, element, padding))

        for output, i, j in itertools.product(*map(range, (s.outputs, down.taps, across.taps))):
            weight = self._weight(output, [channel, taps[0] + i, taps[1] + j])
            for step in range(down.results):
                for lane, total in enumerate(self._totals[output, step]):
                    self._add(total, term(down.offset(step, i), across.offset(lane, j)), weight)

    def _loaded(self, operand: StencilInput, element: Value) -> Value:
        return Evaluator(self._k, operand.loader)(1, lambda *_: [element], is_stored=False)[0][0]

    def _weight(self, output: int, tap: list[Value]) -> Value | None:
        if not self._s.weights:
            return None
        k, steps = self._k, self._k.words("weights_stride", len(self._lengths))
        places = [*self._sites[output, 0].first[:IMAGE], *tap]
        at = address(k.word("weights_start"), places, [*steps[:IMAGE], *steps[CHANNEL:]])
        return self._loaded(self._s.weights, self._weights.load_element(at))

    def _add(self, total: Register, term: Value, weight: Value | None) -> None:
        if weight is None:
            (total.value,) = self._s.reducer.combine(self._k, [total.value], [term])
        else:
            total.value = self._k.fma(term, weight, total.value)
