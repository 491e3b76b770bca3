"""Answers for new lengths without working them out again.

Planning a kernel takes fifty times as long as launching it, and a loop over `a[:i]` needs a new
plan each time. So when several calls differ only in their lengths, the planner runs once more, on
Symbols. That gives a short Python function, which works the same answer out for every length that
would have taken the same branches, and gives None for any other.
"""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from .caches import Cache
from .geometry import c_strides
from .layout import Layout, layout_of
from .symbols import Formulas, Symbol

T = TypeVar("T")

#: It gives the answer for some layouts, or None.
_Shortcut: TypeAlias = Callable[[Sequence[Layout]], Any]

#: A shortcut costs about three plans, so calls that come in only a few sizes get none.
_PLAIN_ANSWERS = 3
_MOST_SHORTCUTS, _MOST_FAILURES = 32, 3


class _SimilarCalls:
    """What is known of calls that differ only in their lengths and strides."""

    def __init__(self, first: Sequence[Layout]) -> None:
        self.first = [layout.shape for layout in first]
        #: The position and the axis of each length that has been seen to differ from `first`.
        self.varying: set[tuple[int, int]] = set()
        self.shortcuts: list[_Shortcut] = []
        self.answers = self.failures = 0


class Generalizer(Generic[T]):
    """An answer is made of tuples, layouts, integers, and objects that hold no lengths."""

    def __init__(self, size: int) -> None:
        self._families: Cache[Hashable, _SimilarCalls] = Cache(size)

    def answer(
        self, family: Hashable, layouts: Sequence[Layout], work_out: Callable[[Sequence[Layout]], T]
    ) -> T:
        """`work_out(layouts)`, which must be the same function for the same `family`."""
        known = self._families.get(family) or self._families.keep(family, _SimilarCalls(layouts))
        for position, shortcut in enumerate(shortcuts := known.shortcuts):
            found: T | None = shortcut(layouts)
            if found is not None:
                if position:  # The next length is likely to be near this one.
                    known.shortcuts = [shortcut, *shortcuts[:position], *shortcuts[position + 1 :]]
                return found
        found = work_out(layouts)
        known.answers += 1
        for position, (layout, first) in enumerate(zip(layouts, known.first, strict=True)):
            known.varying.update((position, a) for a, n in enumerate(first) if n != layout.shape[a])
        if known.answers > _PLAIN_ANSWERS and known.failures < _MOST_FAILURES:
            try:
                shortcut = _shortcut(layouts, known.varying, work_out)
                is_right = _contents(shortcut(layouts)) == _contents(found)
            except Exception:  # Some code needs a real integer, or the lengths were all pinned.
                is_right = False
            if is_right:
                known.shortcuts = [shortcut, *shortcuts[: _MOST_SHORTCUTS - 1]]
            known.failures += not is_right
        return found


def _shortcut(
    layouts: Sequence[Layout], varying: set[tuple[int, int]], work_out: Callable[..., Any]
) -> _Shortcut:
    formulas = Formulas()
    symbols: dict[int, Any] = {}  # Lengths that are equal now are taken to stay so.
    general, tests = [], []
    for position, layout in enumerate(layouts):
        shape = []
        for axis, length in enumerate(layout.shape):
            if length > 1 and (position, axis) in varying and length not in symbols:
                symbols[length] = formulas.symbol(f"x{position}.shape[{axis}]", length)
                _ = symbols[length] > 1  # Lengths of 0 and 1 are special nearly everywhere.
            shape.append(symbols.get(length, length) if (position, axis) in varying else length)
        size = layout.dtype.itemsize
        steps = zip(layout.strides, c_strides(layout.shape, size), strict=True)
        dense = zip(steps, c_strides(tuple(shape), size), strict=True)
        strides = tuple([follows if own == plain else own for (own, plain), follows in dense])
        general.append(Layout(tuple(shape), strides, layout.dtype, layout.phase))
        tests.append(f"x{position}.shape != {_text(tuple(shape), {})}")
        tests.append(f"x{position}.strides != {_text(strides, {})}")
    names = {id(layout): (f"x{position}", layout) for position, layout in enumerate(general)}
    result = _text(work_out(general), names)
    if all(each.term.low == each.term.high for each in symbols.values()):
        raise ValueError("it would serve no other length")
    lines = [f"{''.join(f'x{position}, ' for position in range(len(layouts)))}= layouts"]
    lines += [*formulas.lines(), f"if {' or '.join(tests)}: return None", f"return {result}"]
    scope: dict[str, Any] = {"layout_of": layout_of, "new": tuple.__new__, **dict(names.values())}
    exec("def shortcut(layouts):\n    " + "\n    ".join(lines), scope)
    return scope["shortcut"]  # type: ignore[no-any-return]


def _text(value: Any, names: dict[int, tuple[str, Any]]) -> str:
    """Python that rebuilds a value. `names` collects the objects that it refers to."""
    if id(value) in names:
        return names[id(value)][0]
    if isinstance(value, Symbol):
        return value.text
    if type(value) is int:
        return str(value)
    if isinstance(value, Layout) and _has_symbols(value):
        parts = value.shape, value.strides, value.dtype, value.phase
        return f"layout_of({', '.join([_text(part, names) for part in parts])})"
    if isinstance(value, tuple) and (not names or _has_symbols(value)):
        items = f"({''.join([f'{_text(item, names)}, ' for item in value])})"
        return items if type(value) is tuple else f"new({_text(type(value), names)}, {items})"
    return names.setdefault(id(value), (f"c{len(names)}", value))[0]


def _has_symbols(value: Any) -> bool:
    if isinstance(value, Layout):
        value = value.shape, value.strides, value.phase
    return any(map(_has_symbols, value)) if isinstance(value, tuple) else isinstance(value, Symbol)


def _contents(value: Any) -> Any:
    """Equal for equal answers, whichever objects their layouts are."""
    if isinstance(value, Layout):
        return value.shape, value.strides, value.dtype, value.phase
    return tuple(map(_contents, value)) if isinstance(value, tuple) else value


def pinned(value: Any) -> Any:
    """Tuples and dataclasses with each Symbol in them pinned to its value."""
    if isinstance(value, Symbol):
        return int(value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(pinned, value)) if _has_symbols(value) else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        changes = {name: pinned(each) for name, each in fields.items() if _has_symbols(each)}
        return dataclasses.replace(value, **changes) if changes else value
    return value
