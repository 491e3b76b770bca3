"""Builds the C side of EMCompute from its one declaration, csrc/api.h.

`pip install` runs `build`. Running this file rewrites the committed include/EMCompute.h.
"""

import importlib
import json
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import cffi

from build_tools import Toolchain, toolchain

ROOT = Path(__file__).resolve().parent
CSRC = ROOT / "csrc"

#: Written by hand in the loader, since they must work when Python does not.
LOADER_FUNCTIONS = ("emc_last_error", "emc_version")
#: What the EMCompute 6 functions that return no status give on failure.
FAILURE_VALUES = {"uintptr_t": "EMC_INVALID_HANDLE", "GPUDevices": "{0, NULL}"}


class Function(NamedTuple):
    result: str
    name: str
    parameters: list[str]

    @property
    def core_parameters(self) -> str:
        """Every function of the core returns a status; any other result is an out-parameter."""
        extra = [f"{self.result} *result"] if self.result in FAILURE_VALUES else []
        return ", ".join(self.parameters + extra) or "void"


def version() -> str:
    text = (ROOT / "src/emcompute/__init__.py").read_text("utf-8")
    return str(re.findall(r'__version__ = "(.*)"', text)[0])


def filled(name: str) -> str:
    return (CSRC / name).read_text("utf-8").replace("@VERSION@", version())


def declaration() -> tuple[str, list[Function]]:
    """The types of csrc/api.h, and its functions."""
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", filled("api.h"), flags=re.DOTALL)
    pattern = re.compile(r"^(\w[\w ]*[ *])(\w+)\(([^)]*)\);", re.MULTILINE)
    functions = [
        Function(result.strip(), name, [] if text == "void" else re.split(r",\s*", text))
        for result, name, text in pattern.findall(code)
    ]
    return pattern.sub("", code), functions


def header() -> str:
    """The text of EMCompute.h."""
    text = re.sub(r"^//.*\n", "", filled("api.h"), flags=re.MULTILINE)
    text = re.sub(r"typedef enum (\w+) \{\n([^}]*short:[^}]*)\} \w+;", _enum_with_short_names, text)
    text = re.sub(r"^(emc_status \w+\([^)]*\));", r"EMC_MUST_CHECK\n\1;", text, flags=re.MULTILINE)
    return filled("EMCompute.h.in").replace("@DECLARATIONS@", text.strip())


def _enum_with_short_names(match: re.Match[str]) -> str:
    name = match[1]
    rows = re.findall(r"(\w+) = (\d+),? +// short: (\w+)", match[2])
    lines = [
        "#ifdef EMC_SCOPED_ENUMS",
        f"enum class {name} {{",
        *(f"  {short} = {value}," for _, value, short in rows),
        "};",
        *(f"constexpr {name} {long} = {name}::{short};" for long, _, short in rows),
        "#else",
        f"typedef enum {name} {{",
        "#ifndef EMC_NO_SHORT_NAMES",
        *(f"  {short} = {value}," for _, value, short in rows),
        "#endif",
        ",\n".join(f"  {long} = {value}" for long, value, _ in rows),
        f"}} {name};",
        "#endif",
    ]
    return "\n".join(lines)


def _export(function: Function) -> str:
    result, name, parameters = function
    names = [re.findall(r"\w+", parameter)[-1] for parameter in parameters]
    lines = [
        f"static int32_t (*core_{name})({function.core_parameters});",
        f"{result} {name}({', '.join(parameters) or 'void'}) {{",
    ]
    if result in FAILURE_VALUES:
        lines.append(f"  {result} result = {FAILURE_VALUES[result]};")
        names.append("&result")
    lines += [
        "  int32_t status = emc_enter();",
        f"  if (status == EMC_SUCCESS) status = core_{name}({', '.join(names)});",
        f"  status = emc_leave(status, {str('free' in name).lower()});",
    ]
    if not name.startswith("emc_"):
        lines.append(f'  if (status != EMC_SUCCESS) emc_log_failure("{name}");')
    if result != "void":
        lines.append(f"  return {'result' if result in FAILURE_VALUES else f'({result})status'};")
    return "\n".join([*lines, "}"])


def _exports(functions: list[Function]) -> str:
    lines = ['#include "EMCompute.h"', '#include "internal.h"']
    lines += [*map(_export, functions), "const char *emc_bind_core(void *core) {"]
    lines += [
        f'  if (!(*(void **)&core_{name} = emc_symbol(core, "core_{name}"))) return "{name}";'
        for _, name, _ in functions
    ]
    return "\n".join([*lines, "  return NULL;", "}", ""])


def exported_names() -> list[str]:
    inline = re.findall(r"^EMC_INLINE \w+ (\w+)", filled("EMCompute.h.in"), re.MULTILINE)
    return [*(function.name for function in declaration()[1]), *inline]


