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
from .context import Context
from .native import NULL, CData
from .timestamps import Timestamps

Command: TypeAlias = tuple[Any, ...]

Stamp: TypeAlias = tuple[Timestamps, int, int]

DISPATCH, COPY, CLEAR, STAMP, RESOLVE, END_PASS, TO_IMAGE, FROM_IMAGE = range(8)

_NO_QUERY = (1 << 32) - 1


class Submitter:
    """Submits to a context's queue. Hold the context's lock."""

    def __init__(self, context: Context) -> None:
        self._context, ffi, lib = context, context.ffi, context.lib
        #: The token of each `notifying`, until the work before it has finished.
        self.running: deque[object] = deque()
        finish = partial(self.running.__delitem__, 0)
        pointer, callback = context.library.quiet_callback(
            "WGPUQueueWorkDoneCallback", "void", finish
        )
        context.callbacks.append(callback)
        info = ffi.new(
            "WGPUQueueWorkDoneCallbackInfo *",
            {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": pointer},
        )[0]
        self._notify = partial(lib.wgpuQueueOnSubmittedWorkDone, context.queue, info)
        self._create_encoder = partial(lib.wgpuDeviceCreateCommandEncoder, context.device, NULL)
        self._finish, self._release_encoder = (
            lib.wgpuCommandEncoderFinish,
            lib.wgpuCommandEncoderRelease,
        )
        self._submit, self._release_finished = lib.wgpuQueueSubmit, lib.wgpuCommandBufferRelease
        steps = "SetPipeline", "SetBindGroup", "DispatchWorkgroups", "End", "Release"
        self._encoding = ffi, lib, *[getattr(lib, f"wgpuComputePassEncoder{n}") for n in steps]

    # Encoders and command buffers are bare handles, because thousands are made each second.

    def begin(self) -> CData:
        """An encoder for `record`. Raises if the device is lost, when a submit would abort."""
        context = self._context
        if context.errors and context.lost is None:  # Left by a call that was interrupted.
            context.errors.clear()
        encoder = self._create_encoder()
        if context.errors or context.lost is not None:
            context.check_submittable()
        return encoder

    def record(self, encoder: CData, commands: Sequence[Command]) -> CData:
        """A command buffer for `sending`. Raises if it is invalid, when a submit would abort."""
        try:
            self._encode(encoder, commands)
            finished = self._finish(encoder, NULL)
            if self._context.errors or self._context.lost is not None:
                self._context.check_submittable()
            return finished
        finally:
            self._release_encoder(encoder)

    def sending(self, finished: CData) -> list[Step]:
        """Submits what `record` made, once. Call `begin` just before, to check the device."""
        submit = partial(self._submit, self._context.queue, 1, (finished,))
        return [submit, partial(self._release_finished, finished)]

    def discard(self, finished: CData) -> None:
        """wgpu-native leaks part of a command buffer that is never submitted, so keep this rare."""
        self._release_finished(finished)

    def notifying(self, token: object) -> list[Step]:
        return [partial(self.running.append, token), self._notify]

    def _encode(self, encoder: CData, commands: Sequence[Command]) -> None:
        ffi, lib, set_pipeline, set_bind_group, dispatch, end_pass, release_pass = self._encoding
        compute = pipeline = last_bound = last_offsets = None
        for command in commands:
            kind = command[0]
            if kind == DISPATCH:
                _, bound, offsets, grid = command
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
                if type(grid) is tuple:
                    x, y, z = grid
                    dispatch(compute, x, y, z)
                else:
                    lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(compute, grid.handle, 0)
                continue
            if compute is not None:
                end_pass(compute)
                release_pass(compute)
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
                writes = ffi.new("WGPUPassTimestampWrites *", (NULL, stamps.handle, start, end))
                descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
                compute = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
            elif kind == RESOLVE:
                _, stamps, count = command
                lib.wgpuCommandEncoderResolveQuerySet(
                    encoder, stamps.handle, 0, count, stamps.buffer.handle, 0
                )
            elif kind in (TO_IMAGE, FROM_IMAGE):
                self._copy_image(encoder, command)
        if compute is not None:
            end_pass(compute)
            release_pass(compute)

    def _copy_image(self, encoder: CData, command: Command) -> None:
        ffi, lib = self._context.ffi, self._context.lib
        kind, buffer, offset, row_bytes, image, level, extent = command
        rows = ffi.new("WGPUTexelCopyBufferInfo *", ((offset, row_bytes, extent[1]), buffer.handle))
        whole = (image.handle, level, (0, 0, 0), lib.WGPUTextureAspect_All)
        texels, size = (
            ffi.new("WGPUTexelCopyTextureInfo *", whole),
            ffi.new("WGPUExtent3D *", extent),
        )
        if kind == TO_IMAGE:
            lib.wgpuCommandEncoderCopyBufferToTexture(encoder, rows, texels, size)
        else:
            lib.wgpuCommandEncoderCopyTextureToBuffer(encoder, texels, rows, size)
