"""Functions that make arrays."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..memory.geometry import MAX_RANK, Shape, checked_shape
from ..memory.layout import DType
from ..memory.sizes import check_fits
from ..ops import ranges
from ..ops.promotion import FLOAT, INT, promote
from ..resident import host, planning
from ..resident.copying import clone, filled
from ..runtime.capture import recorder
from ..runtime.device import Device, default_device, engine_of
from . import calls
from .array import Array, dispatch, wrap
from .conversion import (
    WIDER_ADVICE,
    HostArray,
    exactly,
    host_array,
    is_python_data,
    item_bytes,
    operand_dtype,
    storable,
    uploaded,
)
from .operators import Operators

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "asnumpy",
    "copy",
    "empty",
    "from_dlpack",
    "full",
    "ones",
    "zeros",
]

_PLAIN = {int, float}
_LONG: DType = np.dtype(np.int64)
_DOUBLE: DType = np.dtype(np.float64)


def asarray(
    data: Any, dtype: Any = None, device: Device | None = None, *, copy: bool | None = None
) -> Array:
    """Put data on a device.

    Args:
        data: Nested sequences, a buffer, or anything with `__array__` or host DLPack. An Array is
            returned as it is, unless `dtype`, `device` or `copy` asks for another.
        dtype: By default NumPy data keeps its own, and Python's floats, ints and complex numbers
            become float32, int32 and complex64.
        device: By default `default_device()`, or an Array's own.
        copy: True always copies, and False raises in place of copying.

    Example:
        emc.asarray([[1, 2]], np.float16)  # [[1.0, 2.0]]
    """
    if isinstance(data, Operators):
        given: Any = data
        if dtype is None and device is None and not copy and type(data) is Array:
            data._view.engine.check()
            return data
        device = given.device if device is None else device
        wanted = data.dtype if dtype is None else storable(dtype)
        is_here = engine_of(device) is engine_of(given.device)
        if is_here and (wanted == data.dtype or copy is not False):
            return data.astype(wanted, copy=bool(copy))
    if copy is False:
        raise ArgumentError("asarray: this takes a copy, and copy is False")
    if _are_alike(data, device):
        return asarray(dispatch((calls.STACK, 0), data), dtype)
    return wrap(uploaded(engine_of(device), data, dtype))


def _are_alike(data: Any, device: Device | None) -> bool:
    """Whether it is a list of arrays that can be joined where they are."""
    if type(data) not in (list, tuple) or not (data and isinstance(data[0], Operators)):
        return False
    wanted = data[0].shape, data[0].dtype, engine_of(device)  # type: ignore[attr-defined]
    return all(
        hasattr(x, "_dispatch") and (x.shape, x.dtype, engine_of(x.device)) == wanted for x in data
    )


def array(
    data: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: Device | None = None,
) -> Array:
    """`asarray`, which copies by default, with axes in front until there are `ndmin`.

    Example:
        emc.array([1, 2], ndmin=2)  # [[1, 2]]
    """
    if type(data) in (list, tuple) and not is_python_data(data):
        leaves = list(_leaves(data, 0))
        if arrays := [leaf for leaf in leaves if isinstance(leaf, Operators)]:
            kinds = [
                type(x) if type(x) in (bool, int, float, complex) else getattr(x, "dtype", None)
                for x in leaves
            ]
            device = together(arrays[0])[0].device if device is None else device
            if dtype is None and all(kind is not None for kind in kinds) and len(set(kinds)) > 1:
                dtype = promote(*kinds)
    elif dtype is not None and is_python_data(data) and storable(dtype).kind in "biu":
        data = _truncated(data, storable(dtype))
    found = asarray(data, dtype, device, copy=copy)
    return found[(None,) * (ndmin - found.ndim)] if ndmin > found.ndim else found


def _leaves(data: Any, depth: int) -> Iterator[Any]:
    if type(data) not in (list, tuple) or depth > MAX_RANK:
        yield data
    else:
        yield from (leaf for item in data for leaf in _leaves(item, depth + 1))


def _truncated(data: Any, dtype: DType) -> HostArray:
    """Python's numbers as NumPy's `array` takes them, which `asarray` would refuse as inexact."""
    try:
        return np.array(data, dtype)
    except (ValueError, OverflowError) as error:
        raise ArgumentError(f"array: {error}") from None


def copy(x: Any, /) -> Array:
    """A contiguous copy.

    Example:
        emc.copy([1, 2])  # [1, 2]
    """
    return asarray(x, copy=True)


def ascontiguousarray(x: Any, dtype: Any = None) -> Array:
    """`x` with at least one axis, and its elements in C order: itself if it has them so.

    Example:
        emc.ascontiguousarray(emc.asarray([[1, 2]]).T)  # [[1], [2]]
    """
    found = array(x, dtype, copy=None, ndmin=1)
    return found if type(found) is Array and found._view.contiguous else found.copy()


def asnumpy(x: Any, /) -> HostArray:
    """The values as a NumPy array, whether they are on a device or not.

    Example:
        emc.asnumpy(emc.arange(2))  # [0, 1]
    """
    return np.asarray(x)


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """Another library's array, copied through the host. An Array stays as it is.

    Example:
        emc.from_dlpack(np.int32([1, 2]))  # [1, 2]
    """
    if isinstance(x, Operators):
        return asarray(x, None, device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: this takes a copy, and copy is False")
    is_on_host = x.__dlpack_device__()[0] == 1
    return asarray(
        np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu"), None, device
    )


def constant(values: HostArray, device: Device | None) -> Array:
    """Host values that follow from a call's arguments, which a recording can therefore keep."""
    view = host.frozen(engine_of(device), values)
    # A replay has to start from these values again, whatever it did to the array last time.
    return wrap(view if recorder() is None else clone(view))


