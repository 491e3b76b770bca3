"""WGSL's compile-time arithmetic on vectors and matrices, and on the bits of values.

A vector is a list of `TypedNumber`s, and a matrix is a list of its columns.
"""

import functools
import math
import re
import struct
from collections.abc import Callable
from typing import Any

from . import arithmetic
from .arithmetic import TypedNumber, convert
from .types import SCALARS, DataType, VectorType, scalar_of

_PACKING = re.compile(r"(un)?pack([24])x(?:8|16)?(snorm|unorm|float|I8|U8)(Clamp)?")
_float = functools.partial(TypedNumber, type="float")


def apply(name: str, *operands: Any) -> Any:
    """Apply an operator or a built-in function. Raises KeyError for an unknown one."""
    if name in _WHOLE:
        return _WHOLE[name](*operands)
    if packing := _PACKING.fullmatch(name):
        return _packed(operands[0], bool(packing[1]), int(packing[2]), packing[3], bool(packing[4]))
    lists = [operand for operand in operands if isinstance(operand, list)]
    if not lists:
        return arithmetic.apply(name, list(operands))
    if name == "*" and len(lists) == 2 and any(isinstance(each[0], list) for each in lists):
        return _product(*lists)
    if any(len(each) != len(lists[0]) for each in lists):
        raise ValueError("the operands differ in length")
    return [
        apply(name, *[x[i] if isinstance(x, list) else x for x in operands])
        for i in range(len(lists[0]))
    ]


def _reduce(name: str, value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    return functools.reduce(functools.partial(apply, name), items)


def _dot(a: Any, b: Any) -> Any:
    return _reduce("+", apply("*", a, b))


def _length(a: Any) -> Any:
    return apply("sqrt", _dot(a, a))


def _transpose(matrix: list[Any]) -> list[Any]:
    return [list(row) for row in zip(*matrix, strict=True)]


def _product(a: list[Any], b: list[Any]) -> list[Any]:
    if not isinstance(a[0], list):
        return [_dot(a, column) for column in b]
    if isinstance(b[0], list):
        return [_product(a, column) for column in b]
    return _product(b, _transpose(a))


def _determinant(matrix: list[Any]) -> Any:
    if len(matrix) == 1:
        return matrix[0][0]
    terms = []
    for i, first in enumerate(matrix[0]):
        term = apply("*", first, _determinant([c[:i] + c[i + 1 :] for c in matrix[1:]]))
        terms.append(apply("-", term) if i % 2 else term)
    return _reduce("+", terms)


def _cross(a: list[Any], b: list[Any]) -> Any:
    left = apply("*", a[1:] + a[:1], b[2:] + b[:2])
    right = apply("*", a[2:] + a[:2], b[1:] + b[:1])
    return apply("*", apply("-", left, right), _float(1.0))


def _refract(ray: Any, normal: Any, ratio: TypedNumber) -> Any:
    cosine = _dot(normal, ray).value
    square = 1 - ratio.value**2 * (1 - cosine**2)
    if square < 0:
        return apply("*", ray, _float(0.0))
    scale = _float(ratio.value * cosine + math.sqrt(square))
    return apply("-", apply("*", ratio, ray), apply("*", scale, normal))


def _frexp(x: Any) -> dict[str, Any]:
    if isinstance(x, list):
        return {key: [_frexp(item)[key] for item in x] for key in ("fract", "exp")}
    fraction, exponent = math.frexp(x.value)
    kind = x.type.replace("int", "float")
    return {
        "fract": TypedNumber(fraction, kind),
        "exp": TypedNumber(exponent, "int" if kind == "float" else "i32"),
    }


def _dot_of_bytes(kind: str, a: TypedNumber, b: TypedNumber) -> Any:
    return _dot(apply(f"unpack4x{kind}", a), apply(f"unpack4x{kind}", b))


_WHOLE: dict[str, Callable[..., Any]] = {
    "all": functools.partial(_reduce, "&"),
    "any": functools.partial(_reduce, "|"),
    "cross": _cross,
    "determinant": _determinant,
    "distance": lambda a, b: _length(apply("-", a, b)),
    "dot": _dot,
    "dot4I8Packed": functools.partial(_dot_of_bytes, "I8"),
    "dot4U8Packed": functools.partial(_dot_of_bytes, "U8"),
    "faceForward": lambda a, b, c: apply("*", a, _float(1 if _dot(b, c).value < 0 else -1)),
    "frexp": _frexp,
    "length": _length,
    "modf": lambda x: {"fract": apply("-", x, apply("trunc", x)), "whole": apply("trunc", x)},
    "normalize": lambda a: apply("/", a, _length(a)),
    "reflect": lambda a, n: apply("-", a, apply("*", _dot(n, a), apply("*", _float(2.0), n))),
    "refract": _refract,
    "transpose": _transpose,
}


def _packed(value: Any, unpacks: bool, count: int, form: str, clamps: bool) -> Any:
    bits, is_signed = 32 // count, form in ("snorm", "I8")
    low, high = (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) if is_signed else (0, (1 << bits) - 1)
    code = "e" if form == "float" else {8: "Bb", 16: "Hh"}[bits][is_signed]
    if unpacks:
        fields = struct.unpack(f"<{count}{code}", struct.pack("<I", value.value))
        if form.endswith("norm"):
            return [convert(max(field / high, -1), "f32") for field in fields]
        return [convert(field, {"I8": "i32", "U8": "u32"}.get(form, "f32")) for field in fields]
    numbers = [number.value for number in value]
    if form.endswith("norm"):
        numbers = [math.floor(0.5 + high * min(max(x, -int(is_signed)), 1)) for x in numbers]
    elif form != "float":
        numbers = [min(max(x, low), high) if clamps else (x - low) % 256 + low for x in numbers]
    return TypedNumber(int.from_bytes(struct.pack(f"<{count}{code}", *numbers), "little"), "u32")


def bitcast(value: Any, kind: DataType) -> Any:
    raw = b""
    for number in value if isinstance(value, list) else [value]:
        plain = {"int": "i32" if number.value < 0 else "u32", "float": "f32"}
        raw += struct.pack("<" + SCALARS[plain.get(number.type, number.type)].code, number.value)
    scalar = scalar_of(kind)
    assert scalar is not None
    numbers = [TypedNumber(x, scalar.name) for (x,) in struct.iter_unpack("<" + scalar.code, raw)]
    return numbers if isinstance(kind, VectorType) else numbers[0]
