"""Turns host data into NumPy arrays of a dtype that devices store, never narrowing unasked."""

import contextvars
import struct
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from ..core.geometry import MAX_RANK, check_rank
from ..core.layout import DType
from ..core.promotion import (
    FLOAT,
    LONG,
    bfloat,
    check_cast,
    check_keeps_parts,
    computed,
    is_bfloat,
    keeps_all_digits,
    promote,
)
from ..errors import ArgumentError, UnsupportedError
from ..resident import host
from ..resident.copying import clone
from ..resident.view import View
from ..runtime.capture import recorder, refuse_in_recording
from ..runtime.engine import Engine

HostArray: TypeAlias = np.ndarray[Any, Any]
WIDER_ADVICE = "; pass dtype= to choose a wider type"

NUMERIC = [np.dtype(code) for code in "?bBhHiIlLqQefdFD"]
NUMPY_SCALARS: set[object] = {t for t in np.sctypeDict.values() if np.dtype(t) in NUMERIC}
_TYPES: dict[object, DType] = {dtype.type: dtype for dtype in NUMERIC}
_TYPES |= {kind: np.dtype(kind) for kind in (bool, int, float, complex)}

#: The dtype of floats that are given none. Calls through `emcompute.numpy` see float64 here.
default_float: contextvars.ContextVar[DType] = contextvars.ContextVar("float", default=FLOAT)


def float_unless(dtype: Any) -> DType:
    """The dtype for a `dtype=` argument that is a float by default."""
    return default_float.get() if dtype is None else storable(dtype)


def default_dtype(kind: type) -> DType:
    """That of one of Python's own numbers."""
    return promote(default_float.get(), kind) if kind in (float, complex) else _TYPES[kind]


def joinable(part: Any) -> Any:
    """A part to be joined to an array. NumPy takes a Python float as float64 there, and so do we
    where that is the default. Otherwise the float follows the array."""
    is_float = type(part) in (float, complex) and default_float.get() != FLOAT
    return default_dtype(type(part)).type(part) if is_float else part


def storable(dtype: Any) -> DType:
    """The native dtype for a `dtype=` argument."""
    if type(dtype) is type and dtype in _TYPES:
        return _TYPES[dtype]
    if hasattr(type(dtype), "__dlpack__"):
        raise ArgumentError("an array is no dtype; give its `dtype`")
    try:
        found: DType = bfloat() if type(dtype) is str and dtype == "bfloat16" else np.dtype(dtype)
    except (TypeError, ValueError):
        raise ArgumentError(f"{dtype!r} is no dtype") from None
    if not is_bfloat(found) and not _is_storable(found):
        raise UnsupportedError(
            f"arrays cannot hold {found}; they hold bool, integers, float16, bfloat16, float32, "
            "float64, complex64, complex128 and structured dtypes of those"
        )
    return found if found.isnative else found.newbyteorder("=")


def _is_storable(dtype: DType) -> bool:
    if dtype.names:
        return dtype.itemsize > 0 and all(_is_storable(dtype[name].base) for name in dtype.names)
    return dtype.newbyteorder("=") in NUMERIC


def is_python_data(data: Any, depth: int = 0) -> bool:
    """Whether it is Python's own numbers, nested or not, which have no dtype."""
    if isinstance(data, list | tuple) and depth <= MAX_RANK:
        kinds = set(map(type, data))
        is_flat = kinds <= {bool, int, float, complex}
        return is_flat or all(is_python_data(item, depth + 1) for item in data)
    return isinstance(data, range | int | float | complex) and not isinstance(data, np.generic)


def host_array(data: Any, dtype: Any = None) -> HostArray:
    """`data` as NumPy sees it, but for the default float, and cast to `dtype` if that is given."""
    wanted = None if dtype is None else storable(dtype)
    is_python = is_python_data(data)
    if isinstance(data, np.ma.MaskedArray):
        raise ArgumentError("an array has no mask; pass the masked array's .filled(value)")
    array: HostArray
    try:
        if isinstance(data, bytes):
            array = np.frombuffer(data, np.uint8)
        elif type(data) is not np.ndarray and str(getattr(data, "dtype", "")) == "torch.bfloat16":
            array = np.asarray(data.view(sys.modules["torch"].int16)).view(bfloat())
        elif hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
            array = np.from_dlpack(data)
        elif is_python and wanted is not None and computed(wanted).kind not in "fc":
            if not wanted.names:
                np.asarray(data)  # Raises for ragged data, which objects would hide.
            array = np.asarray(data, _as_objects(wanted))  # Python's own numbers, to check exactly.
        else:
            array = np.asarray(data)
    except ArgumentError:
        raise
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise ArgumentError(
            f"cannot make an array of this {type(data).__name__}: {error}"
        ) from None
    check_rank(array.shape)
    if is_python and wanted is None and array.dtype.kind in "iufcO":
        kinds = set(map(type, np.asarray(data, object).flat)) or {float}
        wanted = default_dtype(complex if complex in kinds else float if float in kinds else int)
        if wanted == LONG and array.dtype.kind == "u":
            wanted = array.dtype
    if is_python and wanted is not None:
        return exactly(array, wanted, WIDER_ADVICE if dtype is None else "")
    own = storable(array.dtype)
    check_keeps_parts("asarray", own, own if wanted is None else wanted)
    try:
        return array.astype(own if wanted is None else wanted, copy=False)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"cannot cast {own} to {wanted}: {error}") from None


