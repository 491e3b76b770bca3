"""The EMCompute 6 API, for Python.

Its functions share their tables of devices and kernels with the C exports, take buffers in place of
pointers, and raise on failure.
"""

from ._names import publish as _publish
from .capi.legacy import (
    compute,
    create_computing_gpu_resources,
    free_compute_cache,
    free_compute_kernel_codes,
    free_gpu_devices_infos,
    get_computing_gpu_infos,
    register_computing_kernel_code,
    set_kernel_default_config,
)
from .capi.structs import (
    CKernel,
    DataBinder,
    GPUComputingBackend,
    GPUComputingConfig,
    GPUCustomSettings,
    GPUDeviceInfo,
    GPUDevices,
    GPUDeviceType,
    GPUMemoryCustom,
    GPUMemorySettings,
    GPUPowerSettings,
    GPUSpeedCustom,
    GPUSpeedSettings,
    GroupOfBinders,
)

__all__ = [
    "CKernel",
    "DataBinder",
    "GPUComputingBackend",
    "GPUComputingConfig",
    "GPUCustomSettings",
    "GPUDeviceInfo",
    "GPUDeviceType",
    "GPUDevices",
    "GPUMemoryCustom",
    "GPUMemorySettings",
    "GPUPowerSettings",
    "GPUSpeedCustom",
    "GPUSpeedSettings",
    "GroupOfBinders",
    "compute",
    "create_computing_gpu_resources",
    "free_compute_cache",
    "free_compute_kernel_codes",
    "free_gpu_devices_infos",
    "get_computing_gpu_infos",
    "register_computing_kernel_code",
    "set_kernel_default_config",
]
_publish(globals(), __name__)
