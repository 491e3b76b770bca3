"""Infers the types of expressions. A type that cannot be worked out stays None."""

import contextlib
import re
from collections.abc import Sequence

from ...errors import EMComputeError
from . import arithmetic
from .parser import ParsedModule
from .resolver import SHAPED, Resolver
from .tree import Declaration, Expr
from .types import (
    ABSTRACT_FLOAT,
    ABSTRACT_INT,
    CONCRETE,
    SCALARS,
    ArrayType,
    DataType,
    MatrixType,
    PointerType,
    ScalarType,
    StructType,
    TextureType,
    ValueType,
    VectorType,
    concrete,
    pointee,
    scalar_of,
    with_scalar,
)

_BOOL, _I32, _U32, _F32 = (SCALARS[name] for name in ("bool", "i32", "u32", "f32"))
_LITERALS = {**SCALARS, "int": ABSTRACT_INT, "float": ABSTRACT_FLOAT}
#: The built-in functions whose result always has the same type.
_FIXED: dict[str, DataType] = {
    r"all|any|subgroup(All|Any|Elect)": _BOOL,
    r"arrayLength|pack[24].*|dot4U8Packed|textureNum.*": _U32,
    r"dot4I8Packed": _I32,
    r"textureSampleCompare.*": _F32,
    r"unpack2x16.*": VectorType(_F32, 2),
    r"unpack4x8.*": VectorType(_F32, 4),
    r"unpack4xI8": VectorType(_I32, 4),
    r"unpack4xU8|subgroupBallot": VectorType(_U32, 4),
}
#: For some other functions, the number of leading arguments that have the result's type.
ALIKE = {"select": 2, "insertBits": 2, "extractBits": 1, "ldexp": 1}
GEOMETRY = ("cross", "faceForward", "normalize", "reflect", "refract", "distance", "length")
_RUNS_ON_THE_GPU = re.compile(r"atomic.+|texture.+|subgroup.+|quad.+|arrayLength|.+Barrier|.+Load")


def is_pure(module: ParsedModule, call: Expr) -> bool:
    """Whether a call is a constructor, or a built-in function of its arguments' values alone."""
    declaration = module.declaration_of(call)
    if declaration is not None:
        return declaration.kind != "fn"
    return not (_RUNS_ON_THE_GPU.fullmatch(call.text) or call.text in ("printf", "assert"))


class Inference:
    def __init__(self, module: ParsedModule, resolver: Resolver) -> None:
        self._module = module
        self._resolver = resolver
        self._done: set[Declaration] = set()
        self._types: dict[Declaration, ValueType | None] = {}

    def infer(self, declaration: Declaration) -> None:
        """Set `type` and `is_constant` on the nodes of a declaration at module scope."""
        if declaration in self._done or not declaration.nodes:
            return
        self._done.add(declaration)
        for node in declaration.nodes:
            with contextlib.suppress(EMComputeError, RecursionError):
                node.is_constant = self._is_constant(node)
                node.type = self._type(node)
                if scalar_of(node.type) is ABSTRACT_FLOAT and not node.is_constant:
                    node.type = concrete(node.type)  # As in `select(0.5, 2.0, is_large)`.

    def type_of(self, declaration: Declaration) -> ValueType | None:
        """The type of a variable's or a constant's value, or of a function's result."""
        if declaration not in self._types:
            kind = None
            if declaration.type is not None:
                kind = self._resolver.value_type(declaration.type)
            elif declaration.value is not None:
                self.infer(declaration)
                kind = declaration.value.type
            self._types[declaration] = kind if declaration.kind == "const" else concrete(kind)
        return self._types[declaration]

    def _is_constant(self, node: Expr) -> bool:
        if node.kind == "name":
            declaration = self._module.declaration_of(node)
            return declaration is None or declaration.kind in ("const", "struct", "alias")
        is_plain = node.kind != "call" or is_pure(self._module, node)
        return is_plain and all(child.is_constant for child in node.children)

    def _type(self, node: Expr) -> ValueType | None:
        kind, text = node.kind, node.text
        if kind == "name":
            declaration = self._module.declaration_of(node)
            if declaration is None:
                return _BOOL if text in ("true", "false") else None
            if declaration.kind == "var" and declaration.type is not None:
                return self._resolver.value_type(declaration.type)  # An atomic stays atomic.
            is_value = declaration.kind not in ("fn", "struct", "alias")
            return self.type_of(declaration) if is_value else None
        if kind == "number":
            return _LITERALS[arithmetic.literal(text).type]
        types = [child.type for child in node.children]
        if kind == "call":
            return self._call(node.children[0], types[1:])
        if kind == "binary":
            return _binary(text, *types)
        if kind == "string":
            return None
        whole = pointee(types[0])
        if kind == "unary":
            return PointerType(whole) if text == "&" else whole
        if isinstance(whole, StructType):
            return whole.types.get(text)
        if isinstance(whole, VectorType) and len(text) > 1:
            return VectorType(whole.element, len(text))
        return whole.element if isinstance(whole, VectorType | MatrixType | ArrayType) else None

    def _call(self, callee: Expr, types: list[ValueType | None]) -> ValueType | None:
        name, declaration = callee.text, self._module.declaration_of(callee)
        if declaration is not None and declaration.kind == "fn":
            return self.type_of(declaration)
        shaped = SHAPED.match(name)
        if declaration is None and name in ("bitcast", "subgroupMatrixLoad"):
            return self._resolver.type(callee.children[0])
        if declaration is None and name == "subgroupMatrixMultiplyAccumulate":
            return types[-1]
        if declaration is not None or callee.children or name in SCALARS or (shaped and shaped[4]):
            return self._resolver.type(callee)
        if shaped:
            scalar = scalar_of(_common([*types, ABSTRACT_FLOAT if shaped[2] else ABSTRACT_INT]))
            if scalar is None:
                return None
            vector = VectorType(scalar, int(shaped[1] or shaped[3]))
            return MatrixType(vector, int(shaped[2])) if shaped[2] else vector
        if name == "array":
            element = _common(types) or types[0]
            return ArrayType(element, len(types)) if isinstance(element, DataType) else None
        return _builtin(name, types)


