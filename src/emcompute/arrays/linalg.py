"""The matrix product."""

from typing import Any

from .array import Array, dispatch
from .calls import MATMUL

__all__ = ["matmul"]


def matmul(x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
    """The product of vectors, matrices or broadcast batches of matrices, as in NumPy.

    Args:
        x1, x2: Arrays or host data. float16 is added up in float32, and integers wrap.
        out: An Array of the result's shape to write it to. It may be an operand.

    Example:
        emc.matmul([[1, 2], [3, 4]], [1, 1])  # [3, 7]
    """
    return dispatch(MATMUL, (x1, x2), out)
