"""`default_rng`, and the functions that share one generator."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

from ..arrays.array import Array
from ..runtime.device import Device, default_device
from .generator import Generator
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


class _Shared:
    """The generator behind this module's functions, on the default device."""

    lock = threading.RLock()
    generator: Generator | None = None

    @classmethod
    def get(cls) -> Generator:
        with cls.lock:
            if cls.generator is None or cls.generator.device is not default_device():
                cls.generator = Generator()
            return cls.generator


def shared_generator(device: Device) -> Generator:
    """Only the default device has one that lasts."""
    return _Shared.get() if device is default_device() else Generator(None, device)


def seed(seed: Any = None) -> None:
    """Seed the generator behind this module's functions. Recordings of them follow it too."""
    _Shared.get()._state.write(first_state(seed))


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


def rand(*shape: int) -> Array:
    """Uniform values from 0 up to but not including 1."""
    return _Shared.get().random(shape)


def randn(*shape: int) -> Array:
    """Normal values with a mean of 0 and a standard deviation of 1."""
    return _Shared.get().standard_normal(shape)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Array:
    """Integers from `low` up to but not including `high`, or from 0 up to `low`."""
    return _Shared.get().integers(low, high, size, dtype)
