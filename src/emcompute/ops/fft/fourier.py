"""The Fourier transforms along one axis, as nodes of a graph.

Each is a forward transform of complex rows between a loader and an epilogue. An inverse one
conjugates on both sides, and one of real values takes them in pairs, for half the work.
"""

import functools
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import butterflies
from ...compiler.codegen.operations import Operation
from ...core.layout import DType, part_dtype
from ...core.promotion import check_numeric, check_real, promote
from ...errors import LimitError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Node, apply, cast, conjugate, leaf, raw
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import clone, copy
from ...plans.planner import Operand, Planner
from ..index import joining
from .passes import Transform, positions, roots

#: Lengths and angles are counted in 32 bits, and so are those of Bluestein's longer convolution.
_LONGEST = 1 << 28

_COMBINED = Operation("rfft", None, lambda k, *given: butterflies.combined(k, *given)[0])


class Along(NamedTuple):
    name: str
    axis: int
    #: The length of the whole transform, to which the input is cut or padded with zeros.
    length: int
    is_inverse: bool
    scale: float

    def first(self, z: Node) -> Node:
        return _times_parts(z, 1, -1 if self.is_inverse else 1)

    def last(self, z: Node) -> Node:
        return _times_parts(z, self.scale, -self.scale if self.is_inverse else self.scale)


def _times_parts(z: Node, real: float, imag: float) -> Node:
    """The factors are uniforms, so one kernel serves both directions and every scale."""
    factors = nodes.as_node(z.target, "fft", complex(real, imag), z.dtype)
    return raw(op.MULTIPLY_PARTS, z.dtype, z, factors)


def _rows(along: Along, x: Node, least: int, most: int) -> Node:
    """`x` with the axis last, and padded to `least` elements or cut to `most`."""
    check_numeric(along.name, x.dtype)
    if along.length > _LONGEST:
        raise LimitError(f"{along.name}: a length of {along.length:,} is more than {_LONGEST:,}")
    x = views.moved(x, along.axis, -1)
    if x.shape[-1] < least:
        widths = [*[(0, 0)] * (len(x.shape) - 1), (0, least - x.shape[-1])]
        return joining.zero_padded(widths, x)
    return views.narrowed(x, -1, 0, most) if x.shape[-1] > most else x


class Fourier(Routine):
    """A transform. Its operand has the axis last, and its result has it at `along.axis`."""

    along: Along

    #: `of_rows(self, plan, result, source)`, which gets both with that axis last.
    of_rows: ClassVar[Callable[..., None]]

    def of(self, rows: Node, count: int, dtype: DType) -> Node:
        """The result, which has `count` elements along the axis."""
        batch, axis = rows.shape[:-1], self.along.axis
        shape = (*batch[:axis], count, *batch[axis:])
        return nodes.routine(self, rows, shape=shape, dtype=dtype)

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        order = [*range(len(result.shape))]
        order.append(order.pop(self.along.axis))
        rows = result.permute(order)
        if rows.strides[-1] * rows.shape[-1] <= plan.target.reach:
            self.of_rows(plan, rows, _compact(plan, source))
        else:
            self.of_rows(plan, own := plan.new(rows.shape, rows.dtype), _compact(plan, source))
            copy(plan, rows, own)


def _compact(plan: Planner, rows: Operand) -> Operand:
    """`rows`, or a copy if they are not aligned or one of them does not fit a binding."""
    is_near = abs(rows.strides[-1]) * rows.shape[-1] <= plan.target.reach
    return rows if is_near and rows.layout.is_aligned else clone(plan, rows)


class ComplexFourier(Fourier):
    def of_rows(self, plan: Planner, result: Operand, source: Operand) -> None:
        along, dtype = self.along, result.dtype
        loader = along.first(cast(leaf(plan.target, source), dtype))
        Transform(plan, along.name, along.length, dtype).run(loader, along.last, result)


@composite
def of_complex(along: Along, x: Node) -> Node:
    rows = _rows(along, x, 1, along.length)
    return ComplexFourier(along).of(rows, along.length, promote(x.dtype, complex))


