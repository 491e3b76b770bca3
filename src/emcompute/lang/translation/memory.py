"""Arrays in a kernel: their parts, the checks of their indices, and their loads and stores."""

import contextlib
import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.ir import Value, i32, u32
from ...core.geometry import c_strides
from ...core.layout import DType
from ...core.promotion import INT, UINT, check_numeric
from ...errors import ArgumentError, LimitError
from ..constants import LARGEST_TABLE
from . import arithmetic
from .storage import LOCAL, SHARED, TABLE, Storage, grain_of
from .values import LONGEST_VECTOR, NumberType, RowCopy, Traced, described, leaves, range_of, varies
from .writer import Writer, both

#: Drivers fail in ways of their own on a thread's memory that is much larger.
_LARGEST_LOCAL = 16 << 10


class PartAxis(NamedTuple):
    length: int | Traced
    #: In the units of the storage.
    stride: int | Value
    #: For an argument's: what names it in the flags, and its length in the call being compiled.
    example: tuple[Hashable, int] | None = None


@dataclasses.dataclass(frozen=True)
class ArrayPart:
    """An array, or what some subscripts leave of one."""

    name: str
    storage: Storage
    dtype: DType
    axes: tuple[PartAxis, ...]
    start: int | Value
    #: The bytes, up to a word, that its elements are aligned to.
    grain: int
    #: False where a subscript was out of range.
    is_valid: Value | None = None
    varies: bool = False
    is_whole: bool = True
    #: The type of a table of Python's numbers.
    element: NumberType | None = None
    #: The position of the argument that it is a part of.
    source: int | None = None
    #: The subscripts so far that only the GPU knows, each after what names its axis.
    indices: tuple[tuple[Hashable, Traced], ...] = ()

    @property
    def description(self) -> str:
        return f"the array '{self.name}'" if self.is_whole else f"a part of '{self.name}'"


def _sum(a: int | Value, b: int | Value) -> int | Value:
    return b if isinstance(a, int) and not a else a if isinstance(b, int) and not b else a + b


def times(a: Any, b: Any) -> int | Value:
    for one, other in ((a, b), (b, a)):
        if isinstance(one, int) and one in (0, 1):
            return other if one else 0
    return a * b  # type: ignore[no-any-return]


