"""WGSL's types and their layout in memory."""

from typing import NamedTuple, TypeAlias

from ...core.geometry import round_up
from .reachability import reachable


class ScalarType:
    def __init__(
        self, name: str, size: int, code: str, numpy: str, suffix: str = "", atomic: bool = False
    ) -> None:
        self.name = name
        self.size = self.align = size
        #: The format character of the `struct` module.
        self.code = code
        self.numpy = numpy
        #: What ends a literal of this type.
        self.suffix = suffix
        self.atomic = atomic

    def __str__(self) -> str:
        return f"atomic<{self.name}>" if self.atomic else self.name


class VectorType:
    def __init__(self, element: ScalarType, count: int) -> None:
        self.element = element
        self.count = count
        self.stride = element.size
        self.size = count * element.size
        self.align = (2 if count == 2 else 4) * element.size

    def __str__(self) -> str:
        return f"vec{self.count}<{self.element}>"


class MatrixType:
    """`count` columns, each an `element`."""

    def __init__(self, element: VectorType, count: int) -> None:
        self.element = element
        self.count = count
        self.stride = self.align = element.align
        self.size = count * self.stride

    def __str__(self) -> str:
        return f"mat{self.count}x{self.element.count}<{self.element.element}>"


class ArrayType:
    """An array. One sized at run time has no `count`, and its `size` is that of one element."""

    def __init__(self, element: "DataType", count: int | None) -> None:
        self.element = element
        self.count = count
        self.align: int = element.align
        self.stride: int = round_up(element.size, element.align)
        self.size: int = (count or 1) * self.stride

    def __str__(self) -> str:
        return f"array<{self.element}{'' if self.count is None else f', {self.count}'}>"


class Member(NamedTuple):
    name: str
    type: "DataType"
    offset: int


class StructType:
    def __init__(
        self, name: str, fields: "list[tuple[str, DataType, int | None, int | None]]"
    ) -> None:
        """Lay out (name, type, @align, @size) fields."""
        self.name = name
        self.fields = fields
        self.members: list[Member] = []
        self.align: int = 1
        end = 0
        for field, kind, align, size in fields:
            offset = round_up(end, align or kind.align)
            self.members.append(Member(field, kind, offset))
            end = offset + (size or kind.size)
            self.align = max(self.align, align or kind.align)
        self.size: int = round_up(end, self.align)
        self.types = {member.name: member.type for member in self.members}
        inner = [_innermost(member.type) for member in self.members]
        nested = [each for each in inner if isinstance(each, StructType)]
        #: The number of members, counting nested ones each time that they occur. A dtype or a
        #: packer for the struct has `parts` parts.
        self.parts: int = len(fields) + sum(each.parts for each in nested)

    def __str__(self) -> str:
        return self.name


DataType: TypeAlias = ScalarType | VectorType | MatrixType | ArrayType | StructType


class PointerType(NamedTuple):
    target: "ValueType | None"


class TextureType(NamedTuple):
    #: As WGSL writes the type.
    text: str
    #: WebGPU's name: "1d", "2d", "2d-array", "3d", "cube" or "cube-array".
    dimension: str
    #: What the kernel sees in a channel: "f32", "i32" or "u32"; or "depth".
    channel: str
    #: The format and access mode of a storage texture. A sampled texture has no format.
    format: str | None = None
    access: str = "read"
    multisampled: bool = False

    def __str__(self) -> str:
        return self.text


class SamplerType(NamedTuple):
    compares: bool

    def __str__(self) -> str:
        return "sampler_comparison" if self.compares else "sampler"


ValueType: TypeAlias = DataType | PointerType | TextureType | SamplerType


def _innermost(kind: DataType) -> ScalarType | StructType:
    while isinstance(kind, VectorType | MatrixType | ArrayType):
        kind = kind.element
    return kind


