"""The kernel for a few rows times packed weights, and how the tiled kernel reads those for many."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.formula import Formula, Lanes
from ...compiler.codegen.operations import Operation
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import Builder, Value, f32, u32
from ...core.promotion import FLOAT, UINT
from ...plans.access import Access, Pattern
from ...plans.accessors import Expression
from ...plans.loaders import Loader, Storer, apply_epilogue, site_at
from ...plans.planner import Signature
from ..matmul.operands import SharedTiles, Tile
from ..matmul.share import PACK, Part

_WORDS = Pattern(UINT, Access.EACH)
#: How many threads add up the others' sums for one output.
_ADDERS = 4


def _range_of(k: Builder, word: Value, *second: Value) -> tuple[Value, Value]:
    """A group's scale and offset, from the halves of one word or from two whole ones."""
    if second:
        return k.bitcast(word, f32), k.bitcast(second[0], f32)
    return k.bitcast(word << 16, f32), k.bitcast(word & 0xFFFF0000, f32)


AS_FLOAT = Operation("as_float", None, lambda k, word: k.bitcast(word, f32))
SCALE = Operation("scale", None, lambda k, word: _range_of(k, word)[0])
OFFSET = Operation("offset", None, lambda k, word: _range_of(k, word)[1])


class Packing(NamedTuple):
    """The bits of a code, and the words of a group's range."""

    bits: int
    range_words: int

    def range_columns(self, group: Value) -> list[Value]:
        return [group] if self.range_words == 1 else [group * 2, group * 2 + 1]


class RowShare(NamedTuple):
    """The outputs of a workgroup, and the words of each that a thread takes at a time."""

    outputs: int
    words: int


class PackedRowKernel(Signature):
    """A workgroup multiplies one row by the weights of a few outputs, which so share its loads."""

    packing: Packing
    share: RowShare
    epilogue: Formula
    extras: tuple[Pattern, ...]
    output: Pattern
    checked = False

    def build(self, k: KernelBuilder) -> None:
        (count, words), thread, width = self.share, k.local_id[0], self.width
        rows, length = k.word("rows"), k.word("outputs")
        row, first = k.workgroup() % rows, k.workgroup() / rows * count
        sums = [k.register(f32) for _ in range(count)]
        x = Loader(k, "x", Pattern(FLOAT, Access.VECTOR), 2, PACK)
        codes = Loader(k, "codes", Pattern(UINT, Access.VECTOR), 2, words)
        ranges = Loader(k, "ranges", _WORDS, 2, 1)
        outputs = [k.smaller(first + n, length - 1) for n in range(count)]
        exists, bits = first < length, self.packing.bits
        each = words * 32 // bits
        with k.loop(thread, k.word("steps"), width) as step:
            packs = [x.load(site_at([row, step * each + n], exists)) for n in range(0, each, PACK)]
            factors, group = [v for pack in packs for v in pack], step / k.word("steps_in_group")
            level = pairwise(Value.__add__, factors)
            for output, total in zip(outputs, sums, strict=True):
                loaded = codes.load(site_at([output, step * words], exists))
                sites = [site_at([output, n], exists) for n in self.packing.range_columns(group)]
                scale, offset = _range_of(k, *[ranges.load(site)[0] for site in sites])
                product = k.const(0, f32)
                for weight, factor in zip(self._from_one_to_two(k, loaded), factors, strict=True):
                    product = k.fma(weight, factor, product)
                part = k.fma((product - level) * scale, float(1 << bits), offset * level)
                total.value += part

        shared = k.shared("sums", f32, count * (width + 1))
        for n, total in enumerate(sums):
            shared[n * (width + 1) + thread] = total.value
        for threads, apart in ((_ADDERS, width // _ADDERS), (1, 1)):
            k.barrier()
            with k.when(thread < count * threads):
                at = thread / threads * (width + 1) + thread % threads * apart
                steps = range(apart) if threads > 1 else range(0, width, width // _ADDERS)
                shared[at] = result = pairwise(Value.__add__, [shared[at + n] for n in steps])
                if threads == 1:
                    place = k.smaller(first + thread, length - 1)
                    self._store(k, [row, place], first + thread < length, result)

    def _from_one_to_two(self, k: KernelBuilder, words: Lanes) -> list[Value]:
        """Each code as the top of a float's fraction, which is quicker than converting it."""
        bits = self.packing.bits
        top = 23 - bits
        moved = [
            word << (top - at) if at < top else word >> (at - top)
            for word in words
            for at in range(0, 32, bits)
        ]
        return [k.bitcast(x & (((1 << bits) - 1) << top) | 0x3F800000, f32) for x in moved]

    def _store(self, k: KernelBuilder, place: list[Value], is_live: Value, result: Value) -> None:
        site, extras = site_at(place, is_live), Loader.numbered(k, "extra", self.extras, 2, 1)
        (values,) = apply_epilogue(k, self.epilogue, extras, site, [result])
        Storer(k, "out", self.output, 2, 1).store(site, values)


@dataclass(frozen=True)
class PackedWeights:
    """The second side of a tiled product."""

    packing: Packing

    def staging(self, k: KernelBuilder, part: Part, tile: Tile, run: int) -> SharedTiles:
        return _Unpacking(k, part, tile, self.packing)

    def halves(self, *_: object) -> NoReturn:
        raise NotImplementedError


class _Unpacking(SharedTiles):
    """A job is four steps of K for four outputs."""

    def __init__(self, k: KernelBuilder, part: Part, tile: Tile, packing: Packing) -> None:
        super().__init__(k, part, tile, Expression.of_results([FLOAT]).formula)
        self._packing, self._count = packing, self._across * (levels := tile.k // PACK)
        codes, ranges = (Loader(k, name, _WORDS, 2, 1) for name in ("codes", "ranges"))
        self._loaders = [codes, *[ranges] * packing.range_words]
        jobs = [k.local_id[0] + base for base in range(0, self._count, tile.threads)]
        self._jobs = [(job, job % levels * PACK, job / levels) for job in jobs]
        self._held = [[[k.register(u32) for _ in self._loaders] for _ in range(PACK)] for _ in jobs]

    def _level(self, start: Value) -> Value:
        return self._k.smaller(start, self._part.k_length - PACK) + self._k.word("first_k")

    def fetch(self, start: Value) -> None:
        k, part = self._k, self._part
        for (job, level, place), held in zip(self._jobs, self._held, strict=True):
            at = self._level(start + level)
            group = at / k.word("group_size")
            columns = at / (32 // self._packing.bits), *self._packing.range_columns(group)
            for n, registers in enumerate(held):
                row = k.smaller(part.first + place * PACK + n, part.length - 1)
                for register, loader, column in zip(registers, self._loaders, columns, strict=True):
                    (register.value,) = loader.load(site_at([row, column], job < self._count))

    def stash(self, start: Value, stage: Value) -> None:
        k, bits, is_partial = self._k, self._packing.bits, self._count % self._tile.threads
        for (job, level, place), held in zip(self._jobs, self._held, strict=True):
            with k.when(job < self._count) if is_partial else contextlib.nullcontext():
                shift = self._level(start + level) * bits % 32
                rows = [
                    (x.value >> shift, *_range_of(k, *[y.value for y in rest])) for x, *rest in held
                ]
                for step in range(PACK):
                    weights = [
                        k.fma(k.cast((word >> step * bits) & ((1 << bits) - 1), f32), *own)
                        for word, *own in rows
                    ]
                    pack = k.select(start + level < self._part.k_length, k.vector(*weights), 0)
                    self._put(self._slot(stage, level, place) + step * self._across, pack)
