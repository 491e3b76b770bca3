"""How random words become values. Each distribution's parameters are its call's numbers."""

import math
from collections.abc import Sequence
from operator import methodcaller

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...compiler.codegen.bits import high_product, joined
from ...compiler.codegen.maths import exponentials, sampling
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Builder, Value, f32, i32, u64
from ...core.layout import DType
from ...core.promotion import FLOAT, INT, LONG, accumulator
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, raw
from ...plans.copying import unsigned
from ...plans.loaders import in_packs
from ..scan import scan
from ..sort import searching

_WORD_PAIR = unsigned(8)
_JOINED = Operation("random", None, lambda k, low, high: joined(k, [low, high], u64))
_HIGH_PRODUCT = Operation("random", None, high_product)
_LOG1P = Operation("log1p", None, exponentials.log1p)


def _numbers(like: Node, dtype: DType, count: int) -> list[Node]:
    return [nodes.number(like.target, n, dtype, dtype.kind == "f") for n in range(count)]


def bits(words: Sequence[Node], dtype: DType) -> list[Node]:
    """Unsigned integers of the dtype's size."""
    if dtype.itemsize == 4:
        return list(words)
    return [raw(_JOINED, _WORD_PAIR, *words[at : at + 2]) for at in (0, 2)]


def _fractions(words: Sequence[Node], dtype: DType) -> list[Node]:
    """Evenly spaced floats from 0 up to but not including 1."""
    digits = np.finfo(dtype).nmant + 1
    tops = [apply(op.RIGHT_SHIFT, x, 8 * dtype.itemsize - digits) for x in bits(words, dtype)]
    return [cast(top, dtype) * 2.0**-digits for top in tops]


def uniform(words: Sequence[Node], dtype: DType) -> list[Node]:
    """The numbers are half the low end and half the width, which may itself overflow."""
    low, width = _numbers(words[0], dtype, 2)
    return [(fraction * width + low) * 2 for fraction in _fractions(words, dtype)]


def _above_zero(word: Node, dtype: DType) -> Node:
    """A float in (0, 1]. Near 0, which gives other distributions their tails, every bit counts."""
    return (cast(word, dtype) + 0.5) * 2.0 ** (-8 * dtype.itemsize)


def exponential(words: Sequence[Node], dtype: DType) -> list[Node]:
    offset, scale = _numbers(words[0], dtype, 2)
    return [offset - apply(op.LOG, _above_zero(x, dtype)) * scale for x in bits(words, dtype)]


def waiting_times(words: Sequence[Node], dtype: DType) -> list[Node]:
    """The standard values of `exponential`, but precise near 0 too, and never 0."""
    found = []
    for x in bits(words, dtype):
        share, rest = _above_zero(x, dtype), _above_zero(apply(op.INVERT, x), dtype)
        logarithm = nodes.where(share < 0.5, apply(op.LOG, share), raw(_LOG1P, dtype, rest * -1.0))
        found.append(apply(op.NEGATIVE, logarithm))
    return found


def _quick_radius(k: Builder, fraction: Value) -> Value:
    return k.unary("sqrt", k.binary("max", k.unary("log2", fraction) * (-2 * math.log(2)), 0.0))


def _quick_wave(name: str) -> Operation:
    """Hardware is accurate enough from -pi to pi."""
    return Operation(
        name, None, lambda k, x: k.unary(name, k.cast(k.bitcast(x, i32), f32) * (math.pi / 2**31))
    )


_QUICK_RADIUS = Operation("normal", None, _quick_radius)
_QUICK_WAVES = _quick_wave("cos"), _quick_wave("sin")


def normal(words: Sequence[Node], dtype: DType) -> list[Node]:
    """Pairs of values by the Box-Muller transform."""
    (mean, scale), both, found = _numbers(words[0], dtype, 2), bits(words, dtype), []
    for size, turn in in_packs(both, 2):
        if dtype == FLOAT:
            radius = raw(_QUICK_RADIUS, dtype, _above_zero(size, dtype))
            waves = [raw(wave, dtype, turn) for wave in _QUICK_WAVES]
        else:
            radius = apply(op.SQRT, apply(op.LOG, _above_zero(size, dtype)) * -2.0)
            angle = cast(turn, dtype) * (math.pi / 2**63)
            waves = [apply(op.COSINE, angle), apply(op.SINE, angle)]
        found += [radius * scale * wave + mean for wave in waves]
    return found


