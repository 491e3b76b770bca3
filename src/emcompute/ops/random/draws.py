"""Plans an array of random values.

A generator's state is four uint32: its key, and the count of its draws so far. A draw's blocks have
the counters (the block's number, that count), in two words each with the low one first.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.codegen.maths import philox
from ...compiler.ir import u32
from ...core.geometry import ceildiv, power_of_two_within
from ...core.layout import DType, Layout
from ...core.promotion import UINT
from ...graph.flattening import flatten
from ...graph.functions import Function
from ...graph.nodes import Node, routine
from ...graph.primitives import Produced, Routine
from ...plans.access import Access, Arguments, Pattern
from ...plans.loaders import Storer, site_along
from ...plans.planner import Operand, Planner, Signature
from ...plans.splitter import intervals

#: Turns a block's four words into one, two or four values of a dtype. It may use a call's numbers.
Distribution: TypeAlias = Callable[[Sequence[Node], DType], Sequence[Node]]

#: The blocks of each thread.
_ITERATIONS = 4


class Draw(Routine):
    """Draws values of 32 bits or more. Its operand is the state of a generator."""

    distribution: Distribution

    def plan(self, plan: Planner, result: Operand, state: Operand) -> None:
        words = [Node(plan.target, Produced(), UINT, ()) for _ in range(4)]
        values = self.distribution(words, result.dtype)
        expression = flatten(values, (), {}, lambda x: x, {word: n for n, word in enumerate(words)})
        name = getattr(self.distribution, "__name__", "random")
        width = plan.target.workgroup_width()
        signature = _DrawKernel(name, width, expression.formula)
        flat, cost = result.as_shape((result.size,)), 32 + expression.formula.weight
        most = power_of_two_within(plan.target.reach // result.dtype.itemsize)
        for start, stop in intervals(flat.size, most):
            first, blocks = start // len(values), ceildiv(stop - start, len(values))
            arguments = Arguments(state=state, out=flat.narrow(0, start, stop), out_stride0=1)
            arguments.add(first=first, first_high=first >> 32, blocks=blocks)
            arguments.uniforms |= expression.uniforms()
            workgroups = ceildiv(blocks, width * _ITERATIONS)
            plan.launch(signature, workgroups, arguments, stop - start, cost)


class Advance(Routine):
    """Moves a generator's state on to its next draw."""

    is_in_place = True

    def plan(self, plan: Planner, state: Operand) -> None:
        plan.launch(_AdvanceKernel("next_draw", 1), 1, Arguments(state=state), 1, 1)


def _draw(
    distribution: Distribution, result: Layout, state: Node, *_numbers: Any
) -> tuple[Node, Node]:
    values = routine(Draw(distribution), state, shape=result.shape, dtype=result.dtype)
    return values, routine(Advance(), state, shape=state.shape, dtype=state.dtype)


DRAW = Function("draw", _draw, is_elementwise=True)


class _DrawKernel(Signature):
    formula: Formula

    def build(self, k: KernelBuilder) -> None:
        dtypes, memory = self.formula.results, k.bind("state", 1)
        state = [memory[k.word("state_start") + n] for n in range(4)]
        # The last block may spill into the spare bytes that follow every array.
        storer = Storer(k, "out", Pattern(dtypes[0], Access.VECTOR), 1, len(dtypes))
        with k.loop(0, _ITERATIONS) as iteration:
            number = (k.workgroup() * _ITERATIONS + iteration) * self.width + k.local_id[0]
            counter = [k.word("first") + number, k.word("first_high"), *state[2:]]
            words = philox.block(k, counter, state[:2])
            evaluate = Evaluator(k, self.formula, may_merge=True)
            values = evaluate(1, lambda *_: [], [[word] for word in words])
            first, is_live = number * len(dtypes), number < k.word("blocks")
            site = site_along(k, [first], -1, first, len(dtypes), is_live)
            storer.store(site, [x for (x,) in values])


class _AdvanceKernel(Signature):
    def build(self, k: KernelBuilder) -> None:
        memory, at = k.bind("state", 1, writable=True), k.word("state_start") + 2
        low = memory[at] + 1
        memory[at], memory[at + 1] = low, memory[at + 1] + k.cast(low == 0, u32)
