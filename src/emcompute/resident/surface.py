"""A texture's memory, and the copies between it and arrays."""

import math
from collections.abc import Iterator

import numpy as np

from ..core.geometry import Shape, c_strides, round_up
from ..core.layout import layout_of
from ..errors import ArgumentError, LimitError, UnsupportedError
from ..memory.pool import Allocation, ImageAllocation
from ..runtime.engine import Engine
from ..webgpu.commands import Clear, CopyImage
from ..webgpu.context import NativeError
from ..webgpu.textures import ROW_ALIGNMENT, Image, ImageExtent
from .copying import clone, contiguous, copy
from .texels import FORMATS, TexelFormat
from .view import View

#: The axes of each dimension, outermost first, by the limit on their length.
AXES = {
    "1d": ("max_texture_dimension_1d",),
    "2d": ("max_texture_dimension_2d",) * 2,
    "3d": ("max_texture_dimension_3d",) * 3,
    **dict.fromkeys(
        ("2d-array", "cube", "cube-array"),
        ("max_texture_array_layers", *("max_texture_dimension_2d",) * 2),
    ),
}


class Surface:
    """Some mip levels of a texture. `shape` is the first one's, and copies are of that level."""

    def __init__(
        self,
        engine: Engine,
        allocation: ImageAllocation,
        shape: Shape,
        format: TexelFormat,
        dimension: str,
        levels: range,
    ) -> None:
        self.engine = engine
        self.allocation = allocation
        self.shape = shape
        self.format = format
        self.dimension = dimension
        self.levels = levels
        #: Equal for those that bind alike; it does not prolong the allocation.
        self.key = (allocation.image, levels)

    @classmethod
    def new(
        cls, engine: Engine, shape: Shape, format: TexelFormat, dimension: str, levels: int
    ) -> "Surface":
        """A texture of zeros."""
        _check(engine, shape, format, dimension, levels)
        texels = sum(math.prod(_level_shape(shape, dimension, n)) for n in range(levels))
        size = texels * format.texel_bytes
        description = (engine.context, _extent(shape), dimension, format.name, levels)

        def create() -> Image:
            try:
                return Image(*description, is_storage=True)
            except NativeError:  # Only trying tells whether kernels can write this format here.
                return Image(*description, is_storage=False)

        engine.check()
        engine.make_room(size)
        with engine.lock:
            allocation = engine.pool.allocate_image(size, create)
        surface = cls(engine, allocation, shape, format, dimension, range(levels))
        # On OpenGL, reading back a cube or a format that cannot be drawn to does nothing, without
        # a word, and so does writing a mip level after another was sampled. So kernels never write
        # these in place there, and reads come from a copy of what was written.
        is_plain = allocation.image.is_storage and levels == 1 and "cube" not in dimension
        if engine.info.backend == "opengl" and not is_plain:
            for level in map(surface.level, range(levels)):
                allocation.copies.append(level._rows().allocation)
                with engine.lock:  # Now, even in a recording.
                    buffer = allocation.copies[-1].buffer
                    engine.queue.pending.append(Clear(buffer, buffer.size))
        return surface

    def level(self, number: int) -> "Surface":
        shape = _level_shape(self.shape, self.dimension, number)
        levels = self.levels[number : number + 1]
        return Surface(self.engine, self.allocation, shape, self.format, self.dimension, levels)

    @property
    def array_shape(self) -> Shape:
        """With a last axis for the channels, if there are several."""
        return (*self.shape, self.format.channels) if self.format.channels > 1 else self.shape

    def write(self, source: View) -> None:
        """Queue a copy of as many values as `array_shape` has, of the format's dtype."""
        source = source.reshaped(self.array_shape) or contiguous(source).reshaped(self.array_shape)  # type: ignore[assignment]
        if self.allocation.copies or not self._takes(source):
            source, given = self._copy() or self._rows(), source
            copy(source, given)
        self.engine.command(self._transfer(True, source), source.allocation, self.allocation)

    def read(self) -> View:
        """Queue a copy to new memory, whose rows may have gaps between them."""
        if kept := self._copy():
            return clone(kept)
        rows = self._rows()
        self.engine.command(self._transfer(False, rows), self.allocation, rows.allocation)
        return rows

    @property
    def _row_bytes(self) -> int:
        return self.shape[-1] * self.format.texel_bytes

    def _takes(self, view: View) -> bool:
        return view.contiguous and not (
            self._row_bytes % ROW_ALIGNMENT or view.offset % ROW_ALIGNMENT
        )

    def _copy(self) -> View | None:
        copies = self.allocation.copies
        return self._rows(copies[self.levels.start]) if copies else None

    def _rows(self, memory: Allocation | None = None) -> View:
        """Memory, by default new, in which the rows lie as copies of a texture need them."""
        dtype = np.dtype(self.format.dtype)
        width = round_up(self._row_bytes, ROW_ALIGNMENT) // self.format.texel_bytes
        shape, axis = list(self.array_shape), len(self.shape) - 1
        shape[axis] = width
        memory = memory or self.engine.allocate(math.prod(shape) * dtype.itemsize)
        strides = c_strides(tuple(shape), dtype.itemsize)
        return View(memory, 0, layout_of(self.array_shape, strides, dtype))

    def _transfer(self, is_to_image: bool, rows: View) -> CopyImage:
        place = (rows.allocation.buffer, rows.offset, round_up(self._row_bytes, ROW_ALIGNMENT))
        return CopyImage(
            is_to_image, *place, self.allocation.image, self.levels.start, _extent(self.shape)
        )


