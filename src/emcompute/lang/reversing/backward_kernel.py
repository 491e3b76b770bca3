"""Translates the backward kernel of a Python function."""

from collections.abc import Mapping
from typing import NamedTuple

from ...compiler.ir.nodes import Line, Op
from ..translation.translating import Translation, TranslationRequest, last_pass
from .accumulators import Accumulator
from .activity import Activity
from .outline import Outline, walk
from .slicing import ForwardSlice
from .sweeps import Sweeper


class BackwardNeeds(NamedTuple):
    """Each has the positions of arguments that own bindings."""

    #: Those whose contents from before the launch it reads, and those of them that it writes.
    read: set[int]
    rewritten: set[int]
    #: Those of which all the threads of a workgroup load some same element.
    popular: set[int]


def translate_backward(
    request: TranslationRequest, sums: Mapping[int, int]
) -> tuple[Translation, BackwardNeeds]:
    """`sums` has the position of the accumulator of each argument that has a gradient. It raises
    UnsupportedError if the kernel cannot be reversed."""
    flags = [(flag, position) for position in sums.values() for flag in ("atomic", "written")]
    entry = last_pass(request._replace(target=request.target._replace(is_abstract=True)), flags)
    k, outline = entry.k, Outline(entry.k)
    for item in walk(outline.items):
        if isinstance(item, Line) and item.op is Op.PERFORM:
            raise outline.refusal(item, "its threads wait for each other; use atomic_add")
    storages = {n: array.storage for n, array in entry.arrays.items()}
    owners = {x.name: n for n, x in storages.items() if x.key == n}
    accumulators = {storages[n].name: Accumulator(k, entry.arrays[at]) for n, at in sums.items()}
    activity = Activity(k, outline, accumulators)
    whole = ForwardSlice(outline, activity, owners, outline.items)
    loaded = [x.element for x in activity.marks.values() if x.step == "load"]
    popular = [x.storage.name for x in loaded if not x.varies]
    k.marks = None
    Sweeper(k, activity, whole, accumulators)
    read, rewritten, shared = (
        {owners[name] for name in names if name in owners}
        for names in (whole.live, whole.rewritten, popular)
    )
    found = entry.translation()._replace(spots=k.spots[:1], reports=[], written=[*sums.values()])
    return found, BackwardNeeds(read, rewritten, shared)
