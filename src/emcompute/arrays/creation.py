"""Functions that make arrays."""

import functools
import math
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..memory.geometry import Shape, checked_shape
from ..memory.layout import DType
from ..memory.sizes import check_fits
from ..ops import ranges
from ..ops.promotion import FLOAT, INT
from ..resident import host, planning
from ..resident.copying import clone, filled
from ..runtime.capture import recorder
from ..runtime.device import Device, engine_of
from .array import Array, wrap
from .conversion import exactly, host_array, item_bytes, storable, uploaded
from .operators import Operators

__all__ = ["arange", "asarray", "empty", "full", "ones", "zeros"]

_PLAIN = {int, float}
_WIDER = "; pass dtype= to choose a wider type"
_LONG: DType = np.dtype(np.int64)
_DOUBLE: DType = np.dtype(np.float64)


def asarray(
    data: Any, dtype: Any = None, device: Device | None = None, *, copy: bool | None = None
) -> Array:
    """Put data on a device.

    Args:
        data: Nested sequences, a buffer, or anything with `__array__` or host DLPack. An Array is
            returned as it is, unless `dtype`, `device` or `copy` asks for another.
        dtype: By default NumPy data keeps its own, and Python's floats and ints become float32 and
            int32.
        device: By default `default_device()`, or an Array's own.
        copy: True always copies, and False raises in place of copying.

    Example:
        emc.asarray([[1, 2]], np.float16)  # [[1.0, 2.0]]
    """
    if isinstance(data, Operators):
        array: Any = data
        if dtype is None and device is None and not copy and type(data) is Array:
            data._view.engine.check()
            return data
        device = array.device if device is None else device
        wanted = data.dtype if dtype is None else storable(dtype)
        is_here = engine_of(device) is engine_of(array.device)
        if is_here and (wanted == data.dtype or copy is not False):
            return data.astype(wanted, copy=bool(copy))
    if copy is False:
        raise ArgumentError("asarray: this takes a copy, and copy is False")
    return wrap(uploaded(engine_of(device), data, dtype))


def zeros(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of zeros, float32 by default.

    Example:
        emc.zeros((1, 2), np.int32)  # [[0, 0]]
    """
    return wrap(filled(engine_of(device), *_unfolded(shape, dtype)))


def empty(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array to be filled, float32 by default. It never shows what its memory held before.

    Example:
        emc.add([1.0, 2.0], 1, out=emc.empty(2))  # [2.0, 3.0]
    """
    return zeros(shape, dtype, device)


def ones(shape: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of ones, float32 by default.

    Example:
        emc.ones(2)  # [1.0, 1.0]
    """
    shape, dtype = _unfolded(shape, dtype)
    one = np.ones((), dtype).tobytes() if dtype.names else item_bytes(True, dtype, "ones")
    return wrap(filled(engine_of(device), shape, dtype, one))


def full(shape: Any, fill_value: Any, dtype: Any = None, device: Device | None = None) -> Array:
    """An array of one value, by default with that value's dtype.

    Example:
        emc.full(2, 7)  # [7, 7]
    """
    if dtype is not None:
        dtype = storable(dtype)
    else:
        is_usual = type(fill_value) is float or (
            type(fill_value) is int and abs(fill_value) < 2**31
        )
        dtype = storable(type(fill_value)) if is_usual else host_array(fill_value).dtype
    item = item_bytes(fill_value, dtype, "full")
    return wrap(filled(engine_of(device), checked_shape(shape), dtype, item))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    device: Device | None = None,
) -> Array:
    """Evenly spaced values as in NumPy, from `start` up to but not including `stop`.

    Args:
        start: Given alone, it is the stop, and the start is 0.
        dtype: By default int32 from integers, and float32 from floats.

    Example:
        emc.arange(1, 2, 0.5)  # [1.0, 1.5]
    """
    engine, given = engine_of(device), (start, stop, step)
    bounds = [0, start, step] if stop is None else [start, stop, step]
    if not (kinds := set(map(type, bounds))) <= _PLAIN:
        bounds = [x.item() if isinstance(x, np.integer | np.float64) else x for x in bounds]
        kinds = set(map(type, bounds))
    try:
        count = max(0, _count(*bounds))
        if kinds <= _PLAIN:
            wanted = storable(dtype) if dtype is not None else FLOAT if float in kinds else INT
            if way := _on_device(
                bounds[0], bounds[2], count, wanted, engine.target.dialect.has_wide_types
            ):
                return wrap(planning.run(engine, *way))
        check_fits(count * (4 if dtype is None else storable(dtype).itemsize), engine.pool.largest)
        wide = np.arange(*given)
    except ArgumentError:
        raise
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        raise ArgumentError(f"arange({start!r}, {stop!r}, {step!r}): {error}") from None
    if dtype is None:
        dtype = FLOAT if wide.dtype.kind == "f" else INT
    view = host.frozen(engine, exactly(wide, storable(dtype), _WIDER))
    # A replay has to start from these values again, whatever it did to the array last time.
    return wrap(view if recorder() is None else clone(view))


def _count(start: Any, stop: Any, step: Any) -> int:
    if type(start) is type(stop) is type(step) is int:
        return -((start - stop) // step)
    return math.ceil((float(stop) - float(start)) / float(step))


@functools.lru_cache(maxsize=256, typed=True)
def _on_device(
    start: float, step: float, count: int, dtype: DType, has_wide_types: bool
) -> tuple[Any, ...] | None:
    """The call, its arrays and its numbers, if a device can give NumPy's very values."""
    step = (start + step) - start
    last = start + (count - 1) * step
    largest = max(abs(start), abs(last), abs(step))
    if not 0 < count < 1 << 32 or dtype.kind not in "iuf" or not largest < 2**53:
        return None
    is_whole = not (start % 1 or step % 1)
    work = (INT if largest < 2**31 else _LONG) if is_whole else _DOUBLE  # Integers may wrap.
    if not (is_whole or dtype.kind == "f") or not (has_wide_types or _DOUBLE not in (work, dtype)):
        return None
    exactly(np.array([start, last]), dtype, _WIDER)
    numbers = (int(start), int(step)) if is_whole else (start, step)
    return (ranges.arange, count, work, dtype), (), numbers


def _unfolded(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """As in NumPy, a dtype such as that of a `vec4f` binding adds its own axes."""
    if dtype is None:
        return checked_shape(shape), FLOAT
    if type(dtype) is int:
        raise ArgumentError(f"{dtype} is no dtype; give the shape as one tuple: ({shape}, {dtype})")
    if isinstance(dtype, np.dtype) and dtype.shape:
        shape, dtype = checked_shape(shape) + dtype.shape, dtype.base
    return checked_shape(shape), storable(dtype)
