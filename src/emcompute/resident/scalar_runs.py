"""Makes one launch of a run of steps on single elements, such as a loop of `a[i] += a[i - 1]`."""

import itertools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.codegen.formula import Formula, Kind
from ..core.layout import Layout, dense_layout
from ..core.promotion import UINT
from ..graph import nodes
from ..graph.flattening import flatten
from ..graph.functions import called, expanded
from ..memory.pool import Allocation
from ..ops.elementwise import scalar_kernel as isa
from ..plans.access import Arguments
from ..plans.plan import Number, Plan
from ..plans.planner import Operand, Planner
from ..plans.uniforms import packer
from ..runtime.engine import Engine
from .rules import arguments_of
from .segments import PendingCall, Work, memory_of, with_needed

#: Fewer steps with at most one write are one ordinary kernel anyway.
_LEAST_STEPS = 24
_MOST_STEPS, _MOST_BUFFERS = isa.REGISTERS - isa.OPERAND_REGISTERS, 12
#: The most numbers of a step, and the length of program after which the next might not fit.
_MOST_NUMBERS = 16
_FULL = isa.INSTRUCTIONS - _MOST_NUMBERS - _MOST_BUFFERS - 8

_is_scalar = operator.attrgetter("rule.scalar")
_instruction = struct.Struct("<4I").pack
#: The code of each formula, which is the same on every device.
_codes: dict[tuple[Formula, int], int] = {}
_new_codes = itertools.count(isa.FIRST_CODE)


class _Opcode(NamedTuple):
    """What the kernel knows of a kind of step, and for each of its numbers what packs it."""

    definition: tuple[int, Formula, int]
    numbers: list[Callable[[Any, Sequence[Any]], bytes]]
    #: Whether it only hands its operand on.
    is_copy: bool


class ScalarRun(Work):
    """Its one number is the kernel's list of instructions."""

    def __init__(self, engine: Engine, steps: list[PendingCall]) -> None:
        self._engine, self._buffers = engine, dict[Allocation, int]()
        self._registers: dict[PendingCall, int] = {}
        self._program: list[bytes] = []
        self._definitions: dict[int, tuple[int, Formula, int]] = {}
        self._written: set[int] = set()
        self.steps = []
        room = min(engine.target.most_buffers, _MOST_BUFFERS)
        for step in steps:
            if step.result() is not None:  # It will take a buffer, and an instruction to store it.
                room -= 1
            is_full = len(self._buffers) + len(step.operands) >= room
            if is_full or len(self._program) > _FULL or not self._add(step):
                break

    def _add(self, step: PendingCall) -> bool:
        rule, program = step.rule, self._program
        definition, packers, is_copy = rule.opcode or _opcode(self._engine, step)
        places = [self._place(*operand) for operand in step.operands]
        if None in places or len(packers) > _MOST_NUMBERS:
            return False
        out = places.pop() if rule.writes else None
        target = out[1] if out and out[0] == isa.MOVE else isa.OPERAND_REGISTERS + len(self.steps)
        for register, (kind, source, offset) in enumerate(places):
            program.append(_instruction(kind, target if is_copy else register, source, offset))
        if not is_copy:
            program.append(_instruction(definition[0], target, len(packers), 0))
            for pack in packers:
                program.append(pack((), step.numbers))
            self._definitions[definition[0]] = definition
        if out and out[0] == isa.LOAD:
            program.append(_instruction(isa.STORE, target, out[1], out[2]))
            self._written.add(out[1] & 0xFF)
        self._registers[step] = target
        self.steps.append(step)
        return True

    def _place(self, source: Any, offset: int, layout: Layout) -> Any:
        """How an instruction fetches an operand, or None if none can."""
        if type(source) is PendingCall:
            if source in self._registers:
                is_whole = layout.dtype == source.rule.layout.dtype
                return (isa.MOVE, self._registers[source], 0) if is_whole else None
            source = memory_of(source)
        if source not in self._buffers:
            engine, buffer = self._engine, source.buffer
            if buffer.size > engine.target.reach or buffer in engine.faults.marks:
                return None
            self._buffers[source] = len(self._buffers)
        return isa.LOAD, self._buffers[source] | layout.nbytes << 8, offset

    def planned(self, steps: list[PendingCall], others: Sequence[PendingCall]) -> Plan | None:
        """Store the results that are kept. None if there are too many."""
        held = [(step, own) for step in self.steps if (own := step.result())]
        engine, self.kept = self._engine, with_needed(held, self.steps, [*steps, *others])
        kept = [step for step, _ in self.kept]
        dtypes, count = [step.rule.layout.dtype for step in kept], len(self._buffers)
        for number, (step, dtype) in enumerate(zip(kept, dtypes, strict=True), count):
            place = number | dtype.itemsize << 8
            self._program.append(_instruction(isa.STORE, self._registers[step], place, 0))
        if len(self._program) >= isa.INSTRUCTIONS or count + len(kept) > engine.target.most_buffers:
            return None
        self.inputs = [(memory, 0, None) for memory in self._buffers]
        self.numbers = [b"".join(self._program).ljust(16 * isa.INSTRUCTIONS, b"\0")]
        codes, written = sorted(self._definitions), sorted(self._written)
        if not (written or kept):
            return Plan((), (), (), (), False)
        key = (ScalarRun, count, *codes, None, *written, None, *dtypes)
        kinds = tuple([self._definitions[code] for code in codes])
        plan: Plan | None = engine.plans.get(key)
        return plan or engine.plans.keep(key, _plan(engine, kinds, count, written, dtypes))


