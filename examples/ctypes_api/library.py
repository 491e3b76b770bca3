"""The parts of EMCompute.h that these examples use, declared for ctypes."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p

import emcompute


def struct(name, /, **fields):
    return type(name, (Structure,), {"_fields_": list(fields.items())})


CKernel = struct(
    "CKernel", x=c_uint32, y=c_uint32, z=c_uint32, kernel_code_index=c_size_t, config_index=c_size_t
)
DataBinder = struct("DataBinder", bind=c_uint32, data_len=c_size_t, data=POINTER(c_void_p))
GroupOfBinders = struct(
    "GroupOfBinders", group=c_uint32, datas=POINTER(DataBinder), datas_len=c_size_t
)
GPUComputingConfig = struct(
    "GPUComputingConfig",
    backend=c_int,
    power=c_int,
    speed=c_int,
    memory=c_int,
    gpu_index_in_backend_group=c_int64,
)
GPUCustomSettings = struct("GPUCustomSettings", unused=ctypes.c_uint64 * 20)
GPUDeviceInfo = struct(
    "GPUDeviceInfo",
    name=c_char_p,
    vendor=c_uint32,
    device=c_uint32,
    device_type=c_int,
    driver=c_char_p,
    driver_info=c_char_p,
    backend=c_int,
)
GPUDevices = struct("GPUDevices", len=c_size_t, infos=POINTER(GPUDeviceInfo))

lib = ctypes.CDLL(emcompute.library_path())
for name, result, arguments in [
    ("create_computing_gpu_resources", c_size_t, [GPUComputingConfig, GPUCustomSettings]),
    ("set_kernel_default_config", c_size_t, [POINTER(CKernel)]),
    ("register_computing_kernel_code", c_size_t, [c_size_t, c_char_p, c_char_p]),
    ("compute", ctypes.c_int32, [POINTER(CKernel), POINTER(GroupOfBinders), c_size_t]),
    ("free_compute_cache", None, []),
    ("get_computing_gpu_infos", GPUDevices, [c_int]),
    ("free_gpu_devices_infos", None, [POINTER(GPUDevices)]),
    ("emc_last_error", c_char_p, []),
]:
    getattr(lib, name).restype = result
    getattr(lib, name).argtypes = arguments


def compute(kernel, source, *buffers):
    """Compile `source` on the kernel's device and run it on ctypes objects, bound in order."""
    kernel.kernel_code_index = lib.register_computing_kernel_code(
        kernel.config_index, source, b"main"
    )
    binders = (DataBinder * len(buffers))()
    for index, buffer in enumerate(buffers):
        pointer = c_void_p(ctypes.addressof(buffer))
        binders[index] = DataBinder(index, ctypes.sizeof(buffer), ctypes.pointer(pointer))
    if lib.compute(kernel, GroupOfBinders(0, binders, len(binders)), 1) != 0:
        raise RuntimeError(lib.emc_last_error().decode())
