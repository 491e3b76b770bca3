"""Moves a view's elements to and from host memory, where they lie in C order."""

from typing import Any

import numpy as np

from ..memory.pool import Allocation
from ..ops.elementwise.copies import COPY
from ..runtime.capture import current, living_tapes, refuse_in_recording, tapes
from ..runtime.engine import Engine
from ..runtime.event import Delivery, Event
from ..runtime.queue.transfer import LargeReadback, Piece, Readback
from .copying import clone, contiguous, copy
from .view import View

#: The largest read that counts as one element, and how much is then read around it.
_ELEMENT_BYTES, _PAGE_BYTES = 16, 4096
#: Indices of up to the first size are downloaded after `_CHECKED_USES` uses, and one more use for
#: each `_BYTES_PER_USE` of them.
_MOST_INDEX_BYTES, _CHECKED_USES, _BYTES_PER_USE = 64 << 20, 16, 32 << 10


def bytes_of(array: "np.ndarray[Any, Any]") -> memoryview:
    """The elements in C order; the array's own memory if they lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def write(target: View, data: memoryview) -> None:
    """Queue an upload. `data` is free again on return."""
    refuse_in_recording("writing host data to an array")
    for tape in living_tapes():
        tape.before_upload(target)
    target.engine.catch_up()
    target.engine.protect([target.allocation])
    freeze(target, data)


def freeze(target: View, data: memoryview) -> None:
    """Like `write`, but a recording may do it, to new memory: once, now, and not on replay."""
    engine = target.engine
    direct = target if target.fills(4) else View.new(engine, target.shape, target.dtype)
    engine.upload([_piece(direct, data)])
    if direct is not target:
        copy(target, direct)
    elif target.nbytes == target.allocation.size:
        engine.faults.marks.pop(target.allocation.buffer, None)
    with engine.lock:
        engine.queue.settle()


def overlaps_itself(array: "np.ndarray[Any, Any]") -> bool:
    """Whether two elements of a host array share memory, as in sliding windows. Such a pair can
    be moved until one has index 0 on the first axis where they differ, and both on earlier ones.
    """
    if array.flags.forc:
        return False
    parts = (array[(0,) * axis] for axis in range(array.ndim))
    return any(np.shares_memory(part[:1], part[1:]) for part in parts)


def frozen(engine: Engine, values: "np.ndarray[Any, Any]") -> View:
    """A new view of a copy of native values, which a recording may make too."""
    view = View.new(engine, values.shape, values.dtype)
    freeze(view, bytes_of(values))
    return view


def read(source: View, memory: memoryview) -> None:
    """Wait for the queued work, and fill `memory`."""
    if current.recorder is not None:
        refuse_in_recording("reading an array")
    if tapes:
        _check_leaving(source)
    if not source.layout.contiguous:
        source = clone(source)
    elif (step := source.allocation.step) is not None and step.rule.key[0] == (COPY,):
        source = _original(source, step)
    if not (0 < len(memory) <= _ELEMENT_BYTES < source.allocation.size and _recall(source, memory)):
        source.allocation.engine.read([Piece(source.allocation.buffer, source.offset, memory)])


def _check_leaving(source: View) -> None:
    for tape in living_tapes() if source.dtype.kind in "fcV" else ():
        tape.before_download([source.allocation])


def facts_about(view: View) -> dict[Any, Any]:
    """What is known of its allocation's contents. Nothing is, if a fault may have spoiled them."""
    engine = view.engine
    engine.check()
    if engine.backlog.steps and engine.backlog.has_writes:
        engine.catch_up()
    is_marked = view.allocation.buffer in engine.faults.marks
    return {} if is_marked else engine.contents.facts(view.allocation)


def lies_within(indices: View, low: int, high: int) -> bool:
    """Whether some indices are known to be from `low` and below `high`, so that a kernel need not
    report on them. That is found out for an array that is used again and again unchanged, such as
    a mesh's, once the reports have cost as much as downloading it does."""
    allocation, layout = indices.allocation, indices.layout
    engine, size, dtype = allocation.engine, allocation.size, layout.dtype
    is_plain = dtype.kind in "iu" and layout.is_aligned and layout.size > 0
    if not is_plain or size > _MOST_INDEX_BYTES or allocation.step or current.recorder is not None:
        return False
    facts = facts_about(indices)
    if type(known := facts.get(dtype, 0)) is int:
        facts[dtype] = known + 1
        if known < _CHECKED_USES + size // _BYTES_PER_USE:
            return False
        values = np.empty(size // dtype.itemsize, dtype)
        engine.read([Piece(allocation.buffer, 0, bytes_of(values))], raises_faults=False)
        known = facts[dtype] = int(values.min()), int(values.max())
    return bool(low <= known[0] and known[1] < high)


def _recall(source: View, memory: memoryview) -> bool:
    """From the second element that is read of an array which has not changed, read a whole page."""
    allocation, facts = source.allocation, facts_about(source)
    if allocation.engine.faults.marks or allocation.engine.faults.held:
        return False  # Each read has to raise a fault that came before it.
    start, page = facts.get("page", (None, b""))
    if start is None:
        facts["page"] = 0, b""
        return False
    if not start <= source.offset <= start + len(page) - len(memory):
        start = source.offset & -_PAGE_BYTES
        page = bytearray(min(_PAGE_BYTES + _ELEMENT_BYTES, allocation.size - start))
        allocation.engine.read([Piece(allocation.buffer, start, memoryview(page))])
        facts["page"] = start, page
    memory[:] = page[source.offset - start : source.offset - start + len(memory)]
    return True


def _original(copy: View, step: Any) -> View:
    """`a[i].item()` needs no kernel: a copy that still waits is read where it comes from, if
    nothing has been written since."""
    for memory, offset, layout in step.operands[:1]:
        is_plain = type(memory) is Allocation and layout.contiguous and not step.backlog.has_writes
        if is_plain and step.stored is None and step.backlog is copy.engine.backlog:
            return View(memory, offset + copy.offset, copy.layout)
    return copy


def read_later(source: View, memory: memoryview) -> tuple[Event, Delivery]:
    """Take the values at this point of the queue. The delivery fills `memory` with them."""
    refuse_in_recording("reading an array")
    _check_leaving(source)
    engine = source.engine
    engine.catch_up()
    # Staging is bounded, so a very large read waits in device memory.
    source = contiguous(source) if LargeReadback.takes(_piece(source, memory)) else clone(source)
    piece = _piece(source, memory)
    engine.check()
    with engine.lock:
        engine.check()
        if not (memory and LargeReadback.takes(piece)):
            deliver = lambda: engine.read([_piece(source, memory)])  # noqa: E731
        elif Readback.takes([piece]):
            deliver = Readback(engine.queue, [piece]).deliver
        else:
            deliver = LargeReadback(engine.queue, piece).deliver
        delivery = Delivery(engine, piece.buffer, deliver)
        return Event(engine, engine.queue.flush(), delivery), delivery


def _piece(view: View, memory: memoryview) -> Piece:
    return Piece(view.allocation.buffer, view.offset, memory)
