"""What the threads of a kernel do together: atomics, barriers and sums over a workgroup."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen.reducers import ends_of
from ...compiler.ir import Value, u32
from ...core.geometry import power_of_two
from ...core.promotion import BOOL, INT, LONG, accumulator
from ...errors import ArgumentError
from . import arithmetic, memory
from .memory import ArrayPart
from .storage import LOCAL, SHARED, Storage
from .values import NumberType, Traced, Vec, described, python_int
from .writer import Writer

_UPDATES = {"add": op.ADD, "min": op.MINIMUM, "max": op.MAXIMUM}


def atomic(k: Writer, name: str, array: Any, index: Any, values: Any, is_used: bool) -> Any:
    """`values` is the new one, after the expected one if there is one. A vector is updated one
    component at a time. `is_used` says whether anything needs the old value."""
    if not isinstance(array, ArrayPart) or array.storage.space == LOCAL:
        raise ArgumentError(
            f"atomic_{name} takes an argument or a shared array, not {described(array)}"
        )
    part = memory.subscripted(k, array, index)
    if len(part.axes) > 1 or part.dtype.names or (part.axes and name == "compare_exchange"):
        raise ArgumentError(f"atomic_{name}: give all the indices of '{array.name}', as a tuple")
    k.note_write(part.storage.key)
    k.notes(("updated", part.storage.key, frozenset()))  # So a `+=` there is atomic too.
    if name != "add" and part.source is not None:
        k.notes(("argument contested", part.source))
    if is_used or "exchange" in name:
        k.notes("depends on order")
    found = []
    for at, value in memory.elements(k, part, values[-1]):
        given = [arithmetic.converted(k, x, at.dtype).value for x in (*values[:-1], value)]
        old = k.register(given[0].type) if is_used else None
        with memory.writing(k, at):
            k.marked(given[-1], name, given[-1], element=at)
            result = updated(k, name, at, given, is_used)
            if old is not None:
                old.value = result
        found.append(old and Traced(old.value, NumberType.whole(at.dtype, varies=True)))
    return Vec(found) if part.axes else found[0]


def declares_atomic(k: Writer, at: ArrayPart, needs_bits: bool) -> bool:
    """Whether this pass has declared the memory as atomics, and as integers if it `needs_bits`.
    The next pass will."""
    flags = ["atomic"] + ["bits"] * needs_bits
    return False not in [k.notes((flag, at.storage.key)) for flag in flags]


def updated(k: Writer, name: str, at: ArrayPart, given: list[Value], is_used: bool) -> Value:
    storage, dtype, address = at.storage, at.dtype, memory.address(k, at)
    is_long_sum = name == "add" and dtype.kind in "iu"
    if (dtype.itemsize > 4 and not is_long_sum) or at.grain < min(dtype.itemsize, 4):
        raise ArgumentError(
            f"GPUs have no atomic_{name} on the {dtype} of '{at.name}'; use an aligned array of "
            "int32, uint32 or float32"
        )
    if not declares_atomic(k, at, dtype.kind == "f" and name != "add"):
        return given[0]
    if storage.dtype is not None and name != "compare_exchange":
        return k.atomic(name, storage.memory, address, given[0])
    if dtype.itemsize <= 4 and name in _UPDATES:
        return by_exchanges(k, at, lambda old: _UPDATES[name].code(k, old, *given))
    if dtype.itemsize <= 4:
        return by_exchanges(k, at, lambda _: given[-1], *given[:-1])
    # Whoever makes the low word wrap adds the carry, so the sum is right once all are done.
    (index, _, _), (above, _, _) = storage.pieces(address, dtype, at.grain)
    codec = k.codec(dtype)
    low, high = codec.encode(given[0])
    before = k.atomic("add", storage.memory, index, low)
    carried = high + k.cast(before + low < low, u32)
    if is_used:
        problem = "atomic_add has no old value where 64 bits pass a multiple of 2**32; use int32"
        k.check(carried == 0, True, "limit", problem)
    with k.when(carried != 0):
        k.atomic("add", storage.memory, above, carried)
    return codec.decode([before, storage.memory[above]])


def by_exchanges(
    k: Writer, at: ArrayPart, change: Callable[[Value], Value], expected: Value | None = None
) -> Value:
    """Try to replace an element of up to a word until no other thread has come between, or until
    it is not what is `expected`. Gives the old value."""
    words, codec = at.storage.memory, k.codec(at.dtype)
    ((index, shift, _),) = at.storage.pieces(memory.address(k, at), at.dtype, at.grain)
    seen = k.register(words.type, words[index])

    def element() -> Value:
        word = k.bitcast(seen.value, u32)
        return codec.decode([word if shift is None else word >> shift])

    with k.while_():
        old, word = element(), seen.value
        if expected is not None:
            with k.when(codec.encode(old)[0] != codec.encode(expected)[0]):
                k.break_()
        (new,) = codec.encode(change(old))
        if shift is not None:
            new = (word & ~(k.const((1 << codec.bits) - 1, u32) << shift)) | (new << shift)
        seen.value, is_done = k.compare_exchange(words, index, word, k.bitcast(new, words.type))
        with k.when(is_done):
            k.break_()
    return element()


def _gather(k: Writer, what: str) -> None:
    k.notes("barrier")
    if k.is_divergent:
        k.doubt = k.doubt or k.spot.text.error(
            f"only some threads of a workgroup may reach this {what}, and they would wait for "
            "ever; move it out of any condition or loop that depends on the thread or on memory "
            "that the kernel writes, and before any such return",
            k.spot.offset,
        )


def barrier(k: Writer) -> None:
    _gather(k, "barrier")
    # A write has to be seen by any read, and must not overtake a later write or atomic.
    written = [key for key in k.buffer_keys if k.assumes(("written", key))]
    if any(k.assumes(("read", key)) or key in k.written_so_far for key in written):
        k.storage_barrier()
    k.barrier()


def reduced(k: Writer, name: str, x: Any) -> Traced:
    """A tree in workgroup memory, in an order that is the same on every device."""
    _gather(k, f"workgroup_{name}")
    kind, width = k.type_of(x), math.prod(k.size)
    if name != "sum" and kind.dtype.kind == "c":
        raise ArgumentError(f"workgroup_{name} takes no complex numbers")
    if name == "sum" and kind.is_integer and kind.is_weak:
        found = (
            python_int(min(kind.low, 0) * width, max(kind.high, 0) * width)
            if kind.fits(INT)
            else NumberType.whole(LONG, True)
        )
    elif name == "sum":
        found = NumberType.whole(accumulator(kind.dtype), kind.is_weak)
    else:
        found = kind._replace(varies=False, dtype=INT if kind.dtype == BOOL else kind.dtype)
    dtype, operation = found.dtype, _UPDATES["add" if name == "sum" else name]
    value = arithmetic.cast(k, x, dtype).value
    if k.is_live is not None:
        idle = 0 if name == "sum" else ends_of(dtype)[name == "min"]
        value = k.select(k.is_live, value, k.literal(idle, NumberType(dtype)).value)
    key = "partial", dtype
    if key not in k.scratch:
        k.scratch[key] = Storage(k, key, "partial", SHARED, dtype, 4, width * dtype.itemsize)
    partial = k.scratch[key].memory
    lanes = zip(k.local_id, np.cumprod([1, *k.size[:0:-1]]).tolist(), strict=False)
    thread: Any = sum([memory.times(own, step) for own, step in lanes][1:], k.local_id[0])
    partial[thread] = value
    for half in [1 << n for n in reversed(range(power_of_two(width).bit_length() - 1))]:
        k.barrier()
        with k.when(thread < min(half, width - half)):
            partial[thread] = operation.code(k, partial[thread], partial[thread + half])
    return Traced(k.agreed(partial, 0), found)
