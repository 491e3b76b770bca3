"""Visits the iterations of a loop from the last to the first, each with the state that it had.

A thread has room for a few dozen states. It keeps some on the way to an iteration, and starts from
the nearest. So a loop of up to about a thousand iterations is computed twice more, and each
doubling beyond that adds half a pass.
"""

import re
from collections.abc import Callable, Sequence

from ...compiler.ir import Memory, Register, Value, u32
from ...compiler.ir.nodes import Op
from ..translation.writer import Writer

_MOST_SLOTS, _MOST_BYTES = 48, 8 << 10


def _bytes_of(zero: Value) -> int:
    count = re.search(r", (\d+)>", zero._text)
    return zero.type.bits // 8 * (1 + (zero.type.kind == "c")) * int(count[1] if count else 1)


def in_reverse(
    k: Writer,
    count: Value,
    state: Sequence[tuple[Register, Value]],
    iterate: Callable[[Value, bool], None],
) -> None:
    """`state` has what one iteration leaves to the next, each with its zero. `iterate` writes the
    iteration with some number: forward, or forward and then back."""
    if not state:
        with k.loop(0, count) as done:
            iterate(count - 1 - done, True)
        return
    size = sum(_bytes_of(zero) for _, zero in state)
    slots = max(min(_MOST_SLOTS, _MOST_BYTES // size), 2)
    top, at = k.register(u32), k.register(u32)
    stacks = [(at, k.registers(u32, slots))]
    for register, zero in state:
        kind = f"array<{zero._text.removesuffix('()')}, {slots}>()"
        name = k._declared(Value(k, zero.type, Op.NAME, kind))
        stacks.append((register, Memory(name, slots, True, False)))

    def save() -> None:
        for register, stack in stacks:
            stack[top.value] = register.value

    save()
    with k.loop(0, count) as done:
        target = count - 1 - done
        for register, stack in stacks:
            register.value = stack[top.value]
        with k.when((at.value == target) & (top.value > 0)):
            top.value -= 1
        with k.while_(lambda: at.value < target):
            gap, free = target - at.value, slots - 1 - top.value
            # Single steps if all fit; else strides that later fit as single steps; else halves.
            stride = k.select(gap <= free * (free + 1) / 2, free, gap / 2)
            stride = k.select(free == 0, gap, k.select(gap <= free, 1, stride))
            with k.loop(at.value, stop := at.value + stride) as number:
                iterate(number, False)
            at.value = stop
            with k.when(stop < target):
                top.value += 1
                save()
        iterate(target, True)
