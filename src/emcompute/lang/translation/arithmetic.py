"""Conversions, operators and element-wise functions on a kernel's numbers and vectors.

The library's graph says in which dtypes a function works, and `codegen` has its code, so a kernel
gives the results that arrays do.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.calls import applying
from ...compiler.codegen import operations as op
from ...compiler.codegen.bits import fraction_bits
from ...compiler.codegen.operations import Operation
from ...compiler.ir import Value
from ...core.layout import DType
from ...core.promotion import BOOL, INT, check_keeps_parts, promote
from ...errors import ArgumentError
from ...graph import nodes
from ...graph.derivatives import Composite
from ...graph.functions import Call
from ...graph.nodes import Given, Node
from ...graph.primitives import Apply, Cast, Primitive, Produced, Uniform
from ...plans.plan import Number
from . import integers
from .values import NumberType, Traced, Vec, described, is_traced, joined, leaves, mapped, range_of
from .values import varies as any_varies
from .writer import Writer

_SYMBOLS = {
    op.LESS: "<",
    op.LESS_EQUAL: "<=",
    op.GREATER: ">",
    op.GREATER_EQUAL: ">=",
    op.EQUAL: "==",
    op.NOT_EQUAL: "!=",
}
#: Operators on constants are Python's own.
PYTHONS: dict[Operation | None, Any] = {
    op.ADD: operator.add,
    op.SUBTRACT: operator.sub,
    op.MULTIPLY: operator.mul,
    op.DIVIDE: operator.truediv,
    op.FLOOR_DIVIDE: operator.floordiv,
    op.REMAINDER: operator.mod,
    op.AND: operator.and_,
    op.OR: operator.or_,
    op.XOR: operator.xor,
    op.POW: operator.pow,
    op.LEFT_SHIFT: operator.lshift,
    op.RIGHT_SHIFT: operator.rshift,
    op.ABS: abs,
    op.NEGATIVE: operator.neg,
    op.INVERT: operator.invert,
    op.LESS: operator.lt,
    op.LESS_EQUAL: operator.le,
    op.EQUAL: operator.eq,
    op.GREATER: operator.gt,
    op.GREATER_EQUAL: operator.ge,
    op.NOT_EQUAL: operator.ne,
}
_POWERS_OF_TWO = {2.0**n for n in range(-126, 127)}
_TYPES = {"b": BOOL, "i": int, "u": int, "f": float, "c": complex}


def stand_in(k: Writer, dtype: DType) -> Node:
    """For a value of the kernel, in a graph."""
    return Node(k.target, Produced(), dtype, ())


def noted(k: Writer, value: Value, step: Primitive, dtype: DType, *operands: Traced) -> Value:
    """Say, for the sake of a gradient, which step has given a value."""
    if k.marks is None:
        return value
    node = Node(k.target, step, dtype, (), *[stand_in(k, x.dtype) for x in operands])
    return k.marked(value, node, *[x.value for x in operands])


def cast(k: Writer, x: Any, dtype: DType, is_weak: bool = False) -> Traced:
    """As `astype`: integers wrap."""
    if isinstance(x, int | float) and dtype.kind in "fc":  # It is rounded only once.
        return k.literal(x, NumberType(dtype, is_weak))
    own = k.traced(x)
    check_keeps_parts("a cast", own.type.dtype, dtype)
    kind = NumberType.whole(dtype, is_weak, own.type.varies)
    is_exact = own.type.is_integer and dtype.kind in "iu" and own.type.fits(dtype)
    if is_exact:
        kind = kind._replace(low=own.type.low, high=own.type.high)
    if own.type.dtype == dtype:
        return Traced(own.value, kind, own.most)
    if is_exact and not isinstance(x, Traced):
        return k.literal(x, kind)
    codec = k.codec(dtype)
    value = codec.cast(own.value)
    if is_exact:
        return Traced(value, kind, own.most)
    return Traced(noted(k, codec.narrowed(value), Cast(), dtype, own), kind)


def converted(k: Writer, x: Any, dtype: DType, is_weak: bool = False) -> Traced:
    """As an assignment to an array in NumPy, where only its own numbers wrap, and only into an
    unsigned dtype."""
    kind = k.type_of(x)
    check_keeps_parts("an assignment", kind.dtype, dtype)
    if not isinstance(x, Traced):
        return k.literal(x, NumberType(dtype, is_weak))
    if dtype.kind == "i" or (dtype.kind == "u" and kind.is_weak):
        return fitted(k, x, dtype, is_weak)
    return cast(k, x, dtype, is_weak)


def fitted(k: Writer, x: Traced, dtype: DType, is_weak: bool = False) -> Traced:
    """A number as an integer dtype. One that does not fit is a fault."""
    kind, (low, high), found = x.type, range_of(dtype), cast(k, x, dtype, is_weak)
    if kind.is_integer and kind.fits(dtype):
        return found
    if kind.is_integer:
        low, high = max(low, kind.low), min(high, kind.high)
        if low > high:
            raise ArgumentError(f"this integer never fits {dtype}; use a wider type")
        tests = [x.value >= low] * (low > kind.low) + [x.value <= high] * (high < kind.high)
        found = Traced(found.value, found.type._replace(low=low, high=high))
    else:
        below, above = (k.const(float(end), x.value.type) for end in (low - 1, high + 1))
        is_rounded = high > 1 << fraction_bits(x.value) and low
        tests = [
            (op.GREATER_EQUAL if is_rounded else op.GREATER).code(k, x.value, below),
            x.value < above,
        ]
    problem = f"a value does not fit {dtype}; cast it, as with np.{dtype}(x), or use a wider type"
    k.check(functools.reduce(Value.__and__, tests), kind.varies, "limit", problem)
    return found


def truth(k: Writer, x: Any) -> Traced | bool:
    if isinstance(x, Traced):
        return cast(k, x, BOOL, True)
    if isinstance(x, Vec | np.ndarray) or hasattr(x, "description"):
        raise ArgumentError(f"{described(x)} is neither true nor false; use any() or all()")
    return bool(k.constants.outcome(bool, x))


def each(function: Callable[..., Any], *values: Any) -> Any:
    """A function of numbers, on vectors and matrices too, which broadcast as in NumPy."""
    depths = [depth(x) for x in values]
    if not max(depths):
        return function(*values)
    outer = [x for x, own in zip(values, depths, strict=True) if own == max(depths)]
    if len({*map(len, outer)} - {1}) > 1:
        raise ArgumentError(f"{' and '.join(map(described, outer))} do not broadcast")
    columns = [
        [x[n % len(x)] if own == max(depths) else x for x, own in zip(values, depths, strict=True)]
        for n in range(max(map(len, outer)))
    ]
    return Vec([each(function, *column) for column in columns])


def depth(x: Any) -> int:
    return 1 + depth(x[0]) if isinstance(x, tuple) and x else 0


def alike(k: Writer, x: Any) -> Any:
    """A vector or tuple with its numbers promoted to one type."""
    kinds = [k.type_of(leaf) for leaf in leaves(x)]
    if all(kind.is_weak for kind in kinds):
        whole: Any = functools.reduce(joined, kinds)  # type: ignore[arg-type]
        dtype, is_weak = whole.dtype, True
    else:
        dtype, is_weak = promote(*map(for_promotion, kinds)), False
    python = _TYPES[dtype.kind] if is_weak and dtype != BOOL else dtype.type

    def one(leaf: Any) -> Any:
        if isinstance(leaf, Traced):
            return converted(k, leaf, dtype, is_weak)
        k.literal(leaf, NumberType(dtype))  # It raises if the constant does not fit.
        return bool(leaf) if is_weak and dtype == BOOL else python(leaf)  # type: ignore[operator]

    return mapped(one, x)


def for_promotion(kind: NumberType) -> Any:
    return _TYPES[kind.dtype.kind] if kind.is_weak else kind.dtype


def chosen(k: Writer, condition: Traced, a: Any, b: Any) -> Traced:
    """One of two numbers, both of which have been computed."""
    x, y = map(k.traced, alike(k, (a, b)))
    kind: Any = joined(x.type, y.type)
    x, y = (cast(k, each, kind.dtype) for each in (x, y))
    is_varying = kind.varies or condition.type.varies
    value = k.select(condition.value, x.value, y.value)
    value = noted(k, value, Apply(op.WHERE), kind.dtype, condition, x, y)
    return Traced(value, kind._replace(varies=is_varying))


def operated(k: Writer, operation: Operation, *values: Any) -> Any:
    return applied(k, applying(operation), values)


def applied(k: Writer, call: Call, values: Sequence[Any]) -> Any:
    """One of the library's element-wise calls on numbers."""
    kinds = [k.type_of(x) for x in values]
    operation = getattr(call[0].build, "args", [op.POW if call == applying(op.POW) else None])[0]
    are_integers, are_weak = all(x.is_integer for x in kinds), all(x.is_weak for x in kinds)
    if not is_traced(*values) and (operation in PYTHONS or call[0].on_host):
        with np.errstate(all="ignore"):
            found = PYTHONS.get(operation, call[0].on_host)(*call[1:], *values)
        return np.asarray(found).item() if are_weak and operation not in PYTHONS else found
    are_bools = all(kind.dtype == BOOL for kind in kinds)
    if are_integers and operation in _SYMBOLS and not are_bools:
        return _compared(k, operation, *map(k.traced, values))
    if are_integers and are_weak and not (are_bools and operation in (op.AND, op.OR, op.XOR)):
        if operation in integers.OPERATIONS:
            return integers.combined(k, operation, *map(k.traced, values))
        if operation in (op.NEGATIVE, op.ABS):
            negated = operated(k, op.SUBTRACT, 0, values[0])
            if operation is op.NEGATIVE:
                return negated
            size = operated(k, op.MAXIMUM, negated, values[0])
            return Traced(size.value, size.type._replace(low=max(size.type.low, 0)))
        if operation is op.INVERT and are_bools:
            raise ArgumentError("Python's ~True is -2; use not")
        if operation is op.INVERT:
            return operated(k, op.SUBTRACT, -1, values[0])
    if operation is op.POW and are_integers and kinds[1].low < 0 and isinstance(values[1], Traced):
        k.check(
            values[1].value >= 0, kinds[1].varies, "argument", "an integer's exponent is negative"
        )
    result = _through_graph(k, call, operation, values, are_weak)
    if are_integers and operation in integers.OPERATIONS and result.type.dtype.kind in "iu":
        low, high = integers.bounds(operation, *kinds)
        is_plain = operation not in (op.LEFT_SHIFT, op.RIGHT_SHIFT) or kinds[1].low >= 0
        narrower = result.type._replace(low=low, high=high)
        if is_plain and narrower.fits(narrower.dtype):
            return Traced(result.value, narrower)
    return result


