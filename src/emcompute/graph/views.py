"""Slices, transposes and reshapes of the nodes of a graph."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ..compiler.codegen.formula import PRODUCERS, Kind
from ..core.geometry import Shape
from ..core.layout import DType, Strided, dense_layout
from ..plans.planner import Operand
from .nodes import SCALARS, Node, routine
from .primitives import Alias, Copy, Input

#: Makes a view of a view, or gives None if that takes a copy.
Change: TypeAlias = Callable[[Operand], Operand | None]

#: A short expression is worked out again for each view of it, instead of being stored. It may be
#: longer if the view only adds or drops axes of length 1.
_MOST_REPEATED_STEPS, _MOST_RESHAPED_STEPS = 8, 64

_ELEMENTWISE = (Kind.APPLY, Kind.CAST)


def viewed(node: Node, change: Change) -> Node | None:
    """A view of a node. One of a short expression is that expression on views of its inputs, and
    so needs no memory."""
    if node.kind in _ELEMENTWISE or node.kind is Kind.REDUCE:
        own = _dense(node)
        if (seen := change(own)) is None:
            return None
        if is_same := _only_unit_axes_differ(own, seen):
            body = _reduced_body(node) or elementwise_body(node, _MOST_RESHAPED_STEPS)
        else:
            body = elementwise_body(node, _MOST_REPEATED_STEPS)
        if new := rebuilt(body, seen.shape, lambda x: change(x.broadcast(node.shape, "view"))):
            for each in body:
                if is_same and each.size == node.size:
                    new[each].original = each.original or each
            return new[node]
    return stored_view(node, change)


def view(node: Node, change: Callable[[Operand], Operand]) -> Node:
    """`viewed`, for a change that never takes a copy."""
    found = viewed(node, change)
    assert found is not None
    return found


def stored_view(node: Node, change: Change) -> Node | None:
    """A view of the memory that a node has, or will get."""
    own = node.memory
    if (seen := change(own or _dense(node))) is None:
        return None
    dtype = node.dtype if own and seen.dtype == own.dtype else seen.dtype  # A counter's differ.
    if node.kind is Kind.INPUT:
        return Node(node.target, Input(seen), dtype, seen.shape)
    return Node(node.target, Alias(seen), dtype, seen.shape, *(node.operands if own else [node]))


def stored(node: Node) -> Node:
    """A node that is worked out once, however many kernels use it."""
    found = stored_view(node, lambda operand: operand)
    assert found is not None
    return found


def part_of(node: Node, seen: Strided, is_stored: bool) -> Node:
    """The view of a node that `seen` would be of its elements, were they in memory in C order.
    Unless the node is to be stored anyway, that is worked out from views of its operands."""
    change = _change_between(_dense(node), seen)
    if change and (found := (stored_view if is_stored else viewed)(node, change)):
        return found
    if node.memory is not None:  # Its own memory lies in some other way.
        node = routine(Copy(), node, shape=node.shape, dtype=node.dtype)
    alias = Alias(Operand(None, seen.offset, seen.layout))
    return Node(node.target, alias, seen.dtype, seen.shape, node)


def _change_between(own: Operand, seen: Strided) -> Change | None:
    """The reshape, or the slices and transposes, that make one of the other."""
    if seen.dtype != own.dtype or not seen.size or not seen.layout.is_aligned:
        return None
    if seen.contiguous and seen.size == own.size:
        return lambda operand: operand.reshaped(seen.shape)
    axes = [axis for axis, length in enumerate(own.shape) if length > 1]
    first = {axis: seen.offset // own.strides[axis] % own.shape[axis] for axis in axes}
    low, high = dict(first), dict(first)
    moves = []  # For each axis of the view: the axis that it moves along, and by how many elements.
    for length, stride in zip(seen.shape, seen.strides, strict=True):
        if length == 1 or not stride:
            moves.append((0, 0))
            continue
        axis = next(axis for axis in axes if own.strides[axis] <= abs(stride))
        if stride % own.strides[axis]:
            return None
        moves.append((axis, step := stride // own.strides[axis]))
        (high if step > 0 else low)[axis] += step * (length - 1)
    if any(low[axis] < 0 or high[axis] >= own.shape[axis] for axis in axes):
        return None

    def change(operand: Operand) -> Operand:
        strides = tuple([step and step * operand.strides[axis] for axis, step in moves])
        shift = sum([place * operand.strides[axis] for axis, place in first.items()])
        return operand.derive(seen.shape, strides, shift)

    return change


def with_unit_axes(node: Node, shape: Shape) -> Node:
    """The same elements in a shape that differs only in axes of length 1."""
    return node if shape == node.shape else view(node, lambda x: unit_reshaped(x, shape))


def narrowed(node: Node, axis: int, start: int, stop: int) -> Node:
    return view(node, lambda x: x.narrow(axis, start, stop))


def indexed(node: Node, key: Any) -> Node:
    return view(node, lambda x: x.index(key))


def moved(node: Node, source: int, destination: int) -> Node:
    """With one axis in another place."""
    order = list(range(len(node.shape)))
    order.insert(destination % len(order), order.pop(source))
    return node if order == sorted(order) else view(node, lambda x: x.permute(order))


def reinterpreted(node: Node, dtype: DType) -> Node:
    """The same bits as another dtype. One of another size changes the last axis."""
    found = stored_view(node, lambda x: x.reinterpret(dtype))
    assert found is not None
    return found


def unit_strides(shape: Shape, strides: Shape, wanted: Shape) -> Shape:
    steps = iter([stride for length, stride in zip(shape, strides, strict=True) if length != 1])
    return tuple(0 if length == 1 else next(steps) for length in wanted)


def unit_reshaped(operand: Operand, shape: Shape) -> Operand:
    return operand.derive(shape, unit_strides(operand.shape, operand.strides, shape))


def elementwise_body(root: Node, most: int) -> list[Node]:
    """The element-wise steps that end in a node, in order, if there are few and none follows a
    kernel whose epilogue it could be."""
    body: dict[Node, None] = {}

    def visit(node: Node, depth: int) -> bool:
        if node.kind in _ELEMENTWISE and node not in body:
            if depth >= most or not all(visit(each, depth + 1) for each in node.operands):
                return False
            body[node] = None
        return node.kind not in PRODUCERS and len(body) <= most

    return list(body) if visit(root, 0) else []


def inputs_if_short(node: Node) -> int:
    """How many arrays a view of a node reads, or 0 if the node would have to be stored for it."""
    if node.kind not in _ELEMENTWISE:
        return int(node.kind in (Kind.INPUT, Kind.VIEW, Kind.ROUTINE))
    body = elementwise_body(node, _MOST_REPEATED_STEPS)
    operands = {each for step in body for each in step.operands} - set(body)
    return sum([each.kind not in SCALARS for each in operands])


def _reduced_body(root: Node) -> list[Node]:
    """The reductions that have as many elements as a node, and the few steps from them to it."""
    body: dict[Node, None] = {}

    def visit(node: Node, depth: int) -> bool:
        if node not in body and depth < 12 and math.prod(node.shape) == math.prod(root.shape):
            operands = node.operands if node.kind in _ELEMENTWISE else ()
            if any(visit(each, depth + 1) for each in operands) or node.kind is Kind.REDUCE:
                body[node] = None
        return node in body

    return list(body) if visit(root, 0) else []


def rebuilt(
    body: list[Node], shape: Shape, change: Change, stored: Mapping[Node, Node] = {}
) -> dict[Node, Node] | None:
    """Some steps in a new shape, on views of their other operands. `stored` has those of the
    operands that are in memory already."""
    new: dict[Node, Node] = {}
    for node in body:
        if node.kind is Kind.REDUCE:
            new[node] = node.with_shape(shape)
            continue
        for each in [x for x in node.operands if x not in new]:
            if each.kind in SCALARS:
                new[each] = each
            elif (seen := _operand_view(stored.get(each, each), change)) is not None:
                new[each] = seen
            else:
                return None
        new[node] = node.with_shape(shape, [new[each] for each in node.operands])
    return new


def _operand_view(node: Node, change: Change) -> Node | None:
    return viewed(node, change) if node.kind in _ELEMENTWISE else stored_view(node, change)


def _dense(node: Node) -> Operand:
    return Operand(None, 0, dense_layout(node.shape, node.dtype))


def _only_unit_axes_differ(own: Operand, seen: Operand) -> bool:
    lengths = [[n for n in each.shape if n != 1] for each in (own, seen)]
    return lengths[0] == lengths[1] and seen.contiguous and seen.dtype == own.dtype
