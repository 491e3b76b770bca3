"""Copies between host memory and device buffers, through kept staging.

A large copy goes in chunks: worker threads fill or empty some stages while the GPU works on the
others, since one thread's memcpy is far slower than the bus. Each chunk costs a submit, so a
copy the size of a video frame is one chunk, which the threads share.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.geometry import ceildiv, round_up
from ...memory.staging import CHUNK, DEPTH, PAGE, put
from ...webgpu.buffers import Buffer, HostBuffer, Stage
from ...webgpu.commands import Command, CopyBytes
from ..program import Program
from .queue import LARGEST_WRITE, Batch, Queue
from .small_reads import TINY_READ_BYTES, tiny_read
from .workers import SMALLEST_SHARE, THREADS, HostCopy

_UNWRITTEN = b"\xa7" * TINY_READ_BYTES


class Piece(NamedTuple):
    """Host memory and its place in a buffer. An upload's offset is a multiple of 4."""

    buffer: Buffer
    offset: int
    host: memoryview


def upload(queue: Queue, pieces: Sequence[Piece]) -> None:
    """Queue the copies; the host memory is free again on return. Hold the queue's lock.

    The rest of each piece's last word becomes zero.
    """
    large = []
    for piece in pieces:
        if len(piece.host) > LARGEST_WRITE:
            large.append(piece)
        elif piece.host:
            queue.write(*piece)
    if large:
        with _HostCopies(large) as copies:
            _upload_chunks(queue, large, copies)


def _upload_chunks(queue: Queue, pieces: Sequence[Piece], copies: _HostCopies) -> None:
    sent: deque[Batch] = deque()

    def send_oldest() -> None:
        stage, (buffer, offset, host) = copies.finish_oldest()
        queue.pending.append(CopyBytes(stage, 0, buffer, offset, round_up(len(host), 4)))
        sent.append(queue.flush())

    for chunk in _chunks(pieces):
        while copies.oldest_done() or len(copies) > THREADS:
            send_oldest()
        while len(copies) + len(sent) >= DEPTH:
            queue.wait(sent.popleft())
        stage = queue.staging.take(CHUNK, upload=True)
        memory, whole = stage.memory(), len(chunk.host) & ~3
        put(memory, whole, chunk.host[whole:])
        copies.start(memory, chunk.host, stage, chunk)
    while copies:
        send_oldest()


class Readback:
    """Small downloads that have their place in the queue. Hold the queue's lock to make one."""

    def __init__(
        self, queue: Queue, pieces: Sequence[Piece], kernel: Program | None = None
    ) -> None:
        self._queue = queue
        stage = queue.staging.take_for_reading(_room(pieces))
        self._stages = [stage]
        self._parts: list[tuple[memoryview, int]] = []
        #: The bytes of a HostBuffer that a very small read is to replace.
        self._awaited: memoryview | None = None
        commands: list[Command] = []
        used = 0
        for buffer, offset, host in pieces:
            size = (offset % 4 + len(host) + 3) & -4
            commands.append(CopyBytes(buffer, offset - offset % 4, stage, used, size))
            self._parts.append((host, used + offset % 4))
            used += (size + 15) & -16
        if isinstance(stage, HostBuffer) and used == TINY_READ_BYTES:
            self._awaited = stage.memory()[:size]
            self._awaited[:] = _UNWRITTEN[:size]
            if kernel is not None:
                commands = [tiny_read(kernel, queue.constants, buffer, offset & -4, size, stage)]
        queue.pending += commands

    @property
    def shows_arrival(self) -> bool:
        return self._awaited is not None

    def has_arrived(self) -> bool:
        """Whether the values are seen to be there, which is sooner than the driver says so. Values
        with the byte that they replace never are."""
        return self._awaited is not None and _UNWRITTEN[0] not in bytes(self._awaited)

    @staticmethod
    def takes(pieces: Sequence[Piece]) -> bool:
        return _room(pieces) <= PAGE

    def deliver(self) -> None:
        """Fill the host memory, after the batch is done. It can be repeated if interrupted."""
        with self._queue.lock:
            for stage in self._stages:
                memory = stage.memory()
                for host, start in self._parts:
                    host[:] = memory[start : start + len(host)]
                self._stages = []
                self._queue.staging.give(stage)


