"""The device's copies of a fused function's NumPy arguments."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..core.layout import layout_of
from ..errors import ArgumentError
from ..resident.view import View
from ..runtime.engine import Engine
from .array import Array, wrap
from .conversion import HostArray, host_array, uploaded


class Mirrors:
    """Arguments that share memory on the host share it on the device. Those that are written inside
    the `with` block are updated at its end."""

    def __init__(self, engine: Engine, hosts: Iterable[HostArray]) -> None:
        self._engine = engine
        self._pairs: dict[int, tuple[HostArray, Array]] = {}
        for group in _sharing_memory({id(x): x for x in hosts}.values()):
            for host, view in zip(group, _uploaded_together(engine, group), strict=True):
                self._pairs[id(host)] = host, wrap(view)
        self._buffers = {array._view.allocation.buffer for _, array in self._pairs.values()}

    def in_place_of(self, value: Any) -> Any:
        return self._pairs[id(value)][1] if id(value) in self._pairs else value

    def __enter__(self) -> Self:
        self._engine.contents.unwritten |= self._buffers
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._copy_back()
        finally:
            self._engine.contents.unwritten -= self._buffers

    def _copy_back(self) -> None:
        self._engine.catch_up()
        changed = [
            (host, array.numpy())
            for host, array in self._pairs.values()
            if array._view.allocation.buffer not in self._engine.contents.unwritten
        ]
        # A read-only argument may have changed through a writable one.
        for host, values in sorted(changed, key=lambda pair: not pair[0].flags.writeable):
            if host.flags.writeable:
                host[...] = values
            elif host.astype(values.dtype).tobytes() != values.tobytes():
                raise ArgumentError("fuse: the function writes to host data that is read-only")


def _sharing_memory(hosts: Iterable[HostArray]) -> Iterator[list[HostArray]]:
    """The arrays in groups, so that those of different groups have no byte in common."""
    runs: list[list[HostArray]] = []
    end = 0
    for (low, high), host in sorted([(byte_bounds(x), x) for x in hosts], key=lambda x: x[0]):
        if not runs or low >= end:
            runs.append([])
        runs[-1].append(host)
        end = max(end, high)
    for run in runs:
        if any(itertools.starmap(np.shares_memory, itertools.combinations(run, 2))):
            yield run
        else:
            yield from ([host] for host in run)


def _uploaded_together(engine: Engine, group: list[HostArray]) -> list[View]:
    if all(x.__array_interface__ == group[0].__array_interface__ for x in group[1:]):
        return [uploaded(engine, group[0])] * len(group)
    if len({x.dtype for x in group}) > 1 and not all(x.dtype.isnative for x in group):
        raise ArgumentError("fuse: some arguments see the same memory in different byte orders")
    lows, highs = zip(*map(byte_bounds, group), strict=True)
    start = min(lows) & -16  # Each keeps its alignment.
    span, places = np.zeros(max(highs) - start, np.uint8), []
    for host in group:
        values, offset = host_array(host), host.ctypes.data - start
        np.ndarray(host.shape, values.dtype, span, offset, host.strides)[...] = values
        places.append((offset, layout_of(host.shape, host.strides, values.dtype, offset)))
    memory = uploaded(engine, span).allocation
    return [View(memory, *place) for place in places]
