"""Functions that rearrange arrays."""

from typing import Any

from ..runtime.geometry import checked_shape
from .array import Array, wrap
from .creation import asarray


def reshape(x: Array, shape: Any, *, copy: bool | None = None) -> Array:
    """The same elements in another shape: a view if the strides allow, and else a copy."""
    return asarray(x).reshape(shape, copy=copy)


def permute_dims(x: Array, axes: Any) -> Array:
    """A view with the axes in another order."""
    return wrap(asarray(x)._view.permute(axes))


def broadcast_to(x: Array, shape: Any) -> Array:
    """A read-only view that repeats `x` to fill a shape."""
    return wrap(asarray(x)._view.broadcast(checked_shape(shape), "broadcast_to"))
