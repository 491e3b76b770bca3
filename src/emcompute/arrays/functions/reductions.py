"""The reductions."""

from typing import Any, Protocol

from ...graph.functions import Function
from .. import calls, partial_reductions
from ..array import Array, dispatch
from ..ufuncs.docstrings import documented

#: `_reduction` adds the name of each function that it makes.
__all__: list[str] = list()  # noqa: C408 (a type checker would take it for empty)

_DOCSTRING = """{summary}

Args:
    x: An Array, or host data.
    axis: One axis, a tuple of them, or None for all.
    keepdims: Whether those axes stay, with a length of 1.
    dtype: The result's dtype. Only sums, products and means take it.
    out: An Array of the result's shape to write it to.
    initial: One more element to reduce. Only sums, products and extremes take it.
    where: Bools that broadcast to `x`, and say which elements count.

Returns:
    An Array, which has no axes if none is left. `.item()` reads that as a number.

Example:
    emc.{name}([[1, 0], [3, 4]], axis=1)  # {result}
"""


class ReductionFunction(Protocol):
    def __call__(
        self,
        x: Any,
        /,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Array | None = None,
        initial: Any = None,
        where: Any = True,
    ) -> Array: ...


def _reduction(reduce: Function, summary: str, result: str) -> ReductionFunction:
    def function(
        x: Any,
        /,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Array | None = None,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        call = calls.reducing(reduce, axis, keepdims, dtype, x, out)
        if initial is None and where is True:
            return dispatch(call, (x,), out)
        return dispatch(*partial_reductions.restricted(call, x, initial, where), out)

    __all__.append(reduce.name)
    return documented(function, reduce.name, _DOCSTRING, summary=summary, result=result)


sum = _reduction(
    calls.SUM, "The sum, as accurate as a pairwise one. Integers add up in 64 bits.", "[1, 7]"
)
prod = _reduction(calls.PROD, "The product. Integers multiply in 64 bits.", "[0, 12]")
mean = _reduction(calls.MEAN, "The mean; float64 for integers.", "[0.5, 3.5]")
max = _reduction(calls.MAX, "The largest value, or NaN if there is one.", "[1, 4]")
min = _reduction(calls.MIN, "The smallest value, or NaN if there is one.", "[0, 3]")
argmax = _reduction(calls.ARGMAX, "The position of the first largest value, in C order.", "[0, 1]")
argmin = _reduction(calls.ARGMIN, "The position of the first smallest value, in C order.", "[1, 0]")
any = _reduction(calls.ANY, "Whether some value is not zero.", "[True, True]")
all = _reduction(calls.ALL, "Whether no value is zero.", "[False, True]")
count_nonzero = _reduction(calls.COUNT_NONZERO, "How many values are not zero.", "[1, 2]")
ptp = _reduction(calls.PTP, "The largest value less the smallest.", "[1, 1]")
nansum = _reduction(calls.NANSUM, "The sum of the values that are not NaN.", "[1, 7]")
nanmean = _reduction(calls.NANMEAN, "The mean of the values that are not NaN.", "[0.5, 3.5]")
nanmax = _reduction(calls.NANMAX, "The largest value that is not NaN.", "[1, 4]")
nanmin = _reduction(calls.NANMIN, "The smallest value that is not NaN.", "[0, 3]")
nanprod = _reduction(calls.NANPROD, "The product of the values that are not NaN.", "[0, 12]")
nanargmax = _reduction(
    calls.NANARGMAX, "`argmax` that skips NaN. A row of only NaN raises.", "[0, 1]"
)
nanargmin = _reduction(
    calls.NANARGMIN, "`argmin` that skips NaN. A row of only NaN raises.", "[1, 0]"
)
amax, amin = max, min
__all__ += ["amax", "amin"]
