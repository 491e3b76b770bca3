"""Lays a bundle out. csrc/bundle.c reads its manifest.

The private Python has the layout of an installed one, so that the relative search paths in its
libraries still hold.
"""

import os
import py_compile
import re
import sys
import sysconfig
import warnings
from importlib import metadata
from pathlib import Path

from .. import _platform
from .._install import LIBRARY_FOLDER, prefix
from ..errors import EMComputeError
from ..webgpu import dawn, header
from . import elf, licences, modules, pe
from .folders import filling

_IS_WINDOWS = sys.platform == "win32"
_VERSION = sysconfig.get_python_version()
_HOME = "python"
_LIBRARIES = _HOME if _IS_WINDOWS else f"{_HOME}/lib"
_STANDARD = f"{_HOME}/Lib" if _IS_WINDOWS else f"{_HOME}/lib/python{_VERSION}"
_EXTENSIONS = f"{_HOME}/DLLs" if _IS_WINDOWS else f"{_STANDARD}/lib-dynload"
_PACKAGES = f"{_STANDARD}/site-packages"
_LOADS_ITS_PARTS = re.compile(r"(lib)?(mkl_|flexiblas)")


def bundle(folder: Path, with_dawn: bool = False, with_onnx: bool = False) -> int:
    """Write a bundle to a new or empty folder, whole or not at all. Returns its size in bytes."""
    with filling(folder, "a bundle") as scratch:
        source, python = Path(prefix()), _python_library()
        dawn_files = dawn.files() if with_dawn else None
        _write(scratch, source, python, dawn_files, modules.needed(with_onnx))
        return sum(path.stat().st_size for path in scratch.rglob("*") if path.is_file())


def _python_library() -> Path:
    base, setting = Path(sys.base_prefix), sysconfig.get_config_var
    if _IS_WINDOWS:
        places = [base / f"python{_VERSION.replace('.', '')}.dll"]
    else:
        folders = ("lib", "lib64", f"lib/{setting('MULTIARCH')}")
        places = [base / folder / f"libpython{setting('LDVERSION')}.so.1.0" for folder in folders]
    for place in filter(Path.is_file, places):
        return place
    raise EMComputeError(
        f"this installation cannot be bundled, as {base} has no {places[0].name}; install it, or "
        "use a Python built with --enable-shared"
    )


def _write(
    root: Path,
    source: Path,
    python: Path,
    dawn_files: dawn.Files | None,
    needed: list[modules.PythonModule],
) -> None:
    _copy_interface(root, source)
    runtime = _Runtime(root / LIBRARY_FOLDER / "emcompute")
    core = "core.dll" if _IS_WINDOWS else "core.so"
    runtime.add_binary(source / LIBRARY_FOLDER / "emcompute" / core, core, is_followed=False)
    runtime.add_binary(python, f"{_LIBRARIES}/{python.name}")
    for module in needed:
        runtime.add_module(module)
    runtime.add_wgpu()
    if dawn_files:
        runtime.add_dawn(dawn_files)
    extras = ["wgpudawn"] * bool(dawn_files)
    if any(module.name == "onnx" for module in needed):
        extras += ["onnx", "protobuf", "typing_extensions"]
        runtime.add_version("onnx")
    for place, content in licences.gather(runtime.unpackaged.values(), extras).items():
        _put(root / "share/licenses/EMCompute" / place, content)
    lines = [
        *(f"file {place}" for place in runtime.files),
        f"home {_HOME}",
        *(f"path {place}" for place in (_STANDARD, _EXTENSIONS)),
        f"site {_PACKAGES}",
        *(f"needed {place}" for place in runtime.preloaded),
        f"python {_LIBRARIES}/{python.name}",
    ]
    _put(runtime.folder / "manifest", "\n".join([*lines, ""]).encode())


def _copy_interface(root: Path, source: Path) -> None:
    """Copy the library, headers and build files. In a bundle, `lib` holds no other project's
    libraries, so the build files can point at it instead of at `lib/emcompute`."""
    library = f"{LIBRARY_FOLDER}/{_platform.library_name('EMCompute')}"
    headers = ["include/EMCompute.h", "include/EMCompute.hpp"]
    headers += [f"include/EMCompute/{name}" for name in os.listdir(source / "include/EMCompute")]
    for place in (library, *headers):
        _put(root / place, (source / place).read_bytes(), is_executable=place == library)
    if _IS_WINDOWS:
        for name in ("EMCompute.lib", "EMCompute.def"):
            _put(root / "lib" / name, (source / "lib/emcompute" / name).read_bytes())
    cmake = [f"lib/cmake/EMCompute/EMCompute{name}.cmake" for name in ("Config", "ConfigVersion")]
    for place in (*cmake, "lib/pkgconfig/EMCompute.pc"):
        text = (source / place).read_bytes()
        _put(root / place, text.replace(b"prefix}/lib/emcompute", b"prefix}/lib"))


