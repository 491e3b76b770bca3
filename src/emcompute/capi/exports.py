"""Connects the cffi embedding module's entry points to Python functions."""

import importlib
from collections.abc import Callable
from typing import Any

from .. import __version__, _output, _platform
from ..errors import (
    ArgumentError,
    CompileError,
    DeviceLostError,
    EMComputeError,
    KernelAssertionError,
    LimitError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)

_INTERNAL = -9
_INTERRUPTED = 1  # EMC_INTERRUPTED of csrc/internal.h
_STATUSES: dict[type[BaseException], int] = {
    ArgumentError: -1,
    NoDeviceError: -2,
    CompileError: -3,
    LimitError: -4,
    UnsupportedError: -5,
    OutOfMemoryError: -6,
    MemoryError: -6,
    DeviceLostError: -7,
    TimeoutError: -8,
    KernelAssertionError: -10,
    KeyboardInterrupt: _INTERRUPTED,
}
#: `emc_<object>_<verb>` is in `objects.<object>_exports`, or else in the module named here.
_MODULES = {"event": "queue", "recording": "queue", "profile": "queue", "sampler": "texture"}
_MODULES |= {f"emc_array_{verb}": "operation" for verb in ("apply", "eval", "evaluate")}
_MODULES |= {f"emc_array_{verb}": "file" for verb in ("load", "save")}


def attach(ffi: Any, lib: Any, version: str) -> None:
    """Define every `core_<name>` of the module as the function `<name>` of its implementation."""
    if version != __version__:
        raise EMComputeError(
            f"broken installation: libEMCompute.so is version {version}, but the Python package "
            f"is {__version__}; reinstall emcompute"
        )

    _output.before_output.append(lib.emc_core_flush)

    def report(error: BaseException) -> int:
        status = next((_STATUSES[k] for k in type(error).__mro__ if k in _STATUSES), _INTERNAL)
        message = str(error)
        if not isinstance(error, EMComputeError | TimeoutError):
            message = f"{type(error).__name__}: {message}".removesuffix(": ")
        lib.emc_core_set_error(message.replace("\0", "\\0").encode(errors="replace"))
        return status

    def define(name: str, function: Callable[..., int]) -> None:
        # cffi's own answer to an exception is 0, which here would mean success.
        ffi.def_extern(name, error=_INTERNAL, onerror=lambda _, error, __: report(error))(function)

    def on_first_call(name: str) -> Callable[..., int]:
        def load_and_call(*arguments: Any) -> int:
            function = _implementation(name.removeprefix("core_"))
            define(name, function)
            return function(*arguments)

        return load_and_call

    for name in dir(lib):
        if name.startswith("core_"):
            define(name, on_first_call(name))


def _implementation(name: str) -> Callable[..., int]:
    """Import a function on its first call, so that a program without arrays never loads NumPy."""
    kind = name.split("_")[1] if name.startswith("emc_") else "legacy"
    kind = _MODULES.get(name, kind)
    if kind != "legacy":
        _platform.import_numpy_sparingly()
    module = importlib.import_module(f".objects.{_MODULES.get(kind, kind)}_exports", __package__)
    function: Callable[..., int] = getattr(module, name)
    return function
