"""Dawn, Chrome's implementation, from the optional `wgpudawn` package."""

import importlib.util
import mmap
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from typing import Any, NamedTuple

from ..errors import EMComputeError, NoDeviceError
from .library import AdapterInfo, Complaint, Family, Library, MatrixShape, is_nvidia
from .native import CData
from .tint_reports import complaint

#: Subgroup matrices are experimental, and their syntax changes between releases.
VERSION = "0.32.0.4"
_EXTENSION = "wgpudawn._lib._wgpu_dawn"
_ADVICE = (
    f'install "emcompute[dawn]", which brings wgpudawn {VERSION}, and make any bundle with --dawn'
)

_FEATURES = {
    "shader-f16": "ShaderF16",
    "subgroups": "Subgroups",
    "subgroup-matrix": "ChromiumExperimentalSubgroupMatrix",
    "timestamp-query": "TimestampQuery",
    "float32-filterable": "Float32Filterable",
    "bgra8unorm-storage": "BGRA8UnormStorage",
    "texture-format-16bit-norm": "TextureFormatsTier1",
    "unorm16-texture-formats": "Unorm16TextureFormats",
    "texture-formats-tier2": "TextureFormatsTier2",
}
_ADAPTER_TOGGLES = ("allow_unsafe_apis", "vulkan_enable_f16_on_nvidia")
#: The library zeroes the workgroup memory of users' kernels itself, and only where they need it.
#: Bounds checks can be set only for a whole device, so they stay on.
_DEVICE_TOGGLES = ("disable_workgroup_init", "enable_integer_range_analysis_in_robustness")

_TOO_SMALL = re.compile(
    r"bytes of the buffer \((\d+)\).*?@group\((\d+)\) @binding\((\d+)\)", re.DOTALL
)
_USES_SUBGROUPS = re.compile(r"subgroup|quad[BS]")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
_SETS_UNIFORMITY = re.compile(r"(?:^|;)\s*diagnostic\s*\(\s*\w+\s*,\s*subgroup_uniformity")


def subgroup_directives(source: str) -> str:
    """What standard WGSL needs before a source that was written for wgpu."""
    if not _USES_SUBGROUPS.search(source):
        return ""
    is_set = _SETS_UNIFORMITY.search(_COMMENT.sub(" ", source))
    return "enable subgroups;" + "diagnostic(off, subgroup_uniformity);" * (not is_set)


class Files(NamedTuple):
    """The paths of the only files of the package that are used."""

    package: str
    version: str
    extension: str


def files() -> Files:
    package = importlib.util.find_spec("wgpudawn")
    if package is None or package.origin is None:
        raise NoDeviceError(f"Dawn is not installed; {_ADVICE}")
    folder = os.path.dirname(package.origin)
    version = os.path.join(folder, "_static_version.py")
    spec = PathFinder.find_spec(_EXTENSION, [os.path.join(folder, "_lib")])
    try:
        with open(version, encoding="utf-8") as file:
            is_ours = VERSION in re.findall(r"\d[\w.]+", file.read())
    except OSError:
        is_ours = False
    if not is_ours or spec is None or spec.origin is None:
        raise NoDeviceError(f"another version of Dawn is installed, or a part of one; {_ADVICE}")
    return Files(package.origin, version, spec.origin)


def load() -> Library:
    """Load the extension without its package, whose Python API is slow to import and not needed."""
    path = files().extension
    if (extension := sys.modules.get(_EXTENSION)) is None:
        spec = ModuleSpec(_EXTENSION, ExtensionFileLoader(_EXTENSION, path), origin=path)
        try:
            extension = importlib.util.module_from_spec(spec)
        except ImportError as error:
            message = f"broken installation: cannot load Dawn: {error}; {_ADVICE}"
            raise EMComputeError(message) from error
        sys.modules.pop(_EXTENSION, None)  # Or a later import of the package would be incomplete.
    return _Dawn(extension.ffi, extension.lib)


