"""A typed, strided window on device memory."""

from typing import Any

import numpy as np

from ..core.geometry import Shape, repeats
from ..core.layout import DType, Layout, Strided, dense_layout
from ..errors import ArgumentError
from ..memory.pool import Allocation
from ..runtime.engine import Engine


class View(Strided):
    """It never changes, though the memory does."""

    __slots__ = ()

    allocation: Allocation

    @classmethod
    def new(cls, engine: Engine, shape: Shape, dtype: DType) -> "View":
        """A contiguous view of memory with any contents, so the caller must fill it."""
        layout = dense_layout(shape, dtype)
        return cls(engine.allocate(layout.nbytes), 0, layout)

    @property
    def engine(self) -> Engine:
        engine: Engine = self.allocation.engine
        return engine

    @property
    def reference(self) -> tuple[Any, int, Layout]:
        """It as a waiting step holds it, which keeps no other step's result alive."""
        return self.allocation.step or self.allocation, self.offset, self.layout

    def check_writable(self, what: str) -> None:
        refuse_broadcast(what, self.layout)

    def retyped(self, kind: type["View"]) -> "View":
        return kind(self.allocation, self.offset, self.layout)

    def overlaps(self, other: "View") -> bool:
        if self.allocation is not other.allocation:
            return False
        return bool(np.shares_memory(_Phantom(self).array(), _Phantom(other).array()))


class Scalar(View):
    """A result of no axes, which NumPy would give as a scalar. Those never change, so `s += 1`
    makes another, and whoever else holds `s` keeps its value."""

    __slots__ = ()


class Element(Scalar):
    """A copy of one element, which a write would leave unchanged in the array that it came from."""

    __slots__ = ()

    def check_writable(self, what: str) -> None:
        raise ArgumentError(
            f"{what} is a copy of one element, as a[0] is in NumPy, so a write would be lost; "
            "assign with a[0] = value, or take the view a[0, ...]"
        )


class Selected(View):
    """What a recording gives for a key with an integer on the device. It would be a view anywhere
    else, but has to be a copy, because each replay may find another integer."""

    __slots__ = ()

    def check_writable(self, what: str) -> None:
        raise ArgumentError(
            f"{what} comes from a recorded index on the device and is a copy, so a write would be "
            "lost; assign in one step, as in a[i] = value or a[i, 0] += value"
        )


class Windows(View):
    """Windows that overlap, whose writes would race."""

    __slots__ = ()

    def check_writable(self, what: str) -> None:
        raise ArgumentError(f"{what} is a view of sliding windows and cannot be written")


class Resident:
    """What a public array is to the layers below it."""

    __slots__ = ("__weakref__", "_view")

    _view: View


def refuse_broadcast(what: str, layout: Layout) -> None:
    if repeats(layout.shape, layout.strides):
        raise ArgumentError(f"{what} is a broadcast view and cannot be written; use a copy")


def different_devices(operation: str) -> ArgumentError:
    return ArgumentError(
        f"{operation}: the arrays are on different Devices, as one of Dawn and one of wgpu always "
        "are; move one with asarray(a, device=...)"
    )


class _Phantom:
    """A view's geometry at an address where there is no memory, for NumPy to reason about."""

    def __init__(self, view: View) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (4096 + view.offset, True),
            "typestr": f"|V{view.dtype.itemsize}",
            "shape": view.shape,
            "strides": view.strides,
        }

    def array(self) -> "np.ndarray[Any, Any]":
        return np.asarray(self)
