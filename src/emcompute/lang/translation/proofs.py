"""What spares an index its check.

A check costs the GPU a few instructions, and makes the host watch the launch. But most indices
follow the launch's sizes: its count of threads, the lengths of its arrays, and its integers. So an
integer is known to be at most some of those plus a constant. Where that keeps it in range for this
launch, the kernel leaves the check out, and later launches are tested for the same on the host.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from .values import Size, Traced

#: By the `Value` that they are about: integers with tighter bounds than they were made with.
Narrowings: TypeAlias = dict[Any, Traced]


def size_of(size: Size, sizes: Mapping[Size, int]) -> int:
    match size:
        case ("times", other, factor):
            return size_of(other, sizes) * int(factor)
        case ("last", other, shift, step):  # The last multiple of the step up to other + shift.
            return int((size_of(other, sizes) + shift) // step * step)
    return sizes[size]


def is_fixed(size: Size) -> bool:
    """Whether shapes alone decide it. Others are derived only from those, so that a launch has no
    more to test for its numbers than a comparison."""
    return bool(size[0] != "number")


class Premise(NamedTuple):
    """One size plus a constant is below another. None stands for 0."""

    smaller: Size | None
    offset: int
    larger: Size | None

    def holds(self, sizes: Mapping[Size, int]) -> bool:
        smaller, larger = (
            0 if each is None else size_of(each, sizes) for each in (self.smaller, self.larger)
        )
        return smaller + self.offset < larger


class Prover:
    def __init__(self, sizes: Mapping[Size, int] | None) -> None:
        """`sizes` are those of the launch, or None if nothing is to be taken for granted."""
        self._sizes = sizes
        self.premises: set[Premise] = set()
        #: The least that each size can be.
        self.least: dict[Size, int] = {}
        #: For a bool's `Value`: what follows if it is false, and if it is true.
        self.implied: dict[Any, tuple[Narrowings, Narrowings]] = {}
        #: For an integer's `Value`: the size that it is, or the operation and the operands that
        #: gave it. A loop's counter has `range`, its start and its step.
        self.exactly: dict[Any, Size] = {}
        self.terms: dict[Any, tuple[Any, Traced, Traced]] = {}

    def grants(self, options: Iterable[Premise]) -> bool:
        """Whether one of them is sure, or else holds for this launch, and is then relied on."""
        listed = list(options)
        if any(map(self._is_sure, listed)):
            return True
        found = self._sizes is not None and [each for each in listed if each.holds(self._sizes)]
        self.premises.update((found or [])[:1])
        return bool(found)

    def _is_sure(self, premise: Premise) -> bool:
        smaller, offset, larger = premise
        if smaller is None and larger is not None:
            return offset < self.least.get(larger, 0)
        return smaller == larger and offset < 0

    def is_in_range(self, index: Traced, length: int | Traced) -> bool:
        """Whether it is from `-length` up to `length`."""
        size, fixed = (None, length) if isinstance(length, int) else (next(iter(length.most)), 0)
        limits = [(None, index.type.high), *[*index.most.items()][::-1]]
        before = set(self.premises)
        is_below = self.grants(Premise(own, offset - fixed, size) for own, offset in limits)
        if is_below and self.grants([Premise(None, -1 - index.type.low - fixed, size)]):
            return True
        self.premises = before
        return False

    def compare(self, result: Traced, a: Traced, b: Traced, is_strict: bool) -> None:
        """`result` says whether `a < b`, or if it is not strict `a <= b`."""
        self.implied[result.value] = _ordered(b, a, 1 - is_strict), _ordered(a, b, is_strict)

    def given(self, test: Traced, outcome: bool) -> Narrowings:
        return self.implied.get(test.value, ({}, {}))[outcome]


def _ordered(a: Traced, b: Traced, gap: int) -> Narrowings:
    most = {size: offset - gap for size, offset in b.most.items()}
    below = Traced(a.value, a.type._replace(high=b.type.high - gap), most)
    above = Traced(b.value, b.type._replace(low=a.type.low + gap))
    return {a.value: tightened(a, below), b.value: tightened(b, above)}


def tightened(x: Traced, other: Traced | None) -> Traced:
    if other is None:
        return x
    low, high = max(x.type.low, other.type.low), min(x.type.high, other.type.high)
    if low > high:  # No thread gets here.
        return x
    return Traced(x.value, x.type._replace(low=low, high=high), least_of(x.most, other.most))


def least_of(a: Mapping[Size, int], b: Mapping[Size, int]) -> dict[Size, int]:
    return {size: min(a.get(size, offset), offset) for size, offset in {**a, **b}.items()}


def together(known: Narrowings, more: Narrowings) -> Narrowings:
    return known | {value: tightened(x, known.get(value)) for value, x in more.items()}
