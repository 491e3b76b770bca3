"""Moves a view's elements to and from host memory, where they lie in C order."""

from typing import Any

import numpy as np

from .capture import refuse_in_recording
from .copying import clone, contiguous, copy
from .event import Delivery, Event
from .transfer import LargeReadback, Piece, Readback
from .view import View


def bytes_of(array: "np.ndarray[Any, Any]") -> memoryview:
    """The elements in C order; the array's own memory if they lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def write(target: View, data: memoryview) -> None:
    """Queue an upload. `data` is free again on return."""
    refuse_in_recording("writing host data to an array")
    freeze(target, data)


def freeze(target: View, data: memoryview) -> None:
    """Like `write`, but a recording may do it, to new memory: once, now, and not on replay."""
    engine = target.engine
    direct = target if target.owns_padding else View.new(engine, target.shape, target.dtype)
    engine.upload([_piece(direct, data)])
    copy(target, direct)
    engine.settle()


def read(source: View, memory: memoryview) -> None:
    """Wait for the queued work, and fill `memory`."""
    refuse_in_recording("reading an array")
    source = contiguous(source)
    source.engine.read([_piece(source, memory)])


def read_later(source: View, memory: memoryview) -> tuple[Event, Delivery]:
    """Take the values at this point of the queue. The delivery fills `memory` with them."""
    refuse_in_recording("reading an array")
    engine = source.engine
    # Staging is bounded, so a very large read waits in device memory.
    source = contiguous(source) if LargeReadback.takes(_piece(source, memory)) else clone(source)
    piece = _piece(source, memory)
    engine.check()
    with engine.lock:
        engine.check()
        if not (memory and LargeReadback.takes(piece)):
            delivery = Delivery(engine, lambda: engine.read([_piece(source, memory)]))
        elif Readback.takes([piece]):
            delivery = Delivery(engine, Readback(engine.queue, [piece]).deliver)
        else:
            delivery = Delivery(engine, LargeReadback(engine.queue, piece).deliver)
        return Event(engine, engine.queue.flush(), delivery), delivery


def _piece(view: View, memory: memoryview) -> Piece:
    return Piece(view.allocation.buffer, view.offset, memory)