def together(*data: Any) -> list[Array]:
    """Each as an array. Host data goes to the device of the first that is an array already."""
    arrays: list[Any] = [each for each in data if isinstance(each, Operators)]
    device = arrays[0].device if arrays else None
    return [
        asarray(x) if isinstance(x, Operators) else asarray(x, operand_dtype(x, data), device)
        for x in data
    ]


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
    if isinstance(fill_value, Operators):
        own: Any = fill_value
        home = device if type(own) is not Array else device or default_device()
        return asarray(own, dtype, home)._broadcast(checked_shape(shape)).copy()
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
            if way := _on_device(bounds[0], bounds[2], count, wanted):
                return wrap(planning.run(engine, *way))
        check_fits(count * (4 if dtype is None else storable(dtype).itemsize), engine.pool.largest)
        wide = np.arange(*given)
    except ArgumentError:
        raise
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        raise ArgumentError(f"arange({start!r}, {stop!r}, {step!r}): {error}") from None
    if dtype is None:
        dtype = FLOAT if wide.dtype.kind == "f" else INT
    return constant(exactly(wide, storable(dtype), WIDER_ADVICE), device)


def _count(start: Any, stop: Any, step: Any) -> int:
    if type(start) is type(stop) is type(step) is int:
        return -((start - stop) // step)
    first, end, gap = (calls.real(each, "arange: a bound") for each in (start, stop, step))
    return math.ceil((end - first) / gap)


@functools.lru_cache(maxsize=256, typed=True)
def _on_device(start: float, step: float, count: int, dtype: DType) -> tuple[Any, ...] | None:
    """The call, its arrays and its numbers, if a device can give NumPy's very values."""
    step = (start + step) - start
    last = start + (count - 1) * step
    largest = max(abs(start), abs(last), abs(step))
    if not 0 < count < 1 << 32 or dtype.kind not in "iuf" or not largest < 2**53:
        return None
    is_whole = not (start % 1 or step % 1)
    work = (INT if largest < 2**31 else _LONG) if is_whole else _DOUBLE  # Integers may wrap.
    if not (is_whole or dtype.kind == "f"):
        return None
    exactly(np.array([start, last]), dtype, WIDER_ADVICE)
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
