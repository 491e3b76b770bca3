"""The NumPy dtypes that have the layout of WGSL types."""

from typing import Any

import numpy as np

from .types import Array, Member, Scalar, Struct, Type, Vector, element_of, runtime_array, unwrapped


def dtype_of(kind: Type, padded: bool = False) -> np.dtype[Any]:
    """The dtype of a fixed-size type; `padded` gives a `vec3` the fourth slot of its stride."""
    if isinstance(kind, Scalar):
        return np.dtype(kind.numpy)
    if isinstance(kind, Struct):
        return _record(kind.members, kind.size)
    if isinstance(kind, Vector):
        count = kind.align // kind.stride if padded else kind.count
        return np.dtype((kind.element.numpy, (count,)))
    inner = dtype_of(kind.element, padded=True)
    return np.dtype((inner.base, (kind.count or 0, *inner.shape)))


def element_dtype(kind: Type) -> np.dtype[Any]:
    """The dtype of one element of a binding."""
    is_array = runtime_array(kind) is not None or isinstance(unwrapped(kind), Array)
    return dtype_of(element_of(kind), padded=is_array)


def header_dtype(kind: Type) -> np.dtype[Any] | None:
    """The dtype of the members before a run-time sized array, if there are any."""
    tail = runtime_array(kind)
    if tail is None or not isinstance(kind, Struct) or len(kind.members) == 1:
        return None
    return _record(kind.members[:-1], tail[0])


def whole_dtype(kind: Struct, count: int) -> np.dtype[Any]:
    """The dtype of a header together with so many elements of the run-time sized array after it."""
    name, tail, offset = kind.members[-1]
    sized = Array(element_of(tail), count)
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