def _build_loader(folder: Path, tools: Toolchain, functions: list[Function]) -> dict[Path, str]:
    (folder / "exports.c").write_text(_exports(functions))
    sources = ["loader.c", "paths.c", "bundle.c", "errors.c", "arguments.c"]
    sources += [f"{tools.system}/system.c", f"{tools.system}/environment.c"]
    arguments = [*(CSRC / name for name in sources), folder / "exports.c", "-Wextra"]
    arguments += [f'-DEMC_PYTHON_VERSION="{tools.version}"', f'-DEMC_LIBPYTHON="{tools.libpython}"']
    if tools.system == "windows":
        library, imports, names = (folder / f"EMCompute.{kind}" for kind in ("dll", "lib", "def"))
        names.write_text("\n".join(["LIBRARY EMCompute.dll", "EXPORTS", *exported_names(), ""]))
        tools.link(library, *arguments, names, f"-Wl,--out-implib,{imports}", f"-I{CSRC}")
        return {library: "bin", imports: "lib/emcompute", names: "lib/emcompute"}
    library, names = folder / "libEMCompute.so", folder / "exports.map"
    visible = "; ".join([*exported_names(), "emc_start_of_process"])
    names.write_text(f"{{ global: {visible}; local: *; }};\n")
    arguments += [f'-DEMC_MULTIARCH="{sysconfig.get_config_var("MULTIARCH") or ""}"', f"-I{CSRC}"]
    tools.link(library, *arguments, f"-Wl,--version-script={names},-soname,{library.name}")
    # Programs link to a copy in a folder of our own, since a conda environment's `lib` would also
    # give them its OpenSSL and much else. A wheel cannot hold a link.
    (folder / "copy").mkdir()
    return {library: "lib", Path(shutil.copy(library, folder / "copy")): "lib/emcompute"}


def _build_core(
    folder: Path, tools: Toolchain, types: str, functions: list[Function]
) -> dict[Path, str]:
    start = filled("python_start.py").replace(
        "@FOREIGN_MODULES@", '", "'.join(_own("_install").FOREIGN_MODULES)
    )
    ffi = cffi.FFI()
    ffi.cdef(types + "void emc_core_set_error(const char *);")
    ffi.cdef("void emc_core_attached(void); void emc_core_flush(void);")
    ffi.embedding_api("".join(f"int32_t core_{f.name}({f.core_parameters});" for f in functions))
    ffi.embedding_init_code(filled("core_init.py"))
    ffi.set_source("_emcompute_core", filled("core.c").replace("@PYTHON_START@", json.dumps(start)))
    ffi.emit_c_code(str(folder / "core.c"))
    is_windows = tools.system == "windows"
    core = folder / ("core.dll" if is_windows else "core.so")
    sources = folder / "core.c", CSRC / tools.system / "host.c"
    # cffi would ask for Python's stable ABI, which has no PyConfig.
    tools.link(core, *sources, "-D_CFFI_NO_LIMITED_API", f"-I{CSRC}", *tools.python_flags)
    return {core: "bin/emcompute" if is_windows else "lib/emcompute"}


def build(folder: Path, tools: Toolchain | None = None) -> dict[Path, str]:
    """Build in `folder`. Returns where each file goes under the installation's prefix."""
    tools = tools or toolchain()
    types, functions = declaration()
    functions = [function for function in functions if function.name not in LOADER_FUNCTIONS]
    (folder / "EMCompute.h").write_text(header())
    places = {
        folder / "EMCompute.h": "include",
        ROOT / "include/EMCompute.hpp": "include",
        **dict.fromkeys(sorted(ROOT.glob("include/EMCompute/*.hpp")), "include/EMCompute"),
        **_build_loader(folder, tools, functions),
        **_build_core(folder, tools, types, functions),
    }
    rpath = " -Wl,-rpath,${libdir}" if tools.system == "linux" else ""
    for name in ("EMCompute.pc", "EMComputeConfig.cmake", "EMComputeConfigVersion.cmake"):
        (folder / name).write_text(filled(f"{name}.in").replace("@RPATH@", rpath))
        places[folder / name] = "lib/pkgconfig" if name.endswith(".pc") else "lib/cmake/EMCompute"
    return {path: f"{place}/{path.name}" for path, place in places.items()}


def _own(name: str) -> Any:
    """A module of the package that is being built."""
    sys.path.insert(0, str(ROOT / "src"))
    try:
        return importlib.import_module(f"emcompute.{name}")
    finally:
        del sys.path[0]


def build_binding(path: Path) -> None:
    """Precompile the binding to wgpu-native, which would take most of a second at each start."""
    text = _own("webgpu.header").declarations()
    ffi = cffi.FFI()
    ffi.cdef(text)
    ffi.set_source("emcompute.webgpu._binding", None)
    ffi.emit_python_code(str(path))
    with path.open("a") as file:
        file.write(f"\nDECLARATIONS = {text!a}\n")


if __name__ == "__main__":
    (ROOT / "include/EMCompute.h").write_text(header())
