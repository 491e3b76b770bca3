"""A translated kernel on a device: its errors in Python's terms, and its launches."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.wgsl.source import Source
from ..compiler.wgsl.text import Fragment, Text
from ..errors import ArgumentError, BoundsError, EMComputeError, KernelAssertionError, LimitError
from ..kernels.compiled import Compiled
from ..kernels.launch import DeviceSpan, enqueue, launch
from ..kernels.monitor import StatusReader
from ..kernels.textures import Handles
from ..plans.uniforms import packer
from ..resident.view import Resident, View
from ..runtime.engine import Engine, Ticket
from ..runtime.queue.queue import Grid
from .arguments import ArrayKind, sizes_of, windows
from .translation.proofs import Premise, size_of
from .translation.translating import Translation, TranslationRequest, vector_length
from .translation.values import Size
from .translation.writer import Report

_COMMENT = re.compile(r"^(?= *// \d+: )", re.MULTILINE)
#: How many of a kernel's translations may differ only in their constants and premises.
_MOST_ALIKE = 16
_ERRORS = {"assert": KernelAssertionError, "limit": LimitError, "argument": ArgumentError}


class _PythonReader(StatusReader):
    """The kernel's `assert` and `printf` calls stand for its reports, in the same order."""

    def __init__(
        self, reports: list[Report], rank: int, source: Text, sites: Any, adapter: str
    ) -> None:
        calls = [n for n, site in enumerate(sites) if site.kind in ("assert", "printf")]
        sites, self._rank = [*sites], rank
        for position, report in zip(calls, reports, strict=True):
            sites[position] = sites[position]._replace(format=report.detail, text=report)
        super().__init__(source, sites, adapter)

    def _error(
        self, site: Any, index: int, length: int, thread: tuple[int, int, int]
    ) -> EMComputeError:
        if site.kind != "assert":
            return super()._error(site, index, length, thread)
        (text, offset), kind, detail = site.text
        place, ids = text.locate(offset), thread[: self._rank][::-1]
        where = f"in thread {ids if self._rank > 1 else ids[0]}"
        error: Any
        if kind in _ERRORS:
            problem = (
                f"an assertion failed {where}: {detail}"
                if kind == "assert"
                else f"{where}, {detail}"
            )
            error = _ERRORS[kind](f"{place}: {problem}\n{place.excerpt()}")
        else:
            index -= (1 << 32) * (kind == "index" and index >= 1 << 31)
            error = BoundsError(
                f"{place}: index {index} into '{detail}' is out of range for a length of {length}, "
                f"{where}\n{place.excerpt()}"
            )
            error.binding, error.index, error.length = detail, index, length
        error.file, error.line, error.thread = place.file, place.line, thread
        return error  # type: ignore[no-any-return]


class TranslatedKernel:
    def __init__(
        self,
        engine: Engine,
        name: str,
        translation: Translation,
        rank: int,
        checks: str,
    ) -> None:
        self.translation, self.are_current = translation, translation.constants.are_current
        # Each part of the text comes from a line of Python, which any message then shows.
        parts = zip(_COMMENT.split(translation.text), translation.spots, strict=True)
        source = Source("", name).rewritten([Fragment(part, *spot) for part, spot in parts])
        source.entry_points = ["main"]
        reader = functools.partial(_PythonReader, translation.reports, rank)
        self.kernel = Compiled(engine, source, "main", None, checks, reader)
        self.pack = packer(len(translation.words), translation.numbers)
        #: Its backward kernels by their kinds of array; and if it is one, what it needs.
        self.backward: dict[Any, Any] = {}
        self.needs: Any = None

    def suits(self, shapes: Sequence[tuple[int, ...]]) -> bool:
        pinned = self.translation.pinned.items()
        is_alike = all(vector_length(shapes[at][axis]) == length for (at, axis), length in pinned)
        return is_alike and self.are_current()


class KernelCall(NamedTuple):
    """All of a launch but its memory."""

    request: TranslationRequest
    threads: tuple[int, ...]
    numbers: list[Any]

    def sizes(self) -> dict[Size, int]:
        return sizes_of(self.threads, self.request.workgroup, self.request.shapes, self.numbers)


