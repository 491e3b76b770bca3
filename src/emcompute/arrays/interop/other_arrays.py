"""Leaves a call to another library's array that knows NumPy's protocols (NEP 13 and 18).

Such an array may have units or labels, which taking its bare values would drop.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...resident.view import Resident
from ..conversion import NUMPY_SCALARS

_PLAIN = np.ndarray.__array_ufunc__


def has_opted_out(value: Any) -> bool:
    """Whether it takes no part in ufuncs, so that Python should try its own operator."""
    return getattr(type(value), "__array_ufunc__", _PLAIN) is None


def are_among(values: Iterable[Any]) -> bool:
    for value in values:
        is_known = type(value) in NUMPY_SCALARS or isinstance(value, Resident)
        if not is_known and getattr(type(value), "__array_ufunc__", _PLAIN) is not _PLAIN:
            return True
    return False


def hand_over(ufunc: np.ufunc, values: Sequence[Any], out: Any) -> Any:
    """Call the ufunc, as NumPy's operators do. It asks each operand in turn, and ours declines."""
    for value in values:
        if has_opted_out(value):
            raise TypeError(f"{ufunc.__name__}: a {type(value).__name__} takes no part in ufuncs")
    introduce(*[value for value in values if isinstance(value, Resident)])
    return ufunc(*values) if out is None else ufunc(*values, out=out)


def introduce(*arrays: Any) -> None:
    """Register the arrays' types as Dask chunk types, because Dask declines any other operand."""
    dask = sys.modules.get("dask.array.chunk_types")
    if dask is None or not hasattr(dask, "is_valid_chunk_type"):
        return
    for array in arrays:
        if not dask.is_valid_chunk_type(type(array)):
            dask.register_chunk_type(type(array))
