"""float16 operations through subgroup matrices."""

import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from nn.test_attention import check, operands
from nn.test_convolution import surrounded
from ops.samples import scattered
from ops.test_matmul import SIZES, assert_product

import emcompute as emc
from emcompute import nn
from emcompute.ops.attention import launches
from emcompute.ops.attention.tensor_core_kernel import Blocks, blocks_for
from emcompute.ops.matmul import tiling
from emcompute.plans.target import usable_matrices
from emcompute.runtime import engine

pytestmark = pytest.mark.dawn

TILES = list(tiling.FOR_MATRICES)


def force(monkeypatch, tile, parts):
    monkeypatch.setattr(
        tiling, "choose", lambda target, *_: (tile.scaled(target.dialect.matrices), parts)
    )


def halves(seed, *shape):
    return normal(seed, *shape).astype(np.float16)


def uses_matrices(device):
    texts = [
        kernel.source.text
        for plan in device._engine.plans.values()
        for kernel, *_ in getattr(plan, "steps", ())
    ]
    return any("subgroupMatrixMultiplyAccumulate" in text for text in texts)


@pytest.mark.parametrize(
    "limits", [None, "webgpu", {"max_storage_buffer_binding_size": 8192}], ids=str
)
def test_products_of_any_size_and_layout(limits):
    device, rng = emc.Device(limits=limits), np.random.default_rng(len(str(limits)))
    for left, right in [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,))] * 3:
        m, k, n = rng.choice(SIZES[1:], 3)
        a, b = halves(0, *left, m, k), halves(1, *right, k, n)
        assert_product(scattered(rng, a, device) @ scattered(rng, b, device), a, b, np.float16)
    assert uses_matrices(device)


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_every_tile_reads_either_order_in_place(vulkan, monkeypatch, tile):
    for m, k, n, turned, parts in [
        (136, 64, 264, False, 1),
        (131, 75, 129, True, 2),
        (131, 75, 129, False, 1),
    ]:
        force(monkeypatch, tile, parts)
        views = []
        for seed, (rows, columns) in enumerate([(k, m), (n, k)] if turned else [(m, k), (k, n)]):
            whole = np.full((280, 280), np.nan, np.float16)  # So that a value from outside shows.
            key = np.s_[3 : 3 + rows, 8 : 8 + columns]
            whole[key] = halves(seed, rows, columns)
            views.append(
                [x.T if turned else x for x in (emc.asarray(whole, device=vulkan)[key], whole[key])]
            )
        (x, a), (y, b) = views
        with emc.profile() as profile:
            assert_product(x @ y, a, b, np.float16)
        assert len(profile.launches) == parts


def test_sums_are_float32(vulkan):
    a = emc.full((9, 4096), 300, np.float16, vulkan)
    found = nn.linear(a, a, np.ones(9, np.float32))
    assert_near(found, np.full((9, 9), 300.0**2 * 4096), 1e-6)
    assert uses_matrices(vulkan)


def test_float32_is_never_narrowed(vulkan):
    a, b = normal(0, 40, 50), halves(1, 50, 30)
    assert_product(emc.asarray(a, device=vulkan) @ b, a, b)
    x, weight = normal(0, 1, 8, 6, 6), halves(1, 16, 8, 3, 3)
    assert_near(nn.conv2d(emc.asarray(x, device=vulkan), weight), reference.conv2d(x, weight))
    check(vulkan, operands((2,), 20, 30, 16))
    fused = emc.fuse(lambda x, y: (x.astype(np.float32) * 1.001) @ y)
    assert_product(
        fused(emc.asarray(b.T, device=vulkan), b), np.float32(b.T) * np.float32(1.001), b
    )
    assert not uses_matrices(vulkan)


