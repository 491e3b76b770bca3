"""What an expression stands for while a kernel is compiled.

A value that is known then is the Python object itself. A number that only the GPU knows is
`Traced`. Tuples and vectors hold either kind. Arrays are in `memory`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...arrays.dispatch import StandIn
from ...compiler.ir import Value
from ...core.layout import DType
from ...core.promotion import BOOL, INT, LONG, promote
from ...errors import ArgumentError
from ...graph.functions import Call

#: The longest row of an array that is a vector.
LONGEST_VECTOR = 4
#: A number of a launch: ("threads", axis), ("workgroups", axis), ("surplus", axis), ("shape",
#: argument, axis) or ("number", position); or one that `proofs.size_of` derives from another.
Size: TypeAlias = tuple[Any, ...]


class NumberType(NamedTuple):
    """All that is known of a number. A weak one is Python's: it gives way to the dtype beside it,
    and `dtype` only says how it is held."""

    dtype: DType
    is_weak: bool = False
    #: Whether it may differ between the threads of a workgroup.
    varies: bool = False
    #: The range of an integer.
    low: int = 0
    high: int = 0

    @classmethod
    def whole(cls, dtype: DType, is_weak: bool = False, varies: bool = False) -> "NumberType":
        return cls(dtype, is_weak, varies, *range_of(dtype))

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "biu"

    def fits(self, dtype: DType) -> bool:
        low, high = range_of(dtype)
        return low <= self.low and self.high <= high

    def __str__(self) -> str:
        names = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}
        return names[self.dtype.kind] if self.is_weak else self.dtype.name


def range_of(dtype: DType) -> tuple[int, int]:
    bits = 8 * dtype.itemsize - (dtype.kind == "i")
    if dtype.kind not in "iu":
        return 0, int(dtype.kind == "b")
    return -(1 << bits) if dtype.kind == "i" else 0, (1 << bits) - 1


def python_int(low: int, high: int, varies: bool = False) -> NumberType:
    """It is held in the narrowest dtype that has its range."""
    found = NumberType(INT, True, varies, low, high)
    for dtype in (INT, LONG, np.dtype(np.uint64)):
        if found.fits(dtype):
            return found._replace(dtype=dtype)
    raise ArgumentError(f"{max(low, high, key=abs)} does not fit 64 bits")


class Traced(StandIn):
    def __init__(self, value: Value, type: NumberType, most: Mapping[Size, int] = {}) -> None:
        self.value, self.type, self.dtype = value, type, type.dtype
        #: An integer is at most each of these sizes plus its constant.
        self.most = most

    def answer(self, call: Call, values: Sequence[Any], out: Any) -> Any:
        """An element-wise function of the library has been called on it."""
        raise Applied(call, values, out)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise ArgumentError("this function takes arrays, and a kernel has only element-wise ones")


class Applied(Exception):
    """Carries the call that a public function makes out of that function."""


class Vec(tuple[Any, ...]):
    """A vector of numbers, or a matrix as a vector of its rows."""


class RowCopy(Vec):
    """A vector as it was read from an array, in which NumPy would see a view."""


def is_number(x: Any) -> bool:
    return isinstance(x, Traced | int | float | complex | np.number | np.bool_)


def leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, tuple) and not isinstance(x, NumberType):
        for item in x:
            yield from leaves(item)
    else:
        yield x


def structure(x: Any) -> Any:
    """Equal for values that are made of tuples and vectors in the same way."""
    if not isinstance(x, tuple) or isinstance(x, NumberType):
        return None
    return isinstance(x, Vec), [*map(structure, x)]


def mapped(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    """A function of the leaves of values that have one structure."""
    if structure(x) is None:
        return function(x, *others)
    items = [mapped(function, *parts) for parts in zip(x, *others, strict=True)]
    return tuple.__new__(Vec if isinstance(x, Vec) else type(x), items)


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, Traced) for leaf in leaves(values))


def varies(*values: Any) -> bool:
    return any(isinstance(leaf, Traced) and leaf.type.varies for leaf in leaves(values))


def described(x: Any) -> str:
    """A value, or its type, in an error."""
    if isinstance(x, Traced | NumberType):
        return str(x.type if isinstance(x, Traced) else x)
    if isinstance(x, tuple):
        kind = "tuple" if not isinstance(x, Vec) else "matrix" if structure(x[0]) else "vector"
        return f"a {kind} of {len(x)}"
    return "None" if x is None else getattr(x, "description", type(x).__name__)


def joined(a: NumberType, b: NumberType) -> NumberType | None:
    """The type of a variable that gets both, or None if there is none."""
    low, high, either = min(a.low, b.low), max(a.high, b.high), a.varies or b.varies
    if a.is_weak and b.is_weak:
        wider = max(a, b, key=lambda each: "biufc".index(each.dtype.kind))
        if wider.dtype.kind in "iu":
            return python_int(low, high, either)
        return NumberType.whole(wider.dtype, True, either)
    own, other = (b, a) if a.is_weak else (a, b)
    if other.is_weak:
        stand_in = {"b": BOOL, "f": float, "c": complex}.get(other.dtype.kind, int)
        is_taken = promote(own.dtype, stand_in) == own.dtype
    else:
        is_taken = own.dtype == other.dtype
    least, most = range_of(own.dtype)
    found = NumberType(own.dtype, False, either, max(low, least), min(high, most))
    return found if is_taken else None
