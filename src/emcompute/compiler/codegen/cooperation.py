"""Scans and sums across the threads of a workgroup, with or without subgroup operations.

A subgroup has 4 to 128 lanes, a number that only the running kernel knows, and its lanes need not
follow `local_id`. So threads are renumbered here, and a kernel contains the code for both cases.
"""

import functools
import math
from collections.abc import Sequence

from ...core.geometry import power_of_two
from ..ir import Register, Value, bool_, u32
from .bits import joined, words_of
from .builder import KernelBuilder
from .reducers import SUM, Combine, Reducer, State, either, pairwise

#: Without subgroups, this is how many consecutive states one thread scans in workgroup memory.
_RUN = 16
#: Up to this many threads read each other's states at once. More threads take two steps.
RADIX = 16


class Workgroup:
    def __init__(self, k: KernelBuilder) -> None:
        self._k = k
        #: Whether the workgroup consists of full subgroups.
        self.has_subgroups = k.const(False, bool_)
        #: The thread's number. Within a subgroup, it increases with the lane.
        self.thread = k.local_id[0]
        if k.dialect.has_subgroups:
            self.has_subgroups = k.subgroup_count * k.subgroup_size == k.width
            own = k.subgroup_id * k.subgroup_size + k.subgroup_lane
            self.thread = k.select(self.has_subgroups, own, self.thread)

    def exclusive_scan(
        self, reducer: Reducer, empty: State, rounds: Sequence[State]
    ) -> list[State]:
        """For each of this thread's states, the combination of all earlier states. States are
        ordered by round, and then by thread. A kernel can call this only once."""
        k = self._k
        scan = _ThreadScan(k, self.thread, reducer, empty, len(rounds))
        if not k.dialect.has_subgroups:
            return scan.in_memory(rounds)
        found = [_registers_for(k, empty) for _ in rounds]
        with k.when(self.has_subgroups):
            for registers, state in zip(found, scan.in_subgroups(rounds), strict=True):
                assign(registers, state)
        with k.otherwise():
            for registers, state in zip(found, scan.in_memory(rounds), strict=True):
                assign(registers, state)
        return [values(registers) for registers in found]


def combined_over(
    k: KernelBuilder, number: int, lanes: int, combine: Combine, state: State
) -> State:
    """Combine a state over each run of `lanes` threads, for all of them, in at most two steps. Each
    call in a kernel has its own `number`."""
    if lanes == 1:
        return state
    shared = [k.shared(f"state{number}_{i}", x.type, k.width) for i, x in enumerate(state)]
    thread, few = k.local_id[0], lanes if lanes <= RADIX else power_of_two(math.isqrt(lanes))

    def put(state: State) -> None:
        for memory, value in zip(shared, state, strict=True):
            memory[thread] = value

    def reduced(places: list[Value]) -> State:
        states = [[memory[at] for memory in shared] for at in places]
        return pairwise(functools.partial(combine, k), states)

    put(state)
    k.barrier()
    if lanes > few:
        with k.when(thread % lanes < few):
            put(reduced([thread + n for n in range(0, lanes, few)]))
        k.barrier()
    first = thread - thread % lanes
    return reduced([first + n for n in range(few)])


def _registers_for(k: KernelBuilder, state: State) -> list[Register]:
    return [k.register(value.type, value) for value in state]


def values(registers: Sequence[Register]) -> State:
    return [register.value for register in registers]


def assign(registers: Sequence[Register], state: State) -> None:
    for register, value in zip(registers, state, strict=True):
        register.value = value


class _ThreadScan:
    def __init__(
        self, k: KernelBuilder, thread: Value, reducer: Reducer, empty: State, rounds: int
    ) -> None:
        self._k, self._thread, self._reducer, self._empty = k, thread, reducer, empty
        self._count = rounds * k.width
        self._memory = [k.shared(f"scanned{n}", x.type, self._count) for n, x in enumerate(empty)]

    def _load(self, at: Value) -> State:
        return [memory[at] for memory in self._memory]

    def _store(self, at: Value, state: State) -> None:
        for memory, value in zip(self._memory, state, strict=True):
            memory[at] = value

    def _combine(self, a: State, b: State) -> State:
        return self._reducer.combine(self._k, a, b)

    def _serial(self, first: Value, count: int, step: int) -> None:
        """An inclusive scan in place, by one thread."""
        total = _registers_for(self._k, self._load(first))
        with self._k.loop(1, count) as index:
            assign(total, self._combine(values(total), self._load(first + index * step)))
            self._store(first + index * step, values(total))

    def in_memory(self, rounds: Sequence[State]) -> list[State]:
        k, run = self._k, min(_RUN, self._k.width)
        places = [self._thread + index * k.width for index in range(len(rounds))]
        for at, state in zip(places, rounds, strict=True):
            self._store(at, state)
        k.barrier()
        with k.when(self._thread < self._count // run):
            self._serial(self._thread * run, run, 1)
        k.barrier()
        with k.when(self._thread == 0):
            self._serial(k.const(run - 1, u32), self._count // run, run)
        k.barrier()

        def before(at: Value, is_wanted: Value) -> State:
            return either(k, is_wanted, self._load(k.binary("max", at, 1) - 1), self._empty)

        starts = [at & (2**32 - run) for at in places]  # This rounds down to a multiple of `run`.
        return [
            self._combine(before(start, start != 0), before(at, at != start))
            for at, start in zip(places, starts, strict=True)
        ]

    def _shuffled(self, name: str, state: State, lane: Value) -> State:
        k = self._k

        def shuffled(x: Value) -> Value:
            return joined(k, [k.subgroup(name, word, lane) for word in words_of(k, x)], x.type)

        return [k.each_part(shuffled, x) for x in state]

    def _over_lanes(self, state: State) -> tuple[State, State]:
        """The exclusive and the inclusive scan of a subgroup."""
        k, lane = self._k, self._k.subgroup_lane
        if self._reducer is SUM and all(x.type.bits == 32 for x in state):
            sums = [k.each_part(lambda x: k.subgroup("exclusive_add", x), z) for z in state]
            return sums, self._combine(sums, state)
        total, distance = _registers_for(k, state), k.register(u32, 1)
        with k.while_(lambda: distance.value < k.subgroup_size):
            earlier = self._shuffled("shuffle_up", values(total), distance.value)
            both = self._combine(earlier, values(total))
            assign(total, either(k, lane >= distance.value, both, values(total)))
            distance.value = distance.value * 2
        before = self._shuffled("shuffle_up", values(total), k.const(1, u32))
        return either(k, lane != 0, before, self._empty), values(total)

    def in_subgroups(self, rounds: Sequence[State]) -> list[State]:
        k, size, lane = self._k, self._k.subgroup_size, self._k.subgroup_lane
        places = [k.subgroup_id + k.subgroup_count * index for index in range(len(rounds))]
        scans = [self._over_lanes(state) for state in rounds]
        with k.when(lane == size - 1):
            for at, (_, total) in zip(places, scans, strict=True):
                self._store(at, total)
        k.barrier()
        with k.when(k.subgroup_id == 0):
            carry, count = _registers_for(k, self._empty), k.subgroup_count * len(rounds)
            with k.loop(0, count, size) as first:
                before, total = self._over_lanes(self._load(k.smaller(first + lane, count - 1)))
                with k.when(first + lane < count):
                    self._store(first + lane, self._combine(values(carry), before))
                carried, last = values(carry), self._shuffled("shuffle", total, size - 1)
                assign(carry, self._combine(carried, last))
        k.barrier()
        return [
            self._combine(self._load(at), before)
            for at, (before, _) in zip(places, scans, strict=True)
        ]
