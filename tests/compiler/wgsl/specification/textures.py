"""Each function on each kind of texture that a kernel can have, with each type of integer."""

import itertools
from functools import partial

import numpy as np

from .cases import THREADS, Case, exactly

#: By WGSL's name: the shape in NumPy's order, and a texel in it.
_KINDS = {
    "1d": ((8,), (2,)),
    "2d": ((4, 8), (1, 2)),
    "2d_array": ((3, 4, 8), (2, 1, 2)),
    "3d": ((4, 4, 8), (2, 1, 2)),
    "cube": ((6, 4, 4), (4, 1, 2)),
    "cube_array": ((12, 4, 4), (10, 1, 2)),
}
_DTYPES = {"f32": np.uint8, "i32": np.int8, "u32": np.uint8}
_FORMATS = {"f32": "unorm", "i32": "sint", "u32": "uint"}
#: How an integer is written. IN0 is 0.
_INTEGERS = {"i32": "({} + i32(IN0))", "u32": "({} + IN0)", "untyped": "{}"}


def entries():
    for kind, channel, integer in itertools.product(_KINDS, _DTYPES, _INTEGERS):
        sampled = _Texture(kind, channel, integer, f"texture_{kind}<{channel}>")
        stored = (
            f"texture_storage_{kind}<r32{_FORMATS[channel].replace('unorm', 'float')}, read_write>"
        )
        calls = [(sampled, *call) for call in (*sampled.queries(), *sampled.reads())]
        if "cube" not in kind:
            storage = _Texture(kind, channel, integer, stored)
            calls += [(storage, *call) for call in (*storage.queries(), storage.round_trip())]
        for texture, call, scalar, wanted in calls:
            name = f"{call} of {texture.type}, {integer}, alone"
            yield name, partial(texture.case, name, call, scalar, wanted)


class _Texture:
    def __init__(self, kind, channel, integer, text):
        self.type, self._kind, self._channel = text, kind, channel
        self._integer, self._is_stored = _INTEGERS[integer].format, "storage" in text
        self._shape, self._at = _KINDS[kind]
        self._axes = {"1d": 1, "3d": 3}.get(kind, 2)
        self._size = self._shape[::-1][: self._axes]
        numbers = np.random.default_rng(0).integers(0, 256, (*self._shape, 4))
        self._data = numbers.astype(_DTYPES[channel])
        self._layer = [self._integer(self._at[0] // 6 if "cube" in kind else self._at[0])]
        self._layer *= "array" in kind

    def _vector(self, parts):
        parts = [*map(str, parts)]
        return f"vec{len(parts)}({', '.join(parts)})" if len(parts) > 1 else parts[0]

    def _texel(self, right=0, down=0):
        at = np.add(self._at, (0, down, right)[-len(self._at) :])
        return (self._data[tuple(at)] / (255 if self._channel == "f32" else 1)).tolist()

    def _position(self, shift=0.5):
        """The arguments that place a sample. In a cube it is on the face that looks along +z."""
        place = [(i + shift) / n for i, n in zip(self._at[::-1], self._size, strict=False)]
        if "cube" in self._kind:
            place = [2 * place[0] - 1, 1 - 2 * place[1], 1]
        return ", ".join([self._vector(place), *self._layer])

    def _coordinates(self):
        own = self._vector(map(self._integer, self._at[::-1][: self._axes]))
        return ", ".join([own, *self._layer])

    def queries(self):
        yield "textureDimensions(t$)", "u32", self._size
        if "array" in self._kind:
            yield (
                "textureNumLayers(t$)",
                "u32",
                [self._shape[0] // (6 if "cube" in self._kind else 1)],
            )
        if not self._is_stored:
            yield f"textureDimensions(t$, {self._integer(0)})", "u32", self._size
            yield "textureNumLevels(t$)", "u32", [1]

    def reads(self):
        kind, channel, here = self._kind, self._channel, self._texel()
        is_flat = "cube" not in kind
        if is_flat:
            yield f"textureLoad(t$, {self._coordinates()}, {self._integer(0)})", channel, here
        slope = self._vector([0] * (self._axes if is_flat else 3))
        offsets = {"": 0, f", {self._vector([1, 0, 0][: self._axes])}": 1}
        for offset, right in offsets.items():
            if right and (kind == "1d" or not is_flat):
                continue
            start, there = f"t$, s$, {self._position()}", self._texel(right)
            if channel == "f32":
                yield f"textureSampleLevel({start}, 0{offset})", channel, there
            if channel == "f32" and kind != "1d":
                yield f"textureSampleGrad({start}, {slope}, {slope}{offset})", channel, there
            if channel == "f32" and kind == "2d" and not right:
                yield f"textureSampleBaseClampToEdge({start})", channel, there
            if self._axes == 2:
                corners = [
                    self._texel(right + x, y)[2] for x, y in ((0, 1), (1, 1), (1, 0), (0, 0))
                ]
                component = self._integer(2).replace("IN0", "0u")
                call = f"textureGather({component}, t$, s$, {self._position(1)}{offset})"
                yield call, channel, corners

    def round_trip(self):
        place = self._coordinates()
        call = f"textureStore(t$, {place}, vec4(5)); textureBarrier(); textureLoad(t$, {place})"
        return call, self._channel, [5, 0, 0, 1]

    def case(self, name, call, scalar, wanted):
        before, _, call = call.rpartition(";")
        parts = [f"r[{n}]" for n in range(len(wanted))] if len(wanted) > 1 else ["r"]
        body = f"{before}; let r = {call};" + "".join(f"OUT{n} = {p};" for n, p in enumerate(parts))
        outputs = [(*exactly(scalar, number)[:2], [1e-3] * THREADS) for number in wanted]
        data, format = self._data, f"rgba8{_FORMATS[self._channel]}"
        if self._is_stored:
            data, format = np.zeros(self._shape, f"{self._channel[0]}4"), None
        head, handles = (
            f"BOUND var t$: {self.type};",
            {"t$": (data, format, self._kind.replace("_", "-"))},
        )
        if "s$" in call:
            head, handles = head + "BOUND var s$: sampler;", handles | {"s$": None}
        return Case(name, body, [("u32", [0] * THREADS)], outputs, head, handles=handles)
