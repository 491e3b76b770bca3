"""NumPy's advanced indexing: keys that hold arrays of integers, or masks."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from ..compiler.codegen import operations as op
from ..core.promotion import HALF, INT, check_cast, check_numeric, check_real
from ..errors import BoundsError
from ..graph.functions import Function
from ..ops.index import accumulation, selection
from ..ops.index.selection import Selection
from ..resident import deferral, host
from ..resident.copying import filled
from ..resident.view import Resident, View, different_devices
from ..runtime.capture import recorder, tapes
from ..runtime.device import engine_of
from . import calls, masked
from .conversion import assignable, item_bytes, uploaded
from .positions import BY_MASK, flat_positions

_SCATTER = Function("assignment", selection.write, only_moves=True)
_ACCUMULATE = Function("at", accumulation.accumulate)
_ALL = slice(None)
_NUMBERS = (int, float, bool, complex)
_WHERE = calls.applying(op.WHERE)
#: The kernel that stores fewer values casts them too. More are quicker moved as whole words.
_MOST_CAST_IN_PLACE = 1 << 16


def is_advanced(key: Any) -> bool:
    """An integer on the device is read, and gives a view, unless it cannot be read now."""
    return any(
        isinstance(item, list | tuple | range | bool)
        or getattr(item, "shape", ()) != ()
        or getattr(item, "dtype", None) == np.bool_
        or (isinstance(item, Resident) and recorder() is not None)
        for item in (key if isinstance(key, tuple) else (key,))
    )


def in_range(indices: Any, length: int) -> bool:
    """Whether integers on the device are known to suit an axis."""
    return host.lies_within(indices._view, -length, length)


def frozen_indices(name: str, x: Any, indices: Any, axis: int, length: int) -> View:
    """Host integers, checked and put beside an array. A recording keeps them."""
    if indices.size and not -length <= int(indices.min()) <= int(indices.max()) < length:
        wrong = next(index for index in map(int, indices.flat) if not -length <= index < length)
        error = BoundsError(f"{name}: index {wrong} is out of range for axis {axis} of {x.shape}")
        error.index, error.length = wrong, length
        raise error
    return host.frozen(engine_of(x.device), indices.astype(INT))


class _Pick(NamedTuple):
    #: Integers or a mask, on the host or the device.
    array: Any
    #: The first axis that it indexes, of the array and of the view that the rest of the key gives.
    axis: int
    place: int
    span: int

    @property
    def is_mask(self) -> bool:
        return bool(self.array.dtype.kind == "b")


def _as_array(name: str, item: Any) -> Any:
    """An item of a key as an array, or None if it is a part of basic indexing."""
    if not isinstance(item, Resident):
        if item is None or item is ... or isinstance(item, slice) or type(item) is int:
            return None
        try:
            item = np.asarray(item)
        except ValueError as error:
            raise BoundsError(f"{name}: this {type(item).__name__} is no index: {error}") from None
        item = item if item.size or item.dtype.kind == "b" else item.astype(INT)
    array: Any = item
    if array.dtype.kind not in "biu":
        raise BoundsError(f"{name}: indices are {array.dtype}; give integers or a mask")
    return array


def _span(item: Any, array: Any) -> int:
    """How many axes an item of a key indexes. An ellipsis counts for none."""
    if array is None:
        return int(item is not None and item is not ...)
    return int(array.ndim) if array.dtype.kind == "b" else 1


class _ParsedKey:
    """A key taken apart: a view, and the arrays that index some neighbouring axes of it."""

    def __init__(self, name: str, x: Any, key: Any) -> None:
        self._name, self._x = name, x
        items = key if isinstance(key, tuple) else (key,)
        arrays = [_as_array(name, item) for item in items]
        spans = list(map(_span, items, arrays))
        if (spare := x.ndim - sum(spans)) < 0 or sum([item is ... for item in items]) > 1:
            raise BoundsError(f"{name}: the index has too many parts for shape {x.shape}")
        basic: list[Any] = []
        self.picks: list[_Pick] = []
        axis = place = 0
        for item, array, span in zip(items, arrays, spans, strict=True):
            span = spare if item is ... else span
            if array is None:
                basic.append(item)
                place += 0 if type(item) is int else 1 if item is None else span
            else:
                pairs = zip(array.shape, x.shape[axis:], strict=False)
                if array.dtype.kind == "b" and any(n not in (0, length) for n, length in pairs):
                    raise BoundsError(
                        f"{name}: a mask of shape {array.shape} does not suit shape {x.shape} "
                        f"at axis {axis}"
                    )
                self.picks.append(_Pick(array, axis, place, span or 1))
                basic += [_ALL] * span or [None]
                place += span or 1
            axis += span
        self.view = x if basic.count(_ALL) == len(basic) else x[tuple(basic)]
        self.axis = self.picks[0].place
        # Beside arrays, integers count as arrays. If anything else is between them, they go first.
        chosen = [n for n, item in enumerate(items) if arrays[n] is not None or type(item) is int]
        if chosen[-1] - chosen[0] >= len(chosen):
            front = [pick.place + n for pick in self.picks for n in range(pick.span)]
            self.view = self.view._permuted(
                (*front, *(a for a in range(self.view.ndim) if a not in front))
            )
            self.axis = 0

    @property
    def are_integers(self) -> bool:
        return not any(pick.is_mask or pick.array.shape for pick in self.picks)

    def identity(self) -> list[Any]:
        """Equal for keys of single integers that are sure to select the same elements."""
        found: list[Any] = [pick.place for pick in self.picks]
        for each in (self.view, *[pick.array for pick in self.picks]):
            if isinstance(each, Resident):
                found += weakref.ref(each._view.allocation), each._view.offset, each._view.layout
            else:
                found.append(each.item())
        return found

    def resolved(self) -> tuple[Selection, list[Any]]:
        """The selection of the view, and its integers on the device."""
        x, indices, doubts = self._x, [], []
        for pick in self.picks:
            is_host = isinstance(pick.array, np.ndarray)
            if not is_host:
                indices.append(
                    flat_positions(BY_MASK, pick.array, INT) if pick.is_mask else pick.array
                )
            elif pick.is_mask:
                indices.append(
                    host.frozen(engine_of(x.device), np.flatnonzero(pick.array).astype(INT))
                )
            else:
                indices.append(
                    frozen_indices(self._name, x, pick.array, pick.axis, x.shape[pick.axis])
                )
            doubts.append(not (is_host or pick.is_mask or in_range(pick.array, x.shape[pick.axis])))
        spans = tuple([pick.span for pick in self.picks])
        return Selection(self._name, self.axis, spans, tuple(doubts)), indices


def read(x: Any, key: Any) -> Any:
    if type(key) is type(x) and key.ndim and x.ndim:  # The commonest keys need no parsing.
        if key.dtype.kind in "iu":
            rows = Selection("index", 0, (1,), (not in_range(key, x.shape[0]),))
            return x._dispatch((calls.SELECT, rows), (x, key))
        if key.dtype.kind == "b" and key.shape == x.shape[: key.ndim]:
            return masked.read(x, key)
    parts = _ParsedKey("index", x, key)
    pick, *others = parts.picks
    if pick.is_mask and not (others or parts.axis or isinstance(pick.array, np.ndarray)):
        return masked.read(parts.view, pick.array)
    found, indices = parts.resolved()
    result = x._dispatch((calls.SELECT, found), (parts.view, *indices))
    if not parts.are_integers:
        return result
    if (tape := recorder()) is not None:
        tape.origins[result._view.allocation] = parts.identity()
    return result._selected()


def write(x: Any, key: Any, value: Any) -> None:
    parts, name = _ParsedKey("assignment", x, key), "assignment"
    may_repeat = not all(pick.is_mask for pick in parts.picks)
    if type(value) in _NUMBERS and _is_one_mask(parts):
        parts.view._view.check_writable(f"{name}: the target")
        item = item_bytes(value, parts.view.dtype, name, "unsafe")
        _write_where(parts, np.frombuffer(item, parts.view.dtype)[0])
        return
    if _is_one_mask(parts) and not parts.axis:
        whole = masked.whole_to_assign(parts.view, parts.picks[0].array, value)
        if whole is not None:
            _write_where(parts, _values(name, parts.view, whole, "unsafe"))
            return
    values = _values(name, parts.view, value, "unsafe", _MOST_CAST_IN_PLACE * may_repeat)
    if _is_one_mask(parts) and (same := _for_every_pick(parts, values)):
        _write_where(parts, same)
    else:
        _update(parts, values, _SCATTER, may_repeat)
    if isinstance(value, Resident) and (tape := recorder()) is not None and parts.are_integers:
        memory = value._view.allocation
        if tape.origins.get(memory) == parts.identity():
            tape.unassigned.discard(memory)


def accumulate(name: str, x: Any, key: Any, value: Any) -> None:
    """`name` is that of the element-wise function."""
    (check_real if name in ("maximum", "minimum") else check_numeric)(f"{name}.at", x.dtype)
    if name in ("maximum", "minimum") and isinstance(value, Resident) and x.dtype.kind in "iu":
        ends = np.iinfo(x.dtype)  # A wider integer would wrap before it is compared.
        value = value if np.can_cast(value._view.dtype, x.dtype) else value.clip(ends.min, ends.max)  # type: ignore[attr-defined]
    if not is_advanced(key):
        update, view = calls.applying(accumulation.UPDATES[name].operation), x._window(key)
        x._dispatch(update, (view, _values(f"{name}.at", view, value)), view)
        return
    parts = _ParsedKey(f"{name}.at", x, key)
    _update(
        parts,
        _values(f"{name}.at", parts.view, value),
        _ACCUMULATE,
        accumulation.UPDATES[name],
    )


def _values(
    name: str, target: Any, value: Any, casting: str = "same_kind", uncast: int = 0
) -> View:
    """What is assigned, on the target's device. It has the target's dtype, unless it is an array
    of fewer than `uncast` numbers."""
    target._view.check_writable(f"{name}: the target")
    engine, dtype = target._view.engine, target.dtype
    if isinstance(value, Resident):
        if value._view.engine is not engine:
            raise different_devices(name)
        check_cast(value._view.dtype, dtype, name, casting)
        is_plain = dtype.kind in "biufc" and target._view.layout.is_aligned
        if value._view.size < uncast and is_plain:
            return value._view
        converted: Resident = value.astype(dtype, copy=False)  # type: ignore[attr-defined]
        return converted._view
    if type(value) in _NUMBERS:
        return filled(engine, (), dtype, item_bytes(value, dtype, name, casting))
    values = assignable(value, dtype, name, casting)
    return (
        filled(engine, values.shape, dtype, values.tobytes())
        if values.size == 1
        else uploaded(engine, values)
    )


def _is_one_mask(parts: _ParsedKey) -> bool:
    """Whether `where` can assign through the key, so that nothing has to be counted."""
    pick, *others = parts.picks
    is_device_mask = pick.is_mask and not isinstance(pick.array, np.ndarray) and pick.array.size
    return bool(is_device_mask) and not others and parts.view.dtype.kind in "biufc"


def _for_every_pick(parts: _ParsedKey, values: View) -> View | None:
    """The values in the shape of the target, if all that the mask selects gets the same."""
    view, span = parts.view, parts.picks[0].span
    after = view.shape[parts.axis + span :]
    if len(values.shape) > len(after) and values.shape[-1 - len(after)] != 1:
        return None
    values = values.fitted((*view.shape[: parts.axis], 1, *after))
    return values.index((*[slice(None)] * parts.axis, *[None] * (span - 1)))


def _write_where(parts: _ParsedKey, values: Any) -> None:
    view, (pick,) = parts.view, parts.picks
    mask = pick.array[(..., *[None] * (view.ndim - parts.axis - pick.span))]
    # Computing would change the bits of a NaN that the mask leaves out.
    if view.dtype == HALF and not tapes:
        view = view.view(np.uint16)
        values = values.reinterpret(view.dtype) if isinstance(values, View) else values.view("u2")
    view._dispatch(_WHERE, (mask, values, view), view)


def _update(parts: _ParsedKey, values: View, function: Function, option: Any) -> None:
    target, (found, indices) = parts.view._view, parts.resolved()
    views = [each if isinstance(each, View) else each._view for each in indices]
    if any(view.engine is not target.engine for view in views):
        raise different_devices(found.name)
    values = values.fitted(found.shape(target.shape, [view.shape for view in views]))
    deferral.run(target.engine, (function, found, option), [target, values, *views], out=target)
