"""An n-dimensional array in device memory."""

import struct
from collections.abc import Callable, Coroutine
from types import EllipsisType
from typing import Any

import numpy as np

from ..core.geometry import Shape
from ..core.layout import DType, resolved_shape
from ..errors import ArgumentError, EMComputeError, OutOfMemoryError
from ..graph.functions import Call, ViewFunction
from ..ops.elementwise.copies import ASSIGN, COPY, STOP
from ..resident import host
from ..resident.copying import clone, copy, fill
from ..resident.deferral import make_call
from ..resident.rules import OUT
from ..resident.view import Element, Resident, Scalar, Selected, View, different_devices
from ..runtime.capture import current, recorder, refuse_in_recording, tapes
from ..runtime.device import Device, device_of, engine_of
from ..runtime.pickling import pickle_format
from . import calls, subscripts
from .calls import whole
from .conversion import HostArray, assignable, item_bytes, storable, uploaded
from .dispatch import run
from .interop import numpy_protocols
from .masked import Masked
from .operators import Operators

_new, _index = object.__new__, calls.INDEX.change
_COPY = (COPY,)
_PLAIN_KEYS = frozenset((int, slice, EllipsisType, type(None)))


class Array(Resident, Operators):
    """Make one with `asarray`, `zeros` and the like. Slices and transposes are views.

    Work on it is queued in order and returns at once; reading it waits.
    """

    __slots__ = ()

    _dispatch = classmethod(run)
    #: Dask takes the library of the operand that has the highest.
    __array_priority__ = 100

    def __init__(
        self, shape: Any, dtype: Any = None, *, order: str = "C", device: Device | None = None
    ) -> None:
        """As `empty`."""
        self._view = self.__array_namespace__().empty(shape, dtype, device, order=order)._view

    @property
    def shape(self) -> Shape:
        """Setting it reshapes this array in place, if its strides allow."""
        return self._view.layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._view = self.reshape(shape, copy=False)._view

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
        return len(self._view.layout.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def device(self) -> Device:
        return device_of(self._view.engine)

    def __contains__(self, value: Any) -> bool:
        found = self == value
        return bool(found.any() if isinstance(found, Array) else found)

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

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return numpy_protocols.run_function(self, function, types, args, options)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        """A host copy of the values."""
        if copy is False:
            raise BufferError("an Array is in device memory; DLPack can only give a host copy")
        values: Any = self.numpy()
        if max_version is None and dl_device is None:  # This consumer reads no flags.
            return values.__dlpack__(stream=stream)
        # NumPy sets the flag that tells of a copy only if it makes one itself.
        return values.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=True
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        """The host, where `__dlpack__` puts the values."""
        return 1, 0

    def to_device(self, device: Device, /, *, stream: None = None) -> "Array":
        """This array if it is on the device already, and else a copy there."""
        if stream is not None or not isinstance(device, Device):
            raise ArgumentError("to_device: give a Device, and no stream")
        return self.__array_namespace__().asarray(self, None, device)  # type: ignore[no-any-return]

    def tobytes(self) -> bytes:
        """Wait, and give the elements' bytes in C order."""
        return self.numpy().tobytes()

    def tolist(self) -> Any:
        """Wait, and give the values as nested lists of Python's numbers."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """The only element, as a Python value."""
        if self._view.layout.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is not a single value")
        dtype = self._view.layout.dtype
        host.read(self._view, memory := memoryview(bytearray(dtype.itemsize)))
        if dtype.kind in "Vc":
            return np.frombuffer(memory, dtype).item()
        return struct.unpack(dtype.char, memory)[0]

    def _shown(self) -> "Array":
        """For text, truth values and whole numbers, which have no gradient to lose."""
        return dispatch((STOP,), (self,)) if tapes else self

    def __bool__(self) -> bool:
        if self._view.layout.size != 1:
            raise ArgumentError(
                f"an array of shape {self.shape} is not a single value, so it is neither true nor "
                "false; use &, | and ~ for and, or and not, or else any() or all()"
            )
        return bool(self._shown().item())

    def __int__(self) -> int:
        return int(self._shown().item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"{self.dtype} of shape {self.shape} is not a single integer")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._shown().item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self._shown().item(), spec) if spec else str(self)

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

    def _viewed(self, function: ViewFunction, *parameters: Any) -> "Array":
        """A view needs no plan, so this is the whole of its call."""
        array: Array = _new(Array)
        array._view = view = function.change(self._view, *parameters)
        if type(view) is Scalar and view.layout.shape:
            array._view = function.change(_as_array(self._view), *parameters)
        return array

    def __getitem__(self, key: Any) -> "Array":
        if type(key) is Array and key._view.layout.shape:
            return subscripts.read(self, key)  # type: ignore[no-any-return]
        try:
            view = _index(self._view, key)
        except EMComputeError:
            if not subscripts.is_advanced(key):
                raise
        else:
            array: Array = _new(Array)
            array._view = view if view.layout.shape else _element(view, key)
            if type(view) is Scalar and view.layout.shape:
                array._view = _index(_as_array(self._view), key)
            return array
        return subscripts.read(self, key)  # type: ignore[no-any-return]

    def _window(self, key: Any) -> "Array":
        """A view for a key of basic indexing, even of one element."""
        return self._viewed(calls.INDEX, key)

    def _update(self, call: Call, other: Any) -> "Array":
        view = self._view
        if type(view) is not View:
            tape = None if current.recorder is None else recorder()
            # A recording carries state from one replay to the next in what was made before it.
            # An export has to give what calls of its function would.
            is_state = tape is not None and not (
                view.engine.adapter.exports_to or tape.has_made(view.allocation)
            )
            if isinstance(view, Scalar) and not view.layout.shape and not is_state:
                return dispatch(call, (self, other))
            if type(view) is Selected and tape is not None:  # `a[i] += b` assigns it next.
                dispatch(call, (self, other), wrap(view.retyped(View)))
                tape.unassigned.add(view.allocation)
                return self
        return dispatch(call, (self, other), self)

    def _like(self, source: "Array") -> "Array":
        """This new array, as a scalar only if the one that it was made from is."""
        if not self._view.layout.shape and not isinstance(source._view, Scalar):
            self._view = self._view.retyped(View)
        return self

    def _selected(self) -> "Array":
        """This new array, as a copy where the caller may expect a view."""
        return wrap(self._view.retyped(Selected if self.shape else Element))

    def _is_dense(self) -> bool:
        return self._view.layout.contiguous

    def __setitem__(self, key: Any, value: Any) -> None:
        is_plain = _PLAIN_KEYS.issuperset(map(type, key) if type(key) is tuple else (type(key),))
        if not is_plain and subscripts.is_advanced(key):
            subscripts.write(self, key, value)
            return
        target = self._view if key is ... else _index(self._view, key)
        layout = target.layout
        if type(target) is not View or 0 in layout.strides:
            target.check_writable("the target of an assignment")
        if isinstance(value, Array):
            source, memory = value._view, target.allocation
            own = source.allocation
            if own is memory and source.offset == target.offset and source.layout is layout:
                return  # As at the end of `a[i:] += b`.
            if own.engine is not memory.engine:
                raise different_devices("assignment")
            if source.layout.shape and source.layout.shape != layout.shape:
                source = source.fitted(layout.shape)
            call = (ASSIGN, layout.dtype), source.layout, OUT, layout
            written = memory.step or memory, target.offset, layout
            operands = (own.step or own, source.offset, source.layout), written
            make_call(memory.engine, call, operands, ())
            return
        if type(value) in (int, float):
            fill(target, item_bytes(value, target.dtype, "assignment", "unsafe"))
            return
        values = assignable(value, target.dtype, "assignment", "unsafe")
        if values.size == 1:
            fill(target, values.tobytes())
            return
        source = View.new(target.engine, values.shape, values.dtype)
        fitted = source.fitted(target.shape)
        refuse_in_recording("writing host data to an array")
        host.freeze(source, host.bytes_of(values))
        copy(target, fitted)

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = True) -> None:
        """Sort in place, as `emcompute.sort` would."""
        self[...] = self.__array_namespace__().sort(self, whole(axis, "sort: axis"), kind)

    def _reshaped(self, wanted: Shape, copy: bool | None) -> "Array":
        view = calls.RESHAPE.change(self._view, wanted)
        if view is not None and not copy:
            return wrap(_as_array(view) if type(view) is Scalar and wanted else view)
        wanted = resolved_shape(self.shape, wanted)
        if copy is False:
            raise ArgumentError(f"reshape: this view cannot become {wanted} without a copy")
        return wrap(clone(self._view).as_shape(wanted))

    def view(self, dtype: Any) -> "Array":
        """The same bytes as another dtype."""
        return self._viewed(calls.REINTERPRET, storable(dtype))

    def copy(self, order: str = "C") -> "Array":
        """A contiguous copy on the same device, in C order unless `order` is another of NumPy's."""
        if order == "C":
            view = clone(self._view)
            is_scalar = isinstance(self._view, Scalar) and not view.layout.shape
            return wrap(view.retyped(Scalar) if is_scalar else view)
        axes = calls.axes_in_order(order, "copy", self._view)
        return self._permuted(axes).copy()._unpermuted(axes)

    __copy__ = copy

    def __deepcopy__(self, _memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        is_scalar = isinstance(self._view, Scalar) and not self.shape
        return scalar_v1 if is_scalar else array_v1, (self.numpy(),)

    def _is_readable(self) -> bool:
        return self._view.engine.usable and recorder() is None

    def _text(self, **style: str) -> str:
        """It downloads only the corners that will be shown."""
        options = np.get_printoptions()
        edge, is_long = options["edgeitems"], self.size > options["threshold"]
        values = _corners(self._shown(), edge, 0) if is_long else self._shown().numpy()
        return np.array2string(values, threshold=0 if is_long else None, **style)  # type: ignore[arg-type]

    def __str__(self) -> str:
        if not self._is_readable():
            return repr(self)
        return self._text() if self.shape else str(self._shown().numpy()[()])

    def __repr__(self) -> str:
        engine = self._view.engine
        shape = self.shape if engine.usable or type(self._view) is not Masked else "unknown"
        facts = f"shape={shape}, dtype={self.dtype}, device={engine.info.name!r}"
        if not self._is_readable():
            return f"Array(<{'recording' if engine.usable else 'device closed'}>, {facts})"
        return f"Array({self._text(separator=', ', prefix='Array(')}, {facts})"


def wrap(view: View) -> Array:
    array: Array = _new(Array)
    array._view = view
    return array


@pickle_format(Array)
def array_v1(values: HostArray) -> Array:
    return wrap(uploaded(engine_of(None), values))


@pickle_format(Array)
def scalar_v1(value: HostArray) -> Array:
    return wrap(uploaded(engine_of(None), value).retyped(Scalar))


def _as_array(scalar: View) -> View:
    """What a view with axes is taken of. As in NumPy it is a copy, so that no write can change a
    scalar, but a record's fields stay views."""
    return scalar.retyped(View) if scalar.dtype.names else clone(scalar)


def _element(view: View, key: Any) -> View:
    """What a key that leaves no axes gives. As in NumPy, that is a value unless the key has `...`.
    A record stays a view, so that its fields can be assigned to, but a field of it is a value."""
    if isinstance(key, str):
        is_value = isinstance(view, Scalar)
    else:
        is_value = EllipsisType not in map(type, key) if isinstance(key, tuple) else key is not ...
    if not is_value:
        return view
    layout, memory = view.layout, view.allocation
    if layout.dtype.names:
        return view.retyped(Scalar)
    operand = memory.step or memory, view.offset, layout
    element: View = make_call(memory.engine, (_COPY, layout), (operand,), ())
    element.__class__ = Element
    return element


#: Queues a call: `dispatch(call, values, out=None)`.
dispatch: Callable[..., Array] = Array._dispatch


def _corners(array: Array, edge: int, axis: int) -> HostArray:
    """The values near the ends of each axis, with one more between for NumPy to leave out."""
    if axis == array.ndim:
        return array.numpy()
    if array.shape[axis] <= 2 * edge + 1:
        return _corners(array, edge, axis + 1)
    before = (slice(None),) * axis
    ends = array[*before, : edge + 1], array[*before, array.shape[axis] - edge :]
    return np.concatenate([_corners(end, edge, axis + 1) for end in ends], axis)
