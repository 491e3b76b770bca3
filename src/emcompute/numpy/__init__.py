"""`import emcompute.numpy as np`: the array functions, with NumPy's default of float64.

They take and give the same arrays as those of `emcompute`. Only floats that are given no dtype
differ, as in `zeros(3)` or `sqrt([2.0])`.
"""

import importlib
from typing import Any

from .._names import missing
from ..arrays.array import Array
from ..arrays.namespace import MODULES
from ..core.promotion import DOUBLE
from . import fft, lib, linalg, random
from ._doubles import mirror


class _AnyArray(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Array)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, Array)


class ndarray(metaclass=_AnyArray):
    """`emcompute.Array`, for `isinstance`. Calling it gives an Array as `empty` does."""

    def __new__(cls, shape: Any, dtype: Any = None, **options: Any) -> Any:
        return Array(shape, DOUBLE if dtype is None else dtype, **options)


for _module in MODULES:
    mirror(_module, _module.__all__, globals())

__all__ = ["Array", "fft", "lib", "linalg", "ndarray", "random"]
# As with NumPy, `from emcompute.numpy import *` hides some of Python's own names.
__all__ += [name for module in MODULES for name in module.__all__]


def __getattr__(name: str) -> Any:
    if name in ("testing", "typing"):  # NumPy's own serve an Array too, and are slow to import.
        return importlib.import_module(f"numpy.{name}")
    raise missing(name, __name__)
