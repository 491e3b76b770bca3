"""Keeps the chunks of a Dask array on their device.

Dask works on chunks through NumPy's functions, most of which take an Array to the host. So those
that Dask itself calls get ours of the same name. Nothing here imports it.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

#: In these, `order` is that of the result's memory, and changes no value.
_ANY_ORDER = ("copy", "einsum", "empty_like", "full_like", "ones_like", "zeros_like")


def is_dask(frame: FrameType | None) -> bool:
    """Whether it is Dask's own code, which composes functions with toolz."""
    while frame is not None and frame.f_globals.get("__name__", "").startswith("toolz."):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("dask.")


def on_device(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Our function's result, or NotImplemented if we have none that takes these arguments."""
    if (own := _counterpart(function)) is None:
        return NotImplemented
    signature = inspect.signature(own)

    def is_idle(name: str, value: Any) -> bool:
        if name == "order":
            return function.__name__ in _ANY_ORDER or value in (None, "C")
        return name == "subok" or (value is None and name not in signature.parameters)

    options = {name: value for name, value in options.items() if not is_idle(name, value)}
    try:
        signature.bind(*args, **options)
    except TypeError:
        return NotImplemented
    result = own(*args, **options)
    # Dask adds its chunks' offsets to positions.
    return result.astype("int64") if function.__name__ in ("argmax", "argmin") else result


@functools.cache
def _counterpart(function: Callable[..., Any]) -> Any:
    found: Any = sys.modules["emcompute"]
    if register := getattr(sys.modules.get("dask.array"), "register_chunk_type", None):
        register(found.Array)  # Or its operators would leave the whole Dask array to ours.
    package, *path = function.__module__.split(".")
    for name in (*path, function.__name__):
        found = getattr(found, name, None)
    return found if package == "numpy" and inspect.isfunction(found) else None
