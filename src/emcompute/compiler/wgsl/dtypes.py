"""The NumPy dtypes that have the layout of WGSL types."""

from typing import Any

import numpy as np

from .types import (
    ArrayType,
    DataType,
    Member,
    ScalarType,
    StructType,
    VectorType,
    element_of,
    runtime_array,
    unwrapped,
)


def dtype_of(kind: DataType, padded: bool = False) -> np.dtype[Any]:
    """The dtype of a fixed-size type; `padded` gives a `vec3` the fourth slot of its stride."""
    if isinstance(kind, ScalarType):
        return np.dtype(kind.numpy)
    if isinstance(kind, StructType):
        return _record(kind.members, kind.size)
    if isinstance(kind, VectorType):
        count = kind.align // kind.stride if padded else kind.count
        return np.dtype((kind.element.numpy, (count,)))
    inner = dtype_of(kind.element, padded=True)
    return np.dtype((inner.base, (kind.count or 0, *inner.shape)))


def element_dtype(kind: DataType) -> np.dtype[Any]:
    """The dtype of one element of a binding."""
    is_array = runtime_array(kind) is not None or isinstance(unwrapped(kind), ArrayType)
    return dtype_of(element_of(kind), padded=is_array)


def header_dtype(kind: DataType) -> np.dtype[Any] | None:
    """The dtype of the members before a run-time sized array, if there are any."""
    tail = runtime_array(kind)
    if tail is None or not isinstance(kind, StructType) or len(kind.members) == 1:
        return None
    return _record(kind.members[:-1], tail[0])


def whole_dtype(kind: StructType, count: int) -> np.dtype[Any]:
    """The dtype of a header followed by `count` elements of its run-time sized array."""
    name, tail, offset = kind.members[-1]
    sized = ArrayType(element_of(tail), count)
    return _record([*kind.members[:-1], Member(name, sized, offset)], offset + sized.size)


def _record(members: list[Member], size: int) -> np.dtype[Any]:
    return np.dtype(
        {
            "names": [member.name for member in members],
            "formats": [dtype_of(member.type) for member in members],
            "offsets": [member.offset for member in members],
            "itemsize": size,
        }
    )
