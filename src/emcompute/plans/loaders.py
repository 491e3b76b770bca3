"""The code with which every generated kernel loads from and stores to its accessors."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

from ..compiler.codegen.builder import KernelBuilder, address
from ..compiler.codegen.formula import Evaluator, Formula, Lanes
from ..compiler.codegen.reducers import State
from ..compiler.ir import Memory, Value, i32, u32
from .access import Access, Pattern

T = TypeVar("T")


class Site(NamedTuple):
    """Where a pack is."""

    #: The coordinates of its first element, which may lie before the start of its row.
    first: Sequence[Value]
    #: The coordinates of each element. An element that does not exist has those of one that does.
    lanes: Sequence[Sequence[Value]]
    #: Whether the pack exists, and then whether each element does.
    is_live: Value
    is_inside: Sequence[Value]
    #: For flat patterns: the position of each element in C order.
    flat: Sequence[Value] = ()


def site_at(place: Sequence[Value], is_live: Value) -> Site:
    """The site of one element, whose coordinates are in range even if it is not live."""
    return Site(place, [place], is_live, [is_live])


def site_along(
    k: KernelBuilder, first: Sequence[Value], axis: int, length: Value, pack: int, is_live: Value
) -> Site:
    """The site of the pack that starts at `first` and lies along an axis of `length` elements."""
    places = [first[axis] + lane if lane else first[axis] for lane in range(pack)]
    lanes = [list(first) for _ in places]
    for lane, place in zip(lanes, places, strict=True):
        lane[axis] = k.smaller(place, length - 1)
    return Site(first, lanes, is_live, [place < length for place in places])


def site_in_row(
    k: KernelBuilder,
    row: Sequence[Value],
    number: Value,
    length: Value,
    pack: int,
    is_live: Value,
    output: "Storer",
) -> Site:
    """The site of pack `number` in a row, aligned so that it can be stored to `output`."""
    column = number * pack
    if output.pattern.access is Access.RUN:
        column -= output.lead(row)
    return site_along(k, [*row, column], -1, length, pack, is_live)


def in_packs(lanes: Sequence[T], pack: int) -> list[list[T]]:
    return [list(lanes[at : at + pack]) for at in range(0, len(lanes), pack)]


class Loader:
    def __init__(self, k: KernelBuilder, name: str, pattern: Pattern, rank: int, pack: int) -> None:
        self._k, self._name, self.pattern, self._pack = k, name, pattern, pack
        self.codec = k.codec(pattern.dtype)
        self._start = k.word(f"{name}_start")
        self._strides = [] if pattern.is_flat else k.words(f"{name}_stride", rank)
        #: The words of a pack, and of the vectors that the buffer is made of.
        self._words = pack * self.codec.bits // 32
        is_vector = pattern.access is Access.VECTOR
        self._width = min(self._words, 4) if is_vector else self.codec.words
        self.vectors_per_pack = self._words // self._width
        if pattern.access is not Access.COUNTER:
            self.memory = self._bind()

    @classmethod
    def numbered(
        cls, k: KernelBuilder, name: str, patterns: Sequence[Pattern], rank: int, pack: int
    ) -> list[Self]:
        """One for each pattern, under the names that `Arguments.accessors` binds."""
        return [cls(k, f"{name}{i}", pattern, rank, pack) for i, pattern in enumerate(patterns)]

    def _bind(self) -> Memory:
        return self._k.bind(self._name, self._width)

    def address(self, site: Site, lane: int | None = None) -> Value:
        """The address of the pack, or of one of its lanes, counted in elements."""
        if self.pattern.is_flat:
            return self._start + site.flat[lane or 0]
        return address(self._start, site.first if lane is None else site.lanes[lane], self._strides)

    def _vector_at(self, at: Value) -> Value:
        per_vector = self._width * 32 // self.codec.bits
        return at >> (per_vector.bit_length() - 1) if per_vector > 1 else at

    def _shift_of(self, at: Value) -> Value:
        """The bits before a small element in its word."""
        return (at & (self.codec.per_word - 1)) * self.codec.bits

    def _split(self, vector: Value) -> list[Value]:
        return [vector] if self._width == 1 else list(vector)

    def _joined(self, words: Sequence[Value]) -> Value:
        return words[0] if len(words) == 1 else self._k.vector(*words)

    def _vectors(self, first: Value) -> Lanes:
        return [self.memory[first + n if n else first] for n in range(self.vectors_per_pack)]

    def fetch(self, number: Value) -> Lanes:
        """The vectors of a VECTOR pattern's pack, counting packs from the binding's start."""
        count = self.vectors_per_pack
        return self._vectors(number * count if count > 1 else number)

    def unpack(self, vectors: Lanes) -> Lanes:
        return self.codec.unpack([word for vector in vectors for word in self._split(vector)])

    def fetch_element(self, at: Value) -> Value:
        """The word or words that hold an element, for a pattern that is not a VECTOR."""
        return self.memory[self._vector_at(at)]

    def decode_element(self, fetched: Value, at: Value) -> Value:
        words = self._split(fetched)
        if self.codec.per_word > 1:
            words = [words[0] >> self._shift_of(at)]
        return self.codec.decode(words)

    def load_element(self, at: Value) -> Value:
        return self.decode_element(self.fetch_element(at), at)

    def _load_run(self, at: Value) -> Lanes:
        """Load one more word than the pack has, and shift. `at` may be a little below zero."""
        k, shift = self._k, self._shift_of(at)
        first = k.bitcast(k.bitcast(at, i32) >> (self.codec.per_word.bit_length() - 1), u32)
        last = self.memory.length - 1
        words = [self.memory[k.smaller(first + n, last)] for n in range(self._words + 1)]
        pairs = itertools.pairwise(words)
        return self.codec.unpack([(a >> shift) | ((b << 1) << (31 - shift)) for a, b in pairs])

    def load(self, site: Site, rows: Lanes | None = None) -> Lanes:
        """Load a pack. For a gather, `rows` has the row that each of its elements comes from."""

        def at(lane: int | None) -> Value:
            own = self.address(site, lane)
            if rows is None:
                return own
            return own + rows[lane or 0] * self._k.word(f"{self._name}_step")

        access = self.pattern.access
        if access is Access.VECTOR:
            return self.unpack(self._vectors(self._vector_at(at(None))))
        if access is Access.RUN and self.codec.per_word > 1:
            return self._load_run(at(None))
        if access is Access.SAME:
            return [self.load_element(at(0))] * self._pack
        if access is Access.COUNTER:
            return [self._k.bitcast(at(lane), self.codec.type) for lane in range(self._pack)]
        return [self.load_element(at(lane)) for lane in range(self._pack)]


class Storer(Loader):
    """It can load too, for an input that is also the output."""

    def _bind(self) -> Memory:
        # Neighbouring threads, or neighbouring elements that must be left alone, share a word.
        self._shares_words = self.codec.per_word > 1 and self.pattern.access is not Access.VECTOR
        return self._k.bind(self._name, self._width, writable=True, shared=self._shares_words)

    def lead(self, row: Sequence[Value]) -> Value:
        """For a RUN: by how many elements the first pack of a row starts before the row."""
        return address(self._start, row, self._strides[:-1]) & (self._pack - 1)

    def store(self, site: Site, values: Lanes, shift: Value | None = None) -> None:
        """Store a pack at its site, or `shift` elements further on."""

        def at(lane: int | None) -> Value:
            return self.address(site, lane) if shift is None else self.address(site, lane) + shift

        k = self._k
        with k.when(site.is_live):
            if self.pattern.access is Access.VECTOR:
                first, words = self._vector_at(at(None)), self.codec.pack(values)
                for n, vector in enumerate(in_packs(words, self._width)):
                    self.memory[first + n if n else first] = self._joined(vector)
            elif self.pattern.access is Access.RUN and self._shares_words:
                self._store_run(at(None), values, site.is_inside)
            elif self._pack == 1:
                self._store_element(at(0), *values)
            else:
                for lane, value in enumerate(values):
                    with k.when(site.is_inside[lane]):
                        self._store_element(at(lane), value)

    def _store_element(self, at: Value, value: Value) -> None:
        words, index = self.codec.encode(value), self._vector_at(at)
        if not self._shares_words:
            self.memory[index] = self._joined(words)
            return
        shift, ones = self._shift_of(at), self._k.const((1 << self.codec.bits) - 1, u32)
        self._merge(index, words[0] << shift, ones << shift)

    def _store_run(self, at: Value, values: Lanes, is_inside: Sequence[Value]) -> None:
        k, per_word, bits = self._k, self.codec.per_word, self.codec.bits
        first, words = self._vector_at(at), self.codec.pack(values)
        with k.when(is_inside[0] & is_inside[-1]):
            for n, word in enumerate(words):
                self.memory[first + n] = word
        with k.otherwise():
            ones = [k.const(((1 << bits) - 1) << shift, u32) for shift in range(0, 32, bits)]
            for n, word in enumerate(words):
                pairs = zip(is_inside[n * per_word :], ones, strict=False)
                mask = functools.reduce(operator.or_, [k.select(*pair, 0) for pair in pairs])
                with k.when(mask != 0):
                    self._merge(first + n, word & mask, mask)

    def _merge(self, index: Value, bits: Value, mask: Value) -> None:
        """Replace the bits under `mask`. Neither atomic returns the old word, so nothing waits."""
        self._k.atomic("and", self.memory, index, ~mask)
        self._k.atomic("or", self.memory, index, bits)


def load_states(
    k: KernelBuilder, formula: Formula, inputs: Sequence[Loader], sites: Sequence[Site], pack: int
) -> list[list[State]]:
    """For each site, the formula's results at each lane. The loads come first, so they overlap."""
    loaded = [[x for site in sites for x in each.load(site)] for each in inputs]
    results = Evaluator(k, formula)(len(sites) * pack, lambda i, _: loaded[i], is_stored=False)
    return in_packs(list(zip(*results, strict=True)), pack)


def apply_epilogue(
    k: KernelBuilder, epilogue: Formula, extras: Sequence[Loader], site: Site, *results: Lanes
) -> list[Lanes]:
    """What to store for a kernel's `results` at a site. `extras` are the epilogue's inputs."""
    evaluator = Evaluator(k, epilogue, "last")
    return evaluator(len(results[0]), lambda i, _: extras[i].load(site), results)
