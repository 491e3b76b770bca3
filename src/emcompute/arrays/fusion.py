"""Turns a Python function of element-wise operations into one kernel."""

import copy
import dataclasses
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..ops.elementwise import evaluate
from ..ops.graph import leaf
from ..runtime.capture import current
from .array import Array, wrap
from .creation import asarray
from .traced import Traced

P = ParamSpec("P")
R = TypeVar("R")


def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function's element-wise operations, and a final reduction, as one kernel.

    It may return an array, or a tuple, list, dict or dataclass of them. The function is run on
    stand-ins at every call, so that numbers, globals and Python branches are never stale; the
    kernel is compiled once for each structure.
    """
    if not callable(function):
        raise ArgumentError(f"fuse takes a function, not {type(function).__name__}")
    return _Fused(function)


class _Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, *args: Any, **named: Any) -> Any:
        function, values = self.__wrapped__, _leaves((args, named))
        if any(isinstance(value, Traced) for value in values):  # Part of a larger fused function.
            return function(*args, **named)
        device = next((value.device for value in values if isinstance(value, Array)), None)

        def stand_in(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                value = asarray(value, device=device)
            return Traced(leaf(value._view)) if isinstance(value, Array) else value

        args, named = _mapped(stand_in, (args, named))
        was_fusing, current.fusing = current.fusing, True
        try:
            result = function(*args, **named)
        finally:
            current.fusing = was_fusing
        traced = [value for value in _leaves(result) if isinstance(value, Traced)]
        plain = [value for value in traced if value._finish is None]
        views = dict(zip(map(id, plain), evaluate([v._node for v in plain]), strict=True))
        views |= {id(value): value._finish() for value in traced if value._finish is not None}
        return _mapped(lambda v: wrap(views[id(v)]) if isinstance(v, Traced) else v, result)

    def __get__(self, instance: object, _owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        holder: Any = sys.modules.get(self.__module__)
        if (
            functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), holder)
            is self
        ):
            if self.__module__ != "__main__":
                return name
            # A decorator took the function's name. Pickle finds it by this one, while cloudpickle
            # sends a script's functions whole, since a worker cannot import them.
            self.__wrapped__.__qualname__ = f"{name}.__wrapped__"
        return importlib.import_module("emcompute._pickles").fused_v1, (self.__wrapped__,)


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, tree)
    return found


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, tuple | list):
        items = [_mapped(change, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        return {key: _mapped(change, item) for key, item in tree.items()}
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        copied = copy.copy(tree)
        for field in dataclasses.fields(tree):
            object.__setattr__(copied, field.name, _mapped(change, getattr(tree, field.name)))
        return copied
    return change(tree)
