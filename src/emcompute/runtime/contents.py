"""What the host has learnt of some arrays' contents, which holds until they are next written.

A wait for the GPU costs as much as ten launches, and programs often wait twice for the same answer:
`a[mask] = f(a[mask])` counts its mask, and a loop reads `starts[i]` one element after another.
"""

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..core.caches import Cache
from ..memory.pool import Allocation
from .capture import Flows

_MOST_BUFFERS = 8


class Contents(Cache[object, tuple[weakref.ref[Allocation], dict[Any, Any]]]):
    def __init__(self) -> None:
        super().__init__(_MOST_BUFFERS)
        #: A buffer that is put here is taken out when it is written.
        self.unwritten: set[object] = set()

    def facts(self, allocation: Allocation) -> dict[Any, Any]:
        """Take it before finding a fact out, so that a write meanwhile leaves nothing stale. A fact
        may hold memory on the device, so they all go when their array does."""
        owner, facts = self.get(allocation.buffer) or (None, {})
        if owner is None or owner() is not allocation:
            facts = {}
            owner = weakref.ref(allocation, partial(self.pop, allocation.buffer))
            self.keep(allocation.buffer, (owner, facts))
        return facts

    def forget(self, memory: Sequence[Any], flows: Flows) -> None:
        """Call it before and after a write is queued, as an interruption can fall on either
        side."""
        for _, written in flows:
            for position in written:
                self.unwritten.discard(buffer := memory[position].buffer)
                if buffer in self:
                    self.pop(buffer, None)
