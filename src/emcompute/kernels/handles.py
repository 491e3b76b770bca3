"""A texture or a sampler that a kernel uses, and what may be bound to it."""

from ..compiler.wgsl.interface import Handle, Interface
from ..compiler.wgsl.types import SamplerType
from ..errors import UnsupportedError
from ..resident.texels import FORMATS
from ..webgpu.pipelines import Slot
from ..webgpu.textures import HandleLayout

_ACCESSES = {"read": "read-only", "write": "write-only", "read_write": "read-write"}
_SAMPLE_TYPES = {"u32": "uint", "i32": "sint", "depth": "depth"}


def slot_of(interface: Interface, handle: Handle, filters: bool) -> Slot:
    """With `filters`, the pipeline takes linear samplers, and so only filterable formats."""
    kind = handle.type
    if isinstance(kind, SamplerType):
        filtering = "filtering" if filters else "non-filtering"
        layout = HandleLayout("comparison" if kind.compares else filtering)
    elif kind.format is None:
        is_filtered = filters and handle.name in interface.usage.sampled and not kind.multisampled
        float_type = "float" if is_filtered else "unfilterable-float"
        sample_type = _SAMPLE_TYPES.get(kind.channel, float_type)
        layout = HandleLayout(sample_type, kind.dimension, multisampled=kind.multisampled)
    elif kind.access in _ACCESSES and kind.format in FORMATS:
        layout = HandleLayout(_ACCESSES[kind.access], kind.dimension, kind.format)
    else:
        raise UnsupportedError(f"{interface.source.name}: '{handle.name}': {kind} is not supported")
    return Slot(handle.group, handle.binding, "handle", 0, layout=layout)
