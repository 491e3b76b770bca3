"""The kernel of one pass of a reduction."""

import functools

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import assign, values
from ...compiler.codegen.formula import Formula
from ...compiler.codegen.reducers import Combine, Reducer, State, either, pairwise
from ...compiler.ir import Value, u32
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Site, Storer, apply_epilogue, load_states, site_along
from ...plans.planner import Signature


def reduce_pack(
    k: KernelBuilder, combine: Combine, empty: State, site: Site, pack: list[State], is_ragged: bool
) -> State:
    """Combine the states of a pack, with `empty` in place of those that do not exist."""
    if is_ragged:
        pack = [either(k, *lane, empty) for lane in zip(site.is_inside, pack, strict=True)]
    return either(k, site.is_live, pairwise(functools.partial(combine, k), pack), empty)


class ReduceKernel(Signature):
    """A row gives one result, or with `across` a pack of them, and takes `loads` loads."""

    reducer: Reducer
    #: Its results are the reducer's state for one element.
    loader: Formula
    inputs: tuple[Pattern, ...]
    epilogue: Formula
    extras: tuple[Pattern, ...]
    #: How many axes are kept and how many reduced, each at least one.
    ranks: tuple[int, int]
    pack: int
    #: The number of loads that a thread issues together.
    unroll: int
    #: Whether packs, and neighbouring threads, lie along the last kept axis or the last reduced.
    across: bool
    #: Whether the last pack along the reduced axis may be short.
    is_ragged: bool
    is_in_order: bool

    def build(self, k: KernelBuilder) -> None:
        _ReduceWriter(k, self).build()


class _ReduceWriter:
    def __init__(self, k: KernelBuilder, signature: ReduceKernel) -> None:
        self._k, self._s = k, signature
        kept, rank = signature.ranks[0], sum(signature.ranks)
        stores = [Pattern(dtype, Access.EACH) for dtype in signature.epilogue.results]
        self._outputs = Storer.numbered(k, "out", stores, kept, 1)
        self._extras = Loader.numbered(k, "extra", signature.extras, kept, 1)
        self._inputs = Loader.numbered(k, "in", signature.inputs, rank, signature.pack)
        self._lengths = k.words("length", rank)
        self._axis = kept - 1 if signature.across else rank - 1
        #: How many loads there are along each axis.
        self._counts = [*self._lengths]
        self._counts[self._axis] = k.word("packs")
        self._codecs = [k.codec(dtype) for dtype in signature.loader.results]
        self._combine = functools.partial(signature.reducer.combine, k)

    def build(self) -> None:
        k, s, across = self._k, self._s, self._s.across
        rows, parts, lane_bits = k.word("rows"), k.word("parts"), k.word("lane_bits")
        thread, group = k.local_id[0], k.workgroup()
        lanes, row_bits = k.const(1, u32) << lane_bits, s.width.bit_length() - 1 - lane_bits
        if across:
            blocks = ((rows - 1) >> row_bits) + 1
            block, part = group % blocks, group / blocks
            lane, slot = thread >> row_bits, thread & ((k.const(1, u32) << row_bits) - 1)
        else:
            block, part = group / parts, group % parts
            lane, slot = thread & (lanes - 1), thread >> lane_bits
        row = (block << row_bits) + slot
        place = coordinates(k.smaller(row, rows - 1), self._counts[1 : s.ranks[0]])

        empty, iterations = s.reducer.empty(self._codecs), k.word("iterations")
        totals = [[k.register(v.type, v) for v in empty] for _ in range(s.pack if across else 1)]
        with k.loop(0, iterations) as iteration:
            first = (part * iterations + iteration) * s.unroll
            positions = [((first + n) << lane_bits) + lane for n in range(s.unroll)]
            for total, loaded in zip(totals, self._load(place, positions), strict=True):
                assign(total, self._combine(values(total), loaded))

        shared = [
            [k.shared(f"partial{i}_{j}", each.type, s.width) for j, each in enumerate(total)]
            for i, total in enumerate(totals)
        ]
        for memories, total in zip(shared, totals, strict=True):
            for memory, register in zip(memories, total, strict=True):
                memory[thread] = register.value
        with k.loop(0, lane_bits) as level:
            k.barrier()
            half = lanes >> (level + 1)
            with k.when(lane < half):
                other = thread + (half << row_bits if across else half)
                for memories in shared:
                    state = self._combine(*([m[at] for m in memories] for at in (thread, other)))
                    for memory, value in zip(memories, state, strict=True):
                        memory[thread] = value
        with k.when((lane == 0) & (row < rows) & (part < parts)):
            for index, memories in enumerate(shared):
                column = place[-1] * s.pack + index if across else place[-1]
                self._store([*place[:-1], column], part, [memory[thread] for memory in memories])

    def _load(self, place: list[Value], positions: list[Value]) -> list[State]:
        """The combined state of some packs, or with `across` one state for each of their lanes.
        Nothing branches, so that a thread's loads all overlap."""
        k, s, axis = self._k, self._s, self._axis
        loads, sites = k.word("loads"), []
        for position in positions:
            inner = coordinates(k.smaller(position, loads - 1), self._counts[len(place) + 1 :])
            first = place + inner
            first[axis] = first[axis] * s.pack
            sites.append(site_along(k, first, axis, self._lengths[axis], s.pack, position < loads))
        packs = load_states(k, s.loader, self._inputs, sites, s.pack)

        empty = s.reducer.empty(self._codecs)
        in_order = s.reducer.combine_in_order if s.is_in_order else None
        combine, masked = in_order or s.reducer.combine, []
        for site, pack in zip(sites, packs, strict=True):
            if s.across:
                masked.append([either(k, site.is_live, state, empty) for state in pack])
            else:
                masked.append([reduce_pack(k, combine, empty, site, pack, s.is_ragged)])
        return [pairwise(functools.partial(combine, k), x) for x in zip(*masked, strict=True)]

    def _store(self, place: list[Value], part: Value, state: State) -> None:
        k, length = self._k, self._lengths[len(place) - 1]
        site = site_along(k, place, -1, length, 1, place[-1] < length)
        results = apply_epilogue(k, self._s.epilogue, self._extras, site, *[[x] for x in state])
        for index, (storer, lanes) in enumerate(zip(self._outputs, results, strict=True)):
            storer.store(site, lanes, part * k.word(f"part_step{index}"))