def _dense(shape: Sequence[int], itemsize: int, storage: Storage) -> tuple[PartAxis, ...]:
    return tuple(map(PartAxis, shape, c_strides(tuple(shape), itemsize // storage.unit)))


def declared(
    k: Writer, key: Hashable, name: str, space: str, shape: Any, dtype: DType
) -> ArrayPart:
    """A shared or a local array of zeros."""
    size = math.prod(shape) * dtype.itemsize
    most = k.target.shared_bytes if space == SHARED else _LARGEST_LOCAL
    if size > most:
        raise LimitError(f"a {space} array has at most {most:,} bytes, and this has {size:,}")
    storage = Storage(k, key, name, space, dtype, grain_of(dtype), size)
    grain = math.gcd(4, dtype.itemsize)
    return ArrayPart(name, storage, dtype, _dense(shape, dtype.itemsize, storage), 0, grain)


def table(k: Writer, name: str, values: Any) -> ArrayPart:
    """A constant NumPy array, or nested tuples and lists of Python's numbers."""
    kind = None
    if not isinstance(values, np.ndarray):
        numbers = arithmetic.alike(k, values)
        types = [k.type_of(each) for each in leaves(numbers)]
        kind = max(types, key=lambda each: each.dtype.itemsize)
        kind = kind._replace(low=min(x.low for x in types), high=max(x.high for x in types))
        values = np.array(numbers, kind.dtype)
    if not 0 < values.nbytes <= LARGEST_TABLE:
        raise ArgumentError(
            f"the constant '{name}' is not of 1 to {LARGEST_TABLE:,} bytes; pass it as an argument"
        )
    dtype = values.dtype.newbyteorder("=")
    data, key = values.astype(dtype).tobytes(), (TABLE, dtype)
    if kind is None and dtype.kind in "iu":
        kind = NumberType(dtype, False, False, int(values.min()), int(values.max()))
    storage = k.once(
        (key, data), lambda: Storage(k, key, name, TABLE, dtype, grain_of(dtype), data)
    )
    axes = _dense(values.shape, dtype.itemsize, storage)
    return ArrayPart(name, storage, dtype, axes, 0, math.gcd(4, dtype.itemsize), element=kind)


def position(
    k: Writer, index: Any, length: int | Traced, name: str
) -> tuple[int | Value, Value | None]:
    """An index as an int32 from 0 on, and whether it is in range, or None if it surely is."""
    kind = k.type_of(index)
    if kind.dtype.kind not in "iu":
        raise ArgumentError(f"an index is an integer, but this is {kind}; use // or int()")
    size = length if isinstance(length, int) else length.value
    if not isinstance(index, Traced):
        if isinstance(length, int) and not -length <= int(index) < length:
            raise ArgumentError(f"index {index} is out of range for '{name}', of length {length}")
        if k.prover.is_in_range(k.traced(int(index)), length):
            return int(index) if index >= 0 else size + int(index), None
        index = k.traced(int(index))

    def find() -> tuple[Value, Value | None]:
        given = _narrowed(k, index)
        is_negative = kind.low < 0
        found = k.select(given < 0, given + size, given) if is_negative else given
        if k.prover.is_in_range(index, length):
            return found, None
        limit = k.const(size, u32) if isinstance(size, int) else k.cast(size, u32)
        holds = k.cast(found, u32) < limit
        what = "unsigned index" if kind.dtype == UINT else "index"
        k.check(holds, kind.varies, what, name, k.cast(given, u32), limit)
        if k.is_debug:  # The WGSL's own checks must find nothing.
            found = k.select(holds, found, 0)
        return found, holds if k.is_checked else None

    key = "index", index.value, kind, size if isinstance(size, int) else id(size)
    return k.once(key, find)  # type: ignore[no-any-return]


def _narrowed(k: Writer, index: Traced) -> Value:
    """One of 64 bits that does not fit stays out of range."""
    value, (low, high) = index.value, range_of(INT)
    if value.type.bits == 64 and not index.type.fits(INT):
        value = k.binary("min", value, high)
        value = k.binary("max", value, low) if index.type.low < 0 else value
    return k.codec(INT).cast(value)


def short_length(k: Writer, axis: PartAxis) -> int | None:
    """Its length if that is a vector's. The kernel then serves only that length."""
    length = axis.length
    if axis.example is not None:
        k.notes(axis.example[0])
        length = axis.example[1]
    return length if isinstance(length, int) and 0 < length <= LONGEST_VECTOR else None


def subscripted(k: Writer, array: ArrayPart, key: Any) -> ArrayPart:
    if isinstance(key, str):
        return _field(array, key)
    if isinstance(key, RowCopy):
        raise ArgumentError(
            "a row as an index would pick several rows in NumPy; pick them one at a time, or write "
            f"{array.name}[*row] for one element"
        )
    items = [*key] if isinstance(key, tuple) else [key]
    if len(items) > len(array.axes):
        raise ArgumentError(
            f"{array.description} has {len(array.axes)} axes, but {len(items)} indices"
        )
    start, is_valid, kept, indices = array.start, array.is_valid, [], array.indices
    for number, (item, axis) in enumerate(zip(items, array.axes, strict=False)):
        if isinstance(item, Traced) and (axis.example or array.is_whole):
            indices += ((axis.example[0] if axis.example else number, item),)
        if not isinstance(item, slice):
            at, holds = position(k, item, axis.length, array.name)
            start, is_valid = _sum(start, times(at, axis.stride)), both(is_valid, holds)
        elif item == slice(None):
            kept.append(axis)
        elif length := axis.length if isinstance(axis.length, int) else short_length(k, axis):
            places = range(length)[item]
            start = _sum(start, times(places.start, axis.stride))
            kept.append(PartAxis(len(places), times(places.step, axis.stride)))
        else:
            raise ArgumentError(
                f"this axis of '{array.name}' is too long to slice; add to the index"
            )
    return dataclasses.replace(
        array,
        axes=(*kept, *array.axes[len(items) :]),
        start=start,
        is_valid=is_valid,
        varies=array.varies or varies(*items),
        is_whole=False,
        indices=indices,
    )


def _field(array: ArrayPart, name: str) -> ArrayPart:
    fields: Any = array.dtype.fields or {}
    if name not in fields:
        raise ArgumentError(f"{array.description} has no field or attribute '{name}'")
    dtype, offset = fields[name][:2]
    return dataclasses.replace(
        array,
        dtype=dtype.base,
        axes=array.axes + _dense(dtype.shape, dtype.base.itemsize, array.storage),
        start=_sum(array.start, offset // array.storage.unit),
        grain=math.gcd(array.grain, offset, *[dtype.base.itemsize] * bool(dtype.shape)),
        is_whole=array.is_whole and bool(array.axes),
    )


def _vector_shape(k: Writer, array: ArrayPart) -> list[int] | None:
    """That of a number, a vector or a matrix, if it is one."""
    if array.dtype.names or len(array.axes) > 2:
        return None
    shape: Any = [short_length(k, axis) for axis in array.axes]
    return None if None in shape else shape


def address(k: Writer, array: ArrayPart) -> Value:
    return k.const(array.start, i32) if isinstance(array.start, int) else array.start


def loaded(k: Writer, array: ArrayPart) -> Any:
    """Its values if it is as small as a matrix, and else itself."""
    if (shape := _vector_shape(k, array)) is None:
        return array
    if shape:
        return RowCopy([loaded(k, _item(array, n)) for n in range(shape[0])])
    check_numeric("a kernel", array.dtype)
    storage = array.storage
    k.notes(("read", storage.key))
    kind = array.element or NumberType.whole(array.dtype)
    value = storage.load(address(k, array), array.dtype, array.grain)
    value = k.marked(value, "load", element=array)
    return Traced(value, kind._replace(varies=array.varies or storage.is_written))


def _item(array: ArrayPart, index: int) -> ArrayPart:
    """Along a first axis whose length is known."""
    start = _sum(array.start, times(index, array.axes[0].stride))
    return dataclasses.replace(array, axes=array.axes[1:], start=start)


def writing(k: Writer, array: ArrayPart) -> contextlib.AbstractContextManager[None]:
    if array.storage.space == TABLE:
        raise ArgumentError(f"'{array.name}' is a constant; pass it as an argument to write to it")
    if array.source is not None:
        k.notes(("argument written", array.source))
    if array.storage.space != LOCAL:
        return k.acting(array.is_valid)
    return contextlib.nullcontext() if array.is_valid is None else k.when(array.is_valid)


def elements(k: Writer, array: ArrayPart, value: Any) -> list[tuple[ArrayPart, Any]]:
    """Each number of a small array, with its part of a value that is assigned to it."""
    if array.dtype.names and not array.axes:
        names = array.dtype.names
        if isinstance(value, ArrayPart) and value.dtype == array.dtype and not value.axes:
            value = tuple([loaded(k, _field(value, name)) for name in names])
        if not isinstance(value, tuple) or len(value) != len(names):
            raise ArgumentError(
                f"a record of '{array.name}' takes another, or a tuple of its fields"
            )
        pairs = zip(names, value, strict=True)
        return [each for name, part in pairs for each in elements(k, _field(array, name), part)]
    if (shape := _vector_shape(k, array)) is None:
        raise ArgumentError(
            f"{array.description} is no number, and no vector or matrix of up to {LONGEST_VECTOR} "
            "along each axis; give all its indices, in a loop"
        )
    if not shape:
        return [(array, value)]
    is_split = arithmetic.depth(value) >= len(shape)
    if is_split and len(value) not in (1, shape[0]):
        raise ArgumentError(
            f"{described(value)} does not fit a row of {shape[0]} of '{array.name}'"
        )
    parts = [value[n % len(value)] if is_split else value for n in range(shape[0])]
    return [each for n, part in enumerate(parts) for each in elements(k, _item(array, n), part)]


def store(k: Writer, array: ArrayPart, value: Any) -> None:
    pairs = [(at, arithmetic.converted(k, x, at.dtype)) for at, x in elements(k, array, value)]
    with writing(k, array):
        for at, x in pairs:
            k.marked(x.value, "store", x.value, element=at)
            at.storage.store(address(k, at), at.dtype, at.grain, x.value)
