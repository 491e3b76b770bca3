"""Everything that the package's top level offers."""

from ._install import library_path
from ._names import publish
from .arrays import creation, elementwise, linalg, manipulation, reductions
from .arrays.array import Array
from .arrays.fusion import fuse
from .arrays.texture import Texture
from .batches import map_batches
from .errors import (
    ArgumentError,
    BoundsError,
    CompileError,
    DeviceLostError,
    EMComputeError,
    KernelAssertionError,
    LimitError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from .kernel.kernel import Kernel
from .resident.sampler import Sampler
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
    "BoundsError",
    "CompileError",
    "Device",
    "DeviceLostError",
    "EMComputeError",
    "Event",
    "Kernel",
    "KernelAssertionError",
    "LimitError",
    "NoDeviceError",
    "OutOfMemoryError",
    "Sampler",
    "Texture",
    "UnsupportedError",
    "adapters",
    "default_device",
    "fuse",
    "library_path",
    "map_batches",
    "profile",
    "record",
]
for _module in (creation, elementwise, linalg, manipulation, reductions):
    globals().update({name: getattr(_module, name) for name in _module.__all__})
    __all__ += _module.__all__
publish(globals(), "emcompute")
