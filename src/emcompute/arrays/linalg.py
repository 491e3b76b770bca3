"""The matrix product."""

from typing import Any

from ..ops import matmul as products
from ..ops.memo import memoized
from .array import Array, wrap
from .creation import on_one_device
from .dispatch import deliver


def matmul(x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
    """The product of vectors, matrices or broadcast batches of matrices, as in NumPy."""
    if not (type(x1) is type(x2) is Array and x1._view.engine is x2._view.engine):
        x1, x2 = on_one_device("matmul", [x1, x2])
    a, b = x1._view, x2._view
    result = memoized("matmul", (a, b), lambda: products.matmul(a, b))
    return wrap(result) if out is None else deliver("matmul", result, out)
