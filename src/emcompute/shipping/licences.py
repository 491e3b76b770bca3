"""Finds the licences of what a bundle holds."""

import contextlib
import json
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from .. import __version__

_LICENCE = re.compile(r"LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)
_DISTRIBUTIONS = ("emcompute", "numpy", "ml_dtypes", "safetensors", "cffi", "pycparser", "wgpu")


_WGPU_NATIVE = "wgpu-native, which wgpu brings: MIT or Apache-2.0, by the gfx-rs developers"


def of_export(has_wgpu: bool) -> bytes:
    """One text for the player, and for the library and the headers beside it."""
    parts = [f"{_WGPU_NATIVE}. webgpu.h is under BSD-3-Clause.".encode()] * has_wgpu
    for name in ("emcompute", "wgpu")[: 1 + has_wgpu]:
        files = _of_distribution(metadata.distribution(name))
        parts += [f"{name}, {place}:\n\n".encode() + path.read_bytes() for place, path in files]
    return b"\n\n".join(parts)


def gather(libraries: Iterable[Path], extras: Iterable[str]) -> dict[str, bytes]:
    """The licence files, by relative path. `libraries` are those that no Python package brought."""
    files = {}
    index = [f"What EMCompute {__version__} is bundled with. The licences are beside this file.\n"]

    def add(title: str, folder: str, paths: Iterable[tuple[str, Path]]) -> None:
        found = {f"{folder}/{name}": path.read_bytes() for name, path in paths if path.is_file()}
        files.update(found)
        index.append(f"{title}: {folder}/" if found else f"{title}: its licence was not found")

    places = [Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix)]
    python = [(path.name, path) for place in places for path in place.glob("LICENSE*")]
    add(f"Python {sys.version.split()[0]}", "python", python)
    for name in (*_DISTRIBUTIONS, *extras):
        with contextlib.suppress(metadata.PackageNotFoundError):
            distribution = metadata.distribution(name)
            add(f"{name} {distribution.version}", name, _of_distribution(distribution))
    index.append(_WGPU_NATIVE)
    for library in libraries:
        add(library.name, library.name, ((path.name, path) for path in _of_library(library)))
    return {**files, "README.txt": "\n".join([*index, ""]).encode()}


def _of_distribution(distribution: metadata.Distribution) -> Iterator[tuple[str, Path]]:
    for file in distribution.files or ():
        if file.parts[0].endswith(".dist-info") and any(map(_LICENCE.match, file.parts)):
            parts = [part for part in file.parts[1:] if part != "licenses"]
            yield "/".join(parts), Path(str(file.locate()))


def _of_library(library: Path) -> Iterator[Path]:
    """The licence files of a library, found through conda's package records or else Debian's."""
    name = library.resolve().name
    for record in Path(sys.base_prefix, "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        if name in (Path(file).name for file in package.get("files", ())):
            yield from Path(package.get("extracted_package_dir", ""), "info/licenses").rglob("*")
            return
    with contextlib.suppress(OSError):
        owners = subprocess.run(["dpkg", "-S", f"*/{name}"], capture_output=True, text=True)
        yield Path("/usr/share/doc", owners.stdout.partition(":")[0], "copyright")
