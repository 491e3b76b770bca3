"""`emcompute.random`, with float64 for floats that are given no dtype."""

import inspect
from typing import Any

from .. import random as _random
from ..random.generator import with_state
from ..runtime.device import Device
from ._doubles import mirror, with_doubles


class Generator(_random.Generator):
    """`emcompute.random.Generator`, whose floats are float64 unless `dtype` is float32."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return default_rng, (with_state(self._state),)


class RandomState(_random.RandomState, Generator):
    """`emcompute.random.RandomState`, whose floats are float64 unless `dtype` is float32."""

    __slots__ = ()


for _own, _base in (Generator, _random.Generator), (RandomState, _random.RandomState):
    for _name, _method in vars(_base).items():
        if inspect.isfunction(_method) and not _name.startswith("_"):
            setattr(_own, _name, with_doubles(_method, __name__))


def default_rng(seed: Any = None, device: Device | None = None) -> _random.Generator:
    """`emcompute.random.default_rng`. Given a generator, it draws from the same state."""
    if isinstance(seed, Generator):
        return seed
    return with_state(_random.default_rng(seed, device)._state, Generator)


__all__ = list(_random.__all__)
mirror(_random, __all__, globals())
