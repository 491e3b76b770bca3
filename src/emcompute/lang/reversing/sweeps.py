"""Writes a backward kernel: a forward sweep that keeps what is needed, and the steps in reverse.

The kernel is one frame, and so is each iteration of a loop in it. A frame's steps fall into runs,
which a thread takes whole or not at all. The forward sweep notes which runs it has taken.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...compiler.ir import Memory, Register, Value, bool_, u32
from ...compiler.ir.nodes import Body, Line, Op
from ..translation import counting, memory
from ..translation.arithmetic import evaluated
from ..translation.writer import Writer
from .accumulators import Accumulator, plus
from .activity import Activity
from .checkpoints import in_reverse
from .outline import Fork, Item, Repetition, jumps, read_by, walk, written_by
from .slicing import ForwardSlice, changed_by


class _Frame(NamedTuple):
    part: ForwardSlice
    body: Body
    runs: list["_StepRun"]


class _StepRun(NamedTuple):
    frame: _Frame
    #: None if every thread takes it.
    was_taken: Register | None
    steps: list[Item]


class Sweeper:
    def __init__(
        self, k: Writer, activity: Activity, whole: ForwardSlice, sums: Mapping[str, Accumulator]
    ) -> None:
        """It writes into `k` in the place of the forward kernel."""
        self._k, self._module, self._activity, self._sums = k, k._module, activity, sums
        self._root = self._module.blocks[0]
        self._root.items = []
        #: The first value of each register and local array, which says its type.
        self._zeros: dict[str, Value] = {}
        for line in walk(whole.items):
            if isinstance(line, Line) and line.op is Op.DECLARE:
                (first,) = line.operands
                is_array = first._op is Op.NAME and first._text.startswith("array<")
                self._zeros[line.text] = first if is_array else self._zero(first)
        #: What stands for each value and each name of the forward kernel, and for its cotangent.
        self._copies: dict[Value | str, Value] = {}
        self._cotangents: dict[Value | str, Register] = {}
        #: The registers of the values that are wanted outside their blocks.
        self._held: dict[Value, Register] = {}
        #: By a loop: its count of iterations, and its state when it began.
        self._entries: dict[Repetition, tuple[Register, dict[str, Register]]] = {}
        self._run_of: dict[Item, _StepRun] = {}
        #: The run that is being reversed, and the cotangents that its values have got from it.
        self._run: _StepRun | None = None
        self._pending: dict[Value, Value] = {}
        self._frame(whole)

    def _zero(self, like: Any) -> Value:
        return Value(self._k, like.type, Op.NAME, f"{like.type}()")

    def _variable(self, body: Body, zero: Value) -> Register:
        """It is declared at the start of a body."""
        body.items.insert(0, Line(Op.DECLARE, name := self._module.fresh_name("r"), (zero,)))
        return Register(Value(self._k, zero.type, Op.NAME, name, block=body))

    def _register(self, name: str) -> Register:
        if name not in self._copies:
            self._copies[name] = self._variable(self._root, self._zeros[name])._name
        return Register(self._copies[name])

    def _value(self, old: Value) -> Value:
        if old._op is Op.NAME and old._text in self._zeros:
            return self._register(old._text)._name
        if old._op is Op.NAME:
            return self._copies.get(old._text, old)
        new = self._copies[old]
        return new if new._block in self._module.blocks else self._held[old].value

    def _frame(self, part: ForwardSlice) -> None:
        k, frame = self._k, _Frame(part, self._module.blocks[-1], [])
        if jumps(part.items, Op.BREAK, Op.CONTINUE):
            with k.while_():  # Either jump now leaves only the forward sweep.
                self._forward(part.items, part, frame)
                k.break_()
        else:
            self._forward(part.items, part, frame)
        outer = self._run, self._pending
        for run in reversed(frame.runs):
            self._run, self._pending = run, {}
            with k.when(run.was_taken.value) if run.was_taken else contextlib.nullcontext():
                for step in reversed(run.steps):
                    self._backward(step)
        self._run, self._pending = outer

    # Forward

    def _forward(self, items: Sequence[Item], part: ForwardSlice, frame: _Frame | None) -> None:
        """Without a frame, it only computes."""
        k, run = self._k, None
        for item in items:
            if frame and item in part.steps:
                run = self._run_of[item] = run or self._new_run(frame)
                run.steps.append(item)
            if isinstance(item, Repetition):
                self._loop(item, part, frame)
            elif item not in part.kept:
                continue
            elif isinstance(item, Fork):
                for number, arm in enumerate(item.arms[: 1 + bool(item.arms[1])]):
                    with k.otherwise() if number else k.when(self._value(item.condition)):
                        self._forward(arm, part, frame)
                is_last = frame and run and frame.runs[-1] is run
                run = run if is_last and not jumps([item], Op.BREAK, Op.CONTINUE) else None
            elif isinstance(item, Value):
                self._copy(item, frame)
            elif item.op is Op.DECLARE:
                self._register(item.text).value = self._value(item.operands[0])
            else:
                kind = Op.BREAK if frame and item.op is Op.CONTINUE else item.op
                self._module.statement(kind, item.text, *map(self._value, item.operands))

    def _new_run(self, frame: _Frame) -> _StepRun:
        flag = None
        if self._module.blocks[-1] is not frame.body:
            flag = self._variable(frame.body, self._k.const(False, bool_))
            flag.value = True
        frame.runs.append(run := _StepRun(frame, flag, []))
        return run

    def _copy(self, old: Value, frame: _Frame | None) -> None:
        operands = [*map(self._value, old._operands)]
        if old in self._activity.marks:
            (new,) = operands
        else:
            new = self._module.value(old.type, old._op, old._text, *operands, effect=old._effect)
        if new._block is None:  # No compiler is to evaluate what follows from a constant.
            new = self._module.value(new.type, Op.LET, "", new)
        self._copies[old] = new
        if frame and old in frame.part.wanted and self._module.blocks[-1] is not frame.body:
            self._held[old] = self._variable(frame.body, self._zero(old))
            self._held[old].value = new

    def _loop(self, loop: Repetition, part: ForwardSlice, frame: _Frame | None) -> None:
        header, count = loop.header, None
        if frame and (inner := part.inner.get(loop)):
            state = {}
            for name in sorted(inner.live.intersection(self._zeros)):
                state[name] = self._variable(frame.body, self._zeros[name])
                state[name].value = self._register(name).value
            count = self._variable(frame.body, self._k.const(0, u32))
            self._entries[loop] = count, state
            if loop.is_countable:
                count.value, count = counting.iterations(self._k, *self._bounds(loop)), None
        if loop in part.kept:
            name = header.text and self._module.fresh_name("i")
            with self._module.nested(header.op, name, *map(self._value, header.operands)):
                if name:
                    self._copies[header.text] = self._module.local(name, header.operands[0].type)
                if count is not None:
                    count.value += 1
                self._forward(loop.body, part, None)

    def _bounds(self, loop: Repetition) -> list[Value]:
        start, stop, step = map(self._value, loop.header.operands)
        return [start, stop, step if loop.header.op is Op.FOR else 0 - step]

    # Backward

    def _cotangent(self, owner: Value | str) -> Register:
        if owner not in self._cotangents:
            if isinstance(owner, str):
                place = self._root, self._zeros[owner]
            else:
                place = self._run_of[owner].frame.body, self._zero(owner)
            self._cotangents[owner] = self._variable(*place)
        return self._cotangents[owner]

    def _give(self, value: Value, g: Value) -> None:
        if value not in self._activity.active:
            return
        if self._run_of[value] is not self._run:
            own = self._cotangent(value)
            own.value = plus(self._k, own.value, g)
        else:
            earlier = self._pending.get(value)
            self._pending[value] = g if earlier is None else plus(self._k, earlier, g)

    def _taken(self, value: Value) -> Value:
        """All that it was given."""
        if value in self._cotangents:
            self._give(value, self._cotangents[value].value)
        return self._pending.pop(value)

    def _backward(self, step: Any) -> None:
        k = self._k
        if isinstance(step, Repetition):
            self._backward_loop(step)
        elif isinstance(step, Line):
            own = self._cotangent(name := str(written_by(step)))
            self._give(read_by(step)[0], own.value)
            own.value = self._zeros[name]
        elif (mark := self._activity.marks.get(step)) is None:
            own = self._cotangent(step._operands[0]._text)
            own.value = plus(k, own.value, self._taken(step))
        elif mark.element is None:
            cotangent, parts, uses = self._activity.slopes[step]
            known = {node: self._value(value) for node, value in uses.items()}
            known[cotangent] = self._taken(step)
            for operand, part in parts:
                self._give(operand, evaluated(k, part, known, ()))
        else:
            self._backward_access(step, *mark)

    def _backward_access(self, step: Value, kind: str, stored: Sequence[Value], at: Any) -> None:
        k, name = self._k, at.storage.name
        address, sums = self._value(memory.address(k, at)), self._sums.get(name)
        local: Any = sums or Memory(self._cotangent(name)._name, None, True, False)
        if kind != "load":
            g = sums.read(at, address, kind == "store") if sums else local[address]
            if not sums:
                local[address] = self._zero(g)
            self._give(stored[0], g)
            return
        g, is_sure = self._taken(step), at.is_valid is None
        with contextlib.nullcontext() if is_sure else k.when(self._value(at.is_valid)):
            if sums:
                sums.add(at, address, g)
            else:
                local[address] = plus(k, local[address], g)

    def _backward_loop(self, loop: Repetition) -> None:
        assert self._run is not None
        k, part, (count, state) = self._k, self._run.frame.part.inner[loop], self._entries[loop]
        for name, held in state.items():
            self._register(name).value = held.value
        bounds = self._bounds(loop) if loop.header.text else None

        def iterate(number: Value, is_reversed: bool) -> None:
            if bounds:
                start, _, step = bounds
                self._copies[loop.header.text] = start + k.bitcast(number, start.type) * step
            self._frame(part) if is_reversed else self._forward(part.items, part, None)

        carried = sorted(changed_by(loop).intersection(state))
        registers = [(self._register(name), self._zeros[name]) for name in carried]
        in_reverse(k, count.value, registers, iterate)
