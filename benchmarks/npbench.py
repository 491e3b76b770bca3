"""Other people's NumPy programs: those of spcl/npbench, in the checkout that EMCOMPUTE_NPBENCH
names.

Each is checked against NumPy at the preset S, and then timed warm beside CuPy.
`python -m benchmarks.npbench --help` shows how to choose programs, a preset or JAX.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy

import emcompute as emc
import emcompute.numpy as enp

from .harness import cupy, on_software, report

#: Their Python loops touch single elements or rows, so they run at S, and the rest at L.
SMALL = """adi cholesky conv2d_bias crc16 durbin go_fast gramschmidt lenet lu ludcmp nussinov
    scattering_self_energies seidel_2d spmv symm syr2k syrk trisolv trmm""".split()  # noqa: SIM905


class Program:
    def __init__(self, checkout, name):
        self.name = name
        self.info = json.loads((checkout / f"bench_info/{name}.json").read_text())["benchmark"]
        folder = checkout / "npbench/benchmarks" / self.info["relative_path"]
        self.stem = folder / self.info["module_name"]

    def load(self, suffix, np=None):
        """One of its files, with another module as its `np`."""
        spec = importlib.util.spec_from_file_location(self.name, f"{self.stem}{suffix}.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        if np:
            module.np = np
        return module

    def function(self, suffix, np=None):
        return getattr(self.load(suffix, np), self.info["func_name"])

    def arguments(self, preset):
        values = dict(self.info["parameters"][preset])
        if start := self.info.get("init"):
            make = getattr(self.load(""), start["func_name"])
            made, names = make(*map(values.get, start["input_args"])), start["output_args"]
            values |= zip(names, made if len(names) > 1 else [made], strict=True)
        return {name: values[name] for name in self.info["input_args"]}

    def uploaded(self, arguments, upload):
        arrays = self.info["array_args"]
        return {name: upload(x) if name in arrays else x for name, x in arguments.items()}

    def check(self):
        """By NPBench's own bound, on the results and on the arrays that the program changes."""
        arguments, outcomes = self.arguments("S"), []
        for np in (numpy, enp):
            given = self.uploaded(arguments, np.array)
            found = self.function("_numpy", np)(*given.values())
            found = () if found is None else found if isinstance(found, tuple) else (found,)
            outcomes.append([*found, *[given[name] for name in self.info["output_args"]]])
        for expected, found in zip(*outcomes, strict=True):
            error = numpy.linalg.norm(numpy.subtract(expected, numpy.asarray(found)))
            is_near = error <= 1e-5 * numpy.linalg.norm(expected)
            assert is_near or numpy.allclose(expected, numpy.asarray(found)), self.name

    def seconds(self, function, arguments, upload, wait, runs=8):
        """The median of the runs after the first, or the first if it takes seconds. Each has its
        own copy of the data."""
        kept, times = self.uploaded(arguments, upload), []
        while len(times) < 2 or (len(times) < runs and sum(times[1:]) < 0.2):
            given = self.uploaded(kept, lambda x: x.copy())
            wait(given)
            start = time.perf_counter()
            wait(function(*given.values()))
            times.append(time.perf_counter() - start)
            if times[0] > 5 or runs == 1:
                return times[0]
        return statistics.median(times[1:])

    def ours(self, arguments):
        function, device = self.function("_numpy", enp), emc.default_device()
        seconds = self.seconds(function, arguments, enp.asarray, lambda _: device.synchronize())
        device.trim()
        return seconds

    def on_cupy(self, arguments, runs=8):
        """With only the import changed, or else in NPBench's own version for CuPy."""
        rest = arguments, cupy.asarray, lambda _: cupy.cuda.runtime.deviceSynchronize(), runs
        try:
            seconds = self.seconds(self.function("_numpy", cupy), *rest)
        except (AttributeError, TypeError, NotImplementedError):
            seconds = self.seconds(self.function("_cupy"), *rest)
        cupy.get_default_memory_pool().free_all_blocks()
        return seconds

    def on_jax(self, arguments):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # It shares the GPU.
        import jax

        jax.config.update("jax_enable_x64", True)
        if not Path(f"{self.stem}_jax.py").exists():
            return None
        return self.seconds(
            self.function("_jax"), arguments, jax.numpy.asarray, jax.block_until_ready
        )


def main(names=(), preset=None, with_jax=False):
    if not (checkout := os.environ.get("EMCOMPUTE_NPBENCH")):
        print("set EMCOMPUTE_NPBENCH to a checkout of spcl/npbench")
        return
    ratios = {}
    for name in names or sorted(path.stem for path in Path(checkout).glob("bench_info/*.json")):
        program = Program(Path(checkout), name)
        program.check()
        if cupy:  # It too has then compiled its kernels.
            program.on_cupy(program.arguments("S"), runs=1)
        own = preset or ("S" if name in SMALL or on_software() else "L")
        arguments = program.arguments(own)
        ours, peers = program.ours(arguments), {"CuPy": cupy and program.on_cupy(arguments)}
        peers |= {"JAX": program.on_jax(arguments)} if with_jax else {}
        report(f"{name}, {own}", ours, peers)
        for peer, seconds in peers.items():
            ratios.setdefault(peer, []).extend([seconds / ours] if seconds else [])
    for peer, found in ratios.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"geometric mean of {len(found)} beside {peer}: {mean:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the programs of NPBench.")
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--preset", choices=["S", "M", "L", "paper"])
    parser.add_argument("--jax", action="store_true", help="also time the versions for JAX's jit")
    options = parser.parse_args(sys.argv[1:])
    main(options.names, options.preset, options.jax)
