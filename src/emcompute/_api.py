"""Everything that the package's top level offers."""

from ._install import library_path
from ._names import publish
from .arrays.array import Array
from .arrays.files import load, save
from .arrays.fusion import eval, fuse
from .arrays.namespace import MODULES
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
from .exporting.export import export
from .gradients.custom import custom_vjp
from .gradients.transformations import (
    checkpoint,
    grad,
    stop_gradient,
    value_and_grad,
    vjp,
)
from .kernels.kernel import Kernel, Module
from .lang.decorator import kernel
from .resident.sampler import Sampler
from .runtime.device import Device, default_device
from .runtime.event import Event
from .runtime.profiling import profile
from .runtime.recording import record
from .runtime.selection import adapters
from .webgpu.library import AdapterInfo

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
    "Module",
    "NoDeviceError",
    "OutOfMemoryError",
    "Sampler",
    "Texture",
    "UnsupportedError",
    "adapters",
    "checkpoint",
    "custom_vjp",
    "default_device",
    "eval",
    "export",
    "fuse",
    "grad",
    "kernel",
    "library_path",
    "load",
    "map_batches",
    "profile",
    "record",
    "save",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
for _module in MODULES:
    globals().update({name: getattr(_module, name) for name in _module.__all__})
    __all__ += _module.__all__
ndarray = Array
__all__ += ["ndarray"]
publish(globals(), "emcompute")

NAMES = list(__all__)
# `from emcompute import *` leaves these to Python and its standard library.
for _name in (
    "array",
    "bool",
    "copy",
    "divmod",
    "eval",
    "__array_api_version__",
    "__array_namespace_info__",
):
    __all__.remove(_name)
