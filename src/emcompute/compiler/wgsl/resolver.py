"""Works out the types and constant values that a module's declarations name."""

import re
from collections.abc import Callable
from typing import Any

from ...errors import EMComputeError, LimitError, UnsupportedError
from . import arithmetic
from .arithmetic import TypedNumber
from .parser import ParsedModule
from .tree import Declaration, Expr
from .types import (
    SCALARS,
    ArrayType,
    DataType,
    MatrixType,
    PointerType,
    SamplerType,
    ScalarType,
    StructType,
    TextureType,
    ValueType,
    VectorType,
)

#: Each level of nested structs can double the members, and so the work of a short source.
MAX_MEMBERS = 1 << 14
SHAPED = re.compile(r"(?:vec([234])|mat([234])x([234]))([fhiu]?)$")
_SHORTHAND = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
_CONCRETE = {"int": "i32", "float": "f32"}
_TEXTURE = re.compile(r"texture_(storage_)?(depth_)?(multisampled_)?((?:[123]d|cube)(?:_array)?)$")


class Resolver:
    """Evaluates on demand, so that a constant which the host never needs cannot cause an error.

    A value is a TypedNumber, a list (vector, array, or the columns of a matrix) or a dict (struct).
    """

    def __init__(self, module: ParsedModule) -> None:
        self._module = module
        self._source = module.source
        #: Known constants and overrides.
        self.values: dict[Declaration, Any] = {}
        #: Until this is set, an override has no value, not even its default, and an array whose
        #: size is an override has no count.
        self.has_overrides = False
        self._types: dict[Declaration, DataType] = {}

    def integer(self, node: Expr) -> int:
        try:
            return int(self.value(node).value)
        except (ArithmeticError, ValueError) as error:  # Only an override's value can do this.
            raise self._source.error(f"this has no value: {error}", node.start) from None

    def known(self, node: Expr) -> Any:
        """The value of a node, or None if it cannot be worked out."""
        try:
            return self.value(node)
        except (EMComputeError, ArithmeticError, ValueError, RecursionError):
            return None

    def attribute(self, declaration: Declaration, name: str) -> int | None:
        found = declaration.attributes.get(name)
        return None if found is None else self.integer(found.arguments[0])

    def type_of(self, declaration: Declaration) -> DataType:
        if declaration.type is not None:
            return self.type(declaration.type)
        assert declaration.value is not None
        inferred = self.value(declaration.value).type
        return SCALARS[_CONCRETE.get(inferred, inferred)]

    def value_type(self, node: Expr) -> ValueType:
        """The type that a node names, which may also be a pointer, a texture or a sampler."""
        node = self._module.unaliased(node)
        name, arguments = node.text, node.children
        if name in self._module.declarations:
            return self.type(node)
        if name == "ptr":
            return PointerType(self.type(arguments[1]))
        if name in ("sampler", "sampler_comparison"):
            return SamplerType(name != "sampler")
        if not (texture := _TEXTURE.match(name)):
            return self.type(node)
        is_storage, is_depth, is_multisampled, dimension = texture.groups()
        dimension = dimension.replace("_", "-")
        if is_storage:
            texel, access = (argument.text for argument in arguments)
            channel = {"uint": "u32", "sint": "i32"}.get(texel[-4:], "f32")
            return TextureType(f"{name}<{texel}, {access}>", dimension, channel, texel, access)
        channel = "depth" if is_depth else str(self.type(arguments[0]))
        text = name if is_depth else f"{name}<{channel}>"
        return TextureType(text, dimension, channel, multisampled=bool(is_multisampled))

    def type(self, node: Expr) -> DataType:
        name, arguments = node.text, node.children
        if declaration := self._module.declarations.get(name):
            if declaration not in self._types:
                self._types[declaration] = self._declared_type(declaration)
            return self._types[declaration]
        if name in SCALARS:
            return SCALARS[name]
        if name == "array":
            is_sized = len(arguments) > 1 and (self.has_overrides or self.known(arguments[1]))
            count = self.integer(arguments[1]) if is_sized else None
            if count is not None and count < 1:
                raise self._source.error(f"an array cannot have {count} elements", node.start)
            return ArrayType(self.type(arguments[0]), count)
        if name.startswith("subgroup_matrix_"):  # It is opaque, so only its name matters.
            component = self._module.unaliased(arguments[0]).text
            sizes = ", ".join(str(self.integer(size)) for size in arguments[1:])
            return StructType(f"{name}<{component}, {sizes}>", [("", SCALARS["u32"], None, None)])
        shaped = SHAPED.match(name)
        if name != "atomic" and not shaped:
            raise UnsupportedError(f"{self._source.where(node.start)}: {name} is not supported")
        scalar = self.type(arguments[0]) if arguments else SCALARS[_SHORTHAND[name[-1]]]
        assert isinstance(scalar, ScalarType)
        if not shaped:
            return ScalarType(scalar.name, scalar.size, scalar.code, scalar.numpy, atomic=True)
        if shaped[1]:
            return VectorType(scalar, int(shaped[1]))
        return MatrixType(VectorType(scalar, int(shaped[3])), int(shaped[2]))

    def _declared_type(self, declaration: Declaration) -> DataType:
        if declaration.kind == "alias":
            return self.type_of(declaration)
        fields = [
            (m.name, self.type_of(m), self.attribute(m, "align"), self.attribute(m, "size"))
            for m in declaration.members
        ]
        kind = StructType(declaration.name, fields)
        if kind.parts > MAX_MEMBERS:
            raise LimitError(
                f"{self._source.where(declaration.start)}: {kind} has more than {MAX_MEMBERS:,} "
                "members, counting those of the structs in it; use arrays"
            )
        return kind

    def value(self, node: Expr) -> Any:
        if node.kind == "binary" and node.text in ("&&", "||"):
            left = self.value(node.children[0])
            return left if decides(node, left) else self.value(node.children[1])
        return self.result(node, [self.value(operand) for operand in node.operands])

    def result(self, node: Expr, operands: list[Any]) -> Any:
        """The value of a node whose operands have these values."""
        if node.kind == "number":
            return arithmetic.literal(node.text)
        if node.kind == "name":
            return self._named(node)
        if node.kind == "call":
            value = self._call(node.children[0], operands)
            return _settled(value, node.children[-1]) if node.text == "select" else value
        if node.kind == "index":
            if not 0 <= operands[1].value < len(operands[0]):
                raise ValueError("an index is out of range")
            return _settled(operands[0][operands[1].value], node.children[1])
        if node.text in ("<<", ">>"):
            operands[0] = _settled(operands[0], node.children[1])
        if node.kind != "member":
            return self._apply(node, operands)
        if isinstance(operands[0], dict):
            return operands[0][node.text]
        picked = [operands[0]["xyzwrgba".index(letter) % 4] for letter in node.text]
        return picked if len(picked) > 1 else picked[0]

    def _named(self, node: Expr) -> Any:
        if node.text in ("true", "false"):
            return TypedNumber(node.text == "true", "bool")
        declaration = self._module.declaration_of(node)
        if declaration not in self.values:
            kinds = ("const", "override") if self.has_overrides else ("const",)
            if declaration is None or declaration.kind not in kinds or declaration.value is None:
                raise self._not_constant(node)
            value = self.value(declaration.value)
            if declaration.type is not None or declaration.kind == "override":
                value = _conform(value, self.type_of(declaration))
            self.values[declaration] = value
        return self.values[declaration]

    def _call(self, callee: Expr, arguments: list[Any]) -> Any:
        name, declaration = callee.text, self._module.declaration_of(callee)
        shaped = SHAPED.match(name)
        if declaration is not None:
            if declaration.kind == "fn":
                raise self._not_constant(callee)
        elif name == "array" and not callee.children:
            return _unified(arguments)
        elif shaped and not shaped[4] and not callee.children:
            return _arranged(arguments, int(shaped[1] or shaped[2]), int(shaped[3] or 0))
        elif not (shaped or name == "array" or name in SCALARS):
            return self._apply(callee, arguments)
        kind = self.type(callee)
        if not arguments:
            return _conform(None, kind)
        if isinstance(kind, VectorType | MatrixType):
            rows = kind.element.count if isinstance(kind, MatrixType) else 0
            return _conform(_arranged(arguments, kind.count, rows), kind)
        if isinstance(kind, StructType):
            return _conform(dict(zip((m.name for m in kind.members), arguments, strict=True)), kind)
        return _conform(arguments[0] if isinstance(kind, ScalarType) else arguments, kind)

    def _apply(self, node: Expr, operands: list[Any]) -> Any:
        is_plain = node.kind != "name" or node.text in arithmetic.ELEMENTWISE
        try:
            if is_plain and all(type(operand) is TypedNumber for operand in operands):
                return arithmetic.apply(node.text, operands)
            from . import composites

            if node.text == "bitcast":
                return composites.bitcast(operands[0], self.type(node.children[0]))
            return composites.apply(node.text, *operands)
        except (KeyError, IndexError):
            raise self._not_constant(node) from None

    def _not_constant(self, node: Expr) -> UnsupportedError:
        return UnsupportedError(
            f"{self._source.where(node.start)}: '{node.text}' is not supported in an expression "
            "that sets a size, a binding or an override's type; write the value out"
        )


