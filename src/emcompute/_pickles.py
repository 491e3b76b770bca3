"""What pickles call to rebuild objects.

Stored pickles name these functions, so each keeps its name, module and arguments for good. A new
format gets a new function.
"""

from collections.abc import Callable
from typing import Any

from .array.array import Array
from .array.conversion import HostArray
from .array.creation import asarray
from .array.fusion import fuse
from .kernel.kernel import Kernel


def array_v1(values: HostArray) -> Array:
    """An array on the default device of the process that loads it."""
    return asarray(values)


def kernel_v1(
    text: str, entry_point: str, template: dict[str, str], constants: dict[str, float], name: str
) -> Kernel:
    """A kernel, compiled for the default device of the process that loads it."""
    return Kernel(text, entry_point, template=template, constants=constants, name=name)


def fused_v1(function: Callable[..., Any]) -> Callable[..., Any]:
    return fuse(function)
