"""The graph search that the analyses of types, calls and data flow share."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """The starts and all that can be reached from them, as a set in breadth-first order."""
    found: dict[T, None] = {}
    for item in (waiting := [*starts]):
        if item not in found:
            found[item] = None
            waiting += successors(item)
    return found
