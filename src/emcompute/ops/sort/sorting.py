"""Stable sorts along an axis.

Rows that fit in workgroup memory take one launch of a bitonic network. Longer ones take a radix
sort, from the lowest digit up. Elements move as they are, and their keys are made where needed.
"""

from typing import NamedTuple

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.ordering import Order
from ...core.geometry import ceildiv, checked_axis, power_of_two
from ...core.layout import DType
from ...core.promotion import INT, UINT, check_numeric
from ...errors import LimitError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Node, cast, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate, evaluate_into
from ...plans.access import Arguments
from ...plans.copying import dense, unsigned
from ...plans.planner import Operand, Planner
from ...plans.splitter import intervals
from ...plans.target import Target
from ..index.indexing import take_along_axis
from ..index.scatter import store_rows
from ..scan.scan import scan_into
from .bitonic_kernel import HELD, Bitonic
from .radix_kernel import CountDigits, MoveDigits, Tiling
from .searching import plan_search

#: Each is tried in turn, until one fits the device. The first takes longer to compile and leaves
#: more slots empty, so it is only for long rows.
TILINGS = [
    Tiling(256, 32, 32),
    Tiling(256, 16, 32),
    Tiling(256, 8, 32),
    Tiling(128, 16, 32),
    Tiling(64, 8, 32),
    Tiling(32, 4, 32),
]
_LEAST_WIDTH, _FEW_ITEMS = 64, 8
LONG_ROW = 1 << 22
#: A bitonic network's work for each element grows with the row. A radix sort is quicker for rows
#: longer than `_LONGEST_NETWORK`, if there are `MANY_ELEMENTS` in all to pay for its launches.
_LONGEST_NETWORK, MANY_ELEMENTS = 2048, 1 << 20


@composite
def sort(axis: int, is_descending: bool, x: Node) -> Node:
    return _along("sort", axis, Order.of(x.dtype, is_descending), None, x)


def argsort(axis: int, is_descending: bool, x: Node, dtype: DType = INT) -> Node:
    return _along("argsort", axis, Order.of(x.dtype, is_descending), dtype, x)


def argsort_below(limit: int, x: Node) -> Node:
    """Argsort a vector of uint32 that are all below `limit`. Knowing that saves passes."""
    return _along("argsort", 0, Order("u", max(limit - 1, 1).bit_length()), INT, x)


def most_slots(target: Target, words: int) -> int:
    """The longest row that one workgroup can sort."""
    return HELD * target.workgroup_width(4 * HELD * (1 + words))