def _compared(k: Writer, operation: Operation, a: Traced, b: Traced) -> Traced:
    """Integers compare by their values, whatever their types."""
    options = [INT, *[np.dtype(code) for code in ("u4", "i8", "u8")]]
    dtype = next((x for x in options if a.type.fits(x) and b.type.fits(x)), None)
    if dtype is None:
        strong = [cast(k, x, x.type.dtype) for x in (a, b)]
        return _through_graph(k, applying(operation), operation, strong, False)
    x, y = (_as_integer(k, each, dtype) for each in (a, b))
    kind = NumberType.whole(BOOL, True, any_varies(a, b))
    result = Traced(k.binary(symbol := _SYMBOLS[operation], x, y), kind)
    if symbol[0] in "<>":
        k.prover.compare(result, *((a, b) if symbol[0] == "<" else (b, a)), "=" not in symbol)
    return result


def _as_integer(k: Writer, x: Traced, dtype: DType) -> Value:
    return cast(k, x if x.value._constant is None else int(x.value._constant), dtype).value


def _through_graph(
    k: Writer, call: Call, operation: Operation | None, values: Sequence[Any], are_weak: bool
) -> Traced:
    def built(operands: Sequence[Any]) -> tuple[Node, dict[Node, Value]]:
        arguments: list[Any] = []
        known = {}
        for position, x in enumerate(operands):
            kind = k.type_of(x)
            if not kind.is_weak or (isinstance(x, Traced) and (are_weak or kind.dtype == BOOL)):
                arguments.append(stand_in(k, kind.dtype))
                known[arguments[-1]] = k.traced(x).value
            else:  # The graph may know a constant, and of any other number only its kind.
                python: Any = _TYPES[kind.dtype.kind]
                arguments.append(Given(position, python(1) if isinstance(x, Traced) else x))
        if operation is op.POW:
            return nodes.apply(operation, *arguments), known
        return call[0].expand(call[1:], arguments), known

    values = values if is_traced(*values) else [k.traced(values[0]), *values[1:]]
    root, known = built(values)
    if are_weak and any(node.dtype.kind in "fc" for node in nodes.in_order([root])):
        # NumPy's rules would take integers to float64, where Python's numbers have `k.floats`.
        first = int(operation is op.WHERE)
        floats = [
            cast(k, x, k.floats, True) if _needs_floats(k, x, not n) else x
            for n, x in enumerate(values[first:])
        ]
        values = [*values[:first], *floats]
        root, known = built(values)
    value = evaluated(k, root, known, values)
    is_weak = are_weak or bool(operation and operation.is_comparison)
    return Traced(value, NumberType.whole(root.dtype, is_weak, any_varies(*values)))


