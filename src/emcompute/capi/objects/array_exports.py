"""emc_array_*: each function returns 0 or raises."""

import math

import numpy as np

from ...arrays.array import Array, wrap
from ...core.geometry import MAX_RANK, Shape, checked_axis, checked_shape
from ...core.layout import RAW
from ...errors import ArgumentError
from ...resident import host
from ...resident.copying import clone, copy, fill, filled
from ...resident.view import Scalar, View
from ...runtime.capture import refuse_in_recording
from ...runtime.device import engine_of
from ...runtime.faults import callers
from ...webgpu.native import CData
from ..arguments import code_of, dtype_for
from ..pointers import ffi, items, memory, result, store
from ..tables import PendingRead, arrays, devices, events, pending_reads


def integers_at(pointer: CData, count: int, name: str) -> Shape:
    if count > 2 * MAX_RANK:
        raise ArgumentError(f"{name} has {count} entries; an array has at most {MAX_RANK} axes")
    return tuple(ffi.unpack(pointer, count) if pointer else items(pointer, count, name))


def sized(data: CData, size: int, wanted: int, what: str = "the array") -> memoryview:
    if size != wanted:
        raise ArgumentError(f"size is {size:,} bytes, but {what} has {wanted:,}")
    return memory(data, size, "data")


def _axis(array: Array, axis: int, operation: str) -> tuple[tuple[slice, ...], int]:
    """The slices that skip the axes before `axis`, and the length of `axis`."""
    axis = checked_axis(axis, array.ndim, operation)
    return (slice(None),) * axis, array.shape[axis]


def _viewable(handle: CData) -> View:
    """Python's views of a scalar, such as a sum, are copies. In C every view shares its memory."""
    view = arrays[handle]._view
    return view.retyped(View) if type(view) is Scalar else view


def emc_array_create(
    device: CData, code: int, lengths: CData, rank: int, data: CData, size: int, out: CData
) -> int:
    result(out)
    engine, dtype = engine_of(devices[device]), dtype_for(code)
    shape = checked_shape(integers_at(lengths, rank, "shape"))
    if not (data or size):
        view = filled(engine, shape, dtype)
    else:
        values = sized(data, size, math.prod(shape) * dtype.itemsize)
        view = View.new(engine, shape, dtype)
        host.write(view, values)
    return arrays.put(out, wrap(view))


def emc_array_layout(handle: CData, out: CData) -> int:
    array = arrays[handle]
    spare = (0,) * (MAX_RANK - array.ndim)
    shape, strides = array.shape + spare, array.strides + spare
    return store(out, (code_of(array.dtype), array.ndim, shape, strides, array.nbytes))


def emc_array_device(handle: CData, out: CData) -> int:
    return devices.put(result(out), arrays[handle].device)


def emc_array_write(handle: CData, data: CData, size: int) -> int:
    view = arrays[handle]._view
    view.check_writable("the array")
    host.write(view, sized(data, size, view.nbytes))
    return 0


def emc_array_read(handle: CData, data: CData, size: int) -> int:
    view = arrays[handle]._view
    host.read(view, sized(data, size, view.nbytes))
    return 0


def emc_array_read_async(handle: CData, data: CData, size: int, out: CData) -> int:
    view = arrays[handle]._view
    event, delivery = host.read_later(view, sized(data, size, view.nbytes))
    if out:
        events.put(out, event)
    pending_reads[out[0] if out else object()] = PendingRead(view.engine, delivery, callers()[-1])
    return 0


def emc_array_fill(handle: CData, value: CData, size: int) -> int:
    view = arrays[handle]._view
    view.check_writable("the array")
    if view.dtype == RAW and size > 1 and view.shape:
        struct = np.frombuffer(sized(value, size, view.shape[-1], "the array's struct"), RAW)
        copy(view, host.frozen(view.engine, struct).broadcast(view.shape, "fill"))
    else:
        fill(view, bytes(sized(value, size, view.dtype.itemsize, "an element")))
    return 0


def emc_array_copy(target: CData, source: CData) -> int:
    arrays[target][...] = arrays[source]
    return 0


def emc_array_clone(handle: CData, device: CData, out: CData) -> int:
    result(out)
    source, engine = arrays[handle]._view, engine_of(devices[device])
    if engine is source.engine:
        return arrays.put(out, wrap(clone(source)))
    refuse_in_recording("moving an array to another device")
    target = View.new(engine, source.shape, source.dtype)
    values = np.empty(source.nbytes, np.uint8).data
    host.read(source, values)
    host.write(target, values)
    return arrays.put(out, wrap(target))


def emc_array_slice(handle: CData, axis: int, start: int, stop: int, step: int, out: CData) -> int:
    array = arrays[handle]
    before, length = _axis(array, axis, "slice")
    # Python would clamp the bounds, and count negative ones from the end.
    if not step or not (0 <= start <= stop <= length if step > 0 else -1 <= stop <= start < length):
        raise ArgumentError(
            f"slice: from {start} to {stop} by {step} does not lie in axis {axis} of {array.shape}"
        )
    picked = slice(start, stop if stop >= 0 else None, step) if start != stop else slice(0)
    return arrays.put(result(out), array[*before, picked])


def emc_array_select(handle: CData, axis: int, index: int, out: CData) -> int:
    array = arrays[handle]
    return arrays.put(result(out), array[*_axis(array, axis, "select")[0], index, ...])


def emc_array_reshape(handle: CData, lengths: CData, rank: int, out: CData) -> int:
    shape = integers_at(lengths, rank, "shape")
    return arrays.put(result(out), wrap(_viewable(handle)).reshape(shape, copy=False))


def emc_array_permute(handle: CData, axes: CData, rank: int, out: CData) -> int:
    view = arrays[handle]._view.permute(integers_at(axes, rank, "axes"))
    return arrays.put(result(out), wrap(view))


def emc_array_broadcast(handle: CData, lengths: CData, rank: int, out: CData) -> int:
    shape = checked_shape(integers_at(lengths, rank, "shape"))
    return arrays.put(result(out), wrap(_viewable(handle).broadcast(shape, "broadcast")))


def emc_array_view(handle: CData, code: int, out: CData) -> int:
    return arrays.put(result(out), wrap(_viewable(handle).reinterpret(dtype_for(code))))


emc_array_free = arrays.free
