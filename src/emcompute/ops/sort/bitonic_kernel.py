"""The kernel that sorts rows which fit in workgroup memory."""

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import assign, values
from ...compiler.codegen.ordering import Order, precedes, split
from ...compiler.codegen.reducers import either
from ...compiler.ir import Memory, Value, u32
from ...plans.planner import Signature

#: A thread holds `2**HELD_BITS` slots, and so does `HELD_BITS` stages between barriers.
HELD_BITS = 4
HELD = 1 << HELD_BITS


class Bitonic(Signature):
    """A row takes `2**row_bits` slots. Each holds a key and its position in the row, which breaks
    ties and so makes the sort stable. Spare slots have the largest key, and stay last."""

    order: Order
    #: The words of each position that it stores, or 0 if it stores the elements.
    position_words: int

    def build(self, k: KernelBuilder) -> None:
        slots, thread = self.width * HELD, k.local_id[0]
        source = k.bind("source", self.order.words)
        result = k.bind("result", self.position_words or self.order.words, writable=True)
        memory = [k.shared(f"slot{n}", u32, slots) for n in range(1 + self.order.words)]
        length, rows, row_bits = k.word("length"), k.word("rows"), k.word("row_bits")
        last = (k.const(1, u32) << row_bits) - 1
        first_row = k.workgroup() * (k.const(slots, u32) >> row_bits)

        def located(slot: Value) -> tuple[Value, Value, Value]:
            """Where its row starts, its column, and whether there is such an element."""
            row, column = first_row + (slot >> row_bits), slot & last
            return k.smaller(row, rows - 1) * length, column, (row < rows) & (column < length)

        for n in range(HELD):
            start, column, exists = located(slot := thread + n * self.width)
            element = source[k.word("source_start") + start + k.smaller(column, length - 1)]
            key = [k.select(exists, word, 0xFFFFFFFF) for word in self.order.key(k, split(element))]
            for each, word in zip(memory, [column, *key], strict=True):
                each[_banked(slot)] = word
        with k.loop(1, row_bits + 1) as level, k.loop(0, level, HELD_BITS) as done:
            k.barrier()
            self._stages(k, memory, level - done, (k.const(1, u32) << level) & last)
        k.barrier()
        for n in range(HELD):
            start, column, exists = located(slot := thread + n * self.width)
            with k.when(exists):
                found = memory[0][_banked(slot)]
                if self.position_words:
                    found = k.widened(found, self.position_words)
                else:
                    found = source[k.word("source_start") + start + found]
                result[k.word("result_start") + start + column] = found

    def _stages(self, k: KernelBuilder, memory: list[Memory], end: Value, falling: Value) -> None:
        """Run up to `HELD_BITS` stages below `end`. Slots with the bit `falling` sort downwards."""
        thread, low = k.local_id[0], k.binary("max", end, HELD_BITS) - HELD_BITS
        first = ((thread >> low) << (low + HELD_BITS)) | (thread & ((k.const(1, u32) << low) - 1))
        slots = [first | (k.const(n, u32) << low) for n in range(HELD)]
        places = [_banked(slot) for slot in slots]
        held = [[k.register(u32, each[at]) for each in memory] for at in places]
        for bit in reversed(range(HELD_BITS)):
            with k.when(end > bit):
                for n in (n for n in range(HELD) if not n >> bit & 1):
                    a, b = values(held[n]), values(held[n | 1 << bit])
                    swaps = precedes(b, a) ^ ((slots[n] & falling) != 0)
                    lower, upper = either(k, swaps, b, a), either(k, swaps, a, b)
                    assign(held[n], lower)
                    assign(held[n | 1 << bit], upper)
        for at, registers in zip(places, held, strict=True):
            for each, register in zip(memory, registers, strict=True):
                each[at] = register.value


def _banked(slot: Value) -> Value:
    """Where a slot lies, so that neighbouring threads use different banks at every stride."""
    return slot ^ ((slot >> HELD_BITS) & 31)
