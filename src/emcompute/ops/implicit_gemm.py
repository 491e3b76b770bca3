"""Convolution as a matrix product of the filters with windows that are never unrolled in memory.

A column of `b` is one window, and K goes over its channels, rows and columns.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..codegen.builder import KernelBuilder, coordinates
from ..codegen.formula import Formula
from ..ir import Value, u32
from ..memory.geometry import Region, Shape, c_strides, reshaped_strides
from ..memory.layout import DType
from ..wgsl.types import round_up
from .access import Access, Arguments, Port
from .copying import copy_windows
from .loaders import Loader
from .matmul import Product
from .matmul_operands import PACK, Part, Side, Staging
from .matmul_tiles import FOR_WINDOWS
from .sliding import CHANNEL, IMAGE, ROW, TAP_ROW, Axis, bind_image, moved
from .windows import Space, Window

#: A column has one word, with a bit for each row and each column of its window that lies in the
#: padding. The top bit is always set, and stands for what lies past the end of K.
MOST_MASKED_TAPS = 31
_PAST_THE_END = 1 << MOST_MASKED_TAPS


@dataclass(frozen=True)
class ImplicitProduct(Product):
    """Its spaces are a stencil's, and `b` is an `image_window`."""

    axes: Sequence[Axis]

    ranks, candidates = (3, 3), FOR_WINDOWS

    def _at(self, origin: Shape) -> Self:
        return replace(self, axes=moved(self.axes, origin))

    def _copies(self, space: Space) -> list[Region]:
        shape, itemsize = space.shape, space.windows[-2].itemsize
        lengths = (*shape[:IMAGE], *shape[CHANNEL:-1], round_up(shape[-1], PACK))
        strides = c_strides(lengths, itemsize)
        return [Region(0, (*strides[:IMAGE], 0, 0, 0, *strides[IMAGE:]), PACK * itemsize)]

    def _sides(self, space: Space, shape: Shape, arguments: Arguments) -> tuple[Side, Side]:
        filters, image = space.windows[-2:]
        is_padded = bind_image(arguments, "b", image, space.shape, self.axes)
        arguments.words("b_windows", space.shape[ROW:CHANNEL])
        arguments.words("b_slide", [axis.stride for axis in self.axes])
        arguments.words("b_dilation", [axis.dilation for axis in self.axes])
        windows = Unrolled(image.dtype, self.loaders[1].formula, space.shape[TAP_ROW:], is_padded)
        return self._packed(0, self._as_matrix(filters, space.shape), shape, arguments), windows

    def _as_matrix(self, filters: Window, shape: Shape) -> Window:
        """Over (groups, outputs, n, K)."""
        taps = Region(0, filters.strides[CHANNEL:], filters.itemsize)
        merged = reshaped_strides(shape[CHANNEL:], taps, (math.prod(shape[CHANNEL:]),))
        if merged is not None:
            return filters._replace(strides=(*filters.strides[:IMAGE], 0, *merged))
        own = (*shape[:IMAGE], 1, 1, 1, *shape[CHANNEL:])
        dense = Window.on(self.plan.new(own, filters.dtype))
        copy_windows(self.plan, Space(own, [dense, filters]))
        return self._as_matrix(dense, shape)


@dataclass(frozen=True)
class Unrolled:
    """The windows of images, as the columns of a matrix."""

    dtype: DType
    #: A cast, which keeps the padding's zeros.
    loader: Formula
    #: The rows and columns of a window.
    size: Shape
    is_padded: bool

    def staging(self, k: KernelBuilder, part: Part) -> Staging:
        return _UnrolledStaging(k, part, self)


class _UnrolledStaging(Staging):
    """A thread loads four columns at a few K, an element at a time. The four are far apart, so that
    neighbouring threads load neighbouring pixels."""

    def __init__(self, k: KernelBuilder, part: Part, side: Unrolled) -> None:
        super().__init__(k, part, side.loader)
        self._side, tile, thread = side, part.tile, k.local_id[0]
        self._loader = Loader(k, "b", Port(side.dtype, Access.EACH), 5, 1)
        self._place, first_level = thread % self._across, thread / self._across
        self._levels = [first_level + n for n in range(0, tile.k, tile.threads // self._across)]
        threads = self._across // self._packs
        owner, pack = self._place % threads, self._place / threads
        self._columns = [
            self._window(self._column(owner, pack + lane * self._packs)) for lane in range(PACK)
        ]
        #: For each load: what it gave, and the address, which tells a small element's bits.
        kinds = self._loader.memory.type, u32
        self._held = [[[*map(k.register, kinds)] for _ in range(PACK)] for _ in self._levels]

    def _column(self, thread: Value, value: Value) -> Value:
        """That of one of the values which a thread multiplies."""
        run, threads = self._part.run, self._across // self._packs
        return self._part.first + (value / run * threads + thread) * run + value % run

    def positions(self, thread: Value) -> list[tuple[int, int, Value]]:
        return [
            (n % self._packs, n // self._packs, self._column(thread, self._k.const(n, u32)))
            for n in range(self._packs * PACK)
        ]

    def _window(self, column: Value) -> tuple[Value, Value]:
        """Where a window starts, and which of its rows and columns are padding."""
        k, (group,) = self._k, self._part.batch
        column = k.smaller(column, self._part.length - 1)
        image, *places = coordinates(column, k.words("b_windows", 2))
        group_step, image_step, _, *steps = k.words("b_stride", 5)
        start = k.word("b_start") + group * group_step + image * image_step
        bits = [k.const(_PAST_THE_END, u32)]
        for axis, (place, step, size) in enumerate(
            zip(places, steps, self._side.size, strict=True)
        ):
            first = k.word(f"b_first{axis}") + place * k.word(f"b_slide{axis}")
            start += first * step
            for tap in range(size * self._side.is_padded):
                is_outside = first + k.word(f"b_dilation{axis}") * tap >= k.word(f"b_length{axis}")
                bits.append(k.cast(is_outside, u32) << (len(bits) - 1))
        return start, functools.reduce(operator.or_, bits)

    def _tap(self, at: Value) -> tuple[Value, Value]:
        """For some K: how far it is from the start of a window, and the bits that rule it out."""
        k, (rows, columns), one = self._k, self._side.size, self._k.const(1, u32)
        channel, row, column = coordinates(at, [k.const(rows, u32), k.const(columns, u32)])
        *_, channel_step, down, across = k.words("b_stride", 5)
        offset = channel * channel_step + row * (down * k.word("b_dilation0"))
        offset += column * (across * k.word("b_dilation1"))
        bits = (one << row) | (one << (column + rows)) if self._side.is_padded else k.const(0, u32)
        if self._part.is_ragged:
            bits = k.select(at < self._part.k_length, bits, _PAST_THE_END)
        return offset, bits

    def fetch(self, start: Value) -> None:
        k, kind = self._k, self._loader.memory.type
        for level, held in zip(self._levels, self._held, strict=True):
            offset, bits = self._tap(start + level)
            for (first, padding), (words, address) in zip(self._columns, held, strict=True):
                words.value, address.value = k.const(0, kind), first + offset
                with k.when((padding & bits) == 0):
                    words.value = self._loader.fetch_element(address.value)

    def stash(self, start: Value, stage: Value) -> None:
        for level, held in zip(self._levels, self._held, strict=True):
            values = [self._loader.decode_element(words.value, at.value) for words, at in held]
            pack = self._k.vector(*self._factors(values))
            self._shared[self._slot(stage, level, self._place)] = pack
