"""`default_rng`, `RandomState`, and the functions that share one generator."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

from ..arrays.array import Array
from ..runtime.device import Device, default_device
from .generator import Generator, with_state
from .seeds import first_state


def default_rng(seed: Any = None, device: Device | None = None) -> Generator:
    """A new generator.

    Args:
        seed: An integer, several, or None for one from the system. A Generator stays as it is.
        device: By default `default_device()`.

    Example:
        emc.random.default_rng(7).integers(1, 7, 3)  # [5, 1, 5]
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device)


class RandomState(Generator):
    """A generator that also has the methods of NumPy's older interface. The values are ours."""

    __slots__ = ()

    def __init__(self, seed: Any = None, device: Device | None = None) -> None:
        self._state = default_rng(seed, device)._state

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (with_state(self._state),)

    def seed(self, seed: Any = None) -> None:
        """Start again from a seed. Recordings of the generator's draws follow it too."""
        self._state.write(first_state(seed))

    def rand(self, *shape: int) -> Array:
        """Uniform values from 0 up to but not including 1."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Array:
        """Normal values with a mean of 0 and a standard deviation of 1."""
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Array:
        """Integers from `low` up to but not including `high`, or from 0 up to `low`."""
        return self.integers(low, high, size, dtype)

    random_sample = Generator.random


class _Shared:
    """The generator behind this module's functions, on the default device."""

    lock = threading.RLock()
    generator: RandomState | None = None

    @classmethod
    def get(cls) -> RandomState:
        with cls.lock:
            if cls.generator is None or cls.generator.device is not default_device():
                cls.generator = RandomState()
            return cls.generator


def shared_generator(device: Device) -> Generator:
    """Only the default device has one that lasts."""
    return _Shared.get() if device is default_device() else Generator(None, device)


def _shared(method: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **options: Any) -> Any:
        return method(_Shared.get(), *args, **options)

    signature = inspect.signature(method)
    vars(function)["__signature__"] = signature.replace(
        parameters=list(signature.parameters.values())[1:]
    )
    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = method.__doc__
    return function


random, uniform = _shared(Generator.random), _shared(Generator.uniform)
normal, standard_normal = _shared(Generator.normal), _shared(Generator.standard_normal)
random_sample = random
exponential, choice = _shared(Generator.exponential), _shared(Generator.choice)
gamma, poisson = _shared(Generator.gamma), _shared(Generator.poisson)
binomial = _shared(Generator.binomial)
permutation, shuffle = _shared(Generator.permutation), _shared(Generator.shuffle)
rand, randn = _shared(RandomState.rand), _shared(RandomState.randn)
randint, seed = _shared(RandomState.randint), _shared(RandomState.seed)
beta = _shared(Generator.beta)
chisquare = _shared(Generator.chisquare)
dirichlet = _shared(Generator.dirichlet)
geometric = _shared(Generator.geometric)
gumbel = _shared(Generator.gumbel)
laplace = _shared(Generator.laplace)
logistic = _shared(Generator.logistic)
lognormal = _shared(Generator.lognormal)
multinomial = _shared(Generator.multinomial)
multivariate_normal = _shared(Generator.multivariate_normal)
pareto = _shared(Generator.pareto)
rayleigh = _shared(Generator.rayleigh)
standard_cauchy = _shared(Generator.standard_cauchy)
standard_exponential = _shared(Generator.standard_exponential)
standard_gamma = _shared(Generator.standard_gamma)
standard_t = _shared(Generator.standard_t)
triangular = _shared(Generator.triangular)
weibull = _shared(Generator.weibull)