def _below(low: Node, high: Node, largest: Node) -> Node:
    """An integer up to `largest`: `largest + 1` times the fraction whose bits are `high` and `low`.
    For integers of n bits, no value is likelier than another by more than one part in 2**n."""
    count = largest + 1
    carried, middle = raw(_HIGH_PRODUCT, low.dtype, low, count), high * count
    overflow = cast(middle + carried < middle, low.dtype)
    product = raw(_HIGH_PRODUCT, low.dtype, high, count) + overflow
    return nodes.where(count > 0, product, high)


def integers(words: Sequence[Node], dtype: DType) -> list[Node]:
    """The call's numbers are the lowest value and the largest step above it, as wrapping uints."""
    (first, largest), both = _numbers(words[0], unsigned(dtype.itemsize), 2), bits(words, dtype)
    return [cast(first + _below(low, high, largest), dtype) for low, high in in_packs(both, 2)]


def widened_integers(words: Sequence[Node], dtype: DType) -> list[Node]:
    """The values of `integers` for int32, which take half as many random words, in 64 bits."""
    return [cast(value, dtype) for value in integers(words, INT)]


def integers_between(low: Node, high: Node, first: Node, last: Node) -> Node:
    """Integers from `first` to `last`, which are arrays. `low` and `high` are random uint64."""
    start = cast(first, _WORD_PAIR)
    return start + _below(low, high, cast(last, _WORD_PAIR) - start)


def weighted(chances: Node, draws: Node) -> Node:
    """Positions, from random uint64. Whole weights add up exactly, so every device agrees, and a
    chance of 0 is never drawn."""
    weights = cast(cast(chances, accumulator(chances.dtype)) * 2.0**62, _WORD_PAIR)
    ends = scan.cumulative("choice", reducers.SUM, 0, None, False, weights)
    total = views.view(ends, lambda own: own.index(-1))
    found = searching.searchsorted(True, ends, raw(_HIGH_PRODUCT, _WORD_PAIR, draws, total))
    return apply(op.MINIMUM, found, chances.size - 1)


_GAMMA_STEP = Operation("gamma", None, sampling.gamma_step, True, sampling.ATTEMPTS)
_COUNT = Operation("count", None, sampling.count_excess, True, sampling.MOST_INVERTED)


def _rows(words: Node) -> list[Node]:
    return [views.view(words, methodcaller("index", n)) for n in range(words.shape[0])]


def gamma(words: Node, shape: Node, scale: Node) -> Node:
    """Gamma values from eight rows of random uint32. For a shape below 1, it draws with the shape
    plus 1, and multiplies by a power of a uniform value."""
    rows, dtype = _rows(words), shape.dtype
    is_small = shape < 1
    level = nodes.where(is_small, shape + 1, shape) - 1 / 3
    step = cast(raw(_GAMMA_STEP, FLOAT, cast(level, FLOAT), *rows[:4]), dtype)
    uniform, spare, *_ = (_above_zero(x, dtype) for x in bits(rows[4:], dtype))
    if dtype != FLOAT:  # The digits that float32 lacks are random too.
        step = step * (1 + (spare - 0.5) * 2.0**-24)
    root = step + 1
    factor = nodes.where(is_small, apply(op.EXP, apply(op.LOG, uniform) / shape), 1)
    return nodes.where(shape > 0, level * root * root * root * factor * scale, 0)


def count(words: Node, whole: Node, fraction: Node, p: Node) -> Node:
    """Binomial or Poisson counts, from four rows of random uint32 and the two parts of the mean."""
    mean = cast(whole, FLOAT) + fraction
    return whole + cast(raw(_COUNT, FLOAT, mean, fraction, p, *_rows(words)), LONG)
