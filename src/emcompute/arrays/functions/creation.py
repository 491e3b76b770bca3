"""Functions that make arrays."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...core.geometry import MAX_RANK, Shape, checked_shape
from ...core.layout import DType, dense_layout
from ...core.promotion import DOUBLE, FLOAT, INT, LONG, promote
from ...core.sizes import check_fits
from ...errors import ArgumentError
from ...ops.elementwise import ranges
from ...resident import deferral, host
from ...resident.copying import clone, filled
from ...resident.view import Scalar
from ...runtime.capture import recorder
from ...runtime.device import Device, default_device, engine_of
from .. import calls
from ..array import Array, dispatch, wrap
from ..conversion import (
    WIDER_ADVICE,
    HostArray,
    default_dtype,
    default_float,
    exactly,
    host_array,
    is_python_data,
    item_bytes,
    operand_dtype,
    storable,
    truncated,
    uploaded,
)

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "asnumpy",
    "copy",
    "empty",
    "from_dlpack",
    "fromiter",
    "full",
    "ones",
    "zeros",
]

_PLAIN = {int, float}


def asarray(
    data: Any,
    dtype: Any = None,
    device: Device | None = None,
    *,
    copy: bool | None = None,
    order: str | None = None,
) -> Array:
    """Put data on a device.

    Args:
        data: Nested sequences, a buffer, or anything with `__array__` or host DLPack. An Array is
            returned as it is, unless it is a scalar such as `a[0]` or an argument needs a copy.
        dtype: By default NumPy data keeps its own, and Python's floats, ints and complex numbers
            become float32, int64 and complex64.
        device: By default `default_device()`, or an Array's own.
        copy: True always copies, and False raises in place of copying.
        order: "C" or "F" for contiguous memory, with the last or the first axis the fastest.

    Example:
        emc.asarray([[1, 2]], np.float16)  # [[1.0, 2.0]]
    """
    if order is not None:
        found = asarray(data, dtype, device, copy=copy)
        in_c_order = found.T if calls.is_fortran(order, "asarray") else found
        if order.upper() in ("K", "A") or in_c_order._is_dense():
            return found
        if copy is False:
            raise ArgumentError(f"asarray: order {order!r} takes a copy, and copy is False")
        return found.copy(order)
    if isinstance(data, Array):
        if isinstance(data._view, Scalar) and copy is not False:
            # A scalar such as `a[0]` is immutable, but the caller may write to the result.
            return asarray(wrap(clone(data._view)), dtype, device)
        if dtype is None and device is None and not copy:
            data._view.engine.check()
            return data
        device = data.device if device is None else device
        wanted = data.dtype if dtype is None else storable(dtype)
        is_here = engine_of(device) is engine_of(data.device)
        if is_here and (wanted == data.dtype or copy is not False):
            return data.astype(wanted, copy=bool(copy))
    if copy is False:
        raise ArgumentError("asarray: this takes a copy, and copy is False")
    if _are_alike(data, device):
        return asarray(dispatch((calls.STACK, 0), data), dtype)
    return wrap(uploaded(engine_of(device), data, dtype))


asanyarray = asarray


def _are_alike(data: Any, device: Device | None) -> bool:
    """Whether `data` lists arrays of one shape and dtype on `device`, to be stacked there."""
    if type(data) not in (list, tuple) or not (data and isinstance(data[0], Array)):
        return False
    wanted = data[0].shape, data[0].dtype, engine_of(device)
    return all(
        isinstance(x, Array) and (x.shape, x.dtype, engine_of(x.device)) == wanted for x in data
    )


def array(
    data: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: Device | None = None,
) -> Array:
    """Like `asarray`, but it copies by default, and adds leading axes until there are `ndmin`.

    Example:
        emc.array([1, 2], ndmin=2)  # [[1, 2]]
    """
    if type(data) in (list, tuple) and not is_python_data(data):
        leaves = list(_leaves(data, 0))
        if arrays := [leaf for leaf in leaves if isinstance(leaf, Array)]:
            kinds = [
                type(x) if type(x) in (bool, int, float, complex) else getattr(x, "dtype", None)
                for x in leaves
            ]
            device = arrays[0].device if device is None else device
            is_known = dtype is None and all(kind is not None for kind in kinds)
            if is_known and default_float.get() == FLOAT and promote(*kinds).kind in "fc":
                dtype = promote(*kinds)  # Python's numbers follow the float arrays among them.
    elif dtype is not None and is_python_data(data) and storable(dtype).kind in "biu":
        data = truncated(data, storable(dtype), "array")
    found = asarray(data, dtype, device, copy=copy, order=order)
    return found[(None,) * (ndmin - found.ndim)] if ndmin > found.ndim else found


def _leaves(data: Any, depth: int) -> Iterator[Any]:
    if type(data) not in (list, tuple) or depth > MAX_RANK:
        yield data
    else:
        yield from (leaf for item in data for leaf in _leaves(item, depth + 1))


def copy(x: Any, /, order: str = "K") -> Array:
    """A contiguous copy, whose axes lie in memory as those of `x` do, unless `order` is "C" or "F".

    Example:
        emc.copy([1, 2])  # [1, 2]
    """
    return asarray(x, copy=True, order=order)


def ascontiguousarray(x: Any, dtype: Any = None) -> Array:
    """`x` with at least one axis, and its elements in C order. It copies only if it must.

    Example:
        emc.ascontiguousarray(emc.asarray([[1, 2]]).T)  # [[1], [2]]
    """
    return array(x, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(x: Any, dtype: Any = None) -> Array:
    """`ascontiguousarray` for Fortran's order, in which the first axis is the fastest.

    Example:
        emc.asfortranarray(emc.ones((2, 3))).strides  # (4, 8)
    """
    return array(x, dtype, copy=None, order="F", ndmin=1)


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
    if isinstance(x, Array):
        return asarray(x, None, device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: this takes a copy, and copy is False")
    is_on_host = x.__dlpack_device__()[0] == 1
    values = np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu")
    return asarray(values, None, device)


def constant(values: HostArray, device: Device | None) -> Array:
    """Upload values that depend only on a call's arguments, so that a recording can keep them."""
    view = host.frozen(engine_of(device), values)
    # A replay has to start from these values again, whatever it did to the array last time.
    return wrap(view if recorder() is None else clone(view))


