"""The functions that decide on a rank.

NumPy works in float64, and its default bounds lie below the rounding of float32. So 32 bits are
used only for tall matrices that turn out to be far from losing rank.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.array import Array
from ..arrays.calls import real
from ..arrays.functions.composite import where
from ..arrays.functions.creation import asarray, together
from ..arrays.functions.manipulation import concat
from ..arrays.functions.reductions import count_nonzero
from ..core.layout import is_wide, part_dtype
from ..core.promotion import DOUBLE, accumulator, promote
from ..errors import ArgumentError
from ..ops.linalg.factoring import float_dtype
from ..runtime.capture import recorder, refuse_in_recording
from .decompositions import as_floats, is_small, is_tall, singular, svdvals
from .lapack import on_host
from .panels import Triangulation, adjoint
from .small import target_of

_WELL_CONDITIONED = 1e-3


def _reliable(x: Array, work: Callable[[Array], list[Array]]) -> list[Array] | None:
    """`work` gives the singular values first. None leaves all to the host."""
    wide = promote(x.dtype, DOUBLE)
    if not (is_wide(x.dtype) or is_small(x, True) or recorder()):
        found = work(x)
        if (found[0][..., -1] > found[0][..., 0] * _WELL_CONDITIONED).all():
            return found
    return None if target_of(x).dialect.emulates_floats(wide) else work(x.astype(wide, copy=False))


def _singular(name: str, x: Array, has_vectors: bool) -> list[Array] | None:
    floats = as_floats(name, x)
    if floats is None or not (is_small(floats, has_vectors) or is_tall(floats, has_vectors)):
        return None
    return _reliable(floats, lambda each: singular(each, has_vectors))


def _bound(name: str, given: Any, x: Array) -> Any:
    """One for all matrices or for each. None is the longer side times the dtype's epsilon."""
    if given is None:
        return max(x.shape[-2:]) * float(np.finfo(accumulator(float_dtype(name, x.dtype))).eps)
    if np.ndim(given) or type(given) is Array:
        return asarray(given, DOUBLE, x.device)[..., None]
    return real(given, f"{name}: the bound")


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = ...) -> Array:
    """The pseudo-inverses. It uses LAPACK on the host where `svd` does.

    Args:
        rcond, rtol: Singular values up to this share of the largest count as 0. By default it is
            1e-15. As in NumPy, `rtol=None` is the longer side times the dtype's epsilon.

    Example:
        emc.linalg.pinv([[2, 0], [0, 0]])  # [[0.5, 0.0], [0.0, 0.0]]
    """
    if rcond is not None and rtol is not None and rtol is not ...:
        raise ArgumentError("pinv: give rcond or rtol, not both")
    share = rcond if rcond is not None else 1e-15 if rtol is ... else rtol
    if (found := _singular("pinv", x := asarray(x), True)) is None:
        return on_host("pinv", x, rtol=share)  # type: ignore[no-any-return]
    values, u, vh = found
    inverses = where(values > _bound("pinv", share, x) * values[..., :1], 1 / values, 0)
    whole = adjoint(vh) @ (inverses[..., None].astype(values.dtype) * adjoint(u))
    return asarray(whole, float_dtype("pinv", x.dtype))


def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Array:
    """How many singular values are above a bound. It uses LAPACK on the host where `svd` does.

    Args:
        tol, rtol: The bound, or its share of the largest value. By default that share is the
            longer side times the dtype's epsilon.

    Example:
        emc.linalg.matrix_rank([[1, 2], [2, 4]])  # 1
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank: give tol or rtol, not both")
    if (found := _singular("matrix_rank", x := asarray(x), False)) is None:
        return on_host("matrix_rank", x, tol=tol, rtol=rtol)  # type: ignore[no-any-return]
    bound = _bound("matrix_rank", rtol if tol is None else tol, x)
    return count_nonzero(found[0] > (bound * found[0][..., :1] if tol is None else bound), -1)


def cond(x: Any, /) -> Array:
    """The condition numbers: each matrix's largest singular value over its smallest.

    Example:
        emc.linalg.cond([[4, 0], [0, 2]])  # 2.0
    """
    if (found := _singular("cond", x := asarray(x), False)) is None:
        found = [svdvals(x) if recorder() else on_host("svdvals", x)]
    if not (values := found[0]).shape[-1]:
        raise ArgumentError("cond: an empty matrix has no condition number")
    ratios: Array = where(values[..., -1] == 0, math.inf, values[..., 0] / values[..., -1])
    return ratios.astype(part_dtype(float_dtype("cond", x.dtype)), copy=False)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares `x` in `a @ x = b`, the residuals, the rank and the singular values.

    QR on the device makes a tall problem square. LAPACK on the host solves that, and any other, so
    the call waits and cannot be recorded.

    Example:
        emc.linalg.lstsq([[1], [1]], [1, 3])[0]  # [2.0]
    """
    refuse_in_recording("lstsq, which ends on the host,")
    a, b = together(a, b)
    floats = as_floats("lstsq", a, b)
    is_fit = a.ndim == 2 and b.ndim in (1, 2) and len(a) == len(b) and bool(b.size)
    if floats is None or not is_fit or len(a) < 2 * a.shape[1] or is_small(floats, True):
        return on_host("lstsq", a, b, rcond=rcond)  # type: ignore[no-any-return]
    count, bound = a.shape[1], len(a) * float(np.finfo(DOUBLE).eps) if rcond is None else rcond

    def reduced(matrix: Array) -> list[Array]:
        both = Triangulation(concat([matrix, b.reshape(len(b), -1).astype(matrix.dtype)], 1), count)
        x, _, rank, values = on_host("lstsq", both.top[:, :count], both.top[:, count:], rcond=bound)
        squares = (abs(both.rest) ** 2).sum(0)
        return [
            values,
            x.reshape(count, *b.shape[1:]),
            squares[: b.size * (int(rank) == count)],
            rank,
        ]

    if (found := _reliable(floats, reduced)) is None:
        return on_host("lstsq", a, b, rcond=rcond)  # type: ignore[no-any-return]
    dtype = float_dtype("lstsq", a.dtype, b.dtype)
    values, x, squares, rank = found
    return (
        x.astype(dtype),
        squares.astype(part_dtype(dtype)),
        rank,
        values.astype(part_dtype(dtype)),
    )
