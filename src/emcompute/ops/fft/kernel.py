"""The kernel of one pass of a Fourier transform, in Stockham's form, which needs no reordering.

A stage of radix r, after others whose radices multiply to s, gives butterfly j of a row of n the
elements `j + i * n / r`, each turned by `i * (j % s)` steps of `1 / (s * r)`, and puts the results
at `j / s * s * r + j % s + i * s`. A pass is such a stage with a large radix, its size, and works
that out as smaller stages through workgroup memory.
"""

import contextlib
import enum
import functools
import math
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.complexes import part_type
from ...compiler.codegen.cooperation import assign
from ...compiler.codegen.maths import butterflies
from ...compiler.ir import Value, u32
from ...core.geometry import Shape
from ...core.layout import part_dtype
from ...plans.access import Access, Pattern
from ...plans.batched import BatchInput, BatchReader
from ...plans.loaders import Storer, site_at
from ...plans.planner import Signature


class Pass(enum.Enum):
    ONLY = enum.auto()
    #: The only pass, for a real row of twice its size.
    REAL = enum.auto()
    FIRST = enum.auto()
    LATER = enum.auto()


class Geometry(NamedTuple):
    radices: Shape
    #: The threads of one transform, and the transforms of one workgroup.
    threads: int
    together: int

    @property
    def size(self) -> int:
        return math.prod(self.radices)

    def padded(self, position: int) -> int:
        """A spare slot after each of the first stage's butterflies spreads them over the banks."""
        return position + (0 if self.radices[0] % 2 else position // self.radices[0])

    @property
    def pitch(self) -> int:
        return self.padded(self.size) | 1


class Stockham(Signature):
    geometry: Geometry
    kind: Pass
    loader: BatchInput
    epilogue: BatchInput
    batch_rank: int
    #: Whether neighbouring transforms are of neighbouring rows, and not parts of one.
    is_in_columns: bool
    #: For loads, and for stores: whether neighbouring threads take neighbouring transforms.
    are_across: tuple[bool, bool]
    #: Whether only the start of a row is loaded, with zeros for the rest, and only a start stored.
    is_padded: bool
    is_cut: bool
    checked = False

    def build(self, k: KernelBuilder) -> None:
        _PassWriter(k, self).build()


class _Role(NamedTuple):
    """Which transform a thread works on in a stage."""

    thread: Value
    #: Where it lies in workgroup memory.
    origin: Value
    row: list[Value]
    is_live: Value
    #: Its number in its row, and that number modulo the span of the earlier passes.
    number: Value
    phase: Value


class _Butterfly(NamedTuple):
    """A butterfly's results, with the position of the first and the step to the next."""

    role: _Role
    exists: Value | None
    first: Value
    step: int
    values: list[Value]


class _PassWriter:
    def __init__(self, k: KernelBuilder, signature: Stockham) -> None:
        self._k, self._s, self._g = k, signature, signature.geometry
        rank, (dtype,) = signature.batch_rank + 1, signature.loader.formula.results
        pattern = Pattern(signature.epilogue.formula.results[0], Access.EACH)
        self._storer = Storer(k, "out", pattern, rank, 1)
        self._loader = BatchReader(k, "in", signature.loader, rank)
        self._epilogue = BatchReader(k, "last", signature.epilogue, rank)
        self._one = k.const(1, u32)
        self._span = k.word("span") if signature.kind is Pass.LATER else self._one
        is_whole = signature.kind in (Pass.ONLY, Pass.REAL)
        self._per_row = self._one if is_whole else k.word("per_row")
        self._step = k.scalar("step", part_dtype(dtype), True)
        self._type = k.codec(dtype).type
        if len(self._g.radices) > 1 or signature.kind is Pass.REAL:
            count = self._g.together * self._g.pitch
            self._shared = k.shared("exchanged", part_type(self._type), count)

    def build(self) -> None:
        k, s, (radices, threads, _) = self._k, self._s, self._g
        role_of, inner = functools.cache(self._role), 1
        results: list[_Butterfly] = []
        for stage, radix in enumerate(radices):
            count = self._g.size // radix
            # Where a transform is one butterfly, the threads that have one are kept together.
            role = role_of(s.are_across[stage > 0] or (count == 1 and threads > 1))
            shares = self._shares(role, count)
            if stage:
                steps = [self._g.padded(n * count) for n in range(radix)]
                starts = [self._slot(role, number) for number, _ in shares]
                groups = self._exchange(results, [[at + n for n in steps] for at in starts])
            else:
                groups = [self._load(role, number, count, radix) for number, _ in shares]
            results = []
            for (number, exists), values in zip(shares, groups, strict=True):
                held = [k.register(self._type) for _ in values]
                with self._where(exists):
                    assign(held, self._butterfly(role, number % inner, inner, values))
                first = number / inner * (inner * radix) + number % inner
                found = [each.value for each in held]
                results.append(_Butterfly(role, exists, first, inner, found))
            inner *= radix
        if s.kind is Pass.REAL:
            self._store_real(role_of(s.are_across[1]), results)
            return
        for role, exists, first, step, values in results:
            with self._where(exists):
                self._store(role, [first + n * step for n in range(len(values))], values)

    def _shares(self, role: _Role, count: int) -> list[tuple[Value, Value | None]]:
        """A thread's numbers below `count`. If the last may be too large, it has a condition."""
        whole, rest = divmod(count, self._g.threads)
        *numbers, last = (role.thread + n * self._g.threads for n in range(whole + 1))
        shares: list[tuple[Value, Value | None]] = [(number, None) for number in numbers]
        return [*shares, (self._k.smaller(last, count - 1), last < count)] if rest else shares

    def _where(self, exists: Value | None) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if exists is None else self._k.when(exists)

    def _exchange(self, results: list[_Butterfly], wanted: list[list[Value]]) -> list[list[Value]]:
        """The values at some slots. The real parts go through workgroup memory first, and then the
        imaginary ones: with half the memory, a core has room for enough workgroups to keep its
        loads under way."""
        k, found = self._k, []
        for part in (0, 1):
            for role, exists, first, step, values in results:
                with self._where(exists):
                    at = self._slot(role, first)
                    for n, value in enumerate(values):
                        self._shared[at + self._g.padded(n * step)] = k.parts(value)[part]
            k.barrier()
            found.append([[self._shared[slot] for slot in slots] for slots in wanted])
            k.barrier()
        return [list(map(k.complex, *both)) for both in zip(*found, strict=True)]

    def _butterfly(self, role: _Role, phase: Value, inner: int, values: list[Value]) -> list[Value]:
        """`inner` is the product of this pass's earlier radices."""
        k, size = self._k, self._g.size
        if inner > 1 or self._s.kind is Pass.LATER:
            power = (role.phase + phase * self._span) * (size // (inner * len(values)))
            values = butterflies.twiddled(k, values, power, self._span * size, self._step)
        return butterflies.transformed(k, values)

    def _role(self, is_across: bool) -> _Role:
        k, s, (_, threads, together) = self._k, self._s, self._g
        own, count = k.local_id[0], k.word("count")
        if is_across:
            slot, thread = own % together, own / together
        else:
            slot, thread = own / threads, own % threads
        transform = k.workgroup() * together + slot
        lengths, at = k.words("batch", s.batch_rank), s.batch_rank - s.is_in_columns
        lengths.insert(at, self._per_row)
        row = coordinates(k.smaller(transform, count - 1), lengths[1:])
        number = row.pop(at) if s.kind in (Pass.FIRST, Pass.LATER) else row.pop(at) * 0
        origin = slot * self._g.pitch
        return _Role(thread, origin, row, transform < count, number, number % self._span)

    def _slot(self, role: _Role, position: Value) -> Value:
        first = self._g.radices[0]
        return role.origin + (position if first % 2 else position + position / first)

    def _load(self, role: _Role, first: Value, step: int, count: int) -> list[Value]:
        k, start = self._k, role.number + first * self._per_row
        wanted = places = [start + self._per_row * (n * step) for n in range(count)]
        if self._s.is_padded:
            places = [k.smaller(place, k.word("loaded") - 1) for place in wanted]
        values = self._loader([site_at([*role.row, place], role.is_live) for place in places])
        if not self._s.is_padded:
            return list(values)
        return [k.select(a == b, z, 0) for a, b, z in zip(wanted, places, values, strict=True)]

    def _store(self, role: _Role, positions: list[Value], values: list[Value]) -> None:
        k, sites = self._k, []
        start = (role.number - role.phase) * self._g.size + role.phase
        for position in positions:
            place, is_live = start + position * self._span, role.is_live
            if self._s.is_cut:
                is_live &= place < k.word("stored")
                place = k.smaller(place, k.word("stored") - 1)
            sites.append(site_at([*role.row, place], is_live))
        for site, value in zip(sites, self._epilogue(sites, values), strict=True):
            self._storer.store(site, [value])

    def _store_real(self, role: _Role, results: list[_Butterfly]) -> None:
        k, size = self._k, self._g.size
        shares = self._shares(role, size // 2 + 1)
        places = [(at, k.select(at == 0, 0, size - at)) for at, _ in shares]
        pairs = self._exchange(results, [[self._slot(role, at) for at in both] for both in places])
        for (position, exists), (z, mirror) in zip(shares, pairs, strict=True):
            with self._where(exists):
                factor = butterflies.root(k, position, self._one * (2 * size), self._step * 0.5)
                both = butterflies.combined(k, z, mirror, factor)
                self._store(role, [position, size - position], list(both))
