"""Expressions on arrays, with their dtypes and shapes worked out as they are built."""

import functools
import math
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..compiler.codegen import operations as op
from ..compiler.codegen.formula import EXPENSIVE_WEIGHT, Kind
from ..compiler.codegen.operations import Operation
from ..core.geometry import Shape
from ..core.layout import BYTE, DType, layout_of, part_dtype
from ..core.promotion import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    UINT,
    check_keeps_parts,
    check_numeric,
    computed,
    layer_dtype,
    promote,
)
from ..core.symbols import Symbol, value_of
from ..errors import ArgumentError
from ..plans.plan import Number
from ..plans.planner import COUNTING, Operand
from ..plans.target import Target
from .primitives import Apply, Cast, InMemory, Input, Primitive, Reduction, Routine, Uniform
from .signatures import signature

#: No float dtype overflows within this size.
LARGEST_HALF = 65504
SCALARS = (Kind.NUMBER, Kind.CONSTANT)


class Given(NamedTuple):
    """One of a call's numbers. A graph may know only as much of it as `number_kind` tells."""

    position: int
    value: Any


def _binary(operation: Operation, reflected: bool = False) -> Callable[["Node", Any], "Node"]:
    if reflected:
        return lambda self, other: apply(operation, other, self)
    return lambda self, other: apply(operation, self, other)


class Node:
    """An array in a graph: a primitive applied to some operands."""

    __slots__ = ("dtype", "kind", "operands", "original", "primitive", "shape", "target")

    def __init__(
        self, target: Target, primitive: Primitive, dtype: DType, shape: Shape, *operands: "Node"
    ) -> None:
        self.target = target
        self.primitive, self.kind = primitive, primitive.kind
        self.dtype = dtype
        self.shape = shape
        self.operands = operands
        #: A node with the same elements, if this one is that with other axes of length 1.
        self.original: Node | None = None

    def with_shape(self, shape: Shape, operands: Sequence["Node"] | None = None) -> "Node":
        operands = self.operands if operands is None else operands
        return Node(self.target, self.primitive, self.dtype, shape, *operands)

    @property
    def memory(self) -> Operand | None:
        """How its elements lie, if it is an input or a view."""
        return self.primitive.operand if isinstance(self.primitive, InMemory) else None

    @property
    def is_in_place(self) -> bool:
        return isinstance(self.primitive, Routine) and self.primitive.is_in_place

    @property
    def is_expensive(self) -> bool:
        return isinstance(self.primitive, Apply) and self.primitive.operation.is_expensive

    @property
    def weight(self) -> int:
        """Roughly how much code it adds to a kernel."""
        return EXPENSIVE_WEIGHT if self.is_expensive else bool(self.operands)

    @property
    def reduction(self) -> Reduction:
        assert isinstance(self.primitive, Reduction)
        return self.primitive

    __add__, __radd__ = _binary(op.ADD), _binary(op.ADD, True)
    __sub__, __rsub__ = _binary(op.SUBTRACT), _binary(op.SUBTRACT, True)
    __mul__, __rmul__ = _binary(op.MULTIPLY), _binary(op.MULTIPLY, True)
    __truediv__, __rtruediv__ = _binary(op.DIVIDE), _binary(op.DIVIDE, True)
    __floordiv__, __mod__ = _binary(op.FLOOR_DIVIDE), _binary(op.REMAINDER)
    __lt__, __le__ = _binary(op.LESS), _binary(op.LESS_EQUAL)
    __gt__, __ge__ = _binary(op.GREATER), _binary(op.GREATER_EQUAL)
    __and__, __or__ = _binary(op.AND), _binary(op.OR)

    def __invert__(self) -> "Node":
        return apply(op.INVERT, self)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


#: Python's numbers take the dtype of the arrays beside them; NumPy's scalars have their own.
Argument: TypeAlias = Node | Given | complex | np.generic


def leaf(target: Target, operand: Operand) -> Node:
    return Node(target, Input(operand), operand.dtype, operand.shape)


def counter(target: Target, shape: Shape, strides: Shape, dtype: DType = INT) -> Node:
    """32-bit integers that start at 0 and grow by a stride along each axis. They take no memory."""
    operand = Operand(COUNTING, 0, layout_of(shape, strides, BYTE))
    return Node(target, Input(operand), dtype, shape)


