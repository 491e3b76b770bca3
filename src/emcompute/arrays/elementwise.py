"""The element-wise functions. Each broadcasts, takes numbers and host data, and has `out=`."""

from typing import Any, Protocol

import numpy as np

from ..ops import graph
from .array import Array
from .conversion import storable
from .creation import asarray
from .dispatch import call, finish, operands
from .traced import Traced


class Unary(Protocol):
    def __call__(self, x: Any, /, *, out: Array | None = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Any, x2: Any, /, *, out: Array | None = None) -> Array: ...


def _named(function: Any, name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The array API's `{name}`, element by element."
    return function


def _unary(name: str) -> Unary:
    def function(x: Any, /, *, out: Array | None = None) -> Array:
        return call(name, (x,), out)

    return _named(function, name)  # type: ignore[no-any-return]


def _binary(name: str) -> Binary:
    def function(x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
        return call(name, (x1, x2), out)

    return _named(function, name)  # type: ignore[no-any-return]


negative = _unary("negative")
reciprocal = _unary("reciprocal")
abs = _unary("abs")
sign = _unary("sign")
square = _unary("square")
sqrt = _unary("sqrt")
exp = _unary("exp")
exp2 = _unary("exp2")
log = _unary("log")
log2 = _unary("log2")
log10 = _unary("log10")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
tanh = _unary("tanh")
floor = _unary("floor")
ceil = _unary("ceil")
round = _unary("round")
logical_not = _unary("logical_not")
bitwise_invert = _unary("bitwise_invert")
isnan = _unary("isnan")
isinf = _unary("isinf")
isfinite = _unary("isfinite")

add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
floor_divide = _binary("floor_divide")
remainder = _binary("remainder")
pow = _binary("pow")
maximum = _binary("maximum")
minimum = _binary("minimum")
equal = _binary("equal")
not_equal = _binary("not_equal")
less = _binary("less")
less_equal = _binary("less_equal")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
bitwise_and = _binary("bitwise_and")
bitwise_or = _binary("bitwise_or")
bitwise_xor = _binary("bitwise_xor")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_right_shift = _binary("bitwise_right_shift")


def where(condition: Any, x1: Any, x2: Any, /, *, out: Array | None = None) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    values = (condition, x1, x2)
    return finish("where", graph.apply("where", *operands("where", values, out)), values, out)


def clip(x: Any, /, min: Any = None, max: Any = None, *, out: Array | None = None) -> Array:
    """`x` limited to a range. Either bound may be None."""
    bounds = {name: b for name, b in (("maximum", min), ("minimum", max)) if b is not None}
    values = (x if isinstance(x, Array | Traced) else asarray(x), *bounds.values())
    node, *limits = operands("clip", values, out)
    for name, limit in zip(bounds, limits, strict=True):
        if type(limit) is int and node.dtype.kind in "iu":  # As in NumPy, it may lie out of range.
            ends = np.iinfo(node.dtype)
            if limit <= ends.min if name == "maximum" else limit >= ends.max:
                continue
        node = graph.apply(name, node, limit)
    return finish("clip", node, values, out)


def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Array:
    """The values as another dtype. Floats are truncated to integers, and integers wrap."""
    wanted = storable(dtype)
    x = x if isinstance(x, Array | Traced) else asarray(x)
    if isinstance(x, Array) and x.dtype == wanted:
        return x.copy() if copy else x
    (node,) = operands("astype", (x,))
    if node.dtype == wanted and not copy:
        return x  # type: ignore[no-any-return]
    return finish("astype", graph.cast(node, wanted), (x,))