def _room(pieces: Sequence[Piece]) -> int:
    room = 0
    for piece in pieces:
        room += len(piece.host) + 32
    return room


class LargeReadback:
    """Like Readback, for one piece of a few chunks."""

    def __init__(self, queue: Queue, piece: Piece) -> None:
        self._queue = queue
        self._parts = [(_ask(queue, chunk), chunk) for chunk in _chunks([piece])]

    @staticmethod
    def takes(piece: Piece) -> bool:
        return len(piece.host) <= THREADS * CHUNK

    def deliver(self) -> None:
        with self._queue.lock:
            with _HostCopies([chunk for _, chunk in self._parts]) as copies:
                for stage, chunk in self._parts:
                    _empty(copies, stage, chunk)
            parts, self._parts = self._parts, []
            for stage, _ in parts:
                self._queue.staging.give(stage)


def _ask(queue: Queue, chunk: Piece) -> Stage:
    stage, skip = queue.staging.take(CHUNK, upload=False), chunk.offset % 4
    size = round_up(skip + len(chunk.host), 4)
    queue.pending.append(CopyBytes(chunk.buffer, chunk.offset - skip, stage, 0, size))
    return stage


def _empty(copies: _HostCopies, stage: Stage, chunk: Piece) -> None:
    start = chunk.offset % 4
    copies.start(chunk.host, stage.memory()[start : start + len(chunk.host)], stage, chunk)


def download(queue: Queue, pieces: Sequence[Piece]) -> None:
    """Fill host memory of any size from the buffers. Hold the queue's lock."""
    with _HostCopies(pieces) as copies:
        _download_chunks(queue, pieces, copies)


def _download_chunks(queue: Queue, pieces: Sequence[Piece], copies: _HostCopies) -> None:
    asked: deque[tuple[Batch, Stage, Piece]] = deque()

    def empty_oldest() -> None:
        batch, stage, chunk = asked.popleft()
        queue.wait(batch)
        _empty(copies, stage, chunk)

    for chunk in _chunks(pieces):
        while asked and (asked[0][0].done or len(asked) + len(copies) >= DEPTH):
            empty_oldest()
        while copies.oldest_done() or len(copies) >= DEPTH:
            queue.staging.give(copies.finish_oldest()[0])
        stage = _ask(queue, chunk)
        asked.append((queue.flush(), stage, chunk))
    while asked:
        empty_oldest()
    while copies:
        queue.staging.give(copies.finish_oldest()[0])


def _chunks(pieces: Sequence[Piece]) -> Iterator[Piece]:
    for buffer, offset, host in pieces:
        step = CHUNK - (4096 if offset % 4 else 0)
        for start in range(0, len(host), step):
            yield Piece(buffer, offset + start, host[start : start + step])


class _HostCopies:
    """Host copies under way, oldest first. None outlasts the `with` block, even on Ctrl-C."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._total = sum(len(piece.host) for piece in pieces)
        self._running: deque[tuple[HostCopy, Stage, Piece]] = deque()

    def __enter__(self) -> _HostCopies:
        return self

    def __exit__(self, *_: object) -> None:
        while self._running:
            self.finish_oldest()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, target: memoryview, source: memoryview, stage: Stage, chunk: Piece) -> None:
        shares = (
            min(ceildiv(THREADS * len(source), self._total), len(source) // SMALLEST_SHARE) or 1
        )
        copy = HostCopy(target, source, stage, round_up(ceildiv(len(source), shares), 4096))
        self._running.append((copy, stage, chunk))
        copy.start()

    def oldest_done(self) -> bool:
        return bool(self._running) and self._running[0][0].done

    def finish_oldest(self) -> tuple[Stage, Piece]:
        copy, stage, chunk = self._running[0]
        copy.finish()
        del self._running[0]
        return stage, chunk
