"""emc_device_*: each function returns 0 or raises."""

import functools

from ...errors import ArgumentError, EMComputeError
from ...runtime import selection
from ...runtime.device import Device, default_device, engine_of
from ...runtime.faults import callers
from ...runtime.limits import lowered
from ...runtime.registry import release_dropped
from ...webgpu.library import AdapterInfo, MatrixShape
from ...webgpu.native import CData
from .. import legacy
from ..pointers import (
    ffi,
    items,
    lasting,
    optional_text,
    options,
    result,
    store,
    struct_array,
    text,
)
from ..tables import devices, pending_reads


def emc_device_create(pointer: CData, out: CData) -> int:
    result(out)
    given = options(pointer, "emc_device_options")
    name = optional_text(given.adapter, "options->adapter")
    adapter = selection.choose(
        int(name) if name and name.isdecimal() else name,
        selection.backends_named(optional_text(given.backend, "options->backend")),
        "low" if given.low_power else "high",
        optional_text(given.implementation, "options->implementation"),
    )
    portable = lowered(adapter, "webgpu" if given.portable else None)
    limits = {key: value for key, value in portable.items() if value != adapter.limits[key]}
    for limit in items(given.limits, given.limit_count, "options->limits"):
        limits[text(limit.name, "a limit's name")] = limit.value
    device = Device(adapter.info, limits=limits, memory_limit=given.memory_limit or None)
    return devices.put(out, device)


def emc_device_default(out: CData) -> int:
    return devices.put(result(out), default_device())


def emc_device_from_index(index: int, out: CData) -> int:
    return devices.put(result(out), legacy.device_at(index))


@functools.cache
def _described(info: AdapterInfo) -> list[CData]:
    return struct_array("GPUDeviceInfo", [legacy.describe(info)])


def emc_device_info(device: CData, out: CData) -> int:
    return store(out, _described(devices[device].info)[0][0])


def emc_device_implementation(device: CData, out: CData) -> int:
    return store(out, lasting(devices[device].info.implementation))


@functools.cache
def _shapes(shapes: tuple[MatrixShape, ...]) -> CData:
    return ffi.new("emc_matrix_shape[]", [(*s[:3], *map(lasting, s[3:])) for s in shapes])


def emc_device_matrix_shapes(device: CData, out: CData, count: CData) -> int:
    shapes = devices[device].matrix_shapes
    out, count = result(out), result(count)
    out[0], count[0] = _shapes(shapes), len(shapes)
    return 0


def emc_device_limit(device: CData, name: CData, out: CData) -> int:
    limits, key = devices[device].limits, text(name, "name")
    if key not in limits:
        raise ArgumentError(f"there is no limit '{key}'; `emcompute info` lists them")
    return store(out, limits[key])


def emc_device_has_feature(device: CData, name: CData, out: CData) -> int:
    return store(out, text(name, "name") in devices[device].features)


def emc_device_memory(device: CData, out: CData) -> int:
    return store(out, tuple(devices[device].memory()))


def emc_device_flush(device: CData) -> int:
    devices[device].flush()
    return 0


def emc_device_synchronize(device: CData) -> int:
    engine = engine_of(devices[device])
    caller = callers()[-1]
    # A read stays listed until it is over, so that another thread can still finish or cancel it.
    # One that has failed stays until the thread that asked for it has been told.
    due = {
        key: read
        for key, read in pending_reads.copy().items()
        if read.engine is engine and (read.caller is caller or not read.has_failed)
    }
    try:
        engine.synchronize()
        for key, read in due.items():
            read.delivery()
            pending_reads.pop(key, None)
    except EMComputeError as error:
        for key, read in due.items():  # Their events must not later report good results.
            read.delivery.cancel(error)
            read.has_failed = True
            if read.caller is caller:
                pending_reads.pop(key, None)
        raise
    return 0


def emc_device_trim(device: CData) -> int:
    devices[device].trim()
    return 0


def emc_device_close(device: CData) -> int:
    devices[device].close()
    return 0


def emc_device_free(device: CData) -> int:
    devices.free(device)
    release_dropped()
    return 0
