"""Stable sorts along an axis.

Rows that fit in workgroup memory take one launch of a bitonic network. Longer ones take a radix
sort, from the lowest digit up. Elements move as they are, and their keys are made where needed.
"""

import functools
import math
from typing import NamedTuple

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.ordering import Order
from ...core.geometry import ceildiv, checked_axis, power_of_two
from ...core.layout import DType
from ...core.promotion import INT, UINT, check_numeric
from ...errors import LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, cast, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate, evaluate_into
from ...plans.accessors import whole_extent
from ...plans.copying import dense, unsigned
from ...plans.planner import Operand, Planner
from ...plans.splitter import tiles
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
_LEAST_WIDTH = 64
LONG_ROW = 1 << 22
#: A network's work for each element grows with the row. Beyond this length, and with enough rows
#: to pay for the launches, digits are quicker.
_LONGEST_NETWORK, MANY_ELEMENTS = 2048, 1 << 20


def sort(axis: int, is_descending: bool, x: Node) -> Node:
    return _along("sort", axis, Order.of(x.dtype, is_descending), None, x)


def argsort(axis: int, is_descending: bool, x: Node, dtype: DType = INT) -> Node:
    return _along("argsort", axis, Order.of(x.dtype, is_descending), dtype, x)


def argsort_below(limit: int, x: Node) -> Node:
    """Of a vector of uint32 that are all below a limit, which saves passes."""
    return _along("argsort", 0, Order("u", max(limit - 1, 1).bit_length()), INT, x)


def most_slots(target: Target, words: int) -> int:
    """The longest row that one workgroup can sort."""
    return HELD * target.workgroup_width(4 * HELD * (1 + words))


