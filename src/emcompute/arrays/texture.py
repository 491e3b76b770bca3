"""The public Texture."""

from typing import Any, Self

import numpy as np

from ..core.geometry import Shape, checked_shape, whole_number
from ..core.layout import DType
from ..errors import ArgumentError, BoundsError
from ..resident.copying import contiguous, filled
from ..resident.surface import AXES, ResidentTexture, Surface
from ..resident.texels import format_for, format_named
from ..runtime.capture import recorder
from ..runtime.device import Device, device_of, engine_of
from ..runtime.pickling import pickle_format
from .array import Array, wrap
from .conversion import HostArray, host_array, is_python_data
from .functions.creation import asarray


class Texture(ResidentTexture):
    """An image on the device, for a kernel's `texture_*` bindings. It starts as zeros.

    `shape` is in NumPy's order, without the channels: `(height, width)`, or with a depth or a
    count of layers first. `format` is WebGPU's name, such as "rgba8unorm". `dimension` is "1d",
    "2d" or "3d" by the shape, unless it says "2d-array", "cube" or "cube-array".

        picture = Texture.from_array(np.zeros((480, 640, 4), np.uint8))
        result = Texture(picture.shape, "rgba16float")
    """

    __slots__ = ()

    def __init__(
        self,
        shape: Any,
        format: str,
        *,
        dimension: str | None = None,
        mip_levels: int = 1,
        device: Device | None = None,
    ) -> None:
        lengths, levels = checked_shape(shape), whole_number(mip_levels)
        if levels is None:
            raise ArgumentError(f"mip_levels is {mip_levels!r}; give a count")
        kind = _dimension(dimension) or f"{min(max(len(lengths), 1), 3)}d"
        self._surface = Surface.new(engine_of(device), lengths, format_named(format), kind, levels)
        if recorder() is not None:  # Each replay starts from zeros, as for an array.
            for level in map(self._surface.level, range(levels)):
                level.write(filled(level.engine, level.array_shape, self.dtype))

    @classmethod
    def from_array(
        cls,
        data: Any,
        format: str | None = None,
        *,
        dimension: str | None = None,
        device: Device | None = None,
    ) -> Self:
        """A texture with a copy of an Array or of host data, whose last axis is the channels.

        With one channel that axis may be left out. By default the format follows from the dtype:
        `(h, w, 4)` of uint8 is "rgba8unorm", and `(h, w)` of float32 is "r32float".
        """
        named = None if format is None else format_named(format)
        if isinstance(data, Array):
            device = data.device if device is None else device
        else:
            data = host_array(data, named.dtype if named and is_python_data(data) else None)
        shape, kind = data.shape, _dimension(dimension)
        if named is not None and named.channels > 1:
            has_channels = True
        elif kind is not None:
            has_channels = len(shape) > len(AXES[kind])
        else:
            has_channels = len(shape) > 3 or (len(shape) == 3 and shape[-1] <= (1 if named else 4))
        channels = shape[-1] if has_channels and shape else 1
        named = named or format_for(data.dtype.name, channels, None, "from_array")
        if channels != named.channels:
            raise ArgumentError(
                f"from_array: {named.name} has {named.channels} channels, but got shape {shape}"
            )
        texture = cls(shape[: len(shape) - has_channels], named.name, dimension=kind, device=device)
        texture.write(data)
        return texture

    @property
    def shape(self) -> Shape:
        return self._surface.shape

    @property
    def format(self) -> str:
        return self._surface.format.name

    @property
    def dtype(self) -> DType:
        """That of the arrays that it is read and written as."""
        return np.dtype(self._surface.format.dtype)

    @property
    def dimension(self) -> str:
        return self._surface.dimension

    @property
    def mip_levels(self) -> int:
        return len(self._surface.levels)

    @property
    def device(self) -> Device:
        return device_of(self._surface.engine)

    def level(self, number: int) -> Self:
        """One mip level, as a texture that shares this one's memory. Each halves the lengths."""
        index = whole_number(number)
        if index is None or not 0 <= index < self.mip_levels:
            raise BoundsError(
                f"there is no mip level {number!r}; the texture has {self.mip_levels}"
            )
        view = object.__new__(type(self))
        view._surface = self._surface.level(index)
        return view

    def write(self, data: Any) -> None:
        """Replace the first mip level with an Array or host data of this shape and dtype."""
        surface = self._surface
        surface.engine.check()
        if is_python_data(data):
            data = host_array(data, self.dtype)
        elif not isinstance(data, Array):
            data = host_array(data)
        with_channels = (*self.shape, surface.format.channels)
        if data.dtype != self.dtype or data.shape not in (surface.array_shape, with_channels):
            raise ArgumentError(
                f"write: this {self.format} texture takes {self.dtype} with shape "
                f"{surface.array_shape}, but got {data.dtype} with shape {data.shape}"
            )
        surface.write(asarray(data, device=self.device)._view)

    def to_array(self) -> Array:
        """A copy of the first mip level, with a last axis for the channels if there are several."""
        return wrap(contiguous(self._surface.read()))

    def numpy(self) -> HostArray:
        """The same on the host, after the queued work."""
        return self.to_array().numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        levels = [self.level(number).numpy() for number in range(self.mip_levels)]
        recipe = (self.shape, self.format, self.dimension, levels)
        return texture_v1, recipe

    def __deepcopy__(self, _memo: object = None) -> Self:
        count = self.mip_levels
        copy = type(self)(
            self.shape, self.format, dimension=self.dimension, mip_levels=count, device=self.device
        )
        for number in range(count):
            copy.level(number).write(self.level(number).to_array())
        return copy

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        levels = f", mip_levels={self.mip_levels}" if self.mip_levels > 1 else ""
        return f"Texture({self.shape}, {self.format!r}, dimension={self.dimension!r}{levels})"


def _dimension(given: Any) -> str | None:
    """WGSL writes "2d_array" where WebGPU writes "2d-array"."""
    name = given.lower().replace("_", "-") if isinstance(given, str) else None
    if given is not None and name not in AXES:
        raise ArgumentError(f"dimension is {given!r}; use one of {', '.join(AXES)}")
    return name


@pickle_format(Texture)
def texture_v1(shape: Shape, format: str, dimension: str, levels: list[HostArray]) -> Texture:
    texture = Texture(shape, format, dimension=dimension, mip_levels=len(levels))
    for number, values in enumerate(levels):
        texture.level(number).write(values)
    return texture
