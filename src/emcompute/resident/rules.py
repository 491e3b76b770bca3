"""What a call gives for some layouts, and whether it can wait. Finding that checks the call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.codegen.formula import Kind
from ..core.geometry import Shape
from ..core.layout import Layout, dense_layout
from ..core.promotion import check_cast
from ..core.sizes import check_fits
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Call, Function, called, expanded
from ..graph.nodes import SCALARS, Given, Node, in_order
from ..graph.primitives import Routine
from ..plans.plan import Plan
from ..plans.planner import Operand
from ..plans.target import Target
from .view import refuse_broadcast

#: In a key, it comes before the layout of the array that the call writes.
OUT = "out"

#: A product with a result of this size ends the fusion before it, which bounds the temporaries.
_HEAVY_BYTES = 1 << 20
_MOST_SCALAR_OPERANDS = 4
_NONE: Mapping[Any, Any] = {}
_ELEMENTWISE = (Kind.APPLY, Kind.CAST, *SCALARS)


class Outcome(NamedTuple):
    """An element-wise call is planned with its axes in the order of its operands' memory, and its
    result is a transposed view of what that gives."""

    #: The layouts of its arrays, and then that of `out`, as they are planned.
    planned: tuple[Layout, ...]
    #: Of its new results, as the program sees them.
    results: tuple[Layout, ...]
    #: Roughly how much code it adds to a kernel, or 0 if it has to run at once.
    weight: int
    is_heavy: bool
    #: Whether it is element-wise work on single elements.
    is_scalar: bool
    #: The positions of the arrays that it writes.
    changed: tuple[int, ...]


class Rule:
    """One for each key, which is a call and then each argument's layout or kind of number."""

    __slots__ = (
        "derivations",
        "family",
        "is_heavy",
        "key",
        "layout",
        "opcode",
        "outcome",
        "plan",
        "scalar",
        "weight",
        "writes",
    )

    def __init__(self, key: tuple[Any, ...], family: tuple[Any, ...], outcome: Outcome) -> None:
        self.key, self.outcome = key, outcome
        #: The key without its lengths and strides.
        self.family = family
        self.writes = has_out(key)
        self.weight, self.is_heavy, self.scalar = outcome[2:5]
        #: For `scalar_runs` to fill in.
        self.opcode: Any = None
        #: That of a call which writes no array, when it runs alone on different arrays.
        self.plan: Plan | None = None
        #: For a gradient's tape to fill in.
        self.derivations: Mapping[Any, Any] = _NONE
        #: That of its first result.
        self.layout: Any = outcome.results[0] if outcome.results else None


def has_out(key: Sequence[Any]) -> bool:
    """Whether a key ends with the array that its call writes."""
    return len(key) > 2 and key[-2] is OUT


def with_layouts(key: Sequence[Any], layouts: Iterable[Layout]) -> list[Any]:
    """A key with other layouts in place of its own."""
    others = iter(layouts)
    return [next(others) if type(each) is Layout else each for each in key]


def arguments_of(
    key: Sequence[Any], arrays: Sequence[Any], numbers: Sequence[Any], first: int = 0
) -> list[Node | Given]:
    """What a call's function is given. Its numbers' positions count from `first`."""
    remaining, given = iter(arrays), enumerate(numbers, first)
    kinds = key[1:-2] if has_out(key) else key[1:]
    return [next(remaining) if type(k) is Layout else _given(k, *next(given)) for k in kinds]


def _given(kind: Any, position: int, number: Any) -> Given:
    """Kernels are given Python's numbers, but a graph has to know a NumPy scalar's type."""
    own = kind[0] if isinstance(kind, tuple) else kind
    is_numpys = isinstance(own, type) and issubclass(own, np.generic)
    return Given(position, own(number) if is_numpys else number)


