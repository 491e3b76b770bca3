"""The cffi binding of wgpu-native's header, and of a few functions of the C library."""

import importlib
from typing import Any, TypeAlias

from .. import _platform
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


ffi = _binding()
#: It suits the pointers of any `ffi`.
NULL = ffi.NULL
libc = ffi.dlopen(_platform.C_LIBRARY)
_memcpy = libc.memcpy


def address_of(memory: memoryview) -> int:
    """Where contiguous host memory starts."""
    return int(ffi.cast("uintptr_t", ffi.from_buffer(memory)))


def copy_without_gil(target: memoryview, source: memoryview) -> None:
    """Copy all of `source` to the start of `target`, letting other threads run."""
    _memcpy(ffi.from_buffer(target[: len(source)]), ffi.from_buffer(source), len(source))
