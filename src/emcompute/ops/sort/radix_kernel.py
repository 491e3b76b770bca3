"""The two kernels of one pass of a radix sort: one counts each tile's digits, and one moves them.

A digit has as many values as a workgroup has threads. Counts lie by row, tile and digit.
"""

from typing import NamedTuple

from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.cooperation import Workgroup
from ...compiler.codegen.ordering import Order, Words, merged, split
from ...compiler.codegen.reducers import SUM
from ...compiler.ir import Memory, Value, atomic, u32
from ...plans.planner import Signature


class Tiling(NamedTuple):
    width: int
    #: The keys of each thread, which must be at least the number of teams.
    items: int
    #: The threads of a team, which rank their keys together in one word of a ballot.
    team: int
    #: Ranking by ballots is quicker than through workgroup memory, but is five times the code.
    has_ballots: bool = True

    @property
    def size(self) -> int:
        return self.width * self.items

    @property
    def digit_bits(self) -> int:
        return self.width.bit_length() - 1

    @property
    def shared_bytes(self) -> int:
        return 4 * (self.size + (self.width // self.team + 3) * self.width)


class _RadixTile:
    """This workgroup's part of a row. Slots past the row's end have the last digit."""

    def __init__(self, k: KernelBuilder, order: Order, tiling: Tiling) -> None:
        self._k, self._order, self._tiling = k, order, tiling
        self.keys, length = k.bind("keys", order.words), k.word("length")
        self.exists = k.workgroup() < k.word("count")
        self.number = k.smaller(k.workgroup(), k.word("count") - 1)
        self.row, tile = coordinates(self.number, [k.word("tiles")])
        self.row_start, self.start = self.row * length, tile * tiling.size
        self.size = k.smaller(length - self.start, tiling.size)

    def load(self, memory: Memory, name: str, slot: Value) -> Value:
        own = self.row_start + self.start + self._k.smaller(slot, self.size - 1)
        return memory[self._k.word(f"{name}_start") + own]

    def digit(self, element: Words, slot: Value) -> Value:
        k, key, shift = self._k, self._order.key(self._k, element), self._k.word("shift")
        bits = key[0] >> (shift & 31)
        if len(key) == 2:
            joined = bits | ((key[1] << 1) << (31 - (shift & 31)))
            bits = k.select(shift < 32, joined, key[1] >> (shift & 31))
        last = self._tiling.width - 1
        return k.select(slot < self.size, bits & last, last)


class CountDigits(Signature):
    order: Order
    tiling: Tiling

    def build(self, k: KernelBuilder) -> None:
        tile, thread = _RadixTile(k, self.order, self.tiling), k.local_id[0]
        counts, own = k.bind("counts", 1, writable=True), k.shared("own", atomic(u32), self.width)
        slots = [thread + n * self.width for n in range(self.tiling.items)]
        elements = [split(tile.load(tile.keys, "keys", slot)) for slot in slots]
        own[thread] = 0
        k.barrier()
        for slot, element in zip(slots, elements, strict=True):
            k.atomic("add", own, tile.digit(element, slot), 1)
        k.barrier()
        with k.when(tile.exists):
            counts[k.word("counts_start") + tile.number * self.width + thread] = own[thread]


class MoveDigits(Signature):
    """It sorts the tile by digit in workgroup memory first, so that stores fall in runs."""

    order: Order
    tiling: Tiling
    #: Whether a row has several tiles. A single tile needs no counts from the others.
    has_sums: bool
    stores_keys: bool
    #: If it stores positions without loading any, they are the keys' positions before this pass.
    loads_positions: bool
    #: The words of each position that it stores, or 0.
    position_words: int

    def build(self, k: KernelBuilder) -> None:
        width, items, team, _ = self.tiling
        tile, group = _RadixTile(k, self.order, self.tiling), Workgroup(k)
        thread = group.thread
        # A team's keys are one run of the tile, so that ranks follow the order of positions.
        first = thread / team * (team * items) + (thread & (team - 1))
        slots = [first + n * team for n in range(items)]
        elements = [split(tile.load(tile.keys, "keys", slot)) for slot in slots]
        if self.has_sums:  # They are loaded now, since no load is moved up past a barrier.
            sums, own = k.bind("sums", 1), k.word("sums_start") + thread
            so_far = sums[own + tile.number * width]
            in_row = sums[own + ((tile.row + 1) * k.word("tiles") - 1) * width]
        digits = [tile.digit(element, slot) for element, slot in zip(elements, slots, strict=True)]
        ordered = k.shared("ordered", atomic(u32), width * items)
        ranker = _Ranker(k, group, self.tiling, ordered)
        ranks = ranker.ranks(digits)

        # From here until the next barrier, a thread looks after the digit of its own number.
        before = [k.const(0, u32)]
        for index in range(width // team):
            before.append(before[-1] + ranker.counts[thread + index * width])
        count, zero = before.pop(), k.const(0, u32)
        if self.has_sums:
            ((in_tile, lower),) = group.exclusive_scan(SUM, [zero, zero], [[count, in_row]])
            shifts = k.shared("shifts", u32, width)
            shifts[thread] = tile.row_start + lower + so_far - count - in_tile
        else:
            ((in_tile,),) = group.exclusive_scan(SUM, [zero], [[count]])
        for index, earlier in enumerate(before):
            ranker.counts[thread + index * width] = in_tile + earlier
        k.barrier()
        places = [
            ranker.counts[ranker.base + digit] + rank
            for digit, rank in zip(digits, ranks, strict=True)
        ]

        rounds = [thread + n * width for n in range(items)]

        def reordered(words: Words) -> Words:
            for place, word in zip(places, words, strict=True):
                ordered[place] = word
            k.barrier()
            found = [ordered[slot] for slot in rounds]
            k.barrier()
            return found

        elements = list(zip(*map(reordered, zip(*elements, strict=True)), strict=True))
        goals = [
            (shifts[tile.digit(each, slot)] if self.has_sums else tile.row_start) + slot
            for each, slot in zip(elements, rounds, strict=True)
        ]

        def store(name: str, stored: list[Value]) -> None:
            memory = k.bind(name, stored[0].type.width, writable=True)
            for slot, goal, value in zip(rounds, goals, stored, strict=True):
                with k.when(tile.exists & (slot < tile.size)):
                    memory[k.word(f"{name}_start") + goal] = value

        if self.stores_keys:
            store("moved_keys", [merged(k, element) for element in elements])
        if self.position_words:
            positions = [tile.start + slot for slot in slots]
            if self.loads_positions:
                memory = k.bind("positions", 1)
                positions = [tile.load(memory, "positions", slot) for slot in slots]
            words = self.position_words
            store("moved_positions", [k.widened(x, words) for x in reordered(positions)])


class _Ranker:
    """Finds, for each key, how many of its team's keys before it have the same digit."""

    def __init__(self, k: KernelBuilder, group: Workgroup, tiling: Tiling, spare: Memory) -> None:
        """`spare` is a tile of workgroup memory, which is free again when the ranks are known."""
        self._k, self._group, self._tiling = k, group, tiling
        width, _, team, _ = tiling
        #: For each team and digit: its keys so far, and the threads that have it now.
        self.counts = k.shared("counts", atomic(u32), width // team * width)
        self._masks = spare
        self.base = group.thread / team * width
        self._bit = k.const(1, u32) << (group.thread & (team - 1))

    def ranks(self, digits: list[Value]) -> list[Value]:
        k, (width, _, team, _) = self._k, self._tiling
        for index in range(width // team):
            self.counts[self._group.thread + index * width] = 0
        k.barrier()
        if not (k.dialect.has_subgroups and self._tiling.has_ballots):
            return self._in_memory(digits)
        ranks = [k.register(u32) for _ in digits]
        with k.when(self._group.has_subgroups & (k.subgroup_size >= team)):
            for register, digit in zip(ranks, digits, strict=True):
                register.value = self._by_ballots(digit)
        with k.otherwise():
            for register, rank in zip(ranks, self._in_memory(digits), strict=True):
                register.value = rank
        k.barrier()
        return [register.value for register in ranks]

    def _by_ballots(self, digit: Value) -> Value:
        k, team = self._k, self._tiling.team
        first = k.subgroup_lane & (2**32 - team)
        peers = k.const((1 << team) - 1, u32)
        for bit in range(self._tiling.digit_bits):
            is_set = (digit & (1 << bit)) != 0
            ballot = k.subgroup("ballot", is_set)
            word = ballot[0]
            for index in range(1, 4):  # With 32 lanes or fewer, compilers drop all this.
                word = k.select((k.subgroup_size > 32) & (first >> 5 == index), ballot[index], word)
            word = word if team == 32 else word >> (first & 31)
            peers &= k.select(is_set, word, ~word)
        earlier, so_far = k.unary("countOneBits", peers & (self._bit - 1)), k.register(u32)
        with k.when(earlier == 0):
            at = self.base + digit
            so_far.value = k.atomic("add", self.counts, at, k.unary("countOneBits", peers))
        before = so_far.value
        return k.subgroup("shuffle", before, first + k.unary("countTrailingZeros", peers)) + earlier

    def _in_memory(self, digits: list[Value]) -> list[Value]:
        k, (width, _, team, _) = self._k, self._tiling
        for index in range(width // team):
            self._masks[self._group.thread + index * width] = 0
        held = k.registers(u32, len(digits))
        for index, digit in enumerate(digits):
            held[index] = digit
        k.barrier()
        with k.loop(0, len(digits)) as item:
            at = self.base + held[item]
            k.atomic("or", self._masks, at, self._bit)
            k.barrier()
            peers, so_far = self._masks[at], self.counts[at]
            earlier = k.unary("countOneBits", peers & (self._bit - 1))
            held[item] = so_far + earlier
            k.barrier()
            with k.when(earlier == 0):
                self.counts[at] = so_far + k.unary("countOneBits", peers)
                self._masks[at] = 0
            k.barrier()
        return [held[index] for index in range(len(digits))]
