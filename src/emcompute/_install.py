"""Finds the C library and headers that were installed with this package."""

import os
import sys

from . import _platform
from .errors import EMComputeError

#: The modules of the standard library that load a library which a host may have in another
#: version. A Python that the C library starts cannot import them, and a bundle leaves them out.
FOREIGN_MODULES = (
    *("_hashlib", "_ssl", "_crypt", "_ctypes", "_uuid", "_decimal", "pyexpat", "_elementtree"),
    *("_bz2", "_lzma", "_zstd", "_sqlite3", "_dbm", "_gdbm", "nis"),
    *("readline", "_curses", "_curses_panel", "_tkinter"),
)

#: Where under the prefix the library is, with the folder `emcompute` beside it.
LIBRARY_FOLDER = "bin" if sys.platform == "win32" else "lib"


def library_path() -> str:
    """The path of `libEMCompute.so`, or of `EMCompute.dll`, for ctypes.

    Raises:
        EMComputeError: It is missing. The message says why, such as that there was no compiler.
    """
    from importlib import metadata

    name = _platform.library_name("EMCompute")
    for distribution in metadata.distributions(name="emcompute"):
        if reason := distribution.read_text("extra_metadata/no_library.txt"):
            raise EMComputeError(f"emcompute was installed without its C library, as {reason}")
        for file in distribution.files or ():
            path = os.path.abspath(str(file.locate())) if file.name == name else ""
            if path.endswith(os.path.join(LIBRARY_FOLDER, name)) and os.path.isfile(path):
                return path
    raise EMComputeError(
        f"broken installation: {name} is missing; reinstall emcompute with pip, into a virtual "
        "environment or with --user (--target leaves the C library out)"
    )


def prefix() -> str:
    """The folder that holds `lib` and `include`."""
    return os.path.dirname(os.path.dirname(library_path()))
