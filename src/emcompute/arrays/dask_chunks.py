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

#: Options that mean nothing to an array in C order.
_IGNORED = ("order", "subok")


def is_dask(frame: FrameType | None) -> bool:
    """Whether it is Dask's own code, which composes functions with toolz."""
    while frame is not None and frame.f_globals.get("__name__", "").startswith("toolz."):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("dask.")


def on_device(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Our function's result, or NotImplemented if we have none that takes these arguments."""
    own = _counterpart(function)
    options = {k: v for k, v in options.items() if v is not None and k not in _IGNORED}
    try:
        inspect.signature(own).bind(*args, **options)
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
    return found if package == "numpy" else None
