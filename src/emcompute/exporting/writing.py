"""Writes an export's files. Only names that are plain identifiers get into code; all other text
goes to the data file."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from .. import _platform
from ..arrays.array import Array
from ..compiler.wgsl import status
from ..core.layout import DType, part_dtype
from ..shipping import licences
from ..webgpu import header
from ..webgpu.textures import EnumValue
from .tables import ROW_TYPES, ExportTables

_HEADERS = "webgpu.h", "wgpu.h"
_LIBRARY = "wgpu_native.dll" if sys.platform == "win32" else _platform.library_name("wgpu_native")
_WORDS = {"FAULTS": status.FAULTS, "FLAGS": status.FLAGS, "FIRST_FAULT": status.FIRST_FAULT}
#: The words of C and C++, and the macros of their libraries and compilers that have small letters.
_RESERVED = """alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char
    class compl complex concept const const_cast consteval constexpr constinit continue decltype
    default delete do double dynamic_cast else enum errno explicit export extern false far float for
    friend goto i386 if inline int interface linux long mutable namespace near new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    restrict return short signed sizeof small static static_assert static_cast stderr stdin stdout
    struct switch template this thread_local throw true try typedef typeid typename typeof union
    unix unsigned using virtual void volatile while xor xor_eq""".split()  # noqa: SIM905


#: An export of such a name would hide a header that it needs, or clash with a program's start.
TAKEN = {*"features inttypes main math stdarg stddef stdint stdio stdlib string webgpu".split()}  # noqa: SIM905


def is_plain(name: Any) -> bool:
    """Whether it can name a parameter or a type in C and C++."""
    pattern = r"(?!wgpu|WGPU|\w*_t$)[a-z][A-Za-z0-9_]{0,62}"
    return isinstance(name, str) and bool(re.fullmatch(pattern, name)) and name not in _RESERVED


def file_names(name: str, language: str) -> list[str]:
    if language == "js":
        return [f"{name}.js", f"{name}.bin", "LICENSES.txt"]
    return [
        f"{name}.h",
        f"{name}.c",
        f"{name}.bin",
        "CMakeLists.txt",
        "LICENSES.txt",
        _LIBRARY,
        *_HEADERS,
    ]


def write_data(path: Path, tables: ExportTables) -> list[list[int]]:
    """Gives Fletcher's two sums of each part's words."""
    sums = []
    with path.open("wb") as file:
        for part in tables.parts():
            file.write(part)
            running = np.cumsum(np.frombuffer(part, np.uint32), dtype=np.uint32)
            sums.append([int(running[-1:].sum()), int(running.sum(dtype=np.uint32))])
    return sums


def _filled(template: str, path: Path, **fields: str) -> None:
    text = resources.files(__package__).joinpath("players", template).read_text("utf-8")
    path.write_text(re.sub(r"@(\w+)@", lambda found: fields[found[1]], text), "utf-8", newline="\n")


def _described(ports: Iterable[tuple[str, Array]], margin: str) -> str:
    def kind(dtype: DType) -> str:
        return f"structs of {dtype.itemsize} bytes" if dtype.names else dtype.name

    return "\n".join(f"{margin}   {name}: {kind(x.dtype)} {[*x.shape]}" for name, x in ports)


def _element(dtype: DType) -> DType:
    """What holds an element or its parts, in a language that has only integers and two floats."""
    dtype = part_dtype(dtype) if dtype.kind == "c" else dtype
    if dtype.kind in "iu" or dtype.char in "fd":
        return dtype
    return np.dtype("u1" if dtype.names else f"u{dtype.itemsize}")


# C


def _c_type(dtype: DType) -> str:
    own = _element(dtype)
    return "void" if dtype.names else {"f": "float", "d": "double"}.get(own.char, f"{own.name}_t")


def _in_c(value: Any) -> str:
    """The only text in the tables is the player's own names."""
    if isinstance(value, dict):
        return "{" + ", ".join(f".{key} = {_in_c(x)}" for key, x in value.items()) + "}"
    if isinstance(value, tuple | list):
        return "{" + ", ".join(map(_in_c, value)) + "}"
    return value if isinstance(value, str) else repr(value if type(value) is float else int(value))