class RealFourier(Fourier):
    """Transforms real rows of an even length as complex rows of half the length."""

    def of_rows(self, plan: Planner, result: Operand, source: Operand) -> None:
        along, half, dtype = self.along, self.along.length // 2, result.dtype
        transform, pairs = Transform(plan, along.name, half, dtype), _pairs(plan, source, dtype)
        if transform.sizes(result) == (half,):
            transform.launch(pairs, along.last, result, half, 1, is_real=True)
            return
        packed = transform.scratch(result, half)
        transform.run(pairs, lambda z: z, packed)
        inner, first = packed.narrow(-1, 1, half), packed.narrow(-1, 0, 1)
        for z, mirror, powers, places in (
            (inner, _backwards(inner), positions(plan.target, half - 1) + 1, slice(1, -1)),
            (first, first, positions(plan.target, 2) * half, slice(None, None, half)),
        ):
            both = leaf(plan.target, z), leaf(plan.target, mirror)
            found = raw(_COMBINED, dtype, *both, roots(powers, along.length, dtype))
            evaluate_into(plan, along.last(found), result.index((..., places)), along.name)


@composite
def of_real(along: Along, x: Node) -> Node:
    """The first half of the transform, from which the rest follows."""
    check_real(along.name, x.dtype)
    half, given = along.length // 2, min(max(x.shape[along.axis], 1), along.length)
    is_odd = along.length % 2
    rows = _rows(along, x, 1 if is_odd else given + given % 2, along.length)
    transform = ComplexFourier(along) if is_odd else RealFourier(along)
    return transform.of(rows, half + 1, promote(x.dtype, complex))


def _pairs(plan: Planner, source: Operand, dtype: DType) -> Node:
    """Real rows of an even length as complex ones."""
    part = part_dtype(dtype)
    is_dense = source.dtype == part and source.strides[-1] == part.itemsize
    if is_dense and (joined := source.reinterpret(dtype)).layout.is_aligned:
        return leaf(plan.target, joined)
    halves = [leaf(plan.target, source.index((..., slice(n, None, 2)))) for n in (0, 1)]
    return nodes.from_parts(*[cast(each, part) for each in halves])


def _backwards(rows: Operand) -> Operand:
    return rows.index((..., slice(None, None, -1)))


class OddHermitianFourier(Fourier):
    """Gives real rows of an odd length, by a complex transform of the whole length."""

    def of_rows(self, plan: Planner, result: Operand, source: Operand) -> None:
        along, half, dtype = self.along, self.along.length // 2, promote(source.dtype, complex)
        whole = along.first(cast(leaf(plan.target, source), dtype))
        # The second half adds the same real parts as the first.
        doubled = nodes.where(positions(plan.target, half + 1) > 0, whole + whole, _real(whole))
        transform = Transform(plan, along.name, along.length, dtype)
        transform.run(doubled, lambda z: nodes.real(z) * along.scale, result)


class EvenHermitianFourier(Fourier):
    """Gives real rows of an even length, as the pairs of a complex transform of half of it."""

    def of_rows(self, plan: Planner, result: Operand, source: Operand) -> None:
        along, half, dtype = self.along, self.along.length // 2, promote(source.dtype, complex)
        place = positions(plan.target, half)
        sides = source.narrow(-1, 0, half), _backwards(source).narrow(-1, 0, half)
        z, mirror = (along.first(cast(leaf(plan.target, each), dtype)) for each in sides)
        z, mirror = (nodes.where(place > 0, each, _real(each)) for each in (z, conjugate(mirror)))
        odd = (z - mirror) * roots(place, along.length, dtype)
        pairs = z + mirror + nodes.from_parts(apply(op.NEGATIVE, nodes.imag(odd)), nodes.real(odd))
        scaled = functools.partial(_times_parts, real=along.scale, imag=along.scale)
        Transform(plan, along.name, half, dtype).run(pairs, scaled, result.reinterpret(dtype))


@composite
def of_hermitian(along: Along, x: Node) -> Node:
    """The real transform of rows that are their own conjugates backwards, from their first half."""
    half = along.length // 2
    rows, dtype = _rows(along, x, half + 1, half + 1), promote(x.dtype, complex)
    kind = OddHermitianFourier if along.length % 2 else EvenHermitianFourier
    found = kind(along._replace(axis=len(x.shape) - 1)).of(rows, along.length, part_dtype(dtype))
    return views.moved(found, -1, along.axis)


def _real(z: Node) -> Node:
    return cast(nodes.real(z), z.dtype)
