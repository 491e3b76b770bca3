"""Finds the dependencies of Windows' DLLs."""

import re
from collections.abc import Sequence
from pathlib import Path

#: Parts of Windows 10, of which some Pythons carry copies for older systems.
_SYSTEM = re.compile(r"api-ms-.*|ucrtbase\.dll", re.IGNORECASE)


def dependencies(library: Path, folders: Sequence[Path]) -> list[Path]:
    """The DLLs that `library` needs, directly or not, that are beside it or in `folders`."""
    found: dict[Path, None] = {}
    due = [library]
    while due:
        each = due.pop()
        for name in _imports(each):
            places = [folder / name for folder in (each.parent, *folders)]
            place = next(filter(Path.is_file, places), None)
            if place and place not in found and not _SYSTEM.fullmatch(name):
                found[place] = None
                due.append(place)
    return list(found)


def _imports(library: Path) -> list[str]:
    import pefile  # type: ignore  # It is installed on Windows alone.

    with pefile.PE(library, fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        return [entry.dll.decode() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
