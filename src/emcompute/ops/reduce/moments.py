"""Variances, and the reductions that pass over NaN, as nodes of a graph."""

import math
from collections.abc import Callable

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.layout import DType, part_dtype
from ...core.promotion import BOOL, UINT, accumulator, promote, total_dtype
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, cast, count, squared_size, where
from ...plans.faults import FaultMessage
from ..elementwise import guards
from . import reductions
from .reductions import Axes, mean_dtype


def _count(flags: Node, over: Axes, dtype: DType) -> Node:
    return cast(reductions.total(flags, over, UINT if over.elements < 1 << 32 else None), dtype)


def count_nonzero(x: Node, over: Axes) -> Node:
    return _count(cast(x, BOOL), over, total_dtype(BOOL))


def spread(x: Node, over: Axes) -> Node:
    return reductions.largest(x, over) - reductions.smallest(x, over)


def _without_nan(x: Node, other: float) -> Node:
    return where(apply(op.ISNAN, x), other, x) if x.dtype.kind in "fc" else x


def _known(x: Node, over: Axes) -> Node:
    """How many elements are not NaN, as floats of the precision of `x`."""
    return _count(apply(op.EQUAL, x, x), over, part_dtype(x.dtype))


def nansum(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    return reductions.total(_without_nan(x, 0), over, dtype)


def nanprod(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    return reductions.product(_without_nan(x, 1), over, dtype)


def nanmean(x: Node, over: Axes, dtype: DType | None = None) -> Node:
    dtype = mean_dtype(over.name, x.dtype, dtype)
    wide = cast(x, accumulator(dtype))
    return cast(nansum(wide, over) / _known(wide, over), dtype)


def nanmax(x: Node, over: Axes) -> Node:
    return reductions.extreme(reducers.MAXIMUM, op.KEY_NAN_LOW, x, over)


def nanmin(x: Node, over: Axes) -> Node:
    return reductions.extreme(reducers.MINIMUM, op.KEY_NAN_HIGH, x, over)


def position_among_known(extreme: Callable[[Node, Axes], Node], x: Node, over: Axes) -> Node:
    """Where the first extreme that is not NaN lies. A row that has none is a fault."""
    is_extreme = apply(op.EQUAL, x, extreme(x, over._replace(keepdims=True)))
    found = reductions.is_any(is_extreme, over), reductions.position_of_largest(is_extreme, over)
    fault = FaultMessage(over.name, "every value along an axis is NaN")
    return guards.guarded(fault, lambda exists, position: (exists, position), *found)


@composite
def root(x: Node, power: float) -> Node:
    """Of a sum of powers. Where that is 0 its gradient is 0, as in PyTorch's norms."""
    return apply(op.SQRT, x) if power == 2 else apply(op.POW, x, 1 / power)


def variance(
    x: Node, over: Axes, dtype: DType | None, correction: float, takes_root: bool, skips_nan: bool
) -> Node:
    """It takes two passes, so that a large mean costs no digits."""
    dtype = mean_dtype(over.name, x.dtype, dtype)
    wide = cast(x, accumulator(promote(dtype, complex) if x.dtype.kind == "c" else dtype))
    mean = nanmean if skips_nan else reductions.mean
    centred = wide - mean(wide, over._replace(keepdims=True))
    if skips_nan:
        freedom = _known(wide, over) - correction
        total = reductions.total(squared_size(where(apply(op.ISNAN, wide), 0, centred)), over)
        found = where(freedom > 0, total / freedom, math.nan)
    else:
        total = reductions.total(squared_size(centred), over)
        if correction % 1:
            found = total / max(over.elements - correction, 0.0)
        else:
            found = total / count(x.target, max(over.elements - int(correction), 0), total.dtype)
    return cast(root(found, 2) if takes_root else found, part_dtype(dtype))
