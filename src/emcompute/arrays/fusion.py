"""Says when the work that waits is to be queued: `eval` and `fuse`."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..runtime.capture import current
from ..runtime.device import engine_of
from . import trees
from .array import Array, wrap
from .conversion import uploaded

P = ParamSpec("P")
R = TypeVar("R")

_PLAIN = frozenset((Array, int, float, complex, bool, str, type(None)))


def eval(*arrays: Any) -> None:
    """Queue the work that some arrays are waiting for. It does not wait for the GPU.

    Args:
        arrays: Arrays, or tuples, lists, dicts and dataclasses of them.

    Example:
        x = emc.ones(2) * 3
        emc.eval(x)
        x  # [3.0, 3.0]
    """
    for array in arrays:
        if type(array) is Array:
            array._view.allocation.engine.catch_up()
        elif (items := trees.items(array)) is not None:
            eval(*items)


def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function's array operations as few kernels, and often as one.

    All operations are fused anyway. A fused function also takes NumPy arrays, which it uploads, and
    has its work queued when it returns, apart from that of the calls after it.

    Args:
        function: It takes and returns anything. Arrays are found in tuples, lists, dicts and
            dataclasses too.

    Example:
        centre = emc.fuse(lambda x: x - x.mean(-1, keepdims=True))
        centre(emc.asarray([[1.0, 3.0]]))  # [[-1.0, 1.0]]
    """
    if not callable(function):
        raise ArgumentError(f"fuse takes a function, not {type(function).__name__}")
    return _Fused(function)


def _on_device(arguments: Any) -> Any:
    """With each NumPy array uploaded, beside the first Array if there is one."""
    leaves = trees.leaves(arguments)
    if not any(isinstance(leaf, np.ndarray) for leaf in leaves):
        return arguments
    home = next((x._view.engine for x in leaves if isinstance(x, Array)), None) or engine_of(None)
    return trees.mapped(
        lambda leaf: wrap(uploaded(home, leaf)) if isinstance(leaf, np.ndarray) else leaf, arguments
    )


class _Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, *args: Any, **named: Any) -> Any:
        if named or not _PLAIN.issuperset(map(type, args)):
            args, named = _on_device((args, named))
        if current.is_fusing:  # It is a part of a larger fused function.
            return self.__wrapped__(*args, **named)
        try:
            current.is_fusing = True
            result = self.__wrapped__(*args, **named)
        finally:
            current.is_fusing = False
        del args, named  # What only they hold need not be stored.
        eval(result)
        return result

    def __get__(self, instance: object, _owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        holder: Any = sys.modules.get(self.__module__)
        found = functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), holder)
        if found is self:
            if self.__module__ != "__main__":
                return name
            # A decorator took the function's name. Pickle finds it by this one, while cloudpickle
            # sends a script's functions whole, since a worker cannot import them.
            self.__wrapped__.__qualname__ = f"{name}.__wrapped__"
        return fused_v1, (self.__wrapped__,)


def fused_v1(function: Callable[..., Any]) -> Callable[..., Any]:
    return fuse(function)


fused_v1.__module__ = "emcompute._pickles"  # A format of pickles, which needs no device.
