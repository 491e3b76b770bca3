import numpy as np
import pytest
from nn import reference
from nn.reference import assert_near, normal
from ops.samples import scattered

import emcompute as emc
from emcompute.nn import scaled_dot_product_attention as attention
from emcompute.ops.attention import launches

#: With few queries each has a workgroup, and with more they come in tiles.
QUERIES = pytest.mark.parametrize("queries", [2, 70])


def operands(batch, queries, keys, size, value_size=None):
    shapes = [(queries, size), (keys, size), (keys, value_size or size)]
    return [normal(seed, *batch, *shape) for seed, shape in enumerate(shapes)]


def check(device, values, *args, tolerance=1e-5, **options):
    found = attention(emc.asarray(values[0], device=device), *values[1:], *args, **options)
    assert_near(found, reference.attention(*values, *args, **options), tolerance, values[0].dtype)


@QUERIES
@pytest.mark.parametrize(("size", "value_size"), [(1, 1), (10, 7), (64, 64), (256, 132)])
def test_any_head_size(device, queries, size, value_size):
    values = operands((2, 3), queries, 300, size, value_size)
    check(device, values)
    # With a fixed scale the scores, and so their rounding errors, grow as the root of the size.
    sharper = [4 * values[0], values[1][..., :33, :], values[2][..., :33, :]]
    check(device, sharper, scale=-0.125, tolerance=1e-5 * max(size / 64, 1) ** 0.5)


@QUERIES
def test_with_bounds_checks_and_views_of_any_layout(device, queries, bounds_checks):
    bounds_checks(True)
    values, rng = operands((2, 2), queries, 45, 12), np.random.default_rng(queries)
    found = attention(*[scattered(rng, x, device) for x in values], is_causal=True)
    assert_near(found, reference.attention(*values, is_causal=True))


@QUERIES
def test_masks(device, queries):
    values = operands((2, 3), queries, 50, 8)
    seen = normal(3, 2, 1, queries, 50) > 0
    seen[0, 0, 1] = False
    check(device, values, seen)
    check(device, values, seen[1, 0, 0])
    check(device, values, is_causal=True)
    check(device, values, np.where(seen, normal(4, 3, 1, 50), -np.inf), is_causal=True)
    # The lowest float is no -inf: a row of nothing else weighs all keys alike.
    check(device, values, np.where(seen, 0, np.finfo(np.float32).min).astype(np.float32))
    assert not attention(emc.asarray(values[0], device=device), *values[1:], seen)[0, :, 1].any()


@QUERIES
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_grouped_heads_in_other_dtypes(device, queries, dtype):
    query, key, value = (x.astype(dtype) for x in operands((2, 6), queries, 40, 6))
    seen = normal(3, 6, queries, 40) > 0
    seen[1, 1] = False
    values, tolerance = [query, key[:, :2], value[:1, :2]], 2e-3 if dtype == np.float16 else 1e-12
    options = {"enable_gqa": True, "is_causal": True, "key_length": np.array([40, 9])}
    check(device, values, seen, tolerance=tolerance, **options)


def test_products_of_halves_do_not_overflow(device):
    values = [(x * 200).astype(np.float16) for x in operands((), 1, 20, 64)]
    check(device, values, tolerance=2e-3)


@pytest.mark.parametrize(("queries", "keys"), [(1, 2500), (1, 40_000), (9, 2500)])
def test_many_keys_are_split(device, queries, keys):
    values = operands((2,), queries, keys, 8)
    values[1][0, -1] = 3 * values[0][0, 0]
    check(device, values)
    check(device, values, key_length=np.array([0, 1500]))


