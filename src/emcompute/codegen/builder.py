"""The builder of the library's own kernels, which says by name what a launch has to give them."""

from collections.abc import Sequence
from typing import NamedTuple

from ..ir import Builder, Memory, Value, atomic, u32, vec
from ..ir.values import Operand
from ..memory.layout import DType
from . import fast_math
from .codecs import Codec, codec_for
from .dialect import Dialect

#: The first word of every uniform, by which a launch can be run in parts.
FIRST_WORKGROUP = "first_workgroup"


class Source(NamedTuple):
    text: str
    #: Each buffer's name in the order of the bindings, and whether it is written.
    buffers: dict[str, bool]
    #: The uniform has these words, and then the numbers of a call.
    words: tuple[str, ...]
    numbers: tuple[str, ...]


class KernelBuilder(Builder):
    def __init__(self, width: int, dialect: Dialect) -> None:
        super().__init__(width)
        self.width = width
        self.dialect = dialect
        self._buffers: dict[str, bool] = {}
        self._words: dict[str, Value] = {}
        self._numbers: dict[str, list[str]] = {}
        self.word(FIRST_WORKGROUP)

    def binary(self, name: str, left: Operand, right: Operand) -> Value:
        if self.dialect.has_fast_math and name in ("-", *fast_math.ORDERING):
            a, b = self._alike(name, left, right)
            if a.type.kind == "f" and a.type.width == 1:
                if name == "-":
                    return fast_math.difference(self, a, b, super().binary(name, a, b))
                return fast_math.compare(self, name, a, b)
        return super().binary(name, left, right)

    def codec(self, dtype: DType) -> Codec:
        return codec_for(self, dtype, self.dialect.has_wide_types, self.dialect.converts_halves)

    def bind(self, name: str, words: int, writable: bool = False, shared: bool = False) -> Memory:
        """A buffer of vectors of so many words. Threads update `shared` ones with atomics."""
        self._buffers[name] = writable
        kind = atomic(u32) if shared else u32 if words == 1 else vec(u32, words)
        return self.buffer(name, kind, writable)

    def word(self, name: str) -> Value:
        """A uniform that the plan knows."""
        if name not in self._words:
            self._words[name] = self.uniform(name, u32)
        return self._words[name]

    def words(self, name: str, count: int) -> list[Value]:
        return [self.word(f"{name}{index}") for index in range(count)]

    def scalar(self, name: str, dtype: DType, is_known: bool) -> Value:
        """An element that the plan knows, or else that each call gives."""
        codec = self.codec(dtype)
        names = word_names(name, codec.words)
        words = [self.word(each) for each in names]
        if not is_known:
            self._numbers[name] = names
        return codec.decode(words)

    def workgroup(self) -> Value:
        """This workgroup's number, in a grid that may be folded into rows."""
        row = self.workgroup_id[1] * self.workgroup_count[0]
        return self.word(FIRST_WORKGROUP) + row + self.workgroup_id[0]

    def smaller(self, a: Value, b: "Value | int") -> Value:
        return self.binary("min", a, b)

    def source(self) -> Source:
        last = [word for words in self._numbers.values() for word in words]
        for name in last:
            self._module.uniforms[name] = self._module.uniforms.pop(name)
        known = tuple(self._module.uniforms)[: len(self._words) - len(last)]
        return Source(self.wgsl(), self._buffers, known, tuple(self._numbers))


def word_names(name: str, count: int) -> list[str]:
    return [name, f"{name}_high"][:count]


def coordinates(index: Value, lengths: Sequence[Value]) -> list[Value]:
    """A position in C order as one for each axis, given the lengths of all axes but the first."""
    found = []
    for length in reversed(lengths):
        quotient = index / length
        found.append(index - quotient * length)
        index = quotient
    return [index, *reversed(found)]


def address(start: Value, places: Sequence[Value], strides: Sequence[Value]) -> Value:
    for place, stride in zip(places, strides, strict=True):
        start = start + place * stride
    return start