def position(x: Node, axis: int) -> Node:
    """Each element's index along an axis, in a shape that broadcasts against the node's."""
    spare = len(x.shape) - 1 - axis % len(x.shape)
    return counter(x.target, (x.shape[axis], *[1] * spare), (1, *[0] * spare))


def number(target: Target, position: int, dtype: DType, may_overflow: bool = False) -> Node:
    """One of the call's numbers."""
    return Node(target, Uniform(Number(position, dtype, may_overflow)), dtype, ())


def count(target: Target, value: int, dtype: DType) -> Node:
    """A length, or a product of some, as a constant that follows them from plan to plan."""
    if value >= 1 << 32:
        return as_node(target, "count", value, dtype)
    return cast(Node(target, Uniform(value), UINT, ()), dtype)


def routine(primitive: Routine, *operands: Node, shape: Shape, dtype: DType) -> Node:
    return Node(operands[0].target, primitive, dtype, shape, *operands)


def raw(operation: Operation, dtype: DType, *operands: Node) -> Node:
    """An operation on operands that have the dtypes which its code wants."""
    shape = broadcast_shape(operation.name, [operand.shape for operand in operands])
    return Node(operands[0].target, Apply(operation), dtype, shape, *operands)


def apply(operation: Operation, *operands: Argument) -> Node:
    """An operation on operands of which at least one is a node, cast by its rule."""
    name, nodes = operation.name, [each for each in operands if isinstance(each, Node)]
    target = nodes[0].target
    broadcast_shape(name, [node.shape for node in nodes])
    values: list[Any] = [each.value if isinstance(each, Given) else each for each in operands]
    kinds = tuple(kind_of(value) for value in values)
    if operation.is_comparison:
        if (beyond := _compare_beyond(operation, operands, values)) is not None:
            return beyond
        kinds = tuple(map(_widened, values, kinds, kinds[::-1]))
    *wanted, dtype = signature(operation, *kinds)
    if (
        operation is op.POW
        and dtype.kind == "i"
        and not isinstance(values[1], Node)
        and values[1] < 0
    ):
        raise ArgumentError(f"pow: integers have no power of {values[1]}; cast them to floats")
    nodes = [as_node(target, name, each, own) for each, own in zip(operands, wanted, strict=True)]
    if operation.name == "pow" and type(values[1]) in (int, float) and values[1] == 2:
        return raw(op.MULTIPLY, dtype, nodes[0], nodes[0])
    if operation.is_comparison and wanted[0] != wanted[1]:
        return _compare_mixed(operation, *nodes)
    return raw(operation, dtype, *nodes)


def where(condition: Argument, a: Argument, b: Argument) -> Node:
    return apply(op.WHERE, condition, a, b)


def as_node(target: Target, operation: str, argument: Argument, dtype: DType) -> Node:
    if isinstance(argument, Node):
        return cast(argument, dtype)
    value = argument.value if isinstance(argument, Given) else argument
    if isinstance(value, Symbol) and dtype in (INT, UINT) and 0 <= value < 1 << 31:
        return Node(target, Uniform(value), dtype, ())  # type: ignore[arg-type]
    if isinstance(value, complex | np.complexfloating):
        check_keeps_parts(operation, promote(kind_of(value)), dtype)
    try:  # A float may overflow to infinity, as in NumPy.
        with np.errstate(over="ignore"):
            data = bytes(dtype.type(value).data)
    except OverflowError:
        raise ArgumentError(
            f"{operation}: {value} is out of the range of {dtype}; cast the array to a wider type"
        ) from None
    if not isinstance(argument, Given):
        return Node(target, Uniform(data), dtype, ())
    is_small = (type(value) is float and abs(value) <= LARGEST_HALF) or (
        type(value) is int and -(2**15) <= value < 2**15
    )
    return number(target, argument.position, dtype, dtype.kind in "fc" and not is_small)


def strong(target: Target, operation: str, argument: Node | Given, is_wide: bool = False) -> Node:
    """A number as an array of no axes. Python's floats have 32 bits unless it `is_wide`."""
    if isinstance(argument, Node):
        return argument
    kind = kind_of(argument.value)
    narrow = FLOAT if kind is float else COMPLEX if kind is complex else kind
    dtype = np.dtype(kind if is_wide else narrow)
    check_numeric(operation, dtype)
    return as_node(target, operation, argument, dtype)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    check_numeric("astype", computed(node.dtype), computed(dtype))
    check_keeps_parts("astype", node.dtype, dtype)
    return Node(node.target, Cast(), dtype, node.shape, node)


