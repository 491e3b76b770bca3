"""The largest or smallest few elements along an axis, without sorting the rest.

A long row is cut into blocks. The best k elements lie in the k blocks with the best extremes, so
only those blocks, and what is left over at the row's end, are looked at again.
"""

import math

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import checked_axis, power_of_two
from ...core.promotion import INT, LONG, UINT, check_real
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, leaf, raw
from ...graph.schedule import evaluate_into
from ...plans.planner import Operand, Planner
from ..index.indexing import gather, gathered, take_along_axis
from ..reduce.reductions import Axes, order_keys
from . import sorting


def topk(count: int, axis: int, is_largest: bool, x: Node) -> tuple[Node, Node]:
    """The values in order, and their positions."""
    check_real("topk", x.dtype)
    axis = checked_axis(axis, len(x.shape), "topk")
    if not 0 <= count <= x.shape[axis]:
        raise ArgumentError(
            f"topk: k is {count}; axis {axis} of shape {x.shape} allows 0 to {x.shape[axis]}"
        )
    rows = views.moved(x, axis, -1)
    positions = _best(count, is_largest, rows)
    values = take_along_axis(-1, False, rows, positions)
    return views.moved(values, -1, axis), cast(views.moved(positions, -1, axis), LONG)


def _keys(is_largest: bool, x: Node) -> Node:
    """Integers, of which the best is the smallest."""
    keys = order_keys(x, op.KEY_NAN_HIGH)
    return raw(op.INVERT, keys.dtype, keys) if is_largest else keys


def _best(count: int, is_largest: bool, x: Node) -> Node:
    *outer, length = x.shape
    block = power_of_two(math.isqrt(length // max(count, 1)))
    is_short = length <= sorting.most_slots(x.target, max(x.dtype.itemsize // 4, 1))
    if is_short or not count or not x.size or 4 * (count + 1) * block > length:
        return views.narrowed(sorting.argsort(-1, False, _keys(is_largest, x)), -1, 0, count)
    x, blocks = views.stored(x), length // block

    def in_blocks(own: Operand) -> Operand:
        step = own.strides[-1]
        return own.derive((*outer, blocks, block), (*own.strides[:-1], step * block, step))

    keys = _keys(is_largest, views.view(x, in_blocks))
    extremes = Axes("topk", keys.shape, (len(x.shape),), False).fold(reducers.MINIMUM, keys)
    chosen = sorting.sort(-1, False, _best(count, False, extremes))

    def position(among: Operand, candidate: Node) -> Node:
        """In the row, of one among the chosen blocks' elements and those left over."""
        rank = candidate // block
        row = cast(apply(op.MINIMUM, rank, count - 1), UINT)
        own = gathered(among, len(outer), len(candidate.shape), row)
        return nodes.where(rank < count, own, blocks) * block + candidate % block

    def take_candidates(plan: Planner, result: Operand, source: Operand, among: Operand) -> None:
        every = nodes.counter(x.target, (*result.shape, 1), (*[0] * len(outer), 1, 0))
        row = cast(position(among.index((..., None)), every), UINT)
        gather(plan, "topk", result, source, len(outer), row)

    def locate(plan: Planner, result: Operand, best: Operand, among: Operand) -> None:
        evaluate_into(plan, position(among, leaf(x.target, best)), result, "topk")

    shape = (*outer, count * block + length % block)
    best = _best(
        count, is_largest, nodes.call(take_candidates, x, chosen, shape=shape, dtype=x.dtype)
    )
    return nodes.call(locate, best, chosen, shape=best.shape, dtype=INT)
