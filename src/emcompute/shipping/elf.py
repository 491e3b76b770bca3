"""Finds the dependencies of Linux's shared libraries, and makes copies that can be moved."""

import re
import struct
import subprocess
import zlib
from collections.abc import Mapping
from pathlib import Path

from ..errors import EMComputeError

#: Every manylinux system has these libraries. A GPU's driver needs the system's copy of several.
_SYSTEM = re.compile(
    r"(ld-linux[-\w]*|lib(c|m|mvec|dl|pthread|rt|util|resolv|nsl|gcc_s|stdc\+\+|z))\.so[.\d]*"
)

_SEGMENT, _DYNAMIC_ENTRY = struct.Struct("<IIQQQQQQ"), struct.Struct("<qQ")
_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRINGS, _RPATH, _RUNPATH, _IGNORED = 1, 5, 15, 29, 21


def dependencies(library: Path) -> list[Path]:
    """The non-system libraries that `library` needs, each listed after its own dependencies."""
    try:
        lines = subprocess.run(["ldd", library], capture_output=True, text=True).stdout
    except OSError as error:
        raise EMComputeError(f"this installation cannot be bundled without ldd: {error}") from None
    found = []
    for name, place in re.findall(r"^\s*(\S+) => (not found|.*(?= \(0x))", lines, re.MULTILINE):
        if place == "not found":
            raise EMComputeError(f"this installation cannot be bundled: {library} needs {name}")
        if not _SYSTEM.fullmatch(Path(name).name):
            found.append(Path(place))
    return found[::-1]


def link_renames(library: Path) -> dict[str, str]:
    """Map all links to a library to one new name, so that a bundle, which has no links, holds it
    once. conda's 40 MB OpenBLAS has three names. The new name must fit where an old one stood."""
    real = library.resolve()
    if real.name.startswith(library.name.partition(".so")[0]):
        return {}
    name = f"{zlib.crc32(bytes(real)):08x}.so"
    links = [link.name for link in library.parent.glob("*.so.*") if link.resolve() == real]
    return {link: name for link in links if len(link) >= len(name)}


def portable(content: bytes, new_names: Mapping[str, str]) -> bytes:
    """A library without absolute search paths, and without its debugging information, which is
    most of libpython. That information comes after all the segments that are loaded."""
    if content[:6] != b"\x7fELF\2\1":
        return content
    data = bytearray(content)
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    segments = [_SEGMENT.unpack_from(data, table + _SEGMENT.size * n) for n in range(count)]
    for kind, _, start, _, _, size, _, _ in segments:
        if kind == _DYNAMIC:
            entries = range(start, start + size, _DYNAMIC_ENTRY.size)
            _redirect(data, entries, segments, new_names)
    end = max(start + size for _, _, start, _, _, size, _, _ in segments)
    end = max(end, table + _SEGMENT.size * count)
    if b".debug_info\0" in data[end:]:
        del data[end:]
        data[40:48], data[60:64] = bytes(8), bytes(4)  # The section table was cut off too.
    return bytes(data)


def _redirect(
    data: bytearray, entries: range, segments: list[tuple[int, ...]], new_names: Mapping[str, str]
) -> None:
    tags = {at: _DYNAMIC_ENTRY.unpack_from(data, at) for at in entries}
    address = dict(tags.values())[_STRINGS]
    strings = next(
        address - first + start
        for kind, _, start, first, _, size, _, _ in segments
        if kind == _LOAD and first <= address < first + size
    )
    for at, (tag, offset) in tags.items():
        begin = strings + offset
        if tag == _NEEDED:
            if name := new_names.get(data[begin : data.index(0, begin)].decode()):
                data[begin : begin + len(name) + 1] = name.encode() + b"\0"
        elif tag in (_RPATH, _RUNPATH):
            folders = data[begin : data.index(0, begin)].split(b":")
            kept = [folder for folder in folders if folder.startswith(b"$")]
            if not kept:
                _DYNAMIC_ENTRY.pack_into(data, at, _IGNORED, 0)
                private = b":".join(folders).rfind(b"/") + 1  # A symbol's name may share the tail.
                data[begin : begin + private] = bytes(private)
            elif kept != folders:
                text = b":".join(kept) + b"\0"
                data[begin : begin + len(text)] = text
