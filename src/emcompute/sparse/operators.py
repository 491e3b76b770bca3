"""Matrices that are known only by their products."""

import math
from collections.abc import Callable
from typing import Any

from ..arrays.array import Array
from ..arrays.conversion import storable
from ..arrays.functions.creation import asarray
from ..arrays.functions.manipulation import stack
from ..core.geometry import checked_shape
from ..errors import ArgumentError


class LinearOperator:
    """A function from one vector on the device to another, which the solvers take as a matrix.

    Args:
        matvec: It must leave its argument unchanged.
        rmatvec, matmat: The product with the conjugate transpose, and that with a matrix.
        dtype: That of the matrix. By default the solvers take the right-hand side's.

    Example:
        emc.sparse.linalg.LinearOperator((2, 2), lambda x: x[::-1]) @ [1.0, 2.0]  # [2.0, 1.0]
    """

    ndim = 2
    __array_ufunc__ = None

    def __init__(
        self,
        shape: Any,
        matvec: Callable[[Array], Any],
        rmatvec: Callable[[Array], Any] | None = None,
        matmat: Callable[[Array], Any] | None = None,
        dtype: Any = None,
    ) -> None:
        self.shape, self.dtype = checked_shape(shape), None if dtype is None else storable(dtype)
        if len(self.shape) != 2 or not callable(matvec):
            raise ArgumentError("LinearOperator: give the shape of a matrix, and a function")
        self._matvec, self._rmatvec, self._matmat = matvec, rmatvec, matmat

    def matvec(self, x: Any) -> Array:
        return _checked("matvec", self._matvec, x, *self.shape)

    def rmatvec(self, x: Any) -> Array:
        if self._rmatvec is None:
            raise ArgumentError("this LinearOperator was given no rmatvec")
        return _checked("rmatvec", self._rmatvec, x, *self.shape[::-1])

    def matmat(self, x: Any) -> Array:
        if self._matmat is None:
            return stack([self.matvec(column) for column in asarray(x).T], 1)
        return _checked("matmat", self._matmat, x, *self.shape)

    def __matmul__(self, x: Any) -> Array:
        return (self.matmat if (x := asarray(x)).ndim == 2 else self.matvec)(x)

    dot = __call__ = __matmul__


def _checked(name: str, function: Any, x: Any, rows: int, columns: int) -> Array:
    if (x := asarray(x)).shape[:1] != (columns,):
        raise ArgumentError(f"{name}: shape {x.shape} does not suit {columns} columns")
    found, shape = asarray(function(x), device=x.device), (rows, *x.shape[1:])
    if found.shape not in (shape, (rows,), (rows, 1)) or found.size != math.prod(shape):
        raise ArgumentError(f"{name}: the function gave shape {found.shape}, and not {shape}")
    return found.reshape(shape)
