"""Where public names live, and what to use for NumPy's names that are not among them."""

import sys
from typing import Any

_INSTEAD = {name: f"nn.{name}" for name in ("gelu", "relu", "sigmoid", "softmax")}


class _PublicModule(str):
    """A class's `__module__`. It reads as the public module, but as a key of `sys.modules` it finds
    the one with the code, which is how `inspect.getsource` looks for a class."""

    _real: str

    def __new__(cls, public: str, real: str) -> "_PublicModule":
        name = super().__new__(cls, public)
        name._real = real
        return name

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self._real)

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def publish(namespace: dict[str, Any], module: str) -> None:
    """Pickles, tracebacks and help() then name `module`, and not the file that has the code, so
    files can move without breaking a stored pickle."""
    for name in namespace["__all__"]:
        item = namespace[name]
        if not str(getattr(item, "__module__", "")).startswith("emcompute"):
            continue  # NumPy's own, such as the dtypes.
        if isinstance(item, type) and not isinstance(item.__module__, _PublicModule):
            line = vars(item).get("__firstlineno__")  # Python 3.13 drops it with the module.
            item.__module__ = _PublicModule(module, item.__module__)
            if line is not None:
                item.__firstlineno__ = line  # type: ignore[attr-defined]
        elif callable(item) and not isinstance(item, type):
            item.__module__ = module


def missing(name: str, module: str = "emcompute") -> AttributeError:
    """The error for a name that a module lacks."""
    message = f"module {module!r} has no attribute {name!r}"
    if name in _INSTEAD:
        message += f"; use emcompute.{_INSTEAD[name]}"
    elif not name.startswith("_") and hasattr(sys.modules.get("numpy"), name):
        message += f"; numpy.{name} is for host arrays, such as an Array's .numpy()"
    return AttributeError(message)
