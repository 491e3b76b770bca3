"""The public Device, and the default one."""

import weakref
from collections.abc import Mapping
from types import MappingProxyType
from typing import Self

from ..core.sizes import parse_size
from ..errors import ArgumentError
from ..memory.pool import MemoryUsage
from ..webgpu.library import AdapterInfo, MatrixShape
from ..webgpu.threads import refuse_after_fork
from . import selection
from .capture import current
from .engine import Engine
from .limits import lowered


class Device:
    """A GPU with its own limits and memory.

    `adapter` is an AdapterInfo, an index into `adapters(backend)` or a part of a name; by default
    the best for `power` ("high" or "low"). `limits` is a dict of limits to lower, or "webgpu" for
    those that every device has. `memory_limit` is in bytes, or text such as "512MiB".
    `implementation` is the WebGPU library: "wgpu" by default, or "dawn", which has tensor cores.
    """

    def __init__(
        self,
        adapter: AdapterInfo | int | str | None = None,
        *,
        backend: str | None = None,
        power: str = "high",
        limits: Mapping[str, int] | str | None = None,
        memory_limit: int | str | None = None,
        implementation: str | None = None,
    ) -> None:
        budget = None if memory_limit is None else parse_size(memory_limit, "memory_limit")
        chosen = selection.choose(adapter, selection.backends_named(backend), power, implementation)
        self._engine = Engine(chosen, lowered(chosen, limits), budget)
        self._engine.device = weakref.ref(self)

    @property
    def info(self) -> AdapterInfo:
        return self._engine.info

    @property
    def features(self) -> frozenset[str]:
        """Names such as "shader-f16" and "subgroups"."""
        return frozenset(self._engine.adapter.features)

    @property
    def limits(self) -> Mapping[str, int]:
        """WebGPU's limits, by their snake_case names."""
        return MappingProxyType(self._engine.limits)

    @property
    def matrix_shapes(self) -> tuple[MatrixShape, ...]:
        """Its subgroup matrices' products: `.m`, `.n`, `.k`, `.component` and `.result`."""
        return self._engine.adapter.matrix_shapes

    def memory(self) -> MemoryUsage:
        """Bytes of device memory: `.in_use`, `.cached` and `.peak`."""
        self._engine.check()
        self._engine.catch_up()
        with self._engine.lock:
            return self._engine.pool.usage()

    def flush(self) -> None:
        """Submit the queued work, without waiting for it."""
        self._engine.flush()

    def synchronize(self) -> None:
        """Wait for all queued work."""
        self._engine.synchronize()

    def trim(self) -> None:
        """Wait for all queued work, and give cached memory back to the driver."""
        self._engine.trim()

    def close(self) -> None:
        """Finish the queued work and free the memory. Any later use raises DeviceLostError."""
        engine = self._engine
        try:
            if current.timer is not None and engine.usable:
                engine.catch_up()
                current.timer.collect(engine)
        finally:
            engine.close()

    def __enter__(self) -> Self:
        self._engine.check()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self._engine.usable else ", closed"
        info = self.info
        library = "" if info.implementation == "wgpu" else f", {info.implementation}"
        return f"<Device {info.name} ({info.backend}{library}{state})>"


_default: Device | None = None


def default_device() -> Device:
    """The device that is used when none is given. A lost or closed one is replaced."""
    global _default
    found = _default
    while found is None or not found._engine.usable:
        refuse_after_fork()
        opened = Device()
        # Without a lock, which a signal handler could wait for in vain. The first one here wins.
        found = _default = opened if _default is found else _default
    return found


def engine_of(device: Device | None) -> Engine:
    """The engine for a `device=` argument."""
    if device is None:
        engine = None if _default is None else _default._engine
        if engine is None or engine.closed or engine.context.lost is not None:
            return default_device()._engine
        return engine
    if not isinstance(device, Device):
        raise ArgumentError(f"device is {device!r}; give a Device, or None for the default")
    engine = device._engine
    if engine.closed or engine.context.lost is not None:
        engine.check()
    return engine


def device_of(engine: Engine) -> Device:
    """The Device of an engine. If the user has dropped it, an equal one takes its place."""
    device: Device | None = engine.device()
    if device is None:
        device = Device.__new__(Device)
        device._engine = engine
        engine.device = weakref.ref(device)
    return device
