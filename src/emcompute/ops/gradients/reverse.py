"""Differentiates an abstract graph, and puts real operands into the result.

An abstract graph is built on placeholders, which are dense, so its views have known transposes
whatever the layouts of the real operands are. Its composite functions are single nodes.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...compiler.codegen.formula import Kind
from ...core.geometry import Shape
from ...core.layout import DType, dense_layout, part_dtype
from ...core.promotion import computed
from ...graph import views
from ...graph.derivatives import RULES, Composite, Cotangents
from ...graph.nodes import SCALARS, Node, in_order, leaf
from ...graph.primitives import Alias, Apply, Cast, Copy, Input, Uniform
from ...plans.plan import Number
from ...plans.planner import Block, Operand
from ...plans.target import Target
from . import slopes
from .shapes import Window, fitted, unviewed


class NoRule(Exception):
    """A cotangent has reached a step that has no derivative."""


def placeholder(target: Target, shape: Shape, dtype: DType) -> Node:
    operand = Operand(Block(0), 0, dense_layout(shape, dtype))
    return leaf(target._replace(is_abstract=True), operand)


def block_of(node: Node) -> Block | None:
    """What tells a placeholder, and each view of it, from the others."""
    return node.primitive.operand.allocation if isinstance(node.primitive, Input) else None


def operand_cotangents(node: Node, g: Node, y: Node) -> Cotangents:
    """One step back. `y` stands for the node's value."""
    match node.primitive:
        case Cast() | Copy():
            return [g]
        case Apply(operation) if operation.name in slopes.OF_ONE:
            return [slopes.OF_ONE[operation.name](g, y, *node.operands)]
        case Apply(operation) if operation.name in slopes.OF_SEVERAL:
            return slopes.OF_SEVERAL[operation.name](g, y, *node.operands)
        case Composite(function) as whole if function in RULES:
            return RULES[function](g, y, *whole.on(node.operands))
        case routine if type(routine) in RULES:
            return RULES[type(routine)](g, y, routine, *node.operands)
    raise NoRule


def _active(order: Sequence[Node], wanted: Sequence[Node]) -> set[Node]:
    """The floats that vary with the wanted placeholders. Integers only jump, unless they are the
    bits of a float. A float that is made from bits has no rule, so its gradient is never lost."""
    blocks, reached, active = {*map(block_of, wanted)}, set[Node](), set[Node]()
    for node in order:
        is_wanted = block_of(node) in blocks
        if is_wanted or not reached.isdisjoint(node.operands):
            reached.add(node)
            is_key = (
                isinstance(node.primitive, Apply) and node.primitive.operation.name == "sort_key"
            )
            is_of_bits = is_key or node.kind is Kind.VIEW
            follows = is_wanted or is_of_bits or not active.isdisjoint(node.operands)
            if computed(node.dtype).kind in "fc" and follows:
                active.add(node)
    return active


def pulled_back(
    results: Sequence[Node], cotangents: Sequence[Node], wanted: Sequence[Node]
) -> list[Node | None]:
    """The cotangent of each wanted placeholder, or None if it is zero."""
    order = in_order(results)
    active = _active(order, wanted)
    #: By the node or the placeholder's block: the cotangents of it and of views of it.
    parts: dict[Any, list[tuple[Window, Node]]] = defaultdict(list)

    def add(node: Node, g: Node) -> None:
        seen = node.memory or Operand(None, 0, dense_layout(node.shape, node.dtype))
        owner = node.operands[0] if node.kind is Kind.VIEW else node
        if part_dtype(owner.dtype) != part_dtype(node.dtype):
            raise NoRule
        if node.size:
            parts[block_of(node) or owner].append(
                (Window.of(seen), fitted(g, node.shape, node.dtype))
            )

    def total(node: Node) -> Node | None:
        own = parts.pop(block_of(node) or node, None)
        if not own:
            return None
        return unviewed(node.shape, node.dtype, [each[0] for each in own], *[g for _, g in own])

    for result, cotangent in zip(results, cotangents, strict=True):
        if result in active:
            add(result, cotangent)
    for node in reversed(order):
        if node in active and node.memory is None and (g := total(node)):
            found = operand_cotangents(node, g, node)
            for operand, each in zip(node.operands, found, strict=False):
                if each is not None and operand in active:
                    add(operand, each)
    return [total(each) for each in wanted]


def replaced(roots: Sequence[Node], others: Mapping[Node, Node]) -> list[Node]:
    """With some nodes in the place of others of the same values."""
    new = dict(others)
    for node in in_order(roots, others):
        if node not in new:
            operands = [new[each] for each in node.operands]
            is_same = all(map(operator.is_, operands, node.operands))
            new[node] = node if is_same else node.with_shape(node.shape, operands)
    return [new[root] for root in roots]


def substituted(
    roots: Sequence[Node],
    given: Mapping[Block | None, Node],
    target: Target,
    positions: Sequence[int] | None = None,
) -> list[Node]:
    """Some abstract nodes with other nodes for their placeholders' blocks, and other positions for
    their numbers. Composite functions are called anew, so they suit the real layouts."""
    new: dict[Node, Node] = {}
    for node in in_order(roots):
        operands, primitive = [new[each] for each in node.operands], node.primitive
        match primitive:
            case Input(seen) if seen.allocation in given:
                new[node] = _seen(given[seen.allocation], seen, False)
            case Alias(seen):
                new[node] = _seen(operands[0], seen, node.operands[0].kind is not Kind.ROUTINE)
            case Composite(function):
                new[node] = function(*primitive.on(operands))
            case Uniform(Number() as number) if positions is not None:
                moved = number._replace(position=positions[number.position])
                new[node] = Node(target, Uniform(moved), node.dtype, node.shape)
            case _:
                new[node] = Node(target, primitive, node.dtype, node.shape, *operands)
    return [new[root] for root in roots]


def _seen(node: Node, seen: Operand, is_stored: bool) -> Node:
    is_whole = seen.contiguous and (seen.shape, seen.dtype) == (node.shape, node.dtype)
    is_itself = is_whole and not (is_stored or node.is_in_place)
    return node if is_itself else views.part_of(node, seen, is_stored)


def through(reference: Callable[..., Node], g: Node, *operands: Node) -> Cotangents:
    """The rule of a function that has the values of `reference(*operands)`."""
    own = [
        x if x.kind in SCALARS else placeholder(x.target, x.shape, x.dtype) for x in (g, *operands)
    ]
    given = {block_of(x): each for x, each in zip(own, (g, *operands), strict=True)}
    given.pop(None, None)
    wanted = [x for x in own[1:] if block_of(x)]
    found = dict(zip(wanted, pulled_back([reference(*own[1:])], own[:1], wanted), strict=True))
    roots = {x: each for x, each in found.items() if each}
    real = dict(zip(roots, substituted([*roots.values()], given, g.target), strict=True))
    return [real.get(x) for x in own[1:]]
