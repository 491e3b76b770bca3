"""What pickles call to rebuild objects.

Stored pickles name these functions, so each keeps its name, module and arguments for good. A new
format gets a new function.
"""

from .array.array import Array
from .array.conversion import HostArray
from .array.creation import asarray


def array_v1(values: HostArray) -> Array:
    """An array on the default device of the process that loads it."""
    return asarray(values)
