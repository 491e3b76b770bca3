"""A plan as data. It names no buffer and no number's value.

Memory is numbered by slot: first the call's arrays, and then what the plan allocates. Offsets in
an array's slot count from the last multiple of `layout.ALIGNMENT` at or before the array's start.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..compiler.codegen.builder import GeneratedSource
from ..core.layout import DType, Layout
from ..errors import EMComputeError

#: Turns the bytes of the queue's status into the error that a kernel reported there.
Explainer: TypeAlias = Callable[[bytes], EMComputeError]


class Number(NamedTuple):
    """One of a call's numbers, as a kernel takes it."""

    position: int
    dtype: DType
    #: Whether it may be too large for a float dtype, and then becomes an infinity.
    may_overflow: bool = False


class SlotRange(NamedTuple):
    slot: int
    #: In bytes: the first element, and the range that the kernel touches.
    offset: int
    low: int
    high: int
    itemsize: int


class GeneratedKernel(NamedTuple):
    key: Hashable
    name: str
    source: GeneratedSource
    #: Whether the compiler adds bounds checks.
    checked: bool
    #: It is set for a kernel that reports faults, whose last binding is the queue's status.
    explain: Explainer | None


class Launch(NamedTuple):
    kernel: GeneratedKernel
    workgroups: int
    #: An estimate, in arithmetic operations.
    work: int
    #: In the order in which the kernel declares them.
    bindings: tuple[SlotRange, ...]
    words: tuple[int, ...]
    #: For each binding, the index of the word that holds the offset of its first element.
    starts: tuple[int, ...]
    numbers: tuple[Number, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    #: The bytes of each slot to allocate.
    sizes: tuple[int, ...]
    steps: tuple[Launch, ...]
    #: Each new array's slot, at whose start it lies.
    results: tuple[tuple[int, Layout], ...]
    #: The slots whose old contents matter, and those that are written and outlive the call.
    read: tuple[int, ...]
    written: tuple[int, ...]
