"""Small vectors and matrices, which are tuples of numbers."""

import functools
from collections.abc import Iterable
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.codegen.operations import Operation
from ...core.promotion import BOOL, total_dtype
from ...errors import ArgumentError
from . import arithmetic, memory
from .arithmetic import depth, each, operated
from .values import (
    NumberType,
    RowCopy,
    Traced,
    Vec,
    described,
    is_traced,
    leaves,
    mapped,
    structure,
    varies,
)
from .writer import Writer

#: A vector is written out component by component.
_LONGEST = 16


def vector(k: Writer, items: Any, rank: int) -> Any:
    rows = _as_vector(items)
    is_regular = all(structure(row) == structure(rows[0]) for row in rows)
    if not 0 < len(rows) <= _LONGEST or depth(rows) != rank or not is_regular:
        raise ArgumentError(
            f"vec takes 1 to {_LONGEST} numbers, and mat rows of one length; write vec(*v, 1.0) to "
            "extend a vector"
        )
    return arithmetic.alike(k, rows)


def _as_vector(x: Any) -> Any:
    return Vec(map(_as_vector, x)) if isinstance(x, tuple) else x


def folded(k: Writer, operation: Operation, items: Iterable[Any]) -> Any:
    return functools.reduce(
        lambda a, b: each(functools.partial(operated, k, operation), a, b), items
    )


def dot(k: Writer, a: Any, b: Any) -> Any:
    if depth(a) != 1 or not depth(b) or len(a) != len(b):
        raise ArgumentError(f"{described(a)} and {described(b)} have no product")
    return folded(k, op.ADD, [folded(k, op.MULTIPLY, pair) for pair in zip(a, b, strict=True)])


def product(k: Writer, a: Any, b: Any) -> Any:
    return Vec([dot(k, row, b) for row in a]) if depth(a) == 2 else dot(k, a, b)


def cross(k: Writer, a: Any, b: Any) -> Vec:
    if any(depth(each) != 1 or len(each) != 3 for each in (a, b)):
        raise ArgumentError(f"cross takes two vectors of 3, not {described(a)} and {described(b)}")
    ahead, behind = (
        Vec([operated(k, op.MULTIPLY, a[(n + i) % 3], b[(n + j) % 3]) for n in range(3)])
        for i, j in ((1, 2), (2, 1))
    )
    return folded(k, op.SUBTRACT, [ahead, behind])  # type: ignore[no-any-return]


def norm(k: Writer, v: Any) -> Any:
    if not depth(v):
        raise ArgumentError(f"norm takes a vector, not {described(v)}")
    sizes = [operated(k, op.ABS, x) if k.type_of(x).dtype.kind == "c" else x for x in leaves(v)]
    sizes = [operated(k, op.MULTIPLY, x, 1.0) if k.type_of(x).is_integer else x for x in sizes]
    root = operated(k, op.SQRT, squares := dot(k, Vec(sizes), Vec(sizes)))
    if k.marks is None or not is_traced(root):
        return root
    # As for arrays, the gradient at 0 is 0.
    return arithmetic.chosen(k, operated(k, op.EQUAL, squares, 0), 0.0, root)


def total(k: Writer, v: Any) -> Any:
    """As in NumPy, narrow integers are summed in 64 bits."""
    kinds = [(x, k.type_of(x)) for x in leaves(v)]
    wide = [x if own.is_weak else arithmetic.cast(k, x, total_dtype(own.dtype)) for x, own in kinds]
    return folded(k, op.ADD, [0, *wide] if kinds[0][1].dtype == BOOL else wide)


def transposed(m: Vec) -> Vec:
    return Vec(map(Vec, zip(*m, strict=True))) if depth(m) == 2 else m


def _choices(k: Writer, items: Any, index: Traced, name: str) -> list[Traced]:
    """For each item, whether an index that only the GPU knows picks it."""
    at: Any = memory.position(k, index, len(items), name)[0]
    kind = NumberType.whole(BOOL, True, varies(index))
    return [Traced(at == n, kind) for n in range(len(items))]


def item(k: Writer, items: Any, key: Any, name: str) -> Any:
    """A subscript of a tuple, a vector or a matrix."""
    if isinstance(key, tuple) and isinstance(items, Vec) and key:
        if isinstance(key[0], slice):
            return type(items)(
                [item(k, row, key[1:], name) for row in item(k, items, key[0], name)]
            )
        found = item(k, items, key[0], name)
        return item(k, found, key[1:], name) if key[1:] else found
    if not isinstance(items, tuple):
        raise ArgumentError(f"{described(items)} has no items")
    if isinstance(key, slice):
        if not items[key] and isinstance(items, Vec):
            raise ArgumentError(f"this slice of '{name}' is empty, which a vector cannot be")
        return type(items)(items[key]) if isinstance(items, Vec) else items[key]
    if not isinstance(key, Traced):
        return items[memory.position(k, key, len(items), name)[0]]  # type: ignore[index]
    if not items:
        raise ArgumentError(f"'{name}' is empty; guard this with if len({name}) > 0")
    if any(structure(each) != structure(items[0]) for each in items):
        raise ArgumentError(
            f"the items of '{name}' differ in kind, so its index has to be constant"
        )
    found = items[0]
    for is_it, other in [*zip(_choices(k, items, key, name), items, strict=True)][1:]:
        found = mapped(functools.partial(arithmetic.chosen, k, is_it), other, found)
    return RowCopy(found) if any(isinstance(each, RowCopy) for each in items) else found


def with_item(k: Writer, items: Any, keys: list[Any], value: Any, name: str) -> Any:
    """A vector or a matrix with one component or row replaced."""
    if not keys:
        whole = each(lambda old, new: new, items, value)
        if structure(whole) != structure(items):
            raise ArgumentError(f"{described(value)} does not fit {described(items)}")
        return mapped(functools.partial(_replacing, k), items, whole)
    if not isinstance(items, Vec) or isinstance(keys[0], slice):
        raise ArgumentError(f"only a vector's component, or a matrix's row, can be set in '{name}'")
    if not is_traced(keys[0]):
        at = memory.position(k, keys[0], len(items), name)[0]
        return Vec(
            [with_item(k, x, keys[1:], value, name) if n == at else x for n, x in enumerate(items)]
        )
    found = []
    for is_it, old in zip(_choices(k, items, keys[0], name), items, strict=True):
        new = with_item(k, old, keys[1:], value, name)
        found.append(mapped(functools.partial(arithmetic.chosen, k, is_it), new, old))
    return Vec(found)


def _replacing(k: Writer, old: Any, new: Any) -> Any:
    kind = k.type_of(old)
    return new if kind.is_weak else arithmetic.converted(k, new, kind.dtype)
