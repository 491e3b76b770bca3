import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from ops.samples import narrow_device, scattered
from PIL import Image
from scipy.ndimage import map_coordinates, zoom

import emcompute as emc
from emcompute import nn


def test_conv1d(device):
    x, weight, bias = normal(0, 2, 4, 19), normal(1, 6, 2, 3), normal(2, 6)
    array, as_images = emc.asarray(x, device=device), (x[:, :, None], weight[:, :, None], bias)
    expected = reference.conv2d(*as_images, (1, 2), (0, 3), (1, 2), 2)[:, :, 0]
    assert_near(nn.conv1d(array, weight, bias, 2, [3], 2, 2), expected)
    expected = reference.conv2d(*as_images, padding=(0, 1), groups=2)[1, :, 0]
    assert_near(nn.conv1d(array[1], weight, bias, padding="same", groups=2), expected)


@pytest.mark.slow
def test_conv3d(device):
    x, weight, bias = normal(0, 2, 4, 7, 5, 6), normal(1, 6, 2, 3, 2, 3), normal(2, 6)
    tall = np.pad(x, [(0, 0), (0, 0), (2, 2), (0, 0), (0, 0)])
    planes = [
        sum(
            reference.conv2d(tall[:, :, top + 2 * n], weight[:, :, n], None, (1, 2), (0, 1), 1, 2)
            for n in range(3)
        )
        for top in range(0, 7, 3)
    ]
    expected, array = np.stack(planes, 2) + bias[:, None, None, None], emc.asarray(x, device=device)
    options = (3, 1, 2), (2, 0, 1), (2, 1, 1), 2
    assert_near(nn.conv3d(array, weight, bias, *options), expected)
    assert_near(nn.conv3d(array[1], weight, bias, *options), expected[1])
    assert nn.conv3d(array[:0], weight, padding="same", groups=2).shape == (0, 6, 7, 5, 6)


@pytest.mark.slow
def test_conv_transpose1d(device):
    x, weight, bias = normal(0, 2, 4, 9), normal(1, 4, 3, 4), normal(2, 6)
    options = (1, 3), (0, 2), (0, 1), 2, (1, 2)
    expected = reference.conv_transpose2d(x[:, :, None], weight[:, :, None], bias, *options)
    found = nn.conv_transpose1d(emc.asarray(x, device=device), weight, bias, 3, 2, 1, 2, 2)
    assert_near(found, expected[:, :, 0])


@pytest.mark.slow
@pytest.mark.parametrize("size", [(5, 60), (1, 3), (31, 17)])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_is_pillows(vulkan, mode, size):
    x, kind = normal(0, 1, 2, 31, 40), Image.Resampling[mode.upper()]
    expected = [[np.asarray(Image.fromarray(each).resize(size[::-1], kind)) for each in x[0]]]
    found = nn.interpolate(emc.asarray(x, device=vulkan), size, mode=mode, antialias=True)
    assert_near(found, np.float64(expected))


def cubic_matrix(places, length):
    """A row of weights for each place, with the outer elements repeated."""
    found = np.zeros((len(places), length))
    for row, place in enumerate(places):
        for near in range(int(np.floor(place)) - 1, int(np.floor(place)) + 3):
            d = abs(place - near)
            terms = [1.25, -2.25, 0, 1] if d < 1 else [-0.75, 3.75, -6, 3]
            found[row, np.clip(near, 0, length - 1)] += np.polyval(terms, d)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("limit", [4096, 1 << 27])
