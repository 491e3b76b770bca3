"""Cuts a graph into as few kernels as it can, and plans them in order.

A kernel takes element-wise steps around at most one product, stencil or reduction, or around
several reductions of rows that fit a workgroup. Where a step cannot join, what comes before it is
stored.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..compiler.codegen.formula import PRODUCERS, Kind
from ..core.geometry import Shape
from ..plans import elementwise
from ..plans.accessors import Accessor, Expression
from ..plans.copying import aligned, clone, copy
from ..plans.elementwise import LEAST_TILED, plan_elementwise
from ..plans.planner import COUNTING, Operand, Planner
from . import views
from .flattening import flatten
from .nodes import SCALARS, Node, in_order, leaf
from .primitives import (
    Alias,
    Assembly,
    Input,
    Producer,
    Reduction,
    Routine,
    Shifted,
    Surroundings,
)

#: The most steps of one kernel, whose compile time grows faster than that; and the most numbers.
_MOST_STEPS, _MOST_SCALARS = 768, 256
#: More results in one kernel would save few launches, and make many different kernels.
_MOST_RESULTS = 8
#: A step on an emulated float counts as several. A workgroup reduces only short rows of them, since
#: the code of each addition is written out.
_EMULATED_STEPS, _LONGEST_EMULATED_ROW = 8, 2048
#: A product works out its operands' steps again for each tile, so it takes only a few.
_MOST_LOADER_STEPS = 4
#: Results narrower than a word are stored with atomics. Where there are many, and each reduces few
#: elements, it is quicker to store them wide and narrow them in a second launch.
_MANY_RESULTS, _FEW_ELEMENTS = 1 << 14, 128
#: An expensive step is stored where a large kernel would work out each of its elements this often.
_MOST_REPEATS = 4
#: Shared steps are worked out again by each kernel that needs them, until that has this weight.
_MOST_REDONE = 8


def evaluate(plan: Planner, roots: Sequence[Node]) -> list[Operand]:
    """New, contiguous memory with the values of some nodes, but for those that work in place."""
    return Scheduler(plan, roots, None).results([root for root in roots if not root.is_in_place])


def evaluate_and_write(
    plan: Planner, roots: Sequence[Node], value: Node, output: Operand
) -> list[Operand]:
    """`evaluate`, and after that `evaluate_into`, which share what they have in common."""
    if isinstance(value.primitive, Routine) and value.primitive.writes_anywhere:
        scheduler = Scheduler(plan, [*roots, *value.operands], None)
        results = scheduler.results(roots)
        value.primitive.plan(plan, output, *scheduler.operands(value))
        return results
    scheduler = Scheduler(plan, [*roots, value], None)
    results = scheduler.results(roots)
    scheduler.write(value, output)
    return results


def evaluate_into(plan: Planner, root: Node, output: Operand, name: str | None = None) -> None:
    """Write a node to memory of its dtype, to whose shape it broadcasts. The memory may be among
    its inputs."""
    Scheduler(plan, [root], name).compute([root], [output])


def as_expression(
    plan: Planner, roots: Sequence[Node], shape: Shape, output: Operand, spare: int
) -> Expression:
    """Some element-wise nodes, for a kernel that writes `output` and has `spare` more buffers."""
    return Scheduler(plan, roots, None).expression(roots, shape, output, spare)


class _Needs(NamedTuple):
    """What a kernel that ends in some node takes. Steps, numbers and arrays are sets, so that what
    two operands share counts once. They are bit masks, since there is a union for every node."""

    steps: int = 0
    scalars: int = 0
    #: The arrays that are read before its products and reductions, and after them.
    before: int = 0
    after: int = 0
    producers: frozenset[Node] = frozenset()
    #: Only an element-wise kernel can take these.
    shifts: frozenset[Node] = frozenset()
    is_expensive: bool = False

    def __or__(self, other: "_Needs") -> "_Needs":
        return _Needs(*[mine | theirs for mine, theirs in zip(self, other, strict=True)])  # type: ignore[operator]

    @property
    def buffers(self) -> int:
        return self.before.bit_count() + self.after.bit_count()


class Scheduler:
    def __init__(self, plan: Planner, roots: Sequence[Node], name: str | None) -> None:
        self._plan, self._roots, self._name = plan, roots, name
        self._stored: dict[Node, Operand] = {}
        order = in_order(roots)
        self._positions = {node: position for position, node in enumerate(order)}
        #: By each node's original: the nodes that have its elements, and the originals of those
        #: that use any of them. None stands for the caller.
        self._twins = defaultdict[Node, list[Node]](list)
        self._users = defaultdict[Node, set[Node | None]](set)
        #: How many kernels have worked out each original.
        self._done = Counter[Node]()
        for root in roots:
            self._users[_original(root)].add(None)
        for node in order:
            self._twins[_original(node)].append(node)
            for each in node.operands:
                self._users[_original(each)].add(_original(node))
        for node in order:
            match node.primitive:
                case Input(operand) if operand.allocation is not COUNTING:
                    self._stored[node] = operand
                case Alias(seen):
                    block = self._store(node.operands[0]).allocation
                    self._stored[node] = Operand(block, seen.offset, seen.layout)
                case Routine() as routine:
                    self._run(routine, node)
                case Producer(kind=Kind.PRODUCT):
                    for each in itertools.filterfalse(self._is_loadable, node.operands):
                        self._store(each)
                case Producer(kind=Kind.STENCIL):
                    self.operands(node)
                case Shifted():
                    self._store(node.operands[1])

    def operands(self, node: Node) -> list[Operand]:
        return [self._store(each) for each in node.operands]

    def _run(self, routine: Routine, node: Node) -> None:
        if routine.is_in_place:
            result, *others = self.operands(node)
            routine.plan(self._plan, result, *others)
        elif (result := self._plan.new(node.shape, node.dtype)).size:
            parts = node.operands
            is_assembly = isinstance(routine, Assembly)
            if is_assembly and (places := routine.places(self._plan, result, *parts)):  # type: ignore[attr-defined]
                self._assemble(parts, places)
            else:
                routine.plan(self._plan, result, *self.operands(node))
        self._stored[node] = result

    def _assemble(self, parts: Sequence[Node], places: Sequence[Operand]) -> None:
        """Parts of one shape share a kernel, where it can bind their buffer once for each. A part
        stays in its place for its other users, if they can all read it there."""
        for part in parts:
            if not all(map(_reads_anywhere, self._users[_original(part)])):
                self._store(part)
        joint = {x: place for x, place in zip(parts, places, strict=True) if x not in self._stored}
        shapes = [x.shape for x in joint] + [place.shape for place in joint.values()]
        can_share = self._plan.target.shares_buffers and parts[0].dtype.itemsize >= 4
        if can_share and all(shape == shapes[0] for shape in shapes):
            self.compute([*joint], [*joint.values()])
        for part, place in zip(parts, places, strict=True):
            if self._stored.get(part) is not place:
                self.compute([part], [place])

    def results(self, roots: Sequence[Node]) -> list[Operand]:
        self._store_together(roots)
        results: list[Operand] = []
        for found in map(self._stored.__getitem__, roots):
            block = found.allocation
            is_own = block.position is None and all(block is not x.allocation for x in results)
            is_whole = found.contiguous and not found.offset and found.nbytes == block.size
            results.append(found if is_own and is_whole else clone(self._plan, found))
        return [result.as_shape(result.shape) for result in results]

    def write(self, value: Node, output: Operand) -> None:
        """Inputs that may overlap the output have to be copied, unless the value is smaller."""
        body = in_order([value], self._stored)
        inputs = [self._stored[x] for x in body if x in self._stored]
        beside = {x.identity: x.size for x in inputs if x.allocation.buffer is output.allocation}
        shifted = [x for x in body if isinstance(x.primitive, Shifted) and x not in self._stored]
        is_read_elsewhere = any(self._stored[x.operands[1]].identity in beside for x in shifted)
        beside.pop(output.identity, None)
        if is_read_elsewhere or sum(beside.values()) > output.size:
            self._store(value)
        self.compute([value], [output])

    def expression(
        self, roots: Sequence[Node], shape: Shape, output: Operand, spare: int
    ) -> Expression:
        for root in roots:
            needs = self._cut(roots)
            if root.operands and (needs.producers or not self._fits(needs, spare)):
                self._store(root)
        return flatten(roots, shape, self._stored, self._apart(output))

    def _store(self, node: Node) -> Operand:
        if node not in self._stored:
            self.compute([node], [self._plan.new(node.shape, node.dtype)])
        return self._stored[node]

    def _store_together(self, wanted: Sequence[Node]) -> None:
        groups: dict[Shape, dict[Node, None]] = {}
        for node in sorted(wanted, key=self._positions.__getitem__):
            groups.setdefault(node.shape, {})[node] = None
        for group in groups.values():
            nodes = [node for node in group if node not in self._stored]
            self.compute(nodes, [self._plan.new(node.shape, node.dtype) for node in nodes])

    def _is_loadable(self, node: Node) -> bool:
        """Whether it is a few cheap steps on one array of its shape."""
        for _ in range(_MOST_LOADER_STEPS):
            arrays = [each for each in node.operands if each.kind not in SCALARS]
            is_cheap = node.kind in (Kind.CAST, Kind.APPLY) and not node.is_expensive
            if node in self._stored or not is_cheap or [x.shape for x in arrays] != [node.shape]:
                break
            node = arrays[0]
        return node in self._stored

    def compute(self, roots: Sequence[Node], outputs: Sequence[Operand]) -> None:
        """Plan some nodes of one shape."""
        if roots and outputs[0].size:
            needs = self._cut(roots)
            waiting = [n for n, root in enumerate(roots) if root not in self._stored]
            if len(waiting) < len(roots) > 1:  # `results` takes the others from where they are.
                self.compute([roots[n] for n in waiting], [outputs[n] for n in waiting])
                return
            is_joint = _joins(roots[0], needs.producers) and not self._sole_producer(roots, needs)
            is_joint &= len(roots) <= _MOST_RESULTS
            if needs.producers:  # A kernel for rows only stores what it computes.
                is_joint &= all(root.operands for root in roots) and not needs.shifts
            if len(roots) > 1 and not (is_joint and self._fits(needs, len(roots))):
                middle = len(roots) // 2
                self.compute(roots[:middle], outputs[:middle])
                self.compute(roots[middle:], outputs[middle:])
            elif shared := self._shared_too_often(roots):
                self._store_together(shared)
                self.compute(roots, outputs)
                return
            else:
                self._launch(roots, outputs, needs)
        for root, output in zip(roots, outputs, strict=True):
            self._stored.setdefault(root, output)
            for twin in self._twins.get(_original(root), ()):
                if twin not in self._stored and output.size == twin.size:
                    self._stored[twin] = views.unit_reshaped(output, twin.shape)

    # Where kernels end

    def _cut(self, roots: Sequence[Node]) -> _Needs:
        """Store what it takes for each node to be one kernel. Returns all that they need."""
        while True:
            count = len(self._stored)
            needs: dict[Node, _Needs] = {}
            arrays: dict[object, int] = {}

            def as_array(node: Node, arrays: dict[object, int] = arrays) -> _Needs:
                key = self._stored[node].identity if node in self._stored else node
                return _Needs(after=1 << arrays.setdefault(key, len(arrays)))

            for position, node in enumerate(in_order(roots, self._stored)):
                if node in self._stored:
                    needs[node] = as_array(node)
                    continue
                is_emulated = self._plan.target.dialect.emulates_floats(node.dtype)
                steps = (1 << (_EMULATED_STEPS if is_emulated else 1)) - 1
                own = _Needs(
                    steps << position * _EMULATED_STEPS, (node.kind in SCALARS) << position
                )
                if node.kind is Kind.GATHER:
                    shifts = frozenset([node] * isinstance(node.primitive, Shifted))
                    own |= as_array(node)._replace(shifts=shifts)
                elif node.is_expensive:
                    own = own._replace(is_expensive=True)
                if (joined := self._joined(node, own, needs, as_array)) is None:
                    break
                needs[node] = joined
            if len(self._stored) == count:
                whole = _Needs()
                for root in roots:
                    whole |= needs[root]
                return whole

    def _joined(
        self, node: Node, own: _Needs, needs: dict[Node, _Needs], as_array: Callable[[Node], _Needs]
    ) -> _Needs | None:
        """A node's needs, once as many of its operands as it takes have been stored. None if an
        earlier step was stored instead, so that `needs` is out of date."""
        for operand in node.operands:
            if operand not in self._stored and _is_repeated(operand, needs[operand], node):
                self._store(operand)
        while True:
            whole = own
            for operand in node.operands:
                whole |= as_array(operand) if operand in self._stored else needs[operand]
            earlier = whole.producers
            if node.kind in PRODUCERS:
                before = whole.before | whole.after
                whole = whole._replace(before=before, after=0, producers=earlier | {node})
            if whole.producers and whole.shifts:
                for each in sorted(whole.shifts, key=self._positions.__getitem__):
                    self._store(each)
                return None
            waiting = [x for x in node.operands if x not in self._stored and x.operands]
            if not _joins(node, whole.producers):
                waiting = [operand for operand in waiting if needs[operand].producers]
            elif self._fits(whole, len(node.operands) if node.kind is Kind.REDUCE else 1):
                return whole
            if not waiting:
                return whole
            last = max(waiting, key=lambda x: (needs[x].buffers, needs[x].steps.bit_count()))
            self._store(shared := self._shared_step(last, needs))
            if shared is not last:
                return None

    def _shared_step(self, node: Node, needs: dict[Node, _Needs]) -> Node:
        """A step between a producer and a node that others use too, such as a residual sum, or else
        the node. That has to be stored anyway, and can be the producer's epilogue."""
        step = node
        while step.kind in (Kind.APPLY, Kind.CAST):
            after = {x for x in step.operands if x not in self._stored and needs[x].producers}
            if len(after) != 1 or not self._sole_producer([step], needs[step]):
                break
            if len(self._users[_original(earlier := after.pop())]) > 1:
                return earlier
            step = earlier
        return node

    def _steps(self, roots: Sequence[Node]) -> dict[Node, Node]:
        """Those of one kernel, by their originals."""
        body = in_order(roots, self._stored)
        return {_original(x): x for x in body if x.operands and x not in self._stored}

    def _shared_too_often(self, roots: Sequence[Node]) -> list[Node]:
        """The steps of a kernel that later ones need, if it repeats much of earlier ones. In a loop
        that sums each state, each kernel would else start from the first state."""
        steps = self._steps(roots)
        if sum([self._done[x] * x.weight for x in steps]) < _MOST_REDONE:
            return []
        twins = {twin for step in steps for twin in self._twins[step]}
        needed = {*map(_original, in_order(self._roots, {*self._stored, *twins}))}
        needed -= {*map(_original, roots)}
        return [x for original, x in steps.items() if original in needed]

    def _fits(self, needs: _Needs, outputs: int) -> bool:
        return (
            needs.buffers + outputs <= self._plan.target.most_buffers
            and needs.steps.bit_count() <= _MOST_STEPS
            and needs.scalars.bit_count() <= _MOST_SCALARS
        )

    def _sole_producer(self, roots: Sequence[Node], needs: _Needs) -> Node | None:
        """The product or reduction that the nodes are an epilogue of, if there is one."""
        first, *others = needs.producers or [None]
        return first if first and not others and first.size == roots[0].size else None

    # The kernels

    def _launch(self, roots: Sequence[Node], outputs: Sequence[Operand], needs: _Needs) -> None:
        plan, root, output = self._plan, roots[0], outputs[0]
        steps = self._steps(roots)

        if len(roots) == 1 and root in self._stored:
            copy(plan, output, self._stored[root].broadcast(output.shape, "copy"))
        elif not output.layout.is_aligned:
            copy(plan, output, self._store(root).broadcast(output.shape, "copy"))
        elif producer := self._sole_producer(roots, needs):
            self._launch_producer(producer, root, output)
        elif needs.producers:
            first = min(needs.producers, key=self._positions.__getitem__)
            self._launch_rows(roots, outputs, first.reduction)
        else:
            expression = flatten(roots, output.shape, self._stored, self._apart(output, True))
            windows = [Accessor.on(each) for each in outputs]
            name = self._name or expression.formula.title
            plan_elementwise(plan, name, expression, windows, output.shape)
        self._done.update(steps.keys())

    def _apart(self, output: Operand, may_be_it: bool = False) -> Callable[[Operand], Operand]:
        """Gives an input as one that a kernel can read while it writes `output`."""

        def prepare(operand: Operand) -> Operand:
            is_beside = operand.allocation.buffer is output.allocation.buffer
            if may_be_it and operand.identity == output.identity:
                return operand
            return clone(self._plan, operand) if is_beside else aligned(self._plan, operand)

        return prepare

    def _launch_producer(self, producer: Node, root: Node, output: Operand) -> None:
        primitive = producer.primitive
        assert isinstance(primitive, Producer)
        body = in_order([root], {*self._stored, producer} if root is not producer else [root])
        inside = {_original(x) for x in body if x is not producer and x not in self._stored}
        tainted = {producer}
        for node in body:
            if node not in self._stored and not tainted.isdisjoint(node.operands):
                tainted.add(node)
        is_used_elsewhere = any(self._users[_original(x)] - inside for x in tainted - {root})
        is_slow = (
            isinstance(primitive, Reduction)
            and output.dtype.itemsize < 4
            and output.size > max(_MANY_RESULTS, math.prod(primitive.shape) // _FEW_ELEMENTS)
        )
        if root is not producer and (is_used_elsewhere or is_slow):
            self._store(producer)
            self.compute([root], [output])
            return

        prepare, stored = self._apart(output), self._stored
        last = len(producer.operands) - 1 if producer.kind is Kind.REDUCE else 0

        def prepare_last(operand: Operand) -> Operand:
            """A reduction's epilogue reads each element just before it writes that element."""
            is_output = isinstance(primitive, Reduction) and operand.identity == output.identity
            is_given = output.allocation.position is not None
            if is_output and self._plan.target.shares_buffers and is_given:
                return Operand(output.allocation.twin(), operand.offset, operand.layout)
            return prepare(operand)

        epilogue = flatten([root], root.shape, stored, prepare_last, {producer: last})

        def over(kept: Shape) -> tuple[Expression, Accessor]:
            windows = [
                _spread(w, root.shape, kept) for w in (Accessor.on(output), *epilogue.inputs)
            ]
            return epilogue._replace(inputs=windows[1:]), windows[0]

        around = Surroundings(
            lambda nodes, shape: flatten(nodes, shape, stored, prepare),
            lambda node: prepare(stored[node]),
            over,
        )
        primitive.plan(self._plan, around, *producer.operands)

    def _launch_rows(
        self, roots: Sequence[Node], outputs: Sequence[Operand], one: Reduction
    ) -> None:
        shape, kept = one.shape, one.kept
        windows, apart = [Accessor.on(x) for x in outputs], self._apart(outputs[0])
        if roots[0].shape != shape:
            windows = [_spread(window, roots[0].shape, kept) for window in windows]
            roots = [self._with_kept_axes(root, kept) for root in roots]

        def prepare(operand: Operand) -> Operand:
            """One that lies across the rows is faster copied through tiles first."""
            low, high = operand.region.bounds(operand.shape)
            stride = abs(operand.strides[-1]) if operand.shape[-1:] > (1,) else 0
            is_across = stride > 8 * operand.dtype.itemsize and operand.size >= LEAST_TILED
            is_wide = high - low > self._plan.target.reach and not operand.contiguous
            return clone(self._plan, operand) if is_across or is_wide else apart(operand)

        expression = flatten(roots, shape, self._stored, prepare)
        title = one.name if one.name.endswith(("softmax", "_norm")) else expression.formula.title
        one.plan_rows(self._plan, self._name or title, expression, windows)

    def _with_kept_axes(self, root: Node, kept: Shape) -> Node:
        """A node with an element for each row, in a shape that broadcasts against the rows."""

        def change(operand: Operand) -> Operand:
            return views.unit_reshaped(operand.broadcast(root.shape, "rows"), kept)

        ends = {
            *self._stored,
            *(x for x in in_order([root], self._stored) if x.kind is Kind.REDUCE),
        }
        body = [x for x in in_order([root], ends) if x not in self._stored and x.operands]
        arrays = {node: leaf(node.target, operand) for node, operand in self._stored.items()}
        rebuilt = views.rebuilt(body, kept, change, arrays)
        assert rebuilt is not None
        return rebuilt[root]


def _original(node: Node) -> Node:
    return node.original or node


def _reads_anywhere(user: Node | None) -> bool:
    """Views and most routines were made for operands that get contiguous memory of their own."""
    if user is None or isinstance(user.primitive, Assembly):
        return True
    return user.kind in (Kind.APPLY, Kind.CAST, Kind.REDUCE)


def _is_repeated(operand: Node, needs: _Needs, user: Node) -> bool:
    """Whether a node's broadcast operand is quicker stored. A single element is not worth that."""
    if not needs.is_expensive or needs.producers or user.kind is Kind.REDUCE:
        return False
    return user.size >= elementwise.LARGE_JOB and 1 < operand.size <= user.size // _MOST_REPEATS


def _spread(window: Accessor, shape: Shape, wanted: Shape) -> Accessor:
    return window._replace(strides=views.unit_strides(shape, window.strides, wanted))


def _joins(node: Node, producers: frozenset[Node]) -> bool:
    """Whether one kernel can end in a node that follows some products and reductions."""
    if len(producers) <= 1 and all(each.size == node.size for each in producers):
        return True
    if any(each.kind is not Kind.REDUCE for each in producers):
        return False
    spaces = {(each.reduction.shape, each.reduction.kept) for each in producers}
    one = next(iter(producers))
    shape, kept = one.reduction.shape, one.reduction.kept
    states = sum([operand.dtype.itemsize for each in producers for operand in each.operands])
    is_emulated = any(one.target.dialect.emulates_floats(each.dtype) for each in producers)
    if (
        len(spaces) > 1
        or not all(each.reduction.fits_rows(one.target, states) for each in producers)
        or (is_emulated and math.prod(shape) > one.size * _LONGEST_EMULATED_ROW)
    ):
        return False
    if node not in producers and node.size == one.size:
        return True
    # Beside whole rows, a result must have kept its axes, or it would broadcast along others.
    results = [(1,) * (len(shape) - len(each.shape)) + each.shape for each in producers - {node}]
    return (node in producers or node.shape == shape) and all(each == kept for each in results)
