"""Sets of GPU timestamps."""

from .buffers import TIMESTAMP_USAGE, Buffer
from .context import Context, Resource


class Timestamps(Resource):
    """Room for `count` timestamps, and the buffer that they are resolved into as 64-bit ticks."""

    __slots__ = ("buffer", "seconds_per_tick")

    def __init__(self, context: Context, count: int) -> None:
        super().__init__(context, "QuerySet", type=context.lib.WGPUQueryType_Timestamp, count=count)
        self.buffer = Buffer(context, 8 * count, TIMESTAMP_USAGE)
        self.seconds_per_tick = context.library.seconds_per_tick(context.queue)
