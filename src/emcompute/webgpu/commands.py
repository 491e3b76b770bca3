"""The commands that a GPU's queue takes, and how a list of them becomes one submit.

Offsets and sizes are multiples of 4. A command never changes once it has been made.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, dataclass_transform

from .._interruptions import Action
from .buffers import Buffer, HostBuffer
from .context import Context
from .native import NULL, CData
from .pipelines import BindGroups
from .textures import Image
from .timestamps import Timestamps

T = TypeVar("T")

_NO_QUERY = (1 << 32) - 1


class Command:
    __slots__ = ()
    work: float = 0


@dataclass_transform(eq_default=False)
def command(cls: type[T]) -> type[T]:
    """Make a dataclass with slots, because thousands of commands are made each millisecond."""
    return dataclass(cls, eq=False, repr=False, slots=True)


@command
class Dispatch(Command):
    bound: BindGroups
    #: The uniform value of each slot that has a dynamic offset, or b"" for one that has no value.
    constants: tuple[bytes, ...]
    #: The counts of workgroups, or a buffer that starts with them.
    grid: tuple[int, int, int] | Buffer
    #: The runtime's `Program`, if a profile should show it.
    program: Any = None
    #: For a launch that `pacing` may have to cut: its work, and its count of workgroups.
    work: float = 0
    workgroups: int = 0


@command
class CopyBytes(Command):
    """Copies bytes between two different buffers."""

    source: Buffer
    start: int
    target: Buffer | HostBuffer
    offset: int
    size: int


@command
class Clear(Command):
    """Sets the first `size` bytes of a buffer to zero."""

    buffer: Buffer
    size: int


@command
class CopyImage(Command):
    """Copies from a buffer to a mip level of an image, or back."""

    is_to_image: bool
    buffer: Buffer
    offset: int
    row_bytes: int
    image: Image
    level: int
    extent: tuple[int, int, int]


@command
class TimedPass(Command):
    """Starts a compute pass, and writes its times to the timestamps `start` and `end`."""

    stamps: Timestamps
    start: int | None
    end: int


class EndPass(Command):
    pass


@command
class Resolve(Command):
    """Writes the first `count` timestamps to their buffer."""

    stamps: Timestamps
    count: int


class Submitter:
    """Submits to a context's queue. Hold the context's lock."""

    def __init__(self, context: Context) -> None:
        self._context, ffi, lib = context, context.ffi, context.lib
        #: The tokens given to `notifying`. Each stays until the work submitted before it finishes.
        self.running: deque[object] = deque()
        finish = partial(self.running.__delitem__, 0)
        info, callback = context.library.callback_info("WGPUQueueWorkDoneCallback", "void", finish)
        context.callbacks.append(callback)
        self._notify = partial(lib.wgpuQueueOnSubmittedWorkDone, context.queue, info)
        self._create_encoder = partial(lib.wgpuDeviceCreateCommandEncoder, context.device, NULL)
        self._finish = lib.wgpuCommandEncoderFinish
        self._release_encoder = lib.wgpuCommandEncoderRelease
        self._submit, self._release_finished = lib.wgpuQueueSubmit, lib.wgpuCommandBufferRelease
        steps = "SetPipeline", "SetBindGroup", "DispatchWorkgroups", "End", "Release"
        self._encoding = ffi, lib, *[getattr(lib, f"wgpuComputePassEncoder{n}") for n in steps]

    # Encoders and command buffers are bare handles, because thousands are made each second.

    def begin(self) -> CData:
        """An encoder for `record`. Raises if the device is lost, since a submit would abort."""
        context = self._context
        if context.errors and context.lost is None:  # Left by a call that was interrupted.
            context.errors.clear()
        encoder = self._create_encoder()
        if context.errors or context.lost is not None:
            context.check_submittable()
        return encoder

    def record(self, encoder: CData, commands: Sequence[Command], offsets: Iterable[Any]) -> CData:
        """A command buffer for `sending`. Raises if it is invalid, since a submit would abort.
        `offsets` has the dynamic offsets of each dispatch that has constants."""
        try:
            self._encode(encoder, commands, iter(offsets))
            finished = self._finish(encoder, NULL)
            if self._context.errors or self._context.lost is not None:
                self._context.check_submittable()
            return finished
        finally:
            self._release_encoder(encoder)

    def sending(self, finished: CData) -> list[Action]:
        """Actions that submit a command buffer once. Call `begin` just before to check for loss."""
        submit = partial(self._submit, self._context.queue, 1, (finished,))
        return [submit, partial(self._release_finished, finished)]

    def discard(self, finished: CData) -> None:
        """wgpu-native leaks part of a command buffer that is never submitted, so keep this rare."""
        self._release_finished(finished)

    def notifying(self, token: object) -> list[Action]:
        return [partial(self.running.append, token), self._notify]

    def _encode(self, encoder: CData, commands: Sequence[Command], places: Any) -> None:
        ffi, lib, set_pipeline, set_bind_group, dispatch, end_pass, release_pass = self._encoding
        compute = pipeline = last_bound = last_offsets = None
        for command in commands:
            if type(command) is Dispatch:
                bound, grid = command.bound, command.grid
                offsets = next(places) if command.constants else ()
                if compute is None:
                    compute = lib.wgpuCommandEncoderBeginComputePass(encoder, NULL)
                if bound is not last_bound or offsets is not last_offsets:
                    last_bound, last_offsets = bound, offsets
                    if bound.pipeline is not pipeline:
                        pipeline = bound.pipeline
                        set_pipeline(compute, pipeline)
                    for index, group, count, own in bound.groups:
                        set_bind_group(
                            compute, index, group, count, offsets[own] if count else NULL
                        )
                if isinstance(grid, tuple):
                    x, y, z = grid
                    dispatch(compute, x, y, z)
                else:
                    lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(compute, grid.handle, 0)
                continue
            if compute is not None:
                end_pass(compute)
                release_pass(compute)
                compute = pipeline = last_bound = None
            if type(command) is CopyBytes:
                source, target = command.source.handle, command.target.handle
                lib.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, source, command.start, target, command.offset, command.size
                )
            elif type(command) is Clear:
                lib.wgpuCommandEncoderClearBuffer(encoder, command.buffer.handle, 0, command.size)
            elif type(command) is TimedPass:
                ends = _NO_QUERY if command.start is None else command.start, command.end
                writes = ffi.new("WGPUPassTimestampWrites *", (NULL, command.stamps.handle, *ends))
                descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
                compute = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
            elif type(command) is Resolve:
                stamps, target = command.stamps.handle, command.stamps.buffer.handle
                lib.wgpuCommandEncoderResolveQuerySet(encoder, stamps, 0, command.count, target, 0)
            elif type(command) is CopyImage:
                self._copy_image(encoder, command)
        if compute is not None:
            end_pass(compute)
            release_pass(compute)

    def _copy_image(self, encoder: CData, copy: CopyImage) -> None:
        ffi, lib = self._context.ffi, self._context.lib
        layout = copy.offset, copy.row_bytes, copy.extent[1]
        rows = ffi.new("WGPUTexelCopyBufferInfo *", (layout, copy.buffer.handle))
        whole = (copy.image.handle, copy.level, (0, 0, 0), lib.WGPUTextureAspect_All)
        texels = ffi.new("WGPUTexelCopyTextureInfo *", whole)
        size = ffi.new("WGPUExtent3D *", copy.extent)
        if copy.is_to_image:
            lib.wgpuCommandEncoderCopyBufferToTexture(encoder, rows, texels, size)
        else:
            lib.wgpuCommandEncoderCopyTextureToBuffer(encoder, texels, rows, size)