def _needs_floats(k: Writer, x: Any, is_first: bool) -> bool:
    """A constant can stay one, unless it would leave the choice of a dtype to NumPy."""
    kind = k.type_of(x).dtype.kind
    return kind in "biu" if isinstance(x, Traced) else is_first and kind != "c"


def _plain(k: Writer, operation: Operation, a: Value, *others: Value) -> Value | None:
    """The GPU's own instruction, where it is as accurate as the general code for these operands. A
    kernel's loops are often bound by arithmetic, where arrays are bound by memory."""
    if a.type.kind != "f":
        return None
    if operation is op.DIVIDE and a._constant == 1:  # Only powers of two have exact reciprocals.
        return a / others[0]
    if operation is op.DIVIDE and abs(others[0]._constant or 0) in _POWERS_OF_TWO:
        return a * (1 / float(others[0]._constant or 0))
    if k.dialect.keeps_nan and operation is op.SQRT:
        return k.unary("sqrt", a)
    if k.dialect.keeps_nan and _SYMBOLS.get(operation, "=")[0] in "<>":
        # With one operand hidden, the driver cannot make a `min` of it, which would skip a NaN.
        pair = (k.opaque(a), *others) if a._constant is None else (a, k.opaque(others[0]))
        return k.binary(_SYMBOLS[operation], *pair)
    return None


