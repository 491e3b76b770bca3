"""An expression as a list of steps that names no data, and so can be part of a kernel's key."""

import enum
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...core.layout import DType
from ..ir import Type, Value
from .builder import ZERO, KernelBuilder
from .dialect import Dialect
from .operations import ADD, MULTIPLY, Code, Operation
from .reducers import Reducer

#: A value for each of the elements that a thread works on at once.
Lanes: TypeAlias = Sequence[Value]

#: An emulated float operation is hundreds of instructions, and NVIDIA's OpenGL allows a kernel
#: 65,536. With more such operations than this over all lanes, each step loops over the lanes.
_MOST_EMULATED = 16
#: What an expensive step, such as a sine, counts for in the length of a kernel.
EXPENSIVE_WEIGHT = 16


class Kind(enum.Enum):
    """What a step of a formula, or a node of a graph, does."""

    #: An array, or a counter. `detail` is its position among the inputs.
    INPUT = enum.auto()
    #: An input that is read at an offset. Its operand is that offset, in rows.
    GATHER = enum.auto()
    #: Each call gives the value of a NUMBER, while the plan knows that of a CONSTANT.
    NUMBER = enum.auto()
    CONSTANT = enum.auto()
    #: A result that an epilogue starts from. `detail` is its position among those results.
    RESULT = enum.auto()
    CAST = enum.auto()
    #: `detail` is an Operation.
    APPLY = enum.auto()
    #: A bounds check with the operands (row, given index, length), whose value is the row. Unless
    #: the row is below the length, the given index is reported, as `detail` describes.
    CHECK = enum.auto()
    #: `detail` is a Reducer. Its operands are a state, and it gives the reducer's result.
    REDUCE = enum.auto()

    # These are only in graphs.
    VIEW = enum.auto()
    PRODUCT = enum.auto()
    #: A convolution or a pooling.
    STENCIL = enum.auto()
    ROUTINE = enum.auto()
    CALL = enum.auto()


#: The kinds whose kernels end in an epilogue.
PRODUCERS = (Kind.REDUCE, Kind.PRODUCT, Kind.STENCIL)
#: The kinds whose values come from memory, so that a compiler knows nothing of them.
_LOADED = (Kind.INPUT, Kind.GATHER, Kind.NUMBER, Kind.CONSTANT)


class Step(NamedTuple):
    kind: Kind
    dtype: DType
    #: The positions of earlier steps.
    operands: tuple[int, ...] = ()
    detail: Any = None


