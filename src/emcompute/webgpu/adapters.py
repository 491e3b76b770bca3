"""A native adapter, and what it offers."""

import os
import re

from .library import AdapterInfo, Library, is_nvidia
from .native import CData

#: Either variable allows Vulkan drivers that have not passed Khronos' tests. The second is wgpu's.
NONCONFORMANT_SETTINGS = (
    "EMCOMPUTE_ALLOW_NONCONFORMANT",
    "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER",
)

#: Metal has 31 slots for storage buffers, uniforms and a buffer of sizes that wgpu adds. wgpu
#: reports each kind's limit as if it had them all, and loses the device when they run out.
_METAL_BUFFERS = 30
#: OpenGL reports its limit on bindings as undefined, and a device that asks for that gets 1000.
_UNDEFINED, _DEFAULT_BINDINGS = (1 << 32) - 1, 1000

#: The keys are the suffixes of the WGPUAdapterType names.
_DEVICE_TYPES = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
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


class Adapter:
    """A native adapter and what it offers. It lives as long as the process."""

    #: The language of an export, if it stands for any GPU that may run that.
    exports_to: str | None = None

    def __init__(self, library: Library, handle: CData, raw: CData, backend: str, index: int):
        self.library, self.handle, ffi, lib = library, handle, library.ffi, library.lib
        driver, driver_info = library.driver_of(raw)
        device_type = enum_name(library, "AdapterType", raw.adapterType)
        self.info: AdapterInfo = AdapterInfo(
            name=library.text_of(raw.device),
            vendor=_VENDORS.get(raw.vendorID, f"{raw.vendorID:#06x}"),
            device_type=_DEVICE_TYPES.get(device_type, "other"),
            driver=driver,
            backend=backend,
            driver_info=driver_info,
            vendor_id=raw.vendorID,
            device_id=raw.deviceID,
            index=index,
            implementation=library.name,
        )
        self.is_nvidia = is_nvidia(self.info)
        self.is_nvidia_opengl = self.is_nvidia and self.info.backend == "opengl"
        #: The least and the most lanes of a subgroup.
        self.subgroup_sizes: tuple[int, int] = raw.subgroupMinSize, raw.subgroupMaxSize
        self.features = {name: code for name, code in library.features.items() if self.has(code)}
        self.matrix_shapes = (
            library.matrix_shapes(handle) if "subgroup-matrix" in self.features else ()
        )
        self.native_limits = ffi.new("WGPULimits *")
        lib.wgpuAdapterGetLimits(handle, self.native_limits)
        self.limits: dict[str, int] = {
            _snake_case(field): getattr(self.native_limits, field)
            for field, _ in ffi.typeof("WGPULimits").fields
            if field != "nextInChain"
        }
        if self.limits["max_bindings_per_bind_group"] == _UNDEFINED:
            self.limits["max_bindings_per_bind_group"] = _DEFAULT_BINDINGS

    def set_limits(self, limits: dict[str, int]) -> None:
        ffi, self.limits = self.library.ffi, limits
        fields = [name for name, _ in ffi.typeof("WGPULimits").fields if name != "nextInChain"]
        self.native_limits = ffi.new("WGPULimits *", {x: limits[_snake_case(x)] for x in fields})

    def has(self, feature: int) -> bool:
        return bool(self.library.lib.wgpuAdapterHasFeature(self.handle, feature))

    @property
    def buffer_slots(self) -> int:
        """How many storage buffers and uniforms a kernel can have together."""
        return _METAL_BUFFERS if self.info.backend == "metal" else _UNDEFINED


def allows_nonconformant() -> bool:
    return any(os.environ.get(name, "0") not in ("", "0") for name in NONCONFORMANT_SETTINGS)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", name).lower()


def enum_name(library: Library, enum: str, code: int) -> str:
    return str(library.ffi.typeof(f"WGPU{enum}").elements.get(code)).partition("_")[2]
