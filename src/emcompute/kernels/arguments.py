"""Turns the Python values given to a kernel into memory of the declared layout."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..compiler.wgsl.dtypes import dtype_of, element_dtype, header_dtype
from ..compiler.wgsl.packing import Packer, packer
from ..compiler.wgsl.types import (
    ArrayType,
    ScalarType,
    StructType,
    VectorType,
    runtime_array,
    unwrapped,
    walk,
)
from ..core.geometry import round_up
from ..core.layout import BYTE, RAW, part_dtype
from ..errors import ArgumentError
from ..resident import host
from ..resident.sampler import Sampler
from ..resident.surface import ResidentTexture
from ..resident.view import Resident, View
from .parameter import Parameter

_VALUES = (int, float, dict, list, tuple, str, np.number, np.bool_)


class Items(NamedTuple):
    """Host memory from C, with the size of its items and their dtype, which may be RAW."""

    memory: memoryview
    size: int
    dtype: np.dtype[Any]


class Converter:
    """Checks and converts the arguments of one parameter."""

    def __init__(self, parameter: Parameter, in_python: bool) -> None:
        self._in_python = in_python
        self.parameter = parameter
        self._type = kind = parameter.variable.type
        self._what = parameter.what
        self._element = element_dtype(kind)
        self._header = header_dtype(kind)
        self._tail = runtime_array(kind)
        self._scalars = {dtype_of(inner) for inner in walk(kind) if isinstance(inner, ScalarType)}
        self._is_padded = not self._element.base.names and self._element.shape[-1:] == (4,)
        self._is_padded &= any(
            isinstance(inner, VectorType) and inner.count == 3 for inner in walk(kind)
        )

    @functools.cached_property
    def pack(self) -> Packer:
        return packer(self._type, self._what)

    def narrower(self, value: Any) -> np.dtype[Any] | None:
        """The 32-bit dtype that an int64 argument is converted to, or None for no conversion."""
        dtype = getattr(value, "dtype", RAW)
        if (dtype.kind, dtype.itemsize, len(self._scalars)) != ("i", 8, 1):
            return None
        (own,) = self._scalars
        return own if own.kind in "iu" and own.itemsize == 4 else None

    def bound_size(self, value: Any) -> int:
        """The size in bytes of an array or of memory as the kernel will see it."""
        return getattr(value, "nbytes", 0) // (1 if self.narrower(value) is None else 2)

    def convert(self, value: Any) -> "bytes | memoryview | View | np.ndarray[Any, Any]":
        """Packed bytes, raw memory, or an array whose dtype and shape suit the declaration."""
        if isinstance(value, Resident):
            view = value._view
            if view.dtype != RAW:
                self._check_array(view)
            elif len(view.shape) > 1:
                self._check_stride(view.shape[-1])
            self._check_room(self.bound_size(view))
            if self.parameter.variable.written:
                view.check_writable(self._what)
            return view
        if isinstance(value, ResidentTexture | Sampler):
            raise ArgumentError(
                f"{self._what} is a buffer of {self._type} but got a {type(value).__name__}; "
                "pass an array"
            )
        if isinstance(value, Items):
            self._check_items(value)
            value = value.memory
        is_complex = isinstance(value, complex | np.complexfloating)
        if is_complex and not isinstance(self._type, ScalarType):
            value = float(value.real), float(value.imag)
        memory = None if isinstance(value, _VALUES) else self._memory_of(value)
        if memory is None:
            if self.parameter.slot.kind == "read_write":
                raise ArgumentError(
                    f"{self._what} is declared read_write but got {type(value).__name__}; "
                    "pass an array, which can take the results"
                )
            return self.pack(value)
        is_array = isinstance(memory, np.ndarray)
        if is_array:
            self._check_array(memory)
        self._check_room(self.bound_size(memory))
        is_writable = memory.flags.writeable if is_array else not memory.readonly
        if self.parameter.variable.written and not is_writable:
            raise ArgumentError(
                f"{self._what} is written by the kernel but got read-only memory; "
                "pass a writable copy"
            )
        if is_array and self.parameter.variable.written and host.overlaps_itself(memory):
            raise ArgumentError(
                f"{self._what} is written by the kernel but its elements overlap; pass a copy"
            )
        return memory  # type: ignore[no-any-return]

    def _memory_of(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return value
        if isinstance(value, np.ma.MaskedArray):
            raise ArgumentError(f"{self._what} got a masked array; pass its .filled(value)")
        if isinstance(value, np.void):
            return None
        try:
            view = memoryview(value)
        except (TypeError, ValueError):
            if not hasattr(value, "__array__"):
                return None
            if self.parameter.variable.written and not isinstance(value, np.ndarray):
                raise ArgumentError(
                    f"{self._what} is written by the kernel, and {type(value).__name__} may "
                    "hand out a copy of itself; pass a NumPy array that shares its memory"
                ) from None
            return np.asarray(value)
        if view.format in ("B", "c") and view.c_contiguous and not isinstance(value, np.ndarray):
            return view.cast("B") if view.nbytes else memoryview(bytearray())
        return np.asarray(value)

    def _check_array(self, array: Any) -> None:
        """Raise unless the array's elements, in C order, have the layout of the declared type."""
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        if (narrow := self.narrower(array)) is not None:
            dtype = narrow
        wanted, size = self._element.base, self.bound_size(array)
        if dtype.kind == "c":
            self._check_complex(dtype)
        elif self._header is not None:
            self._check_with_header(dtype, size)
        elif dtype == wanted:
            self._check_shape(array.shape, size)
        elif dtype != BYTE or wanted != np.uint32:
            raise self._dtype_error(dtype)

    def _check_items(self, items: Items) -> None:
        scalars, dtype = self._scalars, items.dtype
        is_packed = dtype.kind in "iub" and any(each.kind in "iu" for each in scalars)
        if dtype.kind == "c":
            self._check_complex(dtype)
        elif dtype not in (*scalars, BYTE, RAW) and not (is_packed and dtype.itemsize <= 4):
            raise self._dtype_error(dtype)
        if dtype == RAW or items.size > dtype.itemsize:  # Structs, or rows of numbers.
            self._check_stride(items.size)

    def _check_complex(self, dtype: np.dtype[Any]) -> None:
        """A complex element is a struct of two floats. C may also see their bits as integers."""
        part = part_dtype(dtype)
        if any(x != part and (x.kind == "f" or self._in_python) for x in self._scalars):
            raise ArgumentError(
                f"{self._what} is declared {self._type} but got {dtype}, which binds to "
                f"array<vec2<f{4 * dtype.itemsize}>>"
            )
        self._check_stride(dtype.itemsize)

    def _check_stride(self, size: int) -> None:
        """Raise if the kernel would misread structs of `size` bytes. A size of 1 is untyped memory.
        An array of scalars takes any struct. An array of unpadded vectors takes a struct of several
        whole vectors, and if they are of integers, several structs packed into one vector."""
        kind, element = unwrapped(self._type), self._element
        if not isinstance(kind, ArrayType) or size in (1, kind.stride):
            return
        is_plain = not (element.base.names or self._is_padded)
        packs = element.base.kind in "iu" and not kind.stride % size
        if not (is_plain and (not element.shape or not size % kind.stride or packs)):
            raise self.parameter.stride_error(kind.stride, size)

    def _dtype_error(self, given: np.dtype[Any]) -> ArgumentError:
        problem = f"{self._what} is declared {self._type} but got {given}"
        return ArgumentError(f"{problem}; {self._remedy()}")

    def _remedy(self) -> str:
        name, wanted = self.parameter.variable.name, self._element.base
        if not self._in_python:
            return "pass structs of its layout" if wanted.names else f"pass {wanted} values"
        if wanted.names:
            return f"make it with dtype=kernel.bindings['{name}'].dtype, which is {wanted}"
        if self.parameter.variable.written:  # The results would go to the cast's temporary copy.
            return f"make it with dtype=np.{wanted}, since the kernel writes to it"
        return f"pass {name}.astype(np.{wanted})"

    def _check_shape(self, shape: tuple[int, ...], size: int) -> None:
        if self._is_padded and shape[-1:] != (4,):
            raise ArgumentError(
                f"{self._what} is declared {self._type}, whose vec3 takes the room of four "
                f"values, but got shape {shape}; pad the last axis to 4"
            )
        if self._tail is not None and size % self._element.itemsize:
            raise ArgumentError(
                f"{self._what} is declared {self._type}, but shape {shape} is not a whole "
                f"number of its {self._element.itemsize}-byte elements"
            )

    def _check_room(self, size: int) -> None:
        if self._tail is not None and size >= self._type.size:
            start, stride = self._tail[0], self._tail[1].stride
            if (size - start) % stride and (round_up(size, 4) - start) % stride:
                raise ArgumentError(
                    f"{self._what} is declared {self._type}, but its {size} bytes do not end "
                    f"with a whole {stride}-byte element"
                )
        if self._tail is None and size > round_up(self._type.size, max(self._type.align, 4)):
            raise ArgumentError(
                f"{self._what} is declared {self._type}, which has no room for {size} bytes; "
                f"pass a part of {self._type.size}{self.parameter.layout}"
            )

    def _check_with_header(self, dtype: np.dtype[Any], size: int) -> None:
        assert isinstance(self._type, StructType)
        assert self._header is not None
        header: Any = self._header.fields
        fields: Any = dtype.fields or {}
        name, _, offset = self._type.members[-1]
        is_whole = (
            name in fields
            and size == dtype.itemsize
            and all(fields.get(member) == header[member] for member in header)
            and (fields[name][0].base, fields[name][1]) == (self._element.base, offset)
        )
        if not (is_whole or dtype == BYTE or self._scalars == {dtype}):
            raise ArgumentError(
                f"{self._what} is declared {self._type}, a header and an array, but got {dtype}; "
                "pass uint8 memory and fill it through views of .header_dtype and .dtype"
            )
