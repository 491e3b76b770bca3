"""Changes what wgpu-native finds when it looks a function up, on Linux."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from .native import CData, ffi, libc

_READ, _WRITE = 1, 2  # PROT_READ, PROT_WRITE

_callbacks: list[CData] = []  # Another thread may still be inside one.


@contextlib.contextmanager
def redirected_lookup(path: str, symbol: bytes, wrap: Callable[[CData], CData]) -> Iterator[None]:
    """While this is open, the library at `path` gets `wrap(function)` from dlsym for `symbol`.

    Only that library's own pointer to dlsym is changed, and it is put back. Where the pointer
    cannot be found, nothing happens.
    """
    if sys.platform != "linux":
        yield
        return

    def look_up(library: CData, name: CData) -> CData:
        function = libc.dlsym(library, name)
        return wrap(function) if function and ffi.string(name) == symbol else function

    original = ffi.new("void *[1]", [libc.dlsym])
    slots = []
    for start, end in _read_only_segments(path):
        at = ffi.buffer(ffi.cast("char *", start), end - start)[:].find(ffi.buffer(original)[:])
        if at >= 0 and at % ffi.sizeof("void *") == 0:
            slots.append(start + at)
    _callbacks.append(ffi.callback("void *(void *, char *)", look_up))
    try:
        for slot in slots:
            _store(slot, _callbacks[-1])
        yield
    finally:
        for slot in slots:
            _store(slot, original[0])


def _store(slot: int, pointer: CData) -> None:
    size = os.sysconf("SC_PAGE_SIZE")
    page = ffi.cast("void *", slot - slot % size)
    if libc.mprotect(page, size, _READ | _WRITE) == 0:
        ffi.cast("void **", slot)[0] = pointer
        libc.mprotect(page, size, _READ)


def _read_only_segments(library: str) -> list[tuple[int, int]]:
    path = os.fsencode(os.path.realpath(library))
    try:
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    except OSError:
        return []
    spans = [row[0].split(b"-") for row in rows if row[1] == b"r--p" and row[5:] == [path]]
    return [(int(start, 16), int(end, 16)) for start, end in spans]