def decides(node: Expr, left: Any) -> bool:
    """Whether the node is a && or || that short-circuits when its left operand is `left`."""
    return node.text in ("&&", "||") and left == TypedNumber(node.text == "||", "bool")


def _settled(value: Any, choice: Expr) -> Any:
    """A value that is shifted, indexed or selected by a run-time `choice` cannot stay abstract."""
    if all(node.local is None or node.local.kind == "const" for node in choice.walk()):
        return value
    return mapped(lambda x: arithmetic.convert(x.value, _CONCRETE.get(x.type, x.type)), value)


def flattened(value: Any) -> list[Any]:
    """The numbers, or the structs, in a value."""
    return [x for item in value for x in flattened(item)] if isinstance(value, list) else [value]


def mapped(function: Callable[[TypedNumber], Any], value: Any) -> Any:
    """A value of the same shape, with `function` applied to each of its numbers."""
    if isinstance(value, dict):
        return {name: mapped(function, member) for name, member in value.items()}
    return [mapped(function, x) for x in value] if isinstance(value, list) else function(value)


def _unified(values: list[Any]) -> list[Any]:
    """The values, with all of their numbers converted to a common type."""
    numbers = flattened(values)
    if isinstance(numbers[0], dict):
        return values
    kind = arithmetic.common_type(numbers)
    return [mapped(lambda number: arithmetic.convert(number.value, kind), each) for each in values]


def _arranged(arguments: list[Any], count: int, rows: int) -> list[Any]:
    """A constructor's arguments as a vector, or if there are rows, as a matrix."""
    *given, zero = _unified([*flattened(arguments), TypedNumber(0, "float" if rows else "int")])
    flat = given or [zero]
    if len(flat) == 1:
        flat *= count * (rows or 1)
    if len(flat) != count * (rows or 1):
        raise ValueError("a constructor has the wrong number of components")
    return [flat[start : start + rows] for start in range(0, len(flat), rows)] if rows else flat


def _conform(value: Any, kind: DataType) -> Any:
    """`value` converted to the type `kind`. None stands for the type's zero."""
    if isinstance(kind, ScalarType):
        return arithmetic.cast(value or TypedNumber(0, "int"), kind.name)
    if isinstance(kind, StructType):
        return {m.name: _conform(value and value[m.name], m.type) for m in kind.members}
    if value is None:
        return [_conform(None, kind.element)] * (kind.count or 0)
    return [_conform(item, kind.element) for item in value]