SCALARS = {
    scalar.name: scalar
    for scalar in (
        ScalarType("bool", 4, "I", "bool"),
        ScalarType("f16", 2, "e", "float16", "h"),
        ScalarType("f32", 4, "f", "float32", "f"),
        ScalarType("f64", 8, "d", "float64", "lf"),
        ScalarType("i32", 4, "i", "int32", "i"),
        ScalarType("u32", 4, "I", "uint32", "u"),
        ScalarType("i64", 8, "q", "int64", "li"),
        ScalarType("u64", 8, "Q", "uint64", "lu"),
    )
}
#: A pattern for a source that may have numbers of 64 bits.
WIDE = r"[fiu]64|[\da-fA-F.]l[fiu]\b"
#: The types of literals without a suffix, and what they become where nothing else decides.
ABSTRACT_INT = ScalarType("int", 4, "i", "int32")
ABSTRACT_FLOAT = ScalarType("float", 4, "f", "float32")
CONCRETE = {ABSTRACT_INT: SCALARS["i32"], ABSTRACT_FLOAT: SCALARS["f32"]}


def scalar_of(kind: ValueType | None) -> ScalarType | None:
    """The type itself, or that of a vector's or a matrix's components."""
    while isinstance(kind, VectorType | MatrixType):
        kind = kind.element
    return kind if isinstance(kind, ScalarType) else None


def pointee(kind: ValueType | None) -> ValueType | None:
    """The type that a pointer points to, or the type itself if it is not a pointer."""
    return kind.target if isinstance(kind, PointerType) else kind


def with_scalar(kind: DataType, scalar: ScalarType) -> DataType:
    """A type of the same shape as `kind`, made of `scalar`."""
    if isinstance(kind, VectorType):
        return VectorType(scalar, kind.count)
    if isinstance(kind, MatrixType):
        return MatrixType(VectorType(scalar, kind.element.count), kind.count)
    if isinstance(kind, ArrayType):
        return ArrayType(with_scalar(kind.element, scalar), kind.count)
    return scalar


def concrete(kind: ValueType | None) -> ValueType | None:
    """The type that a `let` gives a value."""
    if isinstance(kind, ScalarType):  # Reading an atomic gives a plain number.
        return CONCRETE.get(kind) or SCALARS[kind.name]
    if not isinstance(kind, VectorType | MatrixType | ArrayType):
        return kind
    inner = _innermost(kind)
    return with_scalar(kind, CONCRETE[inner]) if inner in CONCRETE else kind


def inner_types(kind: DataType) -> list[DataType]:
    """The types of a struct's members, or the type of a sequence's elements."""
    if isinstance(kind, StructType):
        return [member.type for member in kind.members]
    return [] if isinstance(kind, ScalarType) else [kind.element]


def walk(root: ValueType | None) -> list[DataType]:
    """A data type and every type inside it, each once. Pointers and handles give none."""
    return [*reachable([root], inner_types)] if isinstance(root, DataType) else []


def has_bool(kind: ValueType | None) -> bool:
    return SCALARS["bool"] in walk(kind)


def runtime_array(kind: DataType) -> tuple[int, ArrayType] | None:
    """The offset and type of the run-time sized array that a type ends in, if it does."""
    offset = 0
    if isinstance(kind, StructType):
        _, kind, offset = kind.members[-1]
    return (offset, kind) if isinstance(kind, ArrayType) and kind.count is None else None


def unwrapped(kind: DataType) -> DataType:
    """A struct whose only member is an array counts as that array."""
    if isinstance(kind, StructType) and len(kind.members) == 1:
        only = kind.members[0].type
        return only if isinstance(only, ArrayType) else kind
    return kind


def element_of(kind: DataType) -> DataType:
    """The element type of a binding of this type, or the type itself if it is not an array."""
    tail = runtime_array(kind)
    kind = tail[1] if tail else unwrapped(kind)
    return kind.element if isinstance(kind, ArrayType) else kind