def operand_dtype(data: Any, others: Iterable[Any]) -> DType | None:
    """NumPy's dtype for Python's floats, if they keep all their digits beside the other operands.
    Otherwise this is None."""
    if not is_python_data(data) or (found := _python_dtype(data)) is None or found.kind not in "fc":
        return None
    dtypes = []
    for other in others:
        if isinstance(other, list | tuple | range) and other is not data:
            own = _python_dtype(other) if is_python_data(other) else None
            dtypes.append(default_float.get() if own is not None and own.kind in "fc" else own)
        else:
            dtypes.append(getattr(other, "dtype", None))
    return found if keeps_all_digits(*[x for x in dtypes if isinstance(x, np.dtype)]) else None


def _python_dtype(data: Any) -> DType | None:
    try:
        return np.asarray(data).dtype
    except ValueError:  # It is ragged, which `host_array` reports.
        return None


def unrounded(data: Any) -> Any:
    """Python's numbers with all their digits, as beside a 64-bit array. Other data stays."""
    dtype = operand_dtype(data, [np.float64()])
    return data if dtype is None else host_array(data, dtype)


def exactly(array: HostArray, dtype: DType, advice: str = "") -> HostArray:
    """A cast that may round a float, but neither overflows nor changes an integer."""
    if array.dtype == dtype:
        return array
    if dtype.names and array.dtype.names:
        records = np.zeros(array.shape, dtype)
        for name in dtype.names:
            records[name] = exactly(array[name], dtype[name].base, advice)
        return records
    check_keeps_parts("asarray", array.dtype, dtype)
    try:
        with np.errstate(over="raise", invalid="raise"):
            cast = array.astype(dtype)
        if dtype.kind not in "biu" or (cast == array).all():
            return cast
    except (ArithmeticError, TypeError, ValueError):
        pass
    values = array.item() if array.size == 1 else "some of the values"
    raise ArgumentError(f"{dtype} cannot hold {values}{advice}")


def assignable(data: Any, dtype: DType, operation: str, casting: Any) -> HostArray:
    """Host data as values for an existing array. NumPy data must cast by the given rule. An
    "unsafe" cast drops fractions as NumPy's does, but still refuses what overflows."""
    truncates = casting == "unsafe" and dtype.kind in "biu"
    if is_python_data(data):
        return truncated(data, dtype, operation) if truncates else host_array(data, dtype)
    array = host_array(data)
    check_cast(array.dtype, dtype, operation, casting)
    if truncates and array.dtype.kind != "b":
        array = np.asarray(array != 0 if dtype.kind == "b" else np.trunc(array))
    return exactly(array, dtype)


def truncated(data: Any, dtype: DType, operation: str) -> HostArray:
    """Python's numbers as integers or bools, as NumPy takes them."""
    try:
        array = np.array(data, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        values = data if isinstance(data, int | float | complex) else "these values"
        raise ArgumentError(f"{operation}: {dtype} cannot hold {values}: {error}") from None
    check_rank(array.shape)
    return array


def item_bytes(value: Any, dtype: DType, operation: str, casting: Any = "unsafe") -> bytes:
    """One value as an element of a dtype."""
    if type(value) is float:  # Most values are ones that every such dtype holds.
        is_safe = dtype.kind == "f" and abs(value) < 65504
    else:
        kinds = "biuf" if type(value) is bool else "iuf" if type(value) is int else ""
        is_safe = dtype.kind in kinds and 0 <= value < 128
    if is_safe:
        return struct.pack(dtype.char, value)
    array = assignable(value, dtype, operation, casting)
    if array.shape:
        raise ArgumentError(f"{operation}: the value has shape {array.shape}; give a single value")
    return array.tobytes()


def uploaded(engine: Engine, data: Any, dtype: Any = None) -> View:
    if engine.adapter.exports_to and recorder():  # It is stored, and each run starts from that.
        return clone(host.frozen(engine, host_array(data, dtype)))
    refuse_in_recording("making an array of host data")
    return host.frozen(engine, host_array(data, dtype))


def _as_objects(dtype: DType) -> DType:
    """The same structure, which makes NumPy read tuples as records, with nothing converted yet."""
    if not dtype.names:
        return np.dtype(object)
    return np.dtype([(n, _as_objects(dtype[n].base), dtype[n].shape) for n in dtype.names])


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex) or type(value) in NUMPY_SCALARS
