"""The options and values that several commands share."""

import argparse
import json
from typing import Any

from ..errors import ArgumentError


def add_kernel_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entry", metavar="NAME", help="the entry point")
    for flags, meaning in (
        (("-D", "--template"), "the WGSL text for {{NAME}}"),
        (("-C", "--constant"), "the value of an override"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar="NAME=VALUE", help=meaning)


def pairs(items: list[str]) -> dict[str, str]:
    """NAME=VALUE arguments, by name."""
    found = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise ArgumentError(f"{item!r} is not of the form NAME=VALUE")
        if name in found:
            raise ArgumentError(f"'{name}' is given twice")
        found[name] = value
    return found


def literal(name: str, text: str) -> Any:
    """A number, or a list or struct in JSON."""
    for read in (json.loads, lambda text: int(text, 0), float):
        try:
            return read(text)
        except (ValueError, RecursionError):
            continue
    raise ArgumentError(f"{name}={text}: give a number, a JSON list or object, or a .npy file")


def constants(options: argparse.Namespace) -> dict[str | int, object]:
    return {name: literal(name, text) for name, text in pairs(options.constant).items()}
