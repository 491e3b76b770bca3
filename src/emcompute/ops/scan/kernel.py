"""The kernels that scan chunks of rows, each starting from what comes before it in its row."""

from dataclasses import dataclass
from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import Workgroup, assign, values
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.codegen.reducers import Reducer, State, either
from ...compiler.ir import Value, u32
from ...plans.access import LEAST_PACK, Access, Pattern
from ...plans.loaders import Loader, Site, Storer, site_along
from ...plans.planner import Signature

#: The loads that a thread of the serial kernel has under way at once.
_UNROLL = 4


class ScanBody(NamedTuple):
    reducer: Reducer
    #: Its results are a state.
    loader: Formula
    inputs: tuple[Pattern, ...]
    #: One takes the reducer's result, and several take the state. With none, the state counts
    #: elements, and the positions of those that count are stored one after the other.
    outputs: tuple[Pattern, ...]
    #: The last axis is scanned.
    rank: int
    has_carries: bool


class _ScanWriter:
    def __init__(self, k: KernelBuilder, body: ScanBody, pack: int) -> None:
        self._k, self._body, self._pack = k, body, pack
        self.lengths = k.words("length", body.rank)
        self.empty = body.reducer.empty([k.codec(dtype) for dtype in body.loader.results])
        self._outputs = [
            Storer(k, f"out{i}", pattern, body.rank, pack) for i, pattern in enumerate(body.outputs)
        ]
        self._inputs = [
            Loader(k, f"in{i}", pattern, body.rank, pack) for i, pattern in enumerate(body.inputs)
        ]
        self._carries = [
            Loader(k, f"carry{i}", Pattern(dtype, Access.EACH), body.rank, 1)
            for i, dtype in enumerate(body.loader.results * body.has_carries)
        ]

    def combine(self, a: State, b: State) -> State:
        return self._body.reducer.combine(self._k, a, b)

    def carry(self, row: list[Value], chunk: Value) -> State:
        k = self._k
        if not self._carries:
            return self.empty
        site = site_along(k, [*row, k.const(0, u32)], -1, self.lengths[-1], 1, chunk == chunk)
        loaded = [each.load(site, [chunk])[0] for each in self._carries]
        return either(k, k.word("first_chunk") + chunk != 0, loaded, self.empty)

    def site(self, row: list[Value], column: Value, is_live: Value) -> Site:
        length = self.lengths[-1]
        first = self._k.smaller(column, (length - 1) & (2**32 - self._pack))
        return site_along(
            self._k, [*row, first], -1, length, self._pack, is_live & (column < length)
        )

    def load(self, sites: list[Site]) -> list[list[State]]:
        """The states of each pack. Those past a row's end are anything, and affect nothing."""
        loaded = [[x for site in sites for x in each.load(site)] for each in self._inputs]
        count = len(sites) * self._pack
        results = Evaluator(self._k, self._body.loader)(
            count, lambda i, _: loaded[i], is_stored=False
        )
        states: list[State] = list(zip(*results, strict=True))
        return [states[at : at + self._pack] for at in range(0, count, self._pack)]

    def store(self, site: Site, states: list[State]) -> None:
        if len(self._outputs) == 1:
            states = [[self._body.reducer.result(self._k, state)] for state in states]
        for index, storer in enumerate(self._outputs, -len(self._outputs)):
            lanes = [state[index] for state in states]
            is_same = storer.pattern.dtype == self._body.loader.results[index]
            storer.store(site, lanes if is_same else [storer.codec.cast(x) for x in lanes])


@dataclass(frozen=True)
class WorkgroupScan(Signature):
    """A workgroup takes a chunk in some rounds, with a pack for each thread in each."""

    name: str
    width: int
    body: ScanBody
    rounds: int
    #: The words of each position that it stores.
    position_words: int = 1

    def build(self, k: KernelBuilder) -> None:
        worker, group = _ScanWriter(k, self.body, LEAST_PACK), Workgroup(k)
        number, count, size = k.workgroup(), k.word("count"), k.word("chunk")
        *row, chunk = coordinates(
            k.smaller(number, count - 1), [*worker.lengths[1:-1], k.word("chunks")]
        )
        starts = [(group.thread + n * self.width) * LEAST_PACK for n in range(self.rounds)]
        sites = [
            worker.site(row, chunk * size + at, (number < count) & (at < size)) for at in starts
        ]
        for index, (site, at) in enumerate(zip(sites, starts, strict=True)):
            inside = [flag & (at + lane < size) for lane, flag in enumerate(site.is_inside)]
            sites[index] = site._replace(is_inside=inside)
        carry, packs = worker.carry(row, chunk), worker.load(sites)
        sums = [[pack[0]] for pack in packs]
        for own, pack in zip(sums, packs, strict=True):
            for state in pack[1:]:
                own.append(worker.combine(own[-1], state))
        before = group.exclusive_scan(self.body.reducer, worker.empty, [own[-1] for own in sums])
        words = self.position_words
        positions = None if self.body.outputs else k.bind("positions", words, writable=True)
        for site, start, own, pack in zip(sites, before, sums, packs, strict=True):
            start = worker.combine(carry, start)
            totals = [worker.combine(start, state) for state in own]
            if positions is None:
                worker.store(site, totals)
                continue
            for lane, ((total,), (flag,)) in enumerate(zip(totals, pack, strict=True)):
                place = total - 1 - k.word("first_place")
                with k.when(
                    site.is_live & site.is_inside[lane] & (flag != 0) & (place < k.word("places"))
                ):
                    own_position = k.word("first_position") + site.first[-1] + lane
                    positions[k.word("positions_start") + place] = k.widened(own_position, words)


@dataclass(frozen=True)
class SerialScan(Signature):
    """A thread takes a chunk, and its neighbours take the same chunk of the neighbouring rows."""

    name: str
    width: int
    body: ScanBody

    def build(self, k: KernelBuilder) -> None:
        worker = _ScanWriter(k, self.body, 1)
        number, size = k.workgroup() * self.width + k.local_id[0], k.word("chunk")
        with k.when(number < k.word("count")):
            *outer, across, length = worker.lengths
            *row, chunk, column = coordinates(number, [*outer, k.word("chunks"), across][1:])
            row.append(column)
            total = [k.register(x.type, x) for x in worker.carry(row, chunk)]
            end = k.smaller((chunk + 1) * size, length)
            with k.loop(chunk * size, end, _UNROLL) as first:
                sites = [worker.site(row, first + n, first + n < end) for n in range(_UNROLL)]
                for site, (state,) in zip(sites, worker.load(sites), strict=True):
                    assign(total, worker.combine(values(total), state))
                    worker.store(site, [values(total)])
