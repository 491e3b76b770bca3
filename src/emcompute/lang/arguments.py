"""What a kernel's text depends on among the arguments of a launch, and where their memory lies."""

import math
from collections.abc import Sequence
from inspect import isroutine
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array import Array, wrap
from ..arrays.conversion import NUMPY_SCALARS, host_array
from ..core.geometry import Shape, ceildiv
from ..core.layout import DType, Strided
from ..errors import ArgumentError, LimitError
from ..resident import host
from ..resident.sampler import Sampler
from ..resident.surface import ResidentTexture
from ..resident.view import View
from ..runtime.capture import refuse_in_recording
from ..runtime.engine import Engine
from ..runtime.executor import window

#: With no length of 0, and none above this, most arithmetic on indices is known not to overflow.
USUAL_LENGTH = 1 << 29


class ArrayKind(NamedTuple):
    dtype: DType
    rank: int
    #: The position of the first argument in the same buffer. Those share one binding.
    owner: int
    #: Whether it is in C order from the start of its buffer.
    is_plain: bool
    #: The bytes, up to its item's size, that its start and its strides are multiples of.
    grain: int
    has_usual_lengths: bool


class NumberKind(NamedTuple):
    #: `bool`, `float`, `complex` or one of NumPy's types; for an int, the bits that hold it.
    type: Any


class TextureKind(NamedTuple):
    format: Any
    dimension: str
    rank: int


class ConstantKind(NamedTuple):
    value: Any


class TupleKind(NamedTuple):
    type: Any
    length: int


def int_bits(value: int) -> Any:
    return (
        32 if -(1 << 31) <= value < 1 << 31 else 64 if -(1 << 63) <= value < 1 << 63 else np.uint64
    )


def flattened(names: Sequence[str], values: Sequence[Any]) -> list[tuple[str, Any]]:
    """Each tuple is followed by its items."""
    found = []
    for name, value in zip(names, values, strict=True):
        if isinstance(value, tuple):
            fields = getattr(value, "_fields", range(len(value)))
            found += [(name, TupleKind(type(value), len(value)))]
            found += flattened([f"{name}_{field}" for field in fields], value)
        else:
            found.append((name, value))
    return found


def nested(values: Sequence[Any]) -> list[Any]:
    """The reverse of `flattened`."""
    later = iter(values)

    def whole(x: Any) -> Any:
        if not isinstance(x, TupleKind):
            return x
        return tuple.__new__(x.type, [whole(next(later)) for _ in range(x.length)])

    return [whole(each) for each in later]


def array_kind(view: Strided, owner: int) -> ArrayKind:
    steps = [step for step, n in zip(view.strides, view.shape, strict=True) if n > 1]
    is_plain = view.contiguous and not view.offset
    grain = math.gcd(view.dtype.itemsize, view.offset, *steps)
    is_usual = all(0 < n <= USUAL_LENGTH for n in view.shape)
    return ArrayKind(view.dtype, len(view.shape), owner, is_plain, grain, is_usual)


def kinds_of(what: str, names: Sequence[str], values: Sequence[Any]) -> tuple[Any, ...]:
    """`values` has no tuples and no host arrays."""
    kinds: list[Any] = []
    owners: dict[Any, int] = {}
    for position, (name, value) in enumerate(zip(names, values, strict=True)):
        if isinstance(value, Array):
            view = value._view
            if max(view.shape, default=0) >= 1 << 31:
                raise LimitError(f"{what}: '{name}' has an axis that is too long for an int32")
            kinds.append(array_kind(view, owners.setdefault(view.allocation.buffer, position)))
        elif type(value) is int and not -(1 << 63) <= value < 1 << 64:
            raise ArgumentError(f"{what}: '{name}' is an integer of more than 64 bits")
        elif type(value) in (int, bool, float, complex) or type(value) in NUMPY_SCALARS:
            kinds.append(NumberKind(int_bits(value) if type(value) is int else type(value)))
        elif isinstance(value, ResidentTexture):
            surface = value._surface
            kinds.append(TextureKind(surface.format, surface.dimension, len(surface.shape)))
        elif isinstance(value, Sampler | TupleKind):
            kinds.append(Sampler if isinstance(value, Sampler) else value)
        elif (
            value is None or isinstance(value, str | type | np.dtype | np.ufunc) or isroutine(value)
        ):
            kinds.append(ConstantKind(value))
        else:
            raise ArgumentError(
                f"{what}: '{name}' is a {type(value).__name__}; give an array, a texture, "
                "a number, a function, a string, or a tuple of those"
            )
    # Equal tuples of different kinds must not pass for each other.
    return tuple([(type(kind), kind) for kind in kinds])