class _Dawn(Library):
    name, title, is_standard = "dawn", f"Dawn of wgpudawn {VERSION}", True
    advice = (
        "Dawn has no OpenGL, and refuses old Vulkan drivers such as Mesa 22's. Install or update "
        "your GPU's Vulkan driver; without a GPU, name conda-forge's mesa-lavapipe in "
        "VK_DRIVER_FILES; or leave the implementation to be wgpu"
    )

    def __init__(self, ffi: Any, lib: Any) -> None:
        super().__init__(ffi, lib)
        self.features = {n: getattr(lib, f"WGPUFeatureName_{c}") for n, c in _FEATURES.items()}
        #: All devices share one lock: polling the instance touches each, and none locks itself.
        self._lock = threading.RLock()
        #: The memory of each `HostBuffer`, kept until Dawn has finished with it.
        self._imported: dict[CData, mmap.mmap] = {}
        self._dispose, self._kept = self.quiet_callback(
            "WGPUCallback", "void *", self._imported.__delitem__
        )

    def _toggles(self, on: Sequence[str], off: Sequence[str], keep: list[CData]) -> CData:
        ffi = self.ffi
        names = [ffi.new("char[]", name.encode()) for name in (*on, *off)]
        listed = ffi.new("char *[]", names)
        chain = ffi.NULL, self.lib.WGPUSType_DawnTogglesDescriptor
        fields = chain, len(on), listed, len(off), listed + len(on)
        keep += *names, listed, ffi.new("WGPUDawnTogglesDescriptor *", fields)
        return ffi.addressof(keep[-1].chain)

    def search(self, family: Family) -> Sequence[CData]:
        if family == "opengl":
            return ()
        ffi, lib = self.ffi, self.lib
        keep: list[CData] = []
        toggles = self._toggles(_ADAPTER_TOGGLES, (), keep)
        # Without this, an adapter could not replace a device that was lost.
        features = ffi.new(
            "WGPUInstanceFeatureName[]", [lib.WGPUInstanceFeatureName_MultipleDevicesPerAdapter]
        )
        descriptor = ffi.new("WGPUInstanceDescriptor *", (toggles, len(features), features))
        self._instance = lib.wgpuCreateInstance(descriptor)
        options = ffi.new("WGPURequestAdapterOptions *", [toggles])
        handles = ffi.new("WGPUAdapter[1024]")
        count = lib.wgpu_dawn_enumerate_adapters(self._instance, options, handles, len(handles))
        return [*handles[0 : min(count, len(handles))]]

    def driver_of(self, info: CData) -> tuple[str, str]:
        name, _, version = self.text_of(info.description).partition(":")
        return name, version.strip()

    def matrix_shapes(self, adapter: CData) -> tuple[MatrixShape, ...]:
        ffi, lib = self.ffi, self.lib
        chain = ffi.NULL, lib.WGPUSType_AdapterPropertiesSubgroupMatrixConfigs
        found = ffi.new("WGPUAdapterPropertiesSubgroupMatrixConfigs *", [chain])
        info = ffi.new("WGPUAdapterInfo *", [ffi.addressof(found.chain)])
        lib.wgpuAdapterGetInfo(adapter, info)
        names = ffi.typeof("WGPUSubgroupMatrixComponentType").elements
        types = {code: name.rpartition("_")[2].lower() for code, name in names.items()}
        shapes = [
            MatrixShape(c.M, c.N, c.K, types[c.componentType], types[c.resultComponentType])
            for c in found.configs[0 : found.configCount]
        ]
        lib.wgpuAdapterInfoFreeMembers(info[0])
        lib.wgpuAdapterPropertiesSubgroupMatrixConfigsFreeMembers(found[0])
        return tuple(dict.fromkeys(shapes))

    def lock_for(self, info: AdapterInfo) -> threading.RLock:
        return self._lock

    def host_buffer_feature(self, info: AdapterInfo) -> int | None:
        """Dawn does not ask for coherent memory, and loses the device if a driver refuses it."""
        is_known = is_nvidia(info) or "llvmpipe" in info.name
        is_linux = sys.platform == "linux"
        return self.lib.WGPUFeatureName_HostMappedPointer if is_known and is_linux else None

    def host_memory(self, size: int) -> tuple[CData, memoryview]:
        ffi, memory = self.ffi, mmap.mmap(-1, size + -size % mmap.PAGESIZE)
        address = ffi.cast("void *", ffi.from_buffer(memory))
        self._imported[address] = memory
        chain = ffi.NULL, self.lib.WGPUSType_BufferHostMappedPointer
        pointer = ffi.new("WGPUBufferHostMappedPointer *", (chain, address, self._dispose, address))
        return pointer, memoryview(memory)

    def device_options(self, keep: list[CData]) -> CData:
        return self._toggles(_DEVICE_TOGGLES, ("timestamp_quantization",), keep)

    def poller(self, device: CData) -> Callable[[], object]:
        return partial(self.lib.wgpuInstanceProcessEvents, self._instance)

    def create_module(self, device: CData, source: str, checked: bool) -> CData:
        """A source that was written for wgpu has neither of the directives that subgroups need.
        They go on an added first line, which is always there so that line numbers shift alike."""
        keep: list[CData] = []
        has_subgroups = self.lib.wgpuDeviceHasFeature(device, self.features["subgroups"])
        first = subgroup_directives(source) if has_subgroups else ""
        descriptor = self.module_descriptor(f"{first}\n{source}", keep)
        return self.lib.wgpuDeviceCreateShaderModule(device, descriptor)

    def needed_size(self, report: str) -> tuple[int, int, int] | None:
        found = _TOO_SMALL.search(report)
        return found and (int(found[2]), int(found[3]), int(found[1]))

    def complaint(self, source: str, report: str) -> Complaint:
        return complaint(source, report, lines_before=1)
