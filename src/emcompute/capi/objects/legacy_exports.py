"""The EMCompute 6 API as C calls it: each function returns 0 or raises."""

from ...compiler.wgsl.preprocessing.files import decode
from ...errors import ArgumentError
from ...webgpu.native import CData
from .. import legacy
from ..pointers import ffi, items, memory, raw_text, required, store, struct_array, text

#: The lists that C holds, by address, so that freeing one twice through a copy does no harm.
_lists: dict[int, list[CData]] = {}


def create_computing_gpu_resources(config: CData, customize: CData, result: CData) -> int:
    return store(result, legacy.create_computing_gpu_resources(config, customize))


def set_kernel_default_config(kernel: CData, result: CData) -> int:
    return store(result, legacy.set_kernel_default_config(required(kernel, "kernel")))


def register_computing_kernel_code(device: int, code: CData, entry: CData, result: CData) -> int:
    name = text(entry, "entry_point")
    source = decode(raw_text(code, "code"), name)
    return store(result, legacy.register_computing_kernel_code(device, source, name))


def compute(kernel: CData, groups: CData, count: int) -> int:
    binders = []
    for group in items(groups, count, "data_for_gpu"):
        number = group.group
        for binder in items(group.datas, group.datas_len, "GroupOfBinders.datas"):
            data = binder.data
            if not data:
                raise ArgumentError(f"data is NULL for group {number}, binding {binder.bind}")
            binders.append((number, binder.bind, memory(data[0], binder.data_len, "*data")))
    return legacy.run(required(kernel, "kernel"), binders)


def free_compute_kernel_codes(device: int) -> int:
    legacy.free_compute_kernel_codes(device)
    return 0


def free_compute_cache() -> int:
    legacy.free_compute_cache()
    return 0


def get_computing_gpu_infos(backend: int, result: CData) -> int:
    infos = legacy.get_computing_gpu_infos(backend).infos
    if infos:
        keep = struct_array("GPUDeviceInfo", infos)
        _lists[int(ffi.cast("uintptr_t", keep[0]))] = keep
        result.len, result.infos = len(infos), keep[0]
    return 0


def free_gpu_devices_infos(devices: CData) -> int:
    if devices:
        _lists.pop(int(ffi.cast("uintptr_t", devices.infos)), None)
        devices.len, devices.infos = 0, ffi.NULL
    return 0
