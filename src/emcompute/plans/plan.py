"""A plan as data. It names no buffer and no number's value.

Memory is numbered by slot: first the call's arrays, and then what the plan allocates. Offsets in
an array's slot count from the last multiple of `layout.ALIGNMENT` at or before the array's start.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..compiler.codegen.builder import GeneratedSource
from ..core.layout import DType
from ..errors import EMComputeError

#: Turns the bytes of the queue's status into the error that a kernel reported there.
Explainer: TypeAlias = Callable[[bytes], EMComputeError]


#: Some slots whose old contents matter, and those that are written from them and outlive the call.
Flow: TypeAlias = tuple[Iterable[int], Iterable[int]]


class Number(NamedTuple):
    """One of a call's numbers, as a kernel takes it."""

    position: int
    dtype: DType
    #: Whether it may be too large for a float dtype, and then becomes an infinity.
    may_overflow: bool = False


class SlotRange(NamedTuple):
    slot: int
    #: The bytes that the kernel touches, and those of one element.
    low: int
    high: int
    itemsize: int
    #: Which of the launch's words says where the first element is, counting from the buffer's
    #: start.
    start_word: int


@dataclass(frozen=True, eq=False)
class GeneratedKernel:
    """There is one object for each text, so that it is a quick key."""

    signature: Hashable
    name: str
    source: GeneratedSource
    #: Whether the compiler adds bounds checks.
    checked: bool
    #: It is set for a kernel that reports faults, whose last binding is the queue's status.
    explain: Explainer | None


class Launch(NamedTuple):
    kernel: GeneratedKernel
    grid: tuple[int, int, int]
    workgroups: int
    #: An estimate, in arithmetic operations.
    work: int
    #: Picks the buffers of `bindings` from those of all slots.
    pick: Callable[[Sequence[Any]], Hashable]
    words: tuple[int, ...]
    #: The words that depend on where an input starts. Each is given by its position, the input's
    #: slot, an offset in that, and the bytes of an element.
    starts: tuple[tuple[int, int, int, int], ...]
    #: Makes the uniform of the words and the plan's numbers.
    pack: Callable[[Sequence[int], Sequence[Any]], bytes]
    #: In the order in which the kernel declares them.
    bindings: tuple[SlotRange, ...]


class Plan(NamedTuple):
    #: The bytes of each slot to allocate.
    sizes: tuple[int, ...]
    steps: tuple[Launch, ...]
    #: Each new array's slot, which it fills in C order.
    results: tuple[int, ...]
    #: Which slots the contents of which others come from, so that a fault spoils only its own
    #: results.
    flows: tuple[Flow, ...]
    #: Whether any of its kernels can report a fault.
    is_watched: bool
