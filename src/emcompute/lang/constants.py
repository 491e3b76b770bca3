"""What a kernel took from outside when it was compiled, to tell whether that has changed."""

import functools
import operator
from collections.abc import Callable, Sized
from typing import Any

import numpy as np

#: A table is compared at each launch, and is a part of the kernel's text.
LARGEST_TABLE = 1 << 16


def _frozen(value: Any) -> Any:
    """Equal for values that compile to the same code."""
    if isinstance(value, np.ndarray | np.void) and value.nbytes <= LARGEST_TABLE:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list | dict | set):
        # The attributes of a subclass's instance have been read from this very one.
        kind = id(value) if hasattr(value, "__dict__") else type(value)
        return kind, *map(_frozen, value.items() if isinstance(value, dict) else value)
    return (
        (type(value), repr(value))
        if isinstance(value, int | float | complex | str | np.generic)
        else id(value)
    )


def is_watched(value: Any) -> bool:
    """Whether a change to its items would be seen. An object's attributes are read one by one."""
    if isinstance(value, np.ndarray):
        return value.nbytes <= LARGEST_TABLE and not value.dtype.hasobject
    if isinstance(value, tuple | list | set | dict):
        return all(map(is_watched, value.values() if isinstance(value, dict) else value))
    is_fixed = isinstance(value, str | bytes | range | frozenset | type | np.dtype | np.generic)
    return is_fixed or not isinstance(value, Sized)


def _can_change(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_can_change, value))
    return isinstance(value, np.ndarray | np.void | list | dict | set)


def _decides_for_itself(value: Any) -> bool:
    """Whether it holds an object whose truth or equality may depend on its attributes."""
    if isinstance(value, tuple | list | set | dict):
        return any(map(_decides_for_itself, value.values() if isinstance(value, dict) else value))
    kind: Any = type(value)
    is_plain = kind.__eq__ is object.__eq__ and not hasattr(kind, "__bool__")
    return not is_plain and kind.__module__.partition(".")[0] not in ("builtins", "numpy")


class Constants:
    def __init__(self) -> None:
        self._getters: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._frozen: list[Any] = []
        #: The positions of the values that can change and remain the same object.
        self._mutable: list[int] = []
        self._known: dict[object, Any] = {}
        #: Whatever `_frozen` knows by its address, which no other object may get meanwhile.
        self._held: list[Any] = []

    def read(self, key: object, get: Callable[[], Any]) -> Any:
        """The value of a name or an attribute, which `key` tells from the others."""
        if key not in self._known:
            self._known[key] = value = get()
            self._mutable += [len(self._values)] * _can_change(value)
            self._getters.append(get)
            self._values.append(value)
            self._frozen.append(_frozen(value))
            self._hold(value)
        return self._known[key]

    def outcome(self, test: Callable[..., Any], *values: Any) -> Any:
        """That of a comparison or a test of truth, which is watched if an object decides it."""
        get = functools.partial(test, *values)
        return self.read(get, get) if _decides_for_itself(values) else get()

    def _hold(self, value: Any) -> None:
        self._held.append(value)
        if isinstance(value, tuple | list | set | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self._hold(item)

    def are_current(self) -> bool:
        now = [*map(operator.call, self._getters)]
        if not all(map(operator.is_, now, self._values)):
            return [*map(_frozen, now)] == self._frozen
        return not self._mutable or all(_frozen(now[n]) == self._frozen[n] for n in self._mutable)
