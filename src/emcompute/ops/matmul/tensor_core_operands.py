"""How the tensor-core kernel loads a tile of float16, which it never has to transpose."""

from ...compiler.codegen.builder import KernelBuilder, address
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.ir import Value, u32, vec
from ...core.promotion import HALF
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader
from .share import Part

#: The elements of a pack, which is one vector of words.
HALVES = 8
WORDS = vec(u32, 4)


def row_step(halves: int) -> int:
    """The packs from one row to the next. An odd count spreads the rows over all banks."""
    return halves // HALVES | 1


class Halves:
    """A tile of float16 as lines of packs. If `is_deep`, packs lie along K and a line is a row or
    a column of the operand. Otherwise a line is one step of K."""

    def __init__(self, k: KernelBuilder, part: Part, extent: int, k_length: int, is_deep: bool):
        self._k, self._part, self.is_deep = k, part, is_deep
        lines, length = (extent, k_length) if is_deep else (k_length, extent)
        self.step, packs = row_step(length), length // HALVES
        #: A thread has the same pack of several lines. Spare threads load the last line again.
        self._pack, first = k.local_id[0] % packs, k.local_id[0] / packs
        self._lines = [first + n for n in range(0, lines, k.width // packs)]
        if lines % (k.width // packs):
            self._lines[-1] = k.smaller(self._lines[-1], lines - 1)
        self._held = [k.register(WORDS) for _ in self._lines]

    def fetch(self, start: Value) -> None:
        """Begin to load the tile that starts at some K."""
        raise NotImplementedError

    def packs(self, start: Value) -> list[tuple[Value, Value]]:
        """What was fetched: each pack's place in the tile, and its words."""
        pairs = zip(self._lines, self._held, strict=True)
        return [(x * self.step + self._pack, self._ready(start, x, y.value)) for x, y in pairs]

    def _ready(self, start: Value, line: Value, words: Value) -> Value:
        return words


class PackedHalves(Halves):
    def __init__(
        self,
        k: KernelBuilder,
        part: Part,
        extent: int,
        k_length: int,
        loader: Formula,
        is_deep: bool,
    ) -> None:
        super().__init__(k, part, extent, k_length, is_deep)
        name, rank, self._formula = part.name, len(part.batch) + 2, loader
        self._loader = Loader(k, name, Pattern(HALF, Access.VECTOR), rank, HALVES)
        # From here on, addresses count packs. Rows past the end repeat the last.
        *steps, along_side, along_k = k.words(f"{name}_stride", rank)
        origin, last = address(k.word(f"{name}_start"), part.batch, steps) >> 3, part.length - 1
        self._stride = (along_side if is_deep else along_k) >> 3
        self._firsts = [
            origin + k.smaller(part.first + line, last) * self._stride
            if is_deep
            else origin + k.smaller((part.first >> 3) + self._pack, last >> 3)
            for line in self._lines
        ]

    def _level(self, start: Value, line: Value) -> Value:
        return start + (self._pack * HALVES if self.is_deep else line)

    def fetch(self, start: Value) -> None:
        for line, first, held in zip(self._lines, self._firsts, self._held, strict=True):
            at = self._level(start, line)
            at = self._k.smaller(at, self._part.k_length - 1) if self._part.is_ragged else at
            offset = at >> 3 if self.is_deep else at * self._stride
            (held.value,) = self._loader.fetch(first + offset)

    def _ready(self, start: Value, line: Value, words: Value) -> Value:
        k, part, at = self._k, self._part, self._level(start, line)
        if len(self._formula.steps) > 2:  # More than the widening, which is left to the product.
            elements = self._loader.unpack([words])
            evaluator = Evaluator(k, self._formula, f"{part.name}_scalar")
            words = k.vector(*self._loader.codec.pack(evaluator(HALVES, lambda *_: elements)[0]))
        if not part.is_ragged:
            return words
        if not self.is_deep:
            return k.select(at < part.k_length, words, 0)
        masks = []
        for n in range(0, HALVES, 2):  # Each word holds two elements.
            has_both, has_first = at + (n + 1) < part.k_length, at + n < part.k_length
            masks.append(k.select(has_both, 0xFFFFFFFF, k.cast(has_first, u32) * 0xFFFF))
        return words & k.vector(*masks)
