"""A builder with complex values, so that registers, sums and products need not know of them."""

import re
from collections.abc import Callable
from typing import Any

from ...errors import ArgumentError
from ..ir import Type, Value, f64, u32, vec
from ..ir.nodes import Op
from ..ir.values import ValueLike
from . import bits, soft_integers
from .dialect import Dialect
from .emulation import EmulatingBuilder


def complex_type(part: Type) -> Type:
    return Type(f"c{part.scalar}")


def part_type(kind: Type) -> Type:
    """The type of a complex type's real and imaginary parts. A real type is returned unchanged."""
    return Type(kind.scalar.removeprefix("c"))


class ComplexBuilder(EmulatingBuilder):
    """To WGSL a complex value is a vector of two floats, or of four words if they are emulated."""

    def __init__(self, width: int, dialect: Dialect) -> None:
        super().__init__(width, dialect)
        self._parts: dict[Value, tuple[Value, Value]] = {}

    def complex(self, real: ValueLike, imag: ValueLike) -> Value:
        x, y = self._alike("complex", real, imag)
        members = [*self.to_words(x), *self.to_words(y)] if self._lacks(x.type) else [x, y]
        z = self._builtin(kind := complex_type(x.type), str(kind), *members)
        self._parts[z] = x, y
        return z

    def parts(self, z: Value) -> tuple[Value, Value]:
        if z in self._parts:
            return self._parts[z]
        kind = part_type(z.type)
        if not self._lacks(kind):
            x, y = (self._module.value(kind, Op.MEMBER, name, z) for name in "xy")
        else:
            words = list(soft_integers.retyped(self, z, vec(u32, 4)))
            x, y = self.from_words(words[:2], f64), self.from_words(words[2:], f64)
        return x, y

    def each_part(self, function: Callable[..., Value], *values: Value) -> Value:
        """Apply a function of real values to the real parts, and then to the imaginary parts."""
        if values[0].type.kind != "c":
            return function(*values)
        return self.complex(*map(function, *map(self.parts, values)))

    def real(self, z: Value) -> Value:
        """The real part, or a real value itself."""
        return self.parts(z)[0] if z.type.kind == "c" else z

    def conjugate(self, z: Value) -> Value:
        if z.type.kind != "c":
            return z
        x, y = self.parts(z)
        return self.complex(x, bits.negated(self, y))

    def _lacks(self, kind: Type) -> bool:
        return super()._lacks(part_type(kind))

    def const(self, value: Any, type: Type) -> Value:
        if type.kind != "c":
            return super().const(value, type)
        return self.complex(*[self.const(x, part_type(type)) for x in (value.real, value.imag)])

    def unary(self, name: str, value: Value) -> Value:
        if value.type.kind == "c" and name == "-":
            return self.each_part(lambda x: -x, value)
        return super().unary(name, value)

    def binary(self, name: str, left: ValueLike, right: ValueLike) -> Value:
        if not any(isinstance(x, Value) and x.type.kind == "c" for x in (left, right)):
            return super().binary(name, left, right)
        (a, b), (c, d) = map(self.parts, self._alike(name, left, right))
        if name == "*":
            return self.complex(a * c + -b * d, a * d + b * c)
        if name not in ("+", "-"):
            raise ArgumentError(f"ir: {name} does not take complex values")
        return self.complex(self.binary(name, a, c), self.binary(name, b, d))

    def wgsl(self) -> str:
        doubles = vec(u32, 4) if self._lacks(f64) else vec(f64, 2)
        text = re.sub(r"\bcf32\b", "vec2<f32>", super().wgsl())
        return re.sub(r"\bcf64\b", str(doubles), text)
