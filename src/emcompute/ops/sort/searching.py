"""Binary search in a sorted array."""

from dataclasses import dataclass

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.ordering import Order, precedes, split
from ...compiler.ir import u32
from ...core.geometry import ceildiv
from ...core.layout import DType
from ...core.promotion import INT, accumulator, check_real, promote
from ...errors import ArgumentError, LimitError
from ...graph import nodes
from ...graph.nodes import Node, cast
from ...graph.primitives import Routine
from ...plans.accessors import whole_extent
from ...plans.copying import dense, fill
from ...plans.planner import Operand, Planner, Signature
from ...plans.splitter import tiles


class SearchSorted(Routine):
    is_right: bool

    def plan(self, plan: Planner, result: Operand, source: Operand, values: Operand) -> None:
        if not source.size:
            fill(plan, result, b"")
            return
        flat = [dense(plan, each).as_shape((each.size,)) for each in (result, source, values)]
        plan_search(
            plan, Order.of(source.dtype), self.is_right, flat[0], flat[1], flat[2], adds=False
        )


def searchsorted(is_right: bool, among: Node, wanted: Node, result: DType = INT) -> Node:
    if len(among.shape) != 1:
        raise ArgumentError(
            f"searchsorted: the sorted array has shape {among.shape}; give one axis"
        )
    if among.size >= 1 << 31:
        raise LimitError(f"searchsorted: {among.size:,} elements are more than an int32 can count")
    check_real("searchsorted", among.dtype, wanted.dtype)
    dtype = accumulator(promote(among.dtype, wanted.dtype))

    return nodes.routine(
        SearchSorted(is_right),
        cast(among, dtype),
        cast(wanted, dtype),
        shape=wanted.shape,
        dtype=result,
    )


def plan_search(
    plan: Planner,
    order: Order,
    is_right: bool,
    result: Operand,
    among: Operand,
    wanted: Operand,
    adds: bool,
) -> None:
    """For each wanted element, count those among some sorted ones that come before it, and with
    `is_right` its equals too. All are dense vectors. The count is stored or added."""
    width, words = plan.target.workgroup_width(), result.dtype.itemsize // 4
    most = (plan.target.reach // (4 * max(order.words, words)),)
    for (first,), (length,) in tiles(among.shape, most):
        signature = _Search("searchsorted", width, order, is_right, adds or first > 0, words)
        for (start,), (count,) in tiles(wanted.shape, most):
            buffers = {
                "among": whole_extent(among.narrow(0, first, first + length)),
                "wanted": whole_extent(wanted.narrow(0, start, start + count)),
                "result": whole_extent(result.narrow(0, start, start + count)),
            }
            uniforms = {"length": length, "count": count, "steps": length.bit_length()}
            plan.launch(
                signature, ceildiv(count, width), buffers, uniforms, count, 64 * length.bit_length()
            )


@dataclass(frozen=True)
class _Search(Signature):
    name: str
    width: int
    order: Order
    is_right: bool
    adds: bool
    position_words: int

    def build(self, k: KernelBuilder) -> None:
        among, wanted = (k.bind(name, self.order.words) for name in ("among", "wanted"))
        result = k.bind("result", self.position_words, writable=True)
        number = k.workgroup() * self.width + k.local_id[0]
        length, steps = k.word("length"), k.word("steps")
        with k.when(number < k.word("count")):
            own = self.order.key(k, split(wanted[k.word("wanted_start") + number]))
            passed = k.register(u32)
            with k.loop(0, steps) as step:
                tried = passed.value | (k.const(1, u32) << (steps - 1 - step))
                other = self.order.key(
                    k, split(among[k.word("among_start") + k.smaller(tried, length) - 1])
                )
                is_before = ~precedes(own, other) if self.is_right else precedes(other, own)
                passed.value = k.select(is_before & (tried <= length), tried, passed.value)
            at = k.word("result_start") + number
            count = k.widened(passed.value, self.position_words)
            result[at] = result[at] + count if self.adds else count
