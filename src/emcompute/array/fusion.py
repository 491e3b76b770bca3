"""Turns a Python function of element-wise operations into one kernel."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..ops.elementwise import evaluate
from ..ops.graph import leaf
from .array import Array, wrap
from .creation import asarray
from .traced import Traced

P = ParamSpec("P")
R = TypeVar("R")


def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function's element-wise operations, and a final reduction, as one kernel.

    It may return an array, or a tuple, list or dict of them. The function is run on stand-ins at
    every call, so that numbers, globals and Python branches are never stale; the kernel is
    compiled once for each structure.
    """
    if not callable(function):
        raise ArgumentError(f"fuse takes a function, not {type(function).__name__}")

    @functools.wraps(function)
    def fused(*args: Any, **named: Any) -> Any:
        values = _leaves((args, named))
        if any(isinstance(value, Traced) for value in values):  # Part of a larger fused function.
            return function(*args, **named)
        device = next((value.device for value in values if isinstance(value, Array)), None)

        def stand_in(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                value = asarray(value, device=device)
            return Traced(leaf(value._view)) if isinstance(value, Array) else value

        result = function(*_mapped(stand_in, args), **_mapped(stand_in, named))
        traced = [value for value in _leaves(result) if isinstance(value, Traced)]
        plain = [value for value in traced if value._finish is None]
        views = dict(zip(map(id, plain), evaluate([v._node for v in plain]), strict=True))
        views |= {id(value): value._finish() for value in traced if value._finish is not None}
        return _mapped(lambda v: wrap(views[id(v)]) if isinstance(v, Traced) else v, result)

    return fused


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
    return change(tree)
