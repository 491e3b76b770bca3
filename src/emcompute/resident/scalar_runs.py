"""Makes one launch of a run of steps on single elements, such as a loop of `a[i] += a[i - 1]`."""

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.codegen.formula import Formula, Kind
from ..core.layout import dense_layout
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
from .segments import PendingCall, Reference, kept_results, memory_of

#: Fewer steps with at most one write are one ordinary kernel anyway.
_LEAST_STEPS = 24
_MOST_BUFFERS = 12
#: What has to be left for storing the results that are kept, in buffers and in instructions.
_SPARE = 3

_instruction = struct.Struct("<4I").pack
#: The code of each formula, which is the same on every device.
_codes: dict[tuple[Formula, int], int] = {}
_new_codes = itertools.count(isa.FIRST_CODE)


class _Opcode(NamedTuple):
    """What the kernel knows of a kind of step, and for each of its numbers what packs it."""

    definition: tuple[int, Formula, int]
    numbers: list[Callable[[Any, Sequence[Any]], bytes]]


class ScalarRun:
    """It stands in for a Segment. Its one number is the kernel's list of instructions."""

    def __init__(self, engine: Engine, steps: list[PendingCall]) -> None:
        self._engine, self._buffers = engine, dict[Allocation, int]()
        self._registers: dict[PendingCall, int] = {}
        self._program: list[bytes] = []
        self._definitions: dict[int, tuple[int, Formula, int]] = {}
        self._written: set[int] = set()
        self.steps: list[PendingCall] = []
        most, kept = min(engine.target.most_buffers, _MOST_BUFFERS), 0
        for step in steps:
            kept += step.result() is not None
            is_full = len(self._buffers) + len(step.operands) + kept > most - 1
            if is_full or not self._add(step, kept):
                break

    def _add(self, step: PendingCall, kept: int) -> bool:
        rule, engine = step.rule, self._engine
        key = ScalarRun, rule.family
        opcode: Any = engine.rules.get(key) or engine.rules.keep(key, _opcode(engine, step))
        code, _, arrays = opcode.definition
        target = isa.OPERAND_REGISTERS + len(self.steps)
        places = [self._place(operand) for operand in step.operands]
        size = len(self._program) + len(places) + len(opcode.numbers) + kept + _SPARE
        if None in places or size >= isa.INSTRUCTIONS or target == isa.REGISTERS:
            return False
        for register, place in enumerate(places[:arrays]):
            kind, place = (isa.MOVE, (place, 0)) if type(place) is int else (isa.LOAD, place)
            self._program.append(_instruction(kind, register, *place))
        if rule.writes and type(places[-1]) is int:
            target = places[-1]
        self._program.append(_instruction(code, target, len(opcode.numbers), 0))
        self._program += [pack((), step.numbers) for pack in opcode.numbers]
        if rule.writes and type(places[-1]) is tuple:
            self._program.append(_instruction(isa.STORE, target, *places[-1]))
            self._written.add(places[-1][0] & 0xFF)
        self._registers[step], self._definitions[code] = target, opcode.definition
        self.steps.append(step)
        return True

    def _place(self, operand: Reference) -> Any:
        """A register; an instruction's words for an element in memory; or None if it is neither."""
        source, offset, layout = operand
        if source in self._registers:
            return self._registers[source] if layout.dtype == source.rule.layout.dtype else None
        memory = memory_of(source) if type(source) is PendingCall else source
        if (
            memory.buffer.size > self._engine.target.reach
            or memory.buffer in self._engine.faults.marks
        ):
            return None
        number = self._buffers.setdefault(memory, len(self._buffers))
        return number | layout.nbytes << 8, offset

    def finish(self, waiting: list[PendingCall]) -> Plan | None:
        """Store the results that are kept. None if there are too many."""
        engine, self.kept = self._engine, kept_results(self.steps, waiting, [])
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
        steps = tuple([self._definitions[code] for code in codes])
        plan: Plan | None = engine.plans.get(key)
        return plan or engine.plans.keep(key, _plan(engine, steps, count, written, dtypes))


def leading(engine: Engine, steps: list[PendingCall]) -> tuple[ScalarRun, Plan] | None:
    """The run that some steps start with, if it is worth more than an ordinary segment."""
    scalars = list(itertools.takewhile(lambda step: step.rule.scalar, steps[: isa.REGISTERS]))
    writes = [position for position, step in enumerate(scalars) if step.rule.writes]
    if len(writes) < 2 and len(scalars) < _LEAST_STEPS:
        return None
    if writes and len(scalars) < len(steps):  # What follows can join the kernel that needs it.
        del scalars[writes[-1] + 1 :]
    run = ScalarRun(engine, scalars)
    plan = run.finish(steps) if len(run.steps) > 1 else None
    return plan and (run, plan)


def _opcode(engine: Engine, step: PendingCall) -> _Opcode:
    rule, target = step.rule, engine.target
    layouts = rule.outcome.planned[: -1 if rule.writes else None]
    operands = [Operand.given(*each) for each in enumerate(layouts)]
    leaves = [nodes.leaf(target, operand) for operand in operands]
    (result,) = called(target, rule.key[0], arguments_of(rule.key, leaves, step.numbers))
    value = nodes.cast(expanded(result), rule.key[-1].dtype if rule.writes else result.dtype)
    formula, inputs, scalars = flatten([value], (), {}, lambda operand: operand)
    order = {position: len(layouts) + place for place, position in enumerate(scalars)}
    steps = [
        each._replace(kind=Kind.INPUT, detail=order[position])
        if position in order
        else each._replace(detail=inputs[each.detail].block.position)
        if each.kind is Kind.INPUT
        else each
        for position, each in enumerate(formula.steps)
    ]
    definition = formula._replace(steps=tuple(steps)), len(layouts)
    code = _codes.setdefault(definition, next(_new_codes))
    return _Opcode((code, *definition), list(map(_number_packer, scalars.values())))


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
