"""Plans the forward Fourier transform of complex rows of any length.

A row that fits a workgroup takes one launch, and a longer one a few. A length with a large prime
factor becomes a convolution of a longer, smooth one, by Bluestein's method.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import butterflies
from ...compiler.codegen.operations import Operation
from ...core.geometry import Shape, ceildiv, power_of_two
from ...core.layout import DType, is_wide, part_dtype
from ...core.promotion import UINT
from ...errors import LimitError
from ...graph import nodes
from ...graph.flattening import flatten
from ...graph.nodes import Node, apply, cast, conjugate, leaf, raw
from ...graph.primitives import Produced
from ...graph.schedule import as_expression, evaluate
from ...plans.batched import BatchInput, batches
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..elementwise.copies import materialized
from .kernel import Geometry, Pass, Stockham

Epilogue: TypeAlias = Callable[[Node], Node]

#: A butterfly's work grows with the square of its prime.
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
#: The fewest neighbouring bytes that a workgroup reads: if that saves a pass, and usually.
_LEAST_RUN, _USUAL_RUN = 32, 64
#: The most bytes that a thread holds in its registers.
_THREAD_BYTES = 256

_ROOT = Operation("root", None, butterflies.root)


def roots(powers: Node, period: int, dtype: DType) -> Node:
    """`exp(-2 pi i powers / period)`, for uint32 powers up to the period."""
    numbers = (period, UINT), (1 / period, part_dtype(dtype))
    return raw(_ROOT, dtype, powers, *[nodes.as_node(powers.target, "fft", *n) for n in numbers])


def positions(target: Target, count: int) -> Node:
    return nodes.counter(target, (count,), (1,), UINT)


@functools.cache
def _factors(number: int, most: int, count: int) -> Shape | None:
    """At most `count` factors of at most `most` each, as even as possible, largest first."""
    if number <= most:
        return (number,)
    if number > most**count:
        return None
    options = [
        (factor, *rest)
        for factor in range(2, most + 1)
        if not number % factor and (rest := _factors(number // factor, factor, count - 1))
    ]
    return max(options, key=lambda option: (-len(option), option[::-1]), default=None)


def _fewest_factors(number: int, most: int) -> Shape | None:
    found = (_factors(number, most, count) for count in range(1, number.bit_length() + 1))
    return next(filter(None, found), None)


class Transform(NamedTuple):
    plan: Planner
    name: str
    length: int
    dtype: DType

    def run(self, source: Node, epilogue: Epilogue, result: Operand) -> None:
        """Transform the last axis. A short source is padded with zeros; a short result is cut."""
        sizes = self.sizes(result)
        if sizes is None:
            self._by_convolution(source, epilogue, result)
            return
        for index, size in enumerate(sizes[:-1]):
            between = self.scratch(result, self.length)
            self.launch(source, lambda z: z, between, size, math.prod(sizes[:index]))
            source = leaf(self.plan.target, between)
        self.launch(source, epilogue, result, sizes[-1], math.prod(sizes[:-1]))

    def sizes(self, result: Operand) -> Shape | None:
        """The size of each pass, or None if the length has too large a prime factor."""
        length = rest = self.length
        if self._is_emulated:  # Anything larger takes drivers minutes to compile.
            return None if length & (length - 1) else _fewest_factors(length, 2)
        for prime in _PRIMES:
            rest //= math.gcd(rest, prime**32)
        if rest > 1:
            return None
        columns = min(_columns(result), max(_LEAST_RUN // self.dtype.itemsize, 1))
        if self._fits(length, columns):
            return (length,)
        together = _USUAL_RUN // self.dtype.itemsize
        most = _THREAD_BYTES * self.plan.target.workgroup_width() // _USUAL_RUN
        while True:
            sizes = _fewest_factors(length, max(most, *_PRIMES))
            assert sizes is not None
            if most <= max(_PRIMES) or all(self._fits(size, together) for size in sizes):
                return sizes
            most = sizes[0] - 1

    @property
    def _is_emulated(self) -> bool:
        return self.plan.target.dialect.emulates(self.dtype)

    def _geometry(self, size: int, least: int) -> Geometry:
        """The geometry that leaves threads for at least `least` transforms in a workgroup."""
        target, usual = self.plan.target, 8 if is_wide(self.dtype) else 16
        radices = _fewest_factors(size, max(usual, *[p for p in _PRIMES if not size % p], 1))
        assert radices is not None
        width, butterfly_count = target.workgroup_width(), size // radices[0]
        threads = ceildiv(butterfly_count, ceildiv(butterfly_count, max(width // least, 1)))
        return self._filled(radices, threads)

    def _filled(self, radices: Shape, threads: int) -> Geometry:
        target, part = self.plan.target, part_dtype(self.dtype)
        room = target.shared_bytes // (Geometry(radices, 1, 1).pitch * part.itemsize)
        return Geometry(radices, threads, min(target.workgroup_width() // threads, room))

    def _staged(self, size: int, is_real: bool) -> Geometry:
        """The geometry for rows of one butterfly, which a lone thread would load a few bytes at a
        time. Stages of radix 1 let several threads move them in and out."""
        threads = min(size, _LEAST_RUN // 8, self.plan.target.workgroup_width())
        return self._filled((1, size) if is_real else (1, size, 1), threads)

    def _fits(self, size: int, together: int) -> bool:
        held = size * together * self.dtype.itemsize
        is_short = held <= _THREAD_BYTES * self.plan.target.workgroup_width()
        return is_short and self._geometry(size, together).together >= together

    def scratch(self, like: Operand, length: int) -> Operand:
        """New memory for rows of `length` elements, with its axes in the same order as `like`."""
        *batch, _ = like.shape
        at = sum([abs(stride) > abs(like.strides[-1]) for stride in like.strides[:-1]])
        at = at if _columns(like) > 1 else len(batch)
        if math.prod(batch[at:]) * length * self.dtype.itemsize > self.plan.target.reach:
            at = len(batch)
        memory = self.plan.new((*batch[:at], length, *batch[at:]), self.dtype)
        return memory.permute((*range(at), *range(at + 1, len(batch) + 1), at))

    def launch(
        self,
        source: Node,
        epilogue: Epilogue,
        result: Operand,
        size: int,
        span: int,
        is_real: bool = False,
    ) -> None:
        """One pass, after others whose sizes multiply to `span`."""
        plan, per_row = self.plan, self.length // size
        kind = Pass.REAL if is_real else Pass.LATER if span > 1 else Pass.ONLY
        kind = Pass.FIRST if span == 1 and per_row > 1 else kind
        found = Node(plan.target, Produced(), self.dtype, result.shape)
        last = flatten([epilogue(found)], result.shape, {}, lambda x: x, {found: 0})
        shape = (*result.shape[:-1], source.shape[-1])
        loader = as_expression(plan, [source], shape, result, spare=1 + len(last.inputs))
        step = part_dtype(self.dtype).type(1 / (span * size))
        inputs = {"in": (loader, shape), "last": (last, result.shape)}
        for batch in batches(plan.target, result, 1, inputs):
            loads, stores = (
                batch.shape[-1] > 1 and 0 < abs(strides[-2]) < abs(strides[-1])
                for strides in (batch.strides.get(name, (0, 0)) for name in ("in", "out"))
            )
            are_across = loads or per_row > 1, stores or span > 1
            count = math.prod(batch.shape) * per_row
            run = (_USUAL_RUN if per_row > 1 else _LEAST_RUN) // self.dtype.itemsize
            least = min(run if any(are_across) else 1, power_of_two(count))
            geometry = self._geometry(size, least)
            if geometry.threads == 1 and size > 2 and not all(are_across):
                geometry = self._staged(size, is_real)
            if not geometry.together:
                raise LimitError(f"{self.name}: the device has too little workgroup memory")
            signature = Stockham(
                self.name,
                geometry.threads * geometry.together,
                geometry,
                kind,
                BatchInput.of(loader),
                BatchInput.of(last),
                len(batch.shape),
                loads or stores,
                are_across,
                is_padded=shape[-1] < self.length,
                is_cut=result.shape[-1] < self.length,
            )
            arguments = batch.arguments
            arguments.scalar("step", step.tobytes())
            arguments.add(count=count, span=span, per_row=per_row)
            arguments.add(loaded=shape[-1], stored=result.shape[-1])
            butterfly_work = 8 * size.bit_length() * (16 if is_wide(self.dtype) else 1)
            work = butterfly_work + loader.formula.weight
            plan.launch(signature, ceildiv(count, geometry.together), arguments, count * size, work)

    def _by_convolution(self, source: Node, epilogue: Epilogue, result: Operand) -> None:
        plan, target, least = self.plan, self.plan.target, 2 * self.length - 1
        odd_parts = (1,) if self._is_emulated else (1, 3, 5)
        longer = min(odd * power_of_two(ceildiv(least, odd)) for odd in odd_parts)
        smooth = self._replace(length=longer)

        (chirp,) = evaluate(plan, [self._chirp(positions(target, self.length))])
        place = positions(target, longer)
        distance = apply(op.MINIMUM, place, longer - place)
        mirrored = nodes.where(distance < self.length, conjugate(self._chirp(distance)), 0)
        wrapped = materialized(plan, mirrored * (1 / longer))
        spectrum = plan.new((longer,), self.dtype)
        smooth.run(wrapped, lambda z: z, spectrum)

        def chirped(z: Node) -> Node:
            return z * leaf(target, chirp.narrow(0, 0, z.shape[-1]))

        # The inverse transform is the forward one between two conjugations.
        product = self.scratch(result, longer)
        smooth.run(chirped(source), lambda z: conjugate(z * leaf(target, spectrum)), product)
        smooth.run(leaf(target, product), lambda z: epilogue(chirped(conjugate(z))), result)

    def _chirp(self, place: Node) -> Node:
        """`exp(-pi i place**2 / length)`."""
        period = 2 * self.length
        wide = place if self.length <= 1 << 16 else cast(place, np.dtype(np.uint64))
        return roots(cast(wide * wide % period, UINT), period, self.dtype)


def _columns(rows: Operand) -> int:
    """How many rows are interleaved in memory: the elements between neighbours in one row."""
    return max(abs(rows.strides[-1]) // rows.dtype.itemsize, 1)