def test_bicubic_and_planes_larger_than_a_binding(backend, limit):
    x, middles = normal(0, 1, 2, 40, 45), [(np.arange(n) * 2 + 1) / n - 1 for n in (13, 70)]
    down, across = (
        cubic_matrix((each + 1) * n / 2 - 0.5, n) for each, n in zip(middles, (40, 45), strict=True)
    )
    grid = np.stack(np.meshgrid(*middles[::-1]), -1)[None]
    with narrow_device(backend, limit) as device:
        array, expected = emc.asarray(x, device=device), down @ x @ across.T
        assert_near(
            nn.interpolate(array, (13, 70), mode="bicubic"), expected, 4e-5
        )  # Places are float32.
        assert_near(nn.grid_sample(array, grid, "bicubic", "border"), expected)
        assert_near(nn.interpolate(array, scale_factor=2), x.repeat(2, 2).repeat(2, 3), 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "mode", "padding", "aligns", "outside"),
    [
        ((5, 7), "bilinear", "zeros", False, "grid-constant"),
        ((5, 7), "bilinear", "reflection", True, "mirror"),
        ((5, 7), "nearest", "reflection", False, "reflect"),
        ((1, 7), "nearest", "zeros", True, "grid-constant"),
        ((4, 5, 3), "bilinear", "border", True, "nearest"),
    ],
)
def test_grid_sample(device, shape, mode, padding, aligns, outside):
    x, grid = normal(0, 2, 3, *shape), normal(1, 2, *[6] * len(shape), len(shape))
    places = (np.float64(grid[..., ::-1]) + 1) * np.subtract(shape, aligns) / 2 - 0.5 * (not aligns)
    options = {"order": int(mode == "bilinear"), "mode": outside}
    expected = [
        [map_coordinates(plane, np.moveaxis(own, -1, 0), **options) for plane in image]
        for image, own in zip(x, places, strict=True)
    ]
    array = scattered(np.random.default_rng(0), x, device)
    assert_near(nn.grid_sample(array, grid, mode, padding, aligns), np.float64(expected))


@pytest.mark.parametrize("seed", range(10))
def test_conv_transpose2d(device, seed):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = rng.integers(1, 3, 3).tolist()
    size, stride, dilation = rng.integers(1, 4, (3, 2)).tolist()
    x, weight = normal(0, 2, groups * inputs, 6, 5), normal(1, groups * inputs, outputs, *size)
    bias = normal(2, groups * outputs) if seed % 2 else None
    extra = rng.integers(0, np.maximum(stride, dilation)).tolist()
    options = bias, stride, rng.integers(0, 3, 2).tolist(), extra, groups, dilation
    array, expected = emc.asarray(x, device=device), reference.conv_transpose2d(x, weight, *options)
    assert_near(nn.conv_transpose2d(array, weight, *options), expected)
    assert_near(nn.conv_transpose2d(array[1], weight, *options), expected[1])


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize(
    ("mode", "lengths", "sizes"),
    [("linear", (7,), (16,)), ("bilinear", (5, 9), (12, 4)), ("trilinear", (3, 4, 5), (4, 2, 9))],
    ids=str,
)
def test_linear_interpolation_agrees_with_scipy(device, mode, lengths, sizes, aligns):
    x, factors = normal(0, 2, 3, *lengths), (1, 1, *np.divide(sizes, lengths))
    expected = zoom(np.float64(x), factors, order=1, mode="nearest", grid_mode=not aligns)
    options = {"mode": mode, "align_corners": aligns}
    assert_near(
        nn.interpolate(scattered(np.random.default_rng(0), x, device), sizes, **options), expected
    )
    halves = emc.asarray(x, np.float16, device)
    assert_near(nn.interpolate(halves, sizes, **options), expected, 2e-3, np.float16)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_nearest_interpolation(device, dtype):
    x = np.arange(2 * 5 * 7).reshape(1, 2, 5, 7).astype(dtype)
    array = emc.asarray(x, device=device)
    for options, rows, columns in [
        ({"scale_factor": 2}, np.arange(10) // 2, np.arange(14) // 2),
        ({"size": (3, 4)}, [0, 1, 3], [0, 1, 3, 5]),
        ({"size": (3, 4), "mode": "nearest-exact"}, [0, 2, 4], [0, 2, 4, 6]),
        ({"scale_factor": (1, 0.5)}, range(5), [0, 2, 4]),
        ({"scale_factor": (1, 0.29), "recompute_scale_factor": True}, range(5), [0, 3]),
    ]:
        assert_near(nn.interpolate(array, **options), x[:, :, rows][..., columns], 0, dtype)


def test_an_axis_that_keeps_its_length_is_not_blended(vulkan):
    x = normal(0, 1, 2, 6)
    assert_near(nn.interpolate(emc.asarray(x, device=vulkan), None, 1.1, "linear"), x)


def test_interpolation_of_images_over_a_binding(backend):
    device = emc.Device(backend=backend, limits={"max_storage_buffer_binding_size": 1024})
    x = normal(0, 3, 4, 8, 8)
    expected = zoom(np.float64(x), (1, 1, 3, 3), order=1, mode="nearest", grid_mode=True)
    assert_near(nn.interpolate(emc.asarray(x, device=device), 24, mode="bilinear"), expected)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 5), (4, 2), (2, 7), (5, 3), (9, 13)], ids=str)
