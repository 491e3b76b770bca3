"""The tables that map the handles of the C interface to Python objects."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..arrays.array import Array
from ..arrays.texture import Texture
from ..errors import ArgumentError
from ..gradients.transformations import Differentiation
from ..kernels.binder import Binder
from ..kernels.entry_points import EntryPoints
from ..resident.sampler import Sampler
from ..runtime.device import Device
from ..runtime.engine import Engine
from ..runtime.event import Delivery, Event
from ..runtime.faults import Caller
from ..runtime.profiling import Profile
from ..runtime.recording import Recording
from ..webgpu.native import CData
from .pointers import ffi

if TYPE_CHECKING:  # A program that only runs kernels need not import the solvers.
    from ..sparse import csr_array

T = TypeVar("T")

_cast = ffi.cast

# A handle is a number cast to a pointer. One counter serves every kind and never repeats, so a
# freed or foreign handle cannot name another object. No real address is this high.
_numbers = itertools.count(0xE3C0_0000_0000_0001)
_tables: "list[Table[Any]]" = []


class Table(Generic[T]):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._type = ffi.typeof(kind)
        #: The objects by their handles. cffi pointers compare by their value.
        self.objects: dict[CData, T] = {}
        _tables.append(self)

    def put(self, target: CData, value: T) -> int:
        """Give the caller a new handle. Returns the status of success."""
        target[0] = handle = _cast(self._type, next(_numbers))
        self.objects[handle] = value
        return 0

    def __getitem__(self, handle: CData) -> T:
        try:
            return self.objects[handle]
        except KeyError:
            raise self._error(handle) from None

    def free(self, handle: CData) -> int:
        """Forget a handle, unless it is NULL. Returns the status of success."""
        if handle and self.objects.pop(handle, None) is None:
            raise self._error(handle)
        return 0

    def _error(self, handle: CData) -> ArgumentError:
        if not handle:
            return ArgumentError(f"the {self._kind} is NULL")
        for table in _tables:
            if handle in table.objects:
                return ArgumentError(f"an {table._kind} was given in place of an {self._kind}")
        return ArgumentError(f"the {self._kind} has been freed, or was never made")


@dataclass
class Held(Generic[T]):
    """An object, and the memory that C has been given pointers into, which lives as long as it."""

    value: T
    keep: list[CData]


@dataclass
class PendingRead:
    engine: Engine
    delivery: Delivery
    #: The thread that asked for it.
    caller: Caller
    has_failed: bool = False


devices: Table[Device] = Table("emc_device")
arrays: Table[Array] = Table("emc_array")
textures: Table[Texture] = Table("emc_texture")
samplers: Table[Sampler] = Table("emc_sampler")
kernels: Table[Binder] = Table("emc_kernel")
modules: Table[Held[EntryPoints]] = Table("emc_module")
events: Table[Event] = Table("emc_event")
recordings: Table[Recording] = Table("emc_recording")
profiles: Table[Held[Profile]] = Table("emc_profile")
gradients: Table[Differentiation] = Table("emc_gradient")
matrices: "Table[csr_array]" = Table("emc_sparse")
#: Naming the class here would import every operator for every program.
models: Table[Held[Any]] = Table("emc_model")

#: Asynchronous reads that emc_device_synchronize completes, each under the handle of its event,
#: or under a new object if it has none.
pending_reads: dict[object, PendingRead] = {}
