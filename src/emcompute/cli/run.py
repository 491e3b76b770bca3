"""Run a kernel on .npy files and numbers."""

import argparse
import contextlib
import math
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ArgumentError, LimitError
from . import options as shared

if TYPE_CHECKING:
    from ..wgsl.types import Type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "values", nargs="*", metavar="NAME=VALUE", help="a .npy file, a number or JSON"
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
    shared.add_kernel_options(parser)


def _counts(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one to three counts") from None


def run(options: argparse.Namespace) -> int:
    from ..kernel.kernel import Kernel
    from ..runtime.profiling import profile

    template = shared.pairs(options.template)
    kernel = Kernel(
        options.file, options.entry, template=template, constants=shared.constants(options)
    )
    kernel._compiled.grids.for_threads(options.threads)
    values = {name: _value(name, text) for name, text in shared.pairs(options.values).items()}
    targets = shared.pairs(options.out)
    variables = {variable.name: variable for variable in kernel._compiled.interface.variables}
    for name, target in targets.items():
        if name not in variables or variables[name].access == "read":
            raise ArgumentError(f"--out {name}: {kernel.name} has no read_write binding '{name}'")
        if not os.path.isdir(os.path.dirname(target) or ".") or os.path.isdir(target):
            raise ArgumentError(f"--out {name}: {target} is a folder, or its folder does not exist")
        if name not in values:
            values[name] = _zeros(variables[name].type, options.threads[::-1])
    for name, value in values.items():
        if name in variables and variables[name].access != "read" and not hasattr(value, "dtype"):
            values[name] = _packed(variables[name].type, f"{kernel.name}: '{name}'", value)

    with profile() if options.time else contextlib.nullcontext() as timer:
        start = time.perf_counter()
        kernel.run(options.threads, **values).wait()
        seconds = time.perf_counter() - start
    if timer is not None:
        on_gpu = sum(launch.seconds for launch in timer.launches)
        print(f"{on_gpu * 1e3:.3f} ms on the GPU, {seconds * 1e3:.3f} ms with the transfers")
    for name, target in targets.items():
        _save(target, values[name])
    for name, variable in variables.items() if not targets else ():
        if variable.written:
            print(f"{name} = {values[name]}")
    return 0


def _zeros(kind: "Type", shape: tuple[int, ...]) -> Any:
    """Memory for a binding, with elements in this shape if its type leaves their number open."""
    import numpy as np

    from ..wgsl.dtypes import element_dtype, header_dtype, whole_dtype
    from ..wgsl.types import Struct, runtime_array

    dtype = element_dtype(kind)
    try:
        if isinstance(kind, Struct) and header_dtype(kind) is not None:
            return np.zeros((), whole_dtype(kind, math.prod(shape)))
        return np.zeros(shape if runtime_array(kind) else kind.size // dtype.itemsize, dtype)
    except (ValueError, MemoryError):
        raise LimitError(f"{math.prod(shape):,} elements of {kind} do not fit in memory") from None


def _packed(kind: "Type", what: str, value: Any) -> Any:
    """A number or JSON as an array that a kernel can write to."""
    from ..runtime.host import bytes_of
    from ..wgsl.packing import packer
    from ..wgsl.types import runtime_array

    data, tail = packer(kind, what)(value), runtime_array(kind)
    array = _zeros(kind, ((len(data) - tail[0]) // tail[1].stride,) if tail else ())
    bytes_of(array)[: len(data)] = data
    return array


def _value(name: str, text: str) -> Any:
    import numpy as np

    if not text.lower().endswith(".npy"):
        return shared.literal(name, text)
    try:
        with open(text, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ArgumentError(f"cannot read {text}: {error.strerror}") from None
    except Exception as error:  # NumPy lets many kinds out of its header's parser.
        raise ArgumentError(f"{text} is no .npy file of numbers: {error}") from None


def _save(path: str, array: Any) -> None:
    """The file may be an input too, so it is replaced only once the new one is whole."""
    import numpy as np

    partial = f"{path}.{os.getpid()}.part"
    try:
        with open(partial, "wb") as file:
            np.save(file, array, allow_pickle=False)
        os.replace(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
