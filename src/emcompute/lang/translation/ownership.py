"""Shows that no two threads update one element, so that `a[i] += v` needs no atomic.

An element is a thread's own if the thread's ids can be worked out from its indices, and in the same
way at every update of that memory. `a[y * width + x]` gives `y` by division and `x` as the
remainder, provided that `x < width`. `a[i]` and `a[i + 1]` each give `i`, but in different ways.
"""

from collections.abc import Hashable
from typing import Any, TypeAlias

from ...compiler.codegen import operations as op
from .memory import ArrayPart
from .storage import LOCAL, SHARED
from .values import Traced, leaves
from .writer import Writer

#: The name and the axis of an id, and then the steps that lead from it to an index.
_Trail: TypeAlias = tuple[Hashable, ...]
#: The most steps that are followed back from an index.
_DEPTH = 6


def is_own(k: Writer, part: ArrayPart) -> bool:
    """Note an update of the part. Gives whether no other thread can update the same elements."""
    if part.storage.space == LOCAL:
        return True
    trails = {(*each, axis) for axis, x in part.indices for each in _trails(k, x, _DEPTH)}
    note_update(k, part, trails)
    flags: Any = [flag for flag in k.found.flags if isinstance(flag, tuple)]
    others = [flag[2] for flag in flags if flag[:2] == ("updated", part.storage.key)]
    known = {trail[:2] for trail in trails.intersection(*others)}
    needed = ["local_id"] + ["workgroup_id"] * (part.storage.space != SHARED)
    return all(
        ("thread_id", axis) in known or all((name, axis) in known for name in needed)
        for axis in range(len(k.size))
    )


def note_update(k: Writer, part: ArrayPart, trails: set[_Trail]) -> None:
    k.notes(("updated", part.storage.key, frozenset(trails)))


def _trails(k: Writer, x: Traced, depth: int) -> set[_Trail]:
    """The ways to work out an id from `x`. There are none if it may be negative, and so wrap."""
    found: set[_Trail] = {
        (name, axis)
        for name, ids in k.ids.items()
        for axis, each in enumerate(leaves(ids))
        if each.value is x.value
    }
    if found or not depth or x.value not in k.prover.terms:
        return found

    def follow(inner: Traced, *step: Hashable) -> None:
        found.update((*trail, step) for trail in _trails(k, inner, depth - 1))

    def split(product: Traced, rest: Traced) -> None:
        for quotient, divisor in _orders(k, product, op.MULTIPLY):
            is_natural = quotient.type.low >= 0 or _trails(k, quotient, depth - 1)
            if is_natural and _is_below(k, rest, divisor):
                follow(quotient, "quotient", _fixed(k, divisor))
                follow(rest, "remainder", _fixed(k, divisor))

    operation, a, b = k.prover.terms[x.value]
    if operation is range and _is_below(k, a, b):
        follow(a, "remainder", _fixed(k, b))
    split(x, k.traced(0))
    for one, other in _orders(k, x, op.ADD):
        split(one, other)
    for one, other in [(a, b)] if operation is op.SUBTRACT else _orders(k, x, op.ADD):
        if x.type.low >= 0 and _fixed(k, other) is not None:
            follow(one, operation, _fixed(k, other))
    return found


def _orders(k: Writer, x: Traced, wanted: op.Operation) -> list[tuple[Traced, Traced]]:
    """Its two operands in either order, if it is the result of that operation."""
    terms = k.prover.terms.get(x.value)
    return [terms[1:], terms[:0:-1]] if terms and terms[0] is wanted else []


def _fixed(k: Writer, x: Traced) -> Any:
    """A constant, or one of the launch's sizes, if it is exactly that; and otherwise None."""
    return x.type.low if x.type.low == x.type.high else k.prover.exactly.get(x.value)


def _is_below(k: Writer, x: Traced, end: Traced) -> bool:
    """Whether it is from 0 up to `end`, which is fixed."""
    if x.type.low < 0 or (size := _fixed(k, end)) is None:
        return False
    length = size if isinstance(size, int) else Traced(end.value, end.type, {size: 0})
    return k.prover.is_in_range(x, length)