def _common(types: Sequence[ValueType | None]) -> DataType | None:
    """The type that scalars, vectors or matrices take when they are combined."""
    scalars = [scalar for kind in types if (scalar := scalar_of(kind)) is not None]
    if not scalars or len(scalars) < len(types):
        return None
    scalar = max(scalars, key=lambda each: (each not in CONCRETE, each is ABSTRACT_FLOAT))
    shape = next((kind for kind in types if isinstance(kind, VectorType | MatrixType)), scalar)
    return with_scalar(shape, SCALARS.get(scalar.name, scalar))


def _binary(operator: str, left: ValueType | None, right: ValueType | None) -> ValueType | None:
    kind = _common([left] if operator in ("<<", ">>") else [left, right])
    scalar = scalar_of(kind)
    if kind is None or scalar is None:
        return None
    if operator in arithmetic.COMPARISONS:
        return with_scalar(kind, _BOOL)
    if operator == "*" and isinstance(left, MatrixType) and not isinstance(right, ScalarType):
        column = VectorType(scalar, left.element.count)
        return MatrixType(column, right.count) if isinstance(right, MatrixType) else column
    if operator == "*" and isinstance(left, VectorType) and isinstance(right, MatrixType):
        return VectorType(scalar, right.count)
    return kind


def _builtin(name: str, types: list[ValueType | None]) -> ValueType | None:
    if name == "quantizeToF16":
        return _common([*types, _F32])
    if name in arithmetic.BIT_FUNCTIONS or name in ("extractBits", "insertBits"):
        return concrete(_common(types[: ALIKE.get(name)]))
    if name in arithmetic.FLOAT_FUNCTIONS or name in GEOMETRY or name == "ldexp":
        kind = _common([*types[: ALIKE.get(name)], ABSTRACT_FLOAT])
        return scalar_of(kind) if name in ("distance", "length") else kind
    if name in arithmetic.ELEMENTWISE or name in ALIKE:
        return _common(types[: ALIKE.get(name)])
    if name in ("dot", "determinant"):
        return scalar_of(_common(types))
    for pattern, fixed in _FIXED.items():
        if re.fullmatch(pattern, name):
            return fixed
    if texture := next((kind for kind in types if isinstance(kind, TextureType)), None):
        return _of_texture(name, texture)
    first = types[0] if types else None
    if name == "transpose" and isinstance(first, MatrixType):
        return MatrixType(VectorType(first.element.element, first.count), first.element.count)
    if name in ("modf", "frexp"):
        first = _common([first, ABSTRACT_FLOAT])
    first = concrete(pointee(first))
    if not isinstance(first, DataType):
        return None
    members = {
        "modf": {"fract": first, "whole": first},
        "frexp": {"fract": first, "exp": with_scalar(first, _I32)},
        "atomicCompareExchangeWeak": {"old_value": first, "exchanged": _BOOL},
    }.get(name)
    if members:
        return StructType(name, [(member, kind, None, None) for member, kind in members.items()])
    return first if _RUNS_ON_THE_GPU.fullmatch(name) else None


def _of_texture(name: str, texture: TextureType) -> DataType:
    if name == "textureDimensions":
        axes = {"1d": 1, "3d": 3}.get(texture.dimension, 2)
        return VectorType(_U32, axes) if axes > 1 else _U32
    if texture.channel == "depth" and not name.startswith("textureGather"):
        return _F32
    return VectorType(SCALARS.get(texture.channel, _F32), 4)
