"""Element-wise expressions on views, with their dtypes and shapes worked out as they are built."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..errors import ArgumentError, UnsupportedError
from ..runtime.engine import Engine
from ..runtime.geometry import Shape
from ..runtime.view import DType, View
from .elements import check_castable, check_computable
from .table import OPERATIONS

BOOL, INT, FLOAT = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.float32)

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class Node:
    """An "input" (`value` is a View), a "scalar" (its bytes), a "cast", or a row of the table."""

    __slots__ = ("dtype", "engine", "name", "operands", "shape", "value")

    def __init__(
        self,
        engine: Engine,
        name: str,
        dtype: DType,
        shape: Shape,
        operands: tuple["Node", ...] = (),
        value: Any = None,
    ) -> None:
        self.engine = engine
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.operands = operands
        self.value = value


#: Python's numbers take the dtype of the arrays beside them; NumPy's scalars have their own.
Operand: TypeAlias = Node | float | np.generic


def leaf(view: View) -> Node:
    return Node(view.engine, "input", view.dtype, view.shape, value=view)


def scalar_bytes(operation: str, value: Any, dtype: DType) -> bytes:
    """A number as whole words. A float may overflow to infinity, as in NumPy."""
    try:
        if dtype.kind != "f" or not abs(value) > 65504:
            return bytes(dtype.type(value).data).ljust(4, b"\0")
        with np.errstate(over="ignore"):
            return bytes(dtype.type(value).data).ljust(4, b"\0")
    except OverflowError:
        raise ArgumentError(
            f"{operation}: {value} is out of the range of {dtype}; cast the array to a wider type"
        ) from None


def as_node(engine: Engine, operation: str, operand: Operand, dtype: DType) -> Node:
    if not isinstance(operand, Node):
        return Node(engine, "scalar", dtype, (), value=scalar_bytes(operation, operand, dtype))
    return cast(operand, dtype)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    check_numeric("astype", node.dtype, dtype)
    check_castable(node.engine, node.dtype, dtype)
    return Node(node.engine, "cast", dtype, node.shape, (node,))


def check_numeric(operation: str, *dtypes: DType) -> None:
    for dtype in dtypes:
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise UnsupportedError(
                f"{operation}: there is no arithmetic on {dtype}; use a field or a view of it"
            )


def broadcast_shape(operation: str, shapes: Sequence[Shape]) -> Shape:
    if all(shape in ((), shapes[0]) for shape in shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ArgumentError(f"{operation}: shapes {listed} do not broadcast") from None


def engine_among(operation: str, items: Sequence[Any]) -> Engine:
    """The device of the nodes or views among some items, which must share it."""
    engines = {item.engine for item in items if isinstance(item, Node | View)}
    if len(engines) > 1:
        raise ArgumentError(
            f"{operation}: the arrays are on different Devices; "
            "move one with asarray(a, device=...)"
        )
    return engines.pop()


def apply(name: str, *operands: Operand) -> Node:
    """An operation of the table on operands of which at least one is a node."""
    engine = engine_among(name, operands)
    shape = broadcast_shape(name, [o.shape for o in operands if isinstance(o, Node)])
    kinds = tuple(getattr(operand, "dtype", None) or _weak(operand) for operand in operands)
    if name in _COMPARISONS:
        kinds = tuple(
            _widened(o, own, other)
            for o, own, other in zip(operands, kinds, kinds[::-1], strict=True)
        )
    *wanted, dtype = signature(name, *kinds)
    if name == "pow" and not isinstance(operands[1], Node):
        if dtype.kind == "i" and int(operands[1]) < 0:
            raise ArgumentError(
                f"pow: integers have no power of {operands[1]}; cast them to float32"
            )
        if dtype == np.float64 and kinds[1] is int:
            name, wanted = "whole_power", [dtype, INT]
    for needed in wanted:
        if name != "where":
            check_computable(engine, name, needed)
        if needed == np.float64 and not OPERATIONS[name].has_double:
            raise no_double(name)
    nodes = tuple(as_node(engine, name, o, d) for o, d in zip(operands, wanted, strict=True))
    if name in _COMPARISONS and wanted[0] != wanted[1]:
        return _compare_mixed(name, *nodes)
    return Node(engine, name, dtype, shape, nodes)


def no_double(operation: str) -> UnsupportedError:
    return UnsupportedError(
        f"{operation}: GPUs have no float64 form of it; cast with .astype(np.float32)"
    )


def _weak(number: Any) -> Any:
    return BOOL if isinstance(number, bool) else int if isinstance(number, int) else float


def _widened(operand: Any, own: Any, other: Any) -> Any:
    """NumPy compares an array with any Python integer, even one that its dtype cannot hold."""
    if own is not int or other.kind not in "iu":
        return own
    for dtype in (other, INT, np.dtype(np.int64), np.dtype(np.uint64)):
        if np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max:
            return own if dtype is other else dtype
    return own


def _compare_mixed(name: str, a: Node, b: Node) -> Node:
    """int64 against uint64, which have no type in common."""
    signed, unsigned = (a, b) if a.dtype.kind == "i" else (b, a)
    if_negative = OPERATIONS[name].rule(*((-1, 0) if signed is a else (0, -1)))
    compared = apply(name, cast(a, unsigned.dtype), cast(b, unsigned.dtype))
    return apply("where", apply("less", signed, 0), bool(if_negative), compared)


@functools.cache
def _signature(
    name: str, kinds: tuple[Any, ...], _weak_places: tuple[bool, ...]
) -> tuple[DType, ...]:
    strong = [kind for kind in kinds if isinstance(kind, np.dtype)]
    check_numeric(name, *strong)
    if name.startswith("logical_"):
        return (BOOL,) * (len(kinds) + 1)
    if name == "where":
        return (BOOL, *[promote(*kinds[1:])] * 3)
    try:
        found = OPERATIONS[name].rule.resolve_dtypes((*kinds, None))
    except TypeError:
        listed = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        raise ArgumentError(f"{name} is not defined for {listed}") from None
    return tuple(_modest(dtype, strong) for dtype in found)


def signature(name: str, *kinds: Any) -> tuple[DType, ...]:
    """The dtypes of an operation's operands and result. A kind is a dtype, `int` or `float`."""
    # A dtype compares equal to the Python type that it stands for, so tell them apart.
    return _signature(name, kinds, tuple(isinstance(kind, type) for kind in kinds))


def promote(*kinds: Any) -> DType:
    """The dtype that holds them all."""
    strong = [kind for kind in kinds if isinstance(kind, np.dtype)]
    weak = [kind() for kind in kinds if isinstance(kind, type)]
    return _modest(np.result_type(*strong, *weak), strong)


def accumulator(dtype: DType) -> DType:
    """The dtype, of four bytes or more, in which many values are added up."""
    return dtype if dtype.itemsize >= 4 else FLOAT if dtype.kind == "f" else INT


def _modest(dtype: DType, strong: list[DType]) -> DType:
    """NumPy's choice, except that its default types have 32 bits unless an operand has 64."""
    if dtype.itemsize < 8 or any(own.itemsize == 8 for own in strong):
        return dtype
    if dtype.kind == "f":
        return FLOAT
    return INT if all(own.kind == "b" for own in strong) else dtype
