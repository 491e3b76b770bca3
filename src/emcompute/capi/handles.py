"""The tables behind the handles of the C extension."""

import itertools
from typing import Any, Generic, TypeVar

from ..errors import ArgumentError
from ..webgpu.native import CData
from .pointers import ffi, required

T = TypeVar("T")

_cast = ffi.cast

# A handle is a number dressed as a pointer. One counter serves every kind and never repeats, so a
# freed or foreign handle cannot name another object. No real address is this high.
_numbers = itertools.count(0xE3C0_0000_0000_0001)


class Table(Generic[T]):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._type = ffi.typeof(kind)
        #: By handle; cffi pointers compare by their value.
        self.objects: dict[CData, T] = {}

    def put(self, target: CData, value: T) -> int:
        """Give the caller a new handle. Returns the status of success."""
        target[0] = handle = _cast(self._type, next(_numbers))
        self.objects[handle] = value
        return 0

    def __getitem__(self, handle: CData) -> T:
        try:
            return self.objects[handle]
        except KeyError:
            raise self._error(handle) from None

    def free(self, handle: CData) -> T | None:
        try:
            return self.objects.pop(handle) if handle else None
        except KeyError:
            raise self._error(handle) from None

    def _error(self, handle: CData) -> ArgumentError:
        if not handle:
            return ArgumentError(f"the {self._kind} is NULL")
        for table in _tables:
            if handle in table.objects:
                return ArgumentError(f"an {table._kind} was given in place of an {self._kind}")
        return ArgumentError(f"the {self._kind} has been freed, or was never made")


def result(pointer: CData) -> CData:
    """An out-parameter, checked before any work is done."""
    return required(pointer, "the pointer for the result")


_tables: list[Table[Any]] = []


def new_table(kind: str) -> Table[Any]:
    _tables.append(Table(kind))
    return _tables[-1]
