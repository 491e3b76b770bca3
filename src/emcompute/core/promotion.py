"""Which dtypes an operation works in: NumPy 2's rules."""

from typing import Any

import numpy as np

from ..errors import ArgumentError, UnsupportedError
from .layout import DType

#: C's names. Planners count positions in INT, and users get them as LONG.
BOOL, INT, UINT, LONG = map(np.dtype, (np.bool_, np.int32, np.uint32, np.int64))
FLOAT, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
HALF: DType = np.dtype(np.float16)
COMPLEX: DType = np.dtype(np.complex64)

TAKE_A_PART = "take .real, .imag or abs()"


def bfloat() -> DType:
    """Its kind is "V", like a record's. Only casts and functions that move elements ever see it."""
    import ml_dtypes  # That takes most of a second, so only a program that needs it waits.

    found: DType = np.dtype(ml_dtypes.bfloat16)
    return found


def is_bfloat(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def check_numeric(operation: str, *dtypes: DType) -> None:
    for dtype in dtypes:
        if dtype.kind not in "biufc":
            advice = "cast it to float32" if is_bfloat(dtype) else "use a field or a view of it"
            raise UnsupportedError(f"{operation}: there is no arithmetic on {dtype}; {advice}")


def computed(dtype: DType) -> DType:
    """The dtype that functions see in its place."""
    return FLOAT if is_bfloat(dtype) else dtype


def check_real(operation: str, *dtypes: DType) -> None:
    check_numeric(operation, *dtypes)
    for dtype in dtypes:
        if dtype.kind == "c":
            raise ArgumentError(f"{operation} is not defined for {dtype}; {TAKE_A_PART}")


def check_casting(operation: str, casting: Any) -> None:
    known = "no", "equiv", "safe", "same_kind", "unsafe"
    if not isinstance(casting, str) or casting not in known:
        raise ArgumentError(f"{operation}: casting is {casting!r}; use one of {', '.join(known)}")


def check_cast(source: DType, target: DType, operation: str, casting: Any) -> None:
    check_casting(operation, casting)
    check_keeps_parts(operation, source, target)
    # NumPy casts records by the position of their fields, whatever their names.
    if source.names != target.names or not np.can_cast(source, target, casting):
        raise ArgumentError(
            f"{operation}: {source} values do not fit an array of {target}; cast them with astype"
        )


def check_keeps_parts(operation: str, source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        raise ArgumentError(
            f"{operation}: {target} would drop the imaginary parts of {source}; {TAKE_A_PART}"
        )


def promote(*kinds: Any) -> DType:
    """The dtype that holds them all. The type of a Python number gives way to a dtype."""
    given = [kind() if isinstance(kind, type) else kind for kind in kinds]
    brains = [x for x in given if isinstance(x, np.dtype) and is_bfloat(x)]
    if brains:  # Versions of ml_dtypes differ. It promotes as float16 does, but for float16 itself.
        others = [x for x in given if not any(x is each for each in brains)]
        found = promote(HALF, *others)
        has_half = any(getattr(x, "dtype", x) == HALF for x in others)
        return found if found != HALF else FLOAT if has_half else brains[0]
    try:
        return np.result_type(*given)
    except np.exceptions.DTypePromotionError:
        names = " and ".join(str(np.result_type(each)) for each in given)
        raise ArgumentError(
            f"{names} have no common dtype; take a field of a structured array"
        ) from None


def keeps_all_digits(*dtypes: DType) -> bool:
    """Whether floats that have no dtype become float64 beside these. They stay float32 only alone
    or among narrow floats, so that a float64 result is never made of rounded values."""
    numeric = [dtype for dtype in map(computed, dtypes) if dtype.kind in "biufc"]
    return bool(numeric) and promote(*numeric, float).char in "dD"


def accumulator(dtype: DType) -> DType:
    """The dtype, of four bytes or more, in which many values are added up."""
    return dtype if dtype.itemsize >= 4 else FLOAT if dtype.kind == "f" else INT


def total_dtype(dtype: DType) -> DType:
    """That of a sum or a product."""
    return dtype if dtype.kind in "fc" else np.dtype("u8" if dtype.kind == "u" else "i8")


def layer_dtype(x: DType, *weights: DType) -> DType:
    """That in which a layer takes its input. `image / 255` is float64 by NumPy's rules, which would
    turn every later layer float64 too, so narrow weights round such an input to float32."""
    are_narrow = weights and all(each in (HALF, FLOAT) for each in weights)
    return FLOAT if are_narrow and x.kind in "iuf" and promote(x, *weights) == DOUBLE else x
