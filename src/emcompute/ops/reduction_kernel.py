"""The kernel of one pass of a reduction."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..ir import Value, i32, u32
from ..runtime.view import DType
from .bits import bits_of, is_nan
from .elements import PACK
from .formula import Evaluator, Formula
from .functions import absolute, exponential, maximum
from .graph import INT
from .launching import Workbench, address, coordinates
from .table import OPERATIONS

T = TypeVar("T")

#: Folds pairs (m, s), which stand for s * exp(m), keeping the largest m.
LOG_SUM = "log_sum"

#: The loads that a thread has under way at once.
UNROLL = 4


def pairwise(combine: Callable[[T, T], T], items: Sequence[T]) -> T:
    """Fold as a balanced tree, which keeps both rounding errors and chains of waiting short."""
    middle = len(items) // 2
    if not middle:
        return items[0]
    return combine(pairwise(combine, items[:middle]), pairwise(combine, items[middle:]))


def is_search(combine: str) -> bool:
    """Whether the reduction looks for a position, and so carries an index beside each value."""
    return combine in ("greater", "less")


def state_dtypes(combine: str, formula: Formula) -> list[DType]:
    """What a partial result is made of."""
    return [formula.results[0], INT] if is_search(combine) else formula.results


class Signature(NamedTuple):
    combine: str
    formula: Formula
    #: How many axes are kept and how many reduced, each at least one.
    ranks: tuple[int, int]
    #: Whether packs, and neighbouring threads, lie along the last kept axis or the last reduced.
    across: bool
    reads: tuple[str, ...]
    #: Whether a search numbers the elements itself, and not from a second output of the formula.
    counts: bool


class ReductionKernel:
    """A row is one result, or with `across` a pack of them; its depth counts its loads."""

    def __init__(self, bench: Workbench, signature: Signature, width: int) -> None:
        self._bench, self._signature, self._width = bench, signature, width
        self._k, self._elements = bench.k, bench.elements
        formula = signature.formula
        self._dtypes = state_dtypes(signature.combine, formula)
        self._outputs = [
            bench.buffer(f"out{i}", d, False, True) for i, d in enumerate(self._dtypes)
        ]
        self._inputs = [
            bench.buffer(f"in{i}", dtype, signature.reads[i] == "vector")
            for i, dtype in enumerate(formula.inputs)
        ]
        names = ("rows", "depth", "lane_bits", "laps", "parts", "packs", "row_step", "part_step")
        self._p = {name: bench.word(name) for name in names}
        self._kept = bench.words("kept", signature.ranks[0])
        self._reduced = bench.words("reduced", signature.ranks[1])
        self._strides = [
            bench.words(f"in{index}_stride", sum(signature.ranks))
            for index in range(len(self._inputs) + signature.counts)
        ]
        self._first_index = bench.word("first_index") if signature.counts else None
        self._evaluator = Evaluator(self._elements, formula)

    def build(self) -> None:
        k, p, across = self._k, self._p, self._signature.across
        thread, group = k.local_id[0], self._bench.workgroup()
        lanes = k.const(1, u32) << p["lane_bits"]
        row_bits = self._width.bit_length() - 1 - p["lane_bits"]
        if across:
            blocks = (p["rows"] - 1 >> row_bits) + 1
            block, part = group % blocks, group / blocks
            lane, slot = thread >> row_bits, thread & (k.const(1, u32) << row_bits) - 1
        else:
            block, part = group / p["parts"], group % p["parts"]
            lane, slot = thread & lanes - 1, thread >> p["lane_bits"]
        row = (block << row_bits) + slot
        lengths = [*self._kept[:-1], p["packs"] if across else self._kept[-1]][1:]
        place = coordinates(k.binary("min", row, p["rows"] - 1), lengths)

        totals = [
            [k.register(v.type, v) for v in self._identity()] for _ in range(PACK if across else 1)
        ]
        with k.loop(0, p["laps"]) as lap:
            first = (part * p["laps"] + lap) * UNROLL
            packs = [self._load(place, (first + n << p["lane_bits"]) + lane) for n in range(UNROLL)]
            for index, total in enumerate(totals):
                states = (
                    [pack[index] for pack in packs]
                    if across
                    else [s for pack in packs for s in pack]
                )
                loaded = pairwise(self._combine, states)
                state = self._combine([register.value for register in total], loaded)
                for register, value in zip(total, state, strict=True):
                    register.value = value

        shared = [
            [
                k.shared(f"partial{i}_{j}", register.type, self._width)
                for j, register in enumerate(total)
            ]
            for i, total in enumerate(totals)
        ]
        for memories, total in zip(shared, totals, strict=True):
            for memory, register in zip(memories, total, strict=True):
                memory[thread] = register.value
        with k.loop(0, p["lane_bits"]) as level:
            k.barrier()
            half = lanes >> level + 1
            with k.when(lane < half):
                other = thread + (half << row_bits if across else half)
                for memories in shared:
                    state = self._combine(*([m[at] for m in memories] for at in (thread, other)))
                    for memory, value in zip(memories, state, strict=True):
                        memory[thread] = value
        with k.when((lane == 0) & (row < p["rows"]) & (part < p["parts"])):
            for index, memories in enumerate(shared):
                column = place[-1] * PACK + index if across else place[-1]
                result = row / p["packs"] * self._kept[-1] + column if across else row
                with k.when(column < self._kept[-1]):
                    at = result * p["row_step"] + part * p["part_step"]
                    for (target, start), memory, dtype in zip(
                        self._outputs, memories, self._dtypes, strict=True
                    ):
                        self._elements.store(target, start + at, memory[thread], dtype)

    def _load(self, place: list[Value], position: Value) -> list[list[Value]]:
        """The states of a pack's elements; those past the end are the identity. Nothing branches,
        so that a thread's loads are all under way together."""
        k, p, elements, signature = self._k, self._p, self._elements, self._signature
        across = signature.across
        lengths = [*self._reduced[:-1], self._reduced[-1] if across else p["packs"]][1:]
        places = place + coordinates(k.binary("min", position, p["depth"] - 1), lengths)
        axis = len(place) - 1 if across else len(places) - 1
        length, first = (self._kept if across else self._reduced)[-1], places[axis] * PACK
        along = [first, *(k.binary("min", first + lane, length - 1) for lane in range(1, PACK))]
        spots = [[*places[:axis], at, *places[axis + 1 :]] for at in along]
        packs = [
            elements.load_as(read, memory, [address(start, spot, strides) for spot in spots], dtype)
            for read, (memory, start), dtype, strides in zip(
                signature.reads, self._inputs, signature.formula.inputs, self._strides, strict=False
            )
        ]
        states = []
        for lane, spot in enumerate(spots):
            state = self._evaluator([pack[lane] for pack in packs])
            if self._first_index is not None:
                state.append(k.bitcast(address(self._first_index, spot, self._strides[-1]), i32))
            is_real = position < p["depth"]
            if lane and not across:
                is_real &= first + lane < length
            states.append(
                [
                    k.select(is_real, v, none)
                    for v, none in zip(state, self._identity(), strict=True)
                ]
            )
        return states

    def _identity(self) -> list[Value]:
        dtype, combine = self._dtypes[0], self._signature.combine
        if combine == LOG_SUM:
            return [self._elements.constant(value, dtype) for value in (-math.inf, 0.0)]
        value: Any = int(combine == "multiply")
        if combine not in ("add", "multiply"):
            ends = (
                (-math.inf, math.inf)
                if dtype.kind == "f"
                else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            )
            value = ends[combine in ("minimum", "less")]
        return [self._elements.constant(value, dtype), self._k.const(2**31 - 1, i32)][
            : len(self._dtypes)
        ]

    def _combine(self, a: list[Value], b: list[Value]) -> list[Value]:
        if self._signature.combine == LOG_SUM:
            return self._merge_exponentials(*a, *b)
        k, code = self._k, OPERATIONS[self._signature.combine].code
        if len(a) == 1:
            return [code(k, a[0], b[0])]

        def beats(x: Value, y: Value) -> Value:  # As in NumPy, NaN beats every number.
            wins = code(k, x, y)
            return wins | (is_nan(k, x) & ~is_nan(k, y)) if x.type.kind == "f" else wins

        def stays(x: Value, i: Value, y: Value, j: Value) -> Value:
            return beats(x, y) | (~beats(y, x) & (i < j))

        first = k._call("stays", stays, *a, *b)
        return [k.select(first, mine, theirs) for mine, theirs in zip(a, b, strict=True)]

    def _merge_exponentials(self, m: Value, s: Value, n: Value, t: Value) -> list[Value]:
        k = self._k
        is_level = bits_of(k, m) == bits_of(k, n)  # Two infinities have no difference.
        factor = k.select(is_level, 1.0, exponential(k, -absolute(k, m - n)))
        return [maximum(k, m, n), k.select(m > n, k.fma(t, factor, s), k.fma(s, factor, t))]
