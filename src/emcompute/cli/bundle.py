"""Write a movable folder with the C library, its headers and all that it needs to run."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--dawn", action="store_true", help="include Dawn too")
    parser.add_argument("--onnx", action="store_true", help="include what loads ONNX models too")


def run(options: argparse.Namespace) -> int:
    from ..shipping.bundle import bundle

    size = bundle(options.folder, options.dawn, options.onnx)
    print(f"Bundled {size / 1e6:.0f} MB in {options.folder}")
    return 0
