"""A cache of bounded size that is read as quickly as a dict."""

import contextlib
from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(OrderedDict[K, V]):
    """When it is full, the oldest entry makes room."""

    def __init__(self, size: int) -> None:
        self.size = size

    def keep(self, key: K, value: V) -> V:
        if len(self) >= self.size:
            with contextlib.suppress(KeyError):  # Another thread has emptied it.
                self.popitem(last=False)
        self[key] = value
        return value
