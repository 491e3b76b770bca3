"""Sizes of memory, as users give them and as messages show them."""

import re
from typing import Any

from ..errors import ArgumentError, LimitError
from .geometry import whole_number

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])i?)?B?\s*", re.IGNORECASE | re.ASCII)


def parse_size(size: Any, what: str) -> int:
    """Bytes, from a count or from text such as "512MiB". KB, MB and GB count 1024s too."""
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        count = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
    elif isinstance(size, float) and size.is_integer():
        count = int(size)
    else:
        count = whole_number(size) or 0
    if count < 1 or isinstance(size, bool):
        raise ArgumentError(f"{what} is {size!r}; give a number of bytes, or text like '512MiB'")
    return count


def format_size(size: int) -> str:
    """A size for a message."""
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 1 << shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} bytes"


def check_fits(size: int, largest: int) -> None:
    if size > largest:
        raise LimitError(f"{size:,} bytes do not fit in one buffer: max_buffer_size is {largest:,}")