def layer_input(x: Node, *weights: Node) -> Node:
    return cast(x, layer_dtype(x.dtype, *[each.dtype for each in weights]))


def real(x: Node) -> Node:
    return raw(op.REAL, part_dtype(x.dtype), x) if x.dtype.kind == "c" else x


def imag(z: Node) -> Node:
    return raw(op.IMAG, part_dtype(z.dtype), z)


def part(index: int, z: Node) -> Node:
    return imag(z) if index else real(z)


def from_parts(x: Node, y: Node) -> Node:
    return raw(op.COMPLEX, np.dtype(x.dtype.char.upper()), x, y)


def conjugate(x: Node) -> Node:
    return apply(op.CONJUGATE, x) if x.dtype.kind == "c" else x


def each_part(function: Callable[[Node], Node], x: Node) -> Node:
    if x.dtype.kind != "c":
        return function(x)
    return from_parts(function(real(x)), function(imag(x)))


def squared_size(x: Node) -> Node:
    parts = [real(x), imag(x)] if x.dtype.kind == "c" else [x]
    return functools.reduce(operator.add, [each * each for each in parts])


def broadcast_shape(operation: str, shapes: Sequence[Shape]) -> Shape:
    whole = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != whole:
            rank = max(len(shape), len(whole))
            a, b = ((1,) * (rank - len(each)) + each for each in (whole, shape))
            if any(m != n and m != 1 and n != 1 for m, n in zip(a, b, strict=True)):
                listed = " and ".join(map(str, shapes))
                raise ArgumentError(f"{operation}: shapes {listed} do not broadcast")
            whole = tuple([n if m == 1 else m for m, n in zip(a, b, strict=True)])
    return whole


def in_order(roots: Sequence[Node], ends: Container[Node] = ()) -> list[Node]:
    """Every node once, after its operands, without those that only `ends` lead to. It uses no
    recursion, since chains can be long."""
    done: dict[Node, None] = {}
    stack = list(reversed(roots))
    while stack:
        node = stack[-1]
        waiting = [] if node in ends else [each for each in node.operands if each not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def kind_of(value: Any) -> Any:
    """What `promote` takes for a node or a number."""
    value = value.value if isinstance(value, Given) else value
    kinds = (each for each in (int, complex) if isinstance(value_of(value), each))
    weak = next(kinds, float)
    return getattr(value, "dtype", BOOL if isinstance(value, bool) else weak)


def _widened(value: Any, own: Any, other: Any) -> Any:
    """NumPy compares an array with any Python integer, even one that its dtype cannot hold."""
    if own is not int or other.kind not in "iu":
        return own
    for dtype in (other, *map(np.dtype, ("i4", "i8", "u8"))):
        if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return own if dtype is other else dtype
    return own


def _compare_beyond(
    operation: Operation, operands: Sequence[Argument], values: Sequence[Any]
) -> Node | None:
    """With a Python integer that no dtype of the array's kind holds, and that so lies between all
    of its finite values and an infinity."""
    side = 1 if isinstance(operands[0], Node) else 0
    array, number = operands[1 - side], values[side]
    if type(number) is not int or not isinstance(array, Node):
        return None
    check_numeric(operation.name, array.dtype)
    is_float = array.dtype.kind in "fc"
    if (abs(number) < 2**1024 - 2**970) if is_float else -(2**63) <= number < 2**64:
        return None
    sign, order = 1 if number > 0 else -1, 1 if side else -1
    short, past = (bool(operation.rule(*(own, sign)[::order])) for own in (0, 2 * sign))
    is_past = apply(op.EQUAL, array, sign * math.inf)
    return where(
        apply(op.EQUAL, array, array), where(is_past, past, short), operation is op.NOT_EQUAL
    )


def _compare_mixed(operation: Operation, a: Node, b: Node) -> Node:
    """int64 against uint64, which have no type in common."""
    signed, unsigned = (a, b) if a.dtype.kind == "i" else (b, a)
    if_negative = operation.rule(*((-1, 0) if signed is a else (0, -1)))
    compared = apply(operation, cast(a, unsigned.dtype), cast(b, unsigned.dtype))
    return where(signed < 0, bool(if_negative), compared)
