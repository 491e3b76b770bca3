"""The kernel of one pass of a reduction."""

import functools
from dataclasses import dataclass

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import assign, values
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.codegen.reducers import Reducer, State, either, pairwise
from ...compiler.ir import Value, u32
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Storer, site_along
from ...plans.planner import Signature


@dataclass(frozen=True)
class ReduceKernel(Signature):
    """A row is one result, or with `across` a pack of them; `loads` is how many it takes."""

    name: str
    width: int
    reducer: Reducer
    #: Its results are a state.
    loader: Formula
    inputs: tuple[Pattern, ...]
    epilogue: Formula
    extras: tuple[Pattern, ...]
    #: How many axes are kept and how many reduced, each at least one.
    ranks: tuple[int, int]
    pack: int
    #: The loads that a thread has under way at once.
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
        self._outputs = [
            Storer(k, f"out{i}", Pattern(dtype, Access.EACH), kept, 1)
            for i, dtype in enumerate(signature.epilogue.results)
        ]
        self._extras = [Loader(k, f"extra{i}", p, kept, 1) for i, p in enumerate(signature.extras)]
        self._inputs = [
            Loader(k, f"in{i}", pattern, rank, signature.pack)
            for i, pattern in enumerate(signature.inputs)
        ]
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
        """The state of some packs together, or with `across` one for each of their lanes. Nothing
        branches, so that a thread's loads are all under way together."""
        k, s, axis = self._k, self._s, self._axis
        loads, sites = k.word("loads"), []
        for position in positions:
            first = place + coordinates(
                k.smaller(position, loads - 1), self._counts[len(place) + 1 :]
            )
            first[axis] = first[axis] * s.pack
            sites.append(site_along(k, first, axis, self._lengths[axis], s.pack, position < loads))
        loaded = [[x for site in sites for x in each.load(site)] for each in self._inputs]
        results = Evaluator(k, s.loader)(
            len(sites) * s.pack, lambda i, _: loaded[i], is_stored=False
        )
        states = list(zip(*results, strict=True))
        packs = [states[at : at + s.pack] for at in range(0, len(states), s.pack)]

        empty = s.reducer.empty(self._codecs)
        in_order = s.reducer.combine_in_order if s.is_in_order else None
        combine = functools.partial(in_order or s.reducer.combine, k)

        def masked(exists: Value, state: State) -> State:
            return either(k, exists, state, empty)

        folded = []
        for site, pack in zip(sites, packs, strict=True):
            own = list(map(masked, site.is_inside, pack)) if s.is_ragged else list(pack)
            own = own if s.across else [pairwise(combine, own)]
            folded.append([masked(site.is_live, state) for state in own])
        return [pairwise(combine, states) for states in zip(*folded, strict=True)]

    def _store(self, place: list[Value], part: Value, state: State) -> None:
        k, length = self._k, self._lengths[len(place) - 1]
        site = site_along(k, place, -1, length, 1, place[-1] < length)
        evaluator = Evaluator(k, self._s.epilogue, "last")
        results = evaluator(1, lambda i, _: self._extras[i].load(site), [[x] for x in state])
        for index, (storer, lanes) in enumerate(zip(self._outputs, results, strict=True)):
            storer.store(site, lanes, part * k.word(f"part_step{index}"))
