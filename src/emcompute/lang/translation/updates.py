"""`a[i] += v` and its kin, which lose no thread's update.

An element is a thread's own, and needs only a load and a store, if the thread's ids can be worked
out from its indices, and in the same way at every update of that memory. `a[y * width + x]` gives
`y` by division and `x` as the remainder, provided that `x < width`. `a[i]` and `a[i + 1]` each give
`i`, but in different ways. Any other update is atomic if a GPU has a way, and otherwise threads
that collide are a fault.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from ...compiler.codegen import operations as op
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Value
from ...core.promotion import FLOAT, check_numeric, promote
from ...errors import ArgumentError
from . import arithmetic, cooperation, memory
from .memory import ArrayPart
from .storage import LOCAL, SHARED
from .values import NumberType, Traced, leaves
from .writer import Writer

#: The name and the axis of an id, and then the steps that lead from it to an index.
_Trail: TypeAlias = tuple[Hashable, ...]
#: The most steps that are followed back from an index.
_DEPTH = 6


def is_own(k: Writer, part: ArrayPart) -> bool:
    """Note an update of the part. Gives whether no other thread can update the same elements."""
    if part.storage.space == LOCAL:
        return True
    trails = {(*each, axis) for axis, x in part.indices for each in _trails(k, x, _DEPTH)}
    k.notes(("updated", part.storage.key, frozenset(trails)))
    flags: Any = [flag for flag in k.found.flags if isinstance(flag, tuple)]
    others = [flag[2] for flag in flags if flag[:2] == ("updated", part.storage.key)]
    known = {trail[:2] for trail in trails.intersection(*others)}
    needed = ["local_id"] + ["workgroup_id"] * (part.storage.space != SHARED)
    return all(
        ("thread_id", axis) in known or all((name, axis) in known for name in needed)
        for axis in range(len(k.size))
    )


def _trails(k: Writer, x: Traced, depth: int) -> set[_Trail]:
    """The ways to work out an id from `x`. There are none if it may be negative, and so wrap."""
    found: set[_Trail] = {
        (name, axis)
        for name, ids in k.ids.items()
        for axis, each in enumerate(leaves(ids))
        if each.value is x.value
    }
    if found or not depth or x.value not in k.prover.terms:
        return found

    def follow(inner: Traced, *step: Hashable) -> None:
        found.update((*trail, step) for trail in _trails(k, inner, depth - 1))

    def split(product: Traced, rest: Traced) -> None:
        for quotient, divisor in _orders(k, product, op.MULTIPLY):
            is_natural = quotient.type.low >= 0 or _trails(k, quotient, depth - 1)
            if is_natural and _is_below(k, rest, divisor):
                follow(quotient, "quotient", _fixed(k, divisor))
                follow(rest, "remainder", _fixed(k, divisor))

    operation, a, b = k.prover.terms[x.value]
    if operation is range and _is_below(k, a, b):
        follow(a, "remainder", _fixed(k, b))
    split(x, k.traced(0))
    for one, other in _orders(k, x, op.ADD):
        split(one, other)
    for one, other in [(a, b)] if operation is op.SUBTRACT else _orders(k, x, op.ADD):
        if x.type.low >= 0 and _fixed(k, other) is not None:
            follow(one, operation, _fixed(k, other))
    return found


def _orders(k: Writer, x: Traced, wanted: Operation) -> list[tuple[Traced, Traced]]:
    """Its two operands in either order, if it is the result of that operation."""
    terms = k.prover.terms.get(x.value)
    return [terms[1:], terms[:0:-1]] if terms and terms[0] is wanted else []


def _fixed(k: Writer, x: Traced) -> Any:
    """A constant, or one of the launch's sizes, if it is exactly that; and otherwise None."""
    return x.type.low if x.type.low == x.type.high else k.prover.exactly.get(x.value)


