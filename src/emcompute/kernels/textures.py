"""Checks the values given to a kernel's textures and samplers, and turns arrays into textures."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.wgsl.interface import Handle
from ..compiler.wgsl.types import SamplerType, TextureType
from ..core.geometry import Shape
from ..errors import ArgumentError, UnsupportedError
from ..memory.pool import ImageAllocation
from ..resident import host
from ..resident.copying import copy
from ..resident.sampler import Sampler
from ..resident.surface import AXES, ResidentTexture, Surface
from ..resident.texels import FORMATS, TexelFormat, format_for
from ..resident.view import Resident, View
from ..runtime.capture import recorder, refuse_in_recording
from ..webgpu.pipelines import Range
from .compiled import Compiled

_TEXTURE_VALUES = (ResidentTexture, Resident, np.ndarray, memoryview)


class Handles:
    """The textures and samplers of one launch."""

    def __init__(self, kernel: Compiled, values: Sequence[Any]) -> None:
        self._kernel = kernel
        #: The arrays and textures that cannot be bound as they are, and what stands in for each.
        self.converted: list[tuple[Handle, Any, Surface]] = []
        handles = kernel.interface.handles
        checked = {h: self._checked(h, value) for h, value in zip(handles, values, strict=True)}
        self._check_conflicts(checked, values)
        self._separate_levels(checked)
        #: What is bound to each handle.
        self._bound = checked | {handle: surface for handle, _, surface in self.converted}
        self.filters = self._may_filter()
        self.is_copied_in = False

    def _spares(self) -> dict[str, Surface]:
        """By binding name, a texture that an earlier launch converted an array to, and that no
        launch is using while it is queued."""
        engine = self._kernel.engine
        with engine.lock:
            return engine.pool.spares.setdefault(self._kernel, {})

    def _what(self, handle: Handle) -> str:
        return f"{self._kernel.name}: '{handle.name}'"

    def _checked(self, handle: Handle, value: Any) -> Surface | Sampler:
        kind, what = handle.type, f"{self._what(handle)} is declared {handle.type}"
        only_drawn = f"{what}, which only drawing can fill; use a colour format"
        if isinstance(kind, SamplerType):
            if kind.compares:
                raise UnsupportedError(only_drawn)
            if not isinstance(value, Sampler):
                raise ArgumentError(f"{what} but got {type(value).__name__}; pass a Sampler")
            return value
        if kind.channel == "depth" or kind.multisampled:
            raise UnsupportedError(only_drawn)
        if not (isinstance(value, _TEXTURE_VALUES) or hasattr(value, "__array__")):
            given = type(value).__name__
            raise ArgumentError(f"{what} but got {given}; pass a Texture or an array")
        resident = getattr(value, "_view", None) or getattr(value, "_surface", None)
        if isinstance(resident, View | Surface) and resident.engine is not self._kernel.engine:
            raise ArgumentError(f"{self._what(handle)} is on another Device than the kernel")
        if not isinstance(value, ResidentTexture):
            array = value._view if isinstance(value, Resident) else value
            return self._substitute(handle, kind, array)
        surface = value._surface
        format, dimension = surface.format, surface.dimension
        if format.name != kind.format if kind.format else format.seen_as != kind.channel:
            raise ArgumentError(
                f"{what} but got a texture of {format.name}, whose texels are {format.seen_as}"
            )
        # The faces of a cube are written as layers. OpenGL has no such view.
        is_layered = dimension.startswith("cube") and self._kernel.engine.info.backend != "opengl"
        if kind.dimension not in (dimension, "2d-array" if is_layered else None):
            raise ArgumentError(
                f"{what} but got a {dimension} texture; make it with dimension='{kind.dimension}'"
            )
        if kind.format is None:
            return surface
        surface = self._writable(handle, surface.level(0))
        if surface.allocation.copies:
            self.converted.append((handle, surface, self._spare(handle, surface.shape, format)))
        return surface

    def _writable(self, handle: Handle, surface: Surface) -> Surface:
        info = self._kernel.engine.info
        # On OpenGL wgpu binds only the first slice of a 3D storage texture.
        is_partial = info.backend == "opengl" and surface.dimension == "3d"
        if is_partial or not surface.allocation.image.is_storage:
            where = f"{info.name} ({info.backend})"
            raise UnsupportedError(f"{self._what(handle)}: {where} has no {handle.type}")
        return surface

    def _substitute(self, handle: Handle, kind: TextureType, given: Any) -> Surface:
        what = self._what(handle)
        if isinstance(given, np.ma.MaskedArray):
            raise ArgumentError(f"{what} got a masked array; pass its .filled(value)")
        array = given if isinstance(given, View) else np.asarray(given)
        if isinstance(array, View) and handle.written:
            array.check_writable(what)
        elif handle.written:
            refuse_in_recording(f"{what} is host memory, and writing it")
            is_own = isinstance(given, np.ndarray | memoryview) and array.flags.writeable  # type: ignore[union-attr]
            if not is_own or host.overlaps_itself(np.asarray(given)):
                raise ArgumentError(
                    f"{what} is written by the kernel; pass a writable NumPy array whose "
                    "elements do not overlap"
                )
        shape, format = _described(what, kind, array.shape, array.dtype.name)
        surface = self._spare(handle, shape, format)
        self.converted.append((handle, array, surface))
        return self._writable(handle, surface) if kind.format else surface

    def _spare(self, handle: Handle, shape: Shape, format: TexelFormat) -> Surface:
        assert isinstance(handle.type, TextureType)
        surface = self._spares().pop(handle.name, None)
        if surface is not None and (surface.shape, surface.format) == (shape, format):
            return surface
        del surface
        return Surface.new(self._kernel.engine, shape, format, handle.type.dimension, 1)

    def _check_conflicts(self, checked: dict[Handle, Any], values: Sequence[Any]) -> None:
        given = zip(checked, checked.values(), values, strict=True)
        textures = [(handle, each, x) for handle, each, x in given if isinstance(each, Surface)]
        for (first, a, x), (second, b, y) in itertools.combinations(textures, 2):
            if not (first.written or second.written):
                continue
            if (a.allocation is b.allocation and set(a.levels) & set(b.levels)) or _overlap(x, y):
                raise ArgumentError(
                    f"{self._kernel.name}: '{first.name}' and '{second.name}' are one texture, "
                    "and the kernel writes it; pass another to write to, or two mip levels"
                )

    def _separate_levels(self, checked: dict[Handle, Any]) -> None:
        """OpenGL keeps one range of mip levels for each texture, whatever its bindings ask for. So
        where they differ, the single levels are bound as copies."""
        sampled = {
            handle: each
            for handle, each in checked.items()
            if isinstance(each, Surface) and each.allocation.copies and not handle.type.format  # type: ignore[union-attr]
        }
        for handle, surface in sampled.items():
            alike = [each for each in sampled.values() if each.allocation is surface.allocation]
            if len(surface.levels) == 1 and any(each.levels != surface.levels for each in alike):
                spare = self._spare(handle, surface.shape, surface.format)
                self.converted.append((handle, surface, spare))

    def check_apart(self, name: str, written: Any) -> None:
        """Refuse memory that the kernel writes as a buffer, if a texture is copied back over it."""
        for handle, array, _ in self.converted:
            if handle.written and _overlap(array, written):
                raise ArgumentError(
                    f"{self._kernel.name}: '{name}' and '{handle.name}' overlap, and the kernel "
                    "writes one as a buffer and one as a texture; pass separate memory"
                )

    def _may_filter(self) -> bool:
        """Whether the pipeline that takes linear samplers can take these textures."""
        kernel = self._kernel
        filters_wide = "float32-filterable" in kernel.engine.adapter.features
        unfilterable = [
            f"'{handle.name}' is {value.format.name}"
            for handle, value in self._bound.items()
            if isinstance(value, Surface)
            and handle.name in kernel.interface.usage.sampled
            and (value.format.dtype == "float32" and not filters_wide)
        ]
        if kernel.filters and not unfilterable:
            return True
        if any(isinstance(v, Sampler) and v.filter == "linear" for v in self._bound.values()):
            raise UnsupportedError(
                f"{kernel.name}: {(unfilterable or ['a texture holds integers'])[0]}, which "
                f"{kernel.engine.info.name} cannot filter; use Sampler('nearest'), or float16"
            )
        return False

    def allocations(self) -> list[tuple[ImageAllocation, bool]]:
        """Each texture's memory, and whether the kernel may write it."""
        return [(v.allocation, h.written) for h, v in self._bound.items() if isinstance(v, Surface)]

    def ranges(self) -> list[Range]:
        """The range to bind for each handle. Hold the queue's lock."""
        queue = self._kernel.engine.queue
        return [
            (queue.sampler(value.filter, value.address), 0, 0)
            if isinstance(value, Sampler)
            else (value.allocation.image.view(handle.type.dimension, value.levels), 0, 0)  # type: ignore[union-attr]
            for handle, value in self._bound.items()
        ]

    def copy_in(self) -> None:
        """Fill the substitute textures, even written ones, since a kernel may write only a part."""
        for _, array, surface in self.converted:
            source = array.read() if isinstance(array, Surface) else array
            if not isinstance(source, View):
                native = array.astype(array.dtype.newbyteorder("="), copy=False)
                source = host.frozen(surface.engine, native)
            surface.write(source)
            self.is_copied_in = True

    def copy_out(self) -> None:
        """Host arrays come last, since the wait for one may raise a fault."""
        in_order = sorted(self.converted, key=lambda each: isinstance(each[1], np.ndarray))
        for handle, array, surface in in_order:
            if handle.written and isinstance(array, Surface):
                array.write(surface.read())
            elif handle.written:
                result = surface.read().reshaped(array.shape)
                assert result is not None  # They differ at most in an axis of 1.
                if isinstance(array, View):
                    copy(array, result)
                else:
                    values = np.empty(result.shape, result.dtype)
                    host.read(result, host.bytes_of(values))
                    array[...] = values
            if recorder() is None:  # A replay may come between another launch's steps.
                self._spares()[handle.name] = surface


def _described(what: str, kind: TextureType, shape: Shape, dtype: str) -> tuple[Shape, TexelFormat]:
    rank = len(AXES[kind.dimension])
    if len(shape) not in (rank, rank + 1):
        raise ArgumentError(
            f"{what} is declared {kind} but got shape {shape}; give {rank} axes, and last one for "
            "the channels if there are several"
        )
    channels = (*shape, 1)[rank]
    if kind.format is None:
        return shape[:rank], format_for(dtype, channels, kind.channel, what)
    format = FORMATS[kind.format]
    if (format.dtype, format.channels) != (dtype, channels):
        raise ArgumentError(
            f"{what} is declared {kind}, whose texels are {format.channels} of {format.dtype}, "
            f"but got {dtype} with shape {shape}"
        )
    return shape[:rank], format


def _overlap(a: Any, b: Any) -> bool:
    a, b = (each._view if isinstance(each, Resident) else each for each in (a, b))
    if isinstance(a, View) and isinstance(b, View):
        return a.overlaps(b)
    on_host = np.ndarray | memoryview
    return isinstance(a, on_host) and isinstance(b, on_host) and bool(np.shares_memory(a, b))
