"""The files of the installed `wgpu` package. `build_ffi.py` reads the header through here too."""

import hashlib
import importlib.util
import os

from ..errors import EMComputeError

# Large copies go through the C library, because cffi's own `memmove` keeps the GIL.
_MEMCPY = "\nvoid *memcpy(void *target, const void *source, size_t size);\n"


def resource(name: str) -> str:
    """The path of a file that `wgpu` ships. Importing `wgpu` to ask would take far longer."""
    spec = importlib.util.find_spec("wgpu")
    if spec is None or spec.origin is None:
        raise EMComputeError(
            "broken installation: the wgpu package is missing; reinstall emcompute"
        )
    return os.path.join(os.path.dirname(spec.origin), "resources", name)


def declarations() -> str:
    """The C declarations that the binding is made from."""
    with open(resource("combined_header.h"), encoding="utf-8") as file:
        return file.read() + _MEMCPY


def digest(text: str) -> str:
    """The key that ties a precompiled binding to its declarations."""
    return hashlib.sha256(text.encode()).hexdigest()
