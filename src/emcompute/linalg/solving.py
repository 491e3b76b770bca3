"""Solutions, inverses and determinants from LU and Cholesky factors, on the device."""

from typing import Any, NamedTuple

from ..arrays.array import Array, dispatch
from ..graph.functions import Function
from ..ops.linalg import factoring
from ..runtime.capture import recorder

_SOLVE, _INV = Function("solve", factoring.solve), Function("inv", factoring.inverse)
_DET = Function("det", factoring.determinant)
_SLOGDET = Function("slogdet", factoring.log_determinant)
_CHOLESKY = Function("cholesky", factoring.cholesky)


def _checked(result: Array) -> Array:
    """Wait for the result where possible, as programs catch LinAlgError around the call itself."""
    if type(result) is Array and recorder() is None:
        result._view.engine.synchronize()
    return result


def solve(x1: Any, x2: Any, /) -> Array:
    """`x` such that `x1 @ x` is `x2`, by LU with pivoting.

    Args:
        x2: A vector, or matrices whose batch broadcasts with that of `x1`.

    Raises:
        LinAlgError: If a pivot is exactly 0. The call waits to know. In a recording or a fused
            function, the next wait or read raises it.

    Example:
        emc.linalg.solve([[0, 2], [4, 0]], [1, 1])  # [0.25, 0.5]
    """
    return _checked(dispatch((_SOLVE,), (x1, x2)))


def inv(x: Any, /) -> Array:
    """The inverses. It raises as `solve` does.

    Example:
        emc.linalg.inv([[0, 2], [4, 0]])  # [[0.0, 0.25], [0.5, 0.0]]
    """
    return _checked(dispatch((_INV, "inv"), (x,)))


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ L.mT.conj()` equal to `x`. It reads only that triangle.

    Args:
        upper: Whether to read the upper triangle, and give `L.mT.conj()`.

    Raises:
        LinAlgError: If a matrix is not positive definite. It is raised when `solve`'s would be.

    Example:
        emc.linalg.cholesky([[4, 2], [2, 10]])  # [[2.0, 0.0], [1.0, 3.0]]
    """
    return _checked(dispatch((_CHOLESKY, bool(upper)), (x,)))


def det(x: Any, /) -> Array:
    """The determinants.

    Example:
        emc.linalg.det([[1, 2], [3, 4]])  # -2.0
    """
    return dispatch((_DET,), (x,))


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def slogdet(x: Any, /) -> SlogdetResult:
    """The `sign` of each determinant, and `logabsdet`, which does not overflow.

    Example:
        emc.linalg.slogdet([[1, 2], [3, 4]])  # [-1.0, 0.693]
    """
    sign, logarithm = dispatch((_SLOGDET, "slogdet"), (x,))
    return SlogdetResult(sign, logarithm.real)
