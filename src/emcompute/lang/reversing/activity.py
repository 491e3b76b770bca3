"""Finds the values of a kernel that carry gradients, and the rule of each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ...compiler.ir import Value
from ...compiler.ir.nodes import Line, Op
from ...graph.nodes import Node, in_order, where
from ...ops.gradients.reverse import NoRule, operand_cotangents
from ...ops.gradients.shapes import fitted
from ...ops.gradients.slopes import is_zero
from ..translation.arithmetic import stand_in
from ..translation.storage import LOCAL
from ..translation.writer import Writer
from .outline import Carrier, Item, Outline, carrier, read_by, replaces, walk, written_by


class Slopes(NamedTuple):
    """The rule of an element-wise step, as a graph for each operand that gets a cotangent."""

    cotangent: Node
    parts: list[tuple[Value, Node]]
    #: The values of the forward pass that those use.
    uses: dict[Node, Value]


class Activity:
    """A value is active if it depends on an array with a gradient, and such an array on it."""

    def __init__(self, k: Writer, outline: Outline, arrays: Collection[str]) -> None:
        """`arrays` names the buffers that have gradients."""
        assert k.marks is not None
        self._k, self._outline, self._arrays, self.marks = k, outline, arrays, k.marks
        self.slopes: dict[Value, Slopes] = {}
        self._followers: dict[Carrier, list[Carrier]] = defaultdict(list)
        #: By a name: the values that the user's code puts there.
        self._contents: dict[Carrier, list[Carrier]] = defaultdict(list)
        for item in walk(outline.items):
            if isinstance(item, Value | Line):
                self._link(item)
        self._reached = _closure(arrays, self._followers.__getitem__)
        self.active = _closure(arrays, self._sources)

    def _link(self, item: Value | Line) -> None:
        name, sources = written_by(item), [*map(carrier, read_by(item))]
        target: Carrier | None = item if isinstance(item, Value) else name
        if isinstance(item, Value) and (mark := self.marks.get(item)):
            sources = [*map(carrier, mark.operands)]
            if mark.step == "load":
                sources = [mark.element.storage.name]
            elif mark.element is not None:
                target = name = mark.element.storage.name
                self._contents[name] += sources
            elif item.type.kind not in "fc":
                return
        elif name and replaces(item):
            self._contents[name] += sources
        for source in sources:
            self._followers[source] += [each for each in (target, name) if each is not None]

    def _sources(self, target: Carrier) -> list[Carrier]:
        """What a cotangent of it goes on to."""
        if isinstance(target, str):
            found = self._contents[target]
        elif (mark := self.marks.get(target)) and mark.step == "load":
            storage = mark.element.storage
            if storage.name not in self._arrays and (storage.space != LOCAL or not storage.dtype):
                raise self._outline.refusal(
                    target,
                    f"'{mark.element.name}' is shared, structured or the target of an atomic other "
                    "than a sum; use a plain array of floats",
                )
            found = [storage.name]
        elif mark:
            self.slopes[target] = slopes = self._slopes(target)
            found = [carrier(value) for value, _ in slopes.parts]
        elif target._op is Op.LOAD:
            found = [carrier(target._operands[0])]
        else:
            problem = "it uses the old value of an atomic; use only the array that results"
            raise self._outline.refusal(target, problem)
        return [each for each in found if each in self._reached]

    def _slopes(self, value: Value) -> Slopes:
        node, operands, _ = self.marks[value]
        g, y = stand_in(self._k, node.dtype), stand_in(self._k, node.dtype)
        known = dict(zip((y, *node.operands), (value, *operands), strict=True))
        try:
            found = zip(node.operands, operand_cotangents(node, g, y), strict=False)
        except NoRule:
            problem = f"{node.primitive.operation.name} has no derivative; leave it out"
            raise self._outline.refusal(value, problem) from None
        parts, uses = [], dict[Node, Value]()
        for operand, part in found:
            if part is not None and carrier(known[operand]) in self._reached:
                own = {x: known[x] for x in in_order([part]) if x in known}
                # A value that a branch has left unused may have an infinite slope.
                may_be_steep = any(x._constant is None for x in own.values())
                part = where(is_zero(g), 0, part) if may_be_steep else part
                parts.append((known[operand], fitted(part, (), operand.dtype)))
                uses |= own
        return Slopes(g, parts, uses)

    def needs(self, item: Item) -> list[Value] | None:
        """The values that its backward step uses, or None if it has no such step."""
        if not isinstance(item, Value):
            return [] if replaces(item) and written_by(item) in self.active else None
        mark = self.marks.get(item)
        if mark is None or mark.element is None:
            if item not in self.active:
                return None
            return [*self.slopes[item].uses.values()] if mark else []
        at = mark.element
        if (item if mark.step == "load" else at.storage.name) not in self.active:
            return None
        return [each for each in (at.start, at.is_valid) if isinstance(each, Value)]


def _closure(
    first: Iterable[Carrier], following: Callable[[Carrier], list[Carrier]]
) -> set[Carrier]:
    found, due = set[Carrier](), [*first]
    while due:
        if (each := due.pop()) not in found:
            found.add(each)
            due += following(each)
    return found