def test_loaders_and_epilogues_join_the_kernel(vulkan):
    x, weight, bias, rest = halves(0, 50, 72), halves(1, 44, 72), halves(2, 44), halves(3, 50, 44)
    fused = emc.fuse(lambda x, w, b, r: r + nn.linear(x * 0.3, w, b, "relu"))
    arrays = [emc.asarray(each, device=vulkan) for each in (x, weight, bias, rest)]
    expected = rest + np.maximum(np.float64(x * np.float16(0.3)) @ weight.T + bias, 0)
    with emc.profile() as profile:
        assert_near(fused(*arrays), expected, 3e-3, np.float16)
    assert len(profile.launches) == 1
    assert uses_matrices(vulkan)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions(vulkan, monkeypatch, seed):
    force(monkeypatch, TILES[seed % len(TILES)], 1 + seed % 3)
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = 1 + seed % 2, [3, 8, 24, 13][seed // 2], int(rng.integers(5, 40))
    size, stride, dilation = rng.integers([[2], [1], [1]], 4, (3, 2)).tolist()
    x = halves(0, 3, groups * inputs, *rng.integers(7, 15, 2))
    weight, bias = halves(1, groups * outputs, inputs, *size), halves(2, groups * outputs)
    options = bias, stride, rng.integers(0, 3, 2).tolist(), dilation, groups
    found = nn.conv2d(surrounded(x, vulkan), surrounded(weight, vulkan), *options)
    assert_near(found, reference.conv2d(x, weight, *options), 1e-3, np.float16)
    assert uses_matrices(vulkan)


def test_convolutions_that_are_transposed_or_over_a_binding():
    x, weight = halves(0, 2, 16, 9, 8), halves(1, 16, 16, 3, 3)
    for device in (emc.Device(), emc.Device(limits={"max_storage_buffer_binding_size": 2048})):
        array, options = emc.asarray(x, device=device), (None, [2, 2], [1, 1], [1, 1], 1, [1, 1])
        expected = reference.conv_transpose2d(x, weight, *options)
        assert_near(nn.conv_transpose2d(array, weight, *options), expected, 1e-3, np.float16)
        assert_near(nn.conv2d(array[0], weight), reference.conv2d(x, weight)[0], 1e-3, np.float16)


def half_operands(*shape):
    return [x.astype(np.float16) for x in operands(*shape)]


@pytest.mark.parametrize(("size", "value_size"), [(1, 1), (10, 7), (64, 64), (40, 80), (128, 128)])
def test_attention_of_any_head_size(vulkan, size, value_size):
    check(
        vulkan, half_operands((2,), 70, 150, size, value_size), tolerance=2e-3, is_causal=size > 10
    )
    assert uses_matrices(vulkan)


@pytest.mark.parametrize(("subgroups", "matrices"), [(4, 1), (2, 2)])
@pytest.mark.parametrize("slope", [-3, 0.2, 3])
def test_attention_whose_scores_drift(vulkan, monkeypatch, subgroups, matrices, slope):
    def blocks(*arguments):
        return Blocks(subgroups, matrices * blocks_for(*arguments).keys)

    monkeypatch.setattr(launches, "blocks_for", blocks)
    drift = np.arange(200, dtype=np.float32) * slope
    check(vulkan, half_operands((2,), 40, 200, 16, 72), drift, tolerance=2e-3)
    assert uses_matrices(vulkan)


def test_subgroups_that_are_smaller_than_the_device_allows(monkeypatch):
    def doubled(*arguments):
        sizes = usable_matrices(*arguments)
        return sizes._replace(lanes=2 * sizes.lanes, may_vary=True)

    monkeypatch.setattr(engine, "usable_matrices", doubled)
    device, a, b = emc.Device(), halves(0, 70, 90), halves(1, 90, 100)
    assert_product(emc.asarray(a, device=device) @ b, a, b, np.float16)
    drift = np.arange(90, dtype=np.float32)
    check(device, half_operands((2,), 70, 90, 16), drift, tolerance=2e-3)
    assert uses_matrices(device)


def test_attention_with_masks_lengths_and_split_keys(vulkan):
    query, key, value = half_operands((2, 2), 9, 2500, 16)
    seen = normal(3, 9, 2500) > 0
    seen[4] = False
    check(vulkan, [query, key, value], seen, tolerance=2e-3)
    expected = reference.attention(query, key[..., :1100, :], value[..., :1100, :])
    key[..., 1100:, :] = value[..., 1100:, :] = np.nan
    arrays = [scattered(np.random.default_rng(0), x, vulkan) for x in (query, key, value)]
    found = nn.scaled_dot_product_attention(*arrays, key_length=emc.asarray(1100, device=vulkan))
    assert_near(found, expected, 2e-3, np.float16)
