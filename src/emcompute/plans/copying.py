"""Plans copies and fills, for any dtype and layout.

Kernels do both. The queue's own copies and clears end a compute pass, which costs several launches,
and NVIDIA's driver copies at a tenth of the speed unless sizes and offsets are multiples of 16.
"""

from collections.abc import Sequence

import numpy as np

from ..compiler.codegen.formula import Formula, Kind, Step
from ..core.layout import DType
from .accessors import Accessor, Expression, Space
from .elementwise import plan_elementwise
from .plan import Number
from .planner import Operand, Planner


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def _unit(most: int, *sizes: int) -> int:
    """The largest power of two up to `most` that divides them all."""
    while any(size % most for size in sizes):
        most //= 2
    return most


def copy(plan: Planner, target: Operand, source: Operand) -> None:
    """Copy between operands of one shape and item size. They may overlap."""
    if not target.size or target.identity == source.identity:
        return
    if target.allocation.buffer is source.allocation.buffer:
        source = clone(plan, source)
    copy_accessors(plan, Space(target.shape, [Accessor.on(target), Accessor.on(source)]))


def copy_accessors(plan: Planner, space: Space) -> None:
    """Copy from the second accessor to the first, in the largest unit that all addresses allow."""
    (*lengths, last), pair = space.collapsed()
    itemsize, most = pair[0].itemsize, 8
    if all(x.strides[-1] == itemsize for x in pair):  # A whole row is one item.
        itemsize, last, most = itemsize * last, 1, 4
        pair = [x._replace(strides=(*x.strides[:-1], 0)) for x in pair]
    unit = _unit(most, itemsize, *(n for x in pair for n in (x.offset, *x.strides)))
    target, source = (x._replace(strides=(*x.strides, unit), dtype=unsigned(unit)) for x in pair)
    shape = (*lengths, last, itemsize // unit)
    plan_elementwise(plan, "copy", Expression.of_inputs([source]), [target], shape)


def clone(plan: Planner, source: Operand) -> Operand:
    """A contiguous copy."""
    target = plan.new(source.shape, source.dtype)
    copy(plan, target, source)
    return target


def dense(plan: Planner, source: Operand) -> Operand:
    """`source` if it is contiguous and aligned, or else a copy that is."""
    return source if source.contiguous and source.layout.is_aligned else clone(plan, source)


def in_units(operands: Sequence[Operand], joinable: int = 0) -> list[Operand]:
    """View operands of one item size as unsigned integers, with a new last axis for the units of
    an item. Up to `joinable` last axes, which they have in common, join the item if contiguous."""
    itemsize, shape = operands[0].dtype.itemsize, operands[0].shape
    joined = 0
    while joined < joinable and all(x.strides[-1 - joined] == itemsize for x in operands):
        itemsize, joined = itemsize * shape[-1 - joined], joined + 1
    kept = [
        (x, x.shape[: len(x.shape) - joined], x.strides[: len(x.shape) - joined]) for x in operands
    ]
    unit = _unit(4 if joined else 8, itemsize, *(n for x, _, s in kept for n in (x.offset, *s)))
    lengths = (*[1] * joined, itemsize // unit)
    return [
        x.derive(own + lengths, strides + (unit,) * len(lengths), 0, unsigned(unit))
        for x, own, strides in kept
    ]


def fill(plan: Planner, target: Operand, bits: Number | bytes) -> None:
    """Set each element to the bits of an unsigned integer. Missing bytes are zeros, and unless all
    the bits are zero, an element must be a single unit."""
    (units,) = in_units([target])
    kind = Kind.CONSTANT if isinstance(bits, bytes) else Kind.NUMBER
    expression = Expression(Formula((Step(kind, units.dtype),), (0,)), [], {0: bits})
    plan_elementwise(plan, "fill", expression, [Accessor.on(units)], units.shape)


def fill_with_item(plan: Planner, target: Operand, item: bytes) -> None:
    """Set each element to an item of any size, with one launch for each of its units."""
    (units,) = in_units([target])
    size = units.dtype.itemsize
    for index in range(units.shape[-1]):
        fill(plan, units.narrow(-1, index, index + 1), item[index * size : (index + 1) * size])


def aligned(plan: Planner, source: Operand) -> Operand:
    """`source`, or a copy if its elements do not start at multiples of their size."""
    return source if source.layout.is_aligned else clone(plan, source)
