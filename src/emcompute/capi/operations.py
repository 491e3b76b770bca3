"""The operations that C can name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import nn
from ..arrays import elementwise, manipulation, reductions
from ..arrays.array import Array, dispatch
from ..arrays.creation import arange
from ..arrays.linalg import matmul
from ..errors import ArgumentError
from ..nn import activations

#: What an expression may call.
FUSIBLE: dict[str, Callable[..., Any]] = {
    name: getattr(module, name)
    for module in (elementwise, reductions, activations)
    for name in module.__all__
}


def _concat(*arrays: Array, axis: int = 0) -> Array:
    return manipulation.concat(arrays, axis)


def _pad(x: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """A flat list may have a pair for each axis."""
    widths = np.reshape(pad_width, (-1, 2)) if np.size(pad_width) % 2 == 0 else pad_width
    return manipulation.pad(x, widths, mode, constant_values=constant_values)


def _arange(*bounds: float, like: Array, dtype: Any = None) -> Array:
    """`like` is any array on the device that is wanted."""
    if not 1 <= len(bounds) <= 3 or not isinstance(like, Array):
        raise ArgumentError("arange: give one to three numbers, and an array as `like`")
    return arange(*bounds, dtype=dtype, device=like.device)  # type: ignore[arg-type, misc]


ALL: dict[str, Callable[..., Any]] = {
    **FUSIBLE,
    "arange": _arange,
    **{name: getattr(nn, name) for name in nn.__all__},
    "concat": _concat,
    "matmul": matmul,
    "pad": _pad,
    "take": manipulation.take,
}


def apply(name: str, args: list[Any], named: Mapping[str, Any]) -> Any:
    call = elementwise.CALLS.get((name, len(args)))
    if call is not None and (not named or (len(named) == 1 and "out" in named)):
        return dispatch(call, args, named.get("out"))
    if name not in ALL:
        raise ArgumentError(f"there is no operation {name!r}")
    function = ALL[name]
    try:
        return function(*args, **named)
    except TypeError as error:
        reason = str(error)
        try:  # This words a wrong count or name without the function's Python name.
            inspect.signature(function).bind(*args, **named)
        except TypeError as mismatch:
            reason = str(mismatch)
        raise ArgumentError(f"{name}: {reason}") from None
