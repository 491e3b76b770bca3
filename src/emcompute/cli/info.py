"""List the adapters, with their features and limits."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="only vulkan, metal, dx12 or opengl")


def run(options: argparse.Namespace) -> None:
    from ..runtime import selection
    from ..runtime.limits import WEBGPU_DEFAULTS

    backends = selection.backends_named(options.backend)
    default = selection.choose(None, backends, "high", warn=False)
    for index, info in enumerate(selection.adapters(options.backend)):
        adapter = selection.choose(info, backends, "high")
        mark = ", the default" if adapter is default else ""
        print(f"{index}: {info.name} ({info.backend}, {info.device_type}{mark})")
        print(f"  vendor: {info.vendor}")
        print(f"  driver: {info.driver} {info.driver_info}".replace(":  ", ": "))
        print(f"  features: {', '.join(adapter.features) or 'none'}")
        for name in WEBGPU_DEFAULTS:
            print(f"  {name}: {adapter.limits[name]}")
