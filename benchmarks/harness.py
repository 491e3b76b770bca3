"""Timing, reporting and building, for every group of benchmarks."""

import functools
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import emcompute as emc

HERE = Path(__file__).parent
MIB = 1 << 20
PEERS = ("torch", "cupy", "tinygrad")

try:
    import torch
except ImportError:
    torch = None
if torch and not torch.cuda.is_available():
    torch = None
if torch:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

try:
    import cupy

    cupy.cuda.runtime.getDeviceCount()
except Exception:  # It is not installed, or has no CUDA device.
    cupy = None

try:
    os.environ.setdefault("DEV", "WEBGPU")
    import tinygrad

    tinygrad.Device["WEBGPU"]
except Exception:  # It is not installed, or has no Dawn library to run on.
    tinygrad = None


def on_software():
    return emc.default_device().info.device_type == "software"


def large_bytes():
    """The size of a large array. A software adapter cannot bind 256 MiB."""
    return 32 * MIB if on_software() else 256 * MIB


def median_time(work, repeats):
    """The median seconds of a call, after a tenth as many to warm up. 0 times one cold call."""
    times = []
    for _ in range(repeats + repeats // 10 + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-(repeats or 1) :])


def as_time(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / scale:.3g} {unit}"


def report(title, ours, peers, show=as_time):
    """Print one row. Times are in seconds, and a peer that cannot run is None."""
    cells = [f"ours {show(ours)}"]
    for name, time_ in peers.items():
        cells.append(f"{name} {show(time_)} ({time_ / ours:.2f}x)" if time_ else f"{name} absent")
    print(f"{title:<56} {' | '.join(cells)}", flush=True)


@functools.cache
def c_program(name):
    """Build benchmarks/<name>.c or .cpp."""
    program = HERE.parent / "build" / f"bench_{name}"
    program.parent.mkdir(exist_ok=True)
    flags = output([sys.executable, "-m", "emcompute", "config"]).split()
    (source,) = HERE.glob(f"{name}.c*")
    compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc"]
    output([*compiler, "-O2", "-Wall", "-Wextra", "-Werror", source, "-o", program, *flags])
    return program


def output(command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stdout


def c_figures(name, *arguments):
    """The numbers that a C benchmark prints."""
    return [float(word) for word in output([c_program(name), *arguments]).split()]


def synchronized(work, library="ours"):
    """`work`, followed by a wait for a library's device, or for a given one of ours."""
    if isinstance(library, emc.Device):
        wait = library.synchronize
    elif library == "tinygrad":
        wait = tinygrad.Device["WEBGPU"].synchronize
    elif library == "cupy":
        wait = cupy.cuda.runtime.deviceSynchronize
    else:
        wait = torch.cuda.synchronize if library == "torch" else emc.default_device().synchronize
    return lambda: (work(), wait())


def queued_time(work, library="ours", calls=None):
    """The median seconds of a call, among enough calls in a row to take about 20 ms. Each of our
    results is evaluated, since one that is only dropped would never be computed."""
    is_deferred = isinstance(work(), emc.Array | tuple | list | dict) and library not in PEERS

    def several(count):
        for _ in range(count):
            emc.eval(work()) if is_deferred else work()

    synchronized(lambda: several(2), library)()
    once = median_time(synchronized(work, library), 1)
    calls = calls or max(1, min(300, round(0.02 / once)))
    return (
        median_time(synchronized(lambda: several(calls), library), 7 if once < 0.1 else 1) / calls
    )


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / MIB