def sizes_of(
    threads: Shape, workgroup: Shape, shapes: Sequence[Shape], numbers: Sequence[Any]
) -> dict[Any, int]:
    """The lengths and the numbers of a launch, under the names that a translation knows."""
    found: dict[Any, int] = {("threads", axis): n for axis, n in enumerate(threads)}
    found |= {("workgroups", axis): ceildiv(n, workgroup[axis]) for axis, n in enumerate(threads)}
    found |= {("surplus", axis): -n % workgroup[axis] for axis, n in enumerate(threads)}
    found |= {("number", position): x for position, x in enumerate(numbers)}
    return found | {
        ("shape", at, axis): n for at, x in enumerate(shapes) for axis, n in enumerate(x)
    }


def windows(
    engine: Engine, what: str, views: dict[int, View], owners: dict[int, int]
) -> dict[int, tuple[int, int]]:
    """For each binding, the start and the size of the part of its buffer that it takes."""
    found = {}
    for owner in set(owners.values()):
        members = [view for position, view in views.items() if owners[position] == owner]
        low = min(view.offset + view.layout.low if view.size else view.offset for view in members)
        high = max(view.offset + max(view.layout.high, 1) for view in members)
        if high - low > engine.target.reach:
            raise LimitError(
                f"{what}: an array spans {high - low:,} bytes, but a binding has at most "
                f"{engine.target.reach:,}; run the kernel on parts of it"
            )
        found[owner] = window(engine, members[0].allocation.buffer, low, high)[1:]
    return found


class UploadedArguments:
    """The device's copies of the NumPy arrays and lists among the arguments."""

    def __init__(self, engine: Engine, what: str, names: Sequence[str], values: list[Any]) -> None:
        """They take their places in `values`."""
        self._what, self._names = what, names
        self._originals = {n: x for n, x in enumerate(values) if isinstance(x, np.ndarray | list)}
        self._copies: dict[int, Array] = {}
        known: dict[Any, Array] = {}
        for position, data in self._originals.items():
            key = repr(data.__array_interface__) if isinstance(data, np.ndarray) else position
            if key not in known:
                known[key] = wrap(host.frozen(engine, host_array(data)))
            values[position] = self._copies[position] = known[key]

    def check_writable(self, written: Sequence[int]) -> None:
        for position in self._originals.keys() & written:
            data, what = self._originals[position], f"{self._what}: '{self._names[position]}'"
            refuse_in_recording(f"{what} is host memory, and writing it")
            if isinstance(data, list) or not data.flags.writeable or host.overlaps_itself(data):
                raise ArgumentError(
                    f"{what} is written by the kernel; pass a writable NumPy array whose "
                    "elements do not overlap"
                )
            for other, each in self._originals.items():
                is_same = self._copies[other] is self._copies[position]
                if not is_same and isinstance(each, np.ndarray) and np.shares_memory(data, each):
                    raise ArgumentError(
                        f"{what} is written, and overlaps '{self._names[other]}' in part; pass the "
                        "same array, or views of one Array"
                    )

    def copy_back(self, written: Sequence[int]) -> None:
        found = {
            position: self._copies[position].numpy()
            for position in self._originals.keys() & written
        }
        for position, values in found.items():
            self._originals[position][...] = values  # type: ignore[call-overload]
