"""Does for loops what NVIDIA's CUDA compiler does and its Vulkan driver does not.

The driver reloads a loop's bound in each iteration, and unrolls only loops that count to a
constant, so that a thread has one load under way where CUDA has many. No rewrite here changes the
order of any arithmetic.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from ...analysis import flow, intervals
from ...analysis.ranges import MIRRORED, update_of
from ...arithmetic import TypedNumber
from ...editor import Located
from ...tree import LOOPS, Declaration, Expr, Statement, nodes_of, statements_in
from ...types import ScalarType
from ..rewriter import Rewriter
from .expansion import Expansion, LoopText
from .hoisting import Hoisting
from .known_values import KnownValues

#: Each unroll factor, with the most expression nodes that a body may have to get it.
UNROLLINGS = {16: 48, 8: 96, 4: 192}
#: The factors and limits for a body that holds loops of constant count, which the driver unrolls.
_OUTER_UNROLLINGS = {4: 400, 2: 1500}
#: The most nodes that unrolling may add to a kernel.
_BUDGET = 20_000
#: A step of at least this size suggests that the threads share the range between them.
_STRIDED = 32
_GEOMETRIC = ("*", "/", "<<", ">>")


class _Count(NamedTuple):
    """How a loop counts: it has a condition, and each iteration ends by updating the variable."""

    variable: Declaration
    type: ScalarType
    operator: str
    step: TypedNumber


def optimise_loops(rewriter: Rewriter, hoisting: Hoisting, reshaped: Collection[Statement]) -> None:
    """The loops that are `reshaped` no longer have the clauses that were parsed."""
    unroller, known = _Unroller(rewriter, hoisting), KnownValues(rewriter, hoisting.addressed)
    expansion = Expansion(rewriter, known)
    for loop, assigned in reversed(hoisting.assigned.items()):
        parts = None
        if loop not in reshaped and (loop.kind != "loop" or loop.update is None):
            count = unroller.counts.get(loop)
            carried = [each for each in assigned if not loop.parts[0].contains(each.start)]
            # A loop like that of a tree reduction is short, and its counter is in many indices.
            if (count and count.operator in _GEOMETRIC) or any(map(known.decides, carried)):
                parts = unroller.parts(loop)
            if count is not None:
                unroller.unroll(loop, count)
        expansion.take(loop, hoisting.lets(loop), parts)
    expansion.finish()


class _Unroller:
    """Repeats the body of a loop whose count is known only when it runs."""

    def __init__(self, rewriter: Rewriter, hoisting: Hoisting) -> None:
        self._rewriter, self._hoisting = rewriter, hoisting
        self._module, self._editor, self._ranges = rewriter.module, rewriter.editor, rewriter.ranges
        self._resolver = rewriter.interface.resolver
        self._budget = _BUDGET
        self.counts = {loop: count for loop in hoisting.assigned if (count := self._count(loop))}
        trips = {loop: self._constant_trips(loop, count) for loop, count in self.counts.items()}
        self._trips = {loop: number for loop, number in trips.items() if number is not None}
        self._sizes: dict[Statement, float] = {}

    def parts(self, loop: Statement) -> LoopText:
        render = self._editor.render
        setup, update = (f"{render(each)};" if each else "" for each in (loop.setup, loop.update))
        condition, body = "".join(map(render, loop.values)), render(loop.parts[0])
        return LoopText(setup, condition, body, update, self._trips.get(loop))

    def _constant_trips(self, loop: Statement, count: _Count) -> int | None:
        """The constant number of iterations, to within one, as it only serves to estimate size."""
        condition, first = loop.values[0], self._ranges.on_entry(loop, count.variable)
        ends = [side for side in condition.children if side.local is not count.variable]
        if count.operator not in ("+", "-") or condition.text not in MIRRORED or len(ends) != 1:
            return None
        end = self._constant(ends[0])
        if end is None or first is None or first.low != first.high or not count.step.value:
            return None
        return int(abs((end.value - first.low) // count.step.value))

    def _size(self, statement: Statement) -> float:
        """The number of nodes with callees inlined and loops unrolled. It may be infinite."""
        if statement not in self._sizes:
            nodes = nodes_of(statement.values)
            inner = [*statement.parts, *(each.body for each in self._callees(nodes))]
            times = self._trips.get(statement, math.inf) if statement.kind in LOOPS else 1
            self._sizes[statement] = times * (len(nodes) + sum(map(self._size, inner)) or 1)
        return self._sizes[statement]

    def _callees(self, nodes: list[Expr]) -> list[Declaration]:
        called = [self._module.declaration_of(node) for node in nodes if node.kind == "call"]
        return [each for each in called if each and each.kind == "fn"]

    def _constant(self, node: Expr) -> TypedNumber | None:
        value = self._resolver.known(node)
        return value if isinstance(value, TypedNumber) else None

    def _count(self, loop: Statement) -> _Count | None:
        body = loop.parts[0]
        change = loop.update or (body.parts[-1] if body.parts else None)
        if not loop.values or change is None or change.kind != "assign":
            return None
        target, operator, operand = update_of(change)
        variable, kind = target.local, target.type
        if variable is None or not isinstance(kind, ScalarType) or kind.name not in ("i32", "u32"):
            return None
        if variable in self._hoisting.addressed or body.contains(variable.start):
            return None
        step = TypedNumber(1, "int") if operand is None else self._constant(operand)
        if step is None or not operator or self._hoisting.assigned[loop][variable] != [change]:
            return None
        return _Count(variable, kind, operator, step)

    def unroll(self, loop: Statement, count: _Count) -> None:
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
        if loop in self._trips or not self._hoisting.is_invariant(bound, loop):
            return
        nodes = self._module.with_callees(body.nodes())
        factor = self._factor(loop, nodes)
        if abs(step) >= _STRIDED:  # More would cost occupancy.
            factor = min(factor, 4)
        growth = 2 * factor * len(nodes)
        if not (factor and self._is_straight(loop, nodes) and growth <= self._budget):
            return
        self._budget -= growth
        self._turn_continues_into_else(loop)
        end, left = (f"{self._rewriter.prefix}{word}{loop.start}" for word in ("end", "left"))
        name, parts = self._editor.render(counter), self.parts(loop)
        iteration = f"{parts.body} {parts.update} "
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
        self._editor.replace(loop, " ".join(["{", parts.setup, *lines, "} }"]))

    def _factor(self, loop: Statement, nodes: list[Expr]) -> int:
        inner = [*loop.parts[0].walk(), *statements_in(self._callees(nodes))]
        factors, size = UNROLLINGS, float(len(nodes))
        if any(each.kind in LOOPS for each in inner):
            if size > max(_OUTER_UNROLLINGS.values()):
                return 0
            try:
                factors, size = _OUTER_UNROLLINGS, self._size(loop.parts[0])
            except RecursionError:  # Calls can nest more deeply than Python's.
                return 0
        return next((factor for factor, most in factors.items() if size <= most), 0)

    def _may_wrap(self, count: _Count, bound: Expr, step: int, is_strict: bool) -> bool:
        whole, (low, high) = intervals.of_type(count.type), self._ranges[bound]
        if step > 0:
            return min(high, whole.high) - is_strict + step > whole.high
        return max(low, whole.low) + is_strict + step < whole.low

    def _is_straight(self, loop: Statement, nodes: list[Expr]) -> bool:
        """Whether it runs to its end, and waits for no other thread."""
        if any(node.is_barrier or node.text.startswith(("subgroup", "quad")) for node in nodes):
            return False
        skips = [each.parts[0].parts[-1] for each in _guards(loop)]
        return all(jump in skips for jump in flow.exits(loop.parts[0]))

    def _turn_continues_into_else(self, loop: Statement) -> None:
        body = loop.parts[0]
        for guard in _guards(loop):
            self._editor.replace(guard.parts[0].parts[-1], "")
            self._editor.wrap(Located(guard.end, body.end), " else {", "}")


def _guards(loop: Statement) -> list[Statement]:
    """The statements like `if condition { continue; }` in the body of a `for` with an update."""
    return [
        each
        for each in (loop.parts[0].parts if loop.update is not None else ())
        if each.kind == "if"
        and len(each.parts) == 1
        and [last.kind for last in each.parts[0].parts[-1:]] == ["continue"]
    ]
