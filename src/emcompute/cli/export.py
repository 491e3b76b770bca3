"""Write an ONNX model as C or JavaScript that needs no Python."""

import argparse
from pathlib import Path

from ..errors import ArgumentError


def _length(text: str) -> tuple[str, list[int]]:
    name, _, lengths = text.rpartition("=")
    return name, [int(each) for each in lengths.split(",") if each]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--name", default="model", help="how the files' and functions' names start")
    parser.add_argument("--language", choices=("c", "js"), default="c")
    parser.add_argument("--feature", action="append", default=[], help="one that the GPU must have")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_length,
        metavar="NAME=N,...",
        help="an input's shape, or the value of a length that the model names, such as batch=1",
    )


def run(options: argparse.Namespace) -> int:
    from .. import onnx
    from ..arrays.functions.creation import zeros
    from ..exporting.export import export

    model, given, inputs = onnx.load(options.model), dict(options.shape), {}
    named = {length for each in model.inputs.values() for length in each.shape or ()}
    if unknown := given.keys() - model.inputs.keys() - named:
        raise ArgumentError(f"the model has no input or length {min(unknown)!r}: {model.inputs}")
    for name, (dtype, declared) in model.inputs.items():
        shape = given.get(name, declared and [n for x in declared for n in given.get(x, [x])])
        if shape is None or not all(isinstance(length, int) for length in shape):
            raise ArgumentError(f"the input {name!r} has shape {shape}; fix that with --shape")
        inputs[name] = zeros(shape, dtype)
    keywords = {"name": options.name, "language": options.language, "features": options.feature}
    export(model, inputs, options.folder, **keywords)
    print(f"Exported {options.name} to {options.folder}")
    return 0
