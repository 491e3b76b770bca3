"""Works out the types and constant values that a module's declarations name."""

import re
from typing import Any

from ..errors import LimitError, UnsupportedError
from . import arithmetic
from .arithmetic import Number
from .declarations import Declaration
from .source import Source
from .syntax import Node
from .types import SCALARS, Array, Matrix, Scalar, Struct, Type, Vector

#: Each level of nested structs can double the members, and so the work of a short source.
MAX_MEMBERS = 1 << 14
_SHAPED = re.compile(r"(?:vec([234])|mat([234])x([234]))([fhiu]?)$")
_SHORTHAND = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}


class Resolver:
    """Evaluates on demand, so what the host need not know cannot get in the way.

    A value is a Number, a list (vector or array) or a dict (struct).
    """

    def __init__(self, source: Source, declarations: dict[str, Declaration]) -> None:
        self.source = source
        self.declarations = declarations
        #: Known constants and overrides, by name.
        self.values: dict[str, Any] = {}
        self._types: dict[str, Type] = {}

    def integer(self, node: Node) -> int:
        try:
            return int(self.value(node).value)
        except (ArithmeticError, ValueError) as error:  # Only an override's value can do this.
            raise self.source.error(f"this has no value: {error}", node.start) from None

    def attribute(self, declaration: Declaration, name: str) -> int | None:
        found = declaration.attributes.get(name)
        return None if found is None else self.integer(found.arguments[0])

    def type_of(self, declaration: Declaration) -> Type:
        if declaration.type is not None:
            return self.type(declaration.type)
        assert declaration.value is not None
        inferred = self.value(declaration.value).type
        return SCALARS[{"int": "i32", "float": "f32"}.get(inferred, inferred)]

    def type(self, node: Node) -> Type:
        name, arguments = node.text, node.children
        if name in self.declarations:
            if name not in self._types:
                self._types[name] = self._declared_type(self.declarations[name])
            return self._types[name]
        if name in SCALARS:
            return SCALARS[name]
        if name == "array":
            count = self.integer(arguments[1]) if len(arguments) > 1 else None
            if count is not None and count < 1:
                raise self.source.error(f"an array cannot have {count} elements", node.start)
            return Array(self.type(arguments[0]), count)
        shaped = _SHAPED.match(name)
        if name != "atomic" and not shaped:
            raise UnsupportedError(
                f"{self.source.where(node.start)}: {name} is not supported; a kernel's bindings "
                "are storage and uniform buffers, not textures or samplers"
            )
        scalar = self.type(arguments[0]) if arguments else SCALARS[_SHORTHAND[name[-1]]]
        assert isinstance(scalar, Scalar)
        if not shaped:
            return Scalar(scalar.name, scalar.size, scalar.code, scalar.numpy, atomic=True)
        if shaped[1]:
            return Vector(scalar, int(shaped[1]))
        return Matrix(Vector(scalar, int(shaped[3])), int(shaped[2]))

    def _declared_type(self, declaration: Declaration) -> Type:
        if declaration.kind == "alias":
            return self.type_of(declaration)
        fields = [
            (m.name, self.type_of(m), self.attribute(m, "align"), self.attribute(m, "size"))
            for m in declaration.members
        ]
        kind = Struct(declaration.name, fields)
        if kind.parts > MAX_MEMBERS:
            raise LimitError(
                f"{self.source.where(declaration.start)}: {kind} has more than {MAX_MEMBERS:,} "
                "members, counting those of the structs in it; use arrays"
            )
        return kind

    def value(self, node: Node) -> Any:
        if node.kind == "number":
            return arithmetic.literal(node.text)
        if node.kind == "name":
            return self._named(node)
        if node.kind == "call":
            return self._call(node.children[0], [self.value(n) for n in node.children[1:]])
        operands = [self.value(child) for child in node.children]
        if node.kind == "index":
            return operands[0][operands[1].value]
        if node.kind != "member":
            return self._apply(node, operands)
        if isinstance(operands[0], dict):
            return operands[0][node.text]
        picked = [operands[0]["xyzwrgba".index(letter) % 4] for letter in node.text]
        return picked if len(picked) > 1 else picked[0]

    def _named(self, node: Node) -> Any:
        name = node.text
        if name in ("true", "false"):
            return Number(name == "true", "bool")
        if name not in self.values:
            declaration = self.declarations[name]
            assert declaration.value is not None  # Overrides without one have been given one.
            value = self.value(declaration.value)
            if declaration.type is not None or declaration.kind == "override":
                value = _conform(value, self.type_of(declaration))
            self.values[name] = value
        return self.values[name]

    def _call(self, callee: Node, arguments: list[Any]) -> Any:
        name = callee.text
        shaped = _SHAPED.match(name)
        if name.startswith("mat") and shaped:
            raise self._too_hard(callee)
        if name == "array" and not callee.children:
            return arguments
        if shaped and not shaped[4] and not callee.children:
            return _components(arguments or [Number(0, "int")], int(shaped[1]))
        if not (shaped or name == "array" or name in SCALARS or name in self.declarations):
            return self._apply(callee, arguments)
        kind = self.type(callee)
        if not arguments:
            return _conform(None, kind)
        if isinstance(kind, Vector):
            return _conform(_components(arguments, kind.count), kind)
        if isinstance(kind, Struct):
            return _conform(dict(zip((m.name for m in kind.members), arguments, strict=True)), kind)
        return _conform(arguments[0] if isinstance(kind, Scalar) else arguments, kind)

    def _apply(self, node: Node, operands: list[Any]) -> Any:
        widths = [len(operand) for operand in operands if isinstance(operand, list)]
        if widths:
            return [
                self._apply(node, [x[i] if isinstance(x, list) else x for x in operands])
                for i in range(widths[0])
            ]
        try:
            return arithmetic.apply(node.text, operands)
        except KeyError:
            raise self._too_hard(node) from None

    def _too_hard(self, node: Node) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source.where(node.start)}: '{node.text}' is not supported in an expression "
            "that sets a size, a binding or an override's type; write the value out"
        )


def _components(arguments: list[Any], count: int) -> list[Any]:
    flat = [x for item in arguments for x in (item if isinstance(item, list) else [item])]
    return flat * count if len(flat) == 1 else flat


def _conform(value: Any, kind: Type) -> Any:
    """`value` as a value of a type. None stands for the type's zero."""
    if isinstance(kind, Scalar):
        return arithmetic.convert(0 if value is None else value.value, kind.name)
    if isinstance(kind, Struct):
        return {m.name: _conform(value and value[m.name], m.type) for m in kind.members}
    if value is None:
        return [_conform(None, kind.element)] * (kind.count or 0)
    return [_conform(item, kind.element) for item in value]
