"""Variances, covariances and weighted means."""

from typing import Any, Protocol

from ...core.geometry import checked_axes
from ...core.layout import DType
from ...core.promotion import BOOL, DOUBLE, accumulator, check_numeric, promote
from ...errors import ArgumentError
from ...graph.functions import Function
from ...graph.nodes import Node, cast
from ...ops.elementwise import guards
from ...ops.reduce import moments
from ...ops.reduce.reductions import Axes, mean_dtype
from ...plans.faults import FaultMessage
from .. import calls
from ..array import Array, dispatch
from ..conversion import unrounded
from ..ufuncs.docstrings import documented
from .creation import asarray, full, together
from .elementwise import sqrt
from .manipulation import vstack
from .shapes import atleast_2d
from .special_arrays import diagonal

__all__ = ["average", "corrcoef", "cov", "nanstd", "nanvar", "std", "var"]

_DOCSTRING = """{summary}

Args:
    axis: One axis, a tuple of them, or None for all.
    dtype: The result's dtype. For integers it is float64 by default.
    out: An Array of the result's shape to write it to.
    ddof, correction: The sum of squares is divided by the count minus this. Give only one.
    keepdims: Whether those axes stay, with a length of 1.

Example:
    emc.{name}([1.0, 5.0])  # {result}
"""


class Dispersion(Protocol):
    def __call__(
        self,
        x: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Array: ...


def _dispersion(name: str, summary: str, result: str) -> Dispersion:
    def build(axis: Any, keepdims: bool, dtype: DType | None, correction: float, x: Node) -> Node:
        over = Axes.of(name, x, axis, keepdims)
        return moments.variance(x, over, dtype, correction, "std" in name, "nan" in name)

    reduce = Function(name, build)

    def function(
        x: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Array:
        if ddof and correction is not None:
            raise ArgumentError(f"{name}: give ddof or correction, not both")
        lost = calls.real(ddof if correction is None else correction, f"{name}: ddof")
        return dispatch((*calls.reducing(reduce, axis, keepdims, dtype), lost), (x,), out)

    return documented(function, name, _DOCSTRING, summary=summary, result=result)


var = _dispersion("var", "The variance.", "4.0")
std = _dispersion("std", "The standard deviation.", "2.0")
nanvar = _dispersion("nanvar", "The variance of the elements that are not NaN.", "4.0")
nanstd = _dispersion("nanstd", "The standard deviation of the elements that are not NaN.", "2.0")


def _weighted(sums: Node, total: Node) -> Node:
    fault = FaultMessage("average", "the weights add up to 0")
    return guards.guarded(fault, lambda a, b: (cast(b, BOOL), a / b), sums, total)


_WEIGHTED = Function("average", _weighted)


def average(
    x: Any,
    /,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean, in which each element counts as much as its weight.

    Args:
        weights: In the shape of `x`, or a vector along one axis. If they add up to 0, the next
            wait or read raises.
        returned: Whether to give the sum of the weights as well.

    Example:
        emc.average([1.0, 5.0], weights=[3, 1])  # 2.0
    """
    if weights is None:
        x = asarray(x)
        mean = x.mean(axis, keepdims=keepdims)
        count = x.size / max(mean.size, 1)
        return (mean, full(mean.shape, count, mean.dtype, x.device)) if returned else mean
    x, weights = together(x, weights)
    if weights.shape != x.shape:
        axes = () if axis is None else checked_axes(axis, x.ndim, "average")
        if len(axes) != 1 or weights.shape != (x.shape[axes[0]],):
            raise ArgumentError(
                f"average: weights of shape {weights.shape} do not suit axis {axis} of {x.shape}"
            )
        weights = weights[(..., *[None] * (x.ndim - 1 - axes[0]))]
    dtype = promote(mean_dtype("average", x.dtype, None), weights.dtype)
    weights = weights.astype(accumulator(dtype), copy=False)
    total = weights._broadcast(x.shape).sum(axis, keepdims=keepdims)
    sums = (x * weights).sum(axis, keepdims=keepdims)
    mean = dispatch((_WEIGHTED,), (sums, total)).astype(dtype, copy=False)
    return (mean, total.astype(dtype, copy=False)) if returned else mean


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: float | None = None
) -> Array:
    """The covariances of some variables, each a row of `m` or of `y`, in float64.

    Args:
        rowvar: If False, each variable is a column.
        bias, ddof: The divisor is the count minus `ddof`, which is 1 by default, or 0 with `bias`.

    Example:
        emc.cov([0, 1, 2], [2, 1, 0])  # [[1.0, -1.0], [-1.0, 1.0]]
    """
    given = together(*[unrounded(each) for each in ((m,) if y is None else (m, y))])
    check_numeric("cov", *[x.dtype for x in given])
    if any(x.ndim > 2 for x in given):
        raise ArgumentError("cov: give vectors or matrices")
    parts = [atleast_2d(x if rowvar else x.T) for x in given]
    rows = vstack(parts) if len(parts) > 1 else parts[0]
    rows = rows.astype(promote(rows.dtype, DOUBLE), copy=False)
    lost = (not bias) if ddof is None else calls.real(ddof, "cov: ddof")
    centred = rows - rows.mean(1, keepdims=True)
    conjugate = centred.conj() if rows.dtype.kind == "c" else centred
    found = centred @ conjugate.T / max(rows.shape[1] - lost, 0)
    return found[0, 0, ...] if found.size == 1 else found


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Array:
    """Pearson's correlations of some variables, given as for `cov`.

    Example:
        emc.corrcoef([0, 1, 2], [9, 5, 1])  # [[1.0, -1.0], [-1.0, 1.0]]
    """
    both = cov(x, y, rowvar)
    if not both.shape:
        return both / both
    spreads = sqrt(diagonal(both).real)
    found: Array = both / spreads[:, None] / spreads
    return found if found.dtype.kind == "c" else found.clip(-1, 1)
