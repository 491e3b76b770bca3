"""The EMCompute 6 API, and the tables that its indices point into."""

import dataclasses
import operator
import threading
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from ..compiler.wgsl.source import Source
from ..errors import ArgumentError, NoDeviceError, UnsupportedError
from ..kernels.compiled import Compiled
from ..kernels.launch import launch
from ..runtime import selection
from ..runtime.device import Device, engine_of
from ..runtime.registry import release_dropped
from ..webgpu.library import AdapterInfo
from ..webgpu.threads import refuse_after_fork
from .structs import (
    CKernel,
    GPUComputingBackend,
    GPUComputingConfig,
    GPUCustomSettings,
    GPUDeviceInfo,
    GPUDevices,
    GPUDeviceType,
    GPUMemorySettings,
    GPUPowerSettings,
    GPUSpeedCustom,
    GPUSpeedSettings,
    GroupOfBinders,
)

E = TypeVar("E", bound=IntEnum)
T = TypeVar("T")

_BACKENDS = {
    GPUComputingBackend.vulkan: ("vulkan",),
    GPUComputingBackend.opengl: ("opengl",),
    GPUComputingBackend.metal: ("metal",),
    GPUComputingBackend.direct_x12: ("dx12",),
    GPUComputingBackend.all: selection.BACKENDS,
    GPUComputingBackend.default_backend: selection.BACKENDS,
    GPUComputingBackend.highest_support: ("vulkan", "metal", "dx12"),
    GPUComputingBackend.lowest_support: ("opengl",),
}
_DEVICE_TYPES = {
    "discrete": GPUDeviceType.DiscreteGpu,
    "integrated": GPUDeviceType.IntegratedGpu,
    "software": GPUDeviceType.Cpu,
    "other": GPUDeviceType.Other,
}
_LITTLE_CACHE = (4 << 20, 16 << 20)


class _Entry(NamedTuple):
    device: Device
    kernels: list[Compiled]


# Freeing only drops references, so a launch on another thread, or a handle, keeps what it uses.
_devices: list[_Entry] = []
_table_lock = threading.RLock()


def _member(kind: type[E], value: Any) -> E:
    try:
        return kind(value)
    except ValueError:
        known = ", ".join(f"{member.name} ({member.value})" for member in kind)
        raise ArgumentError(f"{value!r} is no {kind.__name__}; use one of {known}") from None


def _backends(value: int) -> tuple[str, ...]:
    backend = _member(GPUComputingBackend, value)
    if backend is GPUComputingBackend.webgpu:
        raise NoDeviceError("the webgpu back end exists only in browsers; use default_backend")
    return _BACKENDS[backend]


def _item(table: list[T], index: int, what: str) -> T:
    try:
        if index >= 0:
            return table[index]
    except (IndexError, TypeError):
        pass
    if index == (1 << 64) - 1:
        raise ArgumentError(f"the {what} index is EMC_INVALID_HANDLE: the call that gave it failed")
    raise ArgumentError(f"there is no {what} with index {index!r}; there are {len(table)}")


def _append(table: list[T], item: T) -> int:
    with _table_lock:
        table.append(item)
        return len(table) - 1


def device_at(index: int) -> Device:
    return _item(_devices, index, "device").device


def kernel_at(device: int, index: int) -> Compiled:
    return _item(_item(_devices, device, "device").kernels, index, "kernel")


def create_computing_gpu_resources(
    config: GPUComputingConfig, customize: GPUCustomSettings | None = None
) -> int:
    """Open a device and return its index."""
    backends = _backends(config.backend)
    is_low = _member(GPUPowerSettings, config.power) is GPUPowerSettings.LowPower
    speed = _member(GPUSpeedSettings, config.speed)
    memory = _member(GPUMemorySettings, config.memory)
    customize = customize or GPUCustomSettings()
    keep = _LITTLE_CACHE if memory is GPUMemorySettings.prefer_memory else None
    if memory is GPUMemorySettings.custom_memory:
        keep = (customize.gpu_memory_custom.min, customize.gpu_memory_custom.max)
        if not 0 <= keep[0] <= keep[1]:
            raise ArgumentError(f"gpu_memory_custom has min {keep[0]} and max {keep[1]}")
    index = config.gpu_index_in_backend_group
    adapter = selection.choose(None if index < 0 else index, backends, "low" if is_low else "high")
    limits = {}
    if speed is GPUSpeedSettings.custom_speed:
        for field in dataclasses.fields(GPUSpeedCustom):
            value = getattr(customize.gpu_speed_custom, field.name)
            if value and field.name in adapter.limits:
                limits[field.name] = value
    device = Device(adapter.info, limits=limits)
    engine_of(device).pool.keep = keep
    return _append(_devices, _Entry(device, []))


