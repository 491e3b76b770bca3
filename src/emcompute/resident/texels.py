"""The texture formats: how each lies in memory, and what a kernel sees of it."""

from typing import NamedTuple

from ..errors import ArgumentError


class TexelFormat(NamedTuple):
    #: WebGPU's name.
    name: str
    #: NumPy's name for the values of a texel, and how many it has. A packed one is a single word.
    dtype: str
    channels: int
    #: "f32", "i32" or "u32".
    seen_as: str
    texel_bytes: int

    @property
    def feature(self) -> str | None:
        """What a device needs to have it."""
        return "texture-format-16bit-norm" if self.name.endswith(("16unorm", "16snorm")) else None


def _plain_formats() -> list[TexelFormat]:
    kinds = {  # Where two have one dtype, the first is what an array of it becomes.
        8: ("unorm", "snorm", "uint", "sint"),
        16: ("float", "uint", "sint", "unorm", "snorm"),
        32: ("float", "uint", "sint"),
    }
    numbers = {"u": "uint", "s": "int", "f": "float"}
    seen_as = {"uint": "u32", "sint": "i32"}
    return [
        TexelFormat(
            f"{letters}{bits}{kind}",
            f"{numbers[kind[0]]}{bits}",
            len(letters),
            seen_as.get(kind, "f32"),
            len(letters) * bits // 8,
        )
        for bits, own in kinds.items()
        for kind in own
        for letters in ("r", "rg", "rgba")
    ]


FORMATS = {
    each.name: each
    for each in (
        *_plain_formats(),
        *(
            TexelFormat(n, "uint8", 4, "f32", 4)
            for n in ("rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb")
        ),
        *(
            TexelFormat(n, "uint32", 1, "f32", 4)
            for n in ("rgb10a2unorm", "rg11b10ufloat", "rgb9e5ufloat")
        ),
        TexelFormat("rgb10a2uint", "uint32", 1, "u32", 4),
    )
}


def format_named(name: object) -> TexelFormat:
    if not isinstance(name, str) or name not in FORMATS:
        import difflib

        close = difflib.get_close_matches(str(name), FORMATS, 3) or ["rgba8unorm", "r32float"]
        raise ArgumentError(
            f"{name!r} is no uncompressed colour format; WebGPU's names are like {', '.join(close)}"
        )
    return FORMATS[name]


def format_for(dtype: str, channels: int, seen_as: str | None, what: str) -> TexelFormat:
    """The format that an array becomes, where a kernel may need it to be seen as some type."""
    if channels not in (1, 2, 4):
        raise ArgumentError(f"{what}: a texel has 1, 2 or 4 channels, not {channels}; pad it to 4")
    for each in _plain_formats():
        if (each.dtype, each.channels) == (dtype, channels) and seen_as in (None, each.seen_as):
            return each
    wanted = {"u32": "uint32", "i32": "int32"}.get(seen_as or "", "float32")
    reading = f" that reads as {seen_as}" if seen_as else ""
    raise ArgumentError(f"{what}: no texture format{reading} holds {dtype}; cast it to {wanted}")
