"""How an array's elements lie in its memory, and the views that rearrange them without a copy."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from ..errors import ArgumentError, BoundsError
from .caches import Cache
from .geometry import (
    MAX_RANK,
    Region,
    Shape,
    c_strides,
    check_rank,
    checked_axes,
    reshaped_strides,
    whole_number,
)

DType: TypeAlias = np.dtype[Any]

#: The dtype of memory that a C caller gave no type to. It binds to any declaration.
RAW = np.dtype("V1")
BYTE = np.dtype(np.uint8)

#: No kernel loads or stores more bytes at once, so none can tell offsets apart by more than this.
ALIGNMENT = 32

_new = object.__new__
_CACHED_LAYOUTS = 1 << 16


def part_dtype(dtype: DType) -> DType:
    """That of a complex dtype's parts. Any other is its own."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def is_wide(dtype: DType) -> bool:
    """Whether it, or each of its parts, has 64 bits."""
    return dtype.itemsize == (16 if dtype.kind == "c" else 8)


class Layout:
    """All that a plan may know of an operand. Get one from `layout_of`, which gives equal layouts
    the same object for as long as it can, so that they are quick keys. Strides are in bytes."""

    __slots__ = (
        *("contiguous", "dtype", "family", "high", "is_aligned", "low", "nbytes", "phase"),
        *("shape", "size", "strides"),
    )

    def __init__(self, shape: Shape, strides: Shape, dtype: DType, phase: int) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        #: The offset, modulo ALIGNMENT.
        self.phase = phase
        #: Equal for layouts that differ only in their lengths and strides.
        self.family = dtype, len(shape), phase
        itemsize = high = nbytes = dtype.itemsize
        low, is_dense, is_aligned = 0, True, not phase % itemsize
        for axis in range(len(shape) - 1, -1, -1):
            length, stride = shape[axis], strides[axis]
            is_dense = is_dense and (stride == nbytes or length == 1)
            is_aligned = is_aligned and not stride % itemsize
            nbytes *= length
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        self.nbytes, self.size = nbytes, nbytes // itemsize
        #: From its first element: the first byte that it touches, and the end of the last.
        self.low, self.high = low, high
        #: Whether its elements lie at multiples of their size, unlike a packed struct's fields.
        self.is_aligned = is_aligned
        self.contiguous = is_dense or not nbytes


_layouts: Cache[tuple[Shape, Shape, DType, int], Layout] = Cache(_CACHED_LAYOUTS)


def layout_of(shape: Shape, strides: Shape, dtype: DType, offset: int = 0) -> Layout:
    key = shape, strides, dtype, offset % ALIGNMENT
    return _layouts.get(key) or _layouts.keep(key, Layout(*key))


def are_apart(a: Layout, b: Layout, distance: int) -> bool:
    """Whether two arrays, of which `b` starts `distance` bytes after `a`, are easily seen to share
    no byte: one ends before the other starts, or they take turns, as two columns do."""
    if a.high <= distance + b.low or distance + b.high <= a.low:
        return True
    period = math.gcd(*a.strides, *b.strides)
    return bool(period) and a.dtype.itemsize <= distance % period <= period - b.dtype.itemsize


def dense_layout(shape: Shape, dtype: DType) -> Layout:
    return layout_of(shape, c_strides(shape, dtype.itemsize), dtype)


