"""Functions that make arrays."""

from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..runtime import host
from ..runtime.capture import current, refuse_in_recording
from ..runtime.copying import clone, fill
from ..runtime.device import Device, engine_of
from ..runtime.geometry import checked_shape
from ..runtime.view import View
from .array import Array, wrap
from .conversion import FLOAT, INT, assignable, bytes_of, exactly, host_array, storable


def asarray(
    data: Any, dtype: Any = None, device: Device | None = None, *, copy: bool | None = None
) -> Array:
    """Put data on a device: nested sequences, a buffer, `__array__` or host DLPack.

    NumPy data keeps its dtype; Python floats and ints become float32 and int32. An Array is
    returned as it is, unless `dtype`, `device` or `copy=True` asks for another.
    """
    if isinstance(data, Array):
        device = data.device if device is None else device
        is_same = dtype is None or storable(dtype) == data.dtype
        if is_same and engine_of(device) is data._view.engine:
            return data.copy() if copy else data
    if copy is False:
        raise ArgumentError("asarray: this takes a copy, and copy is False")
    refuse_in_recording("making an array of host data")
    engine = engine_of(device)
    values = host_array(data, dtype)
    view = View.new(engine, values.shape, values.dtype)
    host.write(view, bytes_of(values))
    return wrap(view)


def zeros(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of zeros, float32 by default."""
    view = View.new(engine_of(device), checked_shape(shape), storable(_or_float(dtype)))
    fill(view, bytes(view.dtype.itemsize))
    return wrap(view)


def empty(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array to be filled, float32 by default. It never shows what its memory held before."""
    return zeros(shape, dtype, device)


def ones(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of ones, float32 by default."""
    return full(shape, np.ones((), storable(_or_float(dtype))), device=device)


def full(shape: Any, fill_value: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of one value, with that value's dtype by default."""
    if dtype is None:
        value = host_array(fill_value)
    else:
        value = assignable(fill_value, storable(dtype), "full", "unsafe")
    if value.shape:
        raise ArgumentError(f"full: fill_value has shape {value.shape}; give a single value")
    view = View.new(engine_of(device), checked_shape(shape), value.dtype)
    fill(view, value.tobytes())
    return wrap(view)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    device: Device | None = None,
) -> Array:
    """Evenly spaced values as in NumPy: int32 from integers, and float32 from floats."""
    try:
        wide = np.arange(start, stop, step)
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        raise ArgumentError(f"arange({start!r}, {stop!r}, {step!r}): {error}") from None
    if dtype is None:
        dtype = FLOAT if wide.dtype.kind == "f" else INT
    values = exactly(wide, storable(dtype), "; pass dtype= to choose a wider type")
    view = View.new(engine_of(device), values.shape, values.dtype)
    host.freeze(view, bytes_of(values))
    # A replay has to start from these values again, whatever it did to the array last time.
    return wrap(view if current.recorder is None else clone(view))


def _or_float(dtype: Any) -> Any:
    return FLOAT if dtype is None else dtype
