"""Checks results, then prints our time, each peer's and their ratio. Arguments name groups."""

import importlib
import sys
import traceback

import emcompute as emc

from .harness import torch

GROUPS = (
    "kernels",
    "sources",
    "core",
    "frames",
    "arrays",
    "calls",
    "planning",
    "operations",
    "broad",
    "primitives",
    "programs",
    "npbench",
    "fourier",
    "linalg",
    "sparse",
    "networks",
    "layers",
    "training",
    "language",
    "models",
    "onnx_files",
    "exports",
    "float16",
    "dawn",
    "paper",
)

if unknown := [group for group in sys.argv[1:] if group not in GROUPS]:
    sys.exit(f"there is no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
info = emc.default_device().info
driver = f"{info.implementation}, {info.backend}, driver {info.driver_info}"
print(f"EMCompute {emc.__version__} on {info.name} ({driver})")
print(f"PyTorch {torch.__version__} on CUDA" if torch else "PyTorch on CUDA is absent")
print("Medians. A ratio above 1 means that EMCompute is that many times faster.")
failed = []
for group in sys.argv[1:] or GROUPS:
    print(f"\n== {group}", flush=True)
    try:
        with emc.default_device():  # The next group gets a new one, with an empty pool.
            importlib.import_module(f".{group}", __package__).main()
    except Exception:
        traceback.print_exc()
        failed.append(group)
if failed:
    sys.exit(f"these groups failed: {', '.join(failed)}")