@QUERIES
@pytest.mark.parametrize("wrap", [lambda f: f, emc.fuse], ids=["plain", "fused"])
def test_one_recording_serves_a_cache_that_grows(device, queries, wrap):
    query, key, value = operands((1, 2), queries, 300, 8)
    caches = [emc.full(key.shape, np.nan, device=device) for _ in range(2)]
    asked, length = emc.asarray(query, device=device), emc.zeros(1, np.int32, device)
    step = wrap(lambda q, k, v, n: attention(q, k, v, key_length=n))
    with emc.record() as recording:
        result = step(asked, *caches, length)
    for count in (0, 1, 33, 257, 300):
        length[...] = count
        for cache, values in zip(caches, (key, value), strict=True):
            cache[..., :count, :] = values[..., :count, :]
        recording.replay()
        expected = reference.attention(query, key[..., :count, :], value[..., :count, :])
        assert_near(result, expected)
        assert_near(step(asked, *caches, count), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("length", [-1, 6])
def test_a_key_length_out_of_range(device, dtype, length):
    x, message = emc.ones((5, 4), device=device), f"key_length is {length}, but key has 5 rows"
    with pytest.raises(emc.BoundsError, match=message):
        attention(x, x, x, key_length=length)
    with pytest.raises(emc.BoundsError, match=message):
        attention(x, x, x, key_length=emc.asarray(length, dtype, device)).numpy()
    with pytest.raises(emc.BoundsError, match=f"key_length: .* {length} "):
        attention(x.astype(np.float64), x, x, key_length=emc.asarray(length, dtype, device)).numpy()


@QUERIES
def test_nan_reaches_only_its_own_queries(device, queries):
    query, key, value = operands((3,), queries, 40, 8)
    query[0, 1, 2] = key[1, 39, 0] = np.nan
    found = np.isnan(attention(emc.asarray(query, device=device), key, value).numpy())
    np.testing.assert_array_equal(found, np.isnan(reference.attention(query, key, value)))


def test_operands_over_a_binding_and_little_workgroup_memory(backend):
    limits = {
        "max_storage_buffer_binding_size": 1 << 13,
        "max_compute_workgroup_storage_size": 1 << 14,
    }
    device = emc.Device(backend=backend, limits=limits)
    check(device, operands((2, 3), 200, 100, 8), normal(3, 200, 100), is_causal=True)
    check(device, operands((2,), 9, 7, 256))
    check(device, operands((2,), 3, 400, 8), key_length=399)


@pytest.mark.parametrize("value_size", [1, 3])
def test_the_parts_of_split_keys_fit_a_binding(vulkan, value_size):
    device = emc.Device(vulkan.info, limits={"max_storage_buffer_binding_size": 1 << 14})
    check(device, operands((), 1200, 1100, 2, value_size), is_causal=True)
    launches = [step for plan in device._engine.plans.values() for step in plan.steps]
    assert max(x.high - x.low for step in launches for x in step.bindings) <= 1 << 14


def test_one_launch_and_no_memory_for_scores(backend):
    device = emc.Device(backend=backend, memory_limit=4 << 20)
    values = operands((8,), 2048, 2048, 4)
    arrays = [emc.asarray(x, device=device) for x in values]
    with emc.profile() as profile:
        found = attention(*arrays, is_causal=True)
    assert len(profile.launches) == 1
    assert_near(found[7], reference.attention(*[x[7] for x in values], is_causal=True))


def test_empty_arrays(vulkan):
    for sizes in [((0,), 3, 4, 5), ((2,), 0, 4, 5), ((2,), 3, 0, 5), ((), 3, 4, 0, 2)]:
        check(vulkan, operands(*sizes))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda x: attention(x, x[..., :3], x),
            r"query has shape \(2, 6, 5, 4\), key \(2, 6, 5, 3\)",
        ),
        (lambda x: attention(x, x, x[:, :, :2]), r"must be \(..., queries, size\)"),
        (lambda x: attention(x[0, 0, 0], x, x), r"must be \(..., queries, size\)"),
        (lambda x: attention(x, x[:, :2], x[:, :2]), "pass enable_gqa=True"),
        (lambda x: attention(x, x[:, :4], x[:, :4], enable_gqa=True), "must be a multiple"),
        (lambda x: attention(x, x[:, :2], x[:, :3], enable_gqa=True), "equally many heads"),
        (lambda x: attention(x, x, x > 0), "give floats"),
        (lambda x: attention(x, x, x, x), r"attn_mask .* broadcast to \(2, 6, 5, 5\)"),
        (lambda x: attention(x, x, x, [1, 1, 1, 0, 0]), "attn_mask is int"),
        (lambda x: attention(x, x, x, None, 0.1), "dropout_p is 0.1"),
        (lambda x: attention(x, x, x, scale=np.nan), "scale is nan"),
        (lambda x: attention(x, x, x, key_length=2.0), "key_length is float32"),
        (lambda x: attention(x, x, x, key_length=[1] * 6), r"key_length .* \(6,\)"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=f"scaled_dot_product_attention: .*{message}"):
        use(emc.ones((2, 6, 5, 4), device=vulkan))


@QUERIES
@pytest.mark.parametrize("slope", [-3, 0.2, 3])
def test_scores_that_drift_from_block_to_block(device, queries, slope):
    drift = np.arange(200, dtype=np.float32) * slope
    check(device, operands((2,), queries, 200, 8), drift, tolerance=2e-4)


@pytest.mark.parametrize("tile", launches._TILES, ids=str)
def test_every_tile(vulkan, monkeypatch, tile):
    monkeypatch.setattr(launches, "_TILES", [tile])
    check(vulkan, operands((2,), 75, 90, 20, 36), is_causal=True)