def outcome_of(target: Target, key: Sequence[Any], numbers: Sequence[Any]) -> Outcome:
    """Raises whatever is wrong with the call."""
    call: Call = key[0]
    layouts = tuple([each for each in key if type(each) is Layout])
    out = layouts[-1] if has_out(key) else None
    leaves = [nodes.leaf(target, Operand.given(*each)) for each in enumerate(layouts)]
    roots = [expanded(each) for each in called(target, call, arguments_of(key, leaves, numbers))]
    new = [root for root in roots if not root.is_in_place]
    if out is not None:
        check_out(call[0], new.pop() if new else roots[0], out)
    changed = tuple([leaves.index(root.operands[0]) for root in roots if root.is_in_place])
    changed = changed if out is None else (len(leaves) - 1,)
    results = tuple([dense_layout(root.shape, root.dtype) for root in new])
    for result in results:
        check_fits(result.nbytes, target.largest_buffer)

    body = [node for node in in_order(roots) if node not in leaves]
    can_wait = len(roots) == 1 and all(map(_can_wait, body)) and 0 not in (out or roots[0]).shape
    can_wait &= bool(layouts)  # An array that is made from nothing gets its memory at once.
    # A call that names axes takes views of its arrays, so it is never planned with them turned.
    is_elementwise = can_wait and all(node.kind in _ELEMENTWISE for node in body)
    if is_elementwise and (out or call[0].keeps_order):
        shape = (out or roots[0]).shape
        if order := _memory_order(shape, [out] if out else layouts):
            layouts = tuple([_turned(layout, order) for layout in layouts])
            back = sorted(range(len(order)), key=order.__getitem__)
            stored = dense_layout(tuple([shape[axis] for axis in order]), roots[0].dtype)
            results = () if out else (_turned(stored, back),)
    has_tiles = any(node.kind in (Kind.PRODUCT, Kind.STENCIL) for node in body)
    return Outcome(
        layouts,
        results,
        max(sum([node.weight for node in body]), 1) if can_wait else 0,
        has_tiles and roots[0].size * roots[0].dtype.itemsize >= _HEAVY_BYTES,
        is_elementwise
        and len(leaves) <= _MOST_SCALAR_OPERANDS
        and all(map(_is_one_element, (*layouts, *results)))
        and not any(target.dialect.emulates_floats(node.dtype) for node in body),
        changed,
    )


def check_out(function: Function, result: Node, out: Layout) -> None:
    """A result must cast to `out` as in NumPy. An element-wise one may broadcast to it."""
    name, shape = function.name, result.shape
    refuse_broadcast(f"{name}: out", out)
    if result.dtype != out.dtype:
        check_cast(result.dtype, out.dtype, name, "same_kind")
    if function.is_elementwise:
        shape = nodes.broadcast_shape(name, (out.shape, shape))
    if shape != out.shape:
        raise ArgumentError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")


def _can_wait(node: Node) -> bool:
    """What can fault has to run, whether or not its result is used."""
    if isinstance(node.primitive, Routine):
        return node.primitive.can_wait
    return node.kind is not Kind.CHECK


def _is_one_element(layout: Layout) -> bool:
    return not layout.shape and layout.is_aligned and layout.dtype.kind in "biufc"


def _memory_order(shape: Shape, layouts: Sequence[Layout]) -> list[int] | None:
    """The axes of a shape from the slowest in memory to the fastest, if some layouts that broadcast
    to it agree on an order that is not C's."""
    orders = []
    for layout in layouts:
        steps = zip(layout.shape, layout.strides, strict=True)
        first = len(shape) - len(layout.shape)
        sizes = {axis: abs(step) for axis, (n, step) in enumerate(steps, first) if n > 1 and step}
        orders.append(sorted(sizes, key=lambda axis: -sizes[axis]))
    fullest: list[int] = max(orders, key=len, default=[])
    if fullest == sorted(fullest):
        return None
    moved = iter(fullest)
    order = [next(moved) if axis in fullest else axis for axis in range(len(shape))]
    return order if all(own == [a for a in order if a in own] for own in orders) else None


def _turned(layout: Layout, order: Sequence[int]) -> Layout:
    if not layout.shape:
        return layout
    missing = (None,) * (len(order) - len(layout.shape))
    return Operand.given(0, layout).index((*missing, ...)).permute(order).layout
