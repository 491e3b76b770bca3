"""A builder on which 64-bit types work whatever the device has, so no other code has to ask."""

import re
import struct
from collections.abc import Sequence
from typing import Any

from ..ir import Builder, Type, Value, f64, i32, i64, u32, u64
from ..ir.types import SubgroupMatrix, literal
from ..ir.values import ValueLike
from . import fast_math, soft_floats, soft_integers
from .bits import joined, words_of
from .dialect import Dialect


class EmulatingBuilder(Builder):
    """An emulated type is renamed only when the WGSL is written. There are no vectors of one."""

    def __init__(self, width: int, dialect: Dialect) -> None:
        super().__init__(width)
        self.dialect = dialect
        #: The float types that it has computed with in software, beyond converting them.
        self.emulated: set[str] = set()
        self._depth = 0

    def _lacks(self, kind: Type) -> bool:
        has = self.dialect.has_float64 if kind.kind == "f" else self.dialect.has_int64
        return kind.bits == 64 and not has

    def _emulate(self, name: str, kind: Type, *operands: Any) -> Value:
        module = soft_floats if kind.kind == "f" else soft_integers
        # Pairs of words take only a few instructions more, so int64 is not worth a warning.
        if not self._depth and name != "cast" and kind.kind == "f":
            self.emulated.add("float64")
        self._depth += 1
        result: Value = getattr(module, name)(self, *operands)
        self._depth -= 1
        return result

    def to_words(self, x: Value) -> list[Value]:
        """The bits of a real number, low word first. An emulated u64 is its two words already."""
        is_pair = x.type.bits == 64 and self._lacks(u64)
        return soft_integers.halves(self, x) if is_pair else words_of(self, x)

    def from_words(self, words: Sequence[Value], kind: Type) -> Value:
        if kind.bits == 64 and self._lacks(u64):
            return soft_integers.whole(self, words[0], words[1], kind)
        return joined(self, words, kind)

    def const(self, value: float, type: Type) -> Value:
        if not self._lacks(type):
            return super().const(value, type)
        if type == f64:
            (bits,) = struct.unpack("Q", struct.pack("d", value))
            return self.bitcast(self.const(bits, u64), f64)
        literal(value, type)  # This raises if the value does not fit the type.
        return soft_integers.constant(self, int(value), type)

    def bitcast(self, value: Value, type: Type) -> Value:
        if not (self._lacks(value.type) or self._lacks(type)) or value.type == type:
            return super().bitcast(value, type)
        bits = value if value.type == f64 or self._lacks(u64) else super().bitcast(value, u64)
        if type == f64 or self._lacks(u64):
            return soft_integers.retyped(self, bits, type)
        return super().bitcast(soft_integers.retyped(self, bits, u64), type)

    def cast(self, value: Value, type: Type) -> Value:
        if (value.type, type) == (i32, i64) and not self._lacks(type):
            # Mesa 22.3 compares its own sign extensions wrongly with constants.
            return joined(self, [self.bitcast(word, u32) for word in (value, value >> 31)], type)
        missing = sorted(filter(self._lacks, (value.type, type)))
        if not missing or value.type == type:
            return super().cast(value, type)
        return self._emulate("cast", missing[0], value, type)

    def unary(self, name: str, value: Value) -> Value:
        if self._lacks(value.type):
            return self._emulate("unary", value.type, name, value)
        return super().unary(name, value)

    def binary(self, name: str, left: ValueLike, right: ValueLike) -> Value:
        if name in ("<<", ">>"):
            (a,), b = self._alike(name, left), self._typed(right, u32, "a shift's count")
        else:
            a, b = self._alike(name, left, right)
        if self._lacks(a.type):
            return self._emulate("binary", a.type, name, a, b)
        if self.dialect.has_fast_math and a.type.kind == "f" and a.type.width == 1:
            if name == "-":
                return fast_math.difference(self, a, b, super().binary(name, a, b))
            if name in fast_math.ORDERING:
                return fast_math.compare(self, name, a, b)
        return super().binary(name, a, b)

    def fma(self, a: ValueLike, b: ValueLike, c: ValueLike) -> Value:
        if isinstance(a, Value) and isinstance(a.type, SubgroupMatrix):
            return super().fma(a, b, c)
        x, y, z = self._alike("fma", a, b, c)
        return x * y + z if self._lacks(x.type) else super().fma(x, y, z)

    def wgsl(self) -> str:
        text = super().wgsl()
        if self._lacks(f64):
            text = re.sub(r"\bf64\b", "u64", text)
        return re.sub(r"\b[iu]64\b", str(soft_integers.PAIR), text) if self._lacks(u64) else text
