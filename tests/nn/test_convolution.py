import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from ops.samples import scattered
from support import mostly_slow

import emcompute as emc
from emcompute import nn
from emcompute.ops.conv import convolution
from emcompute.ops.matmul import tiling

TILES = [*(c.tile for c in tiling.FOR_WINDOWS), tiling.SMALL, tiling.SMALLEST]
SMALL_BINDINGS = {"max_storage_buffer_binding_size": 2048}


@pytest.fixture(params=["direct", "product"])
def kernel(request, monkeypatch):
    most = 1000 * (request.param == "direct")
    monkeypatch.setattr(convolution, "FEW_OUTPUTS", most)
    monkeypatch.setattr(convolution, "FEW_TERMS", most)


def surrounded(values, device):
    """With NaN all around, so that an element from outside shows."""
    whole = np.pad(values, 1, constant_values=np.nan)
    return emc.asarray(whole, device=device)[(slice(1, -1),) * values.ndim]


def names(work):
    with emc.profile() as profile:
        work().numpy()
    return [launch.name for launch in profile.launches]


@pytest.mark.parametrize("limits", [None, SMALL_BINDINGS], ids=str)
@pytest.mark.parametrize("seed", mostly_slow(range(4), 4))
def test_random_convolutions(backend, kernel, bounds_checks, limits, seed):
    bounds_checks(bool(seed % 2))
    device, rng = emc.Device(backend=backend, limits=limits), np.random.default_rng(seed)
    for dtype, tolerance in ((np.float32, 2e-5), (np.float16, 2e-3)):
        groups, count = rng.integers(1, 3, 2).tolist()
        inputs, outputs = rng.choice([1, 2, 5, 8], 2).tolist()
        size, stride, dilation = rng.integers(1, 4, (3, 2)).tolist()
        x = normal(seed, count, groups * inputs, *rng.integers(7, 15, 2)).astype(dtype)
        weight = normal(1, groups * outputs, inputs, *size).astype(dtype)
        bias = normal(2, groups * outputs).astype(dtype)
        options = bias, stride, rng.integers(0, 5, 2).tolist(), dilation, groups
        expected = reference.conv2d(x, weight, *options)
        for put in (surrounded, lambda values, device: scattered(rng, values, device)):
            found = nn.conv2d(put(x, device), put(weight, device), *options)
            assert_near(found, expected, tolerance, dtype)


@pytest.mark.parametrize("tile", TILES, ids=lambda tile: "x".join(map(str, tile)))
def test_every_tile(vulkan, monkeypatch, tile):
    for side, parts in ((10, 1), (9, 2)):  # Only the first has rows of whole packs.
        monkeypatch.setattr(tiling, "choose", lambda *_, parts=parts: (tile, parts))
        x, weight = normal(0, 3, 8, side, side), normal(1, 37, 8, 3, 3)
        found = nn.conv2d(surrounded(x, vulkan), weight, padding=1)
        assert_near(found, reference.conv2d(x, weight, padding=1), 2e-5)


@pytest.mark.parametrize("size", [(1, 30), (1, 37), (17, 17), (7, 7)], ids=str)
def test_large_windows(vulkan, kernel, size):
    x, weight, padding = normal(0, 1, 2, 18, 40), normal(1, 3, 2, *size), (2, 19)
    found = nn.conv2d(surrounded(x, vulkan), weight, padding=padding)
    assert_near(found, reference.conv2d(x, weight, padding=padding), 1e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.float64])
def test_dtypes(device, kernel, dtype):
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(0, 9, shape).astype(dtype) for shape in ((2, 3, 6, 7), (5, 3, 3, 2)))
    expected = reference.conv2d(x, weight, padding=1).astype(np.int64).astype(dtype)
    assert_near(nn.conv2d(emc.asarray(x, device=device), weight, padding=1), expected, 0, dtype)


def test_no_channels_leave_the_bias(vulkan):
    found = nn.conv2d(
        emc.ones((1, 0, 3, 3), device=vulkan), np.ones((2, 0, 3, 3), "f4"), [1.0, 2.0]
    )
    assert found.tolist() == [[[[1.0]], [[2.0]]]]


@pytest.mark.parametrize("side", [7, 8])
def test_a_fused_block_is_one_launch(vulkan, kernel, side):
    x, weight, mean = normal(0, 2, 12, side, side), normal(1, 12, 12, 3, 3), normal(2, 12)
    variance = np.full(12, 4, np.float32)

    @emc.fuse
    def block(x, weight, mean, variance):
        return nn.relu(x + nn.batch_norm(nn.conv2d(x, weight, padding=1), mean, variance, eps=0))

    arrays = [emc.asarray(each, device=vulkan) for each in (x, weight, mean, variance)]
    expected = x + (reference.conv2d(x, weight, padding=1) - mean[:, None, None]) / 2
    assert_near(block(*arrays), np.maximum(expected, 0), 2e-5)
    assert names(lambda: block(*arrays)) == ["conv2d"]


@pytest.mark.parametrize("limits", [None, SMALL_BINDINGS], ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, np.float64])
def test_max_pooling_of_any_layout(backend, limits, dtype):
    device, rng = emc.Device(backend=backend, limits=limits), np.random.default_rng(0)
    x = rng.integers(-100, 0, (2, 9, 16, 15)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 2, 3, 4] = np.nan
    for options in ((3, 2, 1, 1, False), (13, 1, 6, 1, False), (5, 5, 2, 1, True)):
        expected = reference.max_pool2d(x, *options)
        assert_near(nn.max_pool2d(scattered(rng, x, device), *options), expected, 0, dtype)


def test_a_window_of_padding_alone_has_the_lowest_value(vulkan):
    assert nn.max_pool2d(emc.ones((1, 2, 2), device=vulkan), 2, 1, 1, 3).item() == -np.inf


def test_padded_pooling_is_one_launch(vulkan):
    x = emc.ones((2, 3, 9, 9), device=vulkan)
    assert names(lambda: nn.max_pool2d(x, 3, 2, 1)) == ["max_pool2d"]
    assert names(lambda: nn.avg_pool2d(x, 3, 2, 1, count_include_pad=False)) == ["avg_pool2d"]
