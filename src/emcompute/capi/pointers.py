"""Reads what C callers pass, checking all that can be checked."""

import sys
from typing import Any

from ..errors import ArgumentError, LimitError
from ..webgpu.native import CData

#: The types of EMCompute.h. The embedding module registers itself before any export runs.
ffi: Any = sys.modules["_emcompute_core"].ffi

_buffer = ffi.buffer


def required(pointer: CData, name: str) -> CData:
    if not pointer:
        raise ArgumentError(f"{name} is NULL")
    return pointer


def raw_text(pointer: CData, name: str) -> bytes:
    text: bytes = ffi.string(required(pointer, name))
    return text


def text(pointer: CData, name: str) -> str:
    try:
        return raw_text(pointer, name).decode()
    except UnicodeDecodeError:
        raise ArgumentError(f"{name} is not valid UTF-8") from None


def items(pointer: CData, count: int, name: str) -> CData:
    """A list given as a pointer and a count."""
    if not count:
        return ()
    if count > 1 << 20:
        raise ArgumentError(f"{name} is said to have {count} items, which cannot be right")
    return required(pointer, name)[0:count]


def memory(pointer: CData, size: int, name: str) -> memoryview:
    if size and not pointer:
        raise ArgumentError(f"{name} is NULL")
    if size >> 56:
        raise LimitError(f"{name} is said to have {size:,} bytes, more than any memory")
    return memoryview(_buffer(pointer, size))