def test_adaptive_avg_pool2d(device, sizes):
    x = normal(0, 2, 3, 6, 10)
    x[0, 0, 3, 4] = np.inf
    array, expected = emc.asarray(x, device=device), reference.adaptive_avg_pool2d(x, sizes)
    assert_near(nn.adaptive_avg_pool2d(array, sizes), expected)
    expected = reference.adaptive_avg_pool2d(x[1], (6, sizes[1]))
    found = nn.adaptive_avg_pool2d(array[1].astype(np.float16), (None, sizes[1]))
    assert_near(found, expected, 2e-3, np.float16)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: nn.conv1d(x, x), r"conv1d: x has shape \(1, 2, 4, 4\)"),
        (lambda x: nn.conv1d(x[0], x[0, :, :3]), r"conv1d: weight of shape \(2, 3, 4\)"),
        (lambda x: nn.conv1d(x[0], x[0], stride=(1, 1)), r"conv1d: stride is \(1, 1\)"),
        (lambda x: nn.conv1d(x[0], x[0], dilation=2), "conv1d: a window that spans"),
        (lambda x: nn.conv_transpose2d(x, x), r"conv_transpose2d: weight of shape \(1, 2, 4, 4\)"),
        (lambda x: nn.conv_transpose2d(x[:, :1], x, [1.0]), r"bias has shape \(1,\), for 2"),
        (lambda x: nn.conv_transpose2d(x[:, :1], x, output_padding=1), "must be under stride"),
        (lambda x: nn.conv_transpose2d(x[:, :1], x, padding=4), "gives nothing"),
        (lambda x: nn.interpolate(x), "either size or scale_factor"),
        (lambda x: nn.interpolate(x, 2, mode="lanczos"), "mode is 'lanczos'"),
        (lambda x: nn.interpolate(x[0], 2, mode="bilinear"), r"x has shape \(2, 4, 4\)"),
        (lambda x: nn.interpolate(x > 0, 2, mode="bilinear"), "needs floats"),
        (lambda x: nn.interpolate(x, (2, 2, 2)), r"size is \(2, 2, 2\)"),
        (lambda x: nn.interpolate(x, scale_factor=0.1), "does not suit shape"),
        (lambda x: nn.interpolate(x, scale_factor=np.nan), "scale_factor is nan"),
        (lambda x: nn.interpolate(x, 2, align_corners=True), "takes no align_corners"),
        (lambda x: nn.interpolate(x, 2, antialias=True), "antialias is for bilinear and bicubic"),
        (lambda x: nn.grid_sample(x, x), r"grid \(1, 2, 4, 4\)"),
        (lambda x: nn.grid_sample(x, x[..., :2] > 0), "give floats"),
        (lambda x: nn.grid_sample(x, x[..., :2], padding_mode="wrap"), "padding_mode is 'wrap'"),
        (lambda x: nn.conv3d(x, x[None], stride=(1, 1)), "give one or three"),
        (lambda x: nn.conv_transpose1d(x, x[0]), r"give \(N, C, L\)"),
        (lambda x: nn.adaptive_avg_pool2d(x, 0), "output_size is 0"),
        (lambda x: nn.adaptive_avg_pool2d(x[..., :0], 1), "nothing to average"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=message):
        use(emc.ones((1, 2, 4, 4), device=vulkan))
