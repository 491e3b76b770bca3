"""Loads an implementation of WebGPU and finds its adapters, once."""

import functools
import threading

from .adapters import Adapter, enum_name
from .library import Family, Library
from .threads import on_deep_stack, refuse_after_fork

IMPLEMENTATIONS = ("wgpu", "dawn")

#: The keys are the suffixes of the WGPUBackendType names.
_BACKENDS = {"Vulkan": "vulkan", "Metal": "metal", "D3D12": "dx12"}
_BACKENDS |= {"OpenGL": "opengl", "OpenGLES": "opengl"}

_found: dict[tuple[str, Family], list[Adapter]] = {}
_search_lock = threading.RLock()


@functools.cache
def library_named(name: str) -> Library:
    if name == "dawn":
        from . import dawn

        return dawn.load()
    from . import wgpu_native

    return wgpu_native.load()


def _search(implementation: str, family: Family) -> None:
    with _search_lock:
        if (implementation, family) in _found:
            return
        library = library_named(implementation)
        adapters: list[Adapter] = []
        for handle in library.search(family):
            raw = library.ffi.new("WGPUAdapterInfo *")
            library.lib.wgpuAdapterGetInfo(handle, raw)
            if backend := _BACKENDS.get(enum_name(library, "BackendType", raw.backendType)):
                index = sum([other.info.backend == backend for other in adapters])
                adapters.append(Adapter(library, handle, raw, backend, index))
            library.lib.wgpuAdapterInfoFreeMembers(raw[0])
        _found[implementation, family] = adapters


def find(implementation: str, family: Family) -> list[Adapter]:
    """The adapters of a family, in the same order on every call."""
    refuse_after_fork()
    if (implementation, family) not in _found:
        on_deep_stack(lambda: _search(implementation, family))
    return _found[implementation, family]
