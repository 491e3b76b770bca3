"""Takes a call from Python's values to the layouts and numbers that its rule is found by."""

from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..graph.functions import Call
from ..graph.nodes import LARGEST_HALF
from ..resident.copying import filled
from ..resident.deferral import make_call
from ..resident.rules import OUT
from ..resident.view import Resident, View, different_devices
from ..runtime.capture import recorder
from ..runtime.device import engine_of
from ..runtime.engine import Engine
from .conversion import NUMPY_SCALARS, host_array, is_number, operand_dtype, unrounded, uploaded
from .interop import other_arrays
from .masked import Masked, run_on_wholes

#: Every integer dtype holds all of the integers between two of these, or none.
_ENDS = [
    *(-(2**bits) for bits in (63, 31, 15, 7)),
    0,
    *(2**b for b in (7, 8, 15, 16, 31, 32, 63, 64)),
]
#: What makes Python's number of each kind, which is much quicker than `item`.
_AS_PYTHONS = {t: type(np.zeros((), t).item()) for t in (*NUMPY_SCALARS, bool, int, float, complex)}  # type: ignore[call-overload]
_new = object.__new__


class StandIn:
    """An operand that answers a call by itself: a number in a kernel that is being compiled."""

    dtype: Any

    def answer(self, call: Call, values: Sequence[Any], out: Any) -> Any:
        raise NotImplementedError


def number_kind(value: Any) -> object:
    """All that a graph may know of a number, or None if it is none. 2 is a square's power."""
    kind = type(value)
    if kind is float:
        return "two" if value == 2 else float if -LARGEST_HALF <= value <= LARGEST_HALF else "large"
    if kind is int:
        place = bisect(_ENDS, value)
        return "2" if value == 2 else place if 0 < place < len(_ENDS) else (value,)
    if kind in NUMPY_SCALARS:
        return (kind, "negative") if isinstance(value, np.signedinteger) and value < 0 else kind
    return kind if kind in (bool, complex) else None


def run(cls: Any, call: Call, values: Sequence[Any], out: Any = None) -> Any:
    """Queue a call on some values. `cls` is the class of arrays."""
    key: list[object] = [call]
    operands = []
    numbers = []
    engine: Any = None
    for value in values:
        if type(value) is cls:
            view = value._view
            if type(view) is Masked and (found := run_on_wholes(call, values, out)) is not None:
                return found
            memory = view.allocation
            key.append(layout := view.layout)
            operands.append((memory.step or memory, view.offset, layout))
            if memory.engine is not engine:
                if engine is not None:
                    raise different_devices(call[0].name)
                engine = memory.engine
        elif (kind := number_kind(value)) is not None:
            key.append(kind)
            numbers.append(_AS_PYTHONS[type(value)](value))
        else:
            return _run_on_others(cls, call, values, out)
    if engine is None:
        return _run_on_others(cls, call, values, out)
    if out is not None:
        if type(out) is not cls or (view := out._view).allocation.engine is not engine:
            return _run_into_other(call, out)
        if type(view) is not View:
            view.check_writable(f"{call[0].name}: out")
        key += OUT, view.layout
        operands.append((view.allocation.step or view.allocation, view.offset, view.layout))
        make_call(engine, tuple(key), operands, numbers)
        return out
    found = make_call(engine, tuple(key), operands, numbers)
    if type(found) is list:
        return tuple([_wrapped(cls, view) for view in found])
    array = _new(cls)
    array._view = found
    return array


def operator_for(call: Call, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    """`run` as a method of two operands. Whole programs are bound by what these cost the host, so
    an array with another or with a Python number is spelt out."""

    def in_general(self: Any, other: Any) -> Any:
        if not is_reflected and other_arrays.has_opted_out(other):
            return NotImplemented
        if isinstance(other, np.matrix) and call[0].on_host is np.multiply:
            raise ArgumentError("* with a numpy.matrix is ambiguous; use @ or multiply()")
        return self._dispatch(call, (other, self) if is_reflected else (self, other))

    def method(self: Any, other: Any) -> Any:
        view, kind = self._view, type(other)
        if type(view) is Masked or (kind is type(self) and type(other._view) is Masked):
            return in_general(self, other)
        memory, layout = view.allocation, view.layout
        operands: Any = ((memory.step or memory, view.offset, layout),)
        if kind is float or kind is int:
            second, numbers = number_kind(other), (other,)
        elif kind is type(self) and (theirs := other._view).allocation.engine is memory.engine:
            second, numbers, own = theirs.layout, (), theirs.allocation  # type: ignore[assignment]
            operands += ((own.step or own, theirs.offset, second),)
            operands = operands[::-1] if is_reflected else operands
        else:
            return in_general(self, other)
        key = (call, second, layout) if is_reflected else (call, layout, second)
        array = _new(type(self))
        array._view = make_call(memory.engine, key, operands, numbers)
        return array

    return method


def _wrapped(cls: Any, view: View) -> Any:
    array = _new(cls)
    array._view = view
    return array


def _run_into_other(call: Call, out: Any) -> Any:
    if isinstance(out, Resident) and out._view:
        raise different_devices(call[0].name)
    raise ArgumentError(f"{call[0].name}: out is a {type(out).__name__}; give an Array")


def _run_on_others(cls: Any, call: Call, values: Sequence[Any], out: Any) -> Any:
    for value in values:
        if isinstance(value, StandIn):
            return value.answer(call, values, out)
    homes = [value._view.engine for value in (*values, out) if isinstance(value, Resident)]
    function = call[0]
    if homes and isinstance(function.on_host, np.ufunc) and other_arrays.are_among(values):
        return other_arrays.hand_over(function.on_host, values, out)
    is_of_numbers = all(map(is_number, values))
    if is_of_numbers and out is None and function.on_host is not None:
        return _on_host(call, values)
    engine = homes[0] if homes else engine_of(None)
    found = [on_device(engine, function.name, value, values) for value in values]
    if is_of_numbers:  # One has to become an array, and Python's own give way to NumPy's.
        place = max(range(len(found)), key=lambda index: isinstance(found[index], np.generic))
        first = host_array(unrounded(found[place]))
        found[place] = filled(engine, (), first.dtype, first.tobytes())
    found = [_wrapped(cls, value) if isinstance(value, View) else value for value in found]
    result = run(cls, call, found, out)
    gives_scalar = is_of_numbers and out is None and type(result) is cls and not result.shape
    return result.numpy()[()] if gives_scalar and recorder() is None else result


def _on_host(call: Call, numbers: Sequence[Any]) -> Any:
    try:
        with np.errstate(all="ignore"):
            found = call[0].on_host(*call[1:], *numbers)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{call[0].name}: {error}") from None
    return found[()] if isinstance(found, np.ndarray) else found


def on_device(engine: Engine, operation: str, value: Any, others: Sequence[Any]) -> Any:
    """A number that `number_kind` knows, or else a view. Host data goes to the engine's device."""
    if isinstance(value, Resident):
        return value._view
    if isinstance(value, View) or number_kind(value) is not None:
        return value
    for kind in (int, float, complex):
        if isinstance(value, kind) and not isinstance(value, np.generic):
            return kind(value)  # type: ignore[arg-type]
    if value is None or isinstance(value, str):
        raise ArgumentError(f"{operation}: {value!r} is no array or number")
    return uploaded(engine, value, operand_dtype(value, others))
