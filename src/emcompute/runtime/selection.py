"""Lists adapters and chooses one."""

import functools
import operator
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _platform
from ..core.geometry import whole_number
from ..errors import ArgumentError, EMComputeError, NoDeviceError
from ..webgpu.adapters import Adapter, allows_nonconformant
from ..webgpu.discovery import IMPLEMENTATIONS, find, library_named
from ..webgpu.library import AdapterInfo
from .registry import queue_for

BACKENDS = ("vulkan", "metal", "dx12", "opengl")

_RANKS = {
    "high": ("discrete", "integrated", "other", "software"),
    "low": ("integrated", "discrete", "other", "software"),
}

_warned = False


class _AdapterSearch(NamedTuple):
    """Where adapters are looked for."""

    backends: tuple[str, ...]
    implementation: str


def adapters(backend: str | None = None, *, implementation: str | None = None) -> list[AdapterInfo]:
    """The adapters of one back end, or of all with OpenGL last. The order is stable.

    `implementation` is "wgpu" or "dawn"; by default EMCOMPUTE_IMPLEMENTATION, or else "wgpu".
    """
    return listed(backends_named(backend), implementation)


def listed(backends: tuple[str, ...], implementation: str | None = None) -> list[AdapterInfo]:
    scope = _scope(backends, implementation)
    return [adapter.info for family in _families(scope) for adapter in family]


def _scope(backends: tuple[str, ...], implementation: object) -> _AdapterSearch:
    """The caller's back end beats the variable, and only wgpu has OpenGL."""
    origin = "implementation"
    if implementation is None:
        origin = "EMCOMPUTE_IMPLEMENTATION"
        implementation = backends != ("opengl",) and os.environ.get(origin, "").strip()
        implementation = implementation or "wgpu"
    if not isinstance(implementation, str) or implementation.lower() not in IMPLEMENTATIONS:
        known = " or ".join(IMPLEMENTATIONS)
        raise ArgumentError(f"{origin} is {implementation!r}; use {known}")
    return _AdapterSearch(backends, implementation.lower())


def backends_named(backend: object, origin: str = "backend") -> tuple[str, ...]:
    """The back ends that a `backend` argument allows."""
    if backend is None:
        return BACKENDS
    if not isinstance(backend, str) or backend.lower() not in BACKENDS:
        raise ArgumentError(
            f"{origin} is {backend!r}; use one of {', '.join(BACKENDS)}{_hint(backend)}"
        )
    return (backend.lower(),)


def _hint(given: object) -> str:
    is_library = isinstance(given, str) and given.lower() in IMPLEMENTATIONS
    return f"; did you mean implementation={given!r}?" if is_library else ""


def _families(scope: _AdapterSearch) -> Iterator[list[Adapter]]:
    """Adapters in two lots, so that OpenGL is loaded only if the search gets that far."""
    backends, implementation = scope
    if backends != ("opengl",):
        yield [
            adapter
            for adapter in find(implementation, "primary")
            if adapter.info.backend in backends
        ]
    if "opengl" in backends:
        yield find(implementation, "opengl")


def choose(
    wanted: Any,
    backends: tuple[str, ...],
    power: str,
    implementation: str | None = None,
    warn: bool = True,
) -> Adapter:
    """The adapter for an AdapterInfo, an index or a part of a name; else the best that opens."""
    if not isinstance(power, str) or power not in _RANKS:
        raise ArgumentError(f"power is {power!r}; use 'high' or 'low'")
    if isinstance(wanted, AdapterInfo) and implementation is None:
        implementation = wanted.implementation
    if wanted is not None:
        return _named(wanted, _scope(backends, implementation), power, "adapter")
    allowed = backends
    if setting := os.environ.get("EMCOMPUTE_BACKEND", "").strip():
        (steered,) = backends_named(setting, "EMCOMPUTE_BACKEND")
        backends = (steered,) if steered in backends else backends
    scope = _scope(backends, implementation)
    if setting := os.environ.get("EMCOMPUTE_ADAPTER", "").strip():
        try:
            choice = int(setting) if setting.isdecimal() else setting
            return _named(choice, scope, power, "EMCOMPUTE_ADAPTER")
        except NoDeviceError:
            if allowed == BACKENDS:  # Otherwise the caller's back end beats the variable.
                raise
    failures = []
    for adapter in _candidates(scope, power):
        try:
            queue_for(adapter)
        except EMComputeError as error:
            failures.append(str(error))
            continue
        if warn and adapter.info.device_type == "software":
            _warn_once(adapter, failures)
        return adapter
    raise NoDeviceError("; ".join(failures)) if failures else _nothing_found(scope)


