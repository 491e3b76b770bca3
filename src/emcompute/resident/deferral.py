"""The path that every operation takes. A call is checked, and then waits in its device's backlog,
so that the calls after it can share its kernel, and a result that nobody keeps is never stored."""

import contextlib
import operator
import weakref
from collections.abc import Sequence
from typing import Any

from ..core.layout import Layout
from ..errors import EMComputeError, OutOfMemoryError
from ..graph.functions import Call
from ..memory.pool import Allocation
from ..runtime.capture import current, recorder, tapes
from ..runtime.engine import NO_BACKLOG, Engine
from ..runtime.executor import compile_missing, prepare
from ..runtime.recording import Tape
from . import scalar_runs
from .planning import lone_plan, new_plan, new_rule
from .rules import OUT, Rule
from .segments import DONE, PendingCall, Reference, Work, first_segment, memory_of
from .view import Scalar, View

#: From the first weight on, a backlog is queued when the kind of call that it started with comes
#: again, so that a loop is cut at the same place each time. From the second on, it is queued
#: anyway.
_LONG, _TOO_LONG = 256, 2048
#: A write is queued by the next call, when the value that was assigned has been dropped. A write of
#: one element may wait for more like it.
_WRITE_WEIGHT, _SCALAR_WRITE_WEIGHT = _TOO_LONG, 12
#: It does so if the backlog's first step, and this many of its last, are on single elements too.
_STATEMENT = 5

_new = object.__new__
_writes = operator.attrgetter("rule.writes")
_is_heavy = operator.attrgetter("rule.is_heavy")
_is_scalar = operator.attrgetter("rule.scalar")
_FIRST, _END = slice(1), slice(1 << 62, None)


class Pending(Allocation):
    """The memory of a result that is still to be queued. It then becomes a plain Allocation."""

    __slots__ = ()

    @property
    def buffer(self) -> Any:  # type: ignore[override]
        if (step := self.step) is not None:
            memory_of(step)
        return self.buffer


def _nobody() -> None:
    """The `result` of a step that only writes."""


class Backlog:
    """The steps that wait on a device, in the order of their calls from all threads; or those of
    one recording."""

    def __init__(self, engine: Engine, tape: Any = None) -> None:
        # Neither is held, or a Device that is dropped would keep its memory.
        self._engine, self.tape = weakref.ref(engine), weakref.ref(tape) if tape else _nobody
        self.steps: list[PendingCall] = []
        #: These two only decide when the steps are queued, and which profile times them.
        self.weight: float = 0
        self.timer: Any = None
        #: Whether the last flush ended in an exception that was no error of the library's.
        self._has_failed = False

    @property
    def has_writes(self) -> bool:
        return any(map(_writes, self.steps))

    def forget_dropped(self) -> None:
        """For stalled steps, which hold their operands: remove them once nothing needs any."""
        if not any(step.result() for step in self.steps):
            with contextlib.suppress(OutOfMemoryError):
                self.flush()

    def flush(self) -> None:
        """Queue all the steps, but for those that get no memory."""
        engine, steps, most = self._engine(), self.steps, _TOO_LONG
        assert engine is not None
        self.weight = 0
        if self is engine.stalled or self._has_failed:
            most, self._has_failed = 1, False
        while steps and (first := steps[:1]):
            try:
                self._queue_start(engine, first[0], most)
            except EMComputeError as error:
                if not engine.usable:
                    raise
                is_its_own = first[0].queued is None and most == 1
                if is_its_own and not self._set_aside(engine, first[0], error):
                    raise
                most = 1  # One step alone needs less memory, and a shorter kernel.
            except Exception:
                # It may be a signal handler's, so it goes on. But if these steps cannot be planned
                # together, they must not hold up every later read.
                self._has_failed = True
                raise

    def _set_aside(self, engine: Engine, step: PendingCall, error: EMComputeError) -> bool:
        """Let the steps after one that has failed go on. Whoever needs its result gets the
        error. False if the caller has to be told now."""
        steps, can_stall = self.steps, self is engine.backlog and not step.rule.writes
        with engine.lock:
            if steps[:1] != [step] or step.queued is not None:
                return True  # Another thread has dealt with it.
            if not isinstance(error, OutOfMemoryError):
                step.stored, steps[_FIRST] = error, ()
            elif can_stall:
                step.backlog, engine.stalled.steps[_END], steps[_FIRST] = engine.stalled, [step], ()
        return can_stall

    def _queue_start(self, engine: Engine, first: PendingCall, most: int) -> None:
        """Queue the first segment, or at least compile what it needs. If another caller gets there
        first, the segment that this one has made is dropped."""
        if first.queued is None:
            steps, others = self.steps, () if self is engine.backlog else engine.backlog.steps
            work: Any = None
            if len(steps) == 1 and (held := first.result()) and (plan := lone_plan(first)):
                work = Work()
                work.steps, work.kept, work.plan = [first], [(first, held)], plan
                work.inputs, work.numbers = first.operands, first.numbers
            elif first.rule.scalar and most > 1:
                work = scalar_runs.leading(engine, steps, others)
            if work is None:
                work = first_segment(steps, others, most, engine.target.shares_buffers)
                if first.queued is not None or not work.steps:
                    return
                work.plan = engine.plans.get(work.key) or new_plan(engine, work)
        # What is left of a recording that failed and was dropped must still not run.
        tape = None if self.tape is _nobody else self.tape() or Tape()
        with engine.lock:
            if first.queued is None:
                if first.backlog is not self or first.stored is not None:
                    return  # It has been set aside meanwhile.
                if found := prepare(engine, work.plan, work.inputs, work.numbers, tape):
                    (work.memory, work.commands), work.count = found, len(work.steps)
                    first.queued = first.queued or work
            if (queued := first.queued) is not None:
                if queued is not DONE:
                    queued.finish(engine, self, tape)
                return
        compile_missing(engine, work.plan)