class Sort(Routine):
    """Along the last axis."""

    name: str
    order: Order
    gives_positions: bool

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        shape = (source.size // source.shape[-1], source.shape[-1])
        _Sorter(plan, self.name, self.order, self.gives_positions).run(
            result.as_shape(shape), dense(plan, source).as_shape(shape)
        )


def _along(name: str, axis: int, order: Order, dtype: DType | None, x: Node) -> Node:
    """The positions in a dtype, or without one the elements."""
    gives_positions = dtype is not None
    check_numeric(name, x.dtype)
    axis = checked_axis(axis, len(x.shape), name)
    if x.shape[axis] > 1 << 31:
        raise LimitError(f"{name}: {x.shape[axis]:,} elements are more than an int32 can number")
    if x.dtype.kind == "c":
        positions = _by_parts(name, axis, order.is_descending, x)
        return (
            take_along_axis(axis, False, x, positions) if dtype is None else cast(positions, dtype)
        )
    rows, bits = views.moved(x, axis, -1), unsigned(x.dtype.itemsize)
    if bits.itemsize < 4:
        rows = cast(views.reinterpreted(rows, bits), UINT)

    found = nodes.routine(
        Sort(name, order, gives_positions),
        rows,
        shape=rows.shape,
        dtype=rows.dtype if dtype is None else dtype,
    )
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
    """Of the rows of dense matrices."""

    plan: Planner
    name: str
    order: Order
    gives_positions: bool

    def run(self, result: Operand, source: Operand) -> None:
        target, (rows, length) = self.plan.target, source.shape
        most = target.reach // max(source.dtype.itemsize, result.dtype.itemsize)
        for (first,), (count,) in tiles((rows,), (max(most // length, 1),)):
            part = [each.narrow(0, first, first + count) for each in (result, source)]
            if length > most:
                self._in_pieces(part[0].index(0), part[1].index(0), most)
            elif length <= most_slots(target, self.order.words) and (
                length <= _LONGEST_NETWORK or count * length < MANY_ELEMENTS
            ):
                self._bitonic(*part)
            else:
                self._radix(*part)

    def _position_words(self, result: Operand | None) -> int:
        return result.dtype.itemsize // 4 if result is not None and self.gives_positions else 0

    def _bitonic(self, result: Operand, source: Operand) -> None:
        rows, length = source.shape
        slots, widest = power_of_two(length), most_slots(self.plan.target, self.order.words) // HELD
        width = min(max(slots // HELD, _LEAST_WIDTH), widest)
        bits = slots.bit_length() - 1
        self.plan.launch(
            Bitonic(self.name, width, self.order, self._position_words(result)),
            ceildiv(rows * slots, width * HELD),
            {"source": whole_extent(source), "result": whole_extent(result)},
            {"length": length, "rows": rows, "row_bits": bits},
            rows * slots,
            4 * bits * bits + 8,
        )

    def _radix(self, result: Operand, source: Operand) -> None:
        plan, target, (rows, length) = self.plan, self.plan.target, source.shape
        tilings = TILINGS[1:] if length < LONG_ROW else TILINGS
        narrow = [each for each in tilings if each.width <= target.most_threads]
        tiling = next((each for each in narrow if each.shared_bytes <= target.shared_bytes), None)
        if tiling is None:
            raise LimitError(
                f"{self.name}: the device's workgroups are too small to sort {length:,} elements"
            )
        shape = (rows, ceildiv(length, tiling.size), tiling.width)
        count, keys, positions = math.prod(shape[:2]), source, None
        launch = functools.partial(plan.launch, workgroups=count, elements=source.size)
        for shift in range(0, self.order.bits, tiling.digit_bits):
            uniforms = {"length": length, "tiles": shape[1], "count": count, "shift": shift}
            buffers = {"keys": whole_extent(keys)}
            if shape[1] > 1:
                counts, sums = plan.new(shape, UINT), plan.new(shape, UINT)
                launch(
                    CountDigits(self.name, tiling.width, self.order, tiling),
                    buffers={**buffers, "counts": whole_extent(counts)},
                    uniforms=uniforms,
                    operations=16,
                )
                scan_into(plan, self.name, reducers.SUM, [leaf(target, counts)], 1, sums)
                buffers["sums"] = whole_extent(sums)

            is_last = shift + tiling.digit_bits >= self.order.bits
            if positions is not None:
                buffers["positions"] = whole_extent(positions)
            if self.gives_positions:
                positions = result if is_last else plan.new(source.shape, INT)
                buffers["moved_positions"] = whole_extent(positions)
            if not (is_last and self.gives_positions):
                keys = result if is_last else plan.new(source.shape, source.dtype)
                buffers["moved_keys"] = whole_extent(keys)
            has_sums, *uses = (name in buffers for name in ("sums", "moved_keys", "positions"))
            words = self._position_words(positions)
            launch(
                MoveDigits(
                    self.name, tiling.width, self.order, tiling, has_sums, uses[0], uses[1], words
                ),
                buffers=buffers,
                uniforms=uniforms,
                operations=128,
            )

    def _in_pieces(self, result: Operand, source: Operand, most: int) -> None:
        """A row that no binding holds. An element's place is its rank in its own piece, and the
        count of those in each other piece that come before it."""
        plan, target = self.plan, self.plan.target

        def piece(start: int, count: int, gives_positions: bool) -> Operand:
            own = plan.new((count,), (result if gives_positions else source).dtype)
            part = source.narrow(0, start, start + count).index(None)
            self._replace(gives_positions=gives_positions).run(own.index(None), part)
            return own

        spans = [(start, count) for (start,), (count,) in tiles(source.shape, (most,))]
        pieces = [piece(*span, False) for span in spans]
        for index, (own, (start, count)) in enumerate(zip(pieces, spans, strict=True)):
            (places,) = evaluate(plan, [nodes.counter(target, (count,), (1,), UINT)])
            for other, among in enumerate(pieces):
                if other != index:
                    plan_search(plan, self.order, other < index, places, among, own, adds=True)
            if self.gives_positions:
                own = piece(start, count, True)
                evaluate_into(plan, leaf(target, own) + start, own)
            store_rows(plan, self.name, result, 0, leaf(target, places), own)
