"""The options and values that several commands share."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from ..errors import ArgumentError


def add_kernel_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entry", metavar="NAME", help="the entry point")
    for flags, form, meaning in (
        (("-D", "--template"), "NAME[=TEXT]", "the WGSL text for {{NAME}}, or a macro"),
        (("-C", "--constant"), "NAME=VALUE", "the value of an override"),
        (("-I", "--include-dir"), "FOLDER", "where #include looks"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=form, help=meaning)


def substitutions(path: Path, options: argparse.Namespace) -> tuple[dict[str, str], dict[str, str]]:
    """The template values and the macros that -D gives. A name is not a macro if the source has a
    placeholder for it, or if the source declares it and has no preprocessor lines."""
    from ..compiler.wgsl.preprocessing.files import read_file
    from ..compiler.wgsl.preprocessing.template import placeholders
    from ..compiler.wgsl.source import has_preprocessor_lines

    given = pairs([item if "=" in item else f"{item}=1" for item in options.template])
    text = read_file(path) if given else ""
    taken = {match["name"] for match in placeholders(text)}
    if not has_preprocessor_lines(text):
        taken.update(*re.findall(r"\b(?:fn|struct|alias)\s+(\w+)|(\w+)\s*[:=](?!=)", text))
    return given, {name: value for name, value in given.items() if name not in taken}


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
