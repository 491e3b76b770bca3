"""Keeps staging buffers for reuse.

Making and dropping a buffer can cost a whole driver block, a hundred milliseconds or more, so
nothing is allocated per call. For the same reason `wgpuQueueWriteBuffer` is never used.
"""

from bisect import bisect_left

from ..webgpu.buffers import HostBuffer, Stage
from ..webgpu.context import Context

#: The sizes of stages: for very small reads, kernels' reports, a batch's small transfers and large
#: transfers.
SLIP, NOTE, PAGE, CHUNK = 4 << 10, 64 << 10, 1 << 20, 8 << 20
_SIZES = (SLIP, NOTE, PAGE, CHUNK)

#: How many chunks a transfer has under way, and so how many stages of a kind are kept.
DEPTH = 13


class Staging:
    """Idle stages: mapped if they are for uploads, unmapped if not. Hold the context's lock.

    A stage that is taken and never given back is simply dropped.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: dict[tuple[int, bool], list[Stage]] = {
            (size, upload): [] for size in _SIZES for upload in (False, True)
        }
        self._readbacks: list[HostBuffer] = []

    def take(self, size: int, upload: bool) -> Stage:
        """A stage of at least a size, which is at most CHUNK."""
        size = _SIZES[bisect_left(_SIZES, size)]
        idle = self._idle[size, upload]
        stage = idle.pop() if idle else Stage(self._context, size, upload)
        if upload and not stage.answered:
            stage.map_now()
        return stage

    def take_for_reading(self, size: int) -> Stage | HostBuffer:
        """Mapping and unmapping would be a good part of the time of a very small read."""
        if size > SLIP or not self._context.has_host_buffers:
            return self.take(size, upload=False)
        return self._readbacks.pop() if self._readbacks else HostBuffer(self._context, SLIP, False)

    def give(self, stage: Stage | HostBuffer) -> None:
        if isinstance(stage, HostBuffer):
            if len(self._readbacks) < DEPTH:
                self._readbacks.append(stage)
            return
        if not stage.upload:
            stage.unmap()
        idle = self._idle[stage.size, stage.upload]
        if len(idle) < DEPTH:
            idle.append(stage)

    def trim(self) -> None:
        """Drop the large stages. The small ones keep the driver's blocks from coming and going."""
        self._idle[CHUNK, False].clear()
        self._idle[CHUNK, True].clear()


def put(memory: memoryview, start: int, data: bytes | memoryview) -> None:
    """Copy `data` in, and zero the rest of its last word so that no older data shows there."""
    end = start + len(data)
    memory[start:end] = data
    if end % 4:
        memory[end : end + -end % 4] = bytes(-end % 4)