def together(*data: Any) -> list[Array]:
    """Make an array of each argument. Host data goes to the device of the first Array given."""
    device = next((x.device for x in data if isinstance(x, Array)), None)
    return [
        asarray(x) if isinstance(x, Array) else asarray(x, operand_dtype(x, data), device)
        for x in data
    ]


def _filled(device: Device | None, shape: Shape, dtype: DType, item: bytes, order: str) -> Array:
    if order != "C" and calls.is_fortran(order, "a new array"):
        return _filled(device, shape[::-1], dtype, item, "C").T
    return wrap(filled(engine_of(device), shape, dtype, item))


def zeros(
    shape: Any, dtype: Any = None, device: Device | None = None, *, order: str = "C"
) -> Array:
    """An array of zeros, float32 by default.

    Example:
        emc.zeros((1, 2), np.int32)  # [[0, 0]]
    """
    return _filled(device, *_shape_and_dtype(shape, dtype), b"", order)


def empty(
    shape: Any, dtype: Any = None, device: Device | None = None, *, order: str = "C"
) -> Array:
    """An array to be filled, float32 by default. It never shows what its memory held before.

    Example:
        emc.add([1.0, 2.0], 1, out=emc.empty(2))  # [2.0, 3.0]
    """
    return zeros(shape, dtype, device, order=order)


