"""How each dtype is held in registers and in buffers, and how one becomes another.

Small integers compute as 32-bit ones and float16 as float32, and each result is brought back into
its dtype's range. Where a device lacks 64-bit types they are pairs of words, good only for casts,
sums and products.
"""

from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..ir import Builder, Memory, Type, Value, bool_, f32, i32, u32, u64, vec
from ..runtime.engine import Engine
from ..runtime.view import DType
from . import bits

PAIR = vec(u32, 2)
#: Kernels load and store this many neighbouring elements at once.
PACK = 4

_HALF = np.dtype(np.float16)


def has_wide_types(engine: Engine) -> bool:
    return {"shader-f64", "shader-int64"} <= engine.adapter.features.keys()


def check_computable(engine: Engine, operation: str, dtype: DType) -> None:
    if dtype.itemsize == 8 and not has_wide_types(engine):
        narrow = np.dtype(f"{dtype.kind}4")
        raise UnsupportedError(
            f"{operation}: {engine.info.name} cannot compute in {dtype}; "
            f"cast the operands with .astype(np.{narrow})"
        )


def check_castable(engine: Engine, source: DType, target: DType) -> None:
    """Pairs of words only narrow to 32 bits or widen from them, and keep floats as floats."""
    if source.itemsize == 8 and (source.kind == "f" or target.kind == "f"):
        is_possible = target.kind in "fb" and target.itemsize < 8
    else:
        is_possible = target.itemsize < 8 or (source.kind == "f") == (target.kind == "f")
    if not is_possible:
        check_computable(engine, "astype", source if source.itemsize == 8 else target)


