"""Allocates device buffers, and keeps those that are freed for the next allocation."""

import bisect
import functools
import gc
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from ..core.geometry import round_up
from ..core.sizes import check_fits, format_size
from ..errors import OutOfMemoryError
from ..webgpu.buffers import Buffer
from ..webgpu.context import Context, Resource
from ..webgpu.textures import Image
from .staging import Staging

T = TypeVar("T")

_SMALLEST = 256


class MemoryUsage(NamedTuple):
    """Bytes of device memory: held by arrays and launches, kept for reuse, and the most held."""

    in_use: int
    cached: int
    peak: int


class Allocation:
    """The use of a buffer, which is freed when the last reference to this object goes.

    That is safe while commands still use the buffer: the next user's come after them.
    """

    __slots__ = ("__weakref__", "buffer", "engine", "parent", "size", "step")

    buffer: Buffer
    #: The bytes that were asked for. The buffer may be larger, and may hold older data.
    size: int
    #: Its Engine, for the layers above.
    engine: Any
    #: The step that is to fill it, while that waits and it has no buffer yet.
    step: Any
    #: For the result of such a step, or one that a recording has made: the one that owns the
    #: buffer.
    parent: "Allocation"


class ImageAllocation:
    """The use of a texture. A texture that is freed is not kept for reuse."""

    __slots__ = ("__weakref__", "copies", "image")

    image: Image
    #: The memory that holds a copy of each mip level, if the texture cannot be read back.
    copies: list[Allocation]

    @property
    def buffer(self) -> Resource:
        return self.image


class Driver(Protocol):
    """What a pool needs of its device's queue."""

    context: Context
    staging: Staging

    def drain(self) -> None: ...

    def has_memory(self, buffer: Buffer) -> bool: ...