def make_call(
    engine: Engine,
    key: tuple[Any, ...],
    operands: Sequence[Reference],
    numbers: Sequence[Any],
    is_on_tape: bool = False,
) -> Any:
    """Check a call, and queue it or let it wait. Gives its new View, or a list of them.

    The key is the call, and then each argument's layout or kind of number. If the call writes an
    array, the key ends with OUT and that array's layout, and the array is the last operand.
    """
    rule: Rule = engine.rules.get(key) or new_rule(engine, key, numbers)
    if tapes and not is_on_tape:
        return _taped(engine, rule, operands, numbers)
    step = PendingCall()
    step.rule, step.operands, step.numbers = rule, operands, numbers
    step.stored = step.queued = None
    if not rule.weight:
        return _run_now(engine, step)
    backlog = engine.backlog
    if backlog.weight >= _TOO_LONG and backlog.steps and current.recorder is None:
        backlog.flush()
    if (
        backlog.weight >= _LONG
        or rule.is_heavy
        or backlog.timer is not current.timer
        or current.recorder is not None
        or engine.context.lost is not None
    ):
        backlog = _backlog_with_room(engine, rule)
        if backlog is not engine.backlog:
            step.operands = operands = [_within(backlog, *each) for each in operands]
    step.backlog = backlog
    if rule.writes:
        if not (backlog.steps or rule.scalar):
            return _run_now(engine, step)
        step.result = _nobody
        backlog.steps.append(step)
        source, _, layout = operands[-1]
        if type(source) is PendingCall and source.stored is None and layout is source.rule.layout:
            backlog.weight += rule.weight  # It only replaces a result that has no memory yet.
        elif rule.scalar and all(map(_is_scalar, backlog.steps[:1] + backlog.steps[-_STATEMENT:])):
            backlog.weight += _SCALAR_WRITE_WEIGHT
        else:
            backlog.weight += _WRITE_WEIGHT
        return []
    layout, memory = rule.layout, Pending()
    memory.engine, memory.step, memory.size = engine, step, layout.nbytes
    step.result = weakref.ref(memory)
    backlog.steps.append(step)
    backlog.weight += rule.weight
    view = _new(View if layout.shape else Scalar)
    view.allocation, view.offset, view.layout = memory, 0, layout
    return view


