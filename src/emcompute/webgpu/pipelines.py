"""Shader modules, compute pipelines and their bind groups."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ..errors import LimitError
from .buffers import HostBuffer
from .context import Context, Resource
from .native import NULL, CData
from .textures import HandleLayout, enum_value

#: A buffer, an offset and a size. The size is never zero, which would abort or mean "all".
#: For a texture's view or a sampler, both numbers are zero.
Range: TypeAlias = tuple[Resource | HostBuffer, int, int]

_BINDING_TYPES = {"uniform": "uniform", "read": "read-only-storage", "read_write": "storage"}


class Slot(NamedTuple):
    """One resource that a pipeline expects."""

    group: int
    binding: int
    #: "uniform", "read" or "read_write" for a buffer, or "handle".
    kind: str
    #: The least size that the shader can be given.
    size: int
    #: Whether each dispatch adds an offset of its own.
    dynamic: bool = False
    layout: HandleLayout | None = None


def compile_module(context: Context, source: str, checked: bool = True) -> Resource:
    """Compile WGSL. `checked` asks for the compiler's bounds checks."""

    def work() -> Resource:
        handle = context.library.create_module(context.device, source, checked)
        return Resource(context, "ShaderModule", handle, code=source, checked=checked)

    return context.compile(work)


class Pipeline:
    """A compiled entry point. `slots` are in (group, binding) order."""

    def __init__(
        self,
        module: Resource,
        entry_point: str,
        slots: Sequence[Slot],
        overrides: Mapping[str, float],
    ) -> None:
        self.context = module.context
        adapter, buffers = self.context.adapter, sum([slot.layout is None for slot in slots])
        if buffers > adapter.buffer_slots:
            raise LimitError(
                f"the kernel needs {buffers} storage buffers and uniforms, the library's own "
                f"included, but {adapter.info.name} has {adapter.buffer_slots} for both; merge some"
            )
        self.slots, self.module = slots, module.descriptor
        self.entry_point, self.overrides = entry_point, overrides
        self.layouts: list[Resource] = []
        create = functools.partial(self._create, module, entry_point, overrides)
        self.native = self.context.compile(create)

    def _create(self, module: Resource, entry: str, overrides: Mapping[str, float]) -> Resource:
        context, string_view = self.context, self.context.library.string_view
        keep: list[CData] = []
        constants = context.ffi.new(
            "WGPUConstantEntry[]",
            [{"key": string_view(key, keep), "value": value} for key, value in overrides.items()],
        )
        stage = {"module": module.handle, "entryPoint": string_view(entry, keep)}
        stage |= {"constantCount": len(constants), "constants": constants}
        layout = self._create_layout()
        return Resource(context, "ComputePipeline", layout=layout.handle, compute=stage)

    def _create_layout(self) -> Resource:
        context, ffi = self.context, self.context.ffi
        for group in range(self.slots[-1].group + 1 if self.slots else 0):
            fields = [layout_entry(context, slot) for slot in self.slots if slot.group == group]
            entries = ffi.new("WGPUBindGroupLayoutEntry[]", fields)
            layout = Resource(context, "BindGroupLayout", entryCount=len(entries), entries=entries)
            self.layouts.append(layout)
        handles = ffi.new("WGPUBindGroupLayout[]", [layout.handle for layout in self.layouts])
        return Resource(
            context, "PipelineLayout", bindGroupLayoutCount=len(handles), bindGroupLayouts=handles
        )


def layout_entry(context: Context, slot: Slot) -> dict[str, object]:
    place = {"binding": slot.binding, "visibility": context.lib.WGPUShaderStage_Compute}
    if slot.layout is not None:
        return place | slot.layout.entry(context)
    kind = enum_value(context.library, "BufferBindingType", _BINDING_TYPES[slot.kind])
    buffer = {"type": kind, "hasDynamicOffset": slot.dynamic, "minBindingSize": slot.size}
    return place | {"buffer": buffer}


def _entry(slot: Slot, place: Range) -> tuple[object, ...] | dict[str, object]:
    resource, offset, size = place
    if slot.layout is None:
        return NULL, slot.binding, resource.handle, offset, size
    field = "sampler" if slot.layout.dimension is None else "textureView"
    return {"binding": slot.binding, field: resource.handle}


class BindGroups:
    """A pipeline with a range for each of its slots: all that a dispatch needs but its grid."""

    __slots__ = ("groups", "pipeline", "ranges")

    def __init__(self, pipeline: Pipeline, ranges: Sequence[Range]) -> None:
        context, ffi = pipeline.context, pipeline.context.ffi
        self.pipeline: CData = pipeline.native.handle
        self.ranges = tuple(ranges)
        #: For each group: its index, its handle, and the count and slice of its dynamic offsets.
        self.groups: list[tuple[int, CData, int, slice]] = []
        first = 0
        for group, layout in enumerate(pipeline.layouts):
            pairs = [p for p in zip(pipeline.slots, ranges, strict=True) if p[0].group == group]
            entries = ffi.new("WGPUBindGroupEntry[]", [_entry(*pair) for pair in pairs])
            handle = Resource(
                context, "BindGroup", layout=layout.handle, entryCount=len(entries), entries=entries
            ).handle
            count = sum(slot.dynamic for slot, _ in pairs)
            self.groups.append((group, handle, count, slice(first, first + count)))
            first += count