class Elements:
    """Emits code on elements for one kernel."""

    def __init__(self, k: Builder, has_wide: bool) -> None:
        self.k = k
        self._has_wide = has_wide

    def type_of(self, dtype: DType) -> Type:
        """The type of an element in registers."""
        if dtype.kind == "b":
            return bool_
        if dtype.itemsize < 8:
            return Type(f"{dtype.kind}32")
        return Type(f"{dtype.kind}64") if self._has_wide else PAIR

    def constant(self, value: Any, dtype: DType) -> Value:
        if self.type_of(dtype) != PAIR:
            return self.k.const(value, self.type_of(dtype))
        return self.k.vector(
            *(self.k.const(int(w), u32) for w in np.array([value], dtype).view("u4"))
        )

    def narrowed(self, value: Value, dtype: DType) -> Value:
        """A result brought into the range of its dtype."""
        if dtype.itemsize >= 4 or dtype.kind == "b":
            return value
        return self.from_word(self._to_word(value, dtype), dtype)

    def from_word(self, word: Value, dtype: DType) -> Value:
        """The element in the low bits of a word, whatever the rest of it holds."""
        k, spare = self.k, 32 - 8 * dtype.itemsize
        if not spare:
            return k.bitcast(word, self.type_of(dtype))
        if dtype.kind == "i":
            return k.bitcast(word << spare, i32) >> spare
        low = word & 0xFFFFFFFF >> spare
        return low != 0 if dtype.kind == "b" else bits.from_half(k, low) if dtype == _HALF else low

    def from_words(self, low: Value, high: Value, dtype: DType) -> Value:
        k = self.k
        if not self._has_wide:
            return k.vector(low, high)
        return k.bitcast(k.cast(high, u64) << 32 | k.cast(low, u64), self.type_of(dtype))

    def _to_word(self, value: Value, dtype: DType) -> Value:
        k = self.k
        if dtype.kind == "b":
            return k.cast(value, u32)
        if dtype == _HALF:
            return bits.to_half(k, value)
        word = k.bitcast(value, u32)
        return word if dtype.itemsize == 4 else word & (1 << 8 * dtype.itemsize) - 1

    # Buffers. Indices count elements; a pack starts at a multiple of PACK.

    def buffer(self, name: str, dtype: DType, packed: bool, writable: bool = False) -> Memory:
        if dtype.itemsize == 8:
            return self.k.buffer(name, self.type_of(dtype), writable)
        words = dtype.itemsize if packed else 1
        return self.k.buffer(name, u32 if words == 1 else vec(u32, words), writable)

    def load(self, memory: Memory, index: Value, dtype: DType) -> Value:
        if dtype.itemsize == 8:
            return memory[index]
        if dtype.itemsize == 4:
            return self.from_word(memory[index], dtype)
        per_word = 4 // dtype.itemsize
        return self.from_word(
            memory[index / per_word] >> index % per_word * (32 // per_word), dtype
        )

    def store(self, memory: Memory, index: Value, value: Value, dtype: DType) -> None:
        """Store an element of four or eight bytes."""
        memory[index] = value if dtype.itemsize == 8 else self._to_word(value, dtype)

    def load_pack(self, memory: Memory, index: Value, dtype: DType) -> list[Value]:
        if dtype.itemsize == 8:
            return [memory[index + lane] for lane in range(PACK)]
        return self.load_nth_pack(memory, index >> 2, dtype)

    def load_nth_pack(self, memory: Memory, number: Value, dtype: DType) -> list[Value]:
        if dtype.itemsize == 8:
            return self.load_pack(memory, number * PACK, dtype)
        pack, width = memory[number], 8 * dtype.itemsize
        words = [pack] if dtype.itemsize == 1 else list(pack)
        return [
            self.from_word(word >> shift if shift else word, dtype)
            for word in words
            for shift in range(0, 32, width)
        ]

    def load_as(self, read: str, memory: Memory, indices: list[Value], dtype: DType) -> list[Value]:
        """A pack, in the way that `operands.access` chose, given each element's index."""
        if read == "vector":
            return self.load_pack(memory, indices[0], dtype)
        if read == "same":
            return [self.load(memory, indices[0], dtype)] * PACK
        return [self.load(memory, index, dtype) for index in indices]

    def store_pack(self, memory: Memory, index: Value, values: list[Value], dtype: DType) -> None:
        if dtype.itemsize == 8:
            for lane, value in enumerate(values):
                memory[index + lane] = value
            return
        words: list[Value] = []
        for lane, value in enumerate(values):
            word, shift = self._to_word(value, dtype), lane * 8 * dtype.itemsize % 32
            words.append(words.pop() | word << shift if shift else word)
        memory[index >> 2] = words[0] if len(words) == 1 else self.k.vector(*words)

    # Casts

    def cast(self, value: Value, source: DType, target: DType) -> Value:
        k, kind = self.k, self.type_of(target)
        if value.type == PAIR:
            value = self._from_pair(value, source, target)
        elif kind == PAIR:
            value = self._to_pair(value)
        elif target.kind == "b":
            value = (bits.size_bits(k, value) if source.kind == "f" else value) != 0
        elif source.kind == "f" and target.kind != "f":
            value = _truncate(k, value, kind if target.itemsize >= 4 else i32)
        if value.type.kind in "iu" and kind.kind in "iu" and PAIR not in (value.type, kind):
            value = k.bitcast(k.cast(value, Type(f"{value.type.kind}{kind.bits}")), kind)
        elif source.kind == "b" and kind != PAIR:
            value = k.select(value, k.const(1, kind), 0)
        return self.narrowed(k.cast(value, kind), target)

    def _from_pair(self, pair: Value, source: DType, target: DType) -> Value:
        if target.kind == "b":
            return pair[0] | (pair[1] << 1 if source.kind == "f" else pair[1]) != 0
        if target.kind != "f":
            return pair if target.itemsize == 8 else pair[0]
        convert = {
            "f": bits.double_pair_to_float,
            "i": bits.signed_pair_to_float,
            "u": bits.unsigned_pair_to_float,
        }
        return convert[source.kind](self.k, pair)

    def _to_pair(self, value: Value) -> Value:
        k = self.k
        if value.type == f32:
            return bits.float_to_double_pair(k, value)
        if value.type == i32:
            return k.vector(k.bitcast(value, u32), k.bitcast(value >> 31, u32))
        return k.vector(k.cast(value, u32), 0)


def _truncate(k: Builder, x: Value, kind: Type) -> Value:
    """Saturating, with 0 for NaN. Drivers disagree on what lies out of range."""
    high = 1 << kind.bits - (kind.kind == "i")
    low = -high if kind.kind == "i" else 0
    whole = k.select(x >= float(high), high - 1, k.select(x <= float(low), low, k.cast(x, kind)))
    return k.select(bits.is_nan(k, x), 0, whole)
