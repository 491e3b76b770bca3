"""What an element-wise operation is, and the operations that operators and planners use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..ir import Builder, Type, Value, u32
from . import bits
from .bits import is_nan, special
from .maths import complex_functions as cx
from .maths import exponentials, trigonometry
from .maths import functions as fn

#: `code(k, *operands)`, on operands that have been cast as the operation's rule says.
Code: TypeAlias = Callable[..., Value]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    #: The NumPy function whose dtype rule it shares.
    rule: Any
    code: Code
    is_transcendental: bool = False
    #: The most loop iterations that one element takes.
    iterations: int = 0
    #: Whether it works on truth values, whatever its operands are.
    is_logical: bool = False
    is_comparison: bool = False
    #: Replaces `code` for a float16 result that computing in float32 would get wrong.
    for_halves: Code | None = None
    #: Replaces `code` for complex operands. Without it, they are refused.
    for_complex: Code | None = None

    @property
    def is_expensive(self) -> bool:
        return self.is_transcendental or self.iterations > 0

    def code_for(self, is_complex: bool, result_bytes: int) -> Code:
        special = self.for_halves if result_bytes == 2 else None
        return (self.for_complex if is_complex else special) or self.code


def by_kind(**codes: Code) -> Code:
    """Code for each kind of scalar; a key such as `iu` serves several."""

    def code(k: Builder, x: Value, *rest: Value) -> Value:
        return next(each for key, each in codes.items() if x.type.kind in key)(k, x, *rest)

    return code


def by_size(single: Code, double: Code) -> Code:
    return lambda k, x, *rest: (double if x.type.bits == 64 else single)(k, x, *rest)


def logarithm(base: float) -> Code:
    return lambda k, x: by_size(fn.log, exponentials.log)(k, x, base)


def operator(symbol: str) -> Code:
    return lambda k, a, b: k.binary(symbol, a, b)


def unchanged(_k: Builder, x: Value) -> Value:
    return x


def _comparison(name: str, symbol: str) -> Operation:
    def on_floats(k: Builder, a: Value, b: Value) -> Value:
        unordered = is_nan(k, a) | is_nan(k, b)
        return unordered | (a != b) if symbol == "!=" else ~unordered & k.binary(symbol, a, b)

    def on_bools(k: Builder, a: Value, b: Value) -> Value:
        return k.binary(symbol, k.cast(a, u32), k.cast(b, u32))

    code = by_kind(f=on_floats, iu=operator(symbol), b=on_bools)
    both = {"==": cx.in_both(code), "!=": cx.in_either(code)}.get(symbol)
    return Operation(name, getattr(np, name), code, is_comparison=True, for_complex=both)


def _float_test(name: str, test: Code, holds_for_integers: bool) -> Operation:
    """A test such as `isnan`. One that integers pass must hold for both parts of a complex value,
    and one that they fail for either part."""
    code = by_kind(f=test, biu=lambda k, x: (x == x) if holds_for_integers else (x != x))
    for_complex = cx.in_both(test) if holds_for_integers else cx.in_either(test)
    return Operation(name, getattr(np, name), code, for_complex=for_complex)


def ignoring_nan(operation: Operation) -> Code:
    def on_floats(k: Builder, a: Value, b: Value) -> Value:
        first, second = special(k, is_nan(k, a), b, a), special(k, is_nan(k, b), a, b)
        return operation.code(k, first, second)

    return by_kind(f=on_floats, biu=operation.code)


def _shift(symbol: str) -> Code:
    def code(k: Builder, a: Value, b: Value) -> Value:  # WGSL would wrap the count.
        count = bits.bits_of(k, b)
        is_past = count >= a.type.bits
        shifted = k.binary(symbol, a, k.cast(k.binary("min", count, a.type.bits - 1), u32))
        return shifted if (symbol, a.type.kind) == (">>", "i") else k.select(is_past, 0, shifted)

    return code


def _square_root(k: Builder, x: Value) -> Value:
    return special(k, x < 0.0, math.nan, k.unary("sqrt", x))


def _sort_key(nan_sign: int) -> Code:
    """Integers that order as the floats do, with NaN at one end, are far quicker to compare."""

    def code(k: Builder, x: Value) -> Value:
        signed = Type(f"i{x.type.bits}")
        size = k.bitcast(bits.size_bits(k, x), signed)
        ordered = k.select(bits.is_negative(k, x), -size, size)
        return k.select(is_nan(k, x), nan_sign * (bits.sign_mask(x) - 1), ordered)

    return code


def _from_sort_key(k: Builder, key: Value) -> Value:
    is_negative = (key < 0) & (key != 1 - bits.sign_mask(key))
    size = k.bitcast(k.unary("abs", key), Type(f"f{key.type.bits}"))
    return bits.negated_if(k, is_negative, size)


_add = by_kind(iufc=operator("+"), b=operator("|"))
_multiply = by_kind(iufc=operator("*"), b=operator("&"))

ADD = Operation("add", np.add, _add, for_complex=_add)
SUBTRACT = Operation("subtract", np.subtract, operator("-"), for_complex=operator("-"))
MULTIPLY = Operation("multiply", np.multiply, _multiply, for_complex=_multiply)
DIVIDE = Operation("divide", np.divide, fn.divide, for_complex=cx.quotient)
FLOOR_DIVIDE = Operation(
    "floor_divide",
    np.floor_divide,
    by_kind(f=fn.float_quotient, iu=fn.integer_quotient),
    iterations=190,
)
REMAINDER = Operation(
    "remainder",
    np.remainder,
    by_kind(f=fn.float_remainder, iu=fn.integer_remainder),
    iterations=190,
)
POW = Operation(
    "pow",
    np.power,
    by_kind(f=by_size(fn.float_power, exponentials.double_power), iu=fn.integer_power),
    True,
    iterations=65,
    for_complex=cx.power,
)
NEGATIVE = Operation("negative", np.negative, bits.negated, for_complex=cx.on_parts(bits.negated))
ABS = Operation("abs", np.absolute, fn.absolute, for_complex=cx.magnitude)
SIGN = Operation("sign", np.sign, fn.sign, for_complex=cx.direction)
SQRT = Operation("sqrt", np.sqrt, _square_root, for_complex=cx.square_root)
EXP = Operation("exp", np.exp, by_size(fn.exponential, exponentials.exp), True, for_complex=cx.exp)
LOG = Operation("log", np.log, logarithm(math.e), True, for_complex=cx.log)
TANH = Operation(
    "tanh", np.tanh, by_size(fn.hyperbolic_tangent, exponentials.tanh), True, for_complex=cx.tanh
)
SINE = Operation("sin", np.sin, trigonometry.sine, True, for_complex=cx.sin)
COSINE = Operation("cos", np.cos, trigonometry.cosine, True, for_complex=cx.cos)
SINH = Operation("sinh", np.sinh, exponentials.sinh, True, for_complex=cx.sinh)
COSH = Operation("cosh", np.cosh, exponentials.cosh, True, for_complex=cx.cosh)
ATAN2 = Operation("atan2", np.atan2, trigonometry.angle_of, True)
MAXIMUM = Operation(
    "maximum", np.maximum, by_kind(f=fn.maximum, iu=operator("max"), b=operator("|"))
)
MINIMUM = Operation(
    "minimum", np.minimum, by_kind(f=fn.minimum, iu=operator("min"), b=operator("&"))
)
EQUAL, NOT_EQUAL = _comparison("equal", "=="), _comparison("not_equal", "!=")
LESS, LESS_EQUAL = _comparison("less", "<"), _comparison("less_equal", "<=")
GREATER, GREATER_EQUAL = _comparison("greater", ">"), _comparison("greater_equal", ">=")
AND = Operation("bitwise_and", np.bitwise_and, operator("&"))
OR = Operation("bitwise_or", np.bitwise_or, operator("|"))
XOR = Operation("bitwise_xor", np.bitwise_xor, operator("^"))
INVERT = Operation("bitwise_invert", np.invert, lambda k, x: ~x)
LEFT_SHIFT = Operation("bitwise_left_shift", np.left_shift, _shift("<<"))
RIGHT_SHIFT = Operation("bitwise_right_shift", np.right_shift, _shift(">>"))
ISNAN = _float_test("isnan", bits.is_nan, holds_for_integers=False)
ISINF = _float_test("isinf", bits.is_inf, holds_for_integers=False)
ISFINITE = _float_test("isfinite", bits.is_finite, holds_for_integers=True)
FLOOR = Operation("floor", np.floor, by_kind(f=lambda k, x: k.unary("floor", x), biu=unchanged))
ROUND = Operation("round", np.floor, by_kind(f=fn.nearest, biu=unchanged))
CONJUGATE = Operation("conj", np.conj, unchanged, for_complex=lambda k, z: k.conjugate(z))

# These have no rule of NumPy's: whoever uses one gives its dtypes.
COMPLEX = Operation("complex", None, lambda k, x, y: k.complex(x, y))
REAL = Operation("real", None, lambda k, z: k.parts(z)[0])
IMAG = Operation("imag", None, lambda k, z: k.parts(z)[1])
#: Multiplies the real parts with each other, and the imaginary parts with each other.
MULTIPLY_PARTS = Operation("multiply", None, cx.on_parts(_multiply))
WHERE = Operation("where", None, lambda k, condition, a, b: k.select(condition, a, b))
KEY_NAN_HIGH = Operation("sort_key", None, _sort_key(1))
KEY_NAN_LOW = Operation("sort_key", None, _sort_key(-1))
FROM_KEY = Operation("sort_key", None, _from_sort_key)
#: Unlike `DIVIDE`, this does not correct the last bit or handle huge divisors.
QUICK_RECIPROCAL = Operation("reciprocal", None, lambda k, x: 1.0 / x)


FMAX = Operation("fmax", np.fmax, ignoring_nan(MAXIMUM))
FMIN = Operation("fmin", np.fmin, ignoring_nan(MINIMUM))
