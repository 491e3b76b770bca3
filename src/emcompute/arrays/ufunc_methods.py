"""`at`, `reduce`, `accumulate` and `outer`, which NumPy's ufuncs have as methods."""

import functools
from collections.abc import Callable
from typing import Any

from ..errors import ArgumentError
from ..ops import scan
from . import calls, subscripts
from .array import Array, dispatch
from .creation import together
from .cumulative import cumprod, cumsum
from .dispatch import Function

_EXTREME = Function("accumulate", scan.running_extreme)


def _running_extreme(is_largest: bool, x: Any, axis: int, dtype: Any, out: Array | None) -> Array:
    x = x if dtype is None else together(x)[0].astype(dtype)
    return dispatch((_EXTREME, is_largest, calls.whole(axis, "accumulate: axis")), (x,), out)


#: For each function that has them: its reduction, and its scan.
_FOLDS: dict[str, tuple[Function, Callable[..., Array]]] = {
    "add": (calls.SUM, cumsum),
    "multiply": (calls.PROD, cumprod),
    "maximum": (calls.MAX, functools.partial(_running_extreme, True)),
    "minimum": (calls.MIN, functools.partial(_running_extreme, False)),
}


def methods_of(name: str, function: Callable[..., Array]) -> dict[str, Callable[..., Any]]:
    """Those of an element-wise function of two operands."""

    def outer(a: Any, b: Any, /, *, out: Array | None = None) -> Array:
        """The function of each element of `a` with each of `b`. The result has the axes of both."""
        a, b = together(a, b)
        return function(a[(..., *[None] * b.ndim)], b, out=out)

    def at(a: Array, indices: Any, b: Any, /) -> None:
        """Combine `b` into `a[indices]` in place, where an index that repeats counts each time."""
        if not hasattr(a, "_view"):
            raise ArgumentError(
                f"{name}.at: a is a {type(a).__name__}; give an Array, outside @fuse"
            )
        subscripts.accumulate(name, a, indices, b)

    def reduce(
        x: Any,
        /,
        axis: Any = 0,
        dtype: Any = None,
        out: Array | None = None,
        keepdims: bool = False,
    ) -> Array:
        """Combine all the elements along some axes."""
        return dispatch(calls.reducing(_FOLDS[name][0], axis, keepdims, dtype), (x,), out)

    def accumulate(x: Any, /, axis: int = 0, dtype: Any = None, out: Array | None = None) -> Array:
        """Combine the elements up to each position along an axis."""
        return _FOLDS[name][1](x, axis, dtype, out)

    methods: list[Callable[..., Any]] = (
        [outer, at, reduce, accumulate] if name in _FOLDS else [outer]
    )
    for method in methods:
        method.__module__, method.__qualname__ = "emcompute", f"{name}.{method.__name__}"
    return {method.__name__: method for method in methods}
