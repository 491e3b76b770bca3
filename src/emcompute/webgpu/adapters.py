"""Finds the adapters of this machine, once."""

import contextlib
import os
import re
import threading
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .egl import compute_capable_context
from .native import CData, ffi, lib, text_of
from .threads import on_deep_stack, refuse_after_fork

#: OpenGL is looked for apart from the rest: it is slow to load and fragile once loaded.
Family: TypeAlias = Literal["primary", "opengl"]

# cffi cannot read constants that the header writes as shifts.
_FAMILY_BITS = {"primary": (1 << 0) | (1 << 2) | (1 << 3), "opengl": 1 << 1}  # WGPUInstanceBackend
_DISCARD_LABELS, _ALLOW_NONCONFORMANT = 1 << 2, 1 << 3  # WGPUInstanceFlag

#: Either shows the Vulkan drivers that have not passed Khronos' tests. The second is wgpu's name.
NONCONFORMANT_SETTINGS = (
    "EMCOMPUTE_ALLOW_NONCONFORMANT",
    "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER",
)

#: Metal has 31 slots for storage buffers, uniforms and a buffer of sizes that wgpu adds. wgpu
#: reports each kind's limit as if it had them all, and loses the device when they run out.
_METAL_BUFFERS = 30
#: OpenGL reports the first for a limit that it does not have. Asked for, it gives the second.
_UNDEFINED, _DEFAULT_BINDINGS = (1 << 32) - 1, 1000

_BACKENDS = {
    lib.WGPUBackendType_Vulkan: "vulkan",
    lib.WGPUBackendType_Metal: "metal",
    lib.WGPUBackendType_D3D12: "dx12",
    lib.WGPUBackendType_OpenGL: "opengl",
    lib.WGPUBackendType_OpenGLES: "opengl",
}
_DEVICE_TYPES = {
    lib.WGPUAdapterType_DiscreteGPU: "discrete",
    lib.WGPUAdapterType_IntegratedGPU: "integrated",
    lib.WGPUAdapterType_CPU: "software",
}
_VENDORS = {
    0x1002: "AMD",
    0x1010: "Imagination",
    0x106B: "Apple",
    0x10DE: "NVIDIA",
    0x13B5: "Arm",
    0x1414: "Microsoft",
    0x14E4: "Broadcom",
    0x5143: "Qualcomm",
    0x8086: "Intel",
    0x10005: "Mesa",
}
_FEATURES = {
    "shader-f16": lib.WGPUFeatureName_ShaderF16,
    "shader-f64": lib.WGPUNativeFeature_ShaderF64,
    "shader-int64": lib.WGPUNativeFeature_ShaderInt64,
    "shader-float32-atomic": lib.WGPUNativeFeature_ShaderFloat32Atomic,
    "shader-int64-atomic-min-max": lib.WGPUNativeFeature_ShaderInt64AtomicMinMax,
    "shader-int64-atomic-all-ops": lib.WGPUNativeFeature_ShaderInt64AtomicAllOps,
    "subgroups": lib.WGPUNativeFeature_Subgroup,
    "subgroup-barrier": lib.WGPUNativeFeature_SubgroupBarrier,
    "timestamp-query": lib.WGPUFeatureName_TimestampQuery,
    "float32-filterable": lib.WGPUFeatureName_Float32Filterable,
    "bgra8unorm-storage": lib.WGPUFeatureName_BGRA8UnormStorage,
    "texture-format-16bit-norm": lib.WGPUNativeFeature_TextureFormat16bitNorm,
    "texture-adapter-specific-format-features": (
        lib.WGPUNativeFeature_TextureAdapterSpecificFormatFeatures
    ),
}


@dataclass(frozen=True)
class AdapterInfo:
    """One GPU, or software renderer, as one back end sees it."""

    name: str
    vendor: str
    #: "discrete", "integrated", "other" or "software".
    device_type: str
    driver: str
    #: "vulkan", "metal", "dx12" or "opengl".
    backend: str
    driver_info: str
    vendor_id: int
    device_id: int
    #: The position in `adapters(backend)`, which tells identical cards apart.
    index: int


class Adapter:
    """A native adapter and what it offers. It lives as long as the process."""

    def __init__(self, handle: CData, earlier: "list[Adapter]") -> None:
        self.handle = handle
        raw = ffi.new("WGPUAdapterInfo *")
        lib.wgpuAdapterGetInfo(handle, raw)
        backend = _BACKENDS[raw.backendType]
        self.info: AdapterInfo = AdapterInfo(
            name=text_of(raw.device),
            vendor=_VENDORS.get(raw.vendorID, f"{raw.vendorID:#06x}"),
            device_type=_DEVICE_TYPES.get(raw.adapterType, "other"),
            driver=text_of(raw.vendor),  # wgpu-native puts the driver's name in this field.
            backend=backend,
            driver_info=text_of(raw.description),
            vendor_id=raw.vendorID,
            device_id=raw.deviceID,
            index=sum(other.info.backend == backend for other in earlier),
        )
        lib.wgpuAdapterInfoFreeMembers(raw[0])
        self.is_nvidia = self.info.driver == "NVIDIA" or "NVIDIA" in self.info.driver_info

        self.features: dict[str, int] = {
            name: code
            for name, code in _FEATURES.items()
            if lib.wgpuAdapterHasFeature(handle, code)
        }
        self.native_limits = ffi.new("WGPULimits *")
        lib.wgpuAdapterGetLimits(handle, self.native_limits)
        self.limits: dict[str, int] = {
            _snake_case(field): getattr(self.native_limits, field)
            for field, _ in ffi.typeof("WGPULimits").fields
            if field != "nextInChain"
        }
        if self.limits["max_bindings_per_bind_group"] == _UNDEFINED:
            self.limits["max_bindings_per_bind_group"] = _DEFAULT_BINDINGS

    @property
    def buffer_slots(self) -> int:
        """How many storage buffers and uniforms a kernel can have together."""
        return _METAL_BUFFERS if self.info.backend == "metal" else _UNDEFINED


def allows_nonconformant() -> bool:
    return any(os.environ.get(name, "0") not in ("", "0") for name in NONCONFORMANT_SETTINGS)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", name).lower()


#: OpenGL has one context, and wgpu aborts when a thread waits too long for it. So every call
#: that may touch it, on any device, holds this lock.
OPENGL_LOCK = threading.RLock()

_found: dict[Family, list[Adapter]] = {}
_search_lock = threading.RLock()


def _search(family: Family) -> None:
    with _search_lock:
        if family in _found:  # A second search for OpenGL aborts.
            return
        extras = ffi.new("WGPUInstanceExtras *")
        extras.chain.sType = lib.WGPUSType_InstanceExtras
        extras.backends = _FAMILY_BITS[family]
        extras.flags = _DISCARD_LABELS | (_ALLOW_NONCONFORMANT * allows_nonconformant())
        descriptor = ffi.new("WGPUInstanceDescriptor *", [ffi.addressof(extras.chain)])
        with compute_capable_context() if family == "opengl" else contextlib.nullcontext():
            instance = lib.wgpuCreateInstance(descriptor)
        # One call with room to spare: asking for the count first would be a second search.
        handles = ffi.new("WGPUAdapter[1024]")
        count = lib.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, handles)
        adapters: list[Adapter] = []
        for handle in handles[0:count]:
            adapters.append(Adapter(handle, adapters))
        _found[family] = adapters


def find(family: Family) -> list[Adapter]:
    """The adapters of a family, in the same order on every call."""
    refuse_after_fork()
    if family not in _found:
        on_deep_stack(lambda: _search(family))
    return _found[family]
