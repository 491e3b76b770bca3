"""Turns a list of commands into one submit.

A command is a tuple, because thousands are made each millisecond:

    (DISPATCH, bound, dynamic offsets, (x, y, z) or a buffer that starts with them)
    (COPY, source, source offset, target, target offset, size)
    (CLEAR, buffer, offset, size)
    (STAMP, timestamps, start or None, end)    starts a pass, whose ends are those timestamps
    (END_PASS,)
    (RESOLVE, timestamps, count)
    (TO_IMAGE or FROM_IMAGE, buffer, offset, bytes between rows, image, mip level, extent)

Offsets and sizes are multiples of 4, and a copy is between two different buffers.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from .._interruptions import Step
from .context import Context, quiet_callback
from .native import CData, ffi, lib
from .timestamps import Timestamps

Command: TypeAlias = tuple[Any, ...]

Stamp: TypeAlias = tuple[Timestamps, int, int]

DISPATCH, COPY, CLEAR, STAMP, RESOLVE, END_PASS, TO_IMAGE, FROM_IMAGE = range(8)

_NULL = ffi.NULL
_NO_QUERY = (1 << 32) - 1
_create_encoder = lib.wgpuDeviceCreateCommandEncoder
_finish = lib.wgpuCommandEncoderFinish
_release_encoder = lib.wgpuCommandEncoderRelease
_release_finished = lib.wgpuCommandBufferRelease
_submit = lib.wgpuQueueSubmit
_set_pipeline = lib.wgpuComputePassEncoderSetPipeline
_set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
_dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups


class Submitter:
    """Submits to a context's queue. Hold the context's lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        #: The token of each `notifying`, until the work before it has finished.
        self.running: deque[object] = deque()
        finish = partial(self.running.__delitem__, 0)
        pointer, callback = quiet_callback("WGPUQueueWorkDoneCallback", "void", finish)
        context.callbacks.append(callback)
        info = ffi.new(
            "WGPUQueueWorkDoneCallbackInfo *",
            {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": pointer},
        )[0]
        self._notify = partial(lib.wgpuQueueOnSubmittedWorkDone, context.queue, info)

    # Encoders and command buffers are bare handles, because thousands are made each second.

    def begin(self) -> CData:
        """An encoder for `record`. Raises if the device is lost, when a submit would abort."""
        context = self._context
        if context.errors and context.lost is None:  # Left by a call that was interrupted.
            context.errors.clear()
        encoder = _create_encoder(context.device, _NULL)
        if context.errors or context.lost is not None:
            context.check_submittable()
        return encoder

    def record(self, encoder: CData, commands: Sequence[Command]) -> CData:
        """A command buffer for `sending`. Raises if it is invalid, when a submit would abort."""
        try:
            _encode(encoder, commands)
            finished = _finish(encoder, _NULL)
            if self._context.errors or self._context.lost is not None:
                self._context.check_submittable()
            return finished
        finally:
            _release_encoder(encoder)

    def sending(self, finished: CData) -> list[Step]:
        """Submits what `record` made, once. Call `begin` just before, to check the device."""
        submit = partial(_submit, self._context.queue, 1, (finished,))
        return [submit, partial(_release_finished, finished)]

    def discard(self, finished: CData) -> None:
        """wgpu-native leaks part of a command buffer that is never submitted, so keep this rare."""
        _release_finished(finished)

    def notifying(self, token: object) -> list[Step]:
        return [partial(self.running.append, token), self._notify]


def _encode(encoder: CData, commands: Sequence[Command]) -> None:
    compute = pipeline = last_bound = last_offsets = None
    for command in commands:
        kind = command[0]
        if kind == DISPATCH:
            _, bound, offsets, grid = command
            if compute is None:
                compute = lib.wgpuCommandEncoderBeginComputePass(encoder, _NULL)
            if bound is not last_bound or offsets is not last_offsets:
                last_bound, last_offsets = bound, offsets
                if bound.pipeline is not pipeline:
                    pipeline = bound.pipeline
                    _set_pipeline(compute, pipeline)
                for index, group, count, own in bound.groups:
                    _set_bind_group(compute, index, group, count, offsets[own] if count else _NULL)
            if type(grid) is tuple:
                x, y, z = grid
                _dispatch(compute, x, y, z)
            else:
                lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(compute, grid.handle, 0)
            continue
        if compute is not None:
            _end(compute)
            compute = pipeline = last_bound = None
        if kind == COPY:
            _, source, start, target, offset, size = command
            lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, source.handle, start, target.handle, offset, size
            )
        elif kind == CLEAR:
            _, target, offset, size = command
            lib.wgpuCommandEncoderClearBuffer(encoder, target.handle, offset, size)
        elif kind == STAMP:
            _, stamps, start, end = command
            start = _NO_QUERY if start is None else start
            writes = ffi.new("WGPUPassTimestampWrites *", (_NULL, stamps.handle, start, end))
            descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
            compute = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
        elif kind == RESOLVE:
            _, stamps, count = command
            lib.wgpuCommandEncoderResolveQuerySet(
                encoder, stamps.handle, 0, count, stamps.buffer.handle, 0
            )
        elif kind in (TO_IMAGE, FROM_IMAGE):
            _copy_image(encoder, command)
    if compute is not None:
        _end(compute)


def _copy_image(encoder: CData, command: Command) -> None:
    kind, buffer, offset, row_bytes, image, level, extent = command
    rows = ffi.new("WGPUTexelCopyBufferInfo *", ((offset, row_bytes, extent[1]), buffer.handle))
    whole = (image.handle, level, (0, 0, 0), lib.WGPUTextureAspect_All)
    texels, size = ffi.new("WGPUTexelCopyTextureInfo *", whole), ffi.new("WGPUExtent3D *", extent)
    if kind == TO_IMAGE:
        lib.wgpuCommandEncoderCopyBufferToTexture(encoder, rows, texels, size)
    else:
        lib.wgpuCommandEncoderCopyTextureToBuffer(encoder, texels, rows, size)


def _end(compute: CData) -> None:
    lib.wgpuComputePassEncoderEnd(compute)
    lib.wgpuComputePassEncoderRelease(compute)
