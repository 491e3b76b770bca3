"""How the matmul kernels load the windows of images as the columns of a matrix."""

import functools
import operator
from dataclasses import dataclass

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.formula import Formula
from ...compiler.ir import Value, u32
from ...core.geometry import Shape
from ...core.layout import DType
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader
from ..matmul.operands import SharedTiles, Tile
from ..matmul.share import PACK, Part
from ..matmul.tensor_core_operands import HALVES, WORDS, Halves

#: A column has one word, with a bit for each row and each column of its window that lies in the
#: padding. The top bit is always set, and stands for what lies past the end of K.
MOST_MASKED_TAPS = 31
_PAST_THE_END = 1 << MOST_MASKED_TAPS


@dataclass(frozen=True)
class Unrolled:
    dtype: DType
    #: A cast, which keeps the padding's zeros.
    loader: Formula
    #: The rows and columns of a window.
    size: Shape
    is_padded: bool

    def staging(self, k: KernelBuilder, part: Part, tile: Tile, run: int) -> SharedTiles:
        return _UnrolledStaging(k, part, tile, run, self)

    def halves(self, k: KernelBuilder, part: Part, extent: int, k_length: int) -> Halves:
        return _UnrolledHalves(k, part, extent, k_length, self)

    def window(self, k: KernelBuilder, part: Part, column: Value) -> tuple[Value, Value]:
        """Where a window starts, and which of its rows and columns are padding."""
        image, *places = coordinates(k.smaller(column, part.length - 1), k.words("b_windows", 2))
        group_step, image_step, _, *steps = k.words("b_stride", 5)
        start = k.word("b_start") + part.batch[0] * group_step + image * image_step
        bits = [k.const(_PAST_THE_END, u32)]
        for axis, (place, step, size) in enumerate(zip(places, steps, self.size, strict=True)):
            first = k.word(f"b_first{axis}") + place * k.word(f"b_slide{axis}")
            start += first * step
            for tap in range(size * self.is_padded):
                is_outside = first + k.word(f"b_dilation{axis}") * tap >= k.word(f"b_length{axis}")
                bits.append(k.cast(is_outside, u32) << (len(bits) - 1))
        return start, functools.reduce(operator.or_, bits)

    def tap(
        self, k: KernelBuilder, part: Part, at: Value, channel: Value, row: Value, column: Value
    ) -> tuple[Value, Value]:
        """The offset of step `at` of K in a window, and the padding bits that would mask it."""
        *_, channel_step, down, across = k.words("b_stride", 5)
        offset = channel * channel_step + row * (down * k.word("b_dilation0"))
        offset += column * (across * k.word("b_dilation1"))
        one, bits = k.const(1, u32), k.const(0, u32)
        if self.is_padded:
            bits = (one << row) | (one << (column + self.size[0]))
        return offset, k.select(at < part.k_length, bits, _PAST_THE_END) if part.is_ragged else bits


class _UnrolledStaging(SharedTiles):
    """A thread loads four columns at a few K, an element at a time. The four are far apart, so that
    neighbouring threads load neighbouring pixels."""

    def __init__(self, k: KernelBuilder, part: Part, tile: Tile, run: int, side: Unrolled) -> None:
        super().__init__(k, part, tile, side.loader)
        self._side, self._run, thread = side, run, k.local_id[0]
        self._loader = Loader(k, "b", Pattern(side.dtype, Access.EACH), 5, 1)
        self._place, first_level = thread % self._across, thread / self._across
        self._levels = [first_level + n for n in range(0, tile.k, tile.threads // self._across)]
        threads = self._across // self._packs
        owner, pack = self._place % threads, self._place / threads
        self._columns = [
            side.window(k, part, self._column(owner, pack + lane * self._packs))
            for lane in range(PACK)
        ]
        #: For each load: what it gave, and the address, which tells a small element's bits.
        kinds = self._loader.memory.type, u32
        self._held = [[[*map(k.register, kinds)] for _ in range(PACK)] for _ in self._levels]

    def _column(self, thread: Value, value: Value) -> Value:
        """The column of one of the values that a thread multiplies."""
        run, threads = self._run, self._across // self._packs
        return self._part.first + (value / run * threads + thread) * run + value % run

    def positions(self, thread: Value) -> list[tuple[int, int, Value]]:
        return [
            (n % self._packs, n // self._packs, self._column(thread, self._k.const(n, u32)))
            for n in range(self._packs * PACK)
        ]

    def fetch(self, start: Value) -> None:
        k, kind = self._k, self._loader.memory.type
        for level, held in zip(self._levels, self._held, strict=True):
            at, size = start + level, [k.const(length, u32) for length in self._side.size]
            offset, bits = self._side.tap(k, self._part, at, *coordinates(at, size))
            for (first, padding), (words, address) in zip(self._columns, held, strict=True):
                words.value, address.value = k.const(0, kind), first + offset
                with k.when((padding & bits) == 0):
                    words.value = self._loader.fetch_element(address.value)

    def stash(self, start: Value, stage: Value) -> None:
        for level, held in zip(self._levels, self._held, strict=True):
            values = [self._loader.decode_element(words.value, at.value) for words, at in held]
            pack = self._k.vector(*self._factors(values))
            self._put(self._slot(stage, level, self._place), pack)


class _UnrolledHalves(Halves):
    """The channels come last, so a pack holds some of the channels of one pixel."""

    def __init__(self, k: KernelBuilder, part: Part, extent: int, k_length: int, side: Unrolled):
        super().__init__(k, part, extent, k_length, is_deep=True)
        self._side = side
        self._loader = Loader(k, "b", Pattern(side.dtype, Access.VECTOR), 5, HALVES)
        self._columns = [side.window(k, part, part.first + line) for line in self._lines]

    def fetch(self, start: Value) -> None:
        k, at = self._k, start + self._pack * HALVES
        *tap, channel = coordinates(at, [k.const(self._side.size[1], u32), k.word("b_channels")])
        offset, bits = self._side.tap(k, self._part, at, channel, *tap)
        for (first, padding), held in zip(self._columns, self._held, strict=True):
            held.value = k.const(0, WORDS)
            with k.when((padding & bits) == 0):
                (held.value,) = self._loader.fetch((first + offset) >> 3)
