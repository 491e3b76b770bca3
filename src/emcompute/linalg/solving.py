"""Solutions, inverses and determinants from LU and Cholesky factors, on the device."""

from typing import Any, NamedTuple

from ..arrays.array import Array, dispatch
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.linalg import factoring
from ..runtime.capture import recorder

_SOLVE, _INV = Function("solve", factoring.solve), Function("inv", factoring.inverse)
_TRIANGULAR = Function("solve_triangular", factoring.solve_triangular)
_TRANSPOSES = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}
_DET = Function("det", factoring.determinant)
_SLOGDET = Function("slogdet", factoring.log_determinant)
_CHOLESKY = Function("cholesky", factoring.cholesky)


def checked(result: Array) -> Array:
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
    return checked(dispatch((_SOLVE,), (x1, x2)))


def solve_triangular(
    a: Any, b: Any, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    """`solve` for a triangular `a`, with SciPy's arguments. It reads only that triangle.

    Args:
        trans: 1 or "T" solves with the transpose, and 2 or "C" with its conjugate.
        unit_diagonal: Whether to take the diagonal as ones.

    Example:
        emc.linalg.solve_triangular([[2, 1], [9, 4]], [4, 8])  # [1.0, 2.0]
    """
    if not isinstance(trans, int | str) or trans not in _TRANSPOSES:
        raise ArgumentError(f"solve_triangular: trans is {trans!r}; use 0, 1, 2, N, T or C")
    call = _TRIANGULAR, _TRANSPOSES[trans], bool(lower), bool(unit_diagonal)
    return checked(dispatch(call, (a, b)))


def inv(x: Any, /) -> Array:
    """The inverses. It raises as `solve` does.

    Example:
        emc.linalg.inv([[0, 2], [4, 0]])  # [[0.0, 0.25], [0.5, 0.0]]
    """
    return checked(dispatch((_INV, "inv"), (x,)))


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ L.mT.conj()` equal to `x`. It reads only that triangle.

    Args:
        upper: Whether to read the upper triangle, and give `L.mT.conj()`.

    Raises:
        LinAlgError: If a matrix is not positive definite. It is raised when `solve`'s would be.

    Example:
        emc.linalg.cholesky([[4, 2], [2, 10]])  # [[2.0, 0.0], [1.0, 3.0]]
    """
    return checked(dispatch((_CHOLESKY, bool(upper)), (x,)))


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
