"""The generator, with NumPy's methods."""

import math
from typing import Any

import numpy as np

from ..arrays import calls
from ..arrays.array import Array, dispatch, wrap
from ..arrays.conversion import host_array, is_python_data, storable
from ..arrays.functions.composite import where
from ..arrays.functions.creation import constant
from ..arrays.functions.indexing import take
from ..arrays.functions.shapes import shape as shape_of
from ..arrays.functions.sorting import argsort, topk
from ..core.geometry import Shape, checked_axis
from ..core.layout import DType, dense_layout
from ..core.promotion import DOUBLE, FLOAT, LONG, UINT, accumulator, check_real
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.random import distributions, draws
from ..resident import deferral, host
from ..resident.view import different_devices
from ..runtime.device import Device, engine_of
from ..runtime.pickling import pickle_format
from . import derived
from .parameters import as_floats, float_dtype, require, result_shape, sized
from .seeds import first_state

_BITS = np.dtype(np.uint64)
_BETWEEN = Function("integers", distributions.integers_between)
_WEIGHTED = Function("choice", distributions.weighted)
_GAMMA, _COUNT = Function("gamma", distributions.gamma), Function("random", distributions.count)


class Generator:
    """Random arrays on one device. Make one with `default_rng`.

    Its state is on the device, so each replay of a recording draws anew. A method's `size` is the
    result's shape, by default that of the parameters. Floats are float32 unless `dtype` or a
    parameter is float64.
    """

    __slots__ = ("_state",)

    def __init__(self, seed: Any = None, device: Device | None = None) -> None:
        self._state = wrap(host.frozen(engine_of(device), first_state(seed)))

    @property
    def device(self) -> Device:
        return self._state.device

    def __reduce__(self) -> tuple[Any, ...]:
        return generator_v1, (self._state.numpy(),)

    def __copy__(self) -> "Generator":
        """As in NumPy, a shallow copy draws from the same state."""
        return with_state(self._state, type(self))

    def __deepcopy__(self, _memo: object) -> "Generator":
        return with_state(self._state.copy(), type(self))

    def __repr__(self) -> str:
        return f"<Generator (Philox4x32-10) on {self.device.info.name!r}>"

    def _draw(
        self, distribution: draws.Distribution, shape: Shape, dtype: DType, *numbers: Any
    ) -> Array:
        state = self._state._view
        call = draws.DRAW, distribution, dense_layout(shape, dtype)
        return wrap(deferral.run(state.engine, call, [state], numbers))

    def _here(self, name: str, value: Any, dtype: DType | None = None) -> Array:
        """A parameter as an array on this device. A recording keeps one that was host data."""
        if not isinstance(value, Array):
            return constant(host_array(value, dtype), self.device)
        if value._view.engine is not self._state._view.engine:
            raise different_devices(name)
        return value if dtype is None else value.astype(dtype, copy=False)

    def _floats(
        self, distribution: draws.Distribution, offset: Any, scale: Any, size: Any, dtype: Any
    ) -> Array:
        """Draw from a distribution, multiply by `scale` and add `offset`."""
        name = distribution.__name__
        wanted = float_dtype(name, dtype, offset, scale)
        shape = result_shape(name, size, offset, scale)
        if not any(isinstance(x, Array) or shape_of(x) for x in (offset, scale)):
            what = f"{name}: a parameter"
            offset, scale = calls.real(offset, what), calls.real(scale, what)
            require(name, scale >= 0, _NEGATIVE)
            return self._draw(distribution, shape, wanted, offset, scale)
        offset, scale = (self._here(name, x, wanted) for x in (offset, scale))
        require(name, (scale >= 0).all(), _NEGATIVE)
        found: Array = self._draw(distribution, shape, wanted, 0.0, 1.0) * scale + offset
        return found

    @sized
    def random(self, size: Any = None, dtype: Any = None) -> Array:
        """Uniform values from 0 up to but not including 1."""
        return self.uniform(0.0, 1.0, size, dtype)

    @sized
    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None
    ) -> Array:
        """Uniform values from `low` up to `high`. Only rounding can give `high` itself."""
        name, wanted = "uniform", float_dtype("uniform", dtype, low, high)
        shape = result_shape(name, size, low, high)
        if any(isinstance(x, Array) or shape_of(x) for x in (low, high)):
            low, high = (self._here(name, x, wanted) / 2 for x in (low, high))
            is_valid = ((high >= low) & (high - low < math.inf)).all()
            require(name, is_valid, f"high is below low, or the range is not finite in {wanted}")
            found: Array = (self.random(shape, wanted) * (high - low) + low) * 2
            return found
        low, high = calls.real(low, "uniform: low"), calls.real(high, "uniform: high")
        require(name, math.isfinite(high - low), "the range is not finite")
        require(name, high >= low, "high is below low")
        is_held = max(-low, high) <= _LARGEST[wanted]
        require(name, is_held, "float32 cannot hold the range; pass dtype=float64")
        return self._draw(distributions.uniform, shape, wanted, low / 2, (high - low) / 2)

    @sized
    def standard_normal(self, size: Any = None, dtype: Any = None) -> Array:
        """Normal values with a mean of 0 and a standard deviation of 1."""
        return self._floats(distributions.normal, 0.0, 1.0, size, dtype)

    @sized
    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None
    ) -> Array:
        """Normal values with a mean and a standard deviation."""
        return self._floats(distributions.normal, loc, scale, size, dtype)

    @sized
    def exponential(self, scale: Any = 1.0, size: Any = None, dtype: Any = None) -> Array:
        """Exponential values with a mean."""
        return self._floats(distributions.exponential, 0.0, scale, size, dtype)

    @sized
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None, dtype: Any = None) -> Array:
        """Gamma values with a shape and a scale, whose product is their mean."""
        wanted = float_dtype("gamma", dtype, shape, scale)
        lengths = result_shape("gamma", size, shape, scale)
        given = [as_floats("gamma", x) for x in (shape, scale)]
        for x in given:
            is_valid = ((x >= 0) & (x < math.inf)).all()
            require("gamma", is_valid, "a parameter is negative or not finite")
        arrays = [self._here("gamma", x, wanted) for x in given]
        return dispatch((_GAMMA,), (self._draw(distributions.bits, (8, *lengths), UINT), *arrays))

    @sized
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Array:
        """Poisson counts with a mean."""
        shape, mean = result_shape("poisson", size, lam), as_floats("poisson", lam)
        require("poisson", ((mean >= 0) & (mean < 9e18)).all(), "lam must be from 0 to 9e18")
        return self._counts("poisson", shape, mean, np.float32(0))

    @sized
    def binomial(self, n: Any, p: Any, size: Any = None) -> Array:
        """The counts of successes in `n` trials that each succeed with the chance `p`."""
        name, shape = "binomial", result_shape("binomial", size, n, p)
        trials, chance = n if isinstance(n, Array) else host_array(n), as_floats(name, p)
        if trials.dtype.kind not in "biu":
            raise ArgumentError(f"binomial: n is {trials.dtype}; give integers")
        require(name, ((trials >= 0) & (trials < 9e18)).all(), "n must be from 0 to 9e18")
        require(name, ((chance >= 0) & (chance <= 1)).all(), "p must be from 0 to 1")
        if isinstance(trials, Array) or isinstance(chance, Array):
            trials, chance = self._here(name, trials), self._here(name, chance)
        rarer = np.minimum(chance, 1 - chance)
        rare = self._counts(name, shape, trials * rarer.astype(DOUBLE), rarer)
        is_likely = self._here(name, chance > 0.5)
        found: Array = where(is_likely, self._here(name, trials, LONG) - rare, rare)
        return found

    def _counts(self, name: str, shape: Shape, mean: Any, chance: Any) -> Array:
        whole = mean.astype(LONG)
        parts = whole, (mean - whole.astype(mean.dtype)).astype(FLOAT), chance.astype(FLOAT)
        arrays = [self._here(name, part) for part in parts]
        return dispatch((_COUNT,), (self._draw(distributions.bits, (4, *shape), UINT), *arrays))

    @sized
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Array:
        """Integers from `low` up to `high`, or from 0 up to `low`. They do not vary by device.

        Args:
            dtype: int64 by default.
            endpoint: Whether `high` may be drawn too.
        """
        low, high = (0, low) if high is None else (low, high)
        shape = result_shape("integers", size, low, high)
        wanted = LONG if dtype is None else storable(dtype)
        if wanted.kind not in "biu":
            raise ArgumentError(f"integers: dtype is {wanted}; give one of integers")
        if any(isinstance(x, Array) or shape_of(x) for x in (low, high)):
            return self._integers_between(low, high, shape, wanted, endpoint)
        first = calls.whole(low, "integers: low")
        last = calls.whole(high, "integers: high") - (not endpoint)
        is_narrow = dtype is None and first >= -(2**31) and last < 2**31
        least, most = _ends(wanted)
        if 0 not in shape and not least <= first <= last <= most:
            raise ArgumentError(f"integers: {wanted} has no values from {low} up to {high}")
        wide = accumulator(wanted)
        span = 1 << (32 if is_narrow else 8 * wide.itemsize)
        distribution = distributions.widened_integers if is_narrow else distributions.integers
        found = self._draw(distribution, shape, wide, first % span, (last - first) % span)
        return found.astype(wanted, copy=False)

    def _integers_between(
        self, low: Any, high: Any, shape: Shape, dtype: DType, endpoint: bool
    ) -> Array:
        first, end = self._here("integers", low), self._here("integers", high)
        if first.dtype.kind not in "iu" or end.dtype.kind not in "iu":
            raise ArgumentError(
                f"integers: the bounds are {first.dtype} and {end.dtype}; give integers"
            )
        (least, most), is_ordered = _ends(dtype), first <= end if endpoint else first < end
        fits = is_ordered & (first >= least) & (end <= most + (not endpoint))
        require("integers", fits.all(), f"some bounds have no {dtype} between them")
        words = self._draw(distributions.bits, (2, *shape), _BITS)
        last = end if endpoint else end - 1
        return dispatch((_BETWEEN,), (words[0], words[1], first, last)).astype(dtype)

    def _items(self, name: str, a: Any, axis: int) -> tuple[Array | None, int]:
        """The items as an array, or None if `a` is a count, and how many items there are."""
        if not shape_of(a):
            if not 0 <= (count := calls.whole(a, f"{name}: the count")) <= 1 << 31:
                raise ArgumentError(f"{name}: the count is {count}; give one from 0 to 2**31")
            return None, count
        items = self._here(name, a)
        return items, items.shape[checked_axis(axis, items.ndim, name)]

    def _chances(self, p: Any, count: int, needed: int) -> Array:
        """Check and upload `count` probabilities, of which at least `needed` must be above 0."""
        is_python = is_python_data(p)
        chances = p if isinstance(p, Array) else host_array(p, DOUBLE if is_python else None)
        if chances.shape != (count,):
            raise ArgumentError(f"choice: p has shape {chances.shape}, for {count} items")
        check_real("choice", chances.dtype)
        dtype = chances.dtype if chances.dtype.kind == "f" else FLOAT
        slack = max(math.sqrt(np.finfo(dtype).eps), 1e-7)
        is_valid = (chances >= 0).all() & (abs(chances.sum(dtype=accumulator(dtype)) - 1) <= slack)
        require("choice", is_valid, "p must have no negative value or NaN, and add up to 1")
        if needed > 1:
            has_enough = (chances > 0).sum() >= needed
            require("choice", has_enough, f"p has fewer than {needed} values above 0")
        # Without replacement, even a chance too small for float32 may have its turn.
        is_narrow = is_python and not (needed > 1 and ((chances > 0) & (chances < 1e-30)).any())
        return self._here("choice", chances, FLOAT if is_narrow else accumulator(dtype))

    @sized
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
            p: Each item's probability. If `p` is on the device, this waits to check it. In a
                recording, the replay raises the error instead.
            shuffle: It changes nothing: the order is always random.
        """
        (items, count), shape = self._items("choice", a, axis), result_shape("choice", size)
        wanted = math.prod(shape)
        if wanted > count and not (replace and count):
            raise ArgumentError(f"choice: {wanted} cannot be chosen from {count} items")
        chances = None if p is None else self._chances(p, count, 0 if replace else wanted)
        if replace and chances is None:
            picks = self.integers(0, count, shape)
        elif replace:
            picks = dispatch((_WEIGHTED,), (chances, self._draw(distributions.bits, shape, _BITS)))
        elif chances is None:
            picks = topk(self._draw(distributions.bits, (count,), _BITS), wanted).indices
        else:  # Each item waits an exponential time at its own rate, and the earliest are chosen.
            times = self._draw(distributions.waiting_times, (count,), chances.dtype)
            picks = topk(where(chances > 0, chances / times, -1), wanted).indices
        picks = picks.reshape(shape).astype(LONG, copy=False)
        return picks if items is None else take(items, picks, axis)

    def permutation(self, x: Any, axis: int = 0) -> Array:
        """An array's items along an axis, or the integers below a count, in a random order."""
        items, count = self._items("permutation", x, axis)
        order = argsort(self._draw(distributions.bits, (count,), _BITS))
        return order if items is None else take(items, order, axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Put an Array's items along an axis in a random order, in place."""
        if not isinstance(x, Array) or not x.shape:
            raise ArgumentError("shuffle: give an Array with at least one axis")
        x._view.check_writable("shuffle: the array")
        x[...] = self.permutation(x, axis)

    beta = sized(derived.beta)
    chisquare = sized(derived.chisquare)
    dirichlet = derived.dirichlet
    geometric = sized(derived.geometric)
    gumbel = sized(derived.gumbel)
    laplace = sized(derived.laplace)
    logistic = sized(derived.logistic)
    lognormal = sized(derived.lognormal)
    multinomial = derived.multinomial
    multivariate_normal = derived.multivariate_normal
    pareto = sized(derived.pareto)
    rayleigh = sized(derived.rayleigh)
    standard_cauchy = sized(derived.standard_cauchy)
    standard_exponential = sized(derived.standard_exponential)
    standard_gamma = sized(derived.standard_gamma)
    standard_t = sized(derived.standard_t)
    triangular = sized(derived.triangular)
    weibull = sized(derived.weibull)


_NEGATIVE = "scale is negative or NaN"
_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in (FLOAT, DOUBLE)}


def with_state(state: Array, kind: type[Generator] = Generator) -> Generator:
    """A generator that draws from an existing state, and advances it in place."""
    if not (
        isinstance(state, Array)
        and state.shape == (4,)
        and state.dtype == np.uint32
        and state._view.contiguous
        and state._view.layout.is_aligned
    ):
        raise ArgumentError("a generator's state is an array of four uint32")
    generator = object.__new__(kind)
    generator._state = state
    return generator


def _ends(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


@pickle_format(Generator)
def generator_v1(state: Any) -> Generator:
    return with_state(wrap(host.frozen(engine_of(None), state)))
