"""The library's own messages for a kernel's faults, with gaps for the numbers in a report."""

import re
import struct
from typing import NamedTuple

from ..compiler.wgsl import status
from ..runtime.program import Monitor

#: Two sets of numbers for a fault's words. A message's gaps are where they show.
_SAMPLES = [[(n + 1) * 100_000_007 + offset for n in range(6)] for offset in (1, 2)]
_ALL = 0xFFFFFFFF
_FOLDERS = re.compile(r"^.*[/\\](?=[^/\\]+:\d+:\d+: )")


class FaultText(NamedTuple):
    """It applies if a report's `word` has `value` under `mask`."""

    word: int
    mask: int
    value: int
    text: str


def fault_texts(monitor: Monitor) -> list[FaultText]:
    """The first that applies is the one."""
    found = [FaultText(status.FIRST_FAULT, _ALL, n, _text(monitor, n, 1)) for n in monitor.sites]
    if monitor.sites and monitor.size is None:  # The library's own kernels have no other faults.
        return found
    first, second = (_text(monitor, None, flags) for flags in (1, 2))
    found += [FaultText(status.FLAGS, _ALL, 1, first)] * (first != second)
    return [*found, FaultText(0, 0, 0, second)]


def _text(monitor: Monitor, site: int | None, flags: int) -> str:
    header, parts = struct.pack("<4I16x", 0, site is not None, 0, flags), []
    for first, *others in _SAMPLES:
        report = header + struct.pack("<6I", first if site is None else site, *others)
        message = _FOLDERS.sub("", re.sub("[\1\2]", "", str(monitor.explain(report))))
        parts.append(re.split(r"(-?\d+)", message))
    words = _SAMPLES[0]
    gaps: dict[str, str] = {}
    for n, (low, high) in enumerate(zip(words, [*words[1:], 0], strict=True)):
        gaps |= {str(low + (high << 32)): f"\2{n}", str(low): f"\1{n}"}
    return "".join(a if a == b else gaps.get(a, "?") for a, b in zip(*parts, strict=True))
