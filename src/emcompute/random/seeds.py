"""Turns a seed into a generator's first state."""

import os
from typing import Any

import numpy as np

from ..arrays.conversion import HostArray
from ..core.geometry import integers
from ..errors import ArgumentError

_ONES = 2**64 - 1


def first_state(seed: Any) -> HostArray:
    """An integer below 2**64 is the key itself. Other seeds are mixed down to one."""
    parts = (int.from_bytes(os.urandom(8)),) if seed is None else integers(seed, "the seed")
    if min(parts, default=-1) < 0:
        raise ArgumentError(f"the seed is {seed!r}; give integers that are not negative")
    key = parts[0]
    if len(parts) > 1 or key > _ONES:
        key = 0
        for part in parts:
            words = [(part >> shift) & _ONES for shift in range(0, part.bit_length(), 64)]
            for word in (len(words), *words):
                key = _mixed(key ^ word)
    return np.array([key & 0xFFFFFFFF, key >> 32, 0, 0], np.uint32)


def _mixed(x: int) -> int:
    """A step of SplitMix64."""
    x = (x + 0x9E3779B97F4A7C15) & _ONES
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = ((x ^ (x >> shift)) * multiplier) & _ONES
    return x ^ (x >> 31)
