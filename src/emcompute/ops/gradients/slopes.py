"""The derivatives of the element-wise operations, for arrays and for kernels in Python alike. At
kinks and ties they are PyTorch's."""

import math
from collections.abc import Callable
from functools import partial

from ...compiler.codegen import operations as op
from ...graph import nodes
from ...graph.derivatives import Cotangents
from ...graph.nodes import Node, apply, conjugate, where

_sign, _root = (partial(apply, each) for each in (op.SIGN, op.SQRT))
_exp, _log, _minus = (partial(apply, each) for each in (op.EXP, op.LOG, op.NEGATIVE))


def is_zero(x: Node) -> Node:
    return apply(op.EQUAL, x, 0)


def _bell(x: Node) -> Node:
    return _exp(_minus(x * x)) * (2 / math.sqrt(math.pi))


def _other_side(x: Node) -> Node:
    return _root((1 - x) * (1 + x))


def of_tanh(g: nodes.Argument, y: Node, x: Node) -> Node:
    return (1 - y * y) * g


def _direction(g: Node, y: Node, z: Node) -> Node | None:
    """Only a complex value's sign changes smoothly."""
    if z.dtype.kind != "c":
        return None
    return where(is_zero(z), 0, (g * y - conjugate(g * y)) / z * 0.5)


def _power(g: Node, y: Node, a: Node, b: Node) -> Cotangents:
    is_level = is_zero(a) & (nodes.real(b) >= 0)
    for_base = where(is_zero(b), 0, g * b * apply(op.POW, a, b - 1))
    return for_base, where(is_level, 0, g * y * _log(a))


def _angle(g: Node, y: Node, a: Node, b: Node) -> Cotangents:
    share = where(is_zero(a) & is_zero(b), 0, g / (a * a + b * b))
    return share * b, _minus(share * a)


def _extreme(loses: op.Operation, g: Node, y: Node, a: Node, b: Node) -> Cotangents:
    share = where(apply(op.EQUAL, a, b), g * 0.5, g)
    return where(apply(loses, a, b), 0, share), where(apply(loses, b, a), 0, share)


def _known_extreme(wins: op.Operation, g: Node, y: Node, a: Node, b: Node) -> Cotangents:
    is_first = apply(wins, a, b) | apply(op.ISNAN, b)
    return where(is_first, g, 0), where(is_first, 0, g)


def _rest(g: Node, y: Node, a: Node, b: Node) -> Cotangents:
    return g, g * apply(op.ROUND, (y - a) / b)


#: By an operation's name: its operand's cotangent, from `g`, the result `y` and the operand `x`.
OF_ONE: dict[str, Callable[[Node, Node, Node], Node | None]] = {
    **dict.fromkeys(("ceil", "floor", "rint", "round", "trunc"), lambda g, y, x: None),
    **dict.fromkeys(("abs", "fabs"), lambda g, y, x: g * conjugate(_sign(x))),
    **dict.fromkeys(("positive", "real"), lambda g, y, x: g),
    "imag": lambda g, y, x: g * -1j,
    "conj": lambda g, y, x: conjugate(g),
    "sign": _direction,
    "negative": lambda g, y, x: _minus(g),
    "reciprocal": lambda g, y, x: _minus(g * y * y),
    "square": lambda g, y, x: g * x * 2,
    "sqrt": lambda g, y, x: g / (y * 2),
    "cbrt": lambda g, y, x: g / (y * y * 3),
    "exp": lambda g, y, x: g * y,
    "exp2": lambda g, y, x: g * y * math.log(2),
    "expm1": lambda g, y, x: g * _exp(x),
    "log": lambda g, y, x: g / x,
    "log2": lambda g, y, x: g / (x * math.log(2)),
    "log10": lambda g, y, x: g / (x * math.log(10)),
    "log1p": lambda g, y, x: g / (x + 1),
    "erf": lambda g, y, x: g * _bell(x),
    "erfc": lambda g, y, x: _minus(g * _bell(x)),
    "sin": lambda g, y, x: g * apply(op.COSINE, x),
    "cos": lambda g, y, x: _minus(g * apply(op.SINE, x)),
    "tan": lambda g, y, x: g * (1 + y * y),
    "asin": lambda g, y, x: g / _other_side(x),
    "acos": lambda g, y, x: _minus(g / _other_side(x)),
    "atan": lambda g, y, x: g / (1 + x * x),
    "sinh": lambda g, y, x: g * apply(op.COSH, x),
    "cosh": lambda g, y, x: g * apply(op.SINH, x),
    "tanh": of_tanh,
    "asinh": lambda g, y, x: g / apply(op.COSH, y),
    "acosh": lambda g, y, x: g / (_root(x - 1) * _root(x + 1)),
    "atanh": lambda g, y, x: g / ((1 - x) * (1 + x)),
    "radians": lambda g, y, x: g * (math.pi / 180),
    "degrees": lambda g, y, x: g * (180 / math.pi),
}
#: The same for operations with several operands.
OF_SEVERAL: dict[str, Callable[..., Cotangents]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, _minus(g)),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, _minus(g * (y / b))),
    "floor_divide": lambda g, y, a, b: (None, None),
    **dict.fromkeys(("remainder", "fmod"), _rest),
    "pow": _power,
    "atan2": _angle,
    "hypot": lambda g, y, a, b: (g * (a / y), g * (b / y)),
    "logaddexp": lambda g, y, a, b: (g / (1 + _exp(b - a)), g / (1 + _exp(a - b))),
    "maximum": partial(_extreme, op.LESS),
    "minimum": partial(_extreme, op.GREATER),
    "fmax": partial(_known_extreme, op.GREATER_EQUAL),
    "fmin": partial(_known_extreme, op.LESS_EQUAL),
    "copysign": lambda g, y, a, b: (g * _sign(a) * _sign(y), None),
    "heaviside": lambda g, y, a, b: (None, where(is_zero(a), g, 0)),
    "nextafter": lambda g, y, a, b: (g, None),
    "complex": lambda g, y, a, b: (nodes.real(g), _minus(nodes.imag(g))),
    "where": lambda g, y, holds, a, b: (None, where(holds, g, 0), where(holds, 0, g)),
}
