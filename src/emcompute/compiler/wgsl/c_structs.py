"""Writes C structs that have the layout of WGSL's."""

from collections.abc import Iterable

from .types import DataType, ScalarType, StructType, VectorType, inner_types, runtime_array

_C_TYPES = {"f16": "uint16_t", "f32": "float", "f64": "double"}
#: The words of C and C++ that WGSL allows as names.
_KEYWORDS = (
    "and and_eq bitand bitor bool char compl double float int long not not_eq or or_eq private "
    "short signed unsigned void wchar_t xor xor_eq"
)


def structs_in(types: Iterable[DataType]) -> list[StructType]:
    """The structs among and inside some types, each after those that it holds."""
    found: dict[DataType, None] = {}

    def visit(kind: DataType) -> None:
        if kind not in found:
            for inner in inner_types(kind):
                visit(inner)
            found[kind] = None

    for kind in types:
        visit(kind)
    return [kind for kind in found if isinstance(kind, StructType)]


def c_structs(types: Iterable[DataType]) -> str:
    """C99 definitions of the structs in `types`, with all padding written out."""
    return "\n\n".join(["#include <stdint.h>", *map(_definition, structs_in(types))])


def _name(name: str) -> str:
    return name + "_" if name in _KEYWORDS.split() else name


def _definition(kind: StructType) -> str:
    name = _name(kind.name)
    lines, end = [f"typedef struct {name} {{"], 0

    def pad_to(offset: int) -> None:
        if offset > end:
            lines.append(f"  uint8_t padding_at_{end}[{offset - end}];")

    for member in kind.members:
        pad_to(member.offset)
        # C forbids a struct whose only member is a flexible array, so that gets one element.
        declarator = _declarator(member.type, _name(member.name), "" if end else "1")
        lines.append(f"  {declarator}; /* {member.type} */")
        end = member.offset + member.type.size
    if runtime_array(kind) is None:
        pad_to(kind.size)
    return "\n".join([*lines, f"}} {name};"])


def _declarator(kind: DataType, name: str, unsized: str, padded: bool = False) -> str:
    if isinstance(kind, StructType):
        return f"{_name(kind.name)} {name}"
    if isinstance(kind, ScalarType):
        return f"{_C_TYPES.get(kind.name, kind.numpy + '_t')} {name}"
    count = kind.align // kind.stride if padded and isinstance(kind, VectorType) else kind.count
    return _declarator(kind.element, f"{name}[{count or unsized}]", unsized, padded=True)
