"""An array's elements in C order, as `Array.flat` shows them."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import ArgumentError, BoundsError


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Flat", Any], Any]:
    return lambda flat, other: compare(flat[:], other[:] if type(other) is Flat else other)


class Flat:
    """Reading gives a copy. Assigned values repeat until there are enough, as in NumPy."""

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        size: int = self._array.size
        return size

    def __iter__(self) -> Iterator[Any]:
        return (self._array[place] for place in np.ndindex(self._array.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._array.ravel().__array__(dtype, copy)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def _place(self, index: Any) -> tuple[Any, ...]:
        if not -len(self) <= index < len(self):
            raise BoundsError(f"flat: index {index} is out of range for {len(self)} elements")
        return np.unravel_index(index % len(self), self._array.shape)

    def __getitem__(self, key: Any) -> Any:
        if _is_integer(key):
            return self._array[self._place(key)]
        found = self._array.reshape(-1)[key]
        return found.copy() if key is ... or isinstance(key, slice | tuple) else found

    def __setitem__(self, key: Any, values: Any) -> None:
        array, library = self._array, self._array.__array_namespace__()
        if _is_integer(key):
            array[self._place(key)] = values
            return
        try:
            vector, is_view = array.reshape(-1, copy=False), True
        except ArgumentError:
            vector, is_view = array.flatten(), False
        if library.ndim(values):
            if not hasattr(values, "dtype"):
                values = library.array(values, array.dtype, device=array.device)
            if not values.size:  # There is nothing to repeat, and NumPy then assigns nothing.
                return
            shape = vector[key].shape
            values = library.resize(library.asarray(values, device=array.device), shape)
        vector[key] = values
        if not is_view:
            array[...] = vector.reshape(array.shape)


def _is_integer(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)
