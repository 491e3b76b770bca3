"""Marks the functions that rebuild an object from a pickle, on the loader's default device."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import NoDeviceError
from ..webgpu.threads import FORK_MESSAGE, has_forked


def pickle_format(kind: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Stored pickles name such a function as one of `emcompute._pickles`, so it keeps its name and
    its arguments for good. A new format gets a new function."""

    def mark(rebuild: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(rebuild)
        def load(*stored: Any) -> Any:
            return _unusable(kind) if has_forked() else rebuild(*stored)

        load.__module__ = "emcompute._pickles"
        return load

    return mark


def _unusable(kind: type) -> object:
    """An object that raises when it is used. Raising at once would kill a worker of
    multiprocessing while it unpickles its task, and the parent would wait for it for ever."""

    def refuse(*_: object) -> NoReturn:
        raise NoDeviceError(FORK_MESSAGE)

    # A pool that cannot send a result back prints it, and dies if that raises too.
    methods = {"__getattr__": refuse, "__repr__": lambda _: f"<{kind.__name__} in a forked child>"}
    return object.__new__(type(kind.__name__, (kind,), methods))
