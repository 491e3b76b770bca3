"""Where public names live, and what to use for NumPy's names that are not among them."""

import sys
from typing import Any

_INSTEAD = {name: f"nn.{name}" for name in ("gelu", "relu", "sigmoid", "softmax")}
_INSTEAD |= {"load": "load", "save": "save", "savez": "save"}
_INSTEAD |= {"synchronize": "default_device().synchronize"}


def publish(namespace: dict[str, Any], module: str) -> None:
    """Pickles, tracebacks and help() then name `module`, and not the file that has the code, so
    files can move without breaking a stored pickle."""
    for name in namespace["__all__"]:
        item = namespace[name]
        is_ours = str(getattr(item, "__module__", "")).startswith("emcompute")  # Not NumPy's.
        if is_ours and callable(item):
            item.__module__ = module


def missing(name: str, module: str = "emcompute") -> AttributeError:
    """The error for a name that a module lacks."""
    message = f"module {module!r} has no attribute {name!r}"
    if name in _INSTEAD:
        message += f"; use emcompute.{_INSTEAD[name]}"
    elif not name.startswith("_") and hasattr(sys.modules.get("numpy"), name):
        message += f"; numpy.{name} is for host arrays, such as an Array's .numpy()"
    return AttributeError(message)
