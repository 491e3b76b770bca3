"""Streams host data that is larger than the device through a function."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .arrays.array import Array
from .arrays.conversion import HostArray, host_array
from .arrays.functions.creation import asarray
from .core.sizes import format_size, parse_size
from .errors import ArgumentError, OutOfMemoryError, UnsupportedError
from .resident import host
from .runtime.device import Device, device_of, engine_of
from .runtime.engine import Engine

_DEFAULT_MEMORY = 256 << 20


def map_batches(
    fn: Callable[..., Any],
    *host_arrays: Any,
    memory: int | str | None = None,
    progress: bool = False,
    out: Any = None,
    device: Device | None = None,
) -> Any:
    """Apply `fn` to batches of rows, and gather its results in NumPy arrays or in `out`.

    `fn` takes an Array for each host array, and returns an Array with as many rows, or a tuple of
    them. It sees some of the rows at a time, so a row's result must not depend on other rows.
    `memory` is the device memory to use; batches are sized from what `fn` is seen to need.
    Memory-mapped arrays, as input and as `out`, are touched one batch at a time.
    """
    engine = engine_of(device)
    if not callable(fn):
        raise ArgumentError(f"map_batches: fn is {fn!r}; give a function")
    sources = [
        a if hasattr(a, "shape") and hasattr(a, "dtype") else host_array(a) for a in host_arrays
    ]
    if not sources or any(isinstance(a, Array) or not a.shape for a in sources):
        raise ArgumentError("map_batches: give one or more host arrays with at least one axis")
    if len({a.shape[0] for a in sources}) > 1:
        shapes = ", ".join(str(a.shape) for a in sources)
        raise ArgumentError(f"map_batches: shapes {shapes} differ in their number of rows")
    rows = sources[0].shape[0]
    sizer = _Sizer(engine, _budget(engine, memory), sources)
    _check_overlap(sources, out)
    results = _Results(rows, out)
    reading: deque[Callable[[], None]] = deque()
    start = 0
    with _progress_bar(progress, rows) as advance:
        while start < rows or not results.targets:
            stop = min(rows, start + sizer.rows)
            with sizer.watch(stop - start):
                batch = [asarray(a[start:stop], device=device_of(engine)) for a in sources]
                reading.append(results.fetch(fn(*batch), start, stop, advance))
                del batch
            # The previous batch's results are copied out while the GPU works on this one.
            if len(reading) > 1:
                reading.popleft()()
            start = stop
        reading.popleft()()
    return tuple(results.targets) if results.is_tuple else results.targets[0]


def _check_overlap(sources: list[Any], out: Any) -> None:
    """A batch's results may replace its own rows, but not those of a batch still to be read."""
    for target in out if isinstance(out, tuple | list) else [out]:
        for source in sources:
            if not (isinstance(target, np.ndarray) and isinstance(source, np.ndarray)):
                continue
            starts_alike = target.ctypes.data == source.ctypes.data
            is_in_step = starts_alike and target.strides[:1] == source.strides[:1]
            # In step, each row lies beside the later ones as the first does.
            if np.shares_memory(*((target[:1], source[1:]) if is_in_step else (target, source))):
                raise ArgumentError("map_batches: out overlaps an input, other than row for row")


def _budget(engine: Engine, memory: int | str | None) -> int:
    if memory is not None:
        return parse_size(memory, "map_batches: memory")
    if (limit := engine.pool.limit) is None:
        return _DEFAULT_MEMORY
    return min(_DEFAULT_MEMORY, limit - device_of(engine).memory().in_use)


class _Sizer:
    """Chooses how many rows go in a batch. It starts small, and learns from each batch."""

    def __init__(self, engine: Engine, budget: int, sources: list[Any]) -> None:
        self._engine = engine
        row_bytes = sum(np.dtype(a.dtype).itemsize * int(np.prod(a.shape[1:])) for a in sources)
        if row_bytes > budget:
            raise OutOfMemoryError(
                f"map_batches: one row takes {format_size(row_bytes)}, "
                f"and memory is {format_size(budget)}"
            )
        self._room = min(budget, engine.limits["max_buffer_size"])
        self.rows = max(1, min(64, self._room // (256 * row_bytes or 1)))

    @contextlib.contextmanager
    def watch(self, rows: int) -> Iterator[None]:
        with self._engine.lock:
            before = self._engine.pool.restart_watch()
        yield
        # Two batches can be alive at once, and a buffer's size is rounded up by as much as an
        # eighth, so a batch gets a little under half of the room.
        fitting = int(0.44 * self._room * rows / max(self._engine.pool.watched - before, 1))
        if rows == self.rows and not rows <= fitting < 1.5 * rows:
            self.rows = max(1, min(fitting, 16 * rows))


class _Results:
    def __init__(self, rows: int, out: Any) -> None:
        self._rows = rows
        self._out = out
        self.targets: list[HostArray] = []
        self.is_tuple = False

    def fetch(
        self, returned: Any, start: int, stop: int, advance: Callable[[int], object]
    ) -> Callable[[], None]:
        """Queue the download of a batch's results. Returns the function that completes it."""
        self.is_tuple = isinstance(returned, tuple | list)
        arrays = list(returned) if self.is_tuple else [returned]
        have_rows = [isinstance(a, Array) and a.shape[:1] == (stop - start,) for a in arrays]
        if not arrays or not all(have_rows):
            found = [a.shape if isinstance(a, Array) else type(a).__name__ for a in arrays]
            raise ArgumentError(
                f"map_batches: fn must return Arrays with the batch's {stop - start} rows, "
                f"but gave {', '.join(map(str, found))}"
            )
        wanted = [((self._rows, *a.shape[1:]), a.dtype) for a in arrays]
        if not self.targets and self._out is None:
            self.targets = [np.empty(*form) for form in wanted]
        elif not self.targets:
            self.targets = list(self._out) if isinstance(self._out, tuple | list) else [self._out]
        if not all(isinstance(t, np.ndarray) and t.flags.writeable for t in self.targets):
            raise ArgumentError("map_batches: out must be writable NumPy arrays")
        if (forms := [(t.shape, t.dtype) for t in self.targets]) != wanted:
            raise ArgumentError(f"map_batches: the results are {wanted}, but are to go in {forms}")
        parts = [target[start:stop] for target in self.targets]
        flats = [p if p.flags.c_contiguous else np.empty(p.shape, p.dtype) for p in parts]
        events = [
            host.read_later(a._view, host.bytes_of(f))[0]
            for a, f in zip(arrays, flats, strict=True)
        ]

        def complete() -> None:
            for event, part, flat in zip(events, parts, flats, strict=True):
                event.wait()
                if flat is not part:
                    part[...] = flat
            advance(stop - start)

        return complete


@contextlib.contextmanager
def _progress_bar(wanted: bool, rows: int) -> Iterator[Callable[[int], object]]:
    if not wanted:
        yield lambda _: None
        return
    try:
        from tqdm.auto import tqdm  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise UnsupportedError("map_batches: progress=True needs tqdm; pip install tqdm") from None
    with tqdm(total=rows, unit="row") as bar:
        yield bar.update
