"""An n-dimensional array in device memory."""

import importlib
from collections.abc import Coroutine, Iterator
from typing import Any

import numpy as np

from ..errors import ArgumentError, OutOfMemoryError
from ..ops.elementwise import evaluate_into
from ..ops.graph import cast, engine_among, leaf
from ..runtime import host
from ..runtime.capture import current
from ..runtime.copying import clone, copy
from ..runtime.device import Device, device_of
from ..runtime.filling import fill
from ..runtime.geometry import Shape
from ..runtime.view import DType, Resident, View
from .conversion import HostArray, assignable, check_cast, storable
from .operators import Operators

_new = object.__new__


class Array(Resident, Operators):
    """Make one with `asarray`, `zeros` and the like. Slices and transposes are views.

    Work on it is queued in order and returns at once; reading it waits.
    """

    __slots__ = ()

    def __init__(self, *_: object, **__: object) -> None:
        raise ArgumentError("make an Array with asarray, empty, zeros, ones, full or arange")

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._view.strides

    @property
    def offset(self) -> int:
        """The bytes from the start of its memory to its first element."""
        return self._view.offset

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def device(self) -> Device:
        return device_of(self._view.engine)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[index] for index in range(len(self)))

    # Between the host and the device

    def numpy(self, out: HostArray | None = None) -> HostArray:
        """Wait, and copy the values to a new NumPy array or to `out`."""
        if out is None:
            out = self._host_array()
        elif not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise ArgumentError("numpy: out must be a writable NumPy array")
        elif (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ArgumentError(
                f"numpy: out is {out.dtype} of shape {out.shape}, "
                f"but the array is {self.dtype} of shape {self.shape}"
            )
        if out.flags.c_contiguous:
            host.read(self._view, host.bytes_of(out))
        else:
            out[...] = self.numpy()
        return out

    def _host_array(self) -> HostArray:
        try:
            return np.empty(self.shape, self.dtype)
        except MemoryError as error:
            raise OutOfMemoryError(f"the host has no room for the array: {error}") from None

    def numpy_async(self) -> Coroutine[Any, Any, HostArray]:
        """Like `numpy`, to be awaited. It gives the values as they are at this call."""
        result = self._host_array()
        event, _ = host.read_later(self._view, host.bytes_of(result))

        async def finish() -> HostArray:
            await event
            return result

        return finish()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ArgumentError("an Array is in device memory; NumPy cannot see it without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def item(self) -> Any:
        """The only element, as a Python value."""
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is not a single value")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"{self.dtype} of shape {self.shape} is not a single integer")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def write(self, data: Any) -> None:
        """Queue replacing the values with host data of the same shape, which is copied now."""
        self._view.check_writable("write: the array")
        if isinstance(data, Array):
            raise ArgumentError("write takes host data; copy an Array with target[...] = source")
        if isinstance(data, bytes | bytearray):
            if len(data) != self.nbytes:
                raise ArgumentError(f"write: got {len(data)} bytes for an array of {self.nbytes}")
            host.write(self._view, memoryview(data))
            return
        values = assignable(data, self.dtype, "write", "safe")
        if values.shape != self.shape and not values.size == self.size == 1:
            raise ArgumentError(f"write: got shape {values.shape} for an array of {self.shape}")
        host.write(self._view, host.bytes_of(values))

    # Views and copies

    def __getitem__(self, key: Any) -> "Array":
        return wrap(self._view.field(key) if isinstance(key, str) else self._view.index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self[key]._view
        target.check_writable("the target of an assignment")
        if isinstance(value, Array):
            source = value._view
            engine_among("assignment", (source, target))
            if source.dtype != target.dtype:
                check_cast(source.dtype, target.dtype, "assignment", "same_kind")
                evaluate_into([cast(leaf(_fitted(source, target)), target.dtype)], [target])
                return
        else:
            values = assignable(value, target.dtype, "assignment", "same_kind")
            if values.size == 1:
                fill(target, values.tobytes())
                return
            source = View.new(target.engine, values.shape, values.dtype)
            _fitted(source, target)
            host.write(source, host.bytes_of(values))
        copy(target, _fitted(source, target))

    def reshape(self, *shape: Any, copy: bool | None = None) -> "Array":
        """The same elements in another shape: a view if the strides allow, and else a copy."""
        wanted = self._view.resolve_shape(shape[0] if len(shape) == 1 else shape)
        view = None if copy else self._view.reshaped(wanted)
        if view is None and copy is False:
            raise ArgumentError(f"reshape: this view cannot become {wanted} without a copy")
        view = view or clone(self._view).reshaped(wanted)
        assert view is not None
        return wrap(view)

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return wrap(self._view.permute(range(self.ndim)[::-1]))

    @property
    def mT(self) -> "Array":
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ArgumentError(f"mT: shape {self.shape} has fewer than two axes")
        return wrap(self._view.permute((*range(self.ndim - 2), -1, -2)))

    def view(self, dtype: Any) -> "Array":
        """The same bytes as another dtype."""
        return wrap(self._view.reinterpret(storable(dtype)))

    def copy(self) -> "Array":
        """A contiguous copy on the same device."""
        return wrap(clone(self._view))

    __copy__ = copy

    def __deepcopy__(self, _memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module("emcompute._pickles").array_v1, (self.numpy(),)

    def __repr__(self) -> str:
        engine = self._view.engine
        facts = f"shape={self.shape}, dtype={self.dtype}, device={engine.info.name!r}"
        if not engine.usable or current.recorder is not None:
            return f"Array(<{'recording' if engine.usable else 'device closed'}>, {facts})"
        # Download only the corners that will be shown.
        options = np.get_printoptions()
        edge, is_long = options["edgeitems"], self.size > options["threshold"]
        values = _corners(self, edge, 0) if is_long else self.numpy()
        text = np.array2string(
            values, separator=", ", prefix="Array(", threshold=0 if is_long else None
        )
        return f"Array({text}, {facts})"


def wrap(view: View) -> Array:
    array: Array = _new(Array)
    array._view = view
    return array


def _fitted(source: View, target: View) -> View:
    """`source` broadcast for assignment, which also drops leading axes of length 1."""
    while len(source.shape) > len(target.shape) and source.shape[0] == 1:
        source = source.index(0)
    return source.broadcast(target.shape, "assignment")


def _corners(array: Array, edge: int, axis: int) -> HostArray:
    """The values near the ends of each axis, with one more between for NumPy to leave out."""
    if axis == array.ndim:
        return array.numpy()
    if array.shape[axis] <= 2 * edge + 1:
        return _corners(array, edge, axis + 1)
    before = (slice(None),) * axis
    ends = array[*before, : edge + 1], array[*before, array.shape[axis] - edge :]
    return np.concatenate([_corners(end, edge, axis + 1) for end in ends], axis)
