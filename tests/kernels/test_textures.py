"""Textures and samplers against NumPy."""

import copy
import pickle

import numpy as np
import pytest

import emcompute as emc
from emcompute.resident.texels import FORMATS

SHAPES = {"1d": (67,), "2d": (3, 67), "2d-array": (2, 3, 5), "3d": (4, 3, 5), "cube": (6, 4, 4)}


def kernel(device, body, size="1", **bindings):
    """A binding is a texture's or a sampler's type, or else that of a writable buffer."""
    lines = [
        f"@group({n % 2}) @binding({n}) var"
        + ("" if kind.startswith(("texture", "sampler")) else "<storage, read_write>")
        + f" {name}: {kind};"
        for n, (name, kind) in enumerate(bindings.items())
    ]
    head = f"@compute @workgroup_size({size}) fn main(@builtin(global_invocation_id) id: vec3u)"
    return emc.Kernel("\n".join([*lines, head, "{", body, "}"]), device=device)


def pixels(shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(1, 120, shape).astype(dtype)


def mirror(device, format="rgba8unorm"):
    body = """let x = textureDimensions(a, 0u).x - 1 - id.x;
        textureStore(b, id.xy, textureLoad(a, vec2(x, id.y), 0));"""
    return kernel(device, body, a="texture_2d<f32>", b=f"texture_storage_2d<{format}, write>")


@pytest.mark.parametrize("dimension", SHAPES)
def test_every_format_starts_as_zeros_and_gives_back_what_was_written(device, dimension):
    shape = SHAPES[dimension]
    for seed, format in enumerate(FORMATS.values()):
        if format.feature and format.feature not in device.features:
            with pytest.raises(emc.UnsupportedError, match=format.name):
                emc.Texture(shape, format.name, dimension=dimension, device=device)
            continue
        first, second = (
            emc.Texture(shape, format.name, dimension=dimension, device=device) for _ in "12"
        )
        data = pixels(shape + (format.channels,) * (format.channels > 1), format.dtype, seed)
        first.write(data)
        second.write(emc.asarray(data, device=device)[::-1])
        np.testing.assert_array_equal(first.numpy(), data, format.name, strict=True)
        np.testing.assert_array_equal(second.to_array().numpy(), data[::-1], format.name)
        assert not emc.Texture(shape, format.name, dimension=dimension, device=device).numpy().any()


@pytest.mark.parametrize(
    ("format", "texel", "seen"),
    [
        ("r8unorm", 51, [0.2, 0, 0, 1]),
        ("rg8snorm", [-127, 127], [-1, 1, 0, 1]),
        ("rgba8sint", [-3, 2, 1, 0], [-3, 2, 1, 0]),
        ("bgra8unorm", [255, 0, 51, 0], [0.2, 0, 1, 0]),
        ("rgba8unorm-srgb", [188, 0, 255, 51], [0.5029, 0, 1, 0.2]),
        ("rg16float", [1.5, -2], [1.5, -2, 0, 1]),
        ("r16uint", 60000, [60000, 0, 0, 1]),
        ("rgba32float", [1e20, 2, 3, 4], [1e20, 2, 3, 4]),
        ("rgb10a2uint", 5 | 6 << 10 | 7 << 20 | 2 << 30, [5, 6, 7, 2]),
        ("rg11b10ufloat", 15 << 6 | 16 << 17 | 14 << 27, [1, 2, 0.5, 1]),
        ("rgb9e5ufloat", 3 | 4 << 9 | 5 << 18 | 24 << 27, [3, 4, 5, 1]),
    ],
)
def test_what_a_kernel_sees_of_a_texel(device, format, texel, seen):
    y, kind = np.zeros(4, np.float32), f"texture_2d<{FORMATS[format].seen_as}>"
    texture = emc.Texture.from_array([[texel]], format, device=device)
    kernel(device, "y = vec4f(textureLoad(t, vec2(0), 0));", t=kind, y="vec4f").run(
        1, t=texture, y=y
    )
    np.testing.assert_allclose(y, seen, rtol=5e-3)


@pytest.mark.parametrize(
    ("dimension", "place"),
    [("1d", "id.x"), ("2d", "id.xy"), ("2d-array", "id.xy, id.z"), ("3d", "id")],
)
@pytest.mark.parametrize("form", ["texture", "array", "host"])
def test_loads_and_stores_in_each_dimension(device, dimension, place, form):
    kind, shape = dimension.replace("-", "_"), SHAPES[dimension]
    width = "textureDimensions(a)" + ".x" * (dimension != "1d")
    add = kernel(
        device,
        f"if id.x > 0 {{ textureStore(b, {place}, textureLoad(a, {place}, 0) + {width}); }}",
        a=f"texture_{kind}<u32>",
        b=f"texture_storage_{kind}<rgba16uint, write>",
    )
    a, b = pixels((*shape, 4)), pixels((*shape, 4), np.uint16, 1)
    expected = a.astype(np.uint16) + shape[-1]
    expected[..., 0, :] = b[..., 0, :]
    if form == "texture":
        a, b = (
            emc.Texture.from_array(
                x, x.dtype.name.replace("uint", "rgba") + "uint", dimension=dimension, device=device
            )
            for x in (a, b)
        )
    elif form == "array":
        a, b = emc.asarray(a, device=device), emc.asarray(b, device=device)
    if (device.info.backend, dimension) == ("opengl", "3d"):
        with pytest.raises(emc.UnsupportedError, match="has no texture_storage_3d"):
            add.run(shape[::-1], a, b)
        return
    for _ in range(2):
        add.run(shape[::-1], a, b)
    np.testing.assert_array_equal(b if form == "host" else b.numpy(), expected)


@pytest.mark.parametrize("filter", ["linear", "nearest"])
@pytest.mark.parametrize(
    ("address", "mode"), [("clamp", "edge"), ("repeat", "wrap"), ("mirror", "symmetric")]
)
@pytest.mark.parametrize(("kind", "place"), [("1d", "y[id.x]"), ("2d", "vec2(y[id.x], 0.5)")])
def test_samplers(device, filter, address, mode, kind, place):
    row, at = np.float16([1, 5, 2, 8]), (np.arange(-14, 30, dtype=np.float32) + 0.5) / 16
    body = f"y[id.x] = textureSampleLevel(t, s, {place}, 0).x;"
    sample, y = (
        kernel(device, body, t=f"texture_{kind}<f32>", s="sampler", y="array<f32>"),
        at.copy(),
    )
    sample.run(len(y), t=row if kind == "1d" else row[None], s=emc.Sampler(filter, address), y=y)
    padded = np.pad(row, 4, mode)
    if filter == "linear":
        np.testing.assert_allclose(y, np.interp(at * 4 + 3.5, np.arange(12), padded), atol=0.05)
    else:
        np.testing.assert_array_equal(y, padded[(at * 4 + 4).astype(int)])


def test_a_cube_has_its_faces_in_order(device):
    faces = np.arange(1, 7, dtype=np.float16).repeat(4).reshape(6, 2, 2)
    body = """var way = vec3f(); way[id.x / 2] = 1 - 2 * f32(id.x % 2);
              y[id.x] = textureSampleLevel(t, s, way, 0).x;"""
    look, y = (
        kernel(device, body, t="texture_cube<f32>", s="sampler", y="array<f32>"),
        np.ones(6, np.float32),
    )
    cube = emc.Texture((6, 2, 2), "r16float", dimension="cube", device=device)
    look.run(6, t=cube, s=emc.Sampler("nearest"), y=y)
    assert not y.any()
    cube.write(faces)
    for texture in (cube, faces):
        look.run(6, t=texture, s=emc.Sampler("nearest"), y=y)
        assert y.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_kernel_makes_mip_levels_and_another_samples_them(device):
    image = pixels((8, 12), np.float32)
    texture = emc.Texture(image.shape, "r32float", mip_levels=3, device=device)
    texture.write(image)
    corners = " + ".join(
        f"textureLoad(a, 2 * id.xy + vec2u({n % 2}, {n // 2}), 0)" for n in range(4)
    )
    halve = kernel(
        device,
        f"textureStore(b, id.xy, ({corners}) / 4);",
        a="texture_2d<f32>",
        b="texture_storage_2d<r32float, write>",
    )
    for level in (1, 2):
        halve.run(texture.level(level).shape[::-1], texture.level(level - 1), texture.level(level))
    smallest, y = image.reshape(2, 4, 3, 4).mean((1, 3)), np.zeros(2, np.float32)
    np.testing.assert_array_equal(texture.level(2).numpy(), smallest)
    body = "y = vec2(textureSampleLevel(t, s, vec2(0.9), 2).x, textureLoad(t, vec2(0), 1).x);"
    sample = kernel(device, body, t="texture_2d<f32>", s="sampler", y="vec2f")
    sample.run(1, t=texture, s=emc.Sampler("nearest"), y=y)
    assert y.tolist() == [smallest[1, 2], image[:2, :2].mean()]
    for clone in (pickle.loads(pickle.dumps(texture)), copy.deepcopy(texture)):
        np.testing.assert_array_equal(clone.level(2).numpy(), smallest)


def test_one_launch_reads_several_mip_levels_of_a_texture(device):
    whole = emc.Texture((8, 8), "r32float", mip_levels=3, device=device)
    levels = [whole.level(number) for number in range(3)]
    for number, level in enumerate(levels):
        level.write(np.full(level.shape, number + 1, np.float32))
    body = "y = vec2(textureLoad(a, vec2(0), 0).x, textureLoad(b, vec2(0), 0).x);"
    both = kernel(device, body, a="texture_2d<f32>", b="texture_2d<f32>", y="vec2f")
    y = emc.zeros(2, device=device)
    for a, b, expected in [
        (levels[0], levels[1], [1, 2]),
        (whole, levels[2], [1, 3]),
        (levels[2], whole, [3, 1]),
        (levels[1], levels[1], [2, 2]),
    ] * 2:
        both.run(1, a=a, b=b, y=y)
        assert y.numpy().tolist() == expected


@pytest.mark.parametrize("is_resident", [False, True])
def test_memory_is_not_written_as_both_a_texture_and_a_buffer(device, is_resident):
    body = "y[1] = 5; textureStore(t, vec2(0), vec4(7.0));"
    both = kernel(device, body, t="texture_storage_2d<r32float, write>", y="array<f32>")
    x = emc.zeros((2, 2), device=device) if is_resident else np.zeros((2, 2), np.float32)
    with pytest.raises(emc.ArgumentError, match="'y' and 't' overlap"):
        both.run(1, t=x, y=x)
    both.run(1, t=x[:1], y=x[1])
    assert np.asarray(x).tolist() == [[7, 0], [0, 5]]


def test_float32_is_filtered_or_refused(device):
    body = "y = textureSampleLevel(t, s, vec2(0.5), 0).x;"
    sample, y = (
        kernel(device, body, t="texture_2d<f32>", s="sampler", y="f32"),
        np.zeros(1, np.float32),
    )
    if "float32-filterable" in device.features:
        sample.run(1, t=np.float32([[1, 3]]), s=emc.Sampler(), y=y)
        assert y[0] == 2
    else:
        with pytest.raises(emc.UnsupportedError, match="'t' is r32float.*cannot filter"):
            sample.run(1, t=np.float32([[1, 3]]), s=emc.Sampler(), y=y)


def test_a_read_write_texture_and_a_gather_of_integers(device):
    image = pixels((2, 2), np.uint32)
    texture, y = emc.Texture.from_array(image, device=device), np.zeros(4, np.uint32)
    body = "textureStore(t, id.xy, 2 * textureLoad(t, id.xy));"
    kernel(device, body, t="texture_storage_2d<r32uint, read_write>").run((2, 2), texture)
    gather = kernel(
        device,
        "y = textureGather(0, t, s, vec2(0.5));",
        t="texture_2d<u32>",
        s="sampler",
        y="vec4u",
    )
    gather.run(1, t=texture, s=emc.Sampler("nearest"), y=y)
    assert sorted(y) == sorted(2 * image.ravel())


def test_recordings_see_new_contents(device):
    flip, image = mirror(device), pixels((5, 7, 4))
    a, b = emc.zeros(image.shape, np.uint8, device), emc.zeros(image.shape, np.uint8, device)
    first, second = (emc.Texture((5, 7), "rgba8unorm", device=device) for _ in "12")
    with emc.record() as steps:
        first.write(a)
        flip.run((7, 5), first, second)
        result = second.to_array()
        flip.run((7, 5), result, b)
    del first, second
    for seed in range(2):
        a[...] = image = pixels(image.shape, seed=seed)
        steps.replay()
        np.testing.assert_array_equal(result.numpy(), image[:, ::-1])
        np.testing.assert_array_equal(b.numpy(), image)


@pytest.mark.parametrize("dimension", SHAPES)
def test_a_texture_made_in_a_recording_starts_each_replay_as_zeros(device, dimension):
    levels = 1 if dimension == "1d" else 2
    with emc.record() as steps:
        whole = emc.Texture(
            SHAPES[dimension], "r32float", dimension=dimension, mip_levels=levels, device=device
        )
        for level in map(whole.level, range(levels)):
            level.write(level.to_array() + 1)
    steps.replay(3)
    assert [np.unique(whole.level(n).numpy()).tolist() for n in range(levels)] == [[1]] * levels


def test_textures_count_as_memory(backend):
    with emc.Device(backend=backend, memory_limit="3MiB") as device:
        flip = mirror(device)
        for _ in range(4):
            a, b = (emc.Texture((512, 512), "rgba8unorm", device=device) for _ in "12")
            flip.run((1, 1), a, b)
            assert device.memory().in_use == 2 << 20
            with pytest.raises(emc.OutOfMemoryError):
                emc.Texture((1024, 512), "rgba8unorm", device=device)
            del a, b
        kept = emc.Texture((4, 4), "r32float", device=device)
    with pytest.raises(emc.DeviceLostError):
        kept.numpy()


def test_the_textures_of_converted_arrays_are_given_back(backend):
    with emc.Device(backend=backend, memory_limit="4MiB") as device:
        flip, image = mirror(device), pixels((512, 512, 4))
        flip.run((1, 1), image, image.copy())
        device.trim()
        assert device.memory().in_use == 0
        flip.run((1, 1), image, image.copy())
        assert not emc.zeros(3 << 20, np.uint8, device=device).numpy().any()


def test_bindings_describe_them(vulkan):
    bindings = mirror(vulkan, "rgba16float").bindings
    assert [(b.address_space, b.access, b.type) for b in bindings.values()] == [
        ("handle", "read", "texture_2d<f32>"),
        ("handle", "write", "texture_storage_2d<rgba16float, write>"),
    ]
    assert bindings["b"].dtype == np.dtype((np.float16, 4))


def test_wrong_arguments_change_nothing(device):
    def texture(shape=(2, 2), format="rgba8unorm"):
        return emc.Texture(shape, format, device=device)

    flip, image = mirror(device), pixels((2, 2, 4))
    good, host, frozen = emc.Texture.from_array(image, device=device), image.copy(), image.copy()
    frozen.flags.writeable = False
    other = emc.Texture((2, 2), "rgba8unorm", device=emc.Device(backend=device.info.backend))
    for a, b, message in [
        (good, good, "'a' and 'b' are one texture"),
        (host, host, "'a' and 'b' are one texture"),
        (texture(format="rgba8uint"), good, "'a' is declared texture_2d<f32> but got .* rgba8uint"),
        (good, texture(format="r32float"), "rgba8unorm, write> but got a texture of r32float"),
        (texture((2, 2, 2)), good, "got a 3d texture"),
        (image[..., :3], good, "1, 2 or 4 channels, not 3"),
        (image.astype(float), good, "float64; cast it to float32"),
        (image[0, 0], good, r"got shape \(4,\)"),
        (good, image.astype(np.float32), "texels are 4 of uint8"),
        (good, frozen, "pass a writable"),
        (emc.Sampler(), good, "pass a Texture or an array"),
        (1.0, good, "pass a Texture or an array"),
        (other, good, "another Device"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            flip.run((2, 2), a, b)
    with pytest.raises(emc.ArgumentError, match="is a buffer of f32 but got a Texture"):
        kernel(device, "y = 1;", y="f32").run(1, good)
    for data in (image[:1], image.astype(np.int32), [[[300] * 4] * 2] * 2):
        with pytest.raises(emc.ArgumentError):
            good.write(data)
    assert (good.numpy() == image).all()
    assert (host == image).all()


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (((2, 2), "rgb8unorm"), {}, emc.ArgumentError, "rgba8unorm"),
        (((2, 2), "bc1-rgba-unorm"), {}, emc.ArgumentError, "no uncompressed colour format"),
        (((2, 0), "r8uint"), {}, emc.ArgumentError, "none of them 0"),
        (((2, 2, 2, 4), "r8uint"), {}, emc.ArgumentError, "has 3 lengths"),
        (((2, 1 << 20), "r8uint"), {}, emc.LimitError, "max_texture_dimension_2d"),
        (((6, 2, 3), "r8uint"), {"dimension": "cube"}, emc.ArgumentError, "6 square faces"),
        (((2, 2), "r8uint"), {"dimension": "4d"}, emc.ArgumentError, "use one of 1d"),
        (((4, 4), "r8uint"), {"mip_levels": 4}, emc.ArgumentError, "1 to 3 mip levels"),
    ],
)
def test_textures_that_cannot_be_made(vulkan, arguments, options, error, message):
    with pytest.raises(error, match=message):
        emc.Texture(*arguments, **options, device=vulkan)


def test_what_opengl_would_get_wrong_is_refused():
    device = emc.Device(backend="opengl")
    for shape in ((1, 3, 5), (6, 4, 4), (12, 4, 4)):
        with pytest.raises(emc.UnsupportedError, match="would be taken for"):
            emc.Texture(shape, "r32float", dimension="2d-array", device=device)
    with pytest.raises(emc.ArgumentError, match="filter is 'cubic'"):
        emc.Sampler("cubic")


def test_dividing_in_place_by_the_size_of_a_texture(device):
    source = """
        @group(0) @binding(0) var t: texture_1d<f32>;
        @group(0) @binding(1) var<storage, read_write> y: u32;
        @compute @workgroup_size(1) fn main() { y /= textureDimensions(t); }
    """
    y = np.uint32([35])
    texture = emc.Texture((5,), "r32float", dimension="1d", device=device)
    emc.Kernel(source, device=device).run(1, texture, y)
    assert y.tolist() == [7]
