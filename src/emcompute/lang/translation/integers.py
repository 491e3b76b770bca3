"""Python's integers, which never wrap, in 32 or 64 bits.

Each has a range. Where that does not prove that a result fits, the kernel checks it, and an
overflow is a fault. The ranges also spare indices their checks.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import functions as fn
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Value, f32, u32
from ...core.promotion import INT, LONG
from ...errors import ArgumentError
from .proofs import Premise, is_fixed, least_of
from .values import NumberType, Size, Traced, python_int, range_of
from .writer import Writer

#: A product with a constant of this size is probably a hash, and gets 64 bits.
_LARGE_FACTOR = 1 << 16
_HUGE = 1 << 70
_CORNERS: dict[Operation, Callable[[int, int], int]] = {
    op.ADD: operator.add,
    op.SUBTRACT: operator.sub,
    op.MULTIPLY: operator.mul,
    op.LEFT_SHIFT: lambda a, n: a << min(max(n, 0), 70),
    op.RIGHT_SHIFT: lambda a, n: a >> min(max(n, 0), 70),
    op.MINIMUM: min,
    op.MAXIMUM: max,
}
OPERATIONS = {*_CORNERS, op.FLOOR_DIVIDE, op.REMAINDER, op.AND, op.OR, op.XOR, op.POW}


def bounds(operation: Operation, a: NumberType, b: NumberType) -> tuple[int, int]:
    """The range of the exact result of one of OPERATIONS."""
    size = max(-a.low, a.high)
    corner = _CORNERS.get(operation)
    if operation is op.FLOOR_DIVIDE and b.low <= 0:
        return (0, a.high) if min(a.low, b.low) >= 0 else (-size, size)
    if corner or operation is op.FLOOR_DIVIDE:
        function = corner or operator.floordiv
        ends = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return min(ends), max(ends)
    if operation is op.REMAINDER:
        most = max(b.high - 1, 0)
        return min(b.low + 1, 0), min(most, a.high) if a.low >= 0 else most
    if operation is op.POW:
        most = max(min(size ** min(max(b.high, 0), 70), _HUGE), 1)
        return (0 if a.low >= 0 else -most), most
    natural = [each.high for each in (a, b) if each.low >= 0]
    if operation is op.AND and natural:
        return 0, min(natural)
    limit = 1 << max(~a.low, a.high, ~b.low, b.high).bit_length()
    return (0 if len(natural) == 2 else -limit), limit - 1


def combined(k: Writer, operation: Operation, a: Traced, b: Traced) -> Traced:
    """One of OPERATIONS on two of Python's integers or bools."""
    if not (a.type.fits(LONG) and b.type.fits(LONG)):
        raise ArgumentError(
            "this integer may not fit int64; cast it with np.uint64(x), which wraps"
        )
    is_varying = a.type.varies or b.type.varies
    is_shift = operation in (op.LEFT_SHIFT, op.RIGHT_SHIFT)
    if operation in (op.FLOOR_DIVIDE, op.REMAINDER) and b.type.low <= 0 <= b.type.high:
        k.check(_held(k, b, b.type.dtype) != 0, is_varying, "argument", "integer division by zero")
    if (is_shift or operation is op.POW) and b.type.low < 0:
        what = "a shift's count" if is_shift else "an integer's exponent"
        k.check(b.value >= 0, is_varying, "argument", f"{what} is negative")
    exact = NumberType(INT, True, is_varying, *bounds(operation, a.type, b.type))
    factors = [x.type.low for x in (a, b) if x.type.low == x.type.high and operation is op.MULTIPLY]
    if operation is op.LEFT_SHIFT and b.type.low == b.type.high:
        factors.append(_CORNERS[op.LEFT_SHIFT](1, b.type.high))
    is_hash = any(abs(factor) >= _LARGE_FACTOR for factor in factors) and not exact.fits(INT)
    dtype = LONG if is_hash or not (a.type.fits(INT) and b.type.fits(INT)) else INT
    x, y = _held(k, a, dtype), _held(k, b, dtype)
    result = _quick(k, operation, x, y, a.type, b.type)
    result = operation.code(k, x, y) if result is None else result
    ceilings = _most(k, operation, a, b)
    if not exact.fits(dtype) and not _stays_within(k, exact, ceilings):
        k.notes("may overflow")
        advice = "np.int64" if dtype == INT else "floats"
        problem = (
            f"an integer does not fit {8 * dtype.itemsize} bits; use {advice}, or np.uint32 to wrap"
        )
        is_sum = operation is op.ADD and min(a.type.low, b.type.low) >= 0
        holds = result >= 0 if is_sum else _is_exact(k, operation, x, y, result)
        k.check(holds, is_varying, "limit", problem)
    least, most = range_of(dtype)
    low, high = (min(max(end, least), most) for end in (exact.low, exact.high))
    kind = python_int(low, high, is_varying)
    result = k.codec(kind.dtype).cast(result)
    k.prover.terms.setdefault(result, (operation, a, b))
    return Traced(result, kind, ceilings)


