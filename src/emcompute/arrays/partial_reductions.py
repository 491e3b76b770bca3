"""Reductions with NumPy's `initial=` and `where=`."""

from typing import Any

from ..compiler.codegen import operations as op
from ..compiler.codegen.reducers import ends_of
from ..core.geometry import Shape
from ..core.layout import DType
from ..core.promotion import BOOL, accumulator
from ..errors import ArgumentError
from ..graph import nodes, views
from ..graph.functions import Call, Function
from ..graph.nodes import Given, Node, apply, cast
from ..ops.reduce import moments, reductions
from ..ops.reduce.reductions import Axes, mean_dtype

#: For each: what joins `initial` to its result, and the element that changes nothing, if any.
_JOINS = {
    **dict.fromkeys(("sum", "nansum"), (op.ADD, 0)),
    "max": (op.MAXIMUM, None),
    "min": (op.MINIMUM, None),
    "nanmax": (op.FMAX, None),
    "nanmin": (op.FMIN, None),
    "prod": (op.MULTIPLY, 1),
    "any": (op.OR, False),
    "all": (op.AND, True),
}


def restricted(call: Call, x: Any, initial: Any, where: Any) -> tuple[Call, list[Any]]:
    """A reduction's call and values once it has these arguments."""
    name, has_mask = call[0].name, where is not True
    if name not in _JOINS and (name != "mean" or initial is not None):
        raise ArgumentError(f"{name} takes no {'where' if initial is None else 'initial'}")
    if initial is None and name in _JOINS and _JOINS[name][1] is None:
        raise ArgumentError(f"{name}: with `where` there may be no elements, so give `initial`")
    others = [*[where] * has_mask, *([] if initial is None else [initial])]
    return (_RESTRICTED, *call, has_mask), [x, *others]


def _restricted(
    function: Function,
    axis: int | Shape | None,
    keepdims: bool,
    dtype: DType | None,
    has_mask: bool,
    *given: Node | Given,
) -> Node:
    name, target = function.name, next(x.target for x in given if isinstance(x, Node))
    x, rest = nodes.strong(target, name, given[0], True), list(given[1:])
    over, mask = Axes.of(name, x, axis, keepdims), None
    if has_mask:
        mask = mask_for(name, nodes.strong(target, name, rest.pop(0)), x)
    if name == "mean":
        assert mask is not None
        wanted = mean_dtype(name, x.dtype, dtype)
        total = reductions.total(nodes.where(mask, x, False), over, accumulator(wanted))
        return cast(total / cast(moments.count_nonzero(mask, over), total.dtype), wanted)
    join, neutral = _JOINS[name]
    if neutral is None and not over.elements:
        return over.filled(target, rest[0], x.dtype)
    if mask is not None:
        low, high = (False, True) if x.dtype == BOOL else ends_of(x.dtype)
        idle = (low if name.endswith("max") else high) if neutral is None else bool(neutral)
        x = nodes.where(mask, x, idle)
    found: Node = function.expand((axis, keepdims, dtype), [x])
    return apply(join, found, nodes.as_node(target, name, rest[0], found.dtype)) if rest else found


def mask_for(name: str, mask: Node, x: Node) -> Node:
    """In the shape of an array."""
    return views.view(
        checked_mask(name, mask), lambda own: own.broadcast(x.shape, f"{name}: where")
    )


def checked_mask(name: str, mask: Node) -> Node:
    if mask.dtype != BOOL:
        raise ArgumentError(f"{name}: where is {mask.dtype}; give bools")
    return mask


_RESTRICTED = Function("reduce", _restricted, is_elementwise=True)
