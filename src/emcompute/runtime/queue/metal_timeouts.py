"""Finds out whether Metal ran all of a submit.

It ends a command buffer that takes too long, and wgpu then reports the submit as done. Each compute
pass is a command buffer of its own. So each ends in a dispatch that counts, and the count is read
back with the submit's number, which a stale copy cannot have.
"""

import itertools
import struct
from collections.abc import Sequence

from ...webgpu.buffers import Buffer
from ...webgpu.commands import Command, Dispatch
from ...webgpu.context import Context
from ...webgpu.pipelines import BindGroups, Pipeline, Slot, compile_module

_SOURCE = """
@group(0) @binding(0) var<storage, read_write> passes: u32;
@compute @workgroup_size(1) fn main() { passes++; }
"""
_RECORD = struct.Struct("<I4xQ")


class PassCounter:
    def __init__(self, context: Context) -> None:
        self._context, self._numbers = context, itertools.count(1)
        slots = [Slot(0, 0, "read_write", 4)]
        pipeline = Pipeline(compile_module(context, _SOURCE), "main", slots, {})
        with context.lock:
            self.buffer = Buffer(context, _RECORD.size)
            self._count: Command = Dispatch(
                BindGroups(pipeline, [(self.buffer, 0, 4)]), (), (1, 1, 1)
            )

    def counted(self, commands: Sequence[Command]) -> tuple[list[Command], bytes, bytes]:
        """The commands with their counts, and what `buffer` holds before them and after them."""
        found: list[Command] = []
        for is_pass, run in itertools.groupby(commands, lambda command: type(command) is Dispatch):
            found += [*run, *[self._count] * is_pass]
        number, passes = next(self._numbers), len(found) - len(commands)
        return found, _RECORD.pack(0, number), _RECORD.pack(passes, number)

    def check(self, expected: bytes, found: bytes) -> None:
        """Nothing tells which results are missing, so the device is lost."""
        if found != expected:
            reason = "the driver stopped a kernel, most likely for running too long"
            self._context.lost = self._context.lost or reason
            self._context.check()