def _put(path: Path, content: bytes, is_executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if is_executable:
        path.chmod(path.stat().st_mode | 0o111)


class _Runtime:
    """The folder beside the library. A `place` is a path within it, with forward slashes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, None] = {}
        #: The libraries that came with no Python package, by their place.
        self.unpackaged: dict[str, Path] = {}
        #: The libraries that no search path finds, and that therefore have to be loaded first.
        self.preloaded: list[str] = []
        self._package_folders: set[Path] = set()
        self._new_names: dict[str, str] = {}

    def _add(self, place: str, content: bytes, is_executable: bool = False) -> None:
        _put(self.folder / place, content, is_executable)
        self.files[place] = None

    def add_module(self, module: modules.PythonModule) -> None:
        names = module.name.split(".")
        parts = names if module.folders else names[:-1]
        if module.is_standard:
            top = _EXTENSIONS if module.is_extension else _STANDARD
        else:
            top = _PACKAGES
            self._package_folders.add(module.file.parents[len(parts)])
        folder = "/".join([top, *parts])
        if module.is_extension:
            self.add_binary(module.file, f"{folder}/{module.file.name}")
        elif module.file.suffix == ".py":
            self._add_compiled(module.file, f"{folder}/{module.file.stem}.pyc", parts)
        else:
            self._add(f"{folder}/{module.file.name}", module.file.read_bytes())
        if module.folders and parts[0] == "emcompute":
            for shader in module.file.parent.glob("*.wgsl"):
                self._add(f"{folder}/{shader.name}", shader.read_bytes())

    def _add_compiled(self, file: Path, place: str, package: list[str]) -> None:
        """Without its source, bytecode is never stale, and never written again."""
        name = "/".join([*package, file.name])
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        with warnings.catch_warnings(action="ignore"):
            py_compile.compile(str(file), str(self.folder / place), name, True, 0, unchecked)
        self.files[place] = None

    def add_version(self, name: str) -> None:
        """For a package that looks up its own version as it is imported."""
        version = metadata.version(name)
        text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        self._add(f"{_PACKAGES}/{name}-{version}.dist-info/METADATA", text.encode())

    def add_wgpu(self) -> None:
        """Add the few files of wgpu that are used. The package itself is never imported."""
        folder, text = f"{_PACKAGES}/wgpu", Path(header.resource("combined_header.h"))
        library = Path(header.resource(_platform.library_name("wgpu_native-release")))
        self._add(f"{folder}/resources/{text.name}", text.read_bytes())
        self.add_binary(library, f"{folder}/resources/{library.name}")
        self._add_compiled(library.parents[1] / "__init__.py", f"{folder}/__init__.pyc", ["wgpu"])

    def add_dawn(self, files: dawn.Files) -> None:
        """Add the few files of wgpudawn that are used. The package itself is never imported."""
        folder, package = f"{_PACKAGES}/wgpudawn", Path(files.package)
        self._package_folders.add(package.parents[1])
        self._add_compiled(package, f"{folder}/__init__.pyc", ["wgpudawn"])
        self._add(f"{folder}/{Path(files.version).name}", Path(files.version).read_bytes())
        self.add_binary(Path(files.extension), f"{folder}/_lib/{Path(files.extension).name}")

    def add_binary(self, file: Path, place: str, is_followed: bool = True) -> None:
        found = self._dependencies(file) if is_followed else []
        libraries = [Path(os.path.abspath(library)) for library in found]
        is_conda = Path(sys.base_prefix, "conda-meta").is_dir()
        for library in libraries:
            if _LOADS_ITS_PARTS.match(library.resolve().name):
                raise EMComputeError(
                    f"this installation cannot be bundled, as its NumPy uses {library.resolve()}, "
                    "which loads its parts as it runs; install NumPy with pip"
                )
            if is_conda and not _IS_WINDOWS:
                self._new_names |= elf.link_renames(library)
        self._add(place, elf.portable(file.read_bytes(), self._new_names), is_executable=True)
        for library in libraries:
            name = self._new_names.get(library.name, library.name)
            home = next(filter(library.is_relative_to, self._package_folders), None)
            inside = home and f"{_PACKAGES}/{library.relative_to(home).as_posix()}"
            place = inside or f"{_LIBRARIES}/{name}"
            if place.lower() in map(str.lower, self.files):
                continue
            self.add_binary(library, place, is_followed=False)
            if not inside:
                self.unpackaged[place] = library
                # conda's libraries find each other by a relative path. Those of Linux's packages
                # do not, and on Windows only a DLL's neighbours are found.
                if _IS_WINDOWS or not is_conda:
                    self.preloaded.append(place)

    def _dependencies(self, file: Path) -> list[Path]:
        if not _IS_WINDOWS:
            return elf.dependencies(file)
        base = Path(sys.base_prefix)
        vendored = [libs for folder in self._package_folders for libs in folder.glob("*.libs")]
        # Two wheels may bring the same DLL, and each looks for it only in its own folder.
        vendored.sort(key=lambda libs: not file.is_relative_to(libs.with_suffix("")))
        return pe.dependencies(file, [*vendored, base, base / "Library/bin"])
