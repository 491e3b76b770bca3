"""The kernels that scan chunks of rows, each starting from what comes before it in its row."""

from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import Workgroup, assign, values
from ...compiler.codegen.formula import Formula
from ...compiler.codegen.reducers import Reducer, State, either
from ...compiler.ir import Value, u32
from ...plans.access import LEAST_PACK, Access, Pattern
from ...plans.loaders import Loader, Site, Storer, load_states, site_along
from ...plans.planner import Signature

#: The number of loads that a thread of the serial kernel issues together.
_UNROLL = 4


class ScanBody(NamedTuple):
    reducer: Reducer
    #: Its results are the reducer's state for one element.
    loader: Formula
    inputs: tuple[Pattern, ...]
    #: A single output takes the reducer's result, and several take its state. With no outputs, the
    #: state counts nonzero elements, and their positions are stored one after the other.
    outputs: tuple[Pattern, ...]
    #: The last axis is scanned.
    rank: int
    has_carries: bool


class _ScanWriter:
    def __init__(self, k: KernelBuilder, body: ScanBody, pack: int) -> None:
        self._k, self._body, self._pack = k, body, pack
        self.lengths = k.words("length", body.rank)
        self.empty = body.reducer.empty([k.codec(dtype) for dtype in body.loader.results])
        self._outputs = Storer.numbered(k, "out", body.outputs, body.rank, pack)
        self._inputs = Loader.numbered(k, "in", body.inputs, body.rank, pack)
        carries = [Pattern(dtype, Access.EACH) for dtype in body.loader.results if body.has_carries]
        self._carries = Loader.numbered(k, "carry", carries, body.rank, 1)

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
        is_live &= column < length
        return site_along(self._k, [*row, first], -1, length, self._pack, is_live)

    def load(self, sites: list[Site]) -> list[list[State]]:
        """The states of each pack. Those past a row's end may hold anything, and go unused."""
        return load_states(self._k, self._body.loader, self._inputs, sites, self._pack)

    def store(self, site: Site, states: list[State]) -> None:
        if len(self._outputs) == 1:
            states = [[self._body.reducer.result(self._k, state)] for state in states]
        for index, storer in enumerate(self._outputs, -len(self._outputs)):
            lanes = [state[index] for state in states]
            is_same = storer.pattern.dtype == self._body.loader.results[index]
            storer.store(site, lanes if is_same else [storer.codec.cast(x) for x in lanes])


class WorkgroupScan(Signature):
    """A workgroup scans a chunk in `rounds` rounds, in each of which a thread takes one pack."""

    body: ScanBody
    rounds: int
    #: The words of each position that it stores.
    position_words: int = 1

    def build(self, k: KernelBuilder) -> None:
        writer, group = _ScanWriter(k, self.body, LEAST_PACK), Workgroup(k)
        number, count, size = k.workgroup(), k.word("count"), k.word("chunk")
        last = k.smaller(number, count - 1)
        *row, chunk = coordinates(last, [*writer.lengths[1:-1], k.word("chunks")])
        starts = [(group.thread + n * self.width) * LEAST_PACK for n in range(self.rounds)]
        sites = [
            writer.site(row, chunk * size + at, (number < count) & (at < size)) for at in starts
        ]
        for index, (site, at) in enumerate(zip(sites, starts, strict=True)):
            inside = [flag & (at + lane < size) for lane, flag in enumerate(site.is_inside)]
            sites[index] = site._replace(is_inside=inside)
        carry, packs = writer.carry(row, chunk), writer.load(sites)
        sums = [[pack[0]] for pack in packs]
        for own, pack in zip(sums, packs, strict=True):
            for state in pack[1:]:
                own.append(writer.combine(own[-1], state))
        before = group.exclusive_scan(self.body.reducer, writer.empty, [own[-1] for own in sums])
        words = self.position_words
        positions = None if self.body.outputs else k.bind("positions", words, writable=True)
        for site, start, own, pack in zip(sites, before, sums, packs, strict=True):
            start = writer.combine(carry, start)
            totals = [writer.combine(start, state) for state in own]
            if positions is None:
                writer.store(site, totals)
                continue
            for lane, ((total,), (flag,)) in enumerate(zip(totals, pack, strict=True)):
                place = total - 1 - k.word("first_place")
                is_nonzero = site.is_live & site.is_inside[lane] & (flag != 0)
                with k.when(is_nonzero & (place < k.word("places"))):
                    own_position = k.word("first_position") + site.first[-1] + lane
                    positions[k.word("positions_start") + place] = k.widened(own_position, words)


class SerialScan(Signature):
    """A thread takes a chunk, and its neighbours take the same chunk of the neighbouring rows."""

    body: ScanBody

    def build(self, k: KernelBuilder) -> None:
        writer = _ScanWriter(k, self.body, 1)
        number, size = k.workgroup() * self.width + k.local_id[0], k.word("chunk")
        with k.when(number < k.word("count")):
            *outer, across, length = writer.lengths
            *row, chunk, column = coordinates(number, [*outer, k.word("chunks"), across][1:])
            row.append(column)
            total = [k.register(x.type, x) for x in writer.carry(row, chunk)]
            end = k.smaller((chunk + 1) * size, length)
            with k.loop(chunk * size, end, _UNROLL) as first:
                sites = [writer.site(row, first + n, first + n < end) for n in range(_UNROLL)]
                for site, (state,) in zip(sites, writer.load(sites), strict=True):
                    assign(total, writer.combine(values(total), state))
                    writer.store(site, [values(total)])