def _stays_within(k: Writer, exact: NumberType, ceilings: dict[Size, int]) -> bool:
    """Whether the launch's shapes keep a result in an int32."""
    premises = [
        Premise(size, n - (1 << 31), None) for size, n in ceilings.items() if is_fixed(size)
    ]
    return exact.low >= 0 and k.prover.grants(premises)


def _held(k: Writer, x: Traced, dtype: Any) -> Value:
    dtype = INT if dtype.kind == "b" else dtype
    if x.value._constant is not None:
        return k.literal(int(x.value._constant), NumberType(dtype)).value
    return k.codec(dtype).cast(x.value)


def _quick(
    k: Writer, operation: Operation, x: Value, y: Value, a: NumberType, b: NumberType
) -> Value | None:
    """The plain instruction, where the ranges show that it is right."""
    if operation in (op.LEFT_SHIFT, op.RIGHT_SHIFT) and b.low >= 0 and b.high < x.type.bits:
        count = b.low if b.low == b.high else k.cast(y, u32)
        return x << count if operation is op.LEFT_SHIFT else x >> count
    if operation not in (op.FLOOR_DIVIDE, op.REMAINDER) or b.low <= 0:
        return None
    if b.low == b.high and b.low.bit_count() == 1:
        return x >> (b.low.bit_length() - 1) if operation is op.FLOOR_DIVIDE else x & (b.low - 1)
    if a.low < 0 or x.type.bits == 64:
        return None
    top, bottom = k.cast(x, u32), b.low if b.low == b.high else k.cast(y, u32)
    return k.cast(top / bottom if operation is op.FLOOR_DIVIDE else top % bottom, x.type)


def _is_exact(k: Writer, operation: Operation, x: Value, y: Value, result: Value) -> Value:
    own, constant = x, int(y._constant or 0)
    if y._constant is None and operation is not op.SUBTRACT:
        own, constant = y, int(x._constant or 0)
    least, most = range_of(INT if x.type.bits == 32 else LONG)
    if constant and operation in (op.ADD, op.SUBTRACT):
        shift = constant if operation is op.ADD else -constant
        return own <= most - shift if shift > 0 else own >= least - shift
    if constant and constant > 0 and operation is op.MULTIPLY:
        return (own >= -(-least // constant)) & (own <= most // constant)
    if operation is op.ADD:
        return ((x ^ result) & (y ^ result)) >= 0
    if operation is op.SUBTRACT:
        return ((x ^ y) & (x ^ result)) >= 0
    if operation is op.FLOOR_DIVIDE:
        return (x & y & result) >= 0
    # A result that has wrapped is further from an estimate in floats than rounding can take it.
    a, b, found = (k.cast(each, f32) for each in (x, y, result))
    if operation is op.POW:
        size = k.binary("max", k.unary("abs", a), 1.0)
        estimate = k.unary("exp2", k.binary("min", k.unary("log2", size) * b, 100.0))
        estimate = k.select((x < 0) & ((y & 1) == 1), -estimate, estimate)
    else:
        estimate = a * (
            b if operation is op.MULTIPLY else fn.power_of_two(k, k.binary("min", b, 64.0))
        )
    return k.unary("abs", estimate - found) < math.ldexp(1, x.type.bits - 1)


def _most(k: Writer, operation: Operation, a: Traced, b: Traced) -> dict[Size, int]:
    """The bounds that follow a launch's sizes through the usual steps of an index."""
    if operation is op.MINIMUM:
        return least_of(a.most, b.most)
    if operation is op.REMAINDER:
        return {size: offset - 1 for size, offset in b.most.items() if b.type.low > 0}
    if operation is op.MULTIPLY:
        return {
            ("times", size, factor.low): offset * factor.low
            for own, factor in ((a, b.type), (b, a.type))
            for size, offset in own.most.items()
            if is_fixed(size) and 0 < factor.low == factor.high
        }
    found: dict[Size, int] = {}
    for own, other in [(a, b.type), (b, a.type)][: 2 if operation in (op.ADD, op.MAXIMUM) else 1]:
        for size, offset in own.most.items():
            if operation in (op.ADD, op.SUBTRACT):
                found[size] = offset + (other.high if operation is op.ADD else -other.low)
            elif operation is op.MAXIMUM:
                found[size] = max(offset, other.high - k.prover.least.get(size, -_HUGE))
    return found
