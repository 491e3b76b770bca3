"""Moves a view's elements to and from host memory, where they lie in C order."""

from typing import Any

import numpy as np

from ..memory.pool import Allocation
from ..ops.elementwise.copies import COPY
from ..runtime.capture import current, refuse_in_recording
from ..runtime.engine import Engine
from ..runtime.event import Delivery, Event
from ..runtime.queue.transfer import LargeReadback, Piece, Readback
from .copying import clone, contiguous, copy
from .view import View


def bytes_of(array: "np.ndarray[Any, Any]") -> memoryview:
    """The elements in C order; the array's own memory if they lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def write(target: View, data: memoryview) -> None:
    """Queue an upload. `data` is free again on return."""
    refuse_in_recording("writing host data to an array")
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


def frozen(engine: Engine, values: "np.ndarray[Any, Any]") -> View:
    """A new view of a copy of native values, which a recording may make too."""
    view = View.new(engine, values.shape, values.dtype)
    freeze(view, bytes_of(values))
    return view


def read(source: View, memory: memoryview) -> None:
    """Wait for the queued work, and fill `memory`."""
    if current.recorder is not None:
        refuse_in_recording("reading an array")
    if not source.layout.contiguous:
        source = clone(source)
    elif (step := source.allocation.step) is not None and step.rule.key[0] == (COPY,):
        source = _original(source, step)
    source.allocation.engine.read([Piece(source.allocation.buffer, source.offset, memory)])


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