def stored_levels(
    engine: Engine, texture: ImageAllocation
) -> Iterator[tuple[CopyImage, Allocation]]:
    """For each mip level, the command that restores it from a copy, and that copy's memory."""
    given = texture.image.descriptor
    (width, height, depth), dimension = given["size"], given["dimension"].name
    dimension, levels = "2d-array" if dimension == "2d" else "3d", range(given["mipLevelCount"])
    format = FORMATS[given["format"].name]
    whole = Surface(engine, texture, (depth, height, width), format, dimension, levels)
    for level in map(whole.level, levels):
        rows = level.read()
        yield level._transfer(True, rows), rows.allocation


class ResidentTexture:
    """What a public texture is to the layers below it."""

    __slots__ = ("__weakref__", "_surface")

    _surface: Surface


def _extent(shape: Shape) -> ImageExtent:
    width, height, depth = (*shape[::-1], 1, 1)[:3]
    return width, height, depth


def _level_shape(shape: Shape, dimension: str, level: int) -> Shape:
    layers = int(len(shape) == 3 and dimension != "3d")
    return (*shape[:layers], *(max(length >> level, 1) for length in shape[layers:]))


def _check(engine: Engine, shape: Shape, format: TexelFormat, dimension: str, levels: int) -> None:
    what, axes = f"a {dimension} texture", AXES[dimension]
    if len(shape) != len(axes) or 0 in shape:
        raise ArgumentError(
            f"{what} has {len(axes)} lengths, none of them 0, but got shape {shape}"
        )
    is_cubic = len(shape) == 3 and shape[1] == shape[2] and not shape[0] % 6
    if dimension.startswith("cube") and not (is_cubic and (dimension != "cube" or shape[0] == 6)):
        raise ArgumentError(f"{what} has 6 square faces for each cube, but got shape {shape}")
    for length, limit in zip(shape, axes, strict=True):
        if length > engine.limits[limit]:
            raise LimitError(f"{what} of shape {shape}: {limit} is {engine.limits[limit]}")
    most = 1 if dimension == "1d" else max(shape if dimension == "3d" else shape[-2:]).bit_length()
    if not 1 <= levels <= most:
        raise ArgumentError(f"{what} of shape {shape} has 1 to {most} mip levels, not {levels}")
    if engine.info.backend == "opengl" and dimension in ("2d-array", "cube-array"):
        if is_cubic:
            taken_for = "cube" if shape[0] == 6 else "cube-array"
        else:
            taken_for = "2d" if shape[0] == 1 else "2d-array"
        if taken_for != dimension:
            raise UnsupportedError(
                f"on OpenGL, {what} of shape {shape} would be taken for a {taken_for} texture; "
                "give it more layers"
            )
    if format.feature is not None and format.feature not in engine.adapter.features:
        raise UnsupportedError(f"{engine.info.name} has no {format.name} textures")
