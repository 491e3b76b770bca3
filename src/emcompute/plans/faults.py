"""How a generated kernel reports a value that it cannot use. The next wait raises the error."""

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..compiler.codegen.builder import KernelBuilder
from ..compiler.codegen.formula import CheckedLane, Formula, Kind, Lanes
from ..compiler.codegen.reducers import either
from ..compiler.ir import Value, u32
from ..compiler.wgsl import status
from ..errors import ArgumentError, BoundsError, EMComputeError
from .plan import Explainer
from .planner import STATUS


class FaultMessage(NamedTuple):
    """What the error says when a CHECK step fails."""

    operation: str
    #: What is wrong, or None for an index that is out of range.
    message: str | None = None


def report(k: KernelBuilder, checks: Sequence[CheckedLane], exists: Lanes) -> None:
    """The first thread with a failing check describes that check in the status buffer."""
    faulty = [exists[check.lane] & ~check.holds for check in checks]

    def described(check: CheckedLane) -> Lanes:
        words = [k.const(check.step, u32), check.length, *k.codec(check.dtype).encode(check.given)]
        return [*words, k.const(0, u32)][:4]

    def first() -> Lanes:
        words = described(checks[-1])
        for check, is_faulty in zip(checks[-2::-1], faulty[-2::-1], strict=True):
            words = either(k, is_faulty, described(check), words)
        return words

    describe(k, functools.reduce(operator.or_, faulty), first)


def describe(k: KernelBuilder, is_faulty: Value, details: Callable[[], Lanes]) -> None:
    """The first faulty thread writes up to four words of details to the status buffer."""
    memory = k.bind(STATUS, 1, writable=True, shared=True)
    with k.when(is_faulty):
        words = details()
        with k.when(k.atomic("exchange", memory, status.FLAGS, 1) == 0):
            for position, word in enumerate(words, status.FIRST_FAULT):
                memory[position] = word


def flag(k: KernelBuilder, is_faulty: Value) -> None:
    """Report a fault without details, for a kernel that can fail in only one way."""
    memory = k.bind(STATUS, 1, writable=True, shared=True)
    with k.when(is_faulty):
        memory[status.FLAGS] = 1


def explainer(formula: Formula) -> Explainer | None:
    return CheckExplainer(formula) if formula.has(Kind.CHECK) else None


class CheckExplainer:
    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        #: What the first word of a report may be.
        self.sites = tuple([n for n, step in enumerate(formula.steps) if step.kind is Kind.CHECK])

    def __call__(self, data: bytes) -> EMComputeError:
        position, length, given = struct.unpack_from("<II8s", data, 4 * status.FIRST_FAULT)
        steps = self._formula.steps
        step = steps[position]
        (operation, message), dtype = step.detail, steps[step.operands[1]].dtype
        if message is not None:
            return ArgumentError(f"{operation}: {message}")
        index = int.from_bytes(given[: dtype.itemsize], "little", signed=dtype.kind == "i")
        error = BoundsError(
            f"{operation}: an index on the device was out of range: "
            f"index {index} for an axis of {length}"
        )
        error.index, error.length = index, length
        return error
