"""Packs Python values by WGSL's layout rules."""

import dataclasses
import numbers
import reprlib
import struct
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ...errors import ArgumentError
from .types import ArrayType, DataType, MatrixType, ScalarType, StructType, VectorType, unwrapped

Packer: TypeAlias = Callable[[Any], bytes]


def packer(kind: DataType, what: str) -> Packer:
    """A function from a value to its bytes. `what` names the value in errors."""
    if isinstance(kind, ScalarType):
        return _scalar_packer(kind, what)
    if isinstance(kind, StructType):
        return _struct_packer(kind, what)
    return _sequence_packer(kind, what)


def _scalar_packer(kind: ScalarType, what: str) -> Packer:
    pack = struct.Struct("<" + kind.code).pack
    plain = float if kind.name[0] == "f" else int

    def pack_scalar(value: Any) -> bytes:
        try:
            return pack(value if type(value) is plain else _number(value, plain))
        except (struct.error, OverflowError):
            raise ArgumentError(f"{what} is {kind}, and {value!r} is out of its range") from None
        except ValueError:
            raise ArgumentError(f"{what} is {kind}, and {value!r} is not a whole number") from None
        except TypeError:
            raise _wrong_value(kind, what, value, "a number") from None

    return pack_scalar


def _number(value: Any, plain: type) -> Any:
    if getattr(value, "shape", None) == () and not getattr(value, "mask", False):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError
    number = plain(value)
    if plain is int and number != value:
        raise ValueError
    return number


def _sequence_packer(kind: VectorType | MatrixType | ArrayType, what: str) -> Packer:
    pack, stride, count = packer(kind.element, f"{what}[]"), kind.stride, kind.count
    items = "columns" if isinstance(kind, MatrixType) else "values"
    wanted = f"a sequence of {items}" if count is None else f"a sequence of {count} {items}"

    def pack_sequence(value: Any) -> bytes:
        ordered = hasattr(value, "__getitem__") and not isinstance(value, str | bytes | Mapping)
        try:
            length = len(value) if ordered else None
        except TypeError:
            length = None
        if length is None or count not in (None, length):
            raise _wrong_value(kind, what, value, wanted)
        return b"".join([pack(item).ljust(stride, b"\0") for item in value])

    return pack_sequence


def _struct_packer(kind: StructType, what: str) -> Packer:
    names = [member.name for member in kind.members]
    expected = set(names)
    ends = [member.offset for member in kind.members[1:]] + [kind.size]
    parts = [
        (member.name, packer(member.type, f"{what}.{member.name}"), end - member.offset)
        for member, end in zip(kind.members, ends, strict=True)
    ]
    is_array = unwrapped(kind) is not kind
    if isinstance(last := kind.members[-1].type, ArrayType) and last.count is None:
        parts[-1] = (*parts[-1][:2], 0)  # Padding would be counted as further elements.

    def pack_struct(value: Any) -> bytes:
        if type(value) is not dict:
            value = members_of(value)
        if value.keys() != expected:
            missing = [f"'{name}' is missing" for name in names if name not in value]
            extra = [f"it has no member {name!r}" for name in value if name not in expected]
            raise ArgumentError(f"{what} is the struct {kind}: {', '.join(missing + extra)}")
        return b"".join([pack(value[name]).ljust(size, b"\0") for name, pack, size in parts])

    def members_of(value: Any) -> Mapping[str, Any]:
        if isinstance(value, Mapping):
            return value
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        fields = getattr(value, "_fields", None)
        if isinstance(value, tuple) and fields:
            return dict(zip(fields, value, strict=True))
        if fields := getattr(getattr(value, "dtype", None), "names", None):
            return {field: value[field] for field in fields}
        if is_array:
            return {names[0]: value}
        if isinstance(value, tuple | list) and len(value) == len(names):
            return dict(zip(names, value, strict=True))
        wanted = f"a dict or dataclass, or from C a struct, with {', '.join(names)}"
        raise _wrong_value(f"the struct {kind}", what, value, wanted)

    return pack_struct


def _wrong_value(kind: object, what: str, value: object, wanted: str) -> ArgumentError:
    return ArgumentError(f"{what} is {kind} but got {reprlib.repr(value)}; pass {wanted}")
