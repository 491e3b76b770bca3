"""A graph's values, which are on the device or, if they are small, on the host."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..arrays.array import Array
from ..arrays.namespace import MODULES
from ..core.layout import DType
from ..core.promotion import FLOAT, HALF, is_bfloat

#: The array functions of the package's top level.
emc: Any = SimpleNamespace(**{name: getattr(m, name) for m in MODULES for name in m.__all__})

#: The host works on shapes, which are integers, and on the few floats that scale them.
_MOST_INTEGERS, _MOST_FLOATS = 1024, 8


def fits_host(size: int, dtype: DType) -> bool:
    return size <= (_MOST_INTEGERS if dtype.kind in "biu" else _MOST_FLOATS)


def stays_on_host(value: Any) -> bool:
    return type(value) is np.ndarray and fits_host(value.size, value.dtype)


def space(*values: Any) -> Any:
    """The array functions for some values: ours if any is on the device, and else NumPy's."""
    return emc if Array in map(type, values) else np


def is_narrow(dtype: DType) -> bool:
    return dtype == HALF or is_bfloat(dtype)


def widened(value: Any) -> Any:
    is_array = isinstance(value, Array | np.ndarray | np.generic)
    return value.astype(FLOAT) if is_array and is_narrow(value.dtype) else value


def along(x: Any, axis: int, key: Any) -> Any:
    """`x` indexed along one axis."""
    return x[(*[slice(None)] * checked_axis(axis, x.ndim), key, ...)]


def checked_axis(axis: int, rank: int) -> int:
    """Unlike the one in `core`, it names no operation: the runner adds the node and its shapes."""
    return np.lib.array_utils.normalize_axis_index(axis, rank)


def on_axis(vector: Any, axis: int, rank: int) -> Any:
    """A vector with axes of length 1 after it, so that it broadcasts along `axis`."""
    return vector.reshape(vector.size, *[1] * (rank - 1 - checked_axis(axis, rank)))
