"""How the partial results of a reduction are combined. Each is a list of values, called a state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ...core.layout import DType
from ..ir import Builder, Value
from . import operations
from .bits import bits_of, is_finite, is_inf, special
from .codecs import Codec
from .maths.functions import maximum
from .maths.precision import clamped, denormalised, normalised

T = TypeVar("T")

State: TypeAlias = Sequence[Value]
Combine: TypeAlias = Callable[[Builder, State, State], State]


@dataclass(frozen=True, eq=False)
class Reducer:
    #: Gives the state of no elements, from the lowest and highest value of the state's first dtype.
    identity: Callable[[float, float], Sequence[float]]
    combine: Combine
    #: A quicker `combine`, valid when the first state's elements all come before the second's.
    combine_in_order: Combine | None = None
    #: Computes the result from the final state. Without it, the result is the state's last value.
    finish: operations.Operation | None = None

    def result(self, k: Builder, state: State) -> Value:
        return state[-1] if self.finish is None else self.finish.code(k, *state)

    def empty(self, codecs: Sequence[Codec]) -> list[Value]:
        values = self.identity(*ends_of(codecs[0].dtype))
        return [codec.constant(value) for codec, value in zip(codecs, values, strict=True)]


def ends_of(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "fc":
        return -math.inf, math.inf
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def pairwise(combine: Callable[[T, T], T], items: Sequence[T]) -> T:
    """Reduce as a balanced tree, which keeps rounding errors small and dependency chains short."""
    middle = len(items) // 2
    if not middle:
        return items[0]
    return combine(pairwise(combine, items[:middle]), pairwise(combine, items[middle:]))


def _single(code: operations.Code) -> Combine:
    return lambda k, a, b: [code(k, *pair) for pair in zip(a, b, strict=True)]


def either(k: Builder, condition: Value, a: State, b: State) -> State:
    return [k.select(condition, yes, no) for yes, no in zip(a, b, strict=True)]


def _first_largest(k: Builder, a: State, b: State) -> State:
    return either(k, (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1])), b, a)


def _merge_exponentials(k: Builder, a: State, b: State) -> State:
    (m, s), (n, t) = a, b
    is_level = bits_of(k, m) == bits_of(k, n)  # The difference of two infinities would be NaN.
    factor = k.select(is_level, 1.0, k.unary("exp2", k.unary("abs", m - n) * -math.log2(math.e)))
    return [maximum(k, m, n), k.select(m > n, k.fma(t, factor, s), k.fma(s, factor, t))]


def _merge_moments(k: Builder, a: State, b: State) -> State:
    """Chan, Golub and LeVeque's update, ordered so that an empty state overflows no square."""
    count, gap = a[0] + b[0], b[1] - a[1]
    step = gap * k.select(a[0] == 0.0, 1.0, b[0] / count)
    return [count, a[1] + step, a[2] + b[2] + step * (gap * a[0])]


def _multiply_scaled(k: Any, a: State, b: State) -> State:
    (x, mine), (y, theirs) = normalised(k, a[1]), normalised(k, b[1])
    return [clamped(k, a[0] + b[0] + mine + theirs, 1 << 29), x * y]


def square_scale(bits: int) -> float:
    """Squares stay normal if tiny floats are multiplied by this, and huge ones divided by it."""
    return 2.0 ** (600 if bits == 64 else 80)


def _root_of_squares(k: Builder, enlarged: Value, reduced: Value, plain: Value) -> Value:
    scale = square_scale(plain.type.bits)
    is_small, is_large = plain < 1 / scale, is_inf(k, plain)
    total = special(k, is_large, reduced, special(k, is_small, enlarged, plain))
    factor = k.select(is_large, scale, k.select(is_small, k.const(1 / scale, plain.type), 1.0))
    return special(k, is_finite(k, total), k.unary("sqrt", total) * factor, plain)


SUM = Reducer(lambda low, high: [0], _single(operations.ADD.code))
PRODUCT = Reducer(lambda low, high: [1], _single(operations.MULTIPLY.code))
#: Pairs (n, x), which stand for x * 2**n. Partial products of plain floats would overflow or
#: vanish in one order of the factors and not in another, and an infinity times 0 is NaN.
SCALED_PRODUCT = Reducer(
    lambda low, high: [0, 1],
    _multiply_scaled,
    finish=operations.Operation("prod", None, lambda k, n, x: denormalised(k, x, n)),
)
#: Blue's three sums of squares: of values times `square_scale`, divided by it, and as they are.
#: The result is the root of the one that is in range.
LENGTH = Reducer(
    lambda low, high: [0, 0, 0],
    SUM.combine,
    finish=operations.Operation("sqrt", None, _root_of_squares),
)
#: On floats these two may drop a NaN.
MAXIMUM = Reducer(lambda low, high: [low], _single(operations.operator("max")))
MINIMUM = Reducer(lambda low, high: [high], _single(operations.operator("min")))
#: The largest integer and its first position.
SEARCH = Reducer(
    lambda low, high: [low, 2**31 - 1],
    _first_largest,
    lambda k, a, b: either(k, b[0] > a[0], b, a),
)
#: Pairs (m, s), which stand for s * exp(m), keeping the largest m.
LOG_SUM = Reducer(lambda low, high: [low, 0.0], _merge_exponentials)
#: The count, the mean, and the sum of the squared distances from it.
MOMENTS = Reducer(lambda low, high: [0.0, 0.0, 0.0], _merge_moments)
