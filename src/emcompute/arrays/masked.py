"""`x[mask]` without a wait for the mask's count.

Until something needs its shape or its memory, the selection is held as a copy of the whole of `x`
and a copy of the mask. Element-wise steps work on the whole, sums pass over what the mask leaves
out, and an assignment through the same mask becomes `where`. The copies wait like any other step,
so they are usually fused away: `x[m] = f(x[m])` is one launch.
"""

import contextvars
import weakref
from collections.abc import Sequence
from typing import Any

from ..compiler.codegen import operations as op
from ..core.layout import Strided
from ..errors import ArgumentError, LimitError
from ..graph.functions import Call
from ..resident.segments import are_same
from ..resident.view import Resident, View
from ..runtime.capture import current, tapes
from . import calls, partial_reductions, positions
from .conversion import is_number
from .positions import MaskFacts

#: A selection that outlives its statement keeps its whole copy in memory, so that is bounded.
_LARGEST_BYTES, _MOST_BYTES, _MOST_ALIVE = 16 << 20, 48 << 20, 8
_REDUCTIONS = calls.SUM, calls.MEAN, calls.ANY, calls.ALL
_POWER = calls.applying(op.POW)


class _MaskCopy:
    def __init__(self, mask: Any, known: MaskFacts) -> None:
        self.array, self.known = mask.copy(), known

    def is_of(self, mask: Any) -> bool:
        """Whether a mask is sure to have the same values now."""
        memory = self.array._view.allocation
        if (step := memory.step) is None or not (sources := step.operands):
            return False
        is_same = are_same(sources[0], mask._view.reference)
        is_unwritten = step.backlog is memory.engine.backlog and not step.backlog.has_writes
        return is_same and is_unwritten and step.stored is None


class _Whole:
    """An array, and the mask that selects from its first axes. It never changes."""

    def __init__(self, array: Any, mask: _MaskCopy) -> None:
        self.array, self.mask = array, mask
        self.other_axes: int = array.ndim - mask.array.ndim
        _alive[weakref.ref(self, _alive.pop)] = None


_alive: dict[weakref.ref[_Whole], None] = {}


def _living() -> list[_Whole]:
    return [whole for reference in [*_alive] if (whole := reference())]


def _once_gathered(name: str) -> Any:
    def get(view: Any) -> Any:
        while (whole := _whole_of(view)) is not None:
            # A recording does not capture what another context does, so this runs at once.
            given = whole.array, whole.mask.array, whole.mask.known
            own = contextvars.Context().run(positions.selected, *given)._view
            fields = View, own.allocation, own.offset, own.layout
            if view.__class__ is Masked and view.whole is whole:  # Nothing can come between.
                view.__class__, view.allocation, view.offset, view.layout = fields  # type: ignore[assignment]
        return getattr(view, name)

    return property(get)


def _without_gathering(name: str) -> Any:
    return property(lambda view: getattr(w.array._view if (w := _whole_of(view)) else view, name))


class Masked(View):
    """A selection that has not been gathered. Using any field turns it into a plain View."""

    __slots__ = ()

    #: Its `_Whole` lies in the slot of the allocation, since its class must have no other slots.
    whole: Any = vars(Strided)["allocation"]
    allocation, offset, layout = map(_once_gathered, ("allocation", "offset", "layout"))
    dtype, engine = map(_without_gathering, ("dtype", "engine"))


def _whole_of(view: Any) -> _Whole | None:
    return view.whole if view.__class__ is Masked else None


def _wrapped(whole: _Whole) -> Any:
    array, view = object.__new__(type(whole.array)), object.__new__(Masked)
    array._view, view.whole = view, whole
    return array


def _has_room(x: Any) -> bool:
    held = [whole.array.nbytes for whole in _living()]
    return 0 < x.nbytes <= min(_LARGEST_BYTES, _MOST_BYTES - sum(held)) and len(held) < _MOST_ALIVE


def read(x: Any, mask: Any) -> Any:
    """`x[mask]`, for a mask on the device that has the shape of the first axes."""
    view, engine = mask._view, x._view.engine
    is_plain = x.dtype.kind in "biufc" and view.shape and view.size and view.engine is engine
    # Under a gradient, a NaN from an element that the mask leaves out would spread.
    is_bound = engine.pool.limit is not None or current.recorder is not None or bool(tapes)
    if not is_plain or is_bound or not _has_room(x):
        return positions.selected(x, mask)
    if engine.backlog.steps and engine.backlog.has_writes:
        engine.catch_up()
    known = MaskFacts.of(view) if view.allocation.step is None else MaskFacts({}, (0, view.layout))
    if known.key in known.facts:
        return positions.selected(x, mask, known)
    same = next((whole.mask for whole in _living() if whole.mask.is_of(mask)), None)
    return _wrapped(_Whole(x.copy(), same or _MaskCopy(mask, known)))


def whole_to_assign(x: Any, mask: Any, value: Any) -> Any:
    """For `x[mask] = value`: an array of x's shape that has the value where the mask is set, or
    None if there is none."""
    whole = _whole_of(value._view) if isinstance(value, Resident) else None
    if whole is None or current.recorder is not None:
        return None
    return whole.array if whole.array.shape == x.shape and whole.mask.is_of(mask) else None


def run_on_wholes(call: Call, values: Sequence[Any], out: Any) -> Any:
    """The result of a call on selections, or None if they have to be gathered for it."""
    wholes = [_whole_of(x._view) if isinstance(x, Resident) else None for x in (*values, out)]
    kinds = {(whole.mask, whole.other_axes) for whole in wholes if whole}
    if (
        len(kinds) != 1
        or current.recorder is not None
        or tapes
        or (out is not None and not wholes[-1])
    ):
        return None
    try:
        if call[0] in _REDUCTIONS and wholes[0] and out is None:
            return _reduced(call, wholes[0])
        found = _applied(call, values, wholes[:-1], *kinds.pop())
    except (ArgumentError, LimitError):  # Only the selection's own shape can tell.
        return None
    if found is None or (old := wholes[-1]) is None:
        return found and _wrapped(found)
    view, is_alike = out._view, old.array._view.layout is found.array._view.layout
    if is_alike and view.__class__ is Masked and view.whole is old:
        view.whole = found
        return out
    return None


def _applied(
    call: Call, values: Sequence[Any], wholes: Sequence[_Whole | None], mask: _MaskCopy, axes: int
) -> _Whole | None:
    """The other operands must not broadcast along the selected axis."""
    if not (call[0].is_elementwise and call[0].on_host and any(wholes)):
        return None
    given = [whole.array if whole else x for x, whole in zip(values, wholes, strict=True)]
    for x, whole in zip(values, wholes, strict=True):
        if not (whole or is_number(x) or (type(x) is type(mask.array) and x.ndim <= axes)):
            return None
    if call == _POWER and not is_number(given[1]) and given[1].dtype.kind == "i":
        return None  # A negative exponent is a fault, even where the mask leaves it out.
    result = mask.array._dispatch(call, given)
    return _Whole(result, mask) if isinstance(result, Resident) and _has_room(result) else None


def _reduced(call: Call, whole: _Whole) -> Any:
    (function, axis, keepdims, dtype), mask = call, whole.mask.array
    if keepdims or axis not in (None, 0, -1 - whole.other_axes):
        return None
    over = function, None if axis is None else tuple(range(mask.ndim)), False, dtype
    counted = mask[(..., *[None] * whole.other_axes)]
    return mask._dispatch(*partial_reductions.restricted(over, whole.array, None, counted))
