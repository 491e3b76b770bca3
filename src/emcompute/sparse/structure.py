"""Where a sparse matrix has its entries, and how the sums over its rows are shared out."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array import Array, dispatch
from ..arrays.functions.creation import arange, asarray, full, zeros
from ..arrays.functions.cumulative import cumulative_sum, diff
from ..arrays.functions.indexing import flatnonzero
from ..arrays.functions.manipulation import concat, stack
from ..arrays.functions.sorting import argsort, searchsorted
from ..arrays.fusion import eval
from ..core.promotion import INT, LONG
from ..errors import ArgumentError, LimitError
from ..gradients.custom import custom_vjp
from ..graph.functions import Function
from ..ops.sparse.kernels import LONGEST_ROW, STRETCH
from ..ops.sparse.products import NAME, SparseParts, sparse_product
from ..runtime.capture import current, living_tapes, tapes

_PRODUCT = Function(NAME, sparse_product)
#: Where no row is longer than this, the threads of neighbouring rows share their loads well enough.
_SHORT_ROW = 12
MOST = (1 << 31) - 1


class _Level(NamedTuple):
    """Rows of at most LONGEST_ROW terms, and if they stream, each stretch's first row and term."""

    starts: Array
    stretches: Array | None


def _level(starts: Array, terms: int, longest: int) -> _Level:
    if longest <= _SHORT_ROW:
        return _Level(starts, None)
    places = starts + arange(len(starts), device=starts.device)
    marks = arange(0, terms + len(starts) + STRETCH - 1, STRETCH, device=starts.device)
    rows = searchsorted(places[:-1], marks).astype(INT)
    return _Level(starts, stack([rows, starts[rows].astype(INT)], 1))


