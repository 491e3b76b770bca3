"""Functions that make arrays."""

from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..ops.graph import FLOAT, INT, engine_among
from ..runtime import host
from ..runtime.capture import current, refuse_in_recording
from ..runtime.copying import clone
from ..runtime.device import Device, device_of, engine_of
from ..runtime.filling import fill
from ..runtime.geometry import Shape, checked_shape
from ..runtime.view import DType, View
from .array import Array, wrap
from .conversion import assignable, exactly, host_array, storable


def asarray(
    data: Any, dtype: Any = None, device: Device | None = None, *, copy: bool | None = None
) -> Array:
    """Put data on a device: nested sequences, a buffer, `__array__` or host DLPack.

    NumPy data keeps its dtype; Python floats and ints become float32 and int32. An Array is
    returned as it is, unless `dtype`, `device` or `copy=True` asks for another.
    """
    if isinstance(data, Array):
        device = data.device if device is None else device
        wanted = data.dtype if dtype is None else storable(dtype)
        if engine_of(device) is data._view.engine and (wanted == data.dtype or copy is not False):
            return data.astype(wanted, copy=bool(copy))
    if copy is False:
        raise ArgumentError("asarray: this takes a copy, and copy is False")
    refuse_in_recording("making an array of host data")
    engine = engine_of(device)
    values = host_array(data, dtype)
    view = View.new(engine, values.shape, values.dtype)
    host.write(view, host.bytes_of(values))
    return wrap(view)


def zeros(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of zeros, float32 by default."""
    view = View.new(engine_of(device), *_unfolded(shape, dtype))
    fill(view, bytes(view.dtype.itemsize))
    return wrap(view)


def empty(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array to be filled, float32 by default. It never shows what its memory held before."""
    return zeros(shape, dtype, device)


def ones(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of ones, float32 by default."""
    shape, dtype = _unfolded(shape, dtype)
    return full(shape, np.ones((), dtype), device=device)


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
    host.freeze(view, host.bytes_of(values))
    # A replay has to start from these values again, whatever it did to the array last time.
    return wrap(view if current.recorder is None else clone(view))


def _unfolded(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """As in NumPy, a dtype such as that of a `vec4f` binding adds its own axes."""
    if type(dtype) is int:
        raise ArgumentError(f"{dtype} is no dtype; give the shape as one tuple: ({shape}, {dtype})")
    if isinstance(dtype, np.dtype) and dtype.shape:
        shape, dtype = checked_shape(shape) + dtype.shape, dtype.base
    return checked_shape(shape), storable(FLOAT if dtype is None else dtype)


def on_one_device(operation: str, values: list[Any]) -> list[Array]:
    """Arrays for all values. Host data goes to the device that the Arrays among them share."""
    views = [value._view for value in values if isinstance(value, Array)]
    device = device_of(engine_among(operation, views)) if views else None
    return [asarray(value, device=device) for value in values]