class Formula(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @property
    def operations(self) -> list[Operation]:
        return [step.detail for step in self.steps if step.kind is Kind.APPLY]

    @property
    def title(self) -> str:
        """A name for profiles."""
        names = dict.fromkeys([operation.name for operation in self.operations])
        return "+".join(list(names)[:4]) or ("astype" if self.has(Kind.CAST) else "copy")

    @property
    def results(self) -> list[DType]:
        return [self.steps[index].dtype for index in self.outputs]

    @property
    def input_dtypes(self) -> dict[int, DType]:
        return {step.detail: step.dtype for step in self.steps if step.kind is Kind.INPUT}

    @property
    def weight(self) -> int:
        """Roughly how much code one element takes."""
        return len(self.steps) + EXPENSIVE_WEIGHT * sum([x.is_expensive for x in self.operations])

    def emulated_steps(self, dialect: Dialect) -> int:
        return sum([bool(s.operands) and dialect.emulates_floats(s.dtype) for s in self.steps])

    def has(self, kind: Kind) -> bool:
        return any(step.kind is kind for step in self.steps)

    def inputs_of(self, position: int) -> set[int]:
        """The inputs that a step depends on."""
        needed = {position}
        for index in range(position, -1, -1):
            if index in needed:
                needed.update(self.steps[index].operands)
        steps = [self.steps[index] for index in needed]
        return {step.detail for step in steps if step.kind in (Kind.INPUT, Kind.GATHER)}


class CheckedLane(NamedTuple):
    """A lane of a CHECK step."""

    step: int
    lane: int
    holds: Value
    given: Value
    length: Value
    #: The dtype of `given`, which is the index to report.
    dtype: DType


class Evaluator:
    """Emits a formula. Its numbers are the uniforms `<prefix><position of the step>`. `may_merge`
    lets the compiler merge float steps, for a formula that never runs a step at a time."""

    def __init__(
        self, k: KernelBuilder, formula: Formula, prefix: str = "scalar", may_merge: bool = False
    ) -> None:
        self._k, self._formula, self._prefix, self._may_merge = k, formula, prefix, may_merge
        self._used = {operand for step in formula.steps for operand in step.operands}
        self._emulated = formula.emulated_steps(k.dialect)
        self._multiples = itertools.count(1)
        #: The bounds checks of the last evaluation, whose failures the kernel has to report.
        self.checks: list[CheckedLane] = []

    def __call__(
        self,
        count: int,
        load: Callable[[int, Lanes | None], Lanes],
        results: Sequence[Lanes] = (),
        reduce: Callable[[Reducer, list[Lanes], list[DType]], Lanes] | None = None,
        is_stored: bool = True,
    ) -> list[Lanes]:
        """The outputs for `count` elements. `load` gets an input's position, and a gather's rows.

        Outputs that are to be stored are not narrowed, since storing does that.
        """
        k, steps = self._k, self._formula.steps
        values: list[Lanes] = []
        self.checks = []
        for index, (kind, dtype, positions, detail) in enumerate(steps):
            operands = [values[position] for position in positions]
            if kind in (Kind.INPUT, Kind.GATHER):
                lanes = load(detail, operands[0] if operands else None)
            elif kind in (Kind.NUMBER, Kind.CONSTANT):
                lanes = [k.scalar(f"{self._prefix}{index}", dtype, kind is Kind.CONSTANT)] * count
            elif kind is Kind.RESULT:
                lanes = results[detail]
            elif kind is Kind.REDUCE:
                assert reduce is not None
                dtypes = [steps[at].dtype for at in positions]
                lanes = [detail.result(k, reduce(detail, operands, dtypes))] * count
            elif kind is Kind.CHECK:
                reported = steps[positions[1]].dtype
                for lane, (row, given, length) in enumerate(zip(*operands, strict=True)):
                    if not lane or row is not operands[0][lane - 1]:
                        holds = row < length
                        self.checks.append(CheckedLane(index, lane, holds, given, length, reported))
                lanes = operands[0]
            else:
                lanes = self._compute(index, operands, not is_stored or index in self._used)
            values.append(lanes)
        return [values[index] for index in self._formula.outputs]

    def _compute(self, index: int, operands: list[Lanes], narrows: bool) -> Lanes:
        """Lanes that have the same operands, as broadcast ones do, share their result."""
        k, steps = self._k, self._formula.steps
        kind, dtype, _, operation = steps[index]
        codec = k.codec(dtype)
        if not self._may_merge:
            operands = [self._opaque(index, place, lanes) for place, lanes in enumerate(operands)]
        if kind is Kind.APPLY:
            is_complex = operands[0][0].type.kind == "c"
            code = operation.code_for(is_complex, dtype.itemsize)
            is_emulated = k.dialect.emulates_floats(dtype)
            is_long = operation.is_expensive and (is_complex or k._lacks(codec.type))
            if is_long or (is_emulated and self._emulated * len(operands[0]) > _MOST_EMULATED):
                return self._in_a_loop(code, operands, codec.type)
        known: dict[tuple[int, ...], Value] = {}
        lanes = []
        for own in zip(*operands, strict=True):
            if (key := tuple(map(id, own))) not in known:
                value = codec.cast(own[0]) if kind is Kind.CAST else code(k, *own)
                known[key] = codec.narrowed(value) if narrows else value
            lanes.append(known[key])
        return lanes

    def _opaque(self, index: int, place: int, lanes: Lanes) -> Lanes:
        """A step's operand, made as opaque to the compiler as a value loaded from memory.

        WGSL lets every driver merge and reorder float steps and assume finite values, so `x - x`
        would lose NaN, and a result would depend on how the steps were grouped into kernels.
        """
        k, steps = self._k, self._formula.steps
        step, kind = steps[index], lanes[0].type.kind
        is_one_instruction = kind == "f" and step.detail in (None, ADD, MULTIPLY)
        if kind not in "fc" or (is_one_instruction and steps[step.operands[place]].kind in _LOADED):
            return lanes
        zero = k.word(ZERO) * next(self._multiples)
        hidden = {id(x): k.opaque(x, zero) for x in {id(x): x for x in lanes}.values()}
        return [hidden[id(x)] for x in lanes]

    def _in_a_loop(self, code: Code, operands: list[Lanes], kind: Type) -> Lanes:
        """Loop over the lanes, for code too long to repeat. The hidden bound prevents unrolling."""
        k, count = self._k, len(operands[0])
        given = [k.registers(lanes[0].type, count) for lanes in operands]
        for memory, lanes in zip(given, operands, strict=True):
            for lane, value in enumerate(lanes):
                memory[lane] = value
        results = k.registers(kind, count)
        with k.loop(0, k.word(ZERO) + count) as at:
            results[at] = code(k, *[memory[at] for memory in given])
        return [results[lane] for lane in range(count)]
