import numpy as np
import pytest
from ops.samples import DTYPES, assert_close, random, scattered

import emcompute as emc
from emcompute.ops.matmul import tiling

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 31, 33, 64, 65, 129, 200]
TILES = [
    *((c.tile, np.float32) for c in tiling.CANDIDATES),
    *((c.tile, np.float64) for c in tiling.FOR_DOUBLES),
    *((tile, np.float32) for tile in (tiling.SMALL, tiling.SMALLEST)),
]


def assert_product(found, a, b, dtype=np.float32):
    """Within a few roundings of each sum of magnitudes, against float64."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    assert (found.shape, found.dtype) == ((a @ b).shape, dtype)
    rounding = np.finfo(dtype).eps * abs(a @ b) + 8 * np.finfo(
        np.promote_types(dtype, "f4")
    ).eps * (abs(a) @ abs(b))
    assert (abs(found.numpy() - a @ b) <= rounding + np.finfo(dtype).smallest_subnormal).all()


@pytest.mark.parametrize(
    "limits", [None, "webgpu", {"max_storage_buffer_binding_size": 8192}], ids=str
)
def test_random_shapes_and_layouts(backend, limits):
    device = emc.Device(backend=backend, limits=limits)
    rng = np.random.default_rng(len(str(limits)))
    batches = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2,), (2,))]
    for _ in range(30):
        m, k, n = rng.choice(SIZES, 3)
        left, right = batches[rng.integers(len(batches))]
        a = rng.normal(size=(*left, m, k) if rng.random() < 0.9 else k).astype(np.float32)
        b = rng.normal(size=(*right, k, n) if rng.random() < 0.9 else k).astype(np.float32)
        x, y = scattered(rng, a, device), scattered(rng, b, device)
        for _ in range(2):  # The second call repeats the launches of the first.
            assert_product(x @ y, a, b)


@pytest.mark.slow
@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(("tile", "dtype"), TILES, ids=str)
def test_every_tile_with_and_without_bounds_checks(
    vulkan, monkeypatch, bounds_checks, tile, dtype, checked
):
    bounds_checks(checked)
    rng = np.random.default_rng(0)
    for m, k, n, turned, parts in [(132, 48, 260, False, 1), (131, 75, 129, True, 2)]:
        monkeypatch.setattr(tiling, "choose", lambda *_, parts=parts: (tile, parts))
        # NaN all around, so that a value from outside the operands shows.
        a, b = (np.full((2, 400, 400), np.nan, dtype) for _ in range(2))
        keys = [
            np.s_[:, 4 : 4 + r, 8 : 8 + c]
            for r, c in ([(k, m), (n, k)] if turned else [(m, k), (k, n)])
        ]
        views = []
        for whole, key in zip((a, b), keys, strict=True):
            whole[key] = rng.normal(size=whole[key].shape)
            pair = emc.asarray(whole, device=vulkan)[key], whole[key]
            views.append([side.mT if turned else side for side in pair])
        (x, a), (y, b) = views
        assert_product(x @ y, a, b, dtype)


@pytest.mark.parametrize("parts", [3, 40])
def test_a_split_depth_takes_the_bias_and_activation_once(device, monkeypatch, parts):
    monkeypatch.setattr(tiling, "choose", lambda *_: (tiling.SMALL, parts))
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-9, 9, shape).astype("f4") for shape in ((37, 900), (900, 22), 22))
    found = emc.nn.dense(emc.asarray(a, device=device), b, bias, "relu")
    assert_close(found, np.maximum(a @ b + bias, 0))


@pytest.mark.parametrize(
    "shape", [(5, 600_001, 3), (1, 3000, 2500), (2500, 3000, 1), (520, 300, 530)], ids=str
)
def test_long_and_large(device, shape):
    m, k, n = shape
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, size).astype(np.float32) for size in ((m, k), (k, n)))
    assert_close(emc.asarray(a, device=device) @ b, a @ b)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(device, dtype):
    rng = np.random.default_rng(0)
    for m in (1, 19):
        a, b = random(rng, (m, 37), dtype), random(rng, (37, 10), dtype)
        x = emc.asarray(a, device=device)
        if dtype.kind == "f":
            assert_product(x @ b, a, b, dtype)
        else:
            assert_close(x @ b, a @ b)


def test_halves_add_up_in_float32(device):
    ones = emc.ones((4, 5000), np.float16, device)
    assert_close(ones @ ones.T, np.full((4, 4), 5000, np.float16))


def test_transposed_views_are_not_copied(vulkan):
    a = emc.ones((32, 32), device=vulkan)
    with emc.profile() as profile:
        assert [(x @ y)[0, 0, ...].item() for x in (a, a.T) for y in (a, a.T)] == [32] * 4
    assert [launch.name for launch in profile.launches] == ["matmul"] * 4


def test_empty_operands_out_and_host_operands(vulkan):
    for left, right in [((0, 3), (3, 2)), ((2, 0), (0, 3)), ((0, 2, 2), (2, 2)), ((0,), (0,))]:
        assert_close(
            emc.ones(left, device=vulkan) @ np.ones(right, "f4"),
            np.ones(left, "f4") @ np.ones(right, "f4"),
        )
    a = np.float32([[1, 2], [3, 4]])
    x = emc.asarray(a, device=vulkan)
    x @= x
    assert_close(a.astype("i2") @ x, a @ a @ a)


def test_a_product_that_fitted_in_memory_once_fits_again():
    a = emc.ones((255, 255), np.int8, emc.Device(memory_limit="1100KiB"))
    assert [(a @ a)[0, 0].item() for _ in range(2)] == [-1, -1]


def test_growing_sizes_compile_few_kernels(vulkan):
    for size in range(40, 240):
        assert (emc.ones((50, size), device=vulkan) @ emc.ones((size, size), device=vulkan))[
            -1, -1
        ].item() == size
    assert len(vulkan._engine.builtins) <= 10


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ((2, 3), (4, 5), r"matmul: shapes \(2, 3\) and \(4, 5\) differ in their inner size"),
        ((2, 3, 3), (4, 3, 3), r"batches of \(2, 3, 3\) and \(4, 3, 3\) do not broadcast"),
        ((), (1,), "include a scalar"),
    ],
)
def test_bad_shapes(vulkan, left, right, message):
    with pytest.raises(emc.ArgumentError, match=message):
        emc.ones(left, device=vulkan) @ emc.ones(right, device=vulkan)
