"""The element-wise functions.

To add one, declare it here, give its derivative in ops/gradients/slopes.py, and give its name to
tests/ops/test_elementwise.py. The package, fusion and the C interface then have it too.
"""

import math

import numpy as np

from ...compiler.codegen import bits
from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import complex_functions as cx
from ...compiler.codegen.maths import exponentials, trigonometry
from ...compiler.codegen.maths import functions as fn
from ...compiler.codegen.operations import Operation, by_kind, by_size, operator, unchanged
from ...compiler.ir import Builder, Value
from ..ufuncs.declaring import CALLS, Unary, binary, unary


def _transcendental(
    rule: np.ufunc, code: op.Code, for_complex: op.Code, summary: str, example: str
) -> Unary:
    name = rule.__name__.replace("arc", "a")  # The standard's `asin` is NumPy's `arcsin`.
    return unary(Operation(name, rule, code, True, for_complex=for_complex), summary, example)


def _logical(rule: np.ufunc, code: op.Code) -> Operation:
    return Operation(rule.__name__, rule, code, is_logical=True)


def _rounding(name: str, code: op.Code) -> Operation:
    return Operation(name, np.floor, by_kind(f=code, biu=unchanged))


def _square(_k: Builder, x: Value) -> Value:
    return x * x


def _step(k: Builder, x: Value, at_zero: Value) -> Value:
    return k.select(bits.is_nan(k, x), x, k.select(x == 0, at_zero, k.cast(x > 0, x.type)))


# Arithmetic

add = binary(op.ADD, "`x1 + x2`. Integers wrap.", "[1, 2], 10 -> [11, 12]")
subtract = binary(op.SUBTRACT, "`x1 - x2`. Integers wrap.", "[1, 2], 10 -> [-9, -8]")
multiply = binary(op.MULTIPLY, "`x1 * x2`. Integers wrap.", "[1, 2], 10 -> [10, 20]")
divide = binary(op.DIVIDE, "`x1 / x2`, as floats.", "[1, 3], 2 -> [0.5, 1.5]")
floor_divide = binary(
    op.FLOOR_DIVIDE, "`x1 // x2`, rounded down. An integer by 0 gives 0.", "[7, -7], 2 -> [3, -4]"
)
remainder = binary(op.REMAINDER, "`x1 % x2`, with the sign of `x2`.", "[7, -7], 3 -> [1, 2]")
pow = binary(op.POW, "`x1 ** x2`.", "[2.0, 3.0], 2 -> [4.0, 9.0]")
negative = unary(op.NEGATIVE, "`-x`.", "[1, -2] -> [-1, 2]")
reciprocal = unary(
    Operation(
        "reciprocal",
        np.reciprocal,
        by_kind(f=fn.reciprocal, iu=fn.integer_reciprocal),
        for_complex=cx.reciprocal,
    ),
    "`1 / x`, which for integers is truncated.",
    "[2.0, -4.0] -> [0.5, -0.25]",
)
abs = unary(op.ABS, "The magnitude.", "[1, -2] -> [1, 2]")
fabs = unary(Operation("fabs", np.fabs, fn.absolute), "The magnitude, as a float.", "[-2] -> [2.0]")
sign = unary(op.SIGN, "-1, 0 or 1, or `x / abs(x)`; NaN stays.", "[-3, 0] -> [-1, 0]")
square = unary(
    Operation("square", np.square, _square, for_complex=_square), "`x * x`.", "[3] -> [9]"
)
sqrt = unary(
    op.SQRT, "The square root, which for a real `x` below zero is NaN.", "[4.0, 9.0] -> [2.0, 3.0]"
)

cbrt = unary(
    Operation("cbrt", np.cbrt, exponentials.cube_root, True), "The cube root.", "[-8.0] -> [-2.0]"
)
hypot = binary(
    Operation("hypot", np.hypot, fn.hypotenuse, True),
    "`sqrt(x1**2 + x2**2)`, without overflow.",
    "[3.0], 4 -> [5.0]",
)
positive = unary(
    Operation("positive", np.positive, unchanged, for_complex=unchanged),
    "`+x`: a copy.",
    "[1, -2] -> [1, -2]",
)
conj = unary(op.CONJUGATE, "The complex conjugate. Reals are copied.", "[1 + 2j] -> [1 - 2j]")
fmod = binary(
    Operation(
        "fmod", np.fmod, by_kind(f=fn.truncated_remainder, iu=fn.integer_fmod), iterations=190
    ),
    "The remainder with the sign of `x1`.",
    "[7, -7], 3 -> [1, -1]",
)

# The parts of a float

