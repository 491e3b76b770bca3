"""Kernels as users write them, in WGSL and in Python, each beside the same in CUDA and in Numba."""

import statistics
import time
from functools import partial

import numpy as np

import emcompute as emc

from . import kernel_cases, numba_kernels, python_kernels
from .harness import HERE, cupy, on_software, queued_time, report

SHADERS = HERE / "shaders"
NAMES = sorted(path.stem for path in SHADERS.glob("*.wgsl"))


def ours(kernel, case):
    """A launch on resident copies of the case's arrays, and the array for its result."""
    values = {k: v if type(v) is int else emc.asarray(v) for k, v in case.arguments.items()}
    if isinstance(kernel, emc.Kernel):
        return lambda: kernel.run(case.threads, **values), values["out"]
    threads = case.threads[::-1] if len(case.threads) > 1 else case.threads[0]
    return lambda: kernel.run(threads, *values.values()), values["out"]


def cuda(name, block, case):
    # Vulkan's drivers compile sqrt, division and sin as fast math does.
    source = (SHADERS / f"{name}.cu").read_text()
    kernel = cupy.RawKernel(source, "run", options=("--use_fast_math",))
    values = {
        k: np.uint32(v) if type(v) is int else cupy.asarray(v) for k, v in case.arguments.items()
    }
    grid = tuple(-(-count // width) for count, width in zip(case.threads, block, strict=False))
    return lambda: kernel(grid, block, tuple(values.values())), values["out"]


def check(name, found, expected, strays):
    tolerance = 1e-3 if found.dtype.kind == "f" else 0
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance / 10)
    assert wrong.mean() <= strays, f"{name}: {wrong.mean():.2%} of the results are wrong"


def check_against_numpy(name, kernel):
    case = getattr(kernel_cases, name)(np.random.default_rng(0), large=False)
    launch, out = ours(kernel, case)
    launch()
    check(name, out.numpy(), case.expected(), case.strays)


def wrapper_costs():
    """What the generated entry point costs the shortest kernels, where it counts most."""
    rng, source = np.random.default_rng(1), (SHADERS / "reduction.wgsl").read_text()
    case = kernel_cases.reduction(rng, large=not on_software())
    # The same index, written so that nothing proves that the threads fill the array.
    zeroed = emc.Kernel(source.replace("sums[t] = value", "sums[t % 256u] = value"))
    times = [queued_time(ours(kernel, case)[0]) for kernel in (zeroed, emc.Kernel(source))]
    report("reduction, workgroup memory zeroed", times[0], {"not zeroed": times[1]})

    n = 256 * (4096 if on_software() else 65_535)
    narrow = emc.Device(limits={"max_compute_workgroups_per_dimension": 1024})
    times = []
    for device, count in ((narrow, n), (None, emc.asarray(n)), (None, n)):
        kernel, x, y = (
            emc.Kernel(SHADERS / "saxpy.wgsl", device=device),
            *(emc.ones(n, device=device) for _ in "xy"),
        )
        times.append(queued_time(lambda: kernel.run(count, x, y, n)))
    report("saxpy, split grid", times[0], {"plain": times[2]})
    report("saxpy, size on the device", times[1], {"plain": times[2]})


def first_call(make, case):
    start = time.perf_counter()
    ours(make(), case)[0]().wait()
    return time.perf_counter() - start


def launch_costs():
    case = kernel_cases.saxpy(np.random.default_rng(1), large=False)._replace(threads=(256,))
    kernels = python_kernels.saxpy, emc.Kernel(SHADERS / "saxpy.wgsl")
    times = [queued_time(ours(kernel, case)[0], calls=2000) for kernel in kernels]
    report("a launch of a kernel in Python", times[0], {"WGSL": times[1]})


def main():
    wrapper_costs()
    ratios = {"WGSL against CUDA": {}, "Python against WGSL": {}, "Python against Numba": {}}
    delays = {}
    for name in NAMES:
        make, in_python = (
            partial(emc.Kernel, SHADERS / f"{name}.wgsl"),
            getattr(python_kernels, name),
        )
        small = getattr(kernel_cases, name)(np.random.default_rng(0), large=False)
        delays[name] = first_call(lambda: in_python, small) - first_call(make, small)
        check_against_numpy(name, kernel := make())
        check_against_numpy(name, in_python)
        case = getattr(kernel_cases, name)(np.random.default_rng(1), large=not on_software())
        launch, out = ours(kernel, case)
        peer = numba = None
        if cupy:
            theirs, their_out = cuda(name, kernel.workgroup_size, case)
            launch(), theirs()
            check(name, out.numpy(), their_out.get(), case.strays)
            peer = queued_time(theirs, "cupy")
        # Numba shares CuPy's context, so the same call waits for both.
        if cupy and numba_kernels.cuda:
            theirs, their_out = numba_kernels.prepared(name, kernel.workgroup_size, case)
            theirs()
            check(f"{name}, in Numba", out.numpy(), their_out.copy_to_host(), case.strays)
            numba = queued_time(theirs, "cupy")
        seconds = queued_time(launch)
        unchecked = ours(make(checks="none"), case)[0]
        report(name, seconds, {"CUDA": peer, 'ours with checks="none"': queued_time(unchecked)})
        translated = queued_time(ours(in_python, case)[0])
        report(f"{name}, in Python", translated, {"WGSL": seconds, "CUDA": peer, "Numba": numba})
        ratios["Python against WGSL"][name] = seconds / translated
        if peer:
            ratios["WGSL against CUDA"][name] = peer / seconds
        if numba:
            ratios["Python against Numba"][name] = numba / translated
    for title, found in ratios.items():
        if found:
            worst, mean = min(found, key=found.get), statistics.geometric_mean(found.values())
            print(f"{title}: geometric mean {mean:.2f}x; lowest {found[worst]:.2f}x, {worst}")
    worst, usual = max(delays, key=delays.get), statistics.median(delays.values())
    print(
        f"a first call in Python takes {usual * 1e3:.0f} ms more; {worst} {delays[worst] * 1e3:.0f}"
    )
    launch_costs()
