"""The cotangent of an allocation, which the backward pass reads and adds to through views."""

from typing import Any, TypeAlias

from ..arrays.calls import applying
from ..compiler.codegen import operations as op
from ..core.geometry import Shape
from ..core.layout import DType, Layout, Strided
from ..graph.functions import Function
from ..graph.nodes import Node
from ..ops.gradients.shapes import Window, in_memory_order, may_overlap, unviewed
from ..resident.copying import clone, fill, filled
from ..resident.deferral import run
from ..resident.view import View

_ADD, _CONJUGATE = applying(op.ADD), applying(op.CONJUGATE)
#: Parts that wait hold memory. A view of this share of its array or less is added in place, so
#: that a loop over rows takes linear time, and its plans serve every offset.
_MOST_PARTS, _SMALL_SHARE = 8, 1 / 8


def _unviewed(shape: Shape, dtype: DType, windows: tuple[Window, ...], *parts: Node) -> Node:
    return unviewed(shape, dtype, windows, *parts)


_UNVIEWED = Function("gradient of a view", _unviewed)


class TapeVariable:
    """An allocation whose contents carry a gradient. It does not keep that memory alive."""

    __slots__ = ("dtype", "engine", "size")

    def __init__(self, engine: Any, size: int, dtype: Any) -> None:
        """`dtype` is that of its real numbers, or None if something without a gradient has written
        it. It may then be a texture."""
        self.engine, self.size, self.dtype = engine, size, dtype


#: A view of a variable, with its offset.
TapePlace: TypeAlias = tuple[TapeVariable, int, Layout]


def conjugated(view: View) -> View:
    return run(view.engine, _CONJUGATE, [view]) if view.layout.dtype.kind == "c" else view


class Cotangent:
    """It is the sum of some parts, each for a view, and perhaps of an array like the variable's.
    That holds the derivatives by the real numbers, so a complex view of it is the conjugate of
    the cotangent."""

    __slots__ = ("_parts", "_variable", "_whole")

    def __init__(self, variable: TapeVariable) -> None:
        self._variable = variable
        self._parts: dict[tuple[int, Layout], View] = {}
        self._whole: View | None = None

    def add(self, offset: int, layout: Layout, value: View) -> None:
        """`value` is never written."""
        engine, key = self._variable.engine, (offset, layout)
        if (earlier := self._parts.get(key)) is not None:
            self._parts[key] = run(engine, _ADD, (earlier, value))
        elif layout.nbytes > self._variable.size * _SMALL_SHARE or may_overlap(Strided(None, *key)):
            self._parts[key] = value
            if len(self._parts) >= _MOST_PARTS:
                self._gathered()
        elif layout.size:
            target = View(self._gathered().allocation, offset, layout)
            run(engine, _ADD, (target, conjugated(value)), out=target)

    def read(self, offset: int, layout: Layout) -> View:
        """That of a view whose elements do not overlap. It may change when this does."""
        if self._whole is None:
            if len(self._parts) == 1 and (found := self._parts.get((offset, layout))):
                return found
            if layout.contiguous and (found := self._rearranged(layout)):
                return found
        return conjugated(View(self._gathered().allocation, offset, layout))

    def take(self, offset: int, layout: Layout) -> View:
        """Read that of a view, and leave zeros there, as when the view was overwritten."""
        found = clone(conjugated(window := View(self._gathered().allocation, offset, layout)))
        fill(window, bytes(layout.dtype.itemsize))
        return found

    def _rearranged(self, wanted: Layout) -> View | None:
        """With no copy to memory of its own, if every part is a reshaped or transposed whole."""
        terms = []
        for (offset, layout), value in self._parts.items():
            seen = Strided(None, offset, layout)
            turn: Any = (lambda x: x) if layout.contiguous else in_memory_order(seen)
            is_whole = layout.nbytes == wanted.nbytes == self._variable.size
            if not (is_whole and layout.dtype == wanted.dtype and turn(seen).contiguous):
                return None
            terms.append(turn(value))
        total = None
        for term in terms:
            own = term.reshaped(wanted.shape) or clone(term).as_shape(wanted.shape)
            total = own if total is None else run(own.engine, _ADD, (total, own))
        return total

    def _gathered(self) -> View:
        engine, dtype = self._variable.engine, self._variable.dtype
        shape = (self._variable.size // dtype.itemsize,)
        if self._parts:
            windows = tuple([Window.of(Strided(None, *key)) for key in self._parts])
            found = run(engine, (_UNVIEWED, shape, dtype, windows), [*self._parts.values()])
            self._whole = found if self._whole is None else run(engine, _ADD, (self._whole, found))
            self._parts = {}
        elif self._whole is None:
            self._whole = filled(engine, shape, dtype)
        return self._whole