def _levels(starts: Array, terms: int, longest: int) -> list[_Level]:
    """The first sums pieces of rows, and each further one the results of the one before."""
    if longest <= LONGEST_ROW:
        return [_level(starts, terms, longest)]
    counts = -(-diff(starts) // LONGEST_ROW)
    firsts = cumulative_sum(counts, dtype=INT, include_initial=True)
    numbers = arange(count := int(firsts[-1]), dtype=INT, device=starts.device)
    rows = searchsorted(firsts, numbers, "right") - 1
    pieces = concat([starts[rows] + (numbers - firsts[rows]) * LONGEST_ROW, starts[-1:]])
    return [_level(pieces, terms, LONGEST_ROW), *_levels(firsts, count, -(-longest // LONGEST_ROW))]


@contextlib.contextmanager
def _outside_recording() -> Iterator[None]:
    """What follows from a structure alone never changes, so it is worked out once and at once."""
    recorder, current.recorder = current.recorder, None
    try:
        yield
    finally:
        current.recorder = recorder


def _constant(method: Any) -> Any:
    @functools.wraps(method)
    def worked_out(self: "Structure") -> Any:
        with _outside_recording():
            eval(found := method(self))
            return found

    return functools.cached_property(worked_out)


class Structure:
    """The int32 arrays of the CSR format, which have been checked and never change."""

    def __init__(self, shape: tuple[int, int], indices: Array, starts: Array) -> None:
        self.shape, self.indices, self.starts = shape, indices, starts
        self.device, self.count = starts.device, len(indices)
        eval(indices, starts)

    @classmethod
    def checked(cls, shape: Any, indices: Array, starts: Array) -> "Structure":
        """Copies of a caller's arrays. SciPy lets `indices` be longer than the rows need."""
        if not len(starts):
            raise ArgumentError("csr_array: indptr is empty")
        first, count = int(starts[0]), int(starts[-1])
        if first or count > len(indices) or (starts[1:] < starts[:-1]).any():
            raise ArgumentError(
                f"csr_array: indptr must rise from 0 to at most the {len(indices)} entries"
            )
        shape = checked_places(shape, len(starts) - 1, indices := indices[:count])
        if shape[0] != len(starts) - 1:
            raise ArgumentError(f"csr_array: indptr has {len(starts)} items for {shape[0]} rows")
        return cls(shape, indices.astype(INT), starts.astype(INT))

    @classmethod
    def of_sorted(cls, shape: tuple[int, int], rows: Array, indices: Array) -> "Structure":
        starts = searchsorted(rows, arange(shape[0] + 1, dtype=rows.dtype, device=rows.device))
        return cls(shape, indices.astype(INT), starts.astype(INT))

    @_constant
    def rows(self) -> Array:
        """That of each entry."""
        numbers = arange(self.count, dtype=INT, device=self.device)
        return (searchsorted(self.starts, numbers, "right") - 1).astype(INT)

    @_constant
    def _by_columns(self) -> Array:
        return argsort(self.indices).astype(INT)

    @_constant
    def _levels(self) -> list[_Level]:
        longest = int(diff(self.starts).max()) if self.count else 0
        return _levels(self.starts, self.count, longest)

    @functools.cached_property
    def _transposed(self) -> "Structure":
        with _outside_recording():
            order, shape = self._by_columns, (self.shape[1], self.shape[0])
            return Structure.of_sorted(shape, self.indices[order], self.rows[order])

    @functools.cached_property
    def canonical(self) -> tuple["Structure", "Structure"]:
        """What `assembled` gives for its entries."""
        with _outside_recording():
            return assembled(self.shape, self.rows, self.indices)

    def transposed(self, data: Array | None) -> tuple["Structure", Any]:
        return self._transposed, None if data is None else data[self._by_columns]

    def times(self, data: Array | None, x: Array) -> Array:
        """The product with a vector or a matrix. Without data, each entry is 1."""
        if not tapes:
            return self._times(data, x)
        is_data_active = data is not None and carries_gradient(data)

        def backward(saved: Any, g: Array) -> tuple[Any, Any]:
            data, x = saved
            for_data = g[self.rows] * x[self.indices] if is_data_active else None
            if for_data is not None:
                for_data = _like(data, for_data.sum(1) if g.ndim == 2 else for_data)
            structure, values = self.transposed(data)
            return for_data, _like(x, structure.times(values, g))

        product = custom_vjp(self._times)
        product.defvjp(lambda data, x: (self.times(data, x), (data, x)), backward)
        return product(data, x)  # type: ignore[no-any-return]

    def row_sums(self, data: Array) -> Array:
        return self._adder.times(None, data)

    @functools.cached_property
    def _adder(self) -> "Structure":
        with _outside_recording():
            numbers = arange(self.count, dtype=INT, device=self.device)
            return Structure((self.shape[0], self.count), numbers, self.starts)

    def _times(self, data: Array | None, x: Array) -> Array:
        given = [data, self.indices]
        for starts, stretches in self._levels:
            parts = SparseParts(*[each is not None for each in (*given, stretches)])
            operands = [each for each in (x, starts, *given, stretches) if each is not None]
            x, given = dispatch((_PRODUCT, parts), operands), [None, None]
        return x


def carries_gradient(x: Array) -> bool:
    return any(tape.place_of(x._view) for tape in living_tapes())


def _like(x: Array, cotangent: Array) -> Array | None:
    if x.dtype.kind not in "fc":
        return None
    return (cotangent if x.dtype.kind == "c" else cotangent.real).astype(x.dtype, copy=False)


def checked_places(shape: Any, *places: Array | int) -> tuple[int, int]:
    """The shape, by default the smallest, for each entry's row and column. A count may stand for
    the rows."""
    needed = []
    for each in places:
        if isinstance(each, Array) and len(each) and int(each.min()) < 0:
            raise ArgumentError(f"csr_array: an index is negative: {int(each.min())}")
        needed.append(each if isinstance(each, int) else int(each.max()) + 1 if len(each) else 0)
    rows, columns = needed if shape is None else shape
    if max(rows, columns, *[len(x) for x in places if isinstance(x, Array)]) >= MOST:
        raise LimitError(f"csr_array: sides and the count of entries must be under {MOST:,}")
    if needed[0] > rows or needed[1] > columns:
        raise ArgumentError(f"csr_array: the indices need shape {tuple(needed)}, not {shape}")
    return rows, columns


def assembled(shape: tuple[int, int], rows: Array, columns: Array) -> tuple[Structure, Structure]:
    """The sorted structure with an entry for each place that occurs, and that of a matrix of ones
    which adds up the values that were given for each."""
    device, count = rows.device, len(rows)
    if not count:
        nothing = asarray(np.zeros(0, INT), device=device)
        empty = Structure(shape, nothing, zeros(shape[0] + 1, INT, device))
        return empty, Structure((0, 0), nothing, zeros(1, INT, device))
    dtype = INT if shape[0] * shape[1] <= MOST else LONG
    keys = rows.astype(dtype) * shape[1] + columns.astype(dtype)
    keys = keys[order := argsort(keys)]
    firsts = flatnonzero(concat([full(1, True, device=device), keys[1:] != keys[:-1]]))
    starts = concat([firsts, full(1, count, device=device)]).astype(INT)
    chosen = order[firsts]
    adder = Structure((len(firsts), count), order.astype(INT), starts)
    return Structure.of_sorted(shape, rows[chosen].astype(INT), columns[chosen]), adder
