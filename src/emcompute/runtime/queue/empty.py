"""A kernel that does nothing, and its two uses."""

from ...errors import NoDeviceError
from ...webgpu.buffers import Buffer
from ...webgpu.commands import Command, Dispatch
from ...webgpu.context import Context, NativeError, one_line
from ...webgpu.pipelines import BindGroups, Pipeline, Slot, compile_module


def try_compiling(context: Context) -> Pipeline:
    """An adapter can open and yet compile nothing, as Wine's DX12 does."""
    try:
        module = compile_module(context, "@compute @workgroup_size(1) fn main() {}")
        return Pipeline(module, "main", [Slot(0, 0, "read_write", 4)], {})
    except NativeError as error:
        name, reason = context.adapter.info.name, one_line(str(error))
        raise NoDeviceError(f"{name} cannot compile kernels: {reason}") from None


def fence(context: Context) -> Command:
    """An empty dispatch that makes wgpu put a barrier before it.

    On OpenGL, wgpu puts one only after a write. NVIDIA's driver then overlaps a kernel that reads a
    buffer with the next one, which overwrites it.
    """
    pipeline = try_compiling(context)
    with context.lock:
        return Dispatch(BindGroups(pipeline, [(Buffer(context, 4), 0, 4)]), (), (1, 1, 1))
