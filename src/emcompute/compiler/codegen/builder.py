"""The builder of the library's own kernels. It records the buffers and uniforms that they need."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.layout import DType
from ..ir import Memory, Type, Value, atomic, u32, vec
from ..ir.nodes import Op
from .bits import bits_of
from .codecs import Codec, codec_for
from .complexes import ComplexBuilder
from .dialect import Dialect

#: The first word of every uniform. It offsets the workgroup number, so that a launch can be split.
FIRST_WORKGROUP = "first_workgroup"
#: A uniform word that is always 0, which the driver's compiler cannot know.
ZERO = "zero"


class GeneratedSource(NamedTuple):
    text: str
    #: Each buffer's name in the order of the bindings, and whether it is written.
    buffers: dict[str, bool]
    #: The uniform holds the `words` that the plan knows, then the `numbers` that each call gives.
    words: tuple[str, ...]
    numbers: tuple[str, ...]
    #: The dtypes whose arithmetic it does in software.
    emulated: frozenset[str]


class KernelBuilder(ComplexBuilder):
    def __init__(self, width: int, dialect: Dialect) -> None:
        super().__init__(width, dialect)
        self.width = width
        self._buffers: dict[str, bool] = {}
        self._words: dict[str, Value] = {}
        self._numbers: dict[str, list[str]] = {}
        self.word(FIRST_WORKGROUP)

    def codec(self, dtype: DType) -> Codec:
        return codec_for(self, dtype, lambda: self.word(ZERO))

    def bind(
        self,
        name: str,
        words: int,
        writable: bool = False,
        shared: bool = False,
        element: Type = u32,
    ) -> Memory:
        """A buffer whose elements are vectors of `words` words. If it is `shared` between
        threads, its elements are atomics of the type `element` instead."""
        self._buffers[name] = writable
        kind = atomic(element) if shared else u32 if words == 1 else vec(u32, words)
        return self.buffer(name, kind, writable)

    def word(self, name: str) -> Value:
        """A u32 uniform whose value the plan knows."""
        if name not in self._words:
            self._words[name] = self.uniform(name, u32)
        return self._words[name]

    def words(self, name: str, count: int) -> list[Value]:
        return [self.word(f"{name}{index}") for index in range(count)]

    def table(self, name: str, count: int) -> Memory:
        """Vectors of four words at the end of the uniform. Declare all other words first."""
        self._module.uniforms[name] = f"array<vec4<u32>, {count}>"  # type: ignore[assignment]
        return Memory(Value(self, vec(u32, 4), Op.NAME, f"params.{name}"), count, False, False)

    def scalar(self, name: str, dtype: DType, is_known: bool) -> Value:
        """A uniform of any dtype. The plan gives its value if `is_known`, or else each call."""
        codec = self.codec(dtype)
        names = word_names(name, codec.words)
        words = [self.word(each) for each in names]
        if not is_known:
            self._numbers[name] = names
        return codec.decode(words)

    def workgroup(self) -> Value:
        """This workgroup's number, in a one-dimensional grid that may be wrapped into rows."""
        row = self.workgroup_id[1] * self.workgroup_count[0]
        return self.word(FIRST_WORKGROUP) + row + self.workgroup_id[0]

    def opaque(self, x: Value, zero: Value | None = None) -> Value:
        """A float that the compiler can neither fuse with what follows nor reorder, because it
        cannot know that no bits are flipped. With different multiples of the word ZERO, it cannot
        tell that two such floats are equal either."""
        if self._lacks(x.type):
            return x
        if x.type.kind == "c":
            return self.each_part(lambda part: self.opaque(part, zero), x)
        bits = bits_of(self, x)
        mask = self.cast(self.word(ZERO) if zero is None else zero, bits.type)
        return self.bitcast(bits ^ mask, x.type)

    def agreed(self, memory: Memory, index: int) -> Value:
        """Wait at a barrier, then load an element as a uniform value, which may guard a barrier."""
        return memory._call_on_element("workgroupUniformLoad", index)

    def smaller(self, a: Value, b: "Value | int") -> Value:
        return self.binary("min", a, b)

    def widened(self, position: Value, words: int) -> Value:
        """A u32 as an element of an int32 buffer, or of an int64 buffer if `words` is 2."""
        return position if words == 1 else self.vector(position, 0)

    def source(self) -> GeneratedSource:
        last = [word for words in self._numbers.values() for word in words]
        for name in last:
            self._module.uniforms[name] = self._module.uniforms.pop(name)
        known = tuple(self._module.uniforms)[: len(self._words) - len(last)]
        return GeneratedSource(
            self.wgsl(), self._buffers, known, tuple(self._numbers), frozenset(self.emulated)
        )


def word_names(name: str, count: int) -> list[str]:
    return [name, *[f"{name}_word{index}" for index in range(1, count)]]


def coordinates(index: Value, lengths: Sequence[Value]) -> list[Value]:
    """Unravel a flat index in C order, given the lengths of all axes but the first."""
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
