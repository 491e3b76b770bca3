"""The same jobs through wgpu's Python API. As a script, it runs one addition."""

import functools
from pathlib import Path

import numpy as np
import wgpu

ADD = (Path(__file__).parent.parent / "examples/vector_add.wgsl").read_text()


@functools.cache
def device():
    adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    return adapter.request_device_sync()


def bind(source, buffers):
    """A function that encodes one dispatch of `source` on the buffers."""
    stage = {"module": device().create_shader_module(code=source), "entry_point": "main"}
    pipeline = device().create_compute_pipeline(layout="auto", compute=stage)
    group = device().create_bind_group(
        layout=pipeline.get_bind_group_layout(0),
        entries=[{"binding": i, "resource": {"buffer": b}} for i, b in enumerate(buffers)],
    )

    def encode(*workgroups):
        encoder = device().create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(*workgroups)
        compute.end()
        return encoder

    return encode


def round_trip(a, b):
    """A function that uploads `a` and `b`, adds them and returns the sum, with reused buffers."""
    usage = "STORAGE|COPY_SRC|COPY_DST"
    buffers = [device().create_buffer(size=a.nbytes, usage=usage) for _ in range(3)]
    readback = device().create_buffer(size=a.nbytes, usage="MAP_READ|COPY_DST")
    encode, queue = bind(ADD, buffers), device().queue

    def add():
        queue.write_buffer(buffers[0], 0, a)
        queue.write_buffer(buffers[1], 0, b)
        encoder = encode(-(-len(a) // 256))
        encoder.copy_buffer_to_buffer(buffers[2], 0, readback, 0, a.nbytes)
        queue.submit([encoder.finish()])
        readback.map_sync("READ_NOSYNC")
        total = readback.read_mapped()
        readback.unmap()
        return np.frombuffer(total, np.float32)

    return add


if __name__ == "__main__":
    values = np.arange(1024, dtype=np.float32)
    assert (round_trip(values, values)() == 2 * values).all()