def evaluated(k: Writer, root: Node, known: dict[Node, Value], numbers: Sequence[Any]) -> Value:
    """The code of an element-wise graph, whose inputs are `known`."""
    for node in nodes.in_order([root], known):
        if node in known:
            continue
        codec, operands = k.codec(node.dtype), [known[each] for each in node.operands]
        match node.primitive:
            case Uniform(Number(position)):
                known[node] = converted(k, numbers[position], node.dtype).value
            case Uniform(bytes(data)):
                known[node] = k.traced(np.frombuffer(data, node.dtype)[0]).value
            case Cast():
                known[node] = codec.narrowed(codec.cast(operands[0]))
            case Apply(operation):
                code = operation.code_for(operands[0].type.kind == "c", node.dtype.itemsize)
                found = _plain(k, operation, *operands)
                known[node] = codec.narrowed(code(k, *operands) if found is None else found)
            case Composite(function) as whole:
                plain = k.target._replace(is_abstract=False)
                own = [Node(plain, Produced(), each.dtype, ()) for each in node.operands]
                given = dict(zip(own, operands, strict=True))
                known[node] = evaluated(k, function(*whole.on(own)), given, numbers)
            case _:
                raise ArgumentError("this function takes arrays; a kernel has element-wise ones")
        if operands and k.marks is not None:
            pairs = zip(operands, node.operands, strict=True)
            inputs = [Traced(x, NumberType(each.dtype)) for x, each in pairs]
            known[node] = noted(k, known[node], node.primitive, node.dtype, *inputs)
    return known[root]
