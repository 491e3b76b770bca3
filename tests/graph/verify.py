"""Checks of a graph. `conftest.py` applies them to every graph that any test builds."""

import dataclasses
import functools
import inspect
import math
import types
import typing
from collections.abc import Callable, Sequence

import numpy as np

from emcompute.compiler.codegen.formula import Kind
from emcompute.core.symbols import Symbol
from emcompute.graph.functions import Called
from emcompute.graph.nodes import Node, in_order
from emcompute.graph.primitives import Gather, Primitive, Routine, Shifted
from emcompute.graph.printing import describe

#: How many operands a node has, for the kinds and primitives that settle it.
COUNTS = {Kind.INPUT: 0, Kind.NUMBER: 0, Kind.CONSTANT: 0, Kind.RESULT: 0, Kind.CHECK: 3}
COUNTS |= {Kind.CAST: 1, Kind.VIEW: 1, Kind.PRODUCT: 2, Gather: 1, Shifted: 2}


def has_type(value, kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(has_type(value, part) for part in parts)
    if origin in (tuple, list, Sequence):
        is_uniform = origin is not tuple or parts[-1] is ...
        wanted = parts[:1] * len(value) if is_uniform and isinstance(value, origin) else parts
        is_sequence = isinstance(value, origin) and len(value) == len(wanted)
        return is_sequence and all(map(has_type, value, wanted))
    if origin is Callable or kind is typing.Any or isinstance(kind, str | typing.ForwardRef):
        return origin is not Callable or callable(value)
    return isinstance(
        value, {float: int | float, complex: int | float | complex}.get(kind, origin or kind)
    )


@functools.cache
def declared(function):
    return function.declared


def parameters(primitive):
    """Each one's name, type and value."""
    if not isinstance(primitive, Called):
        return [(f.name, f.type, getattr(primitive, f.name)) for f in dataclasses.fields(primitive)]
    function, *values = primitive.call
    pairs = zip(declared(function), values, strict=False)
    return [(each.name, each.annotation, value) for each, value in pairs]


def fits(shape, whole):
    return len(shape) <= len(whole) and all(
        n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False)
    )


def problems(node):
    primitive, operands = node.primitive, node.operands
    if not isinstance(primitive, Primitive) or node.kind is not primitive.kind:
        yield "it has no primitive of its kind"
    if not isinstance(node.dtype, np.dtype) or any(type(n) is not int or n < 0 for n in node.shape):
        yield "its dtype or its shape is none"
    if len(operands) != COUNTS.get(type(primitive), COUNTS.get(node.kind, len(operands))):
        yield f"it has {len(operands)} operands"
    if not all(isinstance(each, Node) for each in operands):
        yield "an operand is no node"
    for name, kind, value in parameters(primitive):
        if kind is inspect.Parameter.empty or not has_type(value, kind):
            yield f"its parameter {name} is {value!r}, and is declared as {kind}"
    if node.kind in (Kind.APPLY, Kind.CAST, Kind.GATHER):
        if not all(fits(each.shape, node.shape) for each in operands):
            yield "an operand does not broadcast to it"
    elif node.kind is Kind.REDUCE:
        if math.prod(primitive.kept) != node.size:
            yield "it has not one element for each row"
        if not all(fits(each.shape, primitive.shape) for each in operands):
            yield "an operand does not broadcast to what it reduces"
    elif node.memory is not None and node.memory.shape != node.shape:
        yield "its memory has another shape"
    elif isinstance(primitive, Called | Routine):
        same = primitive.body if node.kind is Kind.CALL else primitive.is_in_place and operands[0]
        if same and (same.shape, same.dtype) != (node.shape, node.dtype):
            yield "its shape or dtype is not that of what it stands for"


def verify(roots):
    for node in in_order(roots):
        if any(isinstance(length, Symbol) for length in node.shape):
            return  # The same graph has just been verified with real lengths.
        for problem in problems(node):
            raise AssertionError(f"{describe([node])}\nIn the last node, {problem}.")