def leading(
    engine: Engine, steps: list[PendingCall], others: Sequence[PendingCall]
) -> ScalarRun | None:
    """The run that some steps start with, if it is worth more than an ordinary segment. `others`
    wait elsewhere, and may need its results too."""
    scalars = list(itertools.takewhile(_is_scalar, steps[:_MOST_STEPS]))
    writes = [position for position, step in enumerate(scalars) if step.rule.writes]
    if len(writes) < 2 and len(scalars) < _LEAST_STEPS:
        return None
    if writes and len(scalars) < len(steps):  # What follows can join the kernel that needs it.
        del scalars[writes[-1] + 1 :]
    run = ScalarRun(engine, scalars)
    if len(run.steps) < 2 or (plan := run.planned(steps, others)) is None:
        return None
    run.plan = plan
    return run


def _opcode(engine: Engine, step: PendingCall) -> _Opcode:
    rule, target = step.rule, engine.target
    layouts = rule.outcome.planned[: -1 if rule.writes else None]
    operands = [Operand.given(*each) for each in enumerate(layouts)]
    leaves = [nodes.leaf(target, operand) for operand in operands]
    (result,) = called(target, rule.key[0], arguments_of(rule.key, leaves, step.numbers))
    value = nodes.cast(expanded(result), rule.key[-1].dtype if rule.writes else result.dtype)
    formula, inputs, scalars = flatten([value], (), {}, lambda operand: operand)
    # The formula's inputs become the step's operands, in their order, and then its numbers.
    steps = [
        each._replace(detail=inputs[each.detail].block.position)
        if each.kind is Kind.INPUT
        else each
        for each in formula.steps
    ]
    for place, position in enumerate(scalars, len(layouts)):
        steps[position] = steps[position]._replace(kind=Kind.INPUT, detail=place)
    definition = formula._replace(steps=tuple(steps)), len(layouts)
    code = _codes.setdefault(definition, next(_new_codes))
    packers = list(map(_number_packer, scalars.values()))
    rule.opcode = found = _Opcode((code, *definition), packers, leaves == [value])
    return found


def _number_packer(value: Number | bytes | int) -> Callable[[Any, Sequence[Any]], bytes]:
    if isinstance(value, Number):
        return packer(0, (value,))
    data = value if isinstance(value, bytes) else value.to_bytes(4, "little")
    return lambda *_: data.ljust(16, b"\0")


def _plan(engine: Engine, steps: Any, inputs: int, written: list[int], dtypes: list[Any]) -> Plan:
    planner, arguments, word = Planner(engine.target), Arguments(), dense_layout((), UINT)
    results = [planner.new((), dtype) for dtype in dtypes]
    for number, each in enumerate([Operand.given(n, word) for n in range(inputs)] + results):
        arguments.add(**{f"memory{number}": each})
    kernel = isa.ScalarKernel("elements", 1, steps, inputs + len(results))
    planner.launch(kernel, 1, arguments, 1, isa.INSTRUCTIONS)
    plan = planner.finish(inputs, results)
    launches = [each._replace(pack=_with_program(each.pack)) for each in plan.steps]
    return plan._replace(steps=tuple(launches), flows=((range(inputs), (*written, *plan.results)),))


def _with_program(pack: Callable[..., bytes]) -> Callable[..., bytes]:
    return lambda words, numbers: pack(words, ()) + numbers[0]
