"""Linux's shared libraries: what they need, and copies without what is only the developer's."""

import re
import struct
import subprocess
from pathlib import Path

from ..errors import EMComputeError

#: What every manylinux system has. A GPU's driver needs the system's own copy of several.
_SYSTEM = re.compile(
    r"(ld-linux[-\w]*|lib(c|m|mvec|dl|pthread|rt|util|resolv|nsl|gcc_s|stdc\+\+|z))\.so[.\d]*"
)

_SEGMENT, _DYNAMIC_ENTRY = struct.Struct("<IIQQQQQQ"), struct.Struct("<qQ")
_LOAD, _DYNAMIC = 1, 2
_STRINGS, _RPATH, _RUNPATH, _IGNORED = 5, 15, 29, 21


def dependencies(library: Path) -> list[Path]:
    """The libraries that it needs beyond the system's, each after those that it needs itself."""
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


def portable(content: bytes) -> bytes:
    """A library without absolute search paths, and without its debugging information, which is
    most of libpython. That lies after all that is loaded."""
    if content[:6] != b"\x7fELF\2\1":
        return content
    data = bytearray(content)
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    segments = [_SEGMENT.unpack_from(data, table + _SEGMENT.size * n) for n in range(count)]
    for kind, _, start, _, _, size, _, _ in segments:
        if kind == _DYNAMIC:
            _drop_absolute_paths(data, range(start, start + size, _DYNAMIC_ENTRY.size), segments)
    end = max(start + size for _, _, start, _, _, size, _, _ in segments)
    end = max(end, table + _SEGMENT.size * count)
    if b".debug_info\0" in data[end:]:
        del data[end:]
        data[40:48], data[60:64] = bytes(8), bytes(4)  # The table of sections has gone too.
    return bytes(data)


def _drop_absolute_paths(data: bytearray, entries: range, segments: list[tuple[int, ...]]) -> None:
    tags = {at: _DYNAMIC_ENTRY.unpack_from(data, at) for at in entries}
    address = dict(tags.values())[_STRINGS]
    strings = next(
        address - first + start
        for kind, _, start, first, _, size, _, _ in segments
        if kind == _LOAD and first <= address < first + size
    )
    for at, (tag, offset) in tags.items():
        if tag in (_RPATH, _RUNPATH):
            begin = strings + offset
            folders = data[begin : data.index(0, begin)].split(b":")
            kept = [folder for folder in folders if folder.startswith(b"$")]
            if not kept:
                _DYNAMIC_ENTRY.pack_into(data, at, _IGNORED, 0)
                private = b":".join(folders).rfind(b"/") + 1  # A symbol's name may share the rest.
                data[begin : begin + private] = bytes(private)
            elif kept != folders:
                text = b":".join(kept) + b"\0"
                data[begin : begin + len(text)] = text
