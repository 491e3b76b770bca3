"""A graph as text, with a line for each node."""

import dataclasses
from collections.abc import Sequence

from ..core.layout import Strided
from .functions import Called
from .nodes import Node, in_order


def describe(roots: Sequence[Node]) -> str:
    """Such as `%1 = sum(%0, axis=0, keepdims=False, dtype=None): float32[3]`."""
    names: dict[object, str] = {}
    lines = []
    for node in in_order(roots):
        names[node], primitive = f"%{len(names)}", node.primitive
        if isinstance(primitive, Called):
            function, *values = primitive.call
            name, operands = function.name, primitive.arguments
            parameters = list(zip(function.declared, values, strict=False))
        else:
            name, operands = type(primitive).__name__, node.operands
            fields = dataclasses.fields(primitive)  # type: ignore[arg-type]
            parameters = [(field, getattr(primitive, field.name)) for field in fields]
        parts = [names[x] if isinstance(x, Node) else f"number {x.position}" for x in operands]
        parts += [f"{declared.name}={_text(value, names)}" for declared, value in parameters]
        lines.append(f"{names[node]} = {name}({', '.join(parts)}): {node.dtype}{list(node.shape)}")
    return "\n".join(lines)


def _text(value: object, names: dict[object, str]) -> str:
    if isinstance(value, Strided):
        return f"<offset {value.offset}, strides {value.strides}>"
    if isinstance(value, Node):
        return names.get(value, "...")
    return str(getattr(value, "__name__", None) or getattr(value, "name", value))
