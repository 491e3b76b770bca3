"""Updates many arrays in place by one formula, in one launch, as an optimiser's step does."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import assign
from ...compiler.codegen.formula import Evaluator, Formula
from ...compiler.ir import bool_, u32
from ...core.geometry import ceildiv, round_up
from ...core.layout import DType
from ...graph import nodes
from ...graph.flattening import flatten
from ...graph.functions import Function
from ...graph.nodes import Node, cast
from ...graph.primitives import Produced, Routine
from ...plans.access import LEAST_PACK, Access, Arguments, Pattern, takes_packs
from ...plans.accessors import Accessor
from ...plans.loaders import Loader, Storer, site_along, site_at
from ...plans.planner import Operand, Planner, Signature

#: `rule(count, rate, value, gradient, *state)` gives the new value and the new state.
UpdateRule: TypeAlias = Callable[..., Sequence[Node]]


def state_starts(sizes: Sequence[int]) -> list[int]:
    """Where each array's part of a state starts, and then the state's length."""
    return [*itertools.accumulate([round_up(size, LEAST_PACK) for size in sizes], initial=0)]


class UpdateEach(Routine):
    """It takes the states, the count of steps, the rate, and each vector with its gradient."""

    is_in_place = True
    name: str
    rule: UpdateRule
    states: int

    def plan(self, plan: Planner, *given: Operand) -> None:
        first, *operands = given
        states, (count, rate, *pairs) = operands[: self.states], operands[self.states :]
        inputs = [
            Node(plan.target, Produced(), x.dtype, ()) for x in (count, rate, *pairs[:2], *states)
        ]
        value, *state = self.rule(*[cast(each, rate.dtype) for each in inputs])
        positions = {node: position for position, node in enumerate(inputs)}
        expression = flatten([cast(value, first.dtype), *state], (), {}, lambda x: x, positions)

        width, sizes = plan.target.workgroup_width(), [each.size for each in pairs[::2]]
        firsts = [*itertools.accumulate([ceildiv(n, width * LEAST_PACK) for n in sizes], initial=0)]
        arguments = Arguments(count=count, rate=rate)
        arguments.uniforms |= expression.uniforms()
        for name, words in (("first", firsts), ("size", sizes), ("place", state_starts(sizes))):
            arguments.words(name, words)
        for name, own in (("state", states), ("value", pairs[::2]), ("gradient", pairs[1::2])):
            for number, each in enumerate(own):
                arguments.accessor(f"{name}{number}", Accessor.on(each), each.shape)
        are_whole = [takes_packs(Accessor.on(each), each.shape, LEAST_PACK) for each in pairs]
        kernel = _UpdateKernel(
            self.name, width, expression.formula, tuple([x.dtype for x in inputs]), tuple(are_whole)
        )
        plan.launch(kernel, firsts[-1], arguments, sum(sizes), expression.formula.weight)


class _Updated(Routine):
    """Says that another routine writes this operand too."""

    is_in_place = True

    def plan(self, plan: Planner, operand: Operand) -> None:
        pass


def in_place(routine: Routine, written: Sequence[Node], given: Sequence[Node]) -> tuple[Node, ...]:
    """The roots for a routine that writes several arrays. It gets the first, and then `given`."""
    first, *others = written
    whole = nodes.routine(routine, first, *given, shape=first.shape, dtype=first.dtype)
    return whole, *[nodes.routine(_Updated(), x, shape=x.shape, dtype=x.dtype) for x in others]


def _update_each(name: str, rule: UpdateRule, states: int, *given: Node) -> tuple[Node, ...]:
    written = *given[states + 2 :: 2], *given[:states]
    return in_place(UpdateEach(name, rule, states), written, given)


UPDATE_EACH = Function("an optimiser's step", _update_each)


class _UpdateKernel(Signature):
    """A workgroup works on one of the vectors. The formula is written once, between a branch that
    loads from that vector and one that stores to it."""

    formula: Formula
    #: Of the formula's inputs.
    dtypes: tuple[DType, ...]
    #: For each vector and each gradient: whether it has whole, aligned packs.
    are_whole: tuple[bool, ...]

    def build(self, k: KernelBuilder) -> None:
        count, rate, *pair = self.dtypes[:4]
        vectors = []
        for n, both in enumerate(zip(self.are_whole[::2], self.are_whole[1::2], strict=True)):
            own, theirs = (
                Pattern(dtype, Access.VECTOR if is_whole else Access.EACH)
                for dtype, is_whole in zip(pair, both, strict=True)
            )
            vectors.append(
                (
                    Storer(k, f"value{n}", own, 1, LEAST_PACK),
                    Loader(k, f"gradient{n}", theirs, 1, LEAST_PACK),
                )
            )
        patterns = [Pattern(dtype, Access.VECTOR) for dtype in self.dtypes[4:]]
        states = Storer.numbered(k, "state", patterns, 1, LEAST_PACK)

        number, firsts = k.workgroup(), k.words("first", len(vectors) + 1)
        held = [[k.register(k.codec(dtype).type) for _ in range(LEAST_PACK)] for dtype in pair]
        place, is_live, sites = k.register(u32), k.register(bool_), []
        for n, loaders in enumerate(vectors):
            at, size = (
                ((number - firsts[n]) * self.width + k.local_id[0]) * LEAST_PACK,
                k.word(f"size{n}"),
            )
            is_here = (number >= firsts[n]) & (number < firsts[n + 1]) & (at < size)
            sites.append(site := site_along(k, [at], -1, size, LEAST_PACK, is_here))
            with k.when(is_here):
                place.value, is_live.value = k.word(f"place{n}") + at, is_here
                for registers, loader in zip(held, loaders, strict=True):
                    assign(registers, loader.load(site))

        shared = site_at([place.value], is_live.value)
        scalars = [
            [*Loader(k, name, Pattern(dtype, Access.EACH), 0, 1).load(site_at([], shared.is_live))]
            * LEAST_PACK
            for name, dtype in (("count", count), ("rate", rate))
        ]
        given = [
            *scalars,
            *[[x.value for x in own] for own in held],
            *[x.load(shared) for x in states],
        ]
        values, *new = Evaluator(k, self.formula)(LEAST_PACK, lambda *_: [], given)
        for storer, lanes in zip(states, new, strict=True):
            storer.store(shared, lanes)
        for (storer, _), site in zip(vectors, sites, strict=True):
            storer.store(site, values)
