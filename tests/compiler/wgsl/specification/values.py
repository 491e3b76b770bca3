"""WGSL's scalars, vectors and matrices, as NumPy arrays of exact Python numbers."""

import math
from typing import NamedTuple

import numpy as np

FLOATS, SIGNED, UNSIGNED = ("f32", "f16", "f64"), ("i32", "i64"), ("u32", "u64")
INTEGERS = SIGNED + UNSIGNED
CONCRETE = ("bool", *INTEGERS, *FLOATS)
#: The types of literals without a suffix, and what a `let` makes of them.
ABSTRACT = {"int": "i32", "float": "f32"}
FEATURES = {"f16": "shader-f16", "f64": "shader-f64", "i64": "shader-int64", "u64": "shader-int64"}
_SUFFIXES = {"f16": "h", "f32": "f", "f64": "lf", "i32": "i", "u32": "u", "i64": "li", "u64": "lu"}


class Type(NamedTuple):
    scalar: str
    #: Empty for a scalar; a vector's length; a matrix's columns and rows.
    shape: tuple[int, ...] = ()

    def __str__(self):
        return f"{self.maker}<{self.scalar}>" if self.shape else self.scalar

    @property
    def maker(self):
        return ("vec" if len(self.shape) == 1 else "mat") + "x".join(map(str, self.shape))

    @property
    def concrete(self):
        return self.of(ABSTRACT.get(self.scalar, self.scalar))

    def of(self, scalar):
        return Type(scalar, self.shape)

    def made_of(self, components):
        """An expression, from those of its components."""
        return f"{self.maker}({', '.join(components)})" if self.shape else components[0]

    def components(self, name):
        return [name + "".join(f"[{i}]" for i in index) for index in np.ndindex(self.shape)]


def bits(scalar):
    return 64 if scalar in ABSTRACT else int(scalar[1:])


def dtype(scalar):
    """That of a buffer of them, in which a bool is a u32."""
    return np.dtype("u4" if scalar == "bool" else f"{scalar[0]}{bits(scalar) // 8}")


def limits(scalar):
    span = 2 ** bits(scalar)
    return (0, span - 1) if scalar[0] == "u" else (-span // 2, span // 2 - 1)


def fitted(scalar, number):
    """Rounded or wrapped to a type. Raises ArithmeticError where WGSL gives no value."""
    if scalar == "bool":
        return bool(number)
    if scalar[0] == "f":
        if not abs(number) <= float(np.finfo(dtype(scalar)).max):
            raise OverflowError
        return float(dtype(scalar).type(number))
    low, high = limits(scalar)
    if scalar == "int" and not low <= number <= high:
        raise OverflowError
    return (int(number) - low) % (high - low + 1) + low


def each(function, *operands):
    """A function of numbers, applied to the components of values."""
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def literal(scalar, number, is_typed=True):
    if scalar == "bool":
        return str(bool(number)).lower()
    if scalar[0] == "i" and number == limits(scalar)[0]:  # Its magnitude is too large.
        return f"({literal(scalar, number + 1, is_typed)} - 1)"
    needs_suffix = is_typed or (scalar == "u64" and number >= 2**63)
    text = repr(number) + _SUFFIXES.get(scalar, "") * needs_suffix
    return f"({text})" if math.copysign(1, number) < 0 else text


def samples(scalar):
    """The ends of an integer type and the numbers around its powers of two; for floats, halves and
    numbers that need every bit."""
    if scalar == "bool":
        return [False, True]
    if scalar[0] == "f":
        sizes = [0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 7.25, 1 / 3, 0.9, 4.7]
        return [0.0, *(fitted(scalar, sign * size) for size in sizes for sign in (1, -1))]
    if scalar == "int":
        return [0, 1, 2, 3, 7, 31, 255, 1000, -1, -2, -7, -300]
    top = 2 ** (bits(scalar) - 1)
    edges = [0, 1, 2, 3, 7, 31, 32, 33, 255, 2**24 + 1, top - 1, top, top + 1, -7, -2, -1]
    wide = [2**31, 2**32 - 1, 2**32, 2**40 + 5, -(2**35)] if bits(scalar) == 64 else []
    return [fitted(scalar, number) for number in (*edges, *wide, 0x0123456789ABCDEF)]
