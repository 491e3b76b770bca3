"""A pipeline and the bind groups that it has been used with."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..compiler.wgsl.status import HEADER_BYTES
from ..core.caches import Cache
from ..errors import EMComputeError
from ..webgpu.pipelines import BindGroups, Pipeline, Range

_CACHE_ENTRIES = 4096


class Monitor(NamedTuple):
    """Reads what a program leaves in the queue's status."""

    #: The error that a status with a fault or a flag stands for.
    explain: Callable[[bytes], EMComputeError]
    #: How many bytes of the status it uses, or None if it binds one of the queue's slots instead.
    size: int | None = HEADER_BYTES
    #: Shows what was printed, as soon as it arrives.
    show: Callable[[memoryview], None] | None = None
    #: What a fault's first word may be, if that tells which of several checks failed.
    sites: Sequence[int] = ()


class Program:
    """What a launch runs. Hold the queue's lock to bind."""

    def __init__(self, pipeline: Pipeline, name: str, monitor: Monitor | None = None) -> None:
        self.pipeline = pipeline
        self.name = name
        #: For a program that binds the queue's status.
        self.monitor = monitor
        #: Whatever holds bind groups. They hold buffers, so the pool empties this to free one.
        self.cache: Cache[Hashable, Any] = Cache(_CACHE_ENTRIES)

    def bind(self, ranges: tuple[Range, ...]) -> BindGroups:
        bound: BindGroups | None = self.cache.get(ranges)
        if bound is None:
            self.cache.keep(ranges, bound := BindGroups(self.pipeline, ranges))
        return bound
