"""Textures in a kernel. Their indices are in NumPy's order, as their shapes are."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...compiler.ir import Type, Value, f32, i32, vec
from ...compiler.ir.nodes import Effect, Op
from ...core.promotion import FLOAT
from ...errors import ArgumentError
from ...resident.texels import TexelFormat
from . import arithmetic, memory
from .values import NumberType, Traced, Vec, described, varies
from .writer import Writer, both


class SamplerName:
    description = "a sampler"

    def __init__(self, k: Writer, name: str) -> None:
        self.name = k.names.fresh(name)
        k._module.buffers.append(f"var {self.name}: sampler;")


class Texels:
    def __init__(
        self,
        k: Writer,
        key: Hashable,
        name: str,
        format: TexelFormat,
        dimension: str,
        shape: tuple[Traced, ...],
    ) -> None:
        self._k, self._key, self._dimension, self.shape = k, key, dimension, shape
        self.name, self.description = k.names.fresh(name), f"the texture '{name}'"
        self._dtype = np.dtype(f"{format.seen_as[0]}4")
        self._channels = len("".join(re.findall(r"([rgba]+)\d", format.name)))
        self._is_written = k.assumes(("written", key))
        kind = f"texture_{dimension}<{format.seen_as}>"
        if self._is_written:
            access = "read_write" if k.assumes(("read", key)) else "write"
            kind = f"texture_storage_{dimension}<{format.name}, {access}>"
        k._module.buffers.append(f"var {self.name}: {kind.replace('-array', '_array')};")
        self._type = vec(Type(format.seen_as), 4)

    def _arguments(self, places: Sequence[Value]) -> list[Value]:
        """WGSL has x first, and a layer after the others."""
        layer = [places[0]] if self._dimension == "2d-array" else []
        own = places[len(layer) :][::-1]
        name = Value(self._k, self._type, Op.NAME, self.name)
        return [name, self._k.vector(*own) if len(own) > 1 else own[0], *layer]

    def _texel(self, key: Any) -> tuple[list[Value], Value | None]:
        k, items = self._k, key if isinstance(key, tuple) else (key,)
        if len(items) != len(self.shape) or self._dimension.startswith("cube"):
            raise ArgumentError(
                f"{self.description} takes {len(self.shape)} indices, and a cube none"
            )
        places, is_valid = [], None
        for item, length in zip(items, self.shape, strict=True):
            at, holds = memory.position(k, item, length, self.name)
            places.append(k.const(at, i32) if isinstance(at, int) else at)
            is_valid = both(is_valid, holds)
        return self._arguments(places), is_valid

    def _result(self, function: str, arguments: list[Value], is_varying: bool) -> Any:
        self._k.notes(("read", self._key))
        texel = self._k._module.value(
            self._type, Op.CALL, function, *arguments, effect=Effect.READS
        )
        kind = NumberType.whole(self._dtype, varies=is_varying or self._is_written)
        channels = Vec([Traced(texel[n], kind) for n in range(self._channels)])
        return channels if self._channels > 1 else channels[0]

    def load(self, key: Any) -> Any:
        level = [] if self._is_written else [self._k.const(0, i32)]
        return self._result("textureLoad", self._texel(key)[0] + level, varies(key))

    def store(self, key: Any, value: Any) -> None:
        k, (arguments, is_valid) = self._k, self._texel(key)
        channels = value if isinstance(value, tuple) else (value,) * self._channels
        if len(channels) != self._channels:
            raise ArgumentError(
                f"{self.description} has {self._channels} channels, but got {described(value)}"
            )
        values = [arithmetic.converted(k, x, self._dtype).value for x in (*channels, 0, 0, 0)[:4]]
        k.notes(("written", self._key))
        with k.acting(is_valid):
            k.perform("textureStore", *arguments, k.vector(*values))

    def sample(self, sampler: Any, place: Any) -> Any:
        k = self._k
        is_plain = self._dimension in ("2d", "3d") and self._dtype == FLOAT and not self._is_written
        if not is_plain:
            raise ArgumentError(
                "only a 2d or 3d texture of floats that is not written can be sampled"
            )
        if (
            not isinstance(sampler, SamplerName)
            or not isinstance(place, tuple)
            or len(place) != len(self.shape)
        ):
            raise ArgumentError(
                f"sample takes a Sampler argument, and {len(self.shape)} coordinates"
            )
        name, at = self._arguments([arithmetic.cast(k, x, FLOAT).value for x in place])
        arguments = [name, Value(k, f32, Op.NAME, sampler.name), at, k.const(0, f32)]
        return self._result("textureSampleLevel", arguments, varies(place))