def set_kernel_default_config(kernel: CKernel) -> int:
    """Open the best device, store its index in `kernel.config_index` and return it."""
    kernel.config_index = index = create_computing_gpu_resources(GPUComputingConfig())
    return index


def register_computing_kernel_code(gpu_res_index: int, code: str, entry_point: str) -> int:
    """Compile WGSL and return the kernel's index on that device."""
    entry = _item(_devices, gpu_res_index, "device")
    if not (isinstance(code, str) and isinstance(entry_point, str)):
        raise ArgumentError("code and entry_point must be text")
    kernel = Compiled(engine_of(entry.device), Source(code, entry_point), entry_point)
    return _append(entry.kernels, kernel)


def compute(kernel: CKernel, data_for_gpu: Sequence[GroupOfBinders]) -> int:
    """Upload, run, wait, and write the results in place. Returns 0."""
    binders = [
        (group.group, binder.bind, _raw(binder.data, binder.data_len))
        for group in data_for_gpu
        for binder in group.datas
    ]
    return run(kernel, binders)


def _raw(data: Any, length: int | None) -> memoryview:
    try:
        view = memoryview(data)
        memory = view.cast("B") if view.nbytes else memoryview(b"")
    except (TypeError, ValueError):
        raise ArgumentError(
            f"DataBinder.data is a {type(data).__name__} and no C-contiguous buffer"
        ) from None
    if view.format == "O":  # A kernel would read their addresses, and a write would crash Python.
        raise ArgumentError("DataBinder.data holds Python objects; give it a dtype of numbers")
    if length is not None and not 0 <= operator.index(length) <= len(memory):
        raise ArgumentError(f"data_len is {length}, but the buffer has {len(memory)} bytes")
    return memory[:length]


def run(call: CKernel, binders: Sequence[tuple[int, int, memoryview]]) -> int:
    """`compute`, on (group, binding, memory) triples."""
    kernel = kernel_at(call.config_index, call.kernel_code_index)
    if kernel.interface.handles:
        raise UnsupportedError(
            f"{kernel.name}: compute() binds only buffers; for textures and samplers use "
            "emc_kernel_from_index and emc_kernel_run"
        )
    given: dict[tuple[int, int], Any] = {}
    for group, binding, memory in binders:
        if (group, binding) in given:
            raise ArgumentError(f"{kernel.name}: group {group}, binding {binding} is given twice")
        given[group, binding] = memory
    arguments: list[Any] = [given.pop(place, None) for place in kernel.places]
    if given or len(binders) != len(arguments):
        _check_places(kernel, arguments, given)
    for index in kernel.written:
        if arguments[index].readonly and arguments[index]:
            raise ArgumentError(f"{kernel.parameters[index].what} is written, but is read-only")
    batch = launch(kernel, arguments, kernel.grids.for_workgroups((call.x, call.y, call.z)))
    engine = kernel.engine
    if batch is not None:  # The kernel writes no memory, but `compute` must still wait for it.
        engine.synchronize()
    if engine.pool.keep is not None:
        with engine.lock:
            engine.pool.reclaim()
    return 0


def _check_places(kernel: Compiled, arguments: list[Any], extra: Iterable[tuple[int, int]]) -> None:
    declared = {(v.group, v.binding) for v in kernel.interface.variables}
    for group, binding in extra:
        if (group, binding) not in declared:
            raise ArgumentError(f"{kernel.name} declares no group {group}, binding {binding}")
    for parameter, argument in zip(kernel.parameters, arguments, strict=True):
        if argument is None:
            group, binding, *_ = parameter.slot
            raise ArgumentError(f"{parameter.what} (group {group}, binding {binding}) has no data")


def free_compute_kernel_codes(gpu_res_index: int) -> None:
    """Drop a device's kernels; their numbering restarts at 0."""
    entry = _item(_devices, gpu_res_index, "device")
    entry.kernels.clear()
    release_dropped()


def free_compute_cache() -> None:
    """Drop all devices and kernels that these functions made; numbering restarts at 0."""
    refuse_after_fork()
    _devices.clear()
    release_dropped()


def get_computing_gpu_infos(backend: int) -> GPUDevices:
    """The adapters of a back end in a stable order, OpenGL last."""
    return GPUDevices([describe(info) for info in selection.listed(_backends(backend))])


def describe(info: AdapterInfo) -> GPUDeviceInfo:
    backend = next(key for key, names in _BACKENDS.items() if names == (info.backend,))
    kind = _DEVICE_TYPES[info.device_type]
    return GPUDeviceInfo(
        info.name, info.vendor_id, info.device_id, kind, info.driver, info.driver_info, backend
    )


def free_gpu_devices_infos(devices: GPUDevices | None) -> None:
    """Empty the list."""
    if devices is not None:
        devices.infos = []
