"""Run a kernel on .npy files and numbers."""

import argparse
import contextlib
import re
import sys
import time
from pathlib import Path

from ..errors import ArgumentError
from . import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "values", nargs="*", metavar="NAME=VALUE", help="a .npy file, a number, JSON or a sampler"
    )
    parser.add_argument("--threads", required=True, type=_counts, metavar="N[,N[,N]]")
    parser.add_argument(
        "--out",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="save a binding; one that has no value starts as zeros, an element for each thread",
    )
    parser.add_argument("--time", action="store_true", help="print how long the launch took")
    parser.add_argument(
        "--debug", action="store_true", help="report indices out of range, and stop endless loops"
    )
    shared.add_kernel_options(parser)


def _counts(text: str) -> tuple[int, ...]:
    if re.search(r",\s*0\d", text):
        raise argparse.ArgumentTypeError(
            f"commas separate the counts along x, y and z; for {text} write {text.replace(',', '')}"
        )
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three counts") from None


def run(options: argparse.Namespace) -> int:
    from ..kernels.kernel import Kernel
    from ..runtime.profiling import profile
    from .values import check_targets, save, value_for, zeros

    template, defines = shared.substitutions(options.file, options)
    kernel = Kernel(
        options.file,
        options.entry,
        template=template,
        constants=shared.constants(options),
        checks="debug" if options.debug else "bounds",
        defines=defines,
        include_dirs=options.include_dir,
    )
    kernel._compiled.grids.for_threads(options.threads)
    _warn_of_size(options.threads, kernel.workgroup_size)
    bindings = {binding.name: binding for binding in kernel._compiled.interface.bindings}
    values = {
        name: value_for(bindings.get(name), f"{kernel.name}: '{name}'", name, text)
        for name, text in shared.pairs(options.values).items()
    }
    targets = shared.pairs(options.out)
    check_targets(targets, kernel._compiled.interface.source.paths)
    for name in targets:
        if name not in bindings or bindings[name].access == "read":
            raise ArgumentError(f"--out {name}: {kernel.name} has no read_write binding '{name}'")
        if not bindings[name].written:
            raise ArgumentError(f"--out {name}: {kernel.name} never writes '{name}'")
        if name not in values:
            values[name] = zeros(bindings[name], options.threads[::-1])

    with profile() if options.time else contextlib.nullcontext() as timer:
        start = time.perf_counter()
        kernel.run(options.threads, **values).wait()
        seconds = time.perf_counter() - start
    if timer is not None:
        on_gpu = sum(launch.seconds for launch in timer.launches)
        print(f"{on_gpu * 1e3:.3f} ms on the GPU, {seconds * 1e3:.3f} ms with the transfers")
    for name, target in targets.items():
        save(target, values[name])
    for name, binding in bindings.items():
        if binding.written and not targets:
            print(f"{name} = {values[name]}")
    return 0


def _warn_of_size(threads: tuple[int, ...], workgroup: tuple[int, int, int]) -> None:
    """Warn of an empty grid, or of one like 4,096, which is 4 x 96 but probably meant 4096."""
    text, shape = ",".join(map(str, threads)), " x ".join(map(str, threads))
    if 0 in threads:
        print(f"emcompute: --threads {text} runs nothing", file=sys.stderr)
    elif re.fullmatch(r"\d{1,3}(,\d{3})+", text) and workgroup[1:] == (1, 1):
        print(f"emcompute: --threads {text} means {shape} threads", file=sys.stderr)
