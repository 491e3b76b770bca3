"""Does for loops what NVIDIA's CUDA compiler does and its Vulkan driver does not.

The driver reloads a loop's bound in each iteration, and unrolls only loops that count to a
constant, so that a thread has one load under way where CUDA has many. No rewrite here changes the
order of any arithmetic.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from .. import arithmetic, flow, intervals
from ..arithmetic import Number
from ..editor import Extent
from ..inference import is_pure
from ..ranges import MIRRORED, update_of
from ..tree import LOOPS, Declaration, Node, Statement
from ..types import Scalar, Vector
from .rewriter import Rewriter

#: How often a body is repeated, by the most expression nodes that it may have for that.
UNROLLINGS = {16: 48, 8: 96, 4: 192}
#: The most iterations that are written out in full, and the most nodes that a kernel may gain.
_MOST_COPIES, _BUDGET = 32, 20_000
_MOST_HOISTED = 8
_STRIDED = 32
_GEOMETRIC = ("*", "/", "<<", ">>")


class _Count(NamedTuple):
    """How a loop counts: it has a condition, and each iteration ends by updating the variable."""

    variable: Declaration
    type: Scalar
    operator: str
    step: Number


def optimise_loops(rewriter: Rewriter, read_only: Collection[str]) -> None:
    """`read_only` are the buffers that cannot change during a launch."""
    optimiser = _Optimiser(rewriter, read_only)
    for function in rewriter.interface.typed_functions:
        optimiser.function(function)


class _Optimiser:
    def __init__(self, rewriter: Rewriter, read_only: Collection[str]) -> None:
        self._rewriter = rewriter
        self._module, self._editor, self._ranges = rewriter.module, rewriter.editor, rewriter.ranges
        self._resolver = rewriter.interface.resolver
        self._read_only = read_only
        self._budget = _BUDGET
        self._addressed: set[Declaration | None] = set()
        #: The loops that multiply or divide their counter, and their text as loops.
        self._geometric: dict[Statement, tuple[_Count, str]] = {}

    def function(self, function: Declaration) -> None:
        self._addressed, self._geometric = flow.addressed(function), {}
        for loop in reversed([each for each in function.statements if each.kind in LOOPS]):
            count = self._count(loop)
            if count is not None and count.operator in _GEOMETRIC:
                self._geometric[loop] = count, self._editor.render(loop)
                continue
            loads = self._hoist_loads(loop)
            if count is not None:
                self._unroll(loop, count)
            if loads:
                self._editor.wrap(loop, "{ " + loads, " }")
        assert function.body is not None
        self._write_out_loops_in(function.body)

    def _constant(self, node: Node) -> Number | None:
        value = self._resolver.known(node)
        return value if isinstance(value, Number) else None

    def _count(self, loop: Statement) -> _Count | None:
        body = loop.parts[0]
        change = loop.update or (body.parts[-1] if body.parts else None)
        if not loop.values or change is None or change.kind != "assign":
            return None
        target, operator, operand = update_of(change)
        variable, kind = target.local, target.type
        if variable is None or variable in self._addressed or body.contains(variable.start):
            return None
        if target.kind != "name" or not isinstance(kind, Scalar) or kind.name not in ("i32", "u32"):
            return None
        step = Number(1, "int") if operand is None else self._constant(operand)
        if step is None or not operator or flow.assignments(loop)[variable] != [change]:
            return None
        return _Count(variable, kind, operator, step)

    def _is_invariant(self, value: Node, loop: Statement) -> bool:
        """Whether an expression has the same value before the loop, and may be worked out there."""
        changing = flow.assignments(loop)
        nodes = [value]
        for node in nodes:
            if self._module.is_builtin_call(node, ("arrayLength",)):
                if node.children[1].path()[0].local is None:
                    continue
                return False
            if node.kind == "call" and not is_pure(self._module, node):
                return False
            nodes += node.children
            declared = self._module.declaration_of(node)
            if node.local is not None:
                is_changing = declared in changing or declared in self._addressed
                if is_changing or node.local.is_pointer or loop.contains(node.local.start):
                    return False
            elif (
                declared is not None and declared.kind == "var" and node.text not in self._read_only
            ):
                return False
        return True

    def _hoist_loads(self, loop: Statement) -> str:
        """Replace the loads that every iteration repeats, and return the `let`s for them."""
        own = [each for each in loop.walk() if each is loop or each.loop is loop]
        values = [v for each in own if each is loop or each.kind not in LOOPS for v in each.values]
        set_up = flow.assignments(loop.setup) if loop.setup is not None else {}
        names: dict[str, str] = {}
        for load in [load for value in values for load in self._loads(value)]:
            text = self._editor.render(load)
            has_room = text in names or len(names) < _MOST_HOISTED
            # The first clause runs after the `let`s.
            is_settled = not any(node.local in set_up for node in load.walk())
            if has_room and is_settled and self._is_invariant(load, loop):
                name = names.setdefault(text, f"{self._rewriter.prefix}load{load.at}")
                self._editor.replace(load, name)
        return "".join(f"let {name} = {text}; " for text, name in names.items())

    def _loads(self, value: Node) -> Iterator[Node]:
        """The reads of a number or a vector from a storage buffer, the inner ones last."""
        nodes = value.walk()[::-1]
        inside = {node.children[0] for node in nodes if node.is_access}
        for node in nodes:
            if node.is_access and node not in inside and isinstance(node.type, Scalar | Vector):
                variable = self._module.declaration_of(node.path()[0])
                if variable is not None and variable.address_space == "storage":
                    yield node

    def _unroll(self, loop: Statement, count: _Count) -> None:
        """Run the iterations in straight blocks, whose sizes are powers of two."""
        condition, body = loop.values[0], loop.parts[0]
        if condition.kind != "binary" or condition.text not in MIRRORED:
            return
        (counter, bound), relation = condition.children, condition.text
        if bound.local is count.variable:
            counter, bound, relation = bound, counter, MIRRORED[relation]
        step = {"+": 1, "-": -1}.get(count.operator, 0) * count.step.value
        nears_bound = relation.startswith("<" if step > 0 else ">")
        if counter.local is not count.variable or not (step and nears_bound):
            return
        first = self._ranges.on_entry(loop, count.variable)
        is_constant = first is not None and first.low == first.high and self._constant(bound)
        if is_constant or not self._is_invariant(bound, loop):
            return
        nodes = self._module.with_callees(body.nodes())
        factor = next((n for n, most in UNROLLINGS.items() if len(nodes) <= most), 0)
        if abs(step) >= _STRIDED:  # The threads share the range, and more would cost occupancy.
            factor = min(factor, 4)
        if not (factor and self._is_straight(loop, nodes) and self._spend(2 * factor * len(nodes))):
            return
        self._turn_continues_into_else(loop)
        end, left = (f"{self._rewriter.prefix}{word}{loop.start}" for word in ("end", "left"))
        name, iteration = self._editor.render(counter), self._iteration(loop)
        is_strict = len(relation) == 1
        distance = f"{end} - {name}" if step > 0 else f"{name} - {end}"
        lines = [
            f"let {end} = {count.type}({self._editor.render(bound)});",
            # This repeats only if the counter wraps, and then goes on as the user's loop would.
            f"{'while' if self._may_wrap(count, bound, step, is_strict) else 'if'} "
            f"{name} {relation} {end} {{",
            f"var {left} = (u32({distance}) - {int(is_strict)}u) / {abs(step)}u + 1u;",
            f"for (; {left} >= {factor}u; {left} -= {factor}u) {{ {iteration * factor} }}",
        ]
        while factor := factor // 2:
            lines.append(f"if ({left} & {factor}u) != 0u {{ {iteration * factor} }}")
        self._replace(loop, " ".join([*lines, "}"]))

    def _may_wrap(self, count: _Count, bound: Node, step: int, is_strict: bool) -> bool:
        whole, (low, high) = intervals.of_type(count.type), self._ranges[bound]
        if step > 0:
            return min(high, whole.high) - is_strict + step > whole.high
        return max(low, whole.low) + is_strict + step < whole.low

    def _is_straight(self, loop: Statement, nodes: list[Node]) -> bool:
        """Whether it is an innermost loop, that runs to its end and waits for no other thread."""
        body = loop.parts[0]
        called = [self._module.declaration_of(node) for node in nodes if node.kind == "call"]
        inner = [*body.walk(), *(s for each in called if each for s in each.statements)]
        if any(each.kind in LOOPS for each in inner):
            return False
        if any(node.is_barrier or node.text.startswith(("subgroup", "quad")) for node in nodes):
            return False
        skips = [each.parts[0].parts[-1] for each in _guards(loop)]
        return all(jump in skips for jump in flow.exits(body))

    def _turn_continues_into_else(self, loop: Statement) -> None:
        body = loop.parts[0]
        for guard in _guards(loop):
            self._editor.replace(guard.parts[0].parts[-1], "")
            self._editor.wrap(Extent(guard.end, body.end), " else {", "}")

    def _iteration(self, loop: Statement) -> str:
        update = "" if loop.update is None else self._editor.render(loop.update) + ";"
        return f"{self._editor.render(loop.parts[0])} {update} "

    def _replace(self, loop: Statement, text: str) -> None:
        setup = "" if loop.setup is None else self._editor.render(loop.setup) + ";"
        self._editor.replace(loop, f"{{ {setup} {text} }}")

    def _spend(self, nodes: int) -> bool:
        if nodes > self._budget:
            return False
        self._budget -= nodes
        return True

    def _write_out_loops_in(self, statement: Statement) -> None:
        """Replace each loop like that of a tree reduction by its iterations, if they are known."""
        for part in statement.parts:
            if part not in self._geometric:
                self._write_out_loops_in(part)
                continue
            count, as_loop = self._geometric[part]
            values = self._counter_values(part, count)
            weight = len(self._module.with_callees(part.parts[0].nodes()))
            jumps = any(jump.kind != "return" for jump in flow.exits(part.parts[0]))
            if values is None or jumps or not self._spend(len(values) * weight):
                self._editor.replace(part, as_loop)
                continue
            iterations = []
            for value in values:  # An inner loop may start from this one's counter.
                self._resolver.values[count.variable] = value
                self._write_out_loops_in(part)
                iterations.append(self._iteration(part))
            self._resolver.values.pop(count.variable, None)
            self._replace(part, "".join(iterations))

    def _counter_values(self, loop: Statement, count: _Count) -> list[Number] | None:
        first, setup = self._ranges.on_entry(loop, count.variable), loop.setup
        value = Number(first.low, count.type.name) if first and first.low == first.high else None
        if value is None and setup is not None and setup.declared is count.variable:
            value = self._constant(setup.values[0]) if setup.values else None
        if value is None or not 0 < count.step.value < 32:
            return None
        values: list[Number] = []
        try:
            while len(values) <= _MOST_COPIES:
                value = arithmetic.convert(value.value, count.type.name)
                self._resolver.values[count.variable] = value
                holds = self._constant(loop.values[0])
                if holds is None or not holds.value:
                    return None if holds is None else values
                values.append(value)
                value = arithmetic.apply(count.operator, [value, count.step])
            return None
        finally:
            del self._resolver.values[count.variable]


def _guards(loop: Statement) -> list[Statement]:
    """The statements like `if condition { continue; }` in the body of a `for` with an update."""
    return [
        each
        for each in (loop.parts[0].parts if loop.update is not None else ())
        if each.kind == "if"
        and len(each.parts) == 1
        and [last.kind for last in each.parts[0].parts[-1:]] == ["continue"]
    ]
