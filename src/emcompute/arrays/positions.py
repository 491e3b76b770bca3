"""Finds the elements of a mask that are set, which takes a wait for their count."""

from typing import Any, NamedTuple

from ..core.geometry import power_of_two, round_up
from ..core.layout import DType, Layout
from ..core.promotion import INT, LONG
from ..graph.functions import Function
from ..ops.index.selection import Selection
from ..ops.scan import scan
from ..resident import host
from ..resident.view import View
from ..runtime.capture import refuse_in_recording
from . import calls

BY_MASK = "indexing by a mask"
_POSITIONS = Function("nonzero", scan.positions)
#: A mask often picks from several arrays, so up to this many of its positions are kept with it.
_MOST_KEPT = 1 << 18


class MaskFacts(NamedTuple):
    """Where a mask's count and positions are kept until it is written."""

    facts: dict[Any, Any]
    key: tuple[int, Layout]

    @classmethod
    def of(cls, mask: View) -> "MaskFacts":
        return cls(host.facts_about(mask), (mask.offset, mask.layout))


def refuse_to_count(name: str) -> None:
    refuse_in_recording(f"{name}, whose result's shape depends on the data,")


def flat_positions(name: str, x: Any, dtype: DType = LONG) -> Any:
    """Those of an array's elements that are not zero, in C order."""
    refuse_to_count(name)
    padded, count = _padded_positions(name, x, dtype, MaskFacts.of(x._view))
    return padded[:count]


def selected(x: Any, mask: Any, known: MaskFacts | None = None) -> Any:
    """`x[mask]`, for a mask of the first axes."""
    refuse_to_count(BY_MASK)
    padded, count = _padded_positions(BY_MASK, mask, INT, known or MaskFacts.of(mask._view))
    rows = Selection("index", 0, (mask.ndim or 1,), (False,))
    return x._dispatch((calls.SELECT, rows), (x, padded))[:count]


def _padded_positions(name: str, x: Any, dtype: DType, known: MaskFacts) -> tuple[Any, int]:
    """The positions followed by padding, and their count. Counts differ from call to call, and
    planning takes longer than most kernels, so lengths are rounded up to eight per doubling."""
    facts, key = known
    if (count := facts.get(key)) is None:
        facts.clear()
        count = facts[key] = x._dispatch(
            calls.reducing(calls.COUNT_NONZERO, None, False, None), (x,)
        ).item()
    may_share = name == BY_MASK and count <= _MOST_KEPT  # No caller gets these to write to.
    mask, padded = facts.get("positions", (None, None))
    if not may_share or mask != key:
        length = round_up(count, max(power_of_two(count) // 16, 1))
        like = x._view.derive((min(length, x.size),), (0,))
        padded = x._dispatch((_POSITIONS, dtype), (x, like))
        if may_share:
            facts["positions"] = key, padded
    return padded, count