def _taped(
    engine: Engine, rule: Rule, operands: Sequence[Reference], numbers: Sequence[Any]
) -> Any:
    notes = []
    for reference in tapes[::-1]:  # As `living_tapes` gives them.
        if (tape := reference()) and (note := tape.before_call(engine, rule, operands, numbers)):
            notes.append((tape, note))
    found = make_call(engine, rule.key, operands, numbers, True)
    for tape, note in notes:
        tape.after_call(found if type(found) is list else [found], *note)
    return found


def _within(backlog: Backlog, source: Any, offset: int, layout: Layout) -> Reference:
    """A recorded step's operand. Other backlogs do not know that the recording needs their results,
    so those are stored now, while the caller holds them."""
    is_foreign = type(source) is PendingCall and source.backlog is not backlog
    return memory_of(source) if is_foreign else source, offset, layout


def _backlog_with_room(engine: Engine, rule: Rule) -> Backlog:
    """The backlog for this caller, emptied if the step should not join those in it."""
    engine.check()
    tape, timer = recorder(), current.timer
    if tape is not None:
        tape.use(engine)
    owner = tape or engine
    if owner.backlog is NO_BACKLOG:  # The first caller's are kept.
        made, stalled = Backlog(engine, tape), Backlog(engine)
        engine.stalled = stalled if engine.stalled is NO_BACKLOG else engine.stalled
        owner.backlog = made if owner.backlog is NO_BACKLOG else owner.backlog
    backlog: Backlog = owner.backlog
    steps = backlog.steps[:]
    is_repeat = bool(steps) and steps[0].rule.key[0] == rule.key[0] and not current.is_fusing
    if (
        backlog.weight >= (_LONG if is_repeat else _TOO_LONG)
        or (rule.is_heavy and any(map(_is_heavy, steps)))
        or (backlog.timer is not timer and tape is None)
    ):
        backlog.flush()
    if tape is None:
        backlog.timer = timer
        if timer is not None:
            timer.engines.add(engine)
    return backlog


def _run_now(engine: Engine, step: PendingCall) -> Any:
    """For a call that nothing else could join: one that can fault, one with kernels of its own, or
    a write with no steps before it."""
    rule, tape = step.rule, None if current.recorder is None else recorder()
    inputs = step.operands
    if not inputs:
        engine.make_room(rule.layout.nbytes if rule.layout else 0)
    elif (tape or engine).backlog.steps or engine.stalled.steps:
        engine.catch_up()
    if (plan := lone_plan(step)) is None:
        step.result = _everybody
        segment = first_segment([step], (), 1, engine.target.shares_buffers)
        plan, inputs = engine.plans.get(segment.key) or new_plan(engine, segment), segment.inputs
    while True:
        with engine.lock:
            if found := prepare(engine, plan, inputs, step.numbers, tape):
                memory, commands = found
                engine.submit(commands, memory, plan.flows, plan.is_watched, tape, current.timer)
                break
        compile_missing(engine, plan)
    results: list[View] = []
    for layout in rule.outcome.results:
        slot = plan.results[len(results)]
        results.append((View if layout.shape else Scalar)(memory[slot], 0, layout))
    return results[0] if len(results) == 1 else results


def _everybody() -> Any:
    """The `result` of a step whose results are all kept."""
    return True


def run(
    engine: Engine,
    call: Call,
    inputs: Sequence[View] = (),
    numbers: Sequence[Any] = (),
    out: View | None = None,
) -> View:
    """`make_call` for a function that takes arrays, and then numbers whose kind it knows.
    It gives the new result if there is one, and else `out`."""
    key: list[Any] = [call, *[view.layout for view in inputs], *[object] * len(numbers)]
    if out is not None:
        key += OUT, out.layout
        inputs = [*inputs, out]
    found = make_call(engine, tuple(key), [view.reference for view in inputs], numbers)
    result: View = found or inputs[-1]
    return result if result.layout.shape or not found else result.retyped(View)
