"""What all checks share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ...runtime.device import Device

KnownAnswer: TypeAlias = Callable[[Device], None]

CHECKS: dict[str, KnownAnswer] = {}


class NotApplicable(Exception):
    """The adapter lacks a feature."""


class WrongAnswer(Exception):
    pass


def check(name: str) -> Callable[[KnownAnswer], KnownAnswer]:
    return lambda function: CHECKS.setdefault(name, function)


def require(device: Device, *features: str) -> None:
    if missing := [feature for feature in features if feature not in device.features]:
        raise NotApplicable(f"no {missing[0]}")


def expect(what: str, given: Any, expected: Any, rtol: float = 0, atol: float = 0) -> None:
    found, wanted = np.asarray(given), np.asarray(expected)
    if found.shape != wanted.shape:
        raise WrongAnswer(f"{what} has shape {found.shape}, not {wanted.shape}")
    is_near = rtol or atol or wanted.dtype.kind == "f"
    wrong = ~np.isclose(found, wanted, rtol, atol, True) if is_near else found != wanted
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise WrongAnswer(
            f"{what}: {wrong.sum()} of {wrong.size} {found.dtype} values differ; "
            f"at {first} it is {found[first]}, not {wanted[first]}"
        )


@contextlib.contextmanager
def refused(what: str, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise WrongAnswer(f"{what} raised no {kind.__name__}")
