"""The element-wise kernels: one that goes through its output in order, and one that uses tiles."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..compiler.codegen.builder import KernelBuilder, coordinates
from ..compiler.codegen.formula import Evaluator, Formula, Kind, Lanes
from ..compiler.ir import Value, bool_, u32
from . import faults
from .access import LEAST_PACK, Access, Pattern
from .loaders import Loader, Site, Storer, in_packs, site_along, site_in_row
from .plan import Explainer
from .planner import Signature


class PackBody(NamedTuple):
    formula: Formula
    rank: int
    pack: int
    outputs: tuple[Pattern, ...]
    #: None stands for an input that is the first output.
    inputs: tuple[Pattern | None, ...]

    @property
    def has_lead(self) -> bool:
        """Whether a row's first pack may start before the row."""
        return self.outputs[0].access is Access.RUN


class _PackWriter:
    """Emits the code that loads, computes and stores some packs."""

    def __init__(self, k: KernelBuilder, body: PackBody, turned: Sequence[int] = ()) -> None:
        self._k, self._body = k, body
        rank, pack = body.rank, body.pack
        self.lengths = k.words("length", rank)
        self.outputs = Storer.numbered(k, "out", body.outputs, rank, pack)
        self.inputs = [
            self.outputs[0]
            if pattern is None
            else Loader(k, f"in{i}", pattern, rank, LEAST_PACK if i in turned else pack)
            for i, pattern in enumerate(body.inputs)
        ]
        steps = body.formula.steps
        self._plain = [s.detail for s in steps if s.kind is Kind.INPUT and s.detail not in turned]

    def load(self, sites: Sequence[Site]) -> dict[int, Lanes]:
        """All the loads are issued first, so that they overlap."""
        return {i: [x for site in sites for x in self.inputs[i].load(site)] for i in self._plain}

    def finish(self, sites: Sequence[Site], loaded: Mapping[int, Lanes]) -> None:
        pack = self._body.pack

        def load(index: int, rows: Lanes | None) -> Lanes:
            if rows is None:
                return loaded[index]
            packs = zip(sites, in_packs(rows, pack), strict=True)
            return [x for site, own in packs for x in self.inputs[index].load(site, own)]

        evaluator = Evaluator(self._k, self._body.formula)
        for storer, lanes in zip(self.outputs, evaluator(len(sites) * pack, load), strict=True):
            for site, values in zip(sites, in_packs(lanes, pack), strict=True):
                storer.store(site, values)
        if evaluator.checks:
            # Lanes past the end may have read anything.
            exists = [site.is_live & inside for site in sites for inside in site.is_inside]
            faults.report(self._k, evaluator.checks, exists)


class _PackKernel(Signature):
    body: PackBody

    @property
    def explain(self) -> Explainer | None:
        return faults.explainer(self.body.formula)


class Linear(_PackKernel):
    unroll: int
    #: Whether packs run on from one row into the next.
    straddles: bool

    def build(self, k: KernelBuilder) -> None:
        writer, iterations, packs = _PackWriter(k, self.body), k.word("iterations"), k.word("packs")
        with k.loop(0, iterations) as iteration:
            first = (k.workgroup() * iterations + iteration) * (self.width * self.unroll)
            first += k.local_id[0]
            with k.when(first < packs):
                numbers = [first + n * self.width if n else first for n in range(self.unroll)]
                sites = [
                    self._site(k, writer, k.smaller(number, packs - 1), number < packs)
                    for number in numbers
                ]
                writer.finish(sites, writer.load(sites))

    def _site(self, k: KernelBuilder, writer: _PackWriter, number: Value, is_live: Value) -> Site:
        lengths, pack = writer.lengths, self.body.pack
        if not self.straddles:
            *row, column = coordinates(number, [*lengths[:-1], k.word("per_row")][1:])
            return site_in_row(k, row, column, lengths[-1], pack, is_live, writer.outputs[0])
        # Only the first element takes divisions. The others count on from it, with carries.
        size, start = k.word("size"), number * pack
        lanes = [coordinates(start, lengths[1:])]
        for _ in range(1, pack):
            place, carry = list(lanes[-1]), k.const(1, u32)
            for axis in range(len(place) - 1, 0, -1):
                following = place[axis] + carry
                wraps = following == lengths[axis]
                place[axis], carry = k.select(wraps, 0, following), k.cast(wraps, u32)
            place[0] = k.smaller(place[0] + carry, lengths[0] - 1)
            lanes.append(place)
        flat = [start, *[k.smaller(start + lane, size - 1) for lane in range(1, pack)]]
        return Site(lanes[0], lanes, is_live, [start + lane < size for lane in range(pack)], flat)