def write_c(
    folder: Path,
    name: str,
    tables: ExportTables,
    inputs: dict[str, Array],
    results: dict[str, Array],
    major: int,
) -> None:
    sums = write_data(folder / f"{name}.bin", tables)
    most = max([each["bindings"]["count"] for each in tables.rows["GROUPS"]], default=0) or 1
    values = {**tables.values, **_WORDS, "MOST_BINDINGS": most, "WGPU_MAJOR": major}
    lines = [f"#define {key} {x}" for key, x in values.items() if isinstance(x, int)]
    lines += [
        f"static const {'Port' if key == 'REPORTS' else 'Rows'} {key} = {_in_c(x)};"
        for key, x in values.items()
        if isinstance(x, dict)
    ]
    for table, kind in {**ROW_TYPES, "SUMS": "uint32_t"}.items():
        rows = [f"    {_in_c(row)}," for row in tables.rows.get(table, sums)]
        lengths = f"[{len(rows) + 1}]{'[2]' * (table == 'SUMS')}"
        lines.append(
            "\n".join([f"static const {kind} {table}{lengths}{' = {' * bool(rows)}", *rows])
        )
        lines[-1] += "\n};" if rows else ";"
    ports = [*inputs.items(), *results.items()]
    types = [
        f"{'const ' * (n < len(inputs))}{_c_type(x.dtype)} *" for n, (_, x) in enumerate(ports)
    ]
    own = [f"array{n}, " for n in range(len(ports))]
    fields = {
        "NAME": name,
        "TABLES": "\n".join(lines),
        "FEATURES": ", ".join(each["code"].name for each in tables.rows["FEATURES"]) or "none",
        "PORTS": _described(ports, " *"),
        "PARAMETERS": "".join(
            f", {kind}{key}" for kind, (key, _) in zip(types, ports, strict=True)
        ),
        "ARGUMENTS": "".join(f", {kind}array{n}" for n, kind in enumerate(types)),
        "INPUTS": "".join(own[: len(inputs)]),
        "RESULTS": "".join(own[len(inputs) :]),
    }
    _filled("player.h", folder / f"{name}.h", **fields)
    _filled("player.c", folder / f"{name}.c", **fields)
    _filled("CMakeLists.txt", folder / "CMakeLists.txt", **fields)
    for each in _HEADERS:
        shutil.copyfile(header.resource(each), folder / each)
    shutil.copy(header.resource(_platform.library_name("wgpu_native-release")), folder / _LIBRARY)
    (folder / "LICENSES.txt").write_bytes(licences.of_export(has_wgpu=True))


# JavaScript


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        # All of a texture's layers are the default there.
        return {key: _for_json(x) for key, x in value.items() if key != "arrayLayerCount"}
    if isinstance(value, tuple | list):
        return [*map(_for_json, value)]
    return value.name if isinstance(value, EnumValue) else value


def _typed_array(dtype: DType) -> str:
    own = _element(dtype)
    return f"{'Big' * (own.kind in 'iu' and own.itemsize == 8)}{own.name.capitalize()}Array"


def write_js(
    folder: Path,
    name: str,
    tables: ExportTables,
    inputs: dict[str, Array],
    results: dict[str, Array],
    _: int,
) -> None:
    whole = {
        **tables.rows,
        **tables.values,
        **_WORDS,
        "SUMS": write_data(folder / f"{name}.bin", tables),
    }
    whole["REPORTS"]["kind"] = "Uint32Array"
    for row, array in zip(
        [*whole["INPUTS"], *whole["RESULTS"]], [*inputs.values(), *results.values()], strict=True
    ):
        row["kind"] = _typed_array(array.dtype)
    lines = [f"  {key}: {json.dumps(_for_json(value))}," for key, value in whole.items()]
    fields = {"NAME": name, "TABLES": "\n".join(["{", *lines, "}"]), "ARGUMENTS": ", ".join(inputs)}
    _filled(
        "player.js",
        folder / f"{name}.js",
        **fields,
        PORTS=_described([*inputs.items(), *results.items()], "//"),
    )
    (folder / "LICENSES.txt").write_bytes(licences.of_export(has_wgpu=False))
