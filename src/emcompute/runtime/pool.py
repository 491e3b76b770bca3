"""The address at which stored pickles look for MemoryUsage."""

from ..memory.pool import MemoryUsage

__all__ = ["MemoryUsage"]
