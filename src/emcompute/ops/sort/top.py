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
from ...graph.primitives import Routine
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
    """Integer keys, of which the smallest belongs to the best element."""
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
    extremes = Axes("topk", keys.shape, (len(x.shape),), False).reduce(reducers.MINIMUM, keys)
    chosen = sorting.sort(-1, False, _best(count, False, extremes))

    shape, sizes = (*outer, count * block + length % block), (count, block, blocks)
    candidates = nodes.routine(TakeCandidates(*sizes), x, chosen, shape=shape, dtype=x.dtype)
    best = _best(count, is_largest, candidates)
    return nodes.routine(LocateCandidates(*sizes), best, chosen, shape=best.shape, dtype=INT)


class _Candidates(Routine):
    """The candidates are the elements of the `count` chosen blocks, and then those left over after
    the row's whole `blocks`. The last operand has the chosen blocks' numbers."""

    count: int
    block: int
    blocks: int

    def position(self, chosen: Operand, axis: int, candidate: Node) -> Node:
        """Where in its row a candidate lies."""
        rank = candidate // self.block
        row = cast(apply(op.MINIMUM, rank, self.count - 1), UINT)
        own = gathered(chosen, axis, len(candidate.shape), row)
        block = nodes.where(rank < self.count, own, self.blocks)
        return block * self.block + candidate % self.block


class TakeCandidates(_Candidates):
    """Gathers the candidates of each row."""

    def plan(self, plan: Planner, result: Operand, source: Operand, chosen: Operand) -> None:
        axis = len(source.shape) - 1
        every = nodes.counter(plan.target, (*result.shape, 1), (*[0] * axis, 1, 0))
        row = cast(self.position(chosen.index((..., None)), axis, every), UINT)
        gather(plan, "topk", result, source, axis, row)


class LocateCandidates(_Candidates):
    """Turns positions among the candidates into positions in the row."""

    def plan(self, plan: Planner, result: Operand, best: Operand, chosen: Operand) -> None:
        found = self.position(chosen, len(best.shape) - 1, leaf(plan.target, best))
        evaluate_into(plan, found, result, "topk")