signbit = unary(
    Operation("signbit", np.signbit, bits.is_negative),
    "Whether the sign is set.",
    "[-0.0, 1.0] -> [True, False]",
)
copysign = binary(
    Operation("copysign", np.copysign, fn.copysign),
    "`x1` with the sign of `x2`.",
    "[1.0, -2.0], -1 -> [-1.0, -2.0]",
)
nextafter = binary(
    Operation("nextafter", np.nextafter, fn.next_float, for_halves=fn.next_half),
    "The float next to `x1`, towards `x2`.",
    "np.float16([1]), 2 -> [1.001]",
)

# Exponentials and logarithms

exp = unary(op.EXP, "e to the power of `x`.", "[0.0, 1.0] -> [1.0, 2.718]")
exp2 = _transcendental(
    np.exp2,
    by_size(fn.power_of_two, exponentials.exp2),
    cx.exp2,
    "2 to the power of `x`.",
    "[3.0] -> [8.0]",
)
expm1 = _transcendental(
    np.expm1, exponentials.expm1, cx.expm1, "`exp(x) - 1`, accurate near zero.", "[1.0] -> [1.718]"
)
log = unary(
    op.LOG,
    "The natural logarithm: -inf at zero, and NaN for a real `x` below.",
    "[10.0] -> [2.303]",
)
log2 = _transcendental(
    np.log2, op.logarithm(2), cx.logarithm(2), "The binary logarithm.", "[8.0] -> [3.0]"
)
log10 = _transcendental(
    np.log10, op.logarithm(10), cx.logarithm(10), "The decimal logarithm.", "[100.0] -> [2.0]"
)
log1p = _transcendental(
    np.log1p, exponentials.log1p, cx.log1p, "`log(1 + x)`, accurate near zero.", "[1.0] -> [0.693]"
)
logaddexp = binary(
    Operation("logaddexp", np.logaddexp, exponentials.logaddexp, True),
    "`log(exp(x1) + exp(x2))`, without overflow.",
    "[100.0], 100 -> [100.693]",
)
erf = unary(
    Operation("erf", np.exp, exponentials.erf, True), "The error function.", "[1.0] -> [0.843]"
)
erfc = unary(
    Operation("erfc", np.exp, exponentials.erfc, True),
    "`1 - erf(x)`, accurate for large `x`.",
    "[1.0] -> [0.157]",
)

# Angles, in radians

sin = unary(op.SINE, "The sine of any angle, in radians.", "[1.0] -> [0.841]")
cos = unary(op.COSINE, "The cosine of any angle, in radians.", "[1.0] -> [0.540]")
tan = _transcendental(
    np.tan,
    trigonometry.tangent,
    cx.tan,
    "The tangent of any angle, in radians.",
    "[1.0] -> [1.557]",
)
asin = _transcendental(
    np.asin, trigonometry.arcsine, cx.asin, "The angle with this sine.", "[1.0] -> [1.571]"
)
acos = _transcendental(
    np.acos, trigonometry.arccosine, cx.acos, "The angle with this cosine.", "[-1.0] -> [3.142]"
)
atan = _transcendental(
    np.atan, trigonometry.arctangent, cx.atan, "The angle with this tangent.", "[1.0] -> [0.785]"
)
atan2 = binary(
    op.ATAN2, "The angle of the point (`x2`, `x1`), from -pi to pi.", "[1.0], -1 -> [2.356]"
)
radians = unary(
    Operation("radians", np.radians, lambda k, x: x * (math.pi / 180)),
    "Degrees as radians.",
    "[180.0] -> [3.142]",
)
degrees = unary(
    Operation("degrees", np.degrees, lambda k, x: x * (180 / math.pi)),
    "Radians as degrees.",
    "[1.0] -> [57.296]",
)

# Hyperbolic functions

sinh = unary(op.SINH, "The hyperbolic sine.", "[1.0] -> [1.175]")
cosh = unary(op.COSH, "The hyperbolic cosine.", "[1.0] -> [1.543]")
tanh = unary(op.TANH, "The hyperbolic tangent.", "[1.0, 99.0] -> [0.762, 1.0]")
asinh = _transcendental(
    np.asinh, exponentials.asinh, cx.asinh, "The inverse of `sinh`.", "[1.0] -> [0.881]"
)
acosh = _transcendental(
    np.acosh, exponentials.acosh, cx.acosh, "The inverse of `cosh`.", "[2.0] -> [1.317]"
)
atanh = _transcendental(
    np.atanh, exponentials.atanh, cx.atanh, "The inverse of `tanh`.", "[0.5] -> [0.549]"
)

# Rounding and choosing

