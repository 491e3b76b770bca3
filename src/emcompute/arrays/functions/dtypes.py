"""The dtypes and constants, and what can be asked about them and about the library."""

import builtins
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.geometry import MAX_RANK
from ...core.layout import DType
from ...core.promotion import LONG, computed, is_bfloat, promote
from ...errors import ArgumentError
from ...resident.view import Scalar
from ...runtime.device import Device, default_device
from ..conversion import default_dtype, storable
from ..operators import API_VERSIONS

__all__ = [
    "__array_api_version__",
    "__array_namespace_info__",
    "bool",
    "bool_",
    "can_cast",
    "complex64",
    "complex128",
    "complexfloating",
    "dtype",
    "e",
    "errstate",
    "finfo",
    "float16",
    "float32",
    "float64",
    "floating",
    "iinfo",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "integer",
    "isdtype",
    "isscalar",
    "issubdtype",
    "nan",
    "newaxis",
    "pi",
    "printoptions",
    "result_type",
    "set_printoptions",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

__array_api_version__ = API_VERSIONS[-1]

e, inf, nan, newaxis, pi = math.e, math.inf, math.nan, None, math.pi

bool = bool_ = np.bool_
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
complex64, complex128, complexfloating = np.complex64, np.complex128, np.complexfloating
#: NumPy's names for C's types and for the kinds of dtype, and its helpers that need no values.
_OTHER_NAMES = """
    byte ubyte short ushort intc uintc int_ uint long ulong longlong ulonglong intp uintp half
    single double csingle cdouble generic number inexact signedinteger unsignedinteger
    True_ False_ euler_gamma promote_types iscomplexobj isrealobj ndindex s_ index_exp
    seterr geterr get_printoptions
""".split()  # noqa: SIM905
globals().update({name: getattr(np, name) for name in _OTHER_NAMES})
__all__ += _OTHER_NAMES
dtype, floating, integer, issubdtype = np.dtype, np.floating, np.integer, np.issubdtype
#: These are NumPy's own, because devices never warn, and arrays print by NumPy's options.
errstate = np.errstate
printoptions, set_printoptions = np.printoptions, np.set_printoptions


def isscalar(element: Any) -> builtins.bool:
    """Whether it is a number, or a value such as `a[0]` or `a.sum()`.

    Example:
        emc.isscalar(emc.ones(2).sum())  # True
    """
    return isinstance(getattr(element, "_view", None), Scalar) or np.isscalar(element)


def _dtype_of(value: Any) -> DType:
    return storable(value if isinstance(value, type) else getattr(value, "dtype", value))


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    resolution: float
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float dtype, of a complex one's parts, or of an array's, as Python's numbers.

    Example:
        emc.finfo(emc.float16).max  # 65504.0
    """
    if computed(own := _dtype_of(type)).kind not in "fc":
        raise ArgumentError(f"finfo: {own} is no float dtype")
    facts = (sys.modules["ml_dtypes"] if is_bfloat(own) else np).finfo(own)
    sizes = facts.eps, facts.max, facts.min, facts.smallest_normal, facts.tiny, facts.resolution
    return FloatInfo(facts.bits, *map(float, sizes), facts.dtype)  # type: ignore[arg-type, call-arg]


def iinfo(type: Any, /) -> "np.iinfo[Any]":
    """The limits of an integer dtype or of an array's.

    Example:
        emc.iinfo(emc.int8).min  # -128
    """
    if (own := _dtype_of(type)).kind not in "iu":
        raise ArgumentError(f"iinfo: {own} is no integer dtype")
    return np.iinfo(own)


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> builtins.bool:
    """Whether one dtype, or an array's, casts to another by one of NumPy's rules.

    Example:
        emc.can_cast(emc.int16, emc.uint32)  # False
    """
    return np.can_cast(_dtype_of(from_), _dtype_of(to), casting)


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as "integral", or one of a tuple of those.

    Example:
        emc.isdtype(emc.float32, "real floating")  # True
    """
    try:
        return np.isdtype(_dtype_of(dtype), kind)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"isdtype: {error}") from None


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on some arrays, dtypes and numbers gives.

    Example:
        emc.result_type(emc.int8, emc.uint8, 1).itemsize  # 2
    """
    if not arrays_and_dtypes:
        raise ArgumentError("result_type: give at least one array or dtype")
    weak = (builtins.bool, int, float, complex)
    return promote(*[type(x) if type(x) in weak else _dtype_of(x) for x in arrays_and_dtypes])


class NamespaceInfo:
    """The array API standard's inspection. Every device has every dtype."""

    def __init__(self) -> None:
        self._float = default_dtype(float)

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """Only the default one, because listing the others would open them."""
        return (default_device(),)

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        return {
            "real floating": self._float,
            "complex floating": promote(self._float, complex),
            "integral": LONG,
            "indexing": LONG,
        }

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes that the standard names, which leaves out float16."""
        standard = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()]  # noqa: SIM905
        return {each.name: each for each in standard if kind is None or isdtype(each, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The array API standard's inspection.

    Example:
        emc.__array_namespace_info__().capabilities()["max dimensions"]  # 8
    """
    return NamespaceInfo()
