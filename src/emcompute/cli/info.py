"""List the adapters, with their features and limits."""

import argparse
import dataclasses
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="only vulkan, metal, dx12 or opengl")
    parser.add_argument("--implementation", help="wgpu or dawn")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    from ..runtime import selection
    from ..runtime.limits import WEBGPU_DEFAULTS

    backends = selection.backends_named(options.backend)
    default = selection.choose(None, backends, "high", options.implementation, warn=False)
    listed = selection.listed(backends, options.implementation)
    found = [selection.choose(info, backends, "high") for info in listed]
    if options.json:
        rows = [
            {
                **dataclasses.asdict(a.info),
                "default": a is default,
                "features": [*a.features],
                "matrix_shapes": [shape._asdict() for shape in a.matrix_shapes],
                "limits": a.limits,
            }
            for a in found
        ]
        print(json.dumps(rows, indent=2))
        return 0
    for index, adapter in enumerate(found):
        info, mark = adapter.info, ", the default" if adapter is default else ""
        print(f"{index}: {info.name} ({info.backend}, {info.device_type}{mark})")
        print(f"  vendor: {info.vendor}")
        print("  driver:", f"{info.driver} {info.driver_info}".strip())
        print(f"  features: {', '.join(adapter.features) or 'none'}")
        for m, n, k, component, result in adapter.matrix_shapes:
            print(f"  subgroup matrices: {m} x {n} x {k} of {component}, summed in {result}")
        for name in WEBGPU_DEFAULTS:
            print(f"  {name}: {adapter.limits[name]}")
    return 0
