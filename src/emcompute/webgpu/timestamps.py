"""Sets of GPU timestamps."""

from .buffers import Buffer
from .context import Context, Resource
from .native import ffi, lib


class Timestamps(Resource):
    """Room for `count` timestamps, and the buffer that they are resolved into as 64-bit ticks."""

    __slots__ = ("buffer", "seconds_per_tick")

    def __init__(self, context: Context, count: int) -> None:
        descriptor = ffi.new(
            "WGPUQuerySetDescriptor *", {"type": lib.WGPUQueryType_Timestamp, "count": count}
        )
        handle = lib.wgpuDeviceCreateQuerySet(context.device, descriptor)
        super().__init__(context, handle, lib.wgpuQuerySetRelease)
        usage = lib.WGPUBufferUsage_QueryResolve | lib.WGPUBufferUsage_CopySrc
        self.buffer = Buffer(context, 8 * count, usage | lib.WGPUBufferUsage_Storage)
        self.seconds_per_tick: float = lib.wgpuQueueGetTimestampPeriod(context.queue) * 1e-9
