"""Checks results, then prints our time, each peer's and their ratio. Arguments name groups."""

import importlib
import sys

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
)

info = emc.default_device().info
driver = f"{info.implementation}, {info.backend}, driver {info.driver_info}"
print(f"EMCompute {emc.__version__} on {info.name} ({driver})")
print(f"PyTorch {torch.__version__} on CUDA" if torch else "PyTorch on CUDA is absent")
print("Medians. A ratio above 1 means that EMCompute is that many times faster.")
for group in sys.argv[1:] or GROUPS:
    if group not in GROUPS:
        sys.exit(f"there is no group {group!r}; choose from {', '.join(GROUPS)}")
    print(f"\n== {group}", flush=True)
    importlib.import_module(f".{group}", __package__).main()