class Sort(Routine):
    """Sorts along the last axis, and gives the elements or their positions."""

    name: str
    order: Order
    gives_positions: bool

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        shape = (source.size // source.shape[-1], source.shape[-1])
        sorter = _Sorter(plan, self.name, self.order, self.gives_positions)
        sorter.run(result.as_shape(shape), dense(plan, source).as_shape(shape))


def _along(name: str, axis: int, order: Order, dtype: DType | None, x: Node) -> Node:
    """Sort along an axis. It gives positions of `dtype`, or the elements if that is None."""
    gives_positions = dtype is not None
    check_numeric(name, x.dtype)
    axis = checked_axis(axis, len(x.shape), name)
    if x.shape[axis] > 1 << 31:
        raise LimitError(f"{name}: {x.shape[axis]:,} elements are more than an int32 can number")
    if x.dtype.kind == "c":
        positions = _by_parts(name, axis, order.is_descending, x)
        if dtype is None:
            return take_along_axis(axis, False, x, positions)
        return cast(positions, dtype)
    rows, bits = views.moved(x, axis, -1), unsigned(x.dtype.itemsize)
    if bits.itemsize < 4:
        rows = cast(views.reinterpreted(rows, bits), UINT)
    stored = rows.dtype if dtype is None else dtype
    found = nodes.routine(Sort(name, order, gives_positions), rows, shape=rows.shape, dtype=stored)
    if bits.itemsize < 4 and not gives_positions:
        found = views.reinterpreted(cast(found, bits), x.dtype)
    return views.moved(found, -1, axis)


def _by_parts(name: str, axis: int, is_descending: bool, z: Node) -> Node:
    """NumPy's order of complex elements: by real part and then by imaginary, with NaN last."""
    x, y = nodes.real(z), nodes.imag(z)
    lacks = [cast(nodes.apply(op.ISNAN, part), UINT) for part in (x, y)]
    order = Order.of(x.dtype, is_descending)
    positions = _along(name, axis, order, INT, y)
    for key, own in ((x, order), (lacks[0] * 2 + lacks[1], Order("u", 2))):
        ranks = _along(name, axis, own, INT, take_along_axis(axis, False, key, positions))
        positions = take_along_axis(axis, False, positions, ranks)
    return positions


class _Sorter(NamedTuple):
    """Sorts the rows of dense matrices."""

    plan: Planner
    name: str
    order: Order
    gives_positions: bool

    def run(self, result: Operand, source: Operand) -> None:
        target, (rows, length) = self.plan.target, source.shape
        most = target.reach // max(source.dtype.itemsize, result.dtype.itemsize)
        for start, stop in intervals(rows, max(most // length, 1)):
            part = [each.narrow(0, start, stop) for each in (result, source)]
            prefers_network = length <= _LONGEST_NETWORK or part[1].size < MANY_ELEMENTS
            if length > most:
                self._in_pieces(part[0].index(0), part[1].index(0), most)
            elif prefers_network and length <= most_slots(target, self.order.words):
                self._bitonic(*part)
            else:
                self._radix(*part)

    def _position_words(self, result: Operand) -> int:
        return result.dtype.itemsize // 4 if self.gives_positions else 0

    def _bitonic(self, result: Operand, source: Operand) -> None:
        rows, length = source.shape
        slots, widest = power_of_two(length), most_slots(self.plan.target, self.order.words) // HELD
        width = min(max(slots // HELD, _LEAST_WIDTH), widest)
        bits = slots.bit_length() - 1
        signature = Bitonic(self.name, width, self.order, self._position_words(result))
        arguments = Arguments(source=source, result=result, length=length, rows=rows, row_bits=bits)
        workgroups = ceildiv(rows * slots, width * HELD)
        self.plan.launch(signature, workgroups, arguments, rows * slots, 4 * bits * bits + 8)

    def _radix(self, result: Operand, source: Operand) -> None:
        plan, target, (rows, length) = self.plan, self.plan.target, source.shape
        tilings = TILINGS[1:] if length < LONG_ROW else TILINGS
        if source.size < MANY_ELEMENTS:  # Launching and compiling take longer than the work.
            tilings = [x._replace(has_ballots=False) for x in TILINGS if x.items <= _FEW_ITEMS]
        narrow = [each for each in tilings if each.width <= target.most_threads]
        tiling = next((each for each in narrow if each.shared_bytes <= target.shared_bytes), None)
        if tiling is None:
            raise LimitError(
                f"{self.name}: the device's workgroups are too small to sort {length:,} elements"
            )
        shape = (rows, ceildiv(length, tiling.size), tiling.width)
        count, keys, positions = rows * shape[1], source, None
        fields, has_sums = (self.name, tiling.width, self.order, tiling), shape[1] > 1
        for shift in range(0, self.order.bits, tiling.digit_bits):
            shared = {"length": length, "tiles": shape[1], "count": count, "shift": shift}
            arguments = Arguments(keys=keys, **shared)
            if has_sums:
                counts, sums = plan.new(shape, UINT), plan.new(shape, UINT)
                counting = Arguments(keys=keys, counts=counts, **shared)
                plan.launch(CountDigits(*fields), count, counting, source.size, 16)
                scan_into(plan, self.name, reducers.SUM, [leaf(target, counts)], 1, sums)
                arguments.add(sums=sums)

            is_last, words = shift + tiling.digit_bits >= self.order.bits, 0
            loads_positions = positions is not None
            if positions is not None:
                arguments.add(positions=positions)
            if self.gives_positions:
                positions = result if is_last else plan.new(source.shape, INT)
                arguments.add(moved_positions=positions)
                words = self._position_words(positions)
            if stores_keys := not (is_last and self.gives_positions):
                keys = result if is_last else plan.new(source.shape, source.dtype)
                arguments.add(moved_keys=keys)
            move = MoveDigits(*fields, has_sums, stores_keys, loads_positions, words)
            plan.launch(move, count, arguments, source.size, 128)

    def _in_pieces(self, result: Operand, source: Operand, most: int) -> None:
        """Sort a row that no binding holds. An element's place is its rank in its own piece, plus
        the number of elements in each other piece that come before it."""
        plan, target = self.plan, self.plan.target

        def piece(start: int, stop: int, gives_positions: bool) -> Operand:
            own = plan.new((stop - start,), (result if gives_positions else source).dtype)
            part = source.narrow(0, start, stop).index(None)
            self._replace(gives_positions=gives_positions).run(own.index(None), part)
            return own

        spans = intervals(source.size, most)
        pieces = [piece(*span, False) for span in spans]
        for index, (own, (start, stop)) in enumerate(zip(pieces, spans, strict=True)):
            (places,) = evaluate(plan, [nodes.counter(target, own.shape, (1,), UINT)])
            for other, among in enumerate(pieces):
                if other != index:
                    plan_search(plan, self.order, other < index, places, among, own, adds=True)
            if self.gives_positions:
                own = piece(start, stop, True)
                evaluate_into(plan, leaf(target, own) + start, own)
            store_rows(plan, self.name, result, 0, leaf(target, places), own)
