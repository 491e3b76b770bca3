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
    """The template values and the macros that -D gives. A name that fills a placeholder is also a
    macro only if a conditional tests it, since the source may use it for something else."""
    from ..compiler.wgsl.preprocessing.files import normalised, read_file
    from ..compiler.wgsl.preprocessing.template import placeholders
    from ..compiler.wgsl.source import Source, has_preprocessor_lines

    given = pairs([item if "=" in item else f"{item}=1" for item in options.template])
    text = normalised(read_file(path), str(path)).text if given else ""
    filled = {match["name"] for match in placeholders(text)} - _tested_names(text)
    macros = {name: value for name, value in given.items() if name not in filled}
    if not has_preprocessor_lines(text):
        for name in sorted(_declared_names(text) & macros.keys()):
            if len(getattr(options, "files", ())) < 2:  # Otherwise it may be for another file.
                raise ArgumentError(
                    f"-D {name}: {path} declares '{name}' and has no {{{{{name}}}}}; "
                    f"add that placeholder, or set an override with -C {name}=..."
                )
            del macros[name]
    elif filled:
        source = Source(text, str(path), given, macros, options.include_dir, str(path))
        for included in source.paths[1:]:
            tested = _tested_names(normalised(read_file(included), included).text)
            macros |= {name: given[name] for name in tested & given.keys()}
    return given, macros


def _tested_names(text: str) -> set[str]:
    """The names in the conditions of #if and its kin, outside placeholders and comments."""
    from ..compiler.wgsl.tokens import scan

    conditions = re.findall(r"(?m)^[ \t]*#[ \t]*(?:el)?if\w*((?:\\\n|.)*)", text)
    return {token.text for line in conditions for token in scan(re.sub("{{.*?}}", "", line))}


def _declared_names(text: str) -> set[str]:
    from ..compiler.wgsl.tokens import scan

    code = " ".join(token.text for token in scan(text))
    found = re.findall(r"\b(?:fn|struct|alias) (\w+)|(?<!case )\b(\w+) [:=] ", code)
    return {name for pair in found for name in pair}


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
