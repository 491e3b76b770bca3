"""Resident arrays: launches, replay, transfers and memory."""

import itertools

import numpy as np

import emcompute as emc

from . import wgpu_peer
from .harness import (
    MIB,
    c_figures,
    large_bytes,
    median_time,
    on_software,
    queued_time,
    report,
    resident_mib,
    synchronized,
    torch,
)

SAXPY = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> a: f32;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }
}
"""
LAUNCHES = 2000
X = np.arange(1024, dtype=np.float32) % 7


def time_per_launch(run_all, read, repeats=20):
    """`run_all` adds 2x to y, which starts as zero, LAUNCHES times over, and waits."""
    run_all()
    assert (read() == 2 * LAUNCHES * X).all()
    return median_time(run_all, repeats) / LAUNCHES


def torch_launches():
    x, y = torch.from_numpy(X).cuda(), torch.zeros(1024).cuda()

    def launch_all():
        for _ in range(LAUNCHES):
            y.add_(x, alpha=2.0)

    return time_per_launch(synchronized(launch_all, "torch"), lambda: y.cpu().numpy())


def graph_launches():
    x, y, graph = torch.from_numpy(X).cuda(), torch.zeros(1024).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            y.add_(x, alpha=2.0)
    return time_per_launch(synchronized(graph.replay, "torch"), lambda: y.cpu().numpy())


def wgpu_launches():
    device = wgpu_peer.device()
    buffers = [
        device.create_buffer_with_data(data=data, usage="STORAGE|UNIFORM|COPY_SRC")
        for data in (X, 0 * X, np.float32([2]))
    ]
    encode = wgpu_peer.bind(SAXPY, buffers)

    def read():
        return np.frombuffer(device.queue.read_buffer(buffers[1]), np.float32)

    def run_all():
        for _ in range(LAUNCHES):
            device.queue.submit([encode(4).finish()])
        read()

    return time_per_launch(run_all, read, 3)


def launches():
    peers = {"PyTorch": torch and torch_launches(), "wgpu": wgpu_launches()}
    kernel, x, y = emc.Kernel(SAXPY), emc.asarray(X), emc.zeros(1024)

    def launch_all():
        for _ in range(LAUNCHES):
            kernel.run(1024, x=x, y=y, a=2.0)

    def vary_all():
        for k in range(LAUNCHES):
            kernel.run(1024, x=x, y=y, a=2.0 + k - (LAUNCHES - 1) / 2)

    with emc.record() as steps:
        launch_all()
    from_c, replayed_from_c = c_figures("launches")
    graph = {"a CUDA graph": torch and graph_launches()}
    for title, work, beside in [
        ("a small launch, from Python", launch_all, peers),
        ("  with a new uniform value each time", vary_all, peers),
        ("  replayed", steps.replay, graph),
    ]:
        y[...] = 0
        report(title, time_per_launch(synchronized(work), y.numpy), beside)
    report("a small launch, from C", from_c, peers)
    report("  replayed", replayed_from_c, graph)


def fresh_outputs():
    kernel, x = emc.Kernel(SAXPY), emc.asarray(X)

    def ours():
        y = emc.zeros(1024)
        kernel.run(1024, x, y, 2.0)
        return y

    assert (ours().numpy() == 2 * X).all()
    tensor = torch and torch.from_numpy(X).cuda()
    peer = torch and queued_time(
        lambda: torch.zeros(1024, device="cuda").add_(tensor, alpha=2.0), "torch", LAUNCHES
    )
    report("zeros, and a launch on them", queued_time(ours, calls=LAUNCHES), {"PyTorch": peer})


def transfers():
    size = large_bytes()
    values = np.random.default_rng(0).random(size // 4, np.float32)
    out, array = np.zeros_like(values), emc.empty(values.shape)
    up = median_time(synchronized(lambda: array.write(values)), 15)
    down = median_time(lambda: array.numpy(out=out), 15)
    assert (out == values).all()
    ups, downs = dict.fromkeys(["PyTorch", "pinned"]), dict.fromkeys(["PyTorch", "pinned"])
    for name in ups if torch else ():
        host, target = torch.from_numpy(values), torch.from_numpy(out)
        if name == "pinned":
            host, target = host.pin_memory(), target.pin_memory()
        tensor = host.cuda()
        ups[name] = median_time(synchronized(lambda: tensor.copy_(host), "torch"), 7)
        downs[name] = median_time(lambda: target.copy_(tensor), 7)

    def rate(seconds):
        return f"{size / seconds / 1e9:.1f} GB/s"

    report(f"upload of {size // MIB} MiB", up, ups, rate)
    report(f"download of {size // MIB} MiB", down, downs, rate)


def memory():
    count = 100_000 if on_software() else 250_000
    device = emc.Device()
    kernel = emc.Kernel(SAXPY.replace("+=", "="), device=device)
    x = emc.ones(1024, device=device)

    def churn(x, launches):
        for k in range(launches):
            y = emc.empty(1024, device=device)
            kernel.run(1024, x, y, 1.0 - 2 * (k % 2))
            x = y
        assert (x.numpy() == 1).all()
        return resident_mib(), sum(device.memory()[:2])

    marks = [churn(x, launches) for launches in (20_000, count, count)]
    for which, (before, after) in zip(("first", "next"), itertools.pairwise(marks), strict=True):
        print(
            f"growth over the {which} {count:,} launches that make and drop an array: "
            f"{after[0] - before[0]:.2f} MiB on the host, {after[1] - before[1]} B on the device"
        )


def main():
    launches()
    fresh_outputs()
    transfers()
    memory()