class Pool:
    """The memory of one Device. Hold the queue's lock.

    `_taken` and `_idle` are the truth, and a buffer moves between them by being popped, so an
    interruption can drop one but never hand it out twice. It can leave the running totals too high,
    and `_recount` mends those before anything is refused or reported.
    """

    def __init__(
        self,
        driver: Driver,
        largest: int,
        limit: int | None,
        notes: dict[Resource, Any],
        on_release: Callable[[], None],
    ) -> None:
        """A buffer's entry in `notes` goes when it is freed."""
        self._driver = driver
        self.largest = largest - largest % 32  # Kernels bind and store whole packs of 32 bytes.
        self.limit = limit
        self._notes = notes
        self._on_release = on_release
        #: A cache that passes the second size is cut to the first. By default it may be twice
        #: the peak use, or the usual size, so that a repeated job allocates only once.
        self.keep: tuple[int, int] | None = None
        is_discrete = driver.context.adapter.info.device_type == "discrete"
        self._usual_cache = 4 << 30 if is_discrete else 1 << 30
        self._in_use = self._cached = self._peak = 0
        #: The most in use since `restart_watch`.
        self.watched = 0
        self._taken: dict[weakref.ref[Allocation], Buffer] = {}
        #: Filled by weak references, which unlike `__del__` run no bytecode that Ctrl-C can hit.
        self._returned: dict[weakref.ref[Allocation], None] = {}
        self._note_return = self._returned.setdefault
        self._images: dict[weakref.ref[ImageAllocation], tuple[Image, int]] = {}
        self._dropped: dict[weakref.ref[ImageAllocation], None] = {}
        #: Idle buffers by size; the size that was wanted longest ago comes first. Those of a size
        #: are in a fixed order, so that each round of a loop gets the same ones for the same
        #: kernels, and finds their bind groups made.
        self._idle: dict[int, list[Buffer]] = {}
        #: The textures that each kernel keeps for its next launch. They go when memory is short.
        self.spares: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()

    def allocate(self, size: int) -> Allocation:
        if self._returned:
            self.reclaim()
        # Eight sizes to each doubling: an eighth at most is wasted, and near sizes share buffers.
        step = 1 << (size.bit_length() - 4) if size > 8 * _SMALLEST else _SMALLEST
        rounded = size + -size % step or _SMALLEST
        if rounded > self.largest or self.limit is not None:
            rounded = self._fit(size, rounded)
        if idle := self._idle.pop(rounded, None):
            buffer = idle.pop()
            self._cached -= rounded
            if idle:
                self._idle[rounded] = idle
        else:
            buffer = self._create(rounded, functools.partial(self._new_buffer, rounded))
        allocation = Allocation()
        allocation.buffer, allocation.size, allocation.step = buffer, size, None
        self._in_use += rounded
        self._taken[weakref.ref(allocation, self._note_return)] = buffer
        if self._in_use > self.watched:
            self.watched = self._in_use
            self._peak = max(self._peak, self._in_use)
        return allocation

    def allocate_image(self, size: int, create: Callable[[], Image]) -> ImageAllocation:
        """A new texture, which counts as `size` bytes."""
        self.reclaim()
        self._check_limit(size, size)
        allocation = ImageAllocation()
        allocation.image, allocation.copies = self._create(size, create), []
        self._in_use += size
        self._images[weakref.ref(allocation, self._dropped.setdefault)] = allocation.image, size
        self.watched, self._peak = max(self.watched, self._in_use), max(self._peak, self._in_use)
        return allocation

    def _fit(self, size: int, rounded: int) -> int:
        """The size of buffer to use where a limit may be near."""
        check_fits(size, self.largest)
        if self.limit is not None:
            rounded = round_up(size, _SMALLEST) or _SMALLEST  # The user counts on every byte.
            self._check_limit(size, rounded)
        return min(rounded, self.largest)

    def _check_limit(self, size: int, rounded: int) -> None:
        if self.limit is not None and self._in_use + rounded > self.limit:
            self._collect()
            if self._in_use + rounded > self.limit:
                raise self._exhausted(size, f"memory_limit is {format_size(self.limit)}")

    def _create(self, size: int, create: Callable[[], T]) -> T:
        if self.limit is not None and self._in_use + self._cached + size > self.limit:
            self.shrink(self.limit - self._in_use - size)
            self._driver.drain()
        try:
            return create()
        except OutOfMemoryError:
            self._collect()
            for pool in list(_pools):
                if pool._driver is self._driver:
                    pool.shrink(0)
            self._driver.staging.trim()
            self._driver.drain()
        try:
            return create()
        except OutOfMemoryError as error:
            raise self._exhausted(size, str(error)) from None

    def _new_buffer(self, size: int) -> Buffer:
        _pools.add(self)
        buffer = Buffer(self._driver.context, size)
        if not self._driver.has_memory(buffer):
            raise OutOfMemoryError("the driver has no more memory")
        return buffer

    def drop_spares(self) -> None:
        for kept in [*self.spares.values()]:
            kept.clear()

    def _collect(self) -> None:
        self.drop_spares()
        gc.collect()
        self._recount()

    def _exhausted(self, size: int, reason: str) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"cannot allocate {format_size(size)} with {format_size(self._in_use)} in use: "
            f"{reason}; free some arrays, or work in smaller parts"
        )

    def reclaim(self) -> None:
        """Take back the buffers whose allocations have ended."""
        if self._dropped:
            self._release_images()
        returned, idle = self._returned, self._idle
        for reference in [*returned]:
            buffer = self._taken.pop(reference, None)
            returned.pop(reference, None)
            if buffer is not None:
                if self._notes:
                    self._notes.pop(buffer, None)
                size = buffer.size
                self._cached += size
                bisect.insort(idle.setdefault(size, []), buffer, key=id)
                self._in_use -= size
        if self.keep is not None:
            if self._cached > self.keep[1]:
                self._shrink(self.keep[0])
        elif self._cached > self._usual_cache and self._cached > 2 * self._peak:
            self._shrink(max(self._usual_cache, 2 * self._peak))

    def _release_images(self) -> None:
        """Queued commands may still name them, so they go with the last of those."""
        for reference in [*self._dropped]:
            if entry := self._images.pop(reference, None):
                self._notes.pop(entry[0], None)
                self._in_use -= entry[1]
            self._dropped.pop(reference, None)
        self._on_release()

    def _recount(self) -> None:
        self.reclaim()
        taken, images = [*self._taken.values()], [*self._images.values()]
        self._in_use = sum([buffer.size for buffer in taken]) + sum([size for _, size in images])
        self._cached = sum([size * len(idle) for size, idle in [*self._idle.items()]])

    def shrink(self, target: int) -> None:
        """Give idle buffers back to the driver until at most `target` bytes are kept."""
        self.reclaim()
        self._shrink(target)

    def _shrink(self, target: int) -> None:
        for size in [*self._idle]:
            if self._cached <= target:
                break
            idle = self._idle.pop(size, [])
            while idle and self._cached > target:
                del idle[0]
                self._cached -= size
            if idle:
                self._idle[size] = idle
        if not self._idle:
            self._cached = 0
        self._on_release()
        self._driver.context.collect()

    def close(self) -> None:
        """Give back all memory, that of arrays which are still about included."""
        self.reclaim()
        for buffer in [*self._taken.values()]:
            buffer.release()
        for image, _ in [*self._images.values()]:
            image.release()
        self._on_release()

    def restart_watch(self) -> int:
        self.reclaim()
        self.watched = self._in_use
        return self.watched

    def usage(self) -> MemoryUsage:
        self._recount()
        return MemoryUsage(self._in_use, self._cached, self._peak)


#: When the driver runs out, every device on the adapter gives up its cache.
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