def _candidates(scope: _AdapterSearch, power: str) -> Iterator[Adapter]:
    """Best first. Any GPU comes before software, even one that has only OpenGL."""
    software: list[Adapter] = []
    for family in _families(scope):
        ranked = sorted(family, key=functools.partial(_rank, power))
        software += [adapter for adapter in ranked if adapter.info.device_type == "software"]
        yield from (adapter for adapter in ranked if adapter not in software)
        if not _platform.may_have_gpu():
            yield from software
            software = []
    yield from software


def _rank(power: str, adapter: Adapter) -> tuple[int, int]:
    """On DX12, wgpu has only the old compiler FXC: it is slow, and lacks f16, i64 and subgroups."""
    return _RANKS[power].index(adapter.info.device_type), BACKENDS.index(adapter.info.backend)


def _named(wanted: Any, scope: _AdapterSearch, power: str, origin: str) -> Adapter:
    if isinstance(wanted, AdapterInfo):
        if wanted.backend not in scope.backends:
            raise ArgumentError(f"{wanted.name} is on {wanted.backend}, not {scope.backends[0]}")
        if wanted.implementation != scope.implementation:
            raise ArgumentError(
                f"{wanted.name} was listed by {wanted.implementation}, not {scope.implementation}"
            )
        scope = scope._replace(backends=(wanted.backend,))
    elif not isinstance(wanted, str):
        if isinstance(wanted, bool) or whole_number(wanted) is None:
            raise ArgumentError(
                f"adapter is {wanted!r}; give an AdapterInfo, an index or a part of a name"
            )
        wanted = operator.index(wanted)
    seen: list[Adapter] = []
    for family in _families(scope):
        seen += family
        if isinstance(wanted, int):
            matches = seen[wanted : wanted + 1] if wanted >= 0 else []
        elif isinstance(wanted, str):
            matches = [a for a in family if wanted.casefold() in a.info.name.casefold()]
        else:
            matches = [a for a in family if a.info == wanted]
        if matches:
            return min(matches, key=functools.partial(_rank, power))
    if not seen:
        raise _nothing_found(scope)
    known = ", ".join(f"{i}: {a.info.name} ({a.info.backend})" for i, a in enumerate(seen))
    raise NoDeviceError(
        f"{origin} {wanted!r} matches none of the adapters, which are {known}{_hint(wanted)}"
    )


def _nothing_found(scope: _AdapterSearch) -> NoDeviceError:
    backends, advice = scope.backends, library_named(scope.implementation).advice
    if not advice and "vulkan" in backends:
        advice = _platform.driver_advice()
        if not allows_nonconformant():
            advice += (
                ". A driver that is not conformant, as on WSL2, Mali or Haswell, is used only with "
                "EMCOMPUTE_ALLOW_NONCONFORMANT=1"
            )
    elif not advice:
        advice = "install a driver for it, or leave the back end to be chosen"
    which = "GPU" if backends == BACKENDS else " or ".join(backends)
    return NoDeviceError(f"no {which} adapter was found; {advice}")


def _warn_once(adapter: Adapter, failures: list[str]) -> None:
    global _warned
    silent = is_silent()
    if not (_warned or silent):
        import logging

        _warned = True
        logging.getLogger("emcompute").warning(
            "EMCompute: running on %s, a slow software adapter; `emcompute info` lists the "
            "others, and EMCOMPUTE_ADAPTER chooses one%s",
            adapter.info.name,
            "".join([f" ({failure})" for failure in failures]),
        )


def is_silent() -> bool:
    return os.environ.get("EMCOMPUTE_LOG", "").lower() == "off"
