"""The kernels that add up the terms of rows, in an order that is the same in every run."""

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.formula import Formula
from ...compiler.ir import Value, u32
from ...core.layout import DType
from ...core.promotion import UINT
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Storer, apply_epilogue, site_at
from ...plans.planner import Signature

#: The most terms of a row. The sums of longer ones are made of pieces.
LONGEST_ROW = 256
#: A stretch has the rows that start within this many terms and rows of its first.
STRETCH = 1792
_MOST_LANES = 32
_WORDS = Pattern(UINT, Access.EACH)


class RowSums(Signature):
    """Term `n` is `data[n] * x[indices[n]]`. Without data it is 1, and without indices `n`."""

    dtype: DType
    x: DType
    data: DType | None
    has_indices: bool
    epilogue: Formula
    extras: tuple[Pattern, ...]
    output: Pattern
    #: The matrix was checked when it was made, and nobody else has its indices.
    checked = False


class _Terms:
    def __init__(self, k: KernelBuilder, signature: RowSums) -> None:
        self._k, self._signature, self.codec = k, signature, k.codec(signature.dtype)
        self._starts = Loader(k, "starts", _WORDS, 1, 1)
        self._x = Loader(k, "x", Pattern(signature.x, Access.EACH), 2, 1)
        self._indices = Loader(k, "indices", _WORDS, 1, 1) if signature.has_indices else None
        data = signature.data
        self._data = None if data is None else Loader(k, "data", Pattern(data, Access.EACH), 1, 1)

    def start(self, row: Value) -> Value:
        return _load(self._starts, row)

    def term(self, n: Value, column: Value) -> Value:
        row = n if self._indices is None else _load(self._indices, n)
        value = self.codec.cast(_load(self._x, row, column))
        return value if self._data is None else self.codec.cast(_load(self._data, n)) * value

    def store(self, row: Value, column: Value, total: Value) -> None:
        k, signature, site = self._k, self._signature, site_at([row, column], row == row)
        extras = Loader.numbered(k, "extra", signature.extras, 2, 1)
        (values,) = apply_epilogue(k, signature.epilogue, extras, site, [total])
        Storer(k, "out", signature.output, 2, 1).store(site, values)


def _load(loader: Loader, *place: Value) -> Value:
    return loader.load(site_at(place, place[0] == place[0]))[0]


class ThreadForEach(RowSums):
    """A thread makes one result. That suits short rows, and the columns of a dense matrix."""

    def build(self, k: KernelBuilder) -> None:
        terms, number = _Terms(k, self), k.workgroup() * self.width + k.local_id[0]
        row, column = coordinates(number, [k.word("columns")])
        with k.when(row < k.word("rows")):
            total = k.register(terms.codec.type)
            with k.loop(terms.start(row), terms.start(row + 1)) as n:
                total.value += terms.term(n, column)
            terms.store(row, column, total.value)


class Streaming(RowSums):
    """A workgroup loads all the terms of a stretch of rows side by side, so its work does not
    depend on their lengths. Then as many threads as it can spare add up each row."""

    def build(self, k: KernelBuilder) -> None:
        terms, thread, zero = _Terms(k, self), k.local_id[0], k.const(0, u32)
        products = k.shared("products", terms.codec.type, STRETCH + LONGEST_ROW)
        sums = k.shared("sums", terms.codec.type, self.width)
        stretches = Loader(k, "stretches", _WORDS, 2, 1)
        both = [k.smaller(k.workgroup() + n, k.word("count")) for n in range(2)]
        first, end, origin, last = (_load(stretches, at, zero + n) for n in range(2) for at in both)
        with k.when(origin < last):
            places = [thread + n for n in range(0, STRETCH + LONGEST_ROW, self.width)]
            loaded = [terms.term(k.smaller(origin + n, last - 1), zero) for n in places]
            for place, value in zip(places, loaded, strict=True):
                products[place] = value
        lanes = k.smaller(self.width / k.binary("max", end - first, 1), _MOST_LANES)
        lanes = k.binary("max", lanes, 1)
        team, lane = coordinates(thread, [lanes])
        with k.loop(first, end, self.width) as base:
            k.barrier()
            row, total = base + team, k.register(terms.codec.type)
            with k.when(row < end):
                stop = terms.start(row + 1) - origin
                with k.loop(terms.start(row) - origin + lane, stop, 4 * lanes) as n:
                    for at in [n + step * lanes for step in range(4)]:  # The loads overlap.
                        total.value += k.select(at < stop, products[k.smaller(at, stop - 1)], 0)
                sums[thread] = total.value
            k.barrier()
            with k.when((row < end) & (lane == 0)):
                with k.loop(1, lanes) as other:
                    total.value += sums[thread + other]
                terms.store(row, zero, total.value)
