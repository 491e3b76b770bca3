"""Finds the C library and headers that were installed with this package."""

import os

from . import _platform
from .errors import EMComputeError


def library_path() -> str:
    """The path of `libEMCompute.so`, for ctypes."""
    from importlib import metadata

    name = _platform.library_name("EMCompute")
    for distribution in metadata.distributions(name="emcompute"):
        for file in distribution.files or ():
            path = os.path.abspath(str(file.locate()))
            if file.name == name and os.path.isfile(path):
                return path
    raise EMComputeError(
        f"broken installation: {name} is missing; reinstall emcompute with pip, into a virtual "
        "environment or with --user (--target leaves the C library out)"
    )


def prefix() -> str:
    """The folder that holds `lib` and `include`."""
    return os.path.dirname(os.path.dirname(library_path()))
