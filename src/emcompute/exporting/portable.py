"""Makes a device plan, for a while, for any GPU and not for its own."""

import contextlib
import copy
import dataclasses
import functools
import threading
import weakref
from collections.abc import Collection, Iterator
from typing import Any

from ..core.caches import Cache
from ..errors import ArgumentError, UnsupportedError
from ..runtime.engine import Engine, target_of
from ..runtime.limits import lowered
from ..webgpu.adapters import Adapter

#: Those that browsers have too.
_STANDARD = {"shader-f16", "subgroups", "float32-filterable", "bgra8unorm-storage"}
_CACHES = "builtins", "rules", "plans"

_one_at_a_time = threading.Lock()


@functools.cache
def _portable(adapter: Adapter, features: frozenset[str], language: str) -> Adapter:
    """The adapter with the least that it must offer. A native device can be opened on it too."""
    found = copy.copy(adapter)
    found.exports_to, found.matrix_shapes = language, ()
    found.info = dataclasses.replace(adapter.info, name="a portable device")
    found.features = {name: adapter.features[name] for name in sorted(features)}
    found.set_limits(lowered(adapter, "webgpu"))
    return found


def portable_adapter(engine: Engine, features: Collection[str], language: str) -> Adapter:
    adapter = engine.adapter
    if adapter.library.is_standard or adapter.info.backend == "opengl":
        raise UnsupportedError(
            "export checks its kernels with the compiler that will run them; use a Device of "
            "wgpu's on Vulkan, Metal or DirectX 12"
        )
    known = _STANDARD if language == "js" else adapter.library.features.keys()
    if isinstance(features, str) or not all(isinstance(x, str) and x in known for x in features):
        raise ArgumentError(f"export: features is {features!r}; list any of {sorted(known)}")
    if missing := set(features) - adapter.features.keys():
        raise UnsupportedError(f"export: {adapter.info.name} lacks {min(missing)}")
    return _portable(adapter, frozenset(features), language)


@contextlib.contextmanager
def planning_for(engine: Engine, adapter: Adapter) -> Iterator[None]:
    """The function's arrays and kernels belong to this engine, so the engine itself has to change.
    What other threads plan meanwhile is portable too, which is valid on any device."""
    if not _one_at_a_time.acquire(blocking=False):
        raise ArgumentError("export: another export is being made")
    own: dict[str, Any] = {
        "adapter": adapter,
        "info": adapter.info,
        "limits": adapter.limits,
        "target": target_of(adapter, adapter.limits),
        "python_kernels": weakref.WeakKeyDictionary(),
        "generalizer": None,
        **{name: Cache(getattr(engine, name).size) for name in _CACHES},
    }
    before = {name: getattr(engine, name) for name in own}
    try:
        engine.catch_up()
        vars(engine).update(own)
        yield
    finally:
        vars(engine).update(before)
        _one_at_a_time.release()
