"""Textures, their views and samplers, and how a pipeline declares them."""

import functools
from typing import Any, NamedTuple, TypeAlias

from .context import Context, Resource
from .library import Library

#: A width, a height, and a depth or a count of layers.
ImageExtent: TypeAlias = tuple[int, int, int]

#: In a buffer, the rows of a texture start at multiples of this.
ROW_ALIGNMENT = 256

#: WGPUTextureUsage: copies both ways and sampling, and storage.
USAGE, STORAGE_USAGE = 0b111, 0b1000
_ADDRESS_MODES = {"clamp": "clamp-to-edge", "repeat": "repeat", "mirror": "mirror-repeat"}


class EnumValue(int):
    """It keeps WebGPU's name for it, which an export to JavaScript needs."""

    name: str

    def __new__(cls, code: int, name: str) -> "EnumValue":
        value = super().__new__(cls, code)
        value.name = name
        return value


@functools.cache
def enum_value(library: Library, enum: str, name: str) -> int:
    """The value of one of the header's enums, by WebGPU's name for it. A wrong one would abort."""
    codes = library.ffi.typeof(f"WGPU{enum}").relements
    wanted = f"WGPU{enum}_{name.replace('-', '')}".lower()
    return EnumValue({key.lower(): code for key, code in codes.items()}[wanted], name)


def native_dimension(context: Context, dimension: str) -> str:
    """On OpenGL a 1D texture is stored as a 2D one. See `compiler.wgsl.rewrites.textures`."""
    return "2d" if dimension == "1d" and context.adapter.info.backend == "opengl" else dimension


def _view_dimension(context: Context, dimension: str) -> int:
    return enum_value(context.library, "TextureViewDimension", native_dimension(context, dimension))


class Image(Resource):
    """A texture on the device. Hold the context's lock."""

    __slots__ = ("_views", "is_storage")

    def __init__(
        self,
        context: Context,
        extent: ImageExtent,
        dimension: str,
        format: str,
        levels: int,
        is_storage: bool,
    ) -> None:
        library, dimension = context.library, native_dimension(context, dimension)
        stored_as = dimension if dimension in ("1d", "3d") else "2d"
        super().__init__(
            context,
            "Texture",
            usage=USAGE | (STORAGE_USAGE if is_storage else 0),
            dimension=enum_value(library, "TextureDimension", stored_as),
            size=extent,
            format=enum_value(library, "TextureFormat", format),
            mipLevelCount=levels,
            sampleCount=1,
        )
        self.is_storage = is_storage
        self._views: dict[tuple[str, range], Resource] = {}

    def view(self, dimension: str, levels: range) -> Resource:
        context, ffi, lib = self.context, self.context.ffi, self.context.lib
        if (dimension, levels) not in self._views:
            descriptor = {
                "dimension": _view_dimension(context, dimension),
                "baseMipLevel": levels.start,
                "mipLevelCount": len(levels),
                "arrayLayerCount": 0xFFFFFFFF,  # All of them.
                "aspect": enum_value(context.library, "TextureAspect", "all"),
            }
            pointer = ffi.new("WGPUTextureViewDescriptor *", descriptor)
            handle = lib.wgpuTextureCreateView(self.handle, pointer)
            self._views[dimension, levels] = Resource(context, "TextureView", handle, **descriptor)
        return self._views[dimension, levels]

    def has(self, view: Resource) -> bool:
        return view in self._views.values()

    def release(self) -> None:
        self._views = {}
        super().release()


def create_sampler(context: Context, filter: str, address: str) -> Resource:
    """Hold the context's lock."""
    code = functools.partial(enum_value, context.library)
    fields = {f"addressMode{axis}": code("AddressMode", _ADDRESS_MODES[address]) for axis in "UVW"}
    fields["magFilter"] = fields["minFilter"] = code("FilterMode", filter)
    fields["mipmapFilter"] = code("MipmapFilterMode", filter)
    return Resource(context, "Sampler", lodMaxClamp=32, maxAnisotropy=1, **fields)


class HandleLayout(NamedTuple):
    """What a pipeline expects of a texture or a sampler, in WebGPU's words."""

    #: A sampler's type, a sampled texture's sample type, or a storage texture's access.
    type: str
    #: A sampler has neither of these, and only a storage texture has a format.
    dimension: str | None = None
    format: str | None = None
    multisampled: bool = False

    def entry(self, context: Context) -> dict[str, Any]:
        """The fields of a WGPUBindGroupLayoutEntry that describe the texture or the sampler."""
        code = functools.partial(enum_value, context.library)
        if self.dimension is None:
            return {"sampler": {"type": code("SamplerBindingType", self.type)}}
        shared = {"viewDimension": _view_dimension(context, self.dimension)}
        if self.format is None:
            kind = code("TextureSampleType", self.type)
            return {"texture": {"sampleType": kind, "multisampled": self.multisampled, **shared}}
        access, format = code("StorageTextureAccess", self.type), code("TextureFormat", self.format)
        return {"storageTexture": {"access": access, "format": format, **shared}}
