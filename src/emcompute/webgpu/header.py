"""The files of the installed `wgpu` package. `build_ffi.py` reads the header through here too."""

import importlib.util
import os

from ..errors import EMComputeError

# Large copies go through the C library, because cffi's own `memmove` keeps the GIL. ctypes would
# load libffi, which a host may have in another version.
_C_LIBRARY = """
void *memcpy(void *target, const void *source, size_t size);
void *dlsym(void *library, const char *name);
int mprotect(void *page, size_t size, int access);
"""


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
        return file.read() + _C_LIBRARY
