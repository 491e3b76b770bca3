"""Wraps the library's functions so that floats that are given no dtype are float64."""

import contextvars
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ..arrays.conversion import default_float
from ..core.promotion import DOUBLE


def with_doubles(function: Callable[..., Any], module: str) -> Any:
    """Wrap a function, and any methods that it has as a ufunc."""

    @functools.wraps(function)
    def wide(*args: Any, **options: Any) -> Any:
        # The default is set in a copy of the context, so not even Ctrl-C can leave it changed.
        context = contextvars.copy_context()
        context.run(default_float.set, DOUBLE)
        return context.run(function, *args, **options)

    methods = {name: each for name, each in vars(function).items() if name[0] != "_"}
    vars(wide).update({name: with_doubles(each, module) for name, each in methods.items()})
    wide.__module__ = module
    return wide


class _Subscripted:
    """Wraps an object that is used through subscripts, such as `mgrid`."""

    def __init__(self, item: Any, module: str) -> None:
        self.__doc__, self._get = item.__doc__, with_doubles(type(item).__getitem__, module)
        self._item = item

    def __getitem__(self, key: Any) -> Any:
        return self._get(self._item, key)


def mirror(source: object, names: Iterable[str], namespace: dict[str, Any]) -> None:
    """Add the `names` of `source` to `namespace`, wrapped, unless it defines them itself."""
    module, made = namespace["__name__"], dict[Any, Any]()
    for name in set(names) - set(namespace):
        item = getattr(source, name)
        is_ours = str(getattr(item, "__module__", "")).startswith("emcompute")
        if is_ours and inspect.isfunction(item):  # Aliases of a function share one wrapper.
            item = made.get(item) or made.setdefault(item, with_doubles(item, module))
        elif is_ours and not inspect.isclass(item):
            item = _Subscripted(item, module)
        namespace[name] = item