def suited(
    alike: list[TranslatedKernel],
    call: KernelCall,
    translated: Callable[[TranslationRequest], TranslatedKernel],
) -> TranslatedKernel:
    """One of some kernels for the same kinds of argument, or else a new one, which joins them."""
    request, sizes = call.request, call.sizes()
    options = [each for each in alike if each.suits(request.shapes)]
    for each in options:
        if all(premise.holds(sizes) for premise in each.translation.premises):
            return each
    # Once a premise has failed, the next kernel has none, and is the last.
    is_general = options or request.checks == "debug"
    made = translated(request._replace(sizes=None if is_general else sizes))
    alike[:] = [*alike[1 - _MOST_ALIKE :], made]
    return made


def _on_numbers(premise: Premise, sizes: dict[Size, int]) -> tuple[int, int, int]:
    """With the other sizes moved into its constant. A position of -1 stands for 0."""
    positions, offset = [], premise.offset
    for size, sign in ((premise.smaller, 1), (premise.larger, -1)):
        is_number = size is not None and size[0] == "number"
        positions.append(size[1] if size and is_number else -1)
        offset += sign * size_of(size, sizes) if size and not is_number else 0
    return positions[0], positions[1], offset


class PlacedKernel:
    """A translated kernel with all that the layouts and offsets of some arguments decide."""

    def __init__(self, made: TranslatedKernel, call: KernelCall, values: Sequence[Any]) -> None:
        self.made, self._kernel = made, made.kernel
        threads, kinds, sizes = call.threads, call.request.kinds, call.sizes()
        kernel, translation = made.kernel, made.translation
        views: dict[int, View] = {
            n: x._view for n, x in enumerate(values) if isinstance(x, Resident)
        }
        owners = {n: kind.owner for n, kind in enumerate(kinds) if isinstance(kind, ArrayKind)}
        spans = windows(kernel.engine, kernel.name, views, owners)

        def word(source: str, position: int = 0, *rest: int) -> int:
            if source not in ("start", "stride"):
                return sizes.get((source, position, *rest), 0)
            view = views[position]
            size = (
                view.strides[rest[0]]
                if source == "stride"
                else view.offset - spans[owners[position]][0]
            )
            return size // rest[-1] % (1 << 32)

        self._words = [word(*each) for each in translation.words]
        self._grid: Grid = kernel.grids.for_threads(threads[::-1])
        self._is_whole = 0 < max(self._grid) <= kernel.grid_limit and all(self._grid)
        #: The position of the argument of each buffer after the uniform, and of each handle.
        self._buffers = [translation.bindings[each.variable.name] for each in kernel.parameters[1:]]
        self._handles = [translation.bindings[each.name] for each in kernel.interface.handles]
        self._spans = tuple([spans[position] for position in self._buffers])
        #: The premises that each launch's numbers decide.
        self.limits = [_on_numbers(each, sizes) for each in translation.premises]
        self.limits = [each for each in self.limits if each[:2] != (-1, -1)]
        for position in translation.written:
            views[position].check_writable(f"{kernel.name}: an argument that the kernel writes")

    def takes(self, numbers: list[Any]) -> bool:
        """Whether it still serves, with these numbers, which are followed by a 0."""
        for smaller, larger, offset in self.limits:
            if numbers[smaller] + offset >= numbers[larger]:
                return False
        return self.made.are_current()

    def launch(self, values: Sequence[Any], numbers: Sequence[Any]) -> Ticket | None:
        kernel, engine = self._kernel, self._kernel.engine
        uniform = self.made.pack(self._words, numbers)
        allocations, keys = [], [self._spans, self._is_whole]
        for position in self._buffers:
            allocations.append(allocation := values[position]._view.allocation)
            keys.append(allocation.buffer)
        prepared = kernel.plain.program.cache.get(key := tuple(keys))
        if prepared is not None and self._is_whole and engine.context.lost is None:
            with engine.lock:
                return enqueue(kernel, prepared, [uniform], allocations, self._grid)
        handles = Handles(kernel, [values[n] for n in self._handles]) if self._handles else None
        arguments: list[Any] = [
            DeviceSpan(x, *span) for x, span in zip(allocations, self._spans, strict=True)
        ]
        is_kept = handles is None and kernel.parameters[0].slot.dynamic
        ticket = launch(
            kernel, [uniform, *arguments], self._grid, handles, key if is_kept else None
        )
        if handles is not None and handles.is_copied_in:
            handles.copy_out()
            return engine.settle()
        return ticket
