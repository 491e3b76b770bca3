"""Reads what C callers pass, checking all that can be checked."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import ArgumentError, LimitError, UnsupportedError
from ..webgpu.native import CData

#: The types of EMCompute.h. The embedding module registers itself before any export runs.
ffi: Any = sys.modules["_emcompute_core"].ffi

_buffer = ffi.buffer
_string: Callable[[CData], bytes] = ffi.string


def required(pointer: CData, name: str) -> CData:
    if not pointer:
        raise ArgumentError(f"{name} is NULL")
    return pointer


def result(pointer: CData) -> CData:
    """An out-parameter, checked before any work is done."""
    return required(pointer, "the pointer for the result")


def store(out: CData, value: object) -> int:
    """Set an out-parameter. Returns the status of success."""
    (out or result(out))[0] = value
    return 0


def raw_text(pointer: CData, name: str) -> bytes:
    return _string(required(pointer, name))


def text(pointer: CData, name: str) -> str:
    try:
        return (_string(pointer) if pointer else raw_text(pointer, name)).decode()
    except UnicodeDecodeError:
        raise ArgumentError(f"{name} is not valid UTF-8") from None


def path(pointer: CData, name: str) -> str:
    return os.fsdecode(raw_text(pointer, name))


def items(pointer: CData, count: int, name: str) -> CData:
    """A list given as a pointer and a count."""
    if not count:
        return ()
    if count > 1 << 20:
        raise ArgumentError(f"{name} is said to have {count} items, which cannot be right")
    return (pointer or required(pointer, name))[0:count]


def memory(pointer: CData, size: int, name: str) -> memoryview:
    if size and not pointer:
        raise ArgumentError(f"{name} is NULL")
    if size >> 56:
        raise LimitError(f"{name} is said to have {size:,} bytes, more than any memory")
    return memoryview(_buffer(pointer, size))


def optional_text(pointer: CData, name: str) -> str | None:
    return text(pointer, name) if pointer else None


def options(pointer: CData, c_type: str) -> CData:
    """A copy of an options struct, with zeros in the fields that an older caller's lacks."""
    copy = ffi.new(f"{c_type} *")
    if pointer:
        given, known = pointer.size, ffi.sizeof(c_type)
        if given % 8 or not 8 <= given <= 4096:
            raise ArgumentError(f"options->size is {given}; set it to sizeof({c_type})")
        if any(_buffer(pointer, given)[known:]):
            raise UnsupportedError(f"{c_type} sets a field that this version does not know")
        ffi.memmove(copy, pointer, min(given, known))
    return copy


@functools.cache
def lasting(text: str) -> CData:
    """A C string that lives as long as the process."""
    return ffi.new("char[]", text.encode())


def struct_array(c_type: str, objects: Sequence[object]) -> list[CData]:
    """An array of structs, each filled from the attributes of an object, followed by the strings
    that it points to. Keep the whole list for as long as C may read the array."""
    keep = [ffi.new(f"{c_type}[]", len(objects))]
    for target, source in zip(keep[0], objects, strict=True):
        for field, _ in ffi.typeof(c_type).fields:
            value = getattr(source, field)
            if isinstance(value, str):
                value = ffi.new("char[]", value.encode())
                keep.append(value)
            setattr(target, field, value)
    return keep


def text_list(texts: Iterable[str]) -> list[CData]:
    """An array of C strings, followed by the strings, which must live as long as it."""
    strings = [ffi.new("char[]", each.encode()) for each in texts]
    return [ffi.new("char *[]", strings), *strings]
