"""Writes what kernels print or report to the standard streams."""

import contextlib
import sys
from collections.abc import Callable

#: Called first. A C host's own output waits in another buffer, and came earlier.
before_output: list[Callable[[], None]] = []


def write(text: str, is_error: bool = False) -> None:
    """It is called in the middle of any wait, so a closed stream must not raise."""
    for flush in before_output:
        flush()
    stream = sys.stderr if is_error else sys.stdout
    if stream is not None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with contextlib.suppress(OSError, ValueError):
            stream.write(text.encode(encoding, "replace").decode(encoding))
            stream.flush()
