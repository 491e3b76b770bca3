"""wgpu-native, the default implementation, from the `wgpu` package."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial

from .. import _platform
from ..errors import EMComputeError
from . import header
from .adapters import allows_nonconformant
from .egl import compute_capable_context
from .library import AdapterInfo, Complaint, Family, Library
from .native import CData, ffi

# cffi cannot read constants that the header writes as shifts.
_FAMILY_BITS = {"primary": (1 << 0) | (1 << 2) | (1 << 3), "opengl": 1 << 1}  # WGPUInstanceBackend
_DISCARD_LABELS, _ALLOW_NONCONFORMANT = 1 << 2, 1 << 3  # WGPUInstanceFlag

_FEATURES = {
    "shader-f16": "WGPUFeatureName_ShaderF16",
    "shader-f64": "WGPUNativeFeature_ShaderF64",
    "shader-int64": "WGPUNativeFeature_ShaderInt64",
    "shader-float32-atomic": "WGPUNativeFeature_ShaderFloat32Atomic",
    "shader-int64-atomic-min-max": "WGPUNativeFeature_ShaderInt64AtomicMinMax",
    "shader-int64-atomic-all-ops": "WGPUNativeFeature_ShaderInt64AtomicAllOps",
    "subgroups": "WGPUNativeFeature_Subgroup",
    "subgroup-barrier": "WGPUNativeFeature_SubgroupBarrier",
    "timestamp-query": "WGPUFeatureName_TimestampQuery",
    "float32-filterable": "WGPUFeatureName_Float32Filterable",
    "bgra8unorm-storage": "WGPUFeatureName_BGRA8UnormStorage",
    "texture-format-16bit-norm": "WGPUNativeFeature_TextureFormat16bitNorm",
    "texture-adapter-specific-format-features": (
        "WGPUNativeFeature_TextureAdapterSpecificFormatFeatures"
    ),
}

#: OpenGL has one context, and wgpu aborts when a thread waits too long for it. So every call
#: that may touch it, on any device, holds this lock.
_OPENGL_LOCK = threading.RLock()


def load() -> Library:
    path = os.environ.get("WGPU_LIB_PATH", "").strip()
    origin = "WGPU_LIB_PATH" if path else "the wgpu package"
    try:
        return _Wgpu(path or header.resource(_platform.library_name("wgpu_native-release")))
    except (OSError, AttributeError) as error:
        raise EMComputeError(
            f"broken installation: cannot load wgpu-native from {origin}: {error}"
        ) from error


class _Wgpu(Library):
    name, is_standard, binds_aliases = "wgpu", False, True

    def __init__(self, path: str) -> None:
        # Never unloaded: driver threads and exit handlers outlive the interpreter's objects.
        super().__init__(ffi, ffi.dlopen(path, ffi.RTLD_NOW | getattr(ffi, "RTLD_NODELETE", 0)))
        self._path, self._version = path, self.lib.wgpuGetVersion().to_bytes(4)
        self.major_version = self._version[0]
        self.title = f"wgpu-native {'.'.join(map(str, self._version))}"
        self.features = {name: getattr(self.lib, code) for name, code in _FEATURES.items()}

    def search(self, family: Family) -> Sequence[CData]:
        lib, extras = self.lib, ffi.new("WGPUInstanceExtras *")
        extras.chain.sType = lib.WGPUSType_InstanceExtras
        extras.backends = _FAMILY_BITS[family]
        extras.flags = _DISCARD_LABELS | (_ALLOW_NONCONFORMANT * allows_nonconformant())
        descriptor = ffi.new("WGPUInstanceDescriptor *", [ffi.addressof(extras.chain)])
        is_opengl = family == "opengl"
        with compute_capable_context(self._path) if is_opengl else contextlib.nullcontext():
            instance = lib.wgpuCreateInstance(descriptor)
        # One call with room to spare: asking for the count first would be a second search, which
        # aborts for OpenGL.
        handles = ffi.new("WGPUAdapter[1024]")
        return [*handles[0 : lib.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, handles)]]

    def driver_of(self, info: CData) -> tuple[str, str]:
        return self.text_of(info.vendor), self.text_of(info.description)

    def lock_for(self, info: AdapterInfo) -> threading.RLock:
        return _OPENGL_LOCK if info.backend == "opengl" else threading.RLock()

    def compiles_unlocked(self, info: AdapterInfo) -> bool:
        return info.backend != "opengl"

    def host_buffer_feature(self, info: AdapterInfo) -> int | None:
        """This major version maps Vulkan memory coherently and for a buffer's whole life."""
        is_known = info.backend == "vulkan" and self.major_version == 29
        return self.lib.WGPUNativeFeature_MappablePrimaryBuffers if is_known else None

    def poller(self, device: CData) -> Callable[[], object]:
        """Ignore the poll's result, which says that the queue is empty while work still runs."""
        return partial(self.lib.wgpuDevicePoll, device, False, ffi.NULL)

    def create_module(self, device: CData, source: str, checked: bool) -> CData:
        """Loop bounding is never requested. It counts iterations in 64 bits, so that in theory no
        loop is endless, but in practice it ends none, and it keeps drivers from unrolling."""
        keep: list[CData] = []
        checks = self.lib.WGPUShaderRuntimeChecks_BoundsChecks if checked else 0
        descriptor = self.module_descriptor(source, keep)
        return self.lib.wgpuDeviceCreateShaderModuleTrusted(device, descriptor, checks)

    def complaint(self, source: str, report: str) -> Complaint:
        from .naga_reports import complaint

        return complaint(source, report)

    def seconds_per_tick(self, queue: CData) -> float:
        return float(self.lib.wgpuQueueGetTimestampPeriod(queue)) * 1e-9
