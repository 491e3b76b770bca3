"""Windows' DLLs: what they need."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

#: Parts of Windows 10, of which some Pythons carry copies for older systems.
_SYSTEM = re.compile(r"api-ms-.*|ucrtbase\.dll", re.IGNORECASE)
_IMPORT_BYTES = 20


def dependencies(library: Path, folders: Sequence[Path]) -> list[Path]:
    """The DLLs that it needs, directly or not, that are beside it or in one of some folders."""
    found: dict[Path, None] = {}
    due = [library]
    while due:
        each = due.pop()
        for name in _imports(each.read_bytes()):
            places = [folder / name for folder in (each.parent, *folders)]
            place = next(filter(Path.is_file, places), None)
            if place and place not in found and not _SYSTEM.fullmatch(name):
                found[place] = None
                due.append(place)
    return list(found)


def _imports(data: bytes) -> list[str]:
    (header,) = struct.unpack_from("<I", data, 60)
    count, optional_bytes = struct.unpack_from("<H12xH", data, header + 6)
    first = header + 24 + optional_bytes
    sections = [struct.unpack_from("<8xIIII", data, first + 40 * n) for n in range(count)]

    def position(address: int) -> int:
        return int(
            next(address - at + raw for size, at, _, raw in sections if at <= address < at + size)
        )

    (table,) = struct.unpack_from("<I", data, header + 24 + 120)
    names = []
    while table and (name := struct.unpack_from("<12xI", data, position(table))[0]):
        names.append(data[position(name) : data.index(0, position(name))].decode())
        table += _IMPORT_BYTES
    return names
