"""emc_texture_* and emc_sampler_*: each function returns 0 or raises."""

import math

from ...arrays.texture import Texture
from ...resident import host
from ...resident.sampler import Sampler
from ...resident.view import View
from ...runtime.capture import refuse_in_recording
from ...webgpu.native import CData
from ..arguments import code_of
from ..pointers import lasting, optional_text, options, result, text
from ..tables import arrays, devices, samplers, textures
from .array_exports import integers_at, sized


def emc_texture_create(
    device: CData, format: CData, shape: CData, rank: int, pointer: CData, out: CData
) -> int:
    result(out)
    given = options(pointer, "emc_texture_options")
    texture = Texture(
        integers_at(shape, rank, "shape"),
        text(format, "format"),
        dimension=optional_text(given.dimension, "options->dimension"),
        mip_levels=given.mip_levels or 1,
        device=devices[device],
    )
    return textures.put(out, texture)


def emc_texture_from_array(array: CData, format: CData, dimension: CData, out: CData) -> int:
    result(out)
    name, kind = optional_text(format, "format"), optional_text(dimension, "dimension")
    return textures.put(out, Texture.from_array(arrays[array], name, dimension=kind))


def _bytes(texture: Texture) -> int:
    return math.prod(texture.shape) * texture._surface.format.texel_bytes


def emc_texture_describe(handle: CData, out: CData) -> int:
    texture = textures[handle]
    result(out)[0] = {
        "format": lasting(texture.format),
        "dimension": lasting(texture.dimension),
        "dtype": code_of(texture.dtype),
        "channels": texture._surface.format.channels,
        "mip_levels": texture.mip_levels,
        "rank": len(texture.shape),
        "shape": (*texture.shape, 0, 0)[:3],
        "bytes": _bytes(texture),
    }
    return 0


def emc_texture_write(handle: CData, data: CData, size: int) -> int:
    texture = textures[handle]
    values, surface = sized(data, size, _bytes(texture), "the texture"), texture._surface
    refuse_in_recording("writing host data to a texture")
    view = View.new(surface.engine, surface.array_shape, texture.dtype)
    host.write(view, values)
    surface.write(view)
    return 0


def emc_texture_read(handle: CData, data: CData, size: int) -> int:
    texture = textures[handle]
    values = sized(data, size, _bytes(texture), "the texture")
    refuse_in_recording("reading a texture")
    host.read(texture._surface.read(), values)
    return 0


def emc_texture_write_array(handle: CData, array: CData) -> int:
    textures[handle].write(arrays[array])
    return 0


def emc_texture_to_array(handle: CData, out: CData) -> int:
    return arrays.put(result(out), textures[handle].to_array())


def emc_texture_level(handle: CData, number: int, out: CData) -> int:
    return textures.put(result(out), textures[handle].level(number))


def emc_sampler_create(filter: CData, address: CData, out: CData) -> int:
    given = {"filter": filter, "address": address}
    sampler = Sampler(**{name: text(pointer, name) for name, pointer in given.items() if pointer})
    return samplers.put(result(out), sampler)


emc_texture_free = textures.free
emc_sampler_free = samplers.free
