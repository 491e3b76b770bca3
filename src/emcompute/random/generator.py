"""The generator, with NumPy's methods."""

import importlib
import math
from typing import Any

import numpy as np

from ..arrays import calls
from ..arrays.array import Array, dispatch, wrap
from ..arrays.conversion import host_array, is_python_data, storable
from ..arrays.creation import constant
from ..arrays.dispatch import Function
from ..arrays.indexing import take
from ..arrays.shapes import shape as shape_of
from ..arrays.sorting import argsort, topk
from ..arrays.values import where
from ..errors import ArgumentError
from ..memory.geometry import Shape, checked_axis, checked_shape
from ..memory.layout import DType
from ..ops import distributions, draws, graph
from ..ops.faults import Fault
from ..ops.promotion import FLOAT, INT, accumulator, check_real
from ..resident import host, planning
from ..resident.view import different_devices
from ..runtime.capture import recorder
from ..runtime.device import Device, engine_of
from .seeds import first_state

_LONG, _DOUBLE = np.dtype(np.uint64), np.dtype(np.float64)
_BETWEEN = Function("integers", distributions.integers_between)
_WEIGHTED = Function("choice", distributions.weighted)
_REQUIRED = Function("random", distributions.required)


class Generator:
    """Random arrays on one device. Make one with `default_rng`.

    Its state is on the device, so each replay of a recording draws anew. A method's `size` is the
    result's shape, by default that of the parameters. Floats are float32 unless `dtype` is float64.
    """

    __slots__ = ("_state",)

    def __init__(self, seed: Any = None, device: Device | None = None) -> None:
        self._state = wrap(host.frozen(engine_of(device), first_state(seed)))

    @property
    def device(self) -> Device:
        return self._state.device

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module("emcompute._pickles").generator_v1, (self._state.numpy(),)

    def __deepcopy__(self, _memo: object) -> "Generator":
        return with_state(self._state.copy())

    def __repr__(self) -> str:
        return f"<Generator (Philox4x32-10) on {self.device.info.name!r}>"

    def _draw(
        self, distribution: draws.Distribution, shape: Shape, dtype: DType, *numbers: Any
    ) -> Array:
        state = self._state._view
        call = draws.draw, distribution, shape, dtype
        return wrap(planning.run(state.engine, call, [state], numbers, state))

    def _here(self, name: str, value: Any, dtype: DType | None = None) -> Array:
        """A parameter on this device. A recording keeps one from the host."""
        if not isinstance(value, Array):
            return constant(host_array(value, dtype), self.device)
        if value._view.engine is not self._state._view.engine:
            raise different_devices(name)
        return value if dtype is None else value.astype(dtype, copy=False)

    def _floats(
        self, distribution: draws.Distribution, offset: Any, scale: Any, size: Any, dtype: Any
    ) -> Array:
        """A distribution moved and stretched."""
        name, wanted = distribution.__name__, FLOAT if dtype is None else storable(dtype)
        if wanted not in (FLOAT, _DOUBLE):
            raise ArgumentError(f"{name}: dtype is {wanted}; give float32 or float64")
        shape = _result_shape(name, size, offset, scale)
        if not any(isinstance(x, Array) or shape_of(x) for x in (offset, scale)):
            what = f"{name}: a parameter"
            offset, scale = calls.real(offset, what), calls.real(scale, what)
            _require(name, name != "uniform" or math.isfinite(scale), "the range is not finite")
            _require(name, scale >= 0, _NEGATIVE[name])
            return self._draw(distribution, shape, wanted, offset, scale)
        offset, scale = (self._here(name, x, wanted) for x in (offset, scale))
        _require(name, (scale >= 0).all(), _NEGATIVE[name])
        found: Array = self._draw(distribution, shape, wanted, 0.0, 1.0) * scale + offset
        return found

    def random(self, size: Any = None, dtype: Any = None) -> Array:
        """Uniform values from 0 up to but not including 1."""
        return self._floats(distributions.uniform, 0.0, 1.0, size, dtype)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None
    ) -> Array:
        """Uniform values from `low` to `high`, which only rounding can give."""
        if any(isinstance(x, Array) or shape_of(x) for x in (low, high)):
            wanted = FLOAT if dtype is None else storable(dtype)
            low, high = (self._here("uniform", x, wanted) for x in (low, high))
        else:
            low, high = calls.real(low, "uniform: low"), calls.real(high, "uniform: high")
        return self._floats(distributions.uniform, low, high - low, size, dtype)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Array:
        """Normal values with a mean of 0 and a standard deviation of 1."""
        return self._floats(distributions.normal, 0.0, 1.0, size, dtype)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None
    ) -> Array:
        """Normal values with a mean and a standard deviation."""
        return self._floats(distributions.normal, loc, scale, size, dtype)

    def exponential(self, scale: Any = 1.0, size: Any = None, dtype: Any = None) -> Array:
        """Exponential values with a mean."""
        return self._floats(distributions.exponential, 0.0, scale, size, dtype)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Array:
        """Integers from `low` up to `high`, or from 0 up to `low`. Every device draws the same.

        Args:
            dtype: int32 by default, or int64 if the bounds need it.
            endpoint: Whether `high` may be drawn too.
        """
        low, high = (0, low) if high is None else (low, high)
        shape = _result_shape("integers", size, low, high)
        wanted = None if dtype is None else storable(dtype)
        if wanted is not None and wanted.kind == "f":
            raise ArgumentError(f"integers: dtype is {wanted}; give one of integers")
        if any(isinstance(x, Array) or shape_of(x) for x in (low, high)):
            return self._integers_between(low, high, shape, wanted, endpoint)
        first = calls.whole(low, "integers: low")
        last = calls.whole(high, "integers: high") - (not endpoint)
        if wanted is None:
            wanted = INT if first >= -(2**31) and last < 2**31 else np.dtype(np.int64)
        least, most = _ends(wanted)
        if 0 not in shape and not least <= first <= last <= most:
            raise ArgumentError(f"integers: {wanted} has no values from {low} up to {high}")
        wide = accumulator(wanted)
        span = 1 << (8 * wide.itemsize)
        found = self._draw(distributions.integers, shape, wide, first % span, (last - first) % span)
        return found.astype(wanted, copy=False)

    def _integers_between(
        self, low: Any, high: Any, shape: Shape, dtype: DType | None, endpoint: bool
    ) -> Array:
        first, end = self._here("integers", low), self._here("integers", high)
        if first.dtype.kind not in "iu" or end.dtype.kind not in "iu":
            raise ArgumentError(
                f"integers: the bounds are {first.dtype} and {end.dtype}; give integers"
            )
        if dtype is None:
            dtype = INT if max(first.itemsize, end.itemsize) <= 4 else np.dtype(np.int64)
        (least, most), is_ordered = _ends(dtype), first <= end if endpoint else first < end
        fits = is_ordered & (first >= least) & (end <= most + (not endpoint))
        _require("integers", fits.all(), f"some bounds have no {dtype} between them")
        words = self._draw(distributions.bits, (2, *shape), _LONG)
        last = end if endpoint else end - 1
        return dispatch((_BETWEEN,), (words[0], words[1], first, last)).astype(dtype)

    def _items(self, name: str, a: Any, axis: int) -> tuple[Array | None, int]:
        """The items, unless they are the integers below a count; and how many there are."""
        if not shape_of(a):
            if not 0 <= (count := calls.whole(a, f"{name}: the count")) <= 1 << 31:
                raise ArgumentError(f"{name}: the count is {count}; give one from 0 to 2**31")
            return None, count
        items = self._here(name, a)
        return items, items.shape[checked_axis(axis, items.ndim, name)]

    def _chances(self, p: Any, count: int, needed: int) -> Array:
        """Probabilities, of which so many must be above 0."""
        chances = (
            p if isinstance(p, Array) else host_array(p, _DOUBLE if is_python_data(p) else None)
        )
        if chances.shape != (count,):
            raise ArgumentError(f"choice: p has shape {chances.shape}, for {count} items")
        check_real("choice", chances.dtype)
        dtype = chances.dtype if chances.dtype.kind == "f" else FLOAT
        slack = max(math.sqrt(np.finfo(dtype).eps), 1e-7)
        is_valid = (chances >= 0).all() & (abs(chances.sum(dtype=accumulator(dtype)) - 1) <= slack)
        _require("choice", is_valid, "p must have no negative value or NaN, and add up to 1")
        if needed > 1:
            _require(
                "choice", (chances > 0).sum() >= needed, f"p has fewer than {needed} values above 0"
            )
        return self._here("choice", chances, FLOAT if is_python_data(p) else accumulator(dtype))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Random items of an array along an axis, or of the integers below a count.

        Args:
            replace: Whether an item can be chosen again.
            p: Each item's probability. To check those on the device this waits, or in a recording
                leaves the error to the replay.
            shuffle: It changes nothing: the order is always random.
        """
        (items, count), shape = self._items("choice", a, axis), _result_shape("choice", size)
        wanted = math.prod(shape)
        if wanted > count and not (replace and count):
            raise ArgumentError(f"choice: {wanted} cannot be chosen from {count} items")
        chances = None if p is None else self._chances(p, count, 0 if replace else wanted)
        if replace and chances is None:
            picks = self.integers(0, count, shape, INT)
        elif replace:
            picks = dispatch((_WEIGHTED,), (chances, self._draw(distributions.bits, shape, _LONG)))
        elif chances is None:
            picks = topk(self._draw(distributions.bits, (count,), _LONG), wanted).indices
        else:  # The first to ring of clocks with these rates.
            times = self.exponential(1.0, count, chances.dtype)
            picks = topk(where(chances > 0, chances / times, -1), wanted).indices
        picks = picks.reshape(shape)
        return picks if items is None else take(items, picks, axis)

    def permutation(self, x: Any, axis: int = 0) -> Array:
        """An array's items along an axis, or the integers below a count, in a random order."""
        items, count = self._items("permutation", x, axis)
        order = argsort(self._draw(distributions.bits, (count,), _LONG))
        return order if items is None else take(items, order, axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Put an Array's items along an axis in a random order, in place."""
        if not isinstance(x, Array) or not x.shape:
            raise ArgumentError("shuffle: give an Array with at least one axis")
        x._view.check_writable("shuffle: the array")
        x[...] = self.permutation(x, axis)


_NEGATIVE = {
    "uniform": "high is below low",
    "normal": "scale is negative or NaN",
    "exponential": "scale is negative or NaN",
}


def with_state(state: Array) -> Generator:
    """The generator that draws from, and moves on, an existing state."""
    if not (
        isinstance(state, Array)
        and state.shape == (4,)
        and state.dtype == np.uint32
        and state._view.contiguous
        and state._view.layout.is_aligned
    ):
        raise ArgumentError("a generator's state is an array of four uint32")
    generator = object.__new__(Generator)
    generator._state = state
    return generator


def _ends(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _result_shape(name: str, size: Any, *parameters: Any) -> Shape:
    own = [shape_of(each) for each in parameters if type(each) not in (int, float)]
    if size is None:
        return graph.broadcast_shape(name, [*own, ()])
    shape = checked_shape(size)
    if graph.broadcast_shape(name, [shape, *own]) != shape:
        raise ArgumentError(f"{name}: the parameters do not broadcast to the size {shape}")
    return shape


def _require(name: str, holds: Any, message: str) -> None:
    """A recording cannot wait for a condition on the device, so there its replay raises."""
    if isinstance(holds, Array) and recorder() is not None:
        dispatch((_REQUIRED, Fault(name, message)), (holds,))
    elif not holds:
        raise ArgumentError(f"{name}: {message}")
