"""Check every kind of kernel and every guard on one adapter, and print a report for a bug."""

import argparse
import os
import platform
import time
import warnings

from .. import __version__
from ..errors import ArgumentError

_SETTINGS = ("EMCOMPUTE_", "WGPU_", "VK_", "MESA_")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="vulkan, metal, dx12 or opengl")
    parser.add_argument("--implementation", help="wgpu or dawn")
    parser.add_argument("--adapter", help="a part of its name, or its index")
    parser.add_argument(
        "--only", metavar="TEXT", default="", help="the checks with this in their name"
    )


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from ..runtime.device import Device
    from .known_answers import CHECKS, NotApplicable

    checks = {name: check for name, check in CHECKS.items() if options.only in name}
    if not checks:
        raise ArgumentError(f"no check is called {options.only!r}; they are: {', '.join(CHECKS)}")
    wanted = int(options.adapter) if (options.adapter or "").isdecimal() else options.adapter
    device = Device(wanted, backend=options.backend, implementation=options.implementation)
    info, library = device.info, device._engine.adapter.library
    model = f"{info.vendor_id:04x}:{info.device_id:04x}"
    print(f"EMCompute {__version__}, {library.title}, NumPy {np.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"{info.name} ({info.backend}, {info.device_type}, {model})")
    print("Driver:", f"{info.driver} {info.driver_info}".strip())
    print("Features:", ", ".join(sorted(device.features)) or "none")
    settings = [f"{key}={value}" for key, value in os.environ.items() if key.startswith(_SETTINGS)]
    print("Settings:", " ".join(sorted(settings)) or "none", end="\n\n")

    outcomes, start = [], time.perf_counter()
    for name, check in checks.items():
        print(f"{name:.<56}", end=" ", flush=True)  # Flushed now, in case the driver crashes.
        try:
            # Each check gets a new device, since an earlier check may have lost its device.
            with warnings.catch_warnings(action="ignore"), Device(info) as own:
                check(own)
            outcome = "ok"
        except NotApplicable as reason:
            outcome = f"skipped: {reason}"
        except Exception as error:
            outcome = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
        print(outcome, flush=True)
        outcomes.append(outcome.partition(":")[0])
    passed, skipped, failed = map(outcomes.count, ("ok", "skipped", "FAILED"))
    seconds = time.perf_counter() - start
    print(f"\n{passed} passed, {skipped} skipped, {failed} failed, in {seconds:.0f} s")
    return int(failed > 0)
