"""A typed, strided window on device memory."""

import math
from typing import Any, TypeAlias

import numpy as np

from ..errors import ArgumentError, BoundsError, UnsupportedError
from .capture import current
from .engine import Engine
from .geometry import (
    Region,
    Shape,
    c_strides,
    check_rank,
    checked_axes,
    integers,
    repeats,
    reshaped_strides,
    whole_number,
)
from .pool import Allocation

DType: TypeAlias = np.dtype[Any]

#: The dtype of memory that a C caller gave no type to. It binds to any declaration.
RAW = np.dtype("V1")
BYTE = np.dtype(np.uint8)


class View:
    """It never changes, though the memory does. Strides and the offset are in bytes."""

    __slots__ = ("allocation", "dtype", "engine", "form", "key", "offset", "shape", "strides")

    def __init__(
        self,
        engine: Engine,
        allocation: Allocation,
        offset: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
    ) -> None:
        self.engine = engine
        self.allocation = allocation
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        #: Equal for views that a generated kernel reads in the same way.
        self.form = form = (shape, strides, dtype, offset & 31)
        #: Equal for views of the same bytes in the same way; it does not prolong the loan.
        self.key = (allocation.buffer, offset, form)

    @classmethod
    def new(cls, engine: Engine, shape: Shape, dtype: DType) -> "View":
        """A contiguous view of memory with any contents, so the caller must fill it."""
        allocation = engine.allocate(math.prod(shape) * dtype.itemsize)
        return cls(engine, allocation, 0, shape, c_strides(shape, dtype.itemsize), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def region(self) -> Region:
        return Region(self.offset, self.strides, self.dtype.itemsize)

    @property
    def contiguous(self) -> bool:
        dense = c_strides(self.shape, self.dtype.itemsize)
        return self.strides == dense or (
            0 in self.shape
            or all(
                n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True)
            )
        )

    @property
    def owns_padding(self) -> bool:
        """Whether it is contiguous from a word's start, and may be written in whole words."""
        end = self.offset + self.nbytes
        return (
            self.contiguous and not self.offset % 4 and (not end % 4 or end == self.allocation.size)
        )

    def check_writable(self, what: str) -> None:
        if current.fusing:
            raise ArgumentError(
                f"{what} cannot be written inside a fused function; return a result"
            )
        if repeats(self.shape, self.strides):
            raise ArgumentError(f"{what} is a broadcast view and cannot be written; use a copy")

    def overlaps(self, other: "View") -> bool:
        if self.allocation is not other.allocation:
            return False
        return bool(np.shares_memory(_Phantom(self).array(), _Phantom(other).array()))

    def derive(
        self, shape: Shape, strides: Shape, shift: int = 0, dtype: DType | None = None
    ) -> "View":
        offset = self.offset + shift if 0 not in shape else 0
        dtype = self.dtype if dtype is None else dtype
        return View(self.engine, self.allocation, offset, shape, strides, dtype)

    def index(self, key: Any) -> "View":
        """NumPy's basic indexing."""
        keys = key if isinstance(key, tuple) else (key,)
        used = sum(item is not None and item is not ... for item in keys)
        dots = sum(item is ... for item in keys)
        if used > len(self.shape) or dots > 1:
            raise BoundsError(f"index {key!r} has too many parts for shape {self.shape}")
        axes = iter(zip(self.shape, self.strides, strict=True))
        kept: list[tuple[int, int]] = []
        shift = 0
        for item in keys if dots else (*keys, ...):
            if item is None:
                kept.append((1, 0))
            elif item is ...:
                kept += [next(axes) for _ in range(len(self.shape) - used)]
            elif isinstance(item, slice):
                length, stride = next(axes)
                try:
                    picked = range(*item.indices(length))
                except (TypeError, ValueError) as error:
                    raise ArgumentError(f"{item} is no valid slice: {error}") from None
                kept.append((len(picked), stride * picked.step if len(picked) > 1 else stride))
                shift += picked.start * stride
            else:
                length, stride = next(axes)
                shift += _position(item, length, self.shape) * stride
        shape = tuple(length for length, _ in kept)
        check_rank(shape)
        return self.derive(shape, tuple(stride for _, stride in kept), shift)

    def narrow(self, axis: int, start: int, stop: int) -> "View":
        """A part along one axis. The bounds are not checked."""
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self.derive(shape, self.strides, start * self.strides[axis])

    def field(self, name: str) -> "View":
        fields: Any = self.dtype.fields or {}
        if name not in fields:
            raise ArgumentError(f"there is no field {name!r} in dtype {self.dtype}")
        dtype, shift = fields[name][:2]
        check_rank(self.shape + dtype.shape)
        strides = self.strides + c_strides(dtype.shape, dtype.base.itemsize)
        return self.derive(self.shape + dtype.shape, strides, shift, dtype.base)

    def permute(self, order: Any) -> "View":
        axes = checked_axes(order, len(self.shape), "permute_dims")
        if len(axes) != len(self.shape):
            raise ArgumentError(f"permute_dims: axes {order} do not suit shape {self.shape}")
        shape = tuple(self.shape[axis] for axis in axes)
        return self.derive(shape, tuple(self.strides[axis] for axis in axes))

    def broadcast(self, shape: Shape, operation: str) -> "View":
        if shape == self.shape:
            return self
        new = len(shape) - len(self.shape)
        if new < 0 or any(n not in (1, m) for n, m in zip(self.shape, shape[new:], strict=True)):
            raise ArgumentError(f"{operation}: shape {self.shape} does not broadcast to {shape}")
        old = [step if n != 1 else 0 for n, step in zip(self.shape, self.strides, strict=True)]
        return self.derive(shape, (0,) * new + tuple(old))

    def resolve_shape(self, wanted: Any) -> Shape:
        """A shape with as many elements as this one, its -1 worked out."""
        asked = shape = integers(wanted, "reshape: shape")
        if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0:
            shape = tuple(self.size // rest if length == -1 else length for length in shape)
        if min(shape, default=0) < 0 or math.prod(shape) != self.size:
            raise ArgumentError(f"reshape: shape {self.shape} cannot become {asked}")
        check_rank(shape)
        return shape

    def reshaped(self, shape: Shape) -> "View | None":
        """The same elements in a shape of the same size, or None if that takes a copy."""
        strides = reshaped_strides(self.shape, self.region, shape)
        return None if strides is None else self.derive(shape, strides)

    def reinterpret(self, dtype: DType) -> "View":
        old, new = self.dtype.itemsize, dtype.itemsize
        if old == new:
            return self.derive(self.shape, self.strides, dtype=dtype)
        what = f"view: {self.dtype} of shape {self.shape} cannot be seen as {dtype}"
        if not self.shape or (self.shape[-1] > 1 and self.strides[-1] != old and self.size):
            raise ArgumentError(f"{what}, because it has no contiguous last axis")
        if self.shape[-1] * old % new:
            raise ArgumentError(f"{what}, because its rows are no multiple of {new} bytes")
        shape = (*self.shape[:-1], self.shape[-1] * old // new)
        return self.derive(shape, (*self.strides[:-1], new), dtype=dtype)


class Resident:
    """What a public array is to the layers below it."""

    __slots__ = ("__weakref__", "_view")

    _view: View


def _position(item: Any, length: int, shape: Shape) -> int:
    is_array = getattr(item, "shape", ()) != () or isinstance(item, list)
    if is_array or isinstance(item, bool) or getattr(item, "dtype", None) == np.bool_:
        raise UnsupportedError("arrays, lists and masks cannot index an Array; use take or where")
    index = whole_number(item)
    if index is None:
        raise BoundsError(f"{item!r} is no index; use integers, slices, ... and None")
    if not -length <= index < length:
        raise BoundsError(f"index {item} is out of range for an axis of {length} in shape {shape}")
    return index % length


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
