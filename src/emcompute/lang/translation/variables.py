"""A function's variables.

In straight code a name stands for the value that it was last given. Where paths meet that gave it
different ones, it is read from registers. Only the assignments that reach such a read write them
and decide their type, as the pass before has found.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...compiler.ir.nodes import Op
from ...core.promotion import INT, LONG, UINT
from ...errors import ArgumentError
from . import arithmetic
from .proofs import Narrowings, tightened, together
from .values import (
    NumberType,
    RowCopy,
    Traced,
    Vec,
    described,
    is_number,
    joined,
    leaves,
    mapped,
    python_int,
    range_of,
    structure,
)
from .writer import Findings, Writer

#: What a name stands for if its value is in its registers, or if only some paths have set it.
_IN_REGISTERS, _UNSURE = object(), object()
#: The type of a variable that is given what registers cannot hold, such as an array.
_STATIC = object()
#: Under these names, what the conditions so far have shown, and for each variable the offsets of
#: the assignments that may have been its last.
_FACTS, _SITES = "@facts", "@sites"

#: Each name's value at a point of the code, or None if no thread gets there.
Bindings: TypeAlias = dict[str, Any] | None


class Variables:
    def __init__(self, k: Writer, path: Hashable) -> None:
        """`path` tells this call of a function from the others."""
        self._k, self._path = k, path
        self.now: Any = {_SITES: {}}
        #: For each variable, the type at each of its assignments, and of them all under None.
        self._kinds: dict[str, dict[int | None, Any]] = {}
        self._registers: dict[str, Any] = {}
        for (owner, name), kind in k.assumed.types.items():
            if owner == path and kind is not _STATIC and k.assumes(("register", path, name)):
                label = name.partition("@")[0]
                self._registers[name] = mapped(
                    lambda each, label=label: k.variable(label, k.codec(each.dtype).type), kind
                )

    def assign(self, name: str, value: Any) -> None:
        k, key, site, kind = self._k, (self._path, name), self._k.spot.offset, _STATIC
        if isinstance(value, RowCopy):
            k.notes(("row", *key))
        self.now |= {name: value, _SITES: self.now[_SITES] | {name: {site}}}
        if all(map(is_number, leaves(value))):
            kind = mapped(
                lambda x: (own := k.type_of(x))._replace(varies=own.varies or k.is_divergent), value
            )
        for where in (None, site):
            self._widen(self._kinds.setdefault(name, {}), where, name, kind)
        if kind is _STATIC:
            return
        if name not in self._registers or not k.assumes(("reaches", *key, site)):
            for x in leaves(value):
                if isinstance(x, Traced) and x.value._op is not Op.NAME and not x.value._label:
                    x.value._label = k.names.fresh(name.partition("@")[0])
            return
        held = _join(assumed := k.assumed.types[key], kind)
        if held is not None and _dtypes(held) == _dtypes(assumed):
            values = mapped(lambda x, own: arithmetic.converted(k, x, own.dtype), value, held)
            for register, x in zip(leaves(self._registers[name]), leaves(values), strict=True):
                register.value = x.value

    def _widen(self, types: dict[Any, Any], key: Hashable, name: str, kind: Any) -> None:
        before = types.setdefault(key, kind)
        whole = _STATIC if _STATIC in (before, kind) else _join(before, kind)
        if whole is None:
            self._refuse(name, before, kind)
        else:
            types[key] = whole

    def hold(self, name: str, bindings: dict[str, Any]) -> None:
        """Its value at that point of the code has to be in its registers."""
        for site in sorted(bindings[_SITES].get(name, ())):
            self._k.notes(("reaches", self._path, name, site))
            self._widen(self._k.found.types, (self._path, name), name, self._kinds[name][site])

    def _refuse(self, name: str, before: Any, kind: Any) -> None:
        first, second = described(before), described(kind)
        if first == second:
            first, second = (f"{first} {described(next(leaves(each)))}" for each in (before, kind))
        self._k.doubt = self._k.doubt or self._k.spot.text.error(
            f"{_named(name)} is {second} here, but {first} elsewhere, and a variable has one "
            "type; cast one, as with np.float32(x), or use two names",
            self._k.spot.offset,
        )

    def read(self, name: str) -> Any:
        k, key, value = self._k, (self._path, name), self.now.get(name, _UNSURE)
        if value is _UNSURE:
            raise ArgumentError(
                f"'{name}' may be read here before it is set; give it a first value"
            )
        if value is not _IN_REGISTERS:
            return self._tightened(value)
        self.hold(name, self.now)
        kind = k.assumed.types[key] if name in self._registers else k.found.types[key]
        k.notes(("register", *key))
        if _STATIC in (kind, k.found.types[key]):
            raise ArgumentError(
                f"{_named(name)} is decided as the kernel runs, and only numbers, "
                "vectors and tuples can be; for arrays, choose an index instead"
            )
        if name not in self._registers:  # Any value serves, as there will be another pass.
            return mapped(lambda own: Traced(k.register(k.codec(own.dtype).type).value, own), kind)
        found = mapped(
            lambda own, register: Traced(register.value, own), kind, self._registers[name]
        )
        # Later reads share this one, and so what a condition shows of it.
        self.now[name] = found = RowCopy(found) if k.assumes(("row", *key)) else found
        return found

    def _tightened(self, x: Any) -> Any:
        return tightened(x, self.now.get(_FACTS, {}).get(x.value)) if isinstance(x, Traced) else x

    def learn(self, facts: Narrowings) -> None:
        """They hold on this path, until it meets another."""
        self.now[_FACTS] = together(self.now.get(_FACTS, {}), facts)

    def is_vector(self, name: str) -> bool:
        sites = self.now[_SITES].get(name, ())
        return any(isinstance(self._kinds[name][site], Vec) for site in sites)

    def unsettle(self, names: Collection[str]) -> list[str]:
        """At the head of a loop that assigns them. Gives those that have a value by then."""
        carried = sorted(name for name in names if self.now.get(name, _UNSURE) is not _UNSURE)
        self.now |= dict.fromkeys(carried, _IN_REGISTERS)
        return carried

    def meet(self, before: dict[str, Any], paths: Sequence[Bindings]) -> None:
        """After a branch or a loop, which began with `before`."""
        live = [each for each in paths if each is not None]
        self.now = {_SITES: {}} if live else None
        if live:
            self.now[_FACTS] = (live[0] if len(live) == 1 else before).get(_FACTS, {})
        for name in {name: None for each in live for name in each[_SITES]}:
            self.now[_SITES][name] = set().union(*[each[_SITES].get(name, ()) for each in live])
            values = [each.get(name, _UNSURE) for each in live]
            first = values[0]
            is_outer = first is before.get(name) or isinstance(first, int | float | np.generic)
            if any(value is _UNSURE for value in values):
                first = _UNSURE
            elif not is_outer or any(value is not first for value in values):
                first = _IN_REGISTERS
            self.now[name] = first


def _named(name: str) -> str:
    return f"this {name.partition('@')[0]}" if "@" in name else f"'{name}'"


def _dtypes(kind: Any) -> list[Any]:
    return [each.dtype for each in leaves(kind)]


def _join(a: Any, b: Any) -> Any:
    if structure(a) != structure(b):
        return None
    found = mapped(joined, a, b)
    return None if None in leaves(found) else found


def next_assumptions(assumed: Findings, found: Findings) -> Findings | None:
    """What the next pass is to assume, or None if this one assumed all that it found."""
    after, is_settled = Findings(found), found.flags <= assumed.flags
    for key, kind in found.types.items():
        before = assumed.types.get(key, _STATIC)
        if _STATIC not in (kind, before) and structure(kind) == structure(before):
            kind = mapped(_widened, before, kind)
        is_held = ("register", *key) in found.flags
        is_settled &= not is_held or (kind == before and key in assumed.types)
        after.types[key] = kind
    return None if is_settled else after


def _widened(before: NumberType, now: NumberType) -> NumberType:
    """A range that has grown jumps to the next round bound, so that a loop's settles quickly."""
    is_python_int = all(each.is_weak and each.dtype.kind in "iu" for each in (before, now))
    if not is_python_int and before[:2] != now[:2]:
        return now
    ends = [INT, UINT, LONG, np.dtype("u8")] if is_python_int else [now.dtype]
    lows, highs = zip((0, 0), *map(range_of, ends), strict=True)
    low = before.low if now.low >= before.low else max(x for x in lows if x <= now.low)
    high = before.high if now.high <= before.high else min(x for x in highs if x >= now.high)
    is_varying = before.varies or now.varies
    return (
        python_int(low, high, is_varying)
        if is_python_int
        else now._replace(low=low, high=high, varies=is_varying)
    )
