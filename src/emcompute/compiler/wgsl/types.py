"""WGSL's types and their layout in memory."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ...core.geometry import round_up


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
        #: Its members, and theirs as often as they occur. A dtype or a packer has so many parts.
        self.parts: int = sum(1 + _parts(member.type) for member in self.members)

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
    #: Those of a storage texture; a sampled one has no format.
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


def _parts(kind: DataType) -> int:
    while isinstance(kind, ArrayType):
        kind = kind.element
    return kind.parts if isinstance(kind, StructType) else 0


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
ABSTRACT_INT, ABSTRACT_FLOAT = (
    ScalarType("int", 4, "i", "int32"),
    ScalarType("float", 4, "f", "float32"),
)
CONCRETE = {ABSTRACT_INT: SCALARS["i32"], ABSTRACT_FLOAT: SCALARS["f32"]}


def scalar_of(kind: ValueType | None) -> ScalarType | None:
    """The type itself, or that of a vector's or a matrix's components."""
    while isinstance(kind, VectorType | MatrixType):
        kind = kind.element
    return kind if isinstance(kind, ScalarType) else None


def with_scalar(kind: DataType, scalar: ScalarType) -> DataType:
    """A type of the same shape."""
    if isinstance(kind, VectorType):
        return VectorType(scalar, kind.count)
    if isinstance(kind, MatrixType):
        return MatrixType(VectorType(scalar, kind.element.count), kind.count)
    if isinstance(kind, ArrayType):
        return ArrayType(with_scalar(kind.element, scalar), kind.count)
    return scalar


def concrete(kind: ValueType | None) -> ValueType | None:
    """The type that a `let` gives a value."""
    inner = kind
    while isinstance(inner, VectorType | MatrixType | ArrayType):
        inner = inner.element
    if isinstance(kind, ScalarType | VectorType | MatrixType | ArrayType) and isinstance(
        inner, ScalarType
    ):
        if inner in CONCRETE:
            return with_scalar(kind, CONCRETE[inner])
        return SCALARS[inner.name] if inner is kind else kind  # Reading an atomic gives a number.
    return kind


def walk(root: DataType) -> Iterator[DataType]:
    """A type and every type inside it, each once."""
    seen = {root}
    waiting = [root]
    while waiting:
        kind = waiting.pop()
        yield kind
        if isinstance(kind, StructType):
            inner = {member.type for member in kind.members}
        else:
            inner = set() if isinstance(kind, ScalarType) else {kind.element}
        waiting += inner - seen
        seen |= inner


def has_atomics(kind: DataType) -> bool:
    return any(isinstance(inner, ScalarType) and inner.atomic for inner in walk(kind))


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
    """What a binding of this type is a sequence of; the type itself if it is no array."""
    tail = runtime_array(kind)
    kind = tail[1] if tail else unwrapped(kind)
    return kind.element if isinstance(kind, ArrayType) else kind