class Strided:
    """A typed window on some memory, which is real for an array and imagined for a plan."""

    __slots__ = ("allocation", "layout", "offset")

    def __init__(self, allocation: Any, offset: int, layout: Layout) -> None:
        self.allocation = allocation
        self.offset = offset
        self.layout = layout

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def nbytes(self) -> int:
        return self.layout.nbytes

    @property
    def contiguous(self) -> bool:
        return self.layout.contiguous

    @property
    def region(self) -> Region:
        return Region(self.offset, self.layout.strides, self.layout.dtype.itemsize)

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for windows that show the same elements in the same way."""
        return self.allocation, self.offset, self.shape, self.strides, self.dtype

    def fills(self, unit: int) -> bool:
        """Whether it is contiguous and may be written in whole, aligned units of `unit` bytes.
        The last may spill into the spare bytes that every buffer has after its allocation."""
        end = self.offset + self.layout.nbytes
        is_whole = not end % unit or end == self.allocation.size
        return self.layout.contiguous and not self.offset % unit and is_whole

    def derive(
        self, shape: Shape, strides: Shape, shift: int = 0, dtype: DType | None = None
    ) -> Self:
        offset = self.offset if 0 in shape else self.offset + shift
        layout = layout_of(shape, strides, self.layout.dtype if dtype is None else dtype, offset)
        return type(self)(self.allocation, offset, layout)

    def index(self, key: Any) -> Self:
        """NumPy's basic indexing, or a field by its name."""
        layout = self.layout
        lengths, steps, offset, axis = layout.shape, layout.strides, self.offset, 0
        shape: Shape = ()
        strides: Shape = ()
        rank = len(lengths)
        for item in key if isinstance(key, tuple) else (key,):
            kind = type(item)
            if kind is slice and axis < rank:
                try:
                    start, stop, step = item.indices(lengths[axis])
                except (TypeError, ValueError) as error:
                    raise ArgumentError(f"{item} is no valid slice: {error}") from None
                stride = steps[axis]
                if step == 1:
                    shape += (stop - start if stop > start else 0,)
                    strides += (stride,)
                else:
                    shape += (length := len(range(start, stop, step)),)
                    strides += (stride * step if length > 1 else stride,)
                offset += start * stride
                axis += 1
            elif kind is int and axis < rank and 0 <= item < lengths[axis]:
                offset += item * steps[axis]
                axis += 1
            elif item is None:
                shape, strides = (*shape, 1), (*strides, 0)
            elif isinstance(key, str):
                return self.field(key)
            elif item is ...:
                end = axis + self._skipped(key)
                shape, strides, axis = shape + lengths[axis:end], strides + steps[axis:end], end
            elif axis == rank:
                raise self._too_many_parts(key)
            else:
                offset += _position(item, lengths[axis], lengths) * steps[axis]
                axis += 1
        if axis < rank:
            shape, strides = shape + lengths[axis:], strides + steps[axis:]
        if len(shape) > MAX_RANK >= rank:
            check_rank(shape)
        # Slices are taken as often as operations are, so `derive` is spelt out.
        view = _new(type(self))
        view.allocation = self.allocation
        view.offset = offset = self.offset if 0 in shape else offset
        facts = shape, strides, layout.dtype, offset % ALIGNMENT
        view.layout = _layouts.get(facts) or _layouts.keep(facts, Layout(*facts))
        return view

    def _skipped(self, key: Any) -> int:
        """How many axes the `...` in a key stands for."""
        keys = key if isinstance(key, tuple) else (key,)
        spare = len(self.shape) - sum([item is not None and item is not ... for item in keys])
        if spare < 0 or sum([item is ... for item in keys]) > 1:
            raise self._too_many_parts(key)
        return spare

    def _too_many_parts(self, key: Any) -> BoundsError:
        return BoundsError(f"index {key!r} has too many parts for shape {self.shape}")

    def narrow(self, axis: int, start: int, stop: int) -> Self:
        """A part along one axis. The bounds are not checked."""
        shape = list(self.shape)
        shape[axis] = stop - start
        return self.derive(tuple(shape), self.strides, start * self.strides[axis])

    def diagonal(self, offset: int) -> Self:
        """Of the last two axes, `offset` columns to the right of the main one."""
        (*shape, rows, columns), (*strides, down, across) = self.shape, self.strides
        length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
        shift = offset * across if offset > 0 else -offset * down
        return self.derive((*shape, length), (*strides, down + across), shift)

    def part(self, index: int) -> Self:
        """The real parts of complex elements, or for 1 the imaginary ones."""
        dtype = part_dtype(self.dtype)
        return self.derive(self.shape, self.strides, index * dtype.itemsize, dtype)

    def field(self, name: str) -> Self:
        fields: Any = self.dtype.fields or {}
        if name not in fields:
            raise ArgumentError(f"there is no field {name!r} in dtype {self.dtype}")
        dtype, shift = fields[name][:2]
        check_rank(self.shape + dtype.shape)
        strides = self.strides + c_strides(dtype.shape, dtype.base.itemsize)
        return self.derive(self.shape + dtype.shape, strides, shift, dtype.base)

    def permute(self, order: Sequence[int]) -> Self:
        permuted = _permuted(self.layout, tuple(order))
        return type(self)(self.allocation, self.offset, permuted)

    def broadcast(self, shape: Shape, operation: str = "broadcast_to") -> Self:
        if shape == self.shape:
            return self
        new = len(shape) - len(self.shape)
        if new < 0 or any(n not in (1, m) for n, m in zip(self.shape, shape[new:], strict=True)):
            raise ArgumentError(f"{operation}: shape {self.shape} does not broadcast to {shape}")
        old = [step if n != 1 else 0 for n, step in zip(self.shape, self.strides, strict=True)]
        return self.derive(shape, (0,) * new + tuple(old))

    def fitted(self, shape: Shape) -> Self:
        """Broadcast as the source of an assignment, which also drops leading axes of length 1."""
        while len(self.shape) > len(shape) and self.shape[0] == 1:
            self = self.index(0)
        return self.broadcast(shape, "assignment")

    def reshaped(self, shape: Shape) -> Self | None:
        """The same elements in another shape, with one -1 at most, or None if that takes a copy."""
        layout = _reshaped(self.layout, shape)
        return None if layout is None else type(self)(self.allocation, self.offset, layout)

    def as_shape(self, shape: Shape) -> Self:
        """A contiguous window in another shape of the same size."""
        return self.derive(shape, c_strides(shape, self.dtype.itemsize))

    def reinterpret(self, dtype: DType) -> Self:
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


