"""Writes what kernels print or report to the standard streams."""

import contextlib
import sys
from collections.abc import Callable

#: These run before each write, to flush a C host's earlier output, which has a buffer of its own.
before_output: list[Callable[[], None]] = []


def write(text: str, is_error: bool = False) -> None:
    """Any wait for the device may call this, so a closed stream must not raise."""
    for flush in before_output:
        flush()
    stream = sys.stderr if is_error else sys.stdout
    if stream is not None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with contextlib.suppress(OSError, ValueError):
            stream.write(text.encode(encoding, "replace").decode(encoding))
            stream.flush()
