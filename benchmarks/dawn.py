"""Ordinary work on Dawn, beside the same on wgpu."""

import numpy as np

import emcompute as emc

from .arrays import LAUNCHES, SAXPY, X, time_per_launch
from .harness import large_bytes, median_time, queued_time, report, synchronized


def times(device):
    kernel, x = emc.Kernel(SAXPY, device=device), emc.asarray(X, device=device)

    def launch_all():
        for _ in range(LAUNCHES):
            kernel.run(1024, x, y, 2.0)

    y, host = emc.zeros_like(x), np.zeros_like(X)
    found = {"a small launch": time_per_launch(synchronized(launch_all, device), y.numpy)}
    with emc.record() as steps:
        launch_all()
    y[...] = 0
    found["  replayed"] = time_per_launch(synchronized(steps.replay, device), y.numpy)
    found["a launch on 4 KiB of host memory"] = median_time(
        lambda: kernel.run(1024, X, host, 2.0), 1000
    )

    values = np.random.default_rng(0).random((large_bytes() // 4 // 4096, 4096), np.float32)
    a, out = emc.empty(values.shape, device=device), np.zeros_like(values)
    found["a large upload"] = median_time(synchronized(lambda: a.write(values), device), 9)
    found["a large download"] = median_time(lambda: a.numpy(out=out), 9)
    assert (out == values).all()
    for title, work in {
        "a * a + 1": lambda a: a * a + 1,
        "sum of each row": lambda a: a.sum(1),
        "float32 matmul": lambda a: a[:256].T @ a[:256],
    }.items():
        np.testing.assert_allclose(work(a)[:9].numpy(), work(values)[:9], 1e-4, err_msg=title)
        found[title] = queued_time(lambda: work(a), device)
    return found


def main():
    try:
        dawn = emc.Device(implementation="dawn")
    except emc.NoDeviceError as error:
        print(f"absent: {error}")
        return
    with dawn, emc.Device(implementation="wgpu") as wgpu:
        ours, theirs = times(dawn), times(wgpu)
    for title, seconds in ours.items():
        report(title, seconds, {"wgpu": theirs[title]})
