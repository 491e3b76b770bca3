"""Copies a very small read to host-visible memory with a kernel.

A copy would end the compute pass of the launch whose result it is, which costs more than a launch.
"""

import struct

from ...webgpu.buffers import Buffer, HostBuffer
from ...webgpu.commands import Command, Dispatch
from ...webgpu.context import Context
from ...webgpu.pipelines import Pipeline, Slot, compile_module
from ..program import Program

#: The most bytes, and a multiple of every device's alignment.
TINY_READ_BYTES, _WINDOW = 16, 256

_SOURCE = """
@group(0) @binding(0) var<uniform> words: vec4u;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> readback: array<u32>;
@compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
    if i < words.y { readback[i] = source[words.x + i]; }
}
"""
_words = struct.Struct("<2I8x").pack


def read_pipeline(context: Context) -> Pipeline:
    kinds = enumerate(("uniform", "read", "read_write"))
    slots = [Slot(0, index, kind, 0, kind == "uniform") for index, kind in kinds]
    return Pipeline(compile_module(context, _SOURCE), "main", slots, {})


def tiny_read(
    kernel: Program, constants: Buffer, source: Buffer, offset: int, size: int, readback: HostBuffer
) -> Command:
    """`offset` and `size` are whole words. Hold the queue's lock."""
    start = offset & -_WINDOW
    window = source, start, min(2 * _WINDOW, source.size - start)
    bound = kernel.bind(((constants, 0, 16), window, (readback, 0, TINY_READ_BYTES)))
    return Dispatch(bound, (_words((offset - start) // 4, size // 4),), (1, 1, 1), kernel)
