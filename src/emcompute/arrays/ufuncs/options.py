"""The keywords that NumPy's ufuncs have beside `out`."""

from collections.abc import Sequence
from typing import Any, TypedDict

from ...compiler.codegen.operations import Operation
from ...core.layout import DType
from ...core.promotion import check_cast, check_casting
from ...graph import nodes
from ...graph.derivatives import stopped
from ...graph.functions import Function
from ...graph.nodes import Given, Node, cast
from .. import calls
from ..array import Array, dispatch
from ..conversion import storable
from ..functions.creation import asarray
from ..partial_reductions import checked_mask


class UfuncOptions(TypedDict, total=False):
    #: Where this mask is false, `out` keeps its values, and a new result has zeros.
    where: Any
    #: The result's dtype. The operands are first cast to suit it.
    dtype: Any
    #: The rule for those casts, and for the cast to `out`.
    casting: str
    order: str


def _applied(
    operation: Operation,
    dtype: DType | None,
    casting: str,
    stored: DType | None,
    has_mask: bool,
    *given: Node | Given,
) -> Node:
    """`given` has the operands. With a mask, that comes next, and then any `out`'s old values."""
    name, target = operation.name, next(x.target for x in given if isinstance(x, Node))
    count = operation.rule.nin
    operands, rest = list(given[:count]), given[count:]
    if not any(isinstance(x, Node) for x in operands):
        operands[0] = nodes.strong(target, name, operands[0], is_wide=True)
    if dtype is not None or casting != "same_kind":
        # A cast that the rule forbids raises NumPy's own TypeError.
        kinds = (*map(nodes.kind_of, operands), None)
        signature = (*[None] * count, dtype)
        loop = operation.rule.resolve_dtypes(kinds, signature=signature, casting=casting)
        operands = [nodes.as_node(target, name, x, loop[n]) for n, x in enumerate(operands)]
    mask = checked_mask(name, nodes.strong(target, name, rest[0])) if has_mask else None
    if mask and target.is_abstract:  # What is not computed may have an infinite slope.
        operands = [
            nodes.where(mask, x, stopped(x)) if isinstance(x, Node) else x for x in operands
        ]
    result: Node = calls.applying(operation)[0].expand((), operands)
    if stored is not None:
        check_cast(result.dtype, stored, name, casting)
        result = cast(result, stored)
    return nodes.where(mask, result, rest[1] if len(rest) > 1 else False) if mask else result


_APPLIED = Function("ufunc", _applied, is_elementwise=True)


def with_options(
    operation: Operation,
    operands: Sequence[Any],
    out: Any,
    *,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
) -> Array:
    check_casting(operation.name, casting)
    is_fortran = calls.is_fortran(order, operation.name)
    masked = [] if where is True else [where] if out is None else [where, out]
    wanted, stored = None if dtype is None else storable(dtype), getattr(out, "dtype", None)
    call = _APPLIED, operation, wanted, casting, stored, bool(masked)
    result = dispatch(call, (*operands, *masked), out)
    is_ordered = out is None and (is_fortran or order in ("C", "c"))
    return asarray(result, order=order) if is_ordered else result
