"""Random arrays, drawn on the device, with NumPy's names."""

from .._names import publish as _publish
from .functions import (
    binomial,
    choice,
    default_rng,
    exponential,
    gamma,
    normal,
    permutation,
    poisson,
    rand,
    randint,
    randn,
    random,
    random_sample,
    seed,
    shuffle,
    standard_normal,
    uniform,
)
from .generator import Generator

__all__ = [
    "Generator",
    "binomial",
    "choice",
    "default_rng",
    "exponential",
    "gamma",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]
_publish(globals(), __name__)
