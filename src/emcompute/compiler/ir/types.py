"""The types of the IR, and its constants as WGSL."""

import numbers
import re
import struct
import typing
from typing import Any, NamedTuple

from ...errors import ArgumentError
from ..wgsl.types import SCALARS

_NAMES = {*SCALARS, "cf32", "cf64"}
_MATRIX, _ROLES = "subgroup_matrix_", ("left", "right", "result")


class Type(NamedTuple):
    """A scalar, or a vector of `width` of them."""

    scalar: str
    width: int = 1

    @property
    def kind(self) -> str:
        """One of "b", "i", "u" and "f"; in the library's own kernels also "c", for complex."""
        return self.scalar[0]

    @property
    def bits(self) -> int:
        """The size of one component, in bits."""
        return 8 * SCALARS[self.scalar.removeprefix("c")].size

    def __str__(self) -> str:
        return self.scalar if self.width == 1 else f"vec{self.width}<{self.scalar}>"


bool_, i32, u32, i64, u64, f16, f32, f64 = map(
    Type, ("bool", "i32", "u32", "i64", "u64", "f16", "f32", "f64")
)


def vec(scalar: Type, width: int) -> Type:
    """A vector of 2, 3 or 4."""
    if checked_type(scalar).width != 1 or width not in (2, 3, 4):
        raise ArgumentError(f"ir: there is no vector of {width} {scalar}")
    return Type(scalar.scalar, width)


class SubgroupMatrix(Type):
    """A subgroup matrix. Its `scalar` is its whole name, and no operator takes it."""

    __slots__ = ()

    @property
    def parts(self) -> tuple[str, str, int, int]:
        """Its role, its components' type, its rows and its columns."""
        role, component, columns, rows = re.findall(r"\w+", self.scalar.removeprefix(_MATRIX))
        return role, component, int(rows), int(columns)


def subgroup_matrix(role: str, component: Type, rows: int, columns: int) -> Type:
    """A matrix that the threads of a subgroup hold between them, for a GPU's tensor cores.

    `role` is its place in a product: "left", "right" or "result". `Device.matrix_shapes` has the
    sizes and types that a device takes.
    """
    is_sized = all(type(count) is int and count > 0 for count in (rows, columns))
    if role not in _ROLES or checked_type(component) not in (f16, f32, i32, u32) or not is_sized:
        raise ArgumentError(f"ir: there is no {role!r} matrix of {rows} x {columns} {component}")
    return SubgroupMatrix(f"{_MATRIX}{role}<{component}, {columns}, {rows}>")


class Atomic(NamedTuple):
    type: Type

    def __str__(self) -> str:
        return f"atomic<{self.type}>"


def atomic(scalar: Type) -> Atomic:
    """The element of a buffer or a workgroup array that threads update with `Builder.atomic`."""
    if checked_type(scalar) not in (i32, u32, i64, u64, f32):
        raise ArgumentError(f"ir: there is no atomic {scalar}")
    return Atomic(scalar)


def checked_type(kind: object) -> Type:
    if not (isinstance(kind, Type) and kind.scalar in _NAMES and kind.width in (1, 2, 3, 4)):
        raise ArgumentError(f"ir: {kind!r} is no type; use ir.f32, ir.u32 and the like")
    return kind


def literal(value: Any, scalar: Type) -> str:
    """The text of a finite constant, which must fit its type."""
    name, suffix = scalar.scalar, SCALARS[scalar.scalar].suffix
    if scalar.kind == "b" and isinstance(value, bool):
        return "true" if value else "false"
    wanted = numbers.Real if scalar.kind == "f" else numbers.Integral
    if scalar.kind == "b" or not isinstance(value, wanted):
        raise ArgumentError(f"ir: {value!r} is no {name}")
    try:
        struct.pack("<" + SCALARS[name].code, value)
    except (struct.error, OverflowError):
        raise ArgumentError(f"ir: {value!r} is out of the range of {name}") from None
    if scalar.kind == "f":
        return f"{float(value)!r}{suffix}"
    number = int(typing.cast(int, value))
    if number == -(1 << (scalar.bits - 1)):  # Its magnitude is too large for a literal.
        return f"({number + 1}{suffix} - 1{suffix})"
    return f"{number:#x}{suffix}" if number > 0xFFFF else f"{number}{suffix}"
