"""Arithmetic, comparisons, casts and activations."""

import functools
from typing import Any, Literal

import numpy as np

from ... import nn
from ...core.layout import DType
from ..values import emc, space, widened
from .table import Broadcast, Either, Tensor, operator

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Log Log1p Reciprocal
    Sign Sin Sinh Sqrt Tan Tanh Neg:negative Round:rint Not:logical_not BitwiseNot:invert"""
_VARIADIC = """Add Sub:subtract Mul:multiply Max:maximum Min:minimum And:logical_and
    Or:logical_or Xor:logical_xor BitwiseAnd:bitwise_and BitwiseOr:bitwise_or
    BitwiseXor:bitwise_xor"""
_COMPARISONS = "Equal Greater Less GreaterOrEqual:greater_equal LessOrEqual:less_equal"


def _declare_unary(op: str, name: str) -> None:
    @operator(op)
    def unary(x: Either) -> Any:
        return getattr(space(x), name)(x)


def _declare_variadic(op: str, name: str, keeps: bool = True) -> None:
    @operator(op, keeps=keeps)
    def variadic(first: Broadcast, *others: Broadcast) -> Any:
        return functools.reduce(getattr(space(first, *others), name), others, first)


for _names, _declare in (
    (_UNARY, _declare_unary),
    (_VARIADIC, _declare_variadic),
    (_COMPARISONS, functools.partial(_declare_variadic, keeps=False)),
):
    for _op, _, _name in (each.partition(":") for each in _names.split()):
        _declare(_op, _name or _op.lower())


@operator("Div")
def _div(a: Broadcast, b: Broadcast) -> Any:
    """Integers are rounded towards zero."""
    return (a - space(a, b).fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


@operator("Mod")
def _mod(a: Broadcast, b: Broadcast, fmod: int = 0) -> Any:
    return space(a, b).fmod(a, b) if fmod else a % b


@operator("Pow")
def _pow(x: Broadcast, y: Broadcast) -> Any:
    if isinstance(y, np.generic) and y in (2, 3):
        return x * x if y == 2 else x * x * x
    return x ** (y if x.dtype.kind in "iu" else y.astype(widened(x).dtype))


@operator("Sum", widens=True)
def _sum(first: Broadcast, *others: Broadcast) -> Any:
    return sum(others, first)


@operator("Mean", widens=True)
def _mean(first: Broadcast, *others: Broadcast) -> Any:
    return sum(others, first) / (1 + len(others))


@operator("BitShift")
def _bit_shift(x: Broadcast, y: Broadcast, direction: Literal["LEFT", "RIGHT"]) -> Any:
    return x << y if direction == "LEFT" else x >> y


@operator("Where", keeps=False)
def _where(condition: Broadcast, x: Broadcast, y: Broadcast) -> Any:
    return space(condition, x, y).where(condition, x, y)


@operator("Clip")
def _clip(x: Broadcast, min: Broadcast = None, max: Broadcast = None) -> Any:
    xp = space(x, min, max)
    x = x if min is None else xp.maximum(x, min)
    return x if max is None else xp.minimum(x, max)


@operator("IsNaN", keeps=False)
def _is_nan(x: Either) -> Any:
    return space(x).isnan(x)


@operator("IsInf", keeps=False)
def _is_inf(x: Either, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@operator("Cast", keeps=False)
def _cast(x: Either, to: DType, saturate: int = 1, round_mode: str = "up") -> Any:
    """The last two are about 8-bit floats, which are refused."""
    return x.astype(to, copy=False)


@operator("CastLike", keeps=False)
def _cast_like(x: Either, like: Any, saturate: int = 1, round_mode: str = "up") -> Any:
    return x.astype(like.dtype, copy=False)


@operator("BitCast", keeps=False)
def _bit_cast(x: Either, to: DType) -> Any:
    return x.view(to)


@operator("Erf")
def _erf(x: Tensor) -> Any:
    return emc.erf(x)


@operator("Relu")
def _relu(x: Tensor) -> Any:
    return nn.relu(x)


@operator("LeakyRelu")
def _leaky_relu(x: Tensor, alpha: float = 0.01) -> Any:
    return nn.leaky_relu(x, alpha)


@operator("Sigmoid")
def _sigmoid(x: Tensor) -> Any:
    return nn.sigmoid(x)


@operator("Gelu", "com.microsoft.Gelu")
def _gelu(x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Any:
    return nn.gelu(x, approximate)


@operator("Softplus", widens=True)
def _softplus(x: Tensor) -> Any:
    return emc.logaddexp(x, 0.0)


@operator("Softsign", widens=True)
def _softsign(x: Tensor) -> Any:
    return x / (1 + abs(x))


@operator("PRelu")
def _prelu(x: Tensor, slope: Tensor) -> Any:
    return emc.where(x < 0, x * slope, x)


@operator("Selu", widens=True)
def _selu(x: Tensor, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Any:
    return gamma * emc.where(x < 0, alpha * emc.expm1(x), x)


@operator("Elu", widens=True)
def _elu(x: Tensor, alpha: float = 1.0) -> Any:
    return _selu(x, alpha, 1.0)


@operator("HardSigmoid", widens=True)
def _hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return emc.clip(alpha * x + beta, 0.0, 1.0)
