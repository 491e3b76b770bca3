"""Keeps staging buffers for reuse.

Making and dropping a buffer can cost a whole driver block, a hundred milliseconds or more, so
nothing is allocated per call. For the same reason `wgpuQueueWriteBuffer` is never used.
"""

from ..webgpu.buffers import Stage
from ..webgpu.context import Context

#: The sizes of stages: for kernels' reports, for a batch's small transfers, for large transfers.
NOTE, PAGE, CHUNK = 64 << 10, 1 << 20, 8 << 20
_SIZES = (4 << 10, NOTE, PAGE, CHUNK)

#: How many chunks a transfer has under way, and so how many stages of a kind are kept.
DEPTH = 13


class Staging:
    """Idle stages: mapped if they are for uploads, unmapped if not. Hold the context's lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: dict[tuple[int, bool], list[Stage]] = {
            (size, upload): [] for size in _SIZES for upload in (False, True)
        }

    def take(self, size: int, upload: bool) -> Stage:
        """A stage of at least a size, which is at most CHUNK."""
        size = next(fitting for fitting in _SIZES if fitting >= size)
        if idle := self._idle[size, upload]:
            return idle.pop()
        stage = Stage(self._context, size, upload)
        if upload:
            map_idle(stage)
        return stage

    def give(self, stage: Stage) -> None:
        if not stage.upload:
            stage.unmap()
        idle = self._idle[stage.size, stage.upload]
        if len(idle) < DEPTH:
            idle.append(stage)

    def trim(self) -> None:
        """Drop the large stages. The small ones keep the driver's blocks from coming and going."""
        self._idle[CHUNK, False].clear()
        self._idle[CHUNK, True].clear()


def map_idle(stage: Stage) -> None:
    """Map a stage that no submitted work uses."""
    stage.request_map()
    while not stage.answered:
        stage.context.poll()
    stage.context.forget_mapped()
