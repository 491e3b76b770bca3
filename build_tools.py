"""Finds the compiler, and the Python to build for.

EMCOMPUTE_WINDOWS_PYTHON names the folder of a Windows Python, to build for that with mingw-w64.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple


class CannotBuild(Exception):
    """Says why the C library cannot be built here."""


class Toolchain(NamedTuple):
    #: "linux" or "windows", as the folders of csrc/ are called.
    system: str
    compiler: list[str]
    #: Python's version, such as "3.12", the name of its library, and what compiles against it.
    version: str
    libpython: str
    python_flags: list[str]
    #: The wheel's tag, if it is not this Python's.
    tag: str | None = None

    def link(self, output: Path, *arguments: object) -> None:
        """Compile and link a shared library."""
        command = [*self.compiler, "-shared", "-O2", "-Wall", f"-I{output.parent}", f"-o{output}"]
        command += map(str, arguments)
        if self.system == "windows":
            command += ["-static", "-s"]  # None of the compiler's own DLLs is then needed.
        else:
            # Never unloaded: Python cannot be started twice, and threads keep pointers into it.
            command += ["-fPIC", "-pthread", "-D_GNU_SOURCE=1", "-Wl,-z,nodelete", "-ldl", "-lm"]
        command += shlex.split(os.environ.get("CFLAGS", ""))
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        print(done.stderr, end="", file=sys.stderr)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line]
            raise CannotBuild(f"{self.compiler[0]} failed: {[*errors, 'it gave no reason'][0]}")


def toolchain() -> Toolchain:
    if folder := os.environ.get("EMCOMPUTE_WINDOWS_PYTHON"):
        tools = _for_windows(Path(folder).resolve(), "x86_64-w64-mingw32-gcc")
        python = "cp" + tools.version.replace(".", "")
        return tools._replace(tag=f"{python}-{python}-win_amd64")
    if sys.implementation.name != "cpython":
        raise CannotBuild(f"it embeds CPython, and this is {sys.implementation.name}")
    if sysconfig.get_platform() == "win-amd64":
        return _for_windows(Path(sys.base_prefix), "gcc")
    if sys.platform != "linux":
        raise CannotBuild(
            f"it is for Linux and Windows x64, and this is {sysconfig.get_platform()}"
        )
    compiler, setting = _compiler("cc"), sysconfig.get_config_var
    includes = [sysconfig.get_path(name) for name in ("include", "platinclude")]
    if not Path(includes[0], "Python.h").is_file():
        raise CannotBuild(f"{includes[0]} has no Python.h (on Debian: apt-get install python3-dev)")
    library = f"libpython{setting('LDVERSION')}.so.1.0"
    flags = [f"-I{folder}" for folder in includes]
    return Toolchain("linux", compiler, setting("py_version_short"), library, flags)


def _for_windows(prefix: Path, compiler: str) -> Toolchain:
    versions = [re.fullmatch(r"python3(\d+)\.dll", path.name) for path in prefix.glob("*.dll")]
    found = next(filter(None, versions), None)
    if found is None:
        raise CannotBuild(f"{prefix} has no Python DLL")
    flags = ["-DMS_WIN64=", f"-I{prefix / 'include'}", str(prefix / found[0])]
    return Toolchain("windows", _compiler(compiler), f"3.{found[1]}", found[0], flags)


def _compiler(usual: str) -> list[str]:
    command = shlex.split(os.environ.get("CC") or usual, posix=os.name == "posix")
    if not shutil.which(command[0]):
        raise CannotBuild(f"there is no C compiler {command[0]!r}; install one, or set CC")
    return command
