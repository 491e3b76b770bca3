"""Blocks of memory, and how an element of any dtype is loaded from one and stored to it."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ...compiler.ir import Memory, Type, Value, atomic, u32
from ...compiler.ir.nodes import Op
from ...core.layout import DType
from .writer import Writer

BUFFER, SHARED, LOCAL, TABLE = "buffer", "shared", "local", "table"


def fields_of(dtype: DType, offset: int = 0) -> Iterator[tuple[DType, int]]:
    """The numbers in an element, and the offset of the first of each."""
    fields: Any = dtype.base.fields or {}
    for name in dtype.base.names or ():
        yield from fields_of(fields[name][0], offset + fields[name][1])
    if not fields:
        yield dtype.base, offset


def grain_of(dtype: DType) -> int:
    """The most bytes, up to a word, of which every offset and size in an array is a multiple."""
    inner = [grain_of(each[0].base) for each in (dtype.fields or {}).values()]
    return math.gcd(4, dtype.itemsize, *inner, *[offset for _, offset in fields_of(dtype)])


class Storage:
    """It holds elements of one dtype as WGSL's own type if it can, and else words. An address
    counts `unit` bytes."""

    def __init__(
        self,
        k: Writer,
        key: Hashable,
        name: str,
        space: str,
        dtype: DType | None,
        grain: int,
        contents: int | bytes = 0,
    ) -> None:
        """`dtype` is None if the arrays in it have several, or are not aligned. `contents` is a
        table's bytes, or the size in bytes of shared or local memory."""
        self._k, self.key, self.space, self.name = k, key, space, k.names.fresh(name)
        self.is_atomic = k.assumes(("atomic", key))
        self.is_written = space in (SHARED, LOCAL) or k.assumes(("written", key))
        self.dtype = dtype if dtype is not None and self._can_hold(dtype) else None
        self.unit = grain if self.dtype is None else self.dtype.itemsize
        element = u32 if self.dtype is None else k.codec(self.dtype).type
        self.memory = self._declared(element, contents)

    def _can_hold(self, dtype: DType) -> bool:
        k = self._k
        if self.is_atomic:
            has_floats = k.dialect.has_float_atomics and self.space == BUFFER
            is_native = dtype == np.float32 and has_floats and not k.assumes(("bits", self.key))
            return is_native or dtype in (np.int32, np.uint32)
        if self.space == TABLE:
            return dtype in (np.int32, np.uint32)
        return not dtype.names and (dtype.itemsize >= 4 or self.space != BUFFER)

    def _declared(self, element: Type, contents: int | bytes) -> Memory:
        k, module = self._k, self._k._module
        kind = atomic(element) if self.is_atomic else module.use_type(element)
        name = Value(k, element, Op.NAME, self.name)
        size = len(contents) if isinstance(contents, bytes) else contents
        count = -(-size // (4 if self.dtype is None else self.unit))
        if self.space == BUFFER:
            access = "read_write" if self.is_written else "read"
            module.buffers.append(f"var<storage, {access}> {self.name}: array<{kind}>;")
        elif self.space == SHARED:
            module.declarations.append(f"var<workgroup> {self.name}: array<{kind}, {count}>;")
        elif isinstance(contents, bytes):
            words = np.frombuffer(contents.ljust(4 * count, b"\0"), self.dtype or np.uint32)
            items = [k.const(word, element)._text for word in words.tolist()]
            rows = [", ".join(items[at : at + 8]) for at in range(0, count, 8)]
            listed = ",\n    ".join(rows)
            module.declarations.append(
                f"const {self.name} = array<{kind}, {count}>(\n    {listed});"
            )
        else:
            zeros = Value(k, element, Op.NAME, f"array<{kind}, {count}>()")
            module.statement(Op.DECLARE, self.name, zeros)
            name = module.local(self.name, element)
        return Memory(name, None, True, self.is_atomic)

    def pieces(
        self, at: Value, dtype: DType, grain: int
    ) -> Iterator[tuple[Value, Value | None, int]]:
        """For memory of words: the index, the shift and the bits of each part of an element."""
        k, size = self._k, min(grain, dtype.itemsize)
        for start in range(0, dtype.itemsize // self.unit, size // self.unit):
            own = k.cast(at + start if start else at, u32)
            per_word = 4 // self.unit
            index = own >> (per_word // 2) if per_word > 1 else own
            yield index, (own & (per_word - 1)) * (8 * self.unit) if size < 4 else None, 8 * size

    def load(self, at: Value, dtype: DType, grain: int) -> Value:
        if self.dtype is not None:
            return self.memory[at]
        return self._k.codec(dtype).decode(self._words(at, dtype, grain))

    def _words(self, at: Value, dtype: DType, grain: int) -> list[Value]:
        parts: dict[int, list[Value]] = {}
        for number, (index, shift, bits) in enumerate(self.pieces(at, dtype, grain)):
            part, (word, place) = self.memory[index], divmod(number * bits, 32)
            part = part if shift is None else (part >> shift) & ((1 << bits) - 1)
            parts.setdefault(word, []).append(part << place if place else part)
        return [functools.reduce(operator.or_, each) for each in parts.values()]

    def replace(
        self, at: Value, dtype: DType, grain: int, change: Callable[[Value], Value]
    ) -> Value:
        """Change an element in memory of atomic words. Gives whether no other thread has changed it
        between the load and the store."""
        k, old, tests = self._k, self._words(at, dtype, grain), []
        new = k.codec(dtype).encode(change(k.codec(dtype).decode(old)))
        for number, (index, shift, bits) in enumerate(self.pieces(at, dtype, grain)):
            word, place = divmod(number * bits, 32)
            was, flips = old[word], old[word] ^ new[word]
            if shift is None:
                tests.append(k.atomic("xor", self.memory, index, flips) == was)
                continue
            own = k.const((1 << bits) - 1, u32) << shift
            was, flips = (was >> place) << shift, (flips >> place) << shift
            tests.append(((k.atomic("xor", self.memory, index, flips & own) ^ was) & own) == 0)
        return functools.reduce(operator.and_, tests)

    def store(self, at: Value, dtype: DType, grain: int, value: Value) -> None:
        k = self._k
        k.note_write(self.key)
        if self.dtype is not None:
            self.memory[at] = value
            return
        words = k.codec(dtype).encode(value)
        for number, (index, shift, bits) in enumerate(self.pieces(at, dtype, grain)):
            word, place = divmod(number * bits, 32)
            if shift is None:
                self.memory[index] = words[word]
                continue
            ones = k.const((1 << bits) - 1, u32)
            own, others = ((words[word] >> place) & ones) << shift, ~(ones << shift)
            if self.space == LOCAL:
                self.memory[index] = (self.memory[index] & others) | own
            elif k.notes(("atomic", self.key)):  # Other threads write the rest of the word.
                # Only bits that are to be 0 are cleared, so storing the same value changes nothing.
                k.atomic("and", self.memory, index, others | own)
                k.atomic("or", self.memory, index, own)
