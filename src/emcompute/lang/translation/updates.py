"""`a[i] += v` and its kin, where several threads may update one element. None of them is lost: it
is atomic if a GPU has a way, and otherwise threads that collide are a fault."""

from collections.abc import Callable
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Value
from ...core.promotion import FLOAT, check_numeric, promote
from ...errors import ArgumentError
from . import arithmetic, cooperation, memory
from .memory import ArrayPart
from .values import NumberType, Traced
from .writer import Writer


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
    has_sum = dtype == FLOAT or (dtype.kind in "iu" and dtype.itemsize >= 4)
    if is_aligned and is_sum and keeps_dtype and has_sum:
        cooperation.updated(k, "add", at, [_addend(k, at, operation, x)], False)
    # The gradient of a float's other updates takes each element to be one thread's.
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
