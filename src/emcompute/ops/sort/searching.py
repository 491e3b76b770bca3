"""Binary search in a sorted array."""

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
from ...plans.access import Arguments
from ...plans.copying import dense, fill
from ...plans.planner import Operand, Planner, Signature
from ...plans.splitter import intervals


class SearchSorted(Routine):
    """Finds where each of its second operand's elements belongs in its sorted first operand."""

    is_right: bool

    def plan(self, plan: Planner, result: Operand, source: Operand, values: Operand) -> None:
        if not source.size:
            fill(plan, result, b"")
            return
        out, among, wanted = (dense(plan, x).as_shape((x.size,)) for x in (result, source, values))
        plan_search(plan, Order.of(source.dtype), self.is_right, out, among, wanted, adds=False)


def searchsorted(is_right: bool, among: Node, wanted: Node, result: DType = INT) -> Node:
    if len(among.shape) != 1:
        raise ArgumentError(
            f"searchsorted: the sorted array has shape {among.shape}; give one axis"
        )
    if among.size >= 1 << 31:
        raise LimitError(f"searchsorted: {among.size:,} elements are more than an int32 can count")
    check_real("searchsorted", among.dtype, wanted.dtype)
    dtype = accumulator(promote(among.dtype, wanted.dtype))
    operands = cast(among, dtype), cast(wanted, dtype)
    return nodes.routine(SearchSorted(is_right), *operands, shape=wanted.shape, dtype=result)


def plan_search(
    plan: Planner,
    order: Order,
    is_right: bool,
    result: Operand,
    among: Operand,
    wanted: Operand,
    adds: bool,
) -> None:
    """For each wanted element, count those of `among` that come before it, and with `is_right` its
    equals too. All are dense vectors. The count is stored in `result`, or with `adds` added."""
    width, words = plan.target.workgroup_width(), result.dtype.itemsize // 4
    most = plan.target.reach // (4 * max(order.words, words))
    for first, end in intervals(among.size, most):
        signature = _Search("searchsorted", width, order, is_right, adds or first > 0, words)
        steps = (end - first).bit_length()
        arguments = Arguments(among=among.narrow(0, first, end), length=end - first, steps=steps)
        for start, stop in intervals(wanted.size, most):
            count = stop - start
            arguments.add(wanted=wanted.narrow(0, start, stop), count=count)
            arguments.add(result=result.narrow(0, start, stop))
            plan.launch(signature, ceildiv(count, width), arguments, count, 64 * steps)


class _Search(Signature):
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
                element = among[k.word("among_start") + k.smaller(tried, length) - 1]
                other = self.order.key(k, split(element))
                is_before = ~precedes(own, other) if self.is_right else precedes(other, own)
                passed.value = k.select(is_before & (tried <= length), tried, passed.value)
            at = k.word("result_start") + number
            count = k.widened(passed.value, self.position_words)
            result[at] = result[at] + count if self.adds else count
