"""Works out, from their source, all the modules that a call of the C library can import."""

import ast
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from .._install import FOREIGN_MODULES
from ..errors import EMComputeError

#: Imports are followed into these packages and the standard library. cffi's parser is needed when
#: wgpu's header differs from the one that emcompute was built against.
PACKAGES = ("emcompute", "numpy", "ml_dtypes", "safetensors", "_cffi_backend", "cffi", "pycparser")
#: The same for a bundle that loads ONNX models. `google` holds protobuf.
_ONNX_PACKAGES = ("onnx", "google", "typing_extensions")

#: These are taken whole, since their modules are imported by a computed name, or from C.
_WHOLE = ("emcompute", "numpy._core", "numpy.lib", "numpy.linalg", "pycparser", "google._upb")
#: What the interpreter and the standard extension modules import from C.
_FROM_C = ("warnings", "traceback", "linecache", "unicodedata", "copyreg", "_strptime", "zipimport")
#: A bundle's Python is in UTF-8 mode, so no locale needs a codec beyond these.
_CODECS = ("utf_8", "utf_8_sig", "utf_16", "utf_32", "ascii", "latin_1", "mbcs", "unicode_escape")

#: Tools for developers, which other modules import for their self-tests, help and builds.
_TOOLS = re.compile(
    r"(.*\.)?(tests?|testing|conftest|__main__)(\..*)?"
    r"|(numpy\.(f2py|distutils)|emcompute\.(cli|shipping|exporting\.players)|onnx\.(backend|reference)|unittest|doctest|pdb|pydoc|pydoc_data"
    r"|tkinter|turtle|idlelib|distutils|lib2to3|ensurepip|venv|site|_test\w*)(\..*)?"
)


class PythonModule(NamedTuple):
    name: str
    file: Path
    #: The folders of its submodules, if it is a package.
    folders: tuple[str, ...]

    @property
    def is_standard(self) -> bool:
        return self.name.partition(".")[0] not in (*PACKAGES, *_ONNX_PACKAGES)

    @property
    def is_extension(self) -> bool:
        return self.file.name.endswith(tuple(EXTENSION_SUFFIXES))


def needed(with_onnx: bool = False) -> list[PythonModule]:
    found: dict[str, PythonModule | None] = dict.fromkeys(() if with_onnx else _ONNX_PACKAGES)

    def find(name: str) -> PythonModule | None:
        if name not in found:
            parent = find(name.rpartition(".")[0]) if "." in name else None
            found[name] = module = _locate(name, parent)
            due.extend([module] if module else [])
        return found[name]

    due: list[PythonModule] = []
    for name in (*_WHOLE, *_FROM_C, "_cffi_backend", *(f"encodings.{codec}" for codec in _CODECS)):
        if find(name) is None and name in PACKAGES:
            raise EMComputeError(f"broken installation: {name} is missing; reinstall emcompute")
    if with_onnx and find("onnx") is None:
        raise EMComputeError('the onnx package is not installed; install "emcompute[onnx]"')
    while due:
        for name in _imports(due.pop()):
            find(name)
    return [module for module in found.values() if module and module.file.is_file()]


def _locate(name: str, parent: PythonModule | None) -> PythonModule | None:
    """Find a module without importing it. The result is None if it is built in or missing."""
    if name in FOREIGN_MODULES or name in sys.builtin_module_names or _TOOLS.fullmatch(name):
        return None
    if "." in name:
        spec = PathFinder.find_spec(name.rpartition(".")[2], parent.folders if parent else ())
    elif name in (*PACKAGES, *_ONNX_PACKAGES):
        spec = find_spec(name)
    else:  # Not `find_spec`: a frozen module has no file, and a user's may have taken the name.
        is_standard = name in sys.stdlib_module_names
        spec = PathFinder.find_spec(name, _standard_folders()) if is_standard else None
    if spec is None:
        return None
    if spec.origin is None:  # A namespace package is only its folders.
        folders = tuple(spec.submodule_search_locations or ())
        return PythonModule(name, Path(), folders) if name.startswith("google") else None
    if not os.path.isfile(spec.origin):
        raise EMComputeError(f"this installation cannot be bundled: {spec.origin} is no file")
    return PythonModule(name, Path(spec.origin), tuple(spec.submodule_search_locations or ()))


def _standard_folders() -> list[str]:
    extensions = [path for path in sys.path if os.path.basename(path) in ("lib-dynload", "DLLs")]
    return [sysconfig.get_path("stdlib"), *extensions]


def _imports(module: PythonModule) -> Iterator[str]:
    """The names that `module` may import anywhere in its code. Some of them are not modules."""
    if any(f"{module.name}.".startswith(f"{name}.") for name in _WHOLE):
        for entry in (name for folder in module.folders for name in os.listdir(folder)):
            yield f"{module.name}.{entry.partition('.')[0]}".removesuffix(".__init__")
    if module.file.suffix != ".py":
        return
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(module.file.read_bytes(), str(module.file))
    if module.name == "numpy":  # It imports submodules lazily. Their uses are found below.
        tree.body = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == "__getattr__":
                node.body = []
    package = module.name if module.folders else module.name.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("np", "numpy"):
            yield f"numpy.{node.attr}"
