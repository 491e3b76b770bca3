"""Polynomials, whose coefficients go from the highest power down."""

from typing import Any

import numpy as np

from ...core.geometry import checked_shape
from ...core.promotion import LONG, check_numeric, promote
from ...errors import ArgumentError
from ...runtime.capture import refuse_in_recording
from .. import calls
from ..array import Array
from ..conversion import is_number, is_python_data, unrounded
from .creation import asarray, ones, together, zeros
from .cumulative import cumprod
from .manipulation import concat

__all__ = ["polyfit", "polyval", "vander"]

#: The degree is limited because the host holds every power of every point.
_MOST_DEGREE = 1024


def polyval(p: Any, x: Any) -> Any:
    """The polynomial with the coefficients `p` at each of `x`, by Horner's rule.

    Example:
        emc.polyval([2, 0, 1], [1, 3])  # [3, 19]
    """
    if is_python_data(p) and is_number(x):
        return np.polyval(p, x)
    p, x = together(p, x)
    if not p.ndim:
        raise ArgumentError("polyval: p is a single number; give a sequence of coefficients")
    total = zeros(x.shape, x.dtype, x.device)
    for power in range(len(p)):
        total = total * x + p[power, ...]
    return total


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix with `N` powers of each element of a vector in a row, the highest first.

    Example:
        emc.vander([2, 3], 3)  # [[4, 2, 1], [9, 3, 1]]
    """
    if (x := asarray(x)).ndim != 1:
        raise ArgumentError(f"vander: x has shape {x.shape}; give a vector")
    check_numeric("vander", x.dtype)
    shape = checked_shape((len(x), len(x) if N is None else calls.whole(N, "vander: N")))
    dtype = promote(x.dtype, LONG)
    powers = cumprod(x[:, None]._broadcast((len(x), max(shape[1] - 1, 0))), 1, dtype)
    found = concat([ones((len(x), min(shape[1], 1)), dtype, x.device), powers], 1)
    return found if increasing else found[:, ::-1]


def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """The coefficients of the polynomial that fits some points best, with NumPy's arguments.

    It runs on the host, as `linalg.lstsq` does, so it waits and cannot be recorded.

    Example:
        emc.polyfit([0, 1, 2], [1, 3, 5], 1)  # [2.0, 1.0]
    """
    refuse_in_recording("polyfit, which runs on the host,")
    arrays = together(*map(unrounded, (x, y) if w is None else (x, y, w)))
    x, y, *weights = (each.numpy() for each in arrays)
    if not 0 <= calls.whole(deg, "polyfit: deg") < _MOST_DEGREE:
        raise ArgumentError(f"polyfit: deg is {deg}; give one from 0 to {_MOST_DEGREE - 1:,}")
    check_numeric("polyfit", *[each.dtype for each in arrays])
    # LAPACK's iterations may never end on NaN or an infinity.
    if not all(np.isfinite(each).all() for each in (x, y, *weights)):
        raise ArgumentError("polyfit: the points have NaN or an infinity")
    try:
        found: Any = np.polyfit(x, y, deg, rcond, full, weights[0] if weights else None, cov)  # type: ignore[call-overload]
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"polyfit: {error}") from None
    device = arrays[0].device
    if isinstance(found, tuple):
        return tuple([asarray(np.asarray(each), device=device) for each in found])
    return asarray(found, device=device)
