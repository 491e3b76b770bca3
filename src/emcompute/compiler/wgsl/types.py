"""WGSL's types and their layout in memory."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Scalar:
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


class Vector:
    def __init__(self, element: Scalar, count: int) -> None:
        self.element = element
        self.count = count
        self.stride = element.size
        self.size = count * element.size
        self.align = (2 if count == 2 else 4) * element.size

    def __str__(self) -> str:
        return f"vec{self.count}<{self.element}>"


class Matrix:
    """`count` columns, each an `element`."""

    def __init__(self, element: Vector, count: int) -> None:
        self.element = element
        self.count = count
        self.stride = self.align = element.align
        self.size = count * self.stride

    def __str__(self) -> str:
        return f"mat{self.count}x{self.element.count}<{self.element.element}>"


class Array:
    """An array. One sized at run time has no `count`, and its `size` is that of one element."""

    def __init__(self, element: "Type", count: int | None) -> None:
        self.element = element
        self.count = count
        self.align: int = element.align
        self.stride: int = round_up(element.size, element.align)
        self.size: int = (count or 1) * self.stride

    def __str__(self) -> str:
        return f"array<{self.element}{'' if self.count is None else f', {self.count}'}>"


class Member(NamedTuple):
    name: str
    type: "Type"
    offset: int


class Struct:
    def __init__(self, name: str, fields: "list[tuple[str, Type, int | None, int | None]]") -> None:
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


Type: TypeAlias = Scalar | Vector | Matrix | Array | Struct


class Pointer(NamedTuple):
    target: "ValueType | None"


class Texture(NamedTuple):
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


class Sampler(NamedTuple):
    compares: bool

    def __str__(self) -> str:
        return "sampler_comparison" if self.compares else "sampler"


ValueType: TypeAlias = Type | Pointer | Texture | Sampler


def _parts(kind: Type) -> int:
    while isinstance(kind, Array):
        kind = kind.element
    return kind.parts if isinstance(kind, Struct) else 0


SCALARS = {
    scalar.name: scalar
    for scalar in (
        Scalar("bool", 4, "I", "bool"),
        Scalar("f16", 2, "e", "float16", "h"),
        Scalar("f32", 4, "f", "float32", "f"),
        Scalar("f64", 8, "d", "float64", "lf"),
        Scalar("i32", 4, "i", "int32", "i"),
        Scalar("u32", 4, "I", "uint32", "u"),
        Scalar("i64", 8, "q", "int64", "li"),
        Scalar("u64", 8, "Q", "uint64", "lu"),
    )
}
#: A pattern for a source that may have numbers of 64 bits.
WIDE = r"[fiu]64|[\da-fA-F.]l[fiu]\b"
#: The types of literals without a suffix, and what they become where nothing else decides.
ABSTRACT_INT, ABSTRACT_FLOAT = Scalar("int", 4, "i", "int32"), Scalar("float", 4, "f", "float32")
CONCRETE = {ABSTRACT_INT: SCALARS["i32"], ABSTRACT_FLOAT: SCALARS["f32"]}


def scalar_of(kind: ValueType | None) -> Scalar | None:
    """The type itself, or that of a vector's or a matrix's components."""
    while isinstance(kind, Vector | Matrix):
        kind = kind.element
    return kind if isinstance(kind, Scalar) else None


def with_scalar(kind: Type, scalar: Scalar) -> Type:
    """A type of the same shape."""
    if isinstance(kind, Vector):
        return Vector(scalar, kind.count)
    if isinstance(kind, Matrix):
        return Matrix(Vector(scalar, kind.element.count), kind.count)
    if isinstance(kind, Array):
        return Array(with_scalar(kind.element, scalar), kind.count)
    return scalar


def concrete(kind: ValueType | None) -> ValueType | None:
    """The type that a `let` gives a value."""
    inner = kind
    while isinstance(inner, Vector | Matrix | Array):
        inner = inner.element
    if isinstance(kind, Scalar | Vector | Matrix | Array) and isinstance(inner, Scalar):
        if inner in CONCRETE:
            return with_scalar(kind, CONCRETE[inner])
        return SCALARS[inner.name] if inner is kind else kind  # Reading an atomic gives a number.
    return kind


def walk(root: Type) -> Iterator[Type]:
    """A type and every type inside it, each once."""
    seen = {root}
    waiting = [root]
    while waiting:
        kind = waiting.pop()
        yield kind
        if isinstance(kind, Struct):
            inner = {member.type for member in kind.members}
        else:
            inner = set() if isinstance(kind, Scalar) else {kind.element}
        waiting += inner - seen
        seen |= inner


def has_atomics(kind: Type) -> bool:
    return any(isinstance(inner, Scalar) and inner.atomic for inner in walk(kind))


def runtime_array(kind: Type) -> tuple[int, Array] | None:
    """The offset and type of the run-time sized array that a type ends in, if it does."""
    offset = 0
    if isinstance(kind, Struct):
        _, kind, offset = kind.members[-1]
    return (offset, kind) if isinstance(kind, Array) and kind.count is None else None


def unwrapped(kind: Type) -> Type:
    """A struct whose only member is an array counts as that array."""
    if isinstance(kind, Struct) and len(kind.members) == 1:
        only = kind.members[0].type
        return only if isinstance(only, Array) else kind
    return kind


def element_of(kind: Type) -> Type:
    """What a binding of this type is a sequence of; the type itself if it is no array."""
    tail = runtime_array(kind)
    kind = tail[1] if tail else unwrapped(kind)
    return kind.element if isinstance(kind, Array) else kind
