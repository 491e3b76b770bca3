"""What this layer asks of an implementation of `webgpu.h`, beyond the header's own functions."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from .native import CData

#: OpenGL is looked for apart from the rest: it is slow to load and fragile once loaded.
Family: TypeAlias = Literal["primary", "opengl"]

_NUL_TERMINATED = (1 << 64) - 1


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
    #: "wgpu" or "dawn": the WebGPU library that drives it.
    implementation: str = "wgpu"


def is_nvidia(info: AdapterInfo) -> bool:
    return info.driver == "NVIDIA" or "NVIDIA" in info.driver_info


class MatrixShape(NamedTuple):
    """A product of an m x k and a k x n subgroup matrix that a device can work out."""

    m: int
    n: int
    k: int
    #: WGSL's names, such as "f16".
    component: str
    result: str


class Complaint(NamedTuple):
    """A compiler's report on a source, in WGSL's own words."""

    message: str
    offset: int | None
    #: The feature that the device lacks, if that is the cause of the error.
    lacking: str | None = None


class Library:
    """Every handle, struct and constant belongs to one library's `ffi` and `lib`."""

    name: str
    #: The library's name and version, as shown to users.
    title: str
    major_version: int
    #: Whether its compiler keeps to the standard. If not, kernels are corrected on their way to it.
    is_standard: bool
    #: Whether two writable bindings may overlap, which the standard forbids.
    binds_aliases = False
    #: The features that a device is given if its adapter has them, by our names.
    features: dict[str, int]
    #: What to tell a user for whom it finds no adapter, if the usual advice would not help.
    advice = ""

    def __init__(self, ffi: Any, lib: Any) -> None:
        self.ffi, self.lib = ffi, lib

    def search(self, family: Family) -> Sequence[CData]:
        """The handles of a family's adapters. This is called once for each family."""
        raise NotImplementedError

    def driver_of(self, info: CData) -> tuple[str, str]:
        """The driver's name and its version, from a WGPUAdapterInfo."""
        raise NotImplementedError

    def matrix_shapes(self, adapter: CData) -> tuple[MatrixShape, ...]:
        return ()

    def lock_for(self, info: AdapterInfo) -> threading.RLock:
        """The lock that guards all calls on a new device."""
        raise NotImplementedError

    def compiles_unlocked(self, info: AdapterInfo) -> bool:
        """Whether other threads may use a device while one makes a module or a pipeline."""
        return False

    def host_buffer_feature(self, info: AdapterInfo) -> int | None:
        """The feature that a HostBuffer needs, if it is known to work on an adapter."""
        raise NotImplementedError

    def host_memory(self, size: int) -> tuple[CData, memoryview] | None:
        """Memory for a HostBuffer, and the descriptor's chain that imports it. None if a buffer's
        own memory stays valid after it has been unmapped."""
        return None

    def device_options(self, keep: list[CData]) -> CData:
        """The chain of a WGPUDeviceDescriptor."""
        return self.ffi.NULL

    def poller(self, device: CData) -> Callable[[], object]:
        """A C function that runs the callbacks which are due, without blocking."""
        raise NotImplementedError

    def create_module(self, device: CData, source: str, checked: bool) -> CData:
        """`checked` asks for bounds checks, which a library may add regardless."""
        raise NotImplementedError

    def complaint(self, source: str, report: str) -> Complaint:
        """What an error of `create_module` means."""
        raise NotImplementedError

    def needed_size(self, report: str) -> tuple[int, int, int] | None:
        """If a pipeline was refused because a slot is too small: its group and binding, and the
        bytes that it needs. A buffer must hold each subgroup matrix that is loaded from it."""
        return None

    def seconds_per_tick(self, queue: CData) -> float:
        """The unit of resolved timestamps."""
        return 1e-9

    def module_descriptor(self, source: str, keep: list[CData]) -> CData:
        wgsl = self.ffi.new("WGPUShaderSourceWGSL *", {"code": self.string_view(source, keep)})
        wgsl.chain.sType = self.lib.WGPUSType_ShaderSourceWGSL
        keep.append(wgsl)
        return self.ffi.new("WGPUShaderModuleDescriptor *", [self.ffi.addressof(wgsl.chain)])

    def text_of(self, view: CData) -> str:
        """The text of a WGPUStringView."""
        if not view.data:
            return ""
        is_terminated, ffi = view.length == _NUL_TERMINATED, self.ffi
        raw: bytes = ffi.string(view.data) if is_terminated else ffi.unpack(view.data, view.length)
        return raw.decode(errors="replace")

    def string_view(self, text: str, keep: list[CData]) -> tuple[CData, int]:
        """An initialiser for a WGPUStringView, valid for as long as `keep` lives."""
        raw = text.encode()
        keep.append(self.ffi.new("char[]", raw))
        return keep[-1], len(raw)

    def quiet_callback(
        self, c_type: str, takes: str, function: Callable[..., object]
    ) -> tuple[CData, CData]:
        """A callback that passes its first arguments to a C function, and the object to keep.

        It runs no bytecode. A Python function could be hit by Ctrl-C inside the native call, where
        the exception would be swallowed and the status lost.
        """
        callback = self.ffi.callback(f"void({takes})", function)
        return self.ffi.cast(c_type, callback), callback

    def callback_info(
        self, c_type: str, takes: str, function: Callable[..., object]
    ) -> tuple[CData, CData]:
        """Like `quiet_callback`, but gives the struct that registers the callback for polling."""
        pointer, callback = self.quiet_callback(c_type, takes, function)
        fields = {"mode": self.lib.WGPUCallbackMode_AllowProcessEvents, "callback": pointer}
        return self.ffi.new(f"{c_type}Info *", fields)[0], callback
