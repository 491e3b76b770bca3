"""Loads wgpu-native through cffi."""

import importlib
import os
from typing import Any, TypeAlias

from .. import _platform
from ..errors import EMComputeError
from . import header

#: A cffi pointer or struct.
CData: TypeAlias = Any


def _binding() -> Any:
    text = header.declarations()
    try:
        precompiled: Any = importlib.import_module("._binding", __package__)
    except ImportError:
        precompiled = None
    if getattr(precompiled, "DECLARATIONS", None) == text:
        return precompiled.ffi
    import cffi  # Parsing takes most of a second, so it is only for another wgpu's header.

    parsed = cffi.FFI()
    parsed.cdef(text)
    return parsed


def _load() -> tuple[Any, Any, str]:
    path = os.environ.get("WGPU_LIB_PATH", "").strip()
    origin = "WGPU_LIB_PATH" if path else "the wgpu package"
    try:
        binding = _binding()
        path = path or header.resource(_platform.library_name("wgpu_native-release"))
        # Never unloaded: driver threads and exit handlers outlive the interpreter's objects.
        library = binding.dlopen(path, binding.RTLD_NOW | getattr(binding, "RTLD_NODELETE", 0))
        library.wgpuGetVersion()
    except (OSError, AttributeError) as error:
        raise EMComputeError(
            f"broken installation: cannot load wgpu-native from {origin}: {error}"
        ) from error
    return binding, library, path


ffi, lib, LIBRARY_PATH = _load()
libc = ffi.dlopen(_platform.C_LIBRARY)
_memcpy = libc.memcpy


def version() -> str:
    return ".".join(map(str, lib.wgpuGetVersion().to_bytes(4)))


def text_of(view: CData) -> str:
    """The text of a WGPUStringView."""
    if not view.data:
        return ""
    nul_terminated = view.length == lib.WGPU_STRLEN
    raw: bytes = ffi.string(view.data) if nul_terminated else ffi.unpack(view.data, view.length)
    return raw.decode(errors="replace")


def string_view(text: str, keep: list[CData]) -> tuple[CData, int]:
    """An initialiser for a WGPUStringView, valid for as long as `keep` lives."""
    raw = text.encode()
    keep.append(ffi.new("char[]", raw))
    return keep[-1], len(raw)


def address_of(memory: memoryview) -> int:
    """Where contiguous host memory starts."""
    return int(ffi.cast("uintptr_t", ffi.from_buffer(memory)))


def copy_without_gil(target: memoryview, source: memoryview) -> None:
    """Copy all of `source` to the start of `target`, letting other threads run."""
    _memcpy(ffi.from_buffer(target[: len(source)]), ffi.from_buffer(source), len(source))
