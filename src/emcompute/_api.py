"""Everything that the package's top level offers."""

from ._install import library_path
from .array.array import Array
from .array.creation import arange, asarray, empty, full, ones, zeros
from .array.manipulation import broadcast_to, permute_dims, reshape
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
from .runtime.profiling import profile
from .runtime.recording import record
from .runtime.selection import adapters
from .webgpu.adapters import AdapterInfo

__all__ = [
    "AdapterInfo",
    "ArgumentError",
    "Array",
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
    "arange",
    "asarray",
    "broadcast_to",
    "default_device",
    "empty",
    "full",
    "library_path",
    "ones",
    "permute_dims",
    "profile",
    "record",
    "reshape",
    "zeros",
]
