"""The calls that both methods and functions make."""

import functools
from collections.abc import Callable
from typing import Any

from ..codegen.operations import Operation
from ..errors import ArgumentError
from ..memory.geometry import integers
from ..memory.layout import DType
from ..ops import graph, products, reductions
from ..ops.graph import Node
from ..ops.reductions import Axes
from .conversion import storable
from .dispatch import Call, Function

MATMUL: Call = (Function("matmul", products.matmul),)
ASTYPE = Function("astype", lambda dtype, x: graph.cast(x, dtype))


@functools.cache
def applying(operation: Operation) -> Call:
    build = functools.partial(graph.apply, operation)
    return (Function(operation.name, build, is_elementwise=True),)


def parameter(value: Any, what: str) -> Any:
    """None, text, an integer or a tuple of them, for a call, in whose key 1.0 would pass for 1."""
    if value is None or type(value) in (int, str):
        return value
    found = integers(value, what)
    return found if hasattr(value, "__len__") and getattr(value, "shape", None) != () else found[0]


def _reduction(name: str, reduce: Callable[..., Node], takes_dtype: bool = False) -> Function:
    def build(axis: Any, keepdims: bool, dtype: DType | None, x: Node) -> Node:
        over = Axes.of(name, x, axis, keepdims)
        if dtype is not None and not takes_dtype:
            raise ArgumentError(f"{name} takes no dtype; cast with astype")
        return reduce(x, over) if dtype is None else reduce(x, over, dtype)

    return Function(name, build)


SUM = _reduction("sum", reductions.total, takes_dtype=True)
PROD = _reduction("prod", reductions.product, takes_dtype=True)
MEAN = _reduction("mean", reductions.mean, takes_dtype=True)
MAX, MIN = _reduction("max", reductions.largest), _reduction("min", reductions.smallest)
ARGMAX = _reduction("argmax", reductions.position_of_largest)
ARGMIN = _reduction("argmin", reductions.position_of_smallest)
ANY, ALL = _reduction("any", reductions.is_any), _reduction("all", reductions.are_all)


def reducing(function: Function, axis: Any, keepdims: bool, dtype: Any) -> Call:
    if axis is not None and type(axis) is not int:
        axis = integers(axis, f"{function.name}: axis")
    return function, axis, bool(keepdims), None if dtype is None else storable(dtype)
