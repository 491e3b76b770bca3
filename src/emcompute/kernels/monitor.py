"""Reads what a user's kernel has left in the status buffer: its printed lines and its faults."""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import _output
from ..compiler.wgsl import status
from ..compiler.wgsl.text import Text
from ..errors import BoundsError, EMComputeError, KernelAssertionError, LimitError
from ..runtime.program import Monitor

if TYPE_CHECKING:
    from ..compiler.wgsl.rewrites.reports import ReportSite


class StatusReader:
    def __init__(self, source: Text, sites: "Sequence[ReportSite]", adapter: str) -> None:
        self._source, self._sites, self._adapter = source, sites, adapter

    def monitor(self) -> Monitor:
        if any(site.kind == "printf" for site in self._sites):
            return Monitor(self.explain, status.STATUS_BYTES, self.show)
        size = status.FAULTS_BYTES if self._sites else status.HEADER_BYTES
        return Monitor(self.explain, size, sites=range(1, len(self._sites) + 1))

    def show(self, memory: memoryview) -> None:
        words, lines = memory.cast("I"), []
        at = status.FIRST_LINE
        end = at + min(words[status.PRINTED], status.PRINT_WORDS)
        while at < end and 0 < words[at] <= len(self._sites):
            format = self._sites[words[at] - 1].format
            if format is None:
                break
            lines.append(format.line(memory[4 * (at + 1) :]))
            at += 1 + format.size // 4
        if words[status.PRINTED] > status.PRINT_WORDS:
            lines.append(
                f"[{self._source.name}: output cut after {len(lines):,} lines; a launch has "
                f"{(4 * status.PRINT_WORDS) >> 10:,} KiB for them]\n"
            )
        if lines:
            _output.write("".join(lines))

    def explain(self, report: bytes) -> EMComputeError:
        words = memoryview(report).cast("I")
        count = min(words[status.FAULTS], status.MOST_FAULTS)
        faults = words[status.FIRST_FAULT :][: count * status.FAULT_WORDS].tobytes()
        records = list(struct.iter_unpack(f"<{status.FAULT_WORDS}I", faults))
        is_cut = words[status.FLAGS] & status.CUT
        if not records:
            return self._cut(self._source.name)
        number, index, length, x, y, z = min(records, key=lambda record: record[:2:-1])
        site = self._sites[number - 1]
        if site.kind == "loop" and is_cut:
            place = self._source.locate(site.offset)
            return self._cut(
                str(place), "this loop ran away or is too long: ", f"\n{place.excerpt()}"
            )
        return self._error(site, index, length, (x, y, z))

    def _error(
        self, site: "ReportSite", index: int, length: int, thread: tuple[int, int, int]
    ) -> EMComputeError:
        place = self._source.locate(site.offset)
        excerpt = f"\n{place.excerpt()}"
        error: BoundsError | KernelAssertionError
        if site.kind == "loop":
            return LimitError(
                f"{place}: this loop was stopped after {status.MOST_ITERATIONS:,} iterations in "
                f"thread {thread}, as one that never ends{excerpt}"
            )
        if site.kind == "assert":
            values = f", with {index} and {length}" * site.has_values
            error = KernelAssertionError(
                f"{place}: assert({site.text}) failed in thread {thread}{values}{excerpt}"
            )
        else:
            index -= (1 << 32) * (site.is_signed and index >= 1 << 31)
            error = BoundsError(
                f"{place}: index {index} into '{site.text}' is out of range for a length of "
                f"{length}, in thread {thread}{excerpt}"
            )
            error.binding, error.index, error.length = site.text, index, length
        error.file, error.line, error.thread = place.file, place.line, thread
        return error

    def _cut(self, where: str, lead: str = "", excerpt: str = "") -> LimitError:
        return LimitError(
            f"{where}: {lead}{self._adapter} cut the kernel's loops short, so its results are "
            "wrong. This software driver allows one thread 65,535 iterations in all; spread the "
            f"work over more threads or launches, or use a GPU or a newer Mesa{excerpt}"
        )
