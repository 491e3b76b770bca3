"""Decides what of the forward pass a backward kernel computes again."""

from collections.abc import Collection, Iterable, Sequence

from ...compiler.ir import Value
from ...compiler.ir.nodes import Line, Op
from .activity import Activity
from .outline import (
    Fork,
    Item,
    Outline,
    Repetition,
    carrier,
    read_by,
    replaces,
    walk,
    written_by,
)

#: The names whose contents are still needed after a `break`, and after a `continue`.
_Exits = dict[Op, set[str]]


class ForwardSlice:
    """What is needed to take back the steps of the kernel, or of one iteration of a loop."""

    def __init__(
        self, outline: Outline, activity: Activity, buffers: Collection[str], items: list[Item]
    ) -> None:
        self._outline, self._activity, self._buffers, self.items = outline, activity, buffers, items
        #: What is computed again, and the values among that which backward steps use.
        self.kept: set[Item] = set()
        self.wanted: set[Value] = set()
        #: The items outside its loops that have backward steps, and the loops that have any.
        self.steps: set[Item] = set()
        self.inner: dict[Repetition, ForwardSlice] = {}
        #: The buffers that it stores to again, since it needs what it then loads.
        self.rewritten: set[str] = set()
        for item in walk(items, False):
            if isinstance(item, Repetition):
                if (own := ForwardSlice(outline, activity, buffers, item.body)).steps:
                    self.inner[item] = own
                    self.steps.add(item)
            elif activity.needs(item) is not None:
                self.steps.add(item)
        #: The names whose contents it needs at its start.
        self.live: set[str] = set()
        if items is outline.items:
            self.live = self._before(items, set(), {})
        elif self.steps:
            self.live = self._at_head(items, set(), set())

    def _at_head(self, body: Sequence[Item], after: set[str], at_end: set[str]) -> set[str]:
        """What is live where a loop's body starts. `at_end` is what is if its bounds end it."""
        exits = {Op.BREAK: after, Op.CONTINUE: (head := set(at_end))}
        while not (found := self._before(body, set(head), exits)) <= head:
            head |= found
        return head

    def _keep(self, item: Item, operands: Iterable[Value], live: set[str]) -> None:
        self.kept.add(item)
        for each in map(carrier, operands):
            live.add(each) if isinstance(each, str) else self.kept.add(each)

    def _want(self, values: Collection[Value]) -> None:
        self.wanted.update(values)
        self.kept.update(values)

    def _before(self, items: Sequence[Item], live: set[str], exits: _Exits) -> set[str]:
        """From the names that are live after some items, those that are before them."""
        for item in reversed(items):
            if isinstance(item, Fork):
                live = set[str]().union(*[self._before(x, set(live), exits) for x in item.arms])
                if any(x in self.kept or x in self.steps for arm in item.arms for x in arm):
                    self._keep(item, [item.condition], live)
            elif isinstance(item, Repetition):
                live = self._before_loop(item, live)
            elif isinstance(item, Line) and item.op in (Op.BREAK, Op.CONTINUE, Op.RETURN):
                live = set(exits.get(item.op, ()))
                self.kept.add(item)
            else:
                self._before_step(item, live)
        return live

    def _before_step(self, item: Value | Line, live: set[str]) -> None:
        if item in self.steps:
            self._want(self._activity.needs(item) or ())
        if (name := written_by(item)) in live or item in self.kept:
            # Elements that are narrower than a word are stored with these two.
            if isinstance(item, Value) and name and item._text not in ("atomicAnd", "atomicOr"):
                problem = "what it does depends on the order of an atomic; split it in two"
                raise self._outline.refusal(item, problem)
            if name and name in self._buffers:
                self.rewritten.add(name)
            if replaces(item):
                live.discard(name)
            self._keep(item, read_by(item), live)

    def _before_loop(self, loop: Repetition, live: set[str]) -> set[str]:
        inner, changed = self.inner.get(loop), changed_by(loop)
        if (inner and not loop.is_countable) or not changed.isdisjoint(live):
            is_endless = loop.header.op is Op.LOOP
            live = self._at_head(loop.body, live, set() if is_endless else live)
            self._keep(loop, loop.header.operands, live)
        if inner:
            inside = {*walk(loop.body)}
            free = [x for x in inner.kept if isinstance(x, Value) and x not in inside]
            self._want([*free, *loop.header.operands])
            for name in inner.live.intersection(self._buffers, changed | self.rewritten):
                raise self._outline.refusal(
                    loop,
                    f"this loop needs values of '{name}' that the kernel overwrites, which cannot "
                    "be reversed; keep them in variables, or write to another array",
                )
            live = live | inner.live
        return live


def changed_by(loop: Repetition) -> set[str]:
    return {name for name in map(written_by, walk(loop.body)) if name}