floor = unary(op.FLOOR, "Rounded down.", "[-1.5] -> [-2.0]")
ceil = unary(_rounding("ceil", lambda k, x: k.unary("ceil", x)), "Rounded up.", "[-1.5] -> [-1.0]")
trunc = unary(
    _rounding("trunc", fn.truncated), "Rounded towards zero.", "[-1.5, 1.5] -> [-1.0, 1.0]"
)
rint = unary(
    Operation("rint", np.rint, fn.nearest, for_complex=cx.on_parts(fn.nearest)),
    "The nearest whole number, as a float. A tie goes to the even one.",
    "[1.5, 2.5] -> [2.0, 2.0]",
)
heaviside = binary(
    Operation("heaviside", np.heaviside, _step),
    "0 where `x1` is below zero, `x2` at zero, and 1 above; NaN stays.",
    "[-2.0, 0.0, 3.0], 0.5 -> [0.0, 0.5, 1.0]",
)
fmax = binary(op.FMAX, "The larger, ignoring a NaN.", "[np.nan, 5], 3 -> [3.0, 5.0]")
fmin = binary(op.FMIN, "The smaller, ignoring a NaN.", "[np.nan, 1], 3 -> [3.0, 1.0]")
maximum = binary(op.MAXIMUM, "The larger, or NaN if either is.", "[1, 5], 3 -> [3, 5]")
minimum = binary(op.MINIMUM, "The smaller, or NaN if either is.", "[1, 5], 3 -> [1, 3]")

# Comparing

equal = binary(op.EQUAL, "`x1 == x2`. NaN equals nothing.", "[1, 2], 2 -> [False, True]")
not_equal = binary(op.NOT_EQUAL, "`x1 != x2`, which holds for NaN.", "[1, 2], 2 -> [True, False]")
less = binary(op.LESS, "`x1 < x2`.", "[1, 2], 2 -> [True, False]")
less_equal = binary(op.LESS_EQUAL, "`x1 <= x2`.", "[2, 3], 2 -> [True, False]")
greater = binary(op.GREATER, "`x1 > x2`.", "[2, 3], 2 -> [False, True]")
greater_equal = binary(op.GREATER_EQUAL, "`x1 >= x2`.", "[1, 2], 2 -> [False, True]")
isnan = unary(op.ISNAN, "Whether it is NaN.", "[np.nan, 1.0] -> [True, False]")
isinf = unary(op.ISINF, "Whether it is an infinity.", "[-np.inf, np.nan] -> [True, False]")
isfinite = unary(op.ISFINITE, "Whether it is neither NaN nor infinite.", "[np.inf] -> [False]")

# Logic and bits

logical_and = binary(
    _logical(np.logical_and, operator("&")), "Whether both are true.", "[2, 0], 1 -> [True, False]"
)
logical_or = binary(
    _logical(np.logical_or, operator("|")), "Whether either is true.", "[2, 0], 0 -> [True, False]"
)
logical_xor = binary(
    _logical(np.logical_xor, operator("^")),
    "Whether just one is true.",
    "[2, 0], 1 -> [False, True]",
)
logical_not = unary(
    _logical(np.logical_not, lambda k, x: ~x), "Whether it is zero.", "[2, 0] -> [False, True]"
)
bitwise_and = binary(op.AND, "`x1 & x2`, of integers or bools.", "[6], 3 -> [2]")
bitwise_or = binary(op.OR, "`x1 | x2`, of integers or bools.", "[6], 3 -> [7]")
bitwise_xor = binary(op.XOR, "`x1 ^ x2`, of integers or bools.", "[6], 3 -> [5]")
bitwise_invert = unary(op.INVERT, "`~x`, of integers or bools.", "[0, 5] -> [-1, -6]")
bitwise_left_shift = binary(
    op.LEFT_SHIFT, "`x1 << x2`. Shifting by all the bits or more gives 0.", "[1, 3], 2 -> [4, 12]"
)
bitwise_right_shift = binary(
    op.RIGHT_SHIFT, "`x1 >> x2`, which keeps the sign.", "[8, -8], 2 -> [2, -2]"
)

#: NumPy's other names for some of them.
ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: f"bitwise_{name}" for name in ("invert", "left_shift", "right_shift")},
    "absolute": "abs",
    "bitwise_not": "bitwise_invert",
    "conjugate": "conj",
    "deg2rad": "radians",
    "mod": "remainder",
    "power": "pow",
    "rad2deg": "degrees",
    "true_divide": "divide",
}
globals().update({alias: globals()[name] for alias, name in ALIASES.items()})
for (_name, _count), _call in list(CALLS.items()):
    CALLS.update({(alias, _count): _call for alias, own in ALIASES.items() if own == _name})

__all__: list[str] = [name for name, _ in CALLS]
