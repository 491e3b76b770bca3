"""What the host pays for what it has not seen before: an offset, a length, or any call at all."""

import os
import sys
import tempfile
import time

import numpy as np

import emcompute as emc

from .harness import HERE, cupy, output, report

CALLS, STEPS = 4000, 16
#: Where we, CuPy and the drivers keep compiled kernels.
CACHES = "EMCOMPUTE_CACHE", "CUPY_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"


def host_time(call, finish=emc.eval):
    """This thread's mean seconds for a call, after a few others that compile its kernels."""
    for i in range(CALLS + 1, 2 * CALLS, 97):
        finish(call(i))
    start = time.thread_time()
    for i in range(CALLS // 4, CALLS):
        finish(call(i))
    return (time.thread_time() - start) / (CALLS - CALLS // 4)


def chain(x, y):
    for _ in range(STEPS // 2):
        x = x * y + y
    return x


def changing_calls():
    values = np.random.default_rng(0).random((2 * CALLS, 16))
    a, v, b = emc.asarray(values), emc.asarray(values[:, 0]), emc.asarray(values[0])
    jobs = {
        "a[i] + b": (lambda i: a[i] + b, values[9] + values[0]),
        "v[:i] * 2": (lambda i: v[:i] * 2, values[:9, 0] * 2),
        "v[:i] @ a[:i]": (lambda i: v[:i] @ a[:i], values[:9, 0] @ values[:9]),
    }
    for title, (call, expected) in jobs.items():
        np.testing.assert_allclose(call(9).numpy(), expected, err_msg=title)
        repeated = host_time(lambda _: call(1000))
        report(f"{title}, with a new i each time", host_time(call), {"the same i": repeated})
    theirs = cupy and cupy.asarray(values[0])
    peer = cupy and host_time(lambda _: chain(theirs, theirs), id) / STEPS
    report(
        f"a step of a chain of {STEPS}", host_time(lambda _: chain(b, b)) / STEPS, {"CuPy": peer}
    )


def first_and_later_process(library):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | dict.fromkeys(CACHES, folder)
        command = sys.executable, HERE / "first_calls.py", library
        return [float(word) for _ in range(2) for word in output(command, env=env).split()]


def main():
    changing_calls()
    ours = first_and_later_process("emcompute")
    theirs = first_and_later_process("cupy") if cupy else [None] * 3
    titles = "24 calls, with empty caches", "  its argsort", "24 calls, in a later process"
    for title, own, peer in zip(titles, ours, theirs, strict=False):
        report(title, own, {"CuPy": peer})
