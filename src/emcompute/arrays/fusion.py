"""Says when the work that waits is to be queued: `eval` and `fuse`."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..resident.segments import memory_of
from ..runtime.capture import current
from ..runtime.device import engine_of
from . import trees
from .array import Array
from .mirrors import Mirrors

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
            memory = array._view.allocation
            memory.engine.catch_up()
            if memory.step is not None:  # It got no memory, which is raised here.
                memory_of(memory.step)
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


class _Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, *args: Any, **named: Any) -> Any:
        if named or not _PLAIN.issuperset(map(type, args)):
            leaves = trees.leaves((args, named))
            if hosts := [x for x in leaves if isinstance(x, np.ndarray)]:
                home = next((x._view.engine for x in leaves if isinstance(x, Array)), None)
                with Mirrors(home or engine_of(None), hosts) as mirrors:
                    args, named = trees.mapped(mirrors.in_place_of, (args, named))
                    return self._run(args, named)
        return self._run(args, named)

    def _run(self, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
        is_inner = current.is_fusing  # It may be a part of a larger fused function.
        try:
            current.is_fusing = True
            result = self.__wrapped__(*args, **named)
        finally:
            current.is_fusing = is_inner
        if not is_inner:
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
