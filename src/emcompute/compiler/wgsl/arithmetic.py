"""WGSL's compile-time arithmetic on scalars."""

import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from .types import SCALARS


class TypedNumber(NamedTuple):
    value: Any
    #: A scalar type's name, or "int" or "float" for the abstract types.
    type: str


_SUFFIXES = {scalar.suffix: name for name, scalar in SCALARS.items() if scalar.suffix}
_RANK = {"int": 0, "float": 1}


def convert(value: Any, kind: str) -> TypedNumber:
    """`value` rounded, or wrapped, to a type."""
    if kind == "bool":
        return TypedNumber(bool(value), kind)
    if kind in ("int", "float"):
        return TypedNumber(int(value) if kind == "int" else float(value), kind)
    scalar = SCALARS[kind]
    if kind[0] == "f":
        return TypedNumber(struct.unpack(scalar.code, struct.pack(scalar.code, value))[0], kind)
    span = 1 << (8 * scalar.size)
    low = -span // 2 if kind[0] == "i" else 0
    if isinstance(value, float):
        return TypedNumber(min(max(int(value), low), low + span - 1), kind)
    return TypedNumber((value - low) % span + low, kind)


def cast(number: TypedNumber, kind: str) -> TypedNumber:
    """A float that is too large for an integer type becomes the largest value of both types."""
    result = convert(number.value, kind)
    digits = {"f32": 24, "f64": 53}.get(number.type)
    spare = result.value.bit_length() - digits if digits and kind[0] in "iu" else 0
    return TypedNumber(result.value >> spare << spare, kind) if spare > 0 else result


def literal(text: str) -> TypedNumber:
    """The value of a numeric token."""
    is_hex = text[:2] in ("0x", "0X")
    suffixes = "l?[iu]|lf|[fh]" if not is_hex or "p" in text.lower() else "l?[iu]"
    digits = re.sub(f"(?:{suffixes})$", "", text)
    if re.search("[.pP]" if is_hex else "[.eE]", digits):
        value: float = float.fromhex(digits) if is_hex else float(digits)
        return convert(value, _SUFFIXES.get(text[len(digits) :], "float"))
    return convert(int(digits, 16 if is_hex else 10), _SUFFIXES.get(text[len(digits) :], "int"))


def divide(a: Any, b: Any) -> Any:
    """Integer division rounds towards zero, as in C."""
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: Any, b: Any) -> Any:
    return math.fmod(a, b) if isinstance(a, float) else a - b * divide(a, b)


def _clamp(x: Any, low: Any, high: Any) -> Any:
    return min(max(x, low), high)


def _smoothstep(low: float, high: float, x: float) -> float:
    t: float = _clamp((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _extract_bits(x: TypedNumber, offset: int, count: int) -> int:
    field: int = (x.value >> offset) & ((1 << count) - 1)
    is_negative = x.type[0] != "u" and count and field >> (count - 1)
    return field - (1 << count) if is_negative else field


COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": operator.mul,
    "/": divide,
    "%": _remainder,
    "&": operator.and_,
    "&&": operator.and_,
    "|": operator.or_,
    "||": operator.or_,
    "^": operator.xor,
    "!": operator.not_,
    "~": operator.invert,
    "abs": abs,
    "min": min,
    "max": max,
    "clamp": _clamp,
    "sign": lambda x: (x > 0) - (x < 0),
}
#: Each of these takes a number and the width of its type in bits.
BIT_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "countOneBits": lambda x, width: (x % (1 << width)).bit_count(),
    "countLeadingZeros": lambda x, width: width - (x % (1 << width)).bit_length(),
    "countTrailingZeros": lambda x, width: (x & -x).bit_length() - 1 if x else width,
    "firstLeadingBit": lambda x, _: (x if x >= 0 else ~x).bit_length() - 1,
    "firstTrailingBit": lambda x, _: (x & -x).bit_length() - 1,
    "reverseBits": lambda x, width: int(f"{x % (1 << width):0{width}b}"[::-1], 2),
}
_IN_MATH = (
    "ceil floor trunc degrees radians sqrt pow exp exp2 log log2 "
    "sin asin sinh asinh cos acos cosh acosh tan atan tanh atanh atan2"
)
FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "round": round,
    "fma": lambda a, b, c: a * b + c,
    "fract": lambda x: x - math.floor(x),
    "inverseSqrt": lambda x: 1 / math.sqrt(x),
    "mix": lambda a, b, t: a * (1 - t) + b * t,
    "quantizeToF16": lambda x: convert(x, "f16").value,
    "saturate": lambda x: _clamp(x, 0, 1),
    "smoothstep": _smoothstep,
    "step": lambda edge, x: edge <= x,
    **{name: getattr(math, name) for name in _IN_MATH.split()},
}
#: The built-in functions whose result has the type of their arguments.
ELEMENTWISE = frozenset(filter(str.isalnum, (*FUNCTIONS, *BIT_FUNCTIONS, *FLOAT_FUNCTIONS)))


def common_type(operands: list[TypedNumber]) -> str:
    return max((operand.type for operand in operands), key=lambda kind: _RANK.get(kind, 2))


def _word_type(operands: list[TypedNumber]) -> tuple[str, int]:
    """The type and width that a bit function works in. An abstract integer counts as an i32."""
    kind = common_type(operands).replace("int", "i32")
    return kind, 8 * SCALARS[kind].size


def apply(name: str, operands: list[TypedNumber]) -> TypedNumber:
    """Apply an operator or a built-in function. Raises KeyError for an unknown one."""
    first = operands[0]
    if name == "select":
        chosen = operands[1] if operands[2].value else first
        return convert(chosen.value, common_type(operands[:2]))
    if name in ("<<", ">>"):
        count = operands[1].value
        count = count % (8 * SCALARS[first.type].size) if first.type in SCALARS else min(count, 64)
        return convert(first.value << count if name == "<<" else first.value >> count, first.type)
    if name == "ldexp":
        kind = "float" if first.type == "int" else first.type
        return convert(math.ldexp(first.value, operands[1].value), kind)
    if name in ("extractBits", "insertBits"):
        kind, width = _word_type(operands[:-2])
        offset = min(operands[-2].value, width)
        count = min(operands[-1].value, width - offset)
        mask = ((1 << count) - 1) << offset
        inserted = (first.value & ~mask) | ((operands[1].value << offset) & mask)
        bits = inserted if name == "insertBits" else _extract_bits(first, offset, count)
        return convert(bits, kind)
    if name in BIT_FUNCTIONS:
        kind, width = _word_type(operands)
        return convert(BIT_FUNCTIONS[name](first.value, width), kind)
    kind = common_type(operands)
    if name in FLOAT_FUNCTIONS and kind == "int":
        kind = "float"
    if name == "quantizeToF16":
        kind = "f32"
    values = [convert(operand.value, kind).value for operand in operands]
    if name in COMPARISONS:
        return TypedNumber(COMPARISONS[name](*values), "bool")
    return convert((FLOAT_FUNCTIONS.get(name) or FUNCTIONS[name])(*values), kind)
