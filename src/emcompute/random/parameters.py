"""Checks the parameters of a draw, and finds its shape and dtype."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays.array import Array, dispatch, wrap
from ..arrays.conversion import float_unless, host_array, unrounded
from ..arrays.functions.shapes import shape as shape_of
from ..core.geometry import Shape, checked_shape
from ..core.layout import DType
from ..core.promotion import DOUBLE, FLOAT, check_real
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Function
from ..ops.elementwise import guards
from ..plans.faults import FaultMessage
from ..resident.view import Scalar, View
from ..runtime.capture import recorder

_REQUIRED = Function("random", guards.required)

F = TypeVar("F", bound=Callable[..., Array])


def sized(method: F) -> F:
    """As in NumPy, one value is a scalar if `size` is None, and an array if it is `()`. So `+=`
    changes only the latter in place."""
    place = list(inspect.signature(method).parameters).index("size")

    @functools.wraps(method)
    def draw(*args: Any, **options: Any) -> Array:
        found = method(*args, **options)
        if found.shape:
            return found
        size = args[place] if place < len(args) else options.get("size")
        return wrap(found._view.retyped(Scalar if size is None else View))

    return draw  # type: ignore[return-value]


def float_dtype(name: str, dtype: Any, *parameters: Any) -> DType:
    if dtype is None and any(getattr(x, "dtype", None) == np.float64 for x in parameters):
        return DOUBLE
    if (wanted := float_unless(dtype)) not in (FLOAT, DOUBLE):
        raise ArgumentError(f"{name}: dtype is {wanted}; give float32 or float64")
    return wanted


def as_floats(name: str, value: Any) -> Any:
    """A parameter as floats, left on the device or the host. Host values become float64."""
    found = value if isinstance(value, Array) else host_array(unrounded(value))
    check_real(name, found.dtype)
    return found if isinstance(found, Array) and found.dtype == FLOAT else found.astype(DOUBLE)


def result_shape(name: str, size: Any, *parameters: Any) -> Shape:
    own = [shape_of(each) for each in parameters if type(each) not in (int, float)]
    if size is None:
        return nodes.broadcast_shape(name, [*own, ()])
    shape = checked_shape(size)
    if nodes.broadcast_shape(name, [shape, *own]) != shape:
        raise ArgumentError(f"{name}: the parameters do not broadcast to the size {shape}")
    return shape


def require(name: str, holds: Any, message: str) -> None:
    """Raise unless a condition holds. A recording cannot wait for it, so the replay raises."""
    if isinstance(holds, Array) and recorder() is not None:
        dispatch((_REQUIRED, FaultMessage(name, message)), (holds,))
    elif not holds:
        raise ArgumentError(f"{name}: {message}")
