"""Turns a file, or a caller's bytes or string, into text that the compiler can be given."""

import codecs
import os
import re

from ....errors import ArgumentError, CompileError, LimitError
from ..text import Text
from .languages import refuse_compiled

MAX_CHARACTERS = 2 << 20


def decode(raw: bytes, name: str) -> str:
    """The text of a WGSL file: UTF-8, or UTF-16 as Windows saves it."""
    refuse_compiled(raw, name)
    encoding = "utf-8"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = raw[: error.start].decode(encoding, "replace")
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        message = f"{name}:{line}:{column}: the source is not valid {encoding}; save it as UTF-8"
        raise CompileError(message, line, column, name) from None


def read_file(path: "str | os.PathLike[str]") -> str:
    """The text of a WGSL file."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            raw = file.read(4 * MAX_CHARACTERS + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ArgumentError(f"cannot read {name}: {reason}") from error
    if len(raw) > 4 * MAX_CHARACTERS:
        raise LimitError(f"{name} is larger than a source's {MAX_CHARACTERS:,} characters")
    return decode(raw, name)


def check_length(length: int, name: str) -> None:
    if length > MAX_CHARACTERS:
        raise LimitError(
            f"{name}: the source has {length:,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}; pass large tables as buffers"
        )


def normalised(text: str, name: str) -> Text:
    """Drop a byte-order mark, which naga rejects, and use line feeds, by which it counts lines."""
    refuse_compiled(text[:4].encode(errors="replace"), name)
    check_length(len(text), name)
    return Text(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def check_characters(source: Text) -> None:
    if bad := re.search("[\0\ud800-\udfff]", source.text):  # NUL would end the source.
        message = f"the character {bad.group()!r} cannot be in WGSL; save it as UTF-8"
        raise source.error(message, bad.start())
