"""Draws that take a varying number of random words: rejection sampling and inversion.

Each element has four random words of its own, which key a Philox stream for its attempts. Attempts
are tested in float32, by formulas whose large terms have been cancelled algebraically.
"""

import math
from collections.abc import Callable, Sequence

from ...ir import Builder, Value, bool_, f32, i32, u32
from ..builder import KernelBuilder
from . import exponentials, philox
from .functions import absolute, exponential, log
from .precision import polynomial, series

#: More than half of all attempts succeed, so in practice this limit is never reached.
ATTEMPTS = 48
#: Counts with a mean below `_LEAST_REJECTED` are drawn by inversion, up to `MOST_INVERTED`.
_LEAST_REJECTED, MOST_INVERTED = 10.0, 64


def _above_zero(k: Builder, word: Value) -> Value:
    return (k.cast(word, f32) + 0.5) * 2.0**-32


def _until_accepted(
    k: KernelBuilder, words: Sequence[Value], propose: Callable[[list[Value]], tuple[Value, Value]]
) -> Value:
    """Repeat `propose`, which turns four random words into a candidate and its acceptance."""
    found, is_done, number = k.register(f32), k.register(bool_), k.register(u32)
    with k.while_(lambda: ~is_done.value & (number.value < ATTEMPTS)):
        counter, key = [*words[2:], number.value, k.const(0, u32)], words[:2]
        found.value, is_done.value = propose(philox.block(k, counter, key))
        number.value += 1
    return found.value


def gamma_step(k: KernelBuilder, level: Value, *words: Value) -> Value:
    """`t` such that `level * (1 + t)**3` is a gamma value of the shape `level + 1/3`, which is 1 or
    more. By Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""

    def propose(block: list[Value]) -> tuple[Value, Value]:
        radius = k.unary("sqrt", k.binary("max", log(k, _above_zero(k, block[0])) * -2.0, 0.0))
        angle = k.cast(k.bitcast(block[1], i32), f32) * (math.pi / 2**31)
        t = radius * k.unary("cos", angle) / (k.unary("sqrt", level) * 3.0)
        # What is left of log(1 + t) after its first three terms.
        near = t * t * t * t * series(k, t, 0.25, lambda n: -((-1) ** n) / (n + 4))
        far = log(k, k.binary("max", t + 1.0, 1e-30)) - t * polynomial(k, t, [1, -1 / 2, 1 / 3])
        rest = k.select(absolute(k, t) < 0.25, near, far)
        return t, (t > -1.0) & (log(k, _above_zero(k, block[2])) < rest * level * 3.0)

    return _until_accepted(k, words, propose)


def _log_poisson(k: Builder, mean: Value, excess: Value) -> Value:
    """The log of the Poisson probability of the count `mean + excess`, by Stirling's series."""
    count, t = k.binary("max", mean + excess, 1.0), excess / mean
    near = excess * t * series(k, t, 0.25, lambda n: (-1) ** n / ((n + 1) * (n + 2)))
    deviance = k.select(absolute(k, t) < 0.25, near, count * log(k, count / mean) - excess)
    inverse = 1.0 / count
    rest = inverse * polynomial(k, inverse * inverse, [1 / 12, -1 / 360, 1 / 1260])
    usual = -deviance - rest - (log(k, count) + math.log(math.tau)) * 0.5
    return k.select(mean + excess < 0.5, -mean, usual)


def count_excess(k: KernelBuilder, mean: Value, fraction: Value, p: Value, *words: Value) -> Value:
    """A binomial count minus the integer part of its mean, for a `p` of at most 1/2. A `p` of 0
    gives a Poisson count. `fraction` is the mean's fractional part, which float32 may lose."""
    found = k.register(f32)
    with k.when(mean < _LEAST_REJECTED):
        count = _inverted(k, mean, p, _above_zero(k, words[0]))
        found.value = count - k.unary("round", mean - fraction)
    with k.otherwise():
        found.value = _rejected(k, mean, fraction, p, words)
    return found.value


def _inverted(k: KernelBuilder, mean: Value, p: Value, uniform: Value) -> Value:
    """Draw by inversion: count up while `uniform` is below the probability of a larger count.
    Working with the upper tail keeps the precision of a tiny mean."""
    per_trial = k.select(p > 1e-10, exponentials.log1p(k, -p) / k.binary("max", p, 1e-10), -1.0)
    first_tail = -exponentials.expm1(k, mean * per_trial)
    chance, tail = k.register(f32, exponential(k, mean * per_trial)), k.register(f32, first_tail)
    count = k.register(f32)

    def following() -> Value:
        return chance.value * (mean - count.value * p) / ((count.value + 1.0) * (1.0 - p))

    # Rounding may leave the tail positive after the terms have vanished, hence the second test.
    with k.while_(lambda: (uniform < tail.value) & (following() > first_tail * 2.0**-24)):
        chance.value = following()
        tail.value -= chance.value
        count.value += 1.0
    return count.value


def _rejected(
    k: KernelBuilder, mean: Value, fraction: Value, p: Value, words: Sequence[Value]
) -> Value:
    """BTRS, from Hörmann, "The generation of binomial random variates" (1993). A binomial
    probability is proportional to the Poisson probabilities of its successes and its failures."""
    failures = k.select(p * 1e30 > mean, mean * (1.0 - p) / k.binary("max", p, 1e-30), 1e30)
    spread = k.unary("sqrt", mean * (1.0 - p))
    b = spread * 2.53 + 1.15
    a = b * 0.0248 + p * 0.01 - 0.0873

    def log_chance(offset: Value) -> Value:
        excess = offset - fraction
        return _log_poisson(k, mean, excess) + _log_poisson(k, failures, -excess)

    at_mode = log_chance(k.unary("floor", fraction + p))

    def propose(block: list[Value]) -> tuple[Value, Value]:
        u = k.cast(k.bitcast(block[0], i32), f32) * 2.0**-32
        edge = k.binary("max", 0.5 - absolute(k, u), 2.0**-25)
        offset = k.unary("floor", (a * 2.0 / edge + b) * u + fraction + 0.5)
        exists = (mean + (offset - fraction) > -0.5) & (failures - (offset - fraction) > -0.5)
        height = _above_zero(k, block[1]) * (5.1 / b + 2.83) * spread / (a / (edge * edge) + b)
        return offset, exists & (log(k, height) <= log_chance(offset) - at_mode)

    return _until_accepted(k, words, propose)
