"""Roots of unity, and Fourier transforms of a few values in registers."""

import cmath
import math
from collections.abc import Sequence

from ...ir import Value, f32, i32, u32
from ..bits import negated_if, routine
from ..builder import KernelBuilder
from .complex_functions import scaled
from .precision import series


@routine
def _root(k: KernelBuilder, step: Value, power: Value, period: Value) -> Value:
    rough = k.cast(power, f32) * (4.0 / k.cast(period, f32))
    quarters = k.cast(rough + 0.5, u32)
    x = k.cast(k.bitcast(power * 4 - quarters * period, i32), step.type) * step

    def taylor(first: int) -> Value:
        def coefficient(n: int) -> float:
            degree = 2 * n + first
            return (-1.0) ** n * (math.pi / 2) ** degree / math.factorial(degree)

        return series(k, x * x, 0.251, coefficient)

    cosine, sine, is_odd = taylor(0), x * taylor(1), (quarters & 1) == 1
    real = negated_if(k, ((quarters + 1) & 2) == 2, k.select(is_odd, sine, cosine))
    return k.complex(real, negated_if(k, (quarters & 2) == 0, k.select(is_odd, cosine, sine)))


def root(k: KernelBuilder, power: Value, period: Value, step: Value) -> Value:
    """`exp(-2 pi i power / period)`, where `power` and `period` are u32 and `step` is `1 / period`.

    The angle is reduced in integers, so the error is an ulp or so whatever the length. That takes
    less time than a kernel waits for memory, and needs no table.
    """
    return _root(k, step, power, period)


def twiddled(
    k: KernelBuilder, values: Sequence[Value], power: Value, period: Value, step: Value
) -> list[Value]:
    """Multiply value n by `root(n * power)`. Most of the roots are products of two earlier ones."""
    roots: dict[int, Value] = {}
    for n in range(1, len(values)):
        top = 1 << (n.bit_length() - 1)
        roots[n] = root(k, power * n, period, step) if n == top else roots[top] * roots[n - top]
    return [values[0], *[values[n] * factor for n, factor in roots.items()]]


def _quarter_turn(k: KernelBuilder, z: Value) -> Value:
    """`-i z`."""
    x, y = k.parts(z)
    return k.complex(y, -x)


def _times_root(k: KernelBuilder, z: Value, power: int, period: int) -> Value:
    """Multiply by `exp(-2 pi i power / period)`, which is known when the kernel is generated."""
    quarters, rest = divmod(4 * power, period)
    for _ in range(quarters):
        z = _quarter_turn(k, z)
    if 2 * rest == period:
        return scaled(k, z + _quarter_turn(k, z), math.sqrt(0.5))
    return z * k.const(cmath.rect(1, -math.pi / 2 * rest / period), z.type) if rest else z


def transformed(k: KernelBuilder, values: Sequence[Value]) -> list[Value]:
    """The forward transform. It adds negated values, since fast math makes `-` need a guard."""
    if (count := len(values)) == 1:
        return list(values)
    factor = next((n for n in (4, *range(2, count)) if n < count and not count % n), None)
    if factor is None:
        return _of_prime(k, values)
    columns = [transformed(k, values[first::factor]) for first in range(factor)]
    rows = [
        transformed(k, [_times_root(k, z, at * n, count) for n, z in enumerate(row)])
        for at, row in enumerate(zip(*columns, strict=True))
    ]
    return [z for column in zip(*rows, strict=True) for z in column]


def _of_prime(k: KernelBuilder, values: Sequence[Value]) -> list[Value]:
    """The transform of a prime length. Values n and -n share their cosine and their sine."""
    first, count = values[0], len(values)
    if count == 2:
        return [first + values[1], first + -values[1]]
    places = range(1, count // 2 + 1)
    sums = [values[n] + values[-n] for n in places]
    differences = [values[n] + -values[-n] for n in places]
    rising, falling = [], []
    for at in places:
        angles = [2 * math.pi * (at * n % count) / count for n in places]
        even = sum([scaled(k, z, math.cos(a)) for z, a in zip(sums, angles, strict=True)], first)
        terms = [scaled(k, z, math.sin(a)) for z, a in zip(differences, angles, strict=True)]
        odd = _quarter_turn(k, sum(terms[1:], terms[0]))
        rising.append(even + odd)
        falling.append(even + -odd)
    return [sum(sums, first), *rising, *reversed(falling)]


def combined(k: KernelBuilder, z: Value, mirror: Value, factor: Value) -> tuple[Value, Value]:
    """Values n and -n of a real row's transform, from values n and -n (`z` and `mirror`) of its
    transform as a complex row of half the length. `factor` is the root of unity for n."""
    z, mirror = (k.each_part(k.opaque, scaled(k, each, 0.5)) for each in (z, mirror))
    other = k.conjugate(mirror)
    even, odd = z + other, _quarter_turn(k, z + -other) * factor
    return even + odd, k.conjugate(even + -odd)
