"""What each kind of handle stands for."""

from dataclasses import dataclass, field

from ..arrays.array import Array
from ..arrays.texture import Texture
from ..kernels.binder import Binder
from ..kernels.entry_points import EntryPoints
from ..resident.sampler import Sampler
from ..runtime.device import Device
from ..runtime.engine import Engine
from ..runtime.event import Delivery, Event
from ..runtime.profiling import Profile
from ..runtime.recording import Recording
from ..webgpu.native import CData
from .handles import Table, new_table


@dataclass
class HeldProfile:
    profile: Profile
    #: What C has been given pointers into.
    keep: list[CData] = field(default_factory=list)


@dataclass
class HeldModule:
    whole: EntryPoints
    #: The list of its entry points' names, and then those strings.
    names: list[CData]


devices: Table[Device] = new_table("emc_device")
arrays: Table[Array] = new_table("emc_array")
textures: Table[Texture] = new_table("emc_texture")
samplers: Table[Sampler] = new_table("emc_sampler")
kernels: Table[Binder] = new_table("emc_kernel")
modules: Table[HeldModule] = new_table("emc_module")
events: Table[Event] = new_table("emc_event")
recordings: Table[Recording] = new_table("emc_recording")
profiles: Table[HeldProfile] = new_table("emc_profile")

#: Asynchronous reads that emc_device_synchronize completes, each under the handle of its event,
#: or under a new object if it has none.
deliveries: dict[object, tuple[Engine, Delivery]] = {}
