"""Lends device buffers and keeps them for the next borrower."""

import functools
import gc
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..errors import LimitError, OutOfMemoryError
from ..webgpu.buffers import Buffer
from ..webgpu.textures import Image
from ..wgsl.types import round_up
from .limits import format_size
from .queue import Queue
from .transfer import has_memory

T = TypeVar("T")

_SMALLEST = 256


class MemoryUsage(NamedTuple):
    """Bytes of device memory: held by arrays and launches, kept for reuse, and the most held."""

    in_use: int
    cached: int
    peak: int


class Allocation:
    """The loan of a buffer, which ends when the last reference to this object goes.

    That is safe while commands still use the buffer: the next borrower's come after them.
    """

    __slots__ = ("__weakref__", "buffer", "size")

    buffer: Buffer
    #: The bytes that were asked for. The buffer may be larger, and may hold older data.
    size: int


class ImageLoan:
    """The like for a texture, which is not kept for another borrower."""

    __slots__ = ("__weakref__", "copies", "image")

    image: Image
    #: The memory that holds a copy of each mip level, if the texture cannot be read back.
    copies: list[Allocation]


class Pool:
    """The memory of one Device. Hold the queue's lock."""

    def __init__(
        self, queue: Queue, largest: int, limit: int | None, on_release: Callable[[], None]
    ) -> None:
        self._queue = queue
        self._largest = largest - largest % 32  # Kernels bind and store whole packs of 32 bytes.
        self.limit = limit
        self._on_release = on_release
        #: A cache that passes the second size is cut to the first. By default it may be twice
        #: the peak use, or the usual size, so that a repeated job allocates only once.
        self.keep: tuple[int, int] | None = None
        is_discrete = queue.context.adapter.info.device_type == "discrete"
        self._usual_cache = 4 << 30 if is_discrete else 1 << 30
        self._in_use = self._cached = self._peak = 0
        #: The most in use since `restart_watch`.
        self.watched = 0
        self._lent: dict[weakref.ref[Allocation], Buffer] = {}
        #: Filled by weak references, which unlike `__del__` run no bytecode that Ctrl-C can hit.
        self._returned: deque[weakref.ref[Allocation]] = deque()
        self._note_return = self._returned.append
        self._images: dict[weakref.ref[ImageLoan], tuple[Image, int]] = {}
        self._dropped: deque[weakref.ref[ImageLoan]] = deque()
        #: Idle buffers by size; the size that was wanted longest ago comes first.
        self._idle: dict[int, list[Buffer]] = {}

    def allocate(self, size: int) -> Allocation:
        if self._returned:
            self.reclaim()
        # Eight sizes to each doubling: an eighth at most is wasted, and near sizes share buffers.
        step = 1 << size.bit_length() - 4 if size > 8 * _SMALLEST else _SMALLEST
        rounded = size + -size % step or _SMALLEST
        if rounded > self._largest or self.limit is not None:
            rounded = self._fit(size, rounded)
        if idle := self._idle.pop(rounded, None):
            buffer = idle.pop()
            self._cached -= rounded
            if idle:
                self._idle[rounded] = idle
        else:
            buffer = self._create(rounded, functools.partial(self._new_buffer, rounded))
        allocation = Allocation()
        allocation.buffer, allocation.size = buffer, size
        self._lent[weakref.ref(allocation, self._note_return)] = buffer
        self._in_use += rounded
        if self._in_use > self.watched:
            self.watched = self._in_use
            self._peak = max(self._peak, self._in_use)
        return allocation

    def lend_image(self, size: int, create: Callable[[], Image]) -> ImageLoan:
        """A new texture, which counts as so many bytes."""
        self.reclaim()
        self._check_limit(size, size)
        loan = ImageLoan()
        loan.image, loan.copies = self._create(size, create), []
        self._images[weakref.ref(loan, self._dropped.append)] = loan.image, size
        self._in_use += size
        self.watched, self._peak = max(self.watched, self._in_use), max(self._peak, self._in_use)
        return loan

    def _fit(self, size: int, rounded: int) -> int:
        """The size of buffer to use where a limit may be near."""
        if size > self._largest:
            raise LimitError(
                f"{size:,} bytes do not fit in one buffer: max_buffer_size is {self._largest:,}"
            )
        if self.limit is not None:
            rounded = round_up(size, _SMALLEST) or _SMALLEST  # The user counts on every byte.
            self._check_limit(size, rounded)
        return min(rounded, self._largest)

    def _check_limit(self, size: int, rounded: int) -> None:
        if self.limit is not None and self._in_use + rounded > self.limit:
            self._collect()
            if self._in_use + rounded > self.limit:
                raise self._exhausted(size, f"memory_limit is {format_size(self.limit)}")

    def _create(self, size: int, create: Callable[[], T]) -> T:
        if self.limit is not None and self._in_use + self._cached + size > self.limit:
            self.shrink(self.limit - self._in_use - size)
            self._drain()
        try:
            return create()
        except OutOfMemoryError:
            self._collect()
            for pool in list(_pools):
                if pool._queue is self._queue:
                    pool.shrink(0)
            self._queue.staging.trim()
            self._drain()
        try:
            return create()
        except OutOfMemoryError as error:
            raise self._exhausted(size, str(error)) from None

    def _new_buffer(self, size: int) -> Buffer:
        _pools.add(self)
        buffer = Buffer(self._queue.context, size)
        if not has_memory(self._queue, buffer):
            raise OutOfMemoryError("the driver has no more memory")
        return buffer

    def _collect(self) -> None:
        gc.collect()
        self.reclaim()

    def _drain(self) -> None:
        """The driver gets a buffer back only when the commands that use it have run."""
        self._queue.wait(self._queue.flush())
        self._queue.context.collect()
        self._queue.advance()

    def _exhausted(self, size: int, reason: str) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"cannot allocate {format_size(size)} with {format_size(self._in_use)} in use: "
            f"{reason}; free some arrays, or work in smaller parts"
        )

    def reclaim(self) -> None:
        """Take back the buffers whose loans have ended."""
        if self._dropped:
            self._release_images()
        returned, idle = self._returned, self._idle
        while returned:
            buffer = self._lent.pop(returned.popleft())
            size = buffer.size
            self._in_use -= size
            self._cached += size
            if size in idle:
                idle[size].append(buffer)
            else:
                idle[size] = [buffer]
        if self.keep is not None:
            if self._cached > self.keep[1]:
                self.shrink(self.keep[0])
        elif self._cached > self._usual_cache and self._cached > 2 * self._peak:
            self.shrink(max(self._usual_cache, 2 * self._peak))

    def _release_images(self) -> None:
        """Queued commands may still name them, so they go with the last of those."""
        while self._dropped:
            self._in_use -= self._images.pop(self._dropped.popleft())[1]
        self._on_release()

    def shrink(self, target: int) -> None:
        """Give idle buffers back to the driver until at most `target` bytes are kept."""
        if self._returned or self._dropped:
            self.reclaim()
        if self._cached <= target:
            return
        while self._cached > target and self._idle:
            size, idle = next(iter(self._idle.items()))
            del idle[0]
            self._cached -= size
            if not idle:
                del self._idle[size]
        self._on_release()
        self._queue.context.collect()

    def close(self) -> None:
        """Give back all memory, that of arrays which are still about included."""
        self.reclaim()
        for buffer in self._lent.values():
            buffer.release()
        for image, _ in self._images.values():
            image.release()
        self._on_release()

    def restart_watch(self) -> int:
        self.reclaim()
        self.watched = self._in_use
        return self.watched

    def usage(self) -> MemoryUsage:
        self.reclaim()
        return MemoryUsage(self._in_use, self._cached, self._peak)


#: When the driver runs out, every device on the adapter gives up its cache.
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