class Tiled(_PackKernel):
    """The `turned` inputs are transposed in workgroup memory: they are loaded along the last axis
    but one and used along the last, so that loads and stores both touch whole cache lines."""

    rows: int
    columns: int
    turned: tuple[int, ...]
    checked = False

    @property
    def advance(self) -> int:
        """The columns between tiles. If a pack can start before its tile, they overlap by one."""
        return self.columns - self.body.pack * self.body.has_lead

    def build(self, k: KernelBuilder) -> None:
        writer, pack, thread = _PackWriter(k, self.body, self.turned), self.body.pack, k.local_id[0]
        lengths, number, count = writer.lengths, k.workgroup(), k.word("tiles")
        divisors = [*lengths[:-2], k.word("down"), k.word("across")][1:]
        *batch, down, across = coordinates(k.smaller(number, count - 1), divisors)
        top, left = down * self.rows, across * self.advance - (self.columns - self.advance)

        # A thread's packs lie below each other, or side by side if a row has more packs than the
        # workgroup has threads.
        per_row, used = self.columns // pack, self.advance // pack
        y, x = coordinates(thread, [k.const(per_row, u32)])
        # The number of a row's last pack. The constant may be -1, and wraps as u32 does.
        last = (lengths[-1] + ((pack - 1) * self.body.has_lead - 1) % 2**32) / pack
        sites, places = [], []
        for first in range(0, self.rows * per_row, self.width):
            row, slot = y + first // per_row, x + first % per_row
            column = across * used + k.smaller(slot, used - 1)
            in_tile = (number < count) & (slot < used)
            is_live = in_tile & (column <= last) & (top + row < lengths[-2])
            outer = [*batch, k.smaller(top + row, lengths[-2] - 1)]
            column = k.smaller(column, last)
            site = site_in_row(k, outer, column, lengths[-1], pack, is_live, writer.outputs[0])
            sites.append(site)
            # The spare column puts the elements of a column in different banks.
            places.append(row * (self.columns + 1) + (site.first[-1] - left))

        turned = {i: self._load_turned(k, writer, i, batch, top, left) for i in self.turned}
        loaded = writer.load(sites)
        tiles = {}
        for index, packs in turned.items():
            # NVIDIA's driver loses stores to an array of bool in workgroup memory.
            kind = u32 if (own := writer.inputs[index].codec.type) == bool_ else own
            tiles[index] = tile = k.shared(f"tile{index}", kind, self.rows * (self.columns + 1))
            for place, values in packs:
                for lane, value in enumerate(values):
                    tile[place + lane * (self.columns + 1)] = k.cast(value, kind)
        k.barrier()
        for index, tile in tiles.items():
            own = writer.inputs[index].codec.type
            loaded[index] = [k.cast(tile[at + lane], own) for at in places for lane in range(pack)]
        writer.finish(sites, loaded)

    def _load_turned(
        self,
        k: KernelBuilder,
        writer: _PackWriter,
        index: int,
        batch: Lanes,
        top: Value,
        left: Value,
    ) -> list[tuple[Value, Lanes]]:
        """This thread's packs of an input, each with its place in the tile."""
        *_, height, length = writer.lengths
        packs = []
        per_column = self.rows // LEAST_PACK
        start, within = coordinates(k.local_id[0], [k.const(per_column, u32)])
        for first in range(0, self.columns * per_column, self.width):
            x, y = start + first // per_column, within + first % per_column
            row = k.smaller(top + y * LEAST_PACK, (height - 1) & (2**32 - LEAST_PACK))
            place = [*batch, row, k.smaller(left + x, length - 1)]
            site = site_along(k, place, -2, height, LEAST_PACK, k.const(True, bool_))
            in_tile = y * (LEAST_PACK * (self.columns + 1)) + x
            packs.append((in_tile, writer.inputs[index].load(site)))
        return packs
