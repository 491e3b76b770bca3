"""What the kernels of LU and Cholesky share: choosing pivots, dividing by them, their faults."""

import numpy as np

from ...compiler.codegen import bits
from ...compiler.codegen import operations as op
from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.maths import complex_functions
from ...compiler.codegen.maths import functions as fn
from ...compiler.ir import Value
from ...core.layout import DType
from ...errors import ArgumentError
from ...plans.plan import Explainer

_LAST_ROW = 255


class LinAlgError(ArgumentError, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or LAPACK failed on it."""


def explainer(name: str, flaw: str) -> Explainer:
    return lambda _: LinAlgError(f"{name}: a matrix is {flaw}")


def key(k: KernelBuilder, dtype: DType, x: Value, row: Value) -> Value:
    """The high bits of a magnitude above the row. The largest key is the pivot's, and none is 0."""
    words, per_part = k.codec(dtype).encode(x), x.type.bits // 32
    sizes = [word | 1 << 31 for word in words[per_part - 1 :: per_part]]
    return (k.binary("max", sizes[0], sizes[-1]) | _LAST_ROW) - row


def row_of(key: Value) -> Value:
    return _LAST_ROW - (key & _LAST_ROW)


def like(k: KernelBuilder, real: Value, other: Value) -> Value:
    return k.complex(real, 0.0) if other.type.kind == "c" else real


def is_zero(k: KernelBuilder, x: Value) -> Value:
    return complex_functions.is_zero(k, x) if x.type.kind == "c" else bits.size_bits(k, x) == 0


def is_not_positive(k: KernelBuilder, x: Value) -> Value:
    """NaN is no fault."""
    return op.LESS_EQUAL.code(k, x := k.real(x), k.const(0, x.type))


def divided_by_real(k: KernelBuilder, x: Value, divisor: Value) -> Value:
    return k.each_part(lambda part: fn.divide(k, part, divisor), x)


def divided(k: KernelBuilder, a: Value, b: Value) -> Value:
    """`a / b`, or 0 if `b` is 0, so that a singular matrix leaves finite values."""
    divide = complex_functions.quotient if a.type.kind == "c" else fn.divide
    return k.select(is_zero(k, b), 0, divide(k, a, b))
