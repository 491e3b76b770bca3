"""Copies and fills of views."""

import numpy as np

from ..core.geometry import Shape
from ..core.layout import DType, dense_layout
from ..ops.elementwise.copies import COPY, FILL, SET
from ..runtime.engine import Engine
from ..runtime.queue.transfer import Piece
from .deferral import run
from .view import View

_UNITS = (1, 2, 4, 8)


def copy(target: View, source: View) -> None:
    """Queue a copy between views of one shape and item size. They may overlap."""
    source = source if source.dtype == target.dtype else source.reinterpret(target.dtype)
    run(target.engine, (COPY,), [source], out=target)


def clone(source: View) -> View:
    """A contiguous copy."""
    return run(source.allocation.engine, (COPY,), [source])


def contiguous(view: View) -> View:
    return view if view.layout.contiguous else clone(view)


def fill(target: View, item: bytes) -> None:
    """Queue setting every element to the bytes of one item."""
    engine, is_zero, layout = target.allocation.engine, not any(item), target.layout
    if not layout.shape and layout.dtype.kind in "biufc":  # It can join other steps on elements.
        run(engine, (SET, layout.dtype), (), np.frombuffer(item, layout.dtype).tolist(), target)
    elif is_zero or len(item) in _UNITS:
        call = (FILL, dense_layout((), layout.dtype))
        run(engine, call, (), _bits(item), target)
    else:
        copy(target, _uploaded(engine, item, target.dtype).broadcast(target.shape, "fill"))


def filled(engine: Engine, shape: Shape, dtype: DType, item: bytes = b"") -> View:
    """A new array of one item, by default of zeros."""
    is_zero = not any(item)
    if is_zero or len(item) in _UNITS:
        call = (FILL, dense_layout(shape, dtype))
        return run(engine, call, (), _bits(item))
    return clone(_uploaded(engine, item, dtype).broadcast(shape, "fill"))


def _bits(item: bytes) -> list[int]:
    return [int.from_bytes(item, "little")] if any(item) else []


def _uploaded(engine: Engine, item: bytes, dtype: DType) -> View:
    one = View.new(engine, (), dtype)
    engine.upload([Piece(one.allocation.buffer, 0, memoryview(item))])
    return one
