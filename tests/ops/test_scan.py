"""Cumulative sums and their kin, and nonzero, against NumPy."""

import numpy as np
import pytest
from ops.samples import (
    DTYPES,
    assert_close,
    assert_within,
    narrow_device,
    random,
    scattered,
    with_ties,
)

import emcompute as emc

#: Each reaches another kernel: short rows, one round, several, carries, and rows side by side.
SHAPES = [((70, 5), 1), ((3, 100), 1), ((2, 4096), 1), ((9001,), 0), ((300, 40), 0), ((4100, 3), 0)]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sums_of_every_dtype(vulkan, dtype):
    rng = np.random.default_rng(0)
    for shape, axis in SHAPES[3:5]:
        a = random(rng, shape, dtype)
        found = emc.cumsum(emc.asarray(a, device=vulkan), axis)
        if dtype.kind == "f":
            exact, sizes = (np.cumsum(x, axis, np.longdouble) for x in (a, abs(a)))
            assert_within(found, exact.astype(dtype), sizes * 4 * np.finfo(dtype).eps)
        else:
            assert_close(found, np.cumsum(a, axis))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_shapes_and_layouts(device, dtype):
    rng = np.random.default_rng(1)
    for shape, axis in [*SHAPES, ((2, 70, 3, 17), 1), ((0, 3), 1), ((3, 0), 1), ((1,), 0)]:
        a = random(rng, shape, np.dtype(dtype))
        found = emc.cumulative_sum(
            scattered(rng, a, device), axis=axis, dtype=dtype, include_initial=True
        )
        assert_close(
            found, np.pad(a.cumsum(axis, dtype), [(int(n == axis), 0) for n in range(a.ndim)])
        )


def test_the_carries_are_scanned_in_chunks_too(vulkan):
    a = np.random.default_rng(2).integers(0, 3, 4100 * 4096 + 5, np.uint8)
    assert_close(
        emc.cumsum(emc.asarray(a, device=vulkan), dtype=np.uint32), a.cumsum(dtype=np.uint32)
    )


def test_products_and_extremes(device):
    rng = np.random.default_rng(3)
    for shape, axis in SHAPES[3:5]:
        odd = random(rng, shape, np.dtype("i4")) | 1
        assert_close(
            emc.asarray(odd, device=device).cumprod(axis, np.int32), odd.cumprod(axis, np.int32)
        )
        walk = rng.normal(size=shape).cumsum(axis).astype(np.float32)
        walk.flat[-50] = np.nan
        for name in ("maximum", "minimum"):
            found = getattr(emc, name).accumulate(emc.asarray(walk, device=device), axis)
            assert_close(found, getattr(np, name).accumulate(walk, axis))


def test_nan_and_infinity_reach_only_what_follows(device):
    a = np.ones(9000, np.float32)
    a[[4500, 8000]] = np.inf, np.nan
    assert_close(emc.cumsum(emc.asarray(a, device=device)), a.cumsum())


def test_small_results_and_out(vulkan):
    a = np.random.default_rng(4).integers(0, 100, (5, 333), np.int8)
    x = emc.asarray(a, device=vulkan)
    assert_close(emc.cumsum(x > 98, 1, bool), np.cumsum(a > 98, 1, bool))
    assert_close(emc.cumulative_sum(x[0]), a[0].cumsum())
    assert emc.cumsum(x, 1, np.int8, out=x) is x
    assert_close(x, a.cumsum(1, np.int8))


def test_nonzero(device):
    rng = np.random.default_rng(5)
    for shape, dtype in [
        ((9001,), "?"),
        ((40, 7, 31), "?"),
        ((5000,), "f4"),
        ((3, 3), "i8"),
        ((0, 2), "?"),
    ]:
        a = with_ties(rng, shape, np.dtype(dtype))
        for found, expected in zip(
            emc.nonzero(scattered(rng, a, device)), a.nonzero(), strict=True
        ):
            assert_close(found, expected)
    assert_close(emc.flatnonzero(emc.zeros(5000, device=device)), np.int64([]))
    assert_close(emc.flatnonzero(emc.ones(5000, device=device)), np.arange(5000))


def test_arrays_that_no_binding_holds(backend):
    rng = np.random.default_rng(6)
    with narrow_device(backend) as device:
        for shape, axis in [((5000,), 0), ((7, 1500), 1), ((7, 1500), 0), ((900, 20), 0)]:
            a = random(rng, shape, np.dtype("i4"))
            x = emc.asarray(a, device=device)
            assert_close(x.cumsum(axis, np.int32), a.cumsum(axis, np.int32))
            assert_close(emc.flatnonzero(x > 0), np.flatnonzero(a > 0))


def test_bad_input(vulkan):
    x = emc.ones((2, 3), device=vulkan)
    with pytest.raises(emc.ArgumentError, match=r"shape \(2, 3\) has several axes"):
        emc.cumulative_sum(x)
    with pytest.raises(emc.ArgumentError, match="axis 2 is out of range"):
        x.cumsum(2)
    with pytest.raises(emc.ArgumentError, match="no coordinates"):
        emc.nonzero(x[0, 0])
