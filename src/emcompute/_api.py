"""Everything that the package's top level offers."""

from ._install import library_path
from .errors import (
    ArgumentError,
    CompileError,
    DeviceLostError,
    EMComputeError,
    LimitError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from .kernel.kernel import Kernel
from .runtime.device import Device, default_device
from .runtime.event import Event
from .runtime.selection import adapters
from .webgpu.adapters import AdapterInfo

__all__ = [
    "AdapterInfo",
    "ArgumentError",
    "CompileError",
    "Device",
    "DeviceLostError",
    "EMComputeError",
    "Event",
    "Kernel",
    "LimitError",
    "NoDeviceError",
    "OutOfMemoryError",
    "UnsupportedError",
    "adapters",
    "default_device",
    "library_path",
]
