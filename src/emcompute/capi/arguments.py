"""Reads emc_dtype and emc_argument."""

import functools
from typing import Any

import numpy as np

from ..arrays.conversion import storable
from ..core.layout import RAW, DType
from ..errors import ArgumentError
from ..kernels.arguments import Items
from ..runtime.queue.submission import LARGEST_CONSTANT
from ..webgpu.native import CData
from .pointers import ffi, items, memory, text
from .tables import arrays, matrices, samplers, textures

_CODES = ffi.typeof("emc_dtype").relements
_NAMES = {code: name.removeprefix("EMC_").lower() for name, code in _CODES.items()}
_ARRAY, _NUMBER, _VALUE, _MEMORY, _INTEGER, _TEXT, _INTEGERS = range(1, 8)  # emc_argument_kind
_TEXTURE, _SAMPLER, _VALUE_ITEMS, _MEMORY_ITEMS, _COMPLEX, _SPARSE = range(8, 14)


@functools.cache
def dtype_for(code: int) -> DType:
    if code not in _NAMES:
        raise ArgumentError(f"{code} is no emc_dtype")
    return RAW if _NAMES[code] == "raw" else storable(_NAMES[code])


@functools.cache
def code_of(dtype: DType) -> int:
    code: int = _CODES["EMC_RAW" if dtype == RAW else f"EMC_{dtype.name.upper()}"]
    return code


def argument_value(argument: CData, is_for_kernel: bool) -> Any:
    """The Python value that an emc_argument stands for."""
    kind = argument.kind
    if kind == _ARRAY:
        return arrays[argument.array]
    if kind == _NUMBER:
        return argument.number
    if kind == _INTEGER:
        is_bool = not is_for_kernel and argument.dtype == _CODES["EMC_BOOL"]
        return bool(argument.integer) if is_bool else argument.integer
    if kind == _COMPLEX:
        return complex(argument.number, np.int64(argument.integer).view(np.float64))
    if kind == _TEXT:
        return text(ffi.cast("char *", argument.data), "an argument's text")
    if kind in (_TEXTURE, _SAMPLER):
        return (textures if kind == _TEXTURE else samplers)[argument.data]
    if kind == _SPARSE:
        return matrices[argument.data]
    if kind not in (_VALUE, _MEMORY, _INTEGERS, _VALUE_ITEMS, _MEMORY_ITEMS):
        raise ArgumentError(f"{kind} is no emc_argument_kind")
    data = memory(argument.data, argument.size, "an argument's data")
    dtype = dtype_for(argument.dtype)
    if dtype is RAW and not is_for_kernel:
        dtype = _pointee_dtype(argument)
    if kind in (_VALUE, _VALUE_ITEMS):
        data = data.toreadonly()
    if kind in (_VALUE_ITEMS, _MEMORY_ITEMS):
        size = argument.integer
        is_whole = size % dtype.itemsize == 0 if is_for_kernel else size == dtype.itemsize
        if size < 1 or len(data) % size or not (dtype is RAW or is_whole):
            raise ArgumentError(f"an argument's {len(data)} bytes are no items of {size} bytes")
        return Items(data, size, dtype) if is_for_kernel else np.frombuffer(data, dtype)
    if dtype is RAW:  # A launch on arrays and small `bytes` takes the short path.
        return bytes(data) if kind == _VALUE and len(data) <= LARGEST_CONSTANT else data
    if len(data) % dtype.itemsize:
        raise ArgumentError(f"an argument's {len(data)} bytes are no whole number of {dtype}")
    values = np.frombuffer(data, dtype)
    return tuple(values.tolist()) if kind == _INTEGERS else values


def _pointee_dtype(argument: CData) -> DType:
    """An operation would read raw bytes as uint8, so use the float type that the header noted."""
    if argument.kind in (_VALUE, _MEMORY) and argument.number and argument.integer in (4, 8):
        return np.dtype(f"f{argument.integer}")
    raise ArgumentError(
        "an operation needs the dtype of its host data; give it to emc_argument_value_items"
    )


def read_arguments(
    arguments: CData, count: int, what: str, is_for_kernel: bool = False
) -> tuple[list[Any], list[str]]:
    """The values of all arguments, and the names of the named ones, which come last."""
    if not arguments or count > 64:
        items(arguments, count, "arguments")
    values, names, known = [], [], arrays.objects
    for position in range(count):
        argument = arguments[position]
        array = known.get(argument.array) if argument.kind == _ARRAY else None
        values.append(argument_value(argument, is_for_kernel) if array is None else array)
        if pointer := argument.name:
            names.append(text(pointer, "an argument's name"))
        elif names:
            raise ArgumentError(f"{what}: an argument with no name comes after one with a name")
    if len(names) > 1 and len(set(names)) < len(names):
        raise ArgumentError(f"{what}: an argument's name is given twice")
    return values, names


def read_variables(arguments: CData, count: int) -> dict[str, Any]:
    values, names = read_arguments(arguments, count, "expression")
    if len(names) < len(values):
        raise ArgumentError("expression: every argument needs a name")
    return dict(zip(names, values, strict=True))