def ones(shape: Any, dtype: Any = None, device: Device | None = None, *, order: str = "C") -> Array:
    """An array of ones, float32 by default.

    Example:
        emc.ones(2)  # [1.0, 1.0]
    """
    shape, dtype = _shape_and_dtype(shape, dtype)
    one = np.ones((), dtype).tobytes() if dtype.names else item_bytes(True, dtype, "ones")
    return _filled(device, shape, dtype, one, order)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    device: Device | None = None,
    *,
    order: str = "C",
) -> Array:
    """An array of one value, by default with that value's dtype.

    Example:
        emc.full(2, 7)  # [7, 7]
    """
    if isinstance(fill_value, Array):
        values = asarray(fill_value, dtype, device or default_device())
        return values._broadcast(checked_shape(shape)).copy(order)
    if dtype is not None:
        dtype = storable(dtype)
    elif type(fill_value) is float or (type(fill_value) is int and abs(fill_value) < 2**63):
        dtype = default_dtype(type(fill_value))
    else:
        dtype = host_array(fill_value).dtype
    item = item_bytes(fill_value, dtype, "full")
    return _filled(device, checked_shape(shape), dtype, item, order)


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
        dtype: By default int64 from integers, and float32 from Python's floats. If float32
            cannot tell the values apart, that is an error.

    Example:
        emc.arange(1, 2, 0.5)  # [1.0, 1.5]
    """
    engine, given = engine_of(device), [0, start, step] if stop is None else [start, stop, step]
    bounds = given
    if not set(map(type, given)) <= _PLAIN:
        bounds = [x.item() if getattr(x, "shape", None) == () else x for x in given]  # type: ignore[attr-defined]
    try:
        count = max(0, _count(*bounds))
        if dtype is not None:
            wanted = storable(dtype)
        elif all(isinstance(x, int) for x in bounds):
            wanted = LONG
        elif any(getattr(x, "dtype", LONG).kind == "f" for x in given):
            wanted = DOUBLE
        else:
            wanted = default_float.get()
            check_fits(count * wanted.itemsize, engine.pool.largest)
            check_spacing("arange", wanted, bounds[0], bounds[2], count)
        is_plain = set(map(type, bounds)) <= _PLAIN
        if is_plain and (call := _on_device(bounds[0], bounds[2], count, wanted)):
            return wrap(deferral.run(engine, *call))
        check_fits(count * wanted.itemsize, engine.pool.largest)
        wide = np.arange(*bounds)
    except ArgumentError:
        raise
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        raise ArgumentError(f"arange({start!r}, {stop!r}, {step!r}): {error}") from None
    return constant(exactly(wide, wanted, WIDER_ADVICE), device)


def check_spacing(name: str, dtype: DType, start: complex, step: complex, count: int) -> None:
    """Raise if the default float32 would make neighbours among evenly spaced values equal."""
    largest = max(abs(start), abs(start + (count - 1) * step))
    # `frexp` gives a number's binary exponent, and float32 has 2**23 values for each exponent.
    if dtype.char in "fF" and count > 1 and 0 < abs(step) < 2.0 ** (math.frexp(largest)[1] - 24):
        raise ArgumentError(
            f"{name}: float32 cannot tell values {abs(step):g} apart near {largest:g}; "
            "pass dtype=float64, or use emcompute.numpy"
        )


def _count(start: Any, stop: Any, step: Any) -> int:
    if type(start) is type(stop) is type(step) is int:
        return -((start - stop) // step)
    first, end, gap = (calls.real(each, "arange: a bound") for each in (start, stop, step))
    return math.ceil((end - first) / gap)


@functools.lru_cache(maxsize=256, typed=True)
def _on_device(start: float, step: float, count: int, dtype: DType) -> tuple[Any, ...] | None:
    """The arguments of `deferral.run`, or None if a device cannot match NumPy's values exactly."""
    step = (start + step) - start  # NumPy's step is the difference of the first two values.
    last = start + (count - 1) * step
    largest = max(abs(start), abs(last), abs(step))
    if not 0 < count < 1 << 32 or dtype.kind not in "iuf" or not largest < 2**53:
        return None
    is_whole = not (start % 1 or step % 1)
    work = (INT if largest < 2**31 else LONG) if is_whole else DOUBLE  # Integers may wrap.
    if not (is_whole or dtype.kind == "f"):
        return None
    exactly(np.array([start, last]), dtype, WIDER_ADVICE)
    numbers = (int(start), int(step)) if is_whole else (start, step)
    return (ranges.ARANGE, dense_layout((count,), dtype), work), (), numbers


def _shape_and_dtype(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """As in NumPy, a dtype such as that of a `vec4f` binding adds its own axes."""
    if dtype is None:
        return checked_shape(shape), default_float.get()
    if type(dtype) is int:
        raise ArgumentError(f"{dtype} is no dtype; give the shape as one tuple: ({shape}, {dtype})")
    if isinstance(dtype, np.dtype) and dtype.shape:
        shape, dtype = checked_shape(shape) + dtype.shape, dtype.base
    return checked_shape(shape), storable(dtype)


def fromiter(
    iter: Iterable[Any], dtype: Any, count: int = -1, *, device: Device | None = None
) -> Array:
    """A vector of what an iterator gives, or of its first `count` values.

    Example:
        emc.fromiter((n * n for n in range(3)), int)  # [0, 1, 4]
    """
    return constant(np.fromiter(iter, storable(dtype), count), device)
