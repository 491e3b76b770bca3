"""A kernel's IR as a tree of branches and loops, with what each step reads and writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...compiler.ir import Value
from ...compiler.ir.nodes import Body, Line, Op
from ...errors import UnsupportedError
from ..translation.writer import Spot, Writer


@dataclass(eq=False)
class Fork:
    condition: Value
    arms: tuple[list["Item"], list["Item"]]


@dataclass(eq=False)
class Repetition:
    header: Line
    body: list["Item"]

    @property
    def is_countable(self) -> bool:
        """Whether its bounds say how many iterations it has."""
        return self.header.op is not Op.LOOP and not jumps(self.body, Op.BREAK)


Item: TypeAlias = Value | Line | Fork | Repetition
#: A value; or the name of a register, of an array or of a constant.
Carrier: TypeAlias = Value | str


class Outline:
    """It leaves out what only reports: comments, assertions and `print`."""

    def __init__(self, k: Writer) -> None:
        self._spots: dict[Item, Spot] = {}
        self._later, self._spot = iter(k.spots[1:]), k.spots[0]
        self.items = self._read(k._module.blocks[0])

    def _read(self, body: Body) -> list[Item]:
        found: list[Item] = []
        for each in body.items:
            spot, item = self._spot, each
            if isinstance(each, Line) and each.op is Op.COMMENT:
                self._spot = next(self._later)
            elif isinstance(each, Line) and each.body and each.op is Op.ELSE:
                found[-1].arms[1].extend(self._read(each.body))  # type: ignore[union-attr]
            elif isinstance(each, Line) and each.body:
                inner, is_fork = self._read(each.body), each.op is Op.IF
                whole = Fork(each.operands[0], (inner, [])) if is_fork else Repetition(each, inner)
                found.append(whole)
                self._spots[whole] = spot
            elif not (isinstance(each, Line) and each.text in ("assert", "printf")):
                found.append(item)
                self._spots[item] = spot
        return found

    def refusal(self, item: Item, problem: str) -> UnsupportedError:
        text, offset = self._spots[item]
        place = text.locate(offset)
        return UnsupportedError(
            f"{place}: this kernel cannot be differentiated, as {problem}; or give it a gradient "
            f"with custom_vjp\n{place.excerpt()}"
        )


def walk(items: Sequence[Item], enters_loops: bool = True) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item, Fork):
            yield from walk([*item.arms[0], *item.arms[1]], enters_loops)
        elif isinstance(item, Repetition) and enters_loops:
            yield from walk(item.body)


def jumps(items: Sequence[Item], *kinds: Op) -> bool:
    """Whether they may leave the iteration that they are in, in one of some ways."""
    return any(isinstance(each, Line) and each.op in kinds for each in walk(items, False))


def carrier(value: Value) -> Carrier:
    return value._text if value._op is Op.NAME else value


def written_by(item: Item) -> str | None:
    """The name of a register or an array."""
    if isinstance(item, Line) and item.op is Op.DECLARE:
        return item.text
    if isinstance(item, Line) and item.op in (Op.ASSIGN, Op.STORE, Op.ATOMIC_STORE):
        return item.operands[0]._text
    if isinstance(item, Value) and item._op is Op.ELEMENT_CALL and item._text != "atomicLoad":
        return item._operands[0]._text
    return None


def read_by(item: Value | Line) -> tuple[Value, ...]:
    if isinstance(item, Value):
        return item._operands
    return item.operands[1:] if written_by(item) and item.op is not Op.DECLARE else item.operands


def replaces(item: Item) -> bool:
    """Whether it sets the whole of a register, or of a local array."""
    return isinstance(item, Line) and item.op in (Op.ASSIGN, Op.DECLARE)