def resolved_shape(own: Shape, asked: Shape) -> Shape:
    """A shape with as many elements as another, its -1 worked out."""
    shape, size = asked, math.prod(own)
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0:
        shape = tuple(size // rest if length == -1 else length for length in shape)
    if min(shape, default=0) < 0 or math.prod(shape) != size:
        raise ArgumentError(f"reshape: shape {own} cannot become {asked}")
    if len(own) <= MAX_RANK:
        check_rank(shape)
    return shape


@functools.lru_cache(maxsize=4096)
def _reshaped(layout: Layout, asked: Shape) -> Layout | None:
    shape = resolved_shape(layout.shape, asked)
    region = Region(0, layout.strides, layout.dtype.itemsize)
    strides = reshaped_strides(layout.shape, region, shape)
    return None if strides is None else layout_of(shape, strides, layout.dtype, layout.phase)


@functools.lru_cache(maxsize=4096)
def _permuted(layout: Layout, order: Shape) -> Layout:
    axes = checked_axes(order, len(layout.shape), "permute_dims")
    if len(axes) != len(layout.shape):
        raise ArgumentError(f"permute_dims: axes {order} do not suit shape {layout.shape}")
    shape, strides = (tuple(each[axis] for axis in axes) for each in (layout.shape, layout.strides))
    return layout_of(shape, strides, layout.dtype, layout.phase)


def _position(item: Any, length: int, shape: Shape) -> int:
    is_array = getattr(item, "shape", ()) != () or isinstance(item, list)
    if is_array or isinstance(item, bool) or getattr(item, "dtype", None) == np.bool_:
        raise BoundsError("an array, a list or a mask gives no view")
    index = whole_number(item)
    if index is None:
        raise BoundsError(f"{item!r} is no index; use integers, slices, ... and None")
    if not -length <= index < length:
        raise BoundsError(f"index {item} is out of range for an axis of {length} in shape {shape}")
    return index % length