def _is_below(k: Writer, x: Traced, end: Traced) -> bool:
    """Whether it is from 0 up to `end`, which is fixed."""
    if x.type.low < 0 or (size := _fixed(k, end)) is None:
        return False
    length = size if isinstance(size, int) else Traced(end.value, end.type, {size: 0})
    return k.prover.is_in_range(x, length)


def update(
    k: Writer, part: ArrayPart, operation: Operation | None, right: Callable[[], Any]
) -> None:
    """`operation` is None for `@=`, and `right` evaluates the right side."""
    writes, value = k.written_so_far[part.storage.key], right()
    # Python loads the element before it evaluates the right side, and an atomic loads it after.
    if operation is None or k.written_so_far[part.storage.key] != writes:
        cause = "a matrix product" if operation is None else "a right side that writes the array"
        raise ArgumentError(
            f"threads may share this element of '{part.name}', and {cause} cannot be atomic; "
            "if they do not, write a[i] = a[i] ... in place of the augmented assignment"
        )
    for at, x in memory.elements(k, part, value):
        check_numeric("a kernel", at.dtype)
        if k.marks is None:
            with memory.writing(k, at):
                _update_element(k, at, operation, x)
        else:
            _note_for_gradient(k, at, operation, x)


def _update_element(k: Writer, at: ArrayPart, operation: Operation, x: Any) -> None:
    def change(old: Value) -> Value:
        own = Traced(old, NumberType.whole(dtype, varies=True))
        return arithmetic.converted(k, arithmetic.operated(k, operation, own, x), dtype).value

    storage, dtype, address = at.storage, at.dtype, memory.address(k, at)
    is_sum, is_aligned = operation in (op.ADD, op.SUBTRACT), at.grain >= min(dtype.itemsize, 4)
    keeps_dtype = promote(dtype, arithmetic.for_promotion(k.type_of(x))) == dtype
    k.note_write(storage.key)
    if not is_sum and dtype.kind in "fc" and at.source is not None:
        k.notes(("argument contested", at.source))  # Its gradient needs the order of the threads.
    has_sum = dtype == FLOAT or (dtype.kind in "iu" and dtype.itemsize >= 4)
    if is_aligned and is_sum and keeps_dtype and has_sum:
        cooperation.updated(k, "add", at, [_addend(k, at, operation, x)], False)
    elif is_aligned and dtype.itemsize <= 4 and (is_sum or dtype.kind != "f"):
        if cooperation.declares_atomic(k, at, dtype.kind == "f"):
            cooperation.by_exchanges(k, at, change)
    elif not k.is_checked:
        storage.store(address, dtype, at.grain, change(storage.load(address, dtype, at.grain)))
    elif cooperation.declares_atomic(k, at, True):
        problem = (
            f"threads update the same element of '{at.name}' at once, which would lose updates; "
            "they can add to aligned float32 or integers, or else let one thread do it"
        )
        k.check(storage.replace(address, dtype, at.grain, change), True, "argument", problem)


def _addend(k: Writer, at: ArrayPart, operation: Operation, x: Any) -> Value:
    own = arithmetic.converted(k, x, at.dtype)
    return k.traced(own if operation is op.ADD else arithmetic.operated(k, op.NEGATIVE, own)).value


def _note_for_gradient(k: Writer, at: ArrayPart, operation: Operation, x: Any) -> None:
    """A backward kernel repeats an update only to read it back, so it needs no atomic. But a sum
    has to leave the element's cotangent in place for the other threads, as `atomic_add` does."""
    marks = k.marks
    if operation in (op.ADD, op.SUBTRACT) and at.dtype.kind in "fc":
        addend = _addend(k, at, operation, x)
        with memory.writing(k, at):
            k.marked(addend, "add", addend, element=at)
        k.marks = None
    try:
        memory.store(k, at, arithmetic.operated(k, operation, memory.loaded(k, at), x))
    finally:
        k.marks = marks
