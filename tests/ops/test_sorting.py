"""Sorts, searches and what is built on them, against NumPy."""

import numpy as np
import pytest
from ops.samples import (
    DTYPES,
    assert_bits,
    assert_close,
    narrow_device,
    random,
    scattered,
    with_ties,
)
from support import slow

import emcompute as emc
from emcompute.ops.sort import sorting
from emcompute.ops.sort.radix_kernel import Tiling

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def descending(a, axis=-1):
    """The stable order from the largest down, with NaN last."""
    return np.argsort(-a if a.dtype.kind == "f" else ~a, axis, kind="stable")


def check(x, a, axis=-1, is_descending=False):
    order = descending(a, axis) if is_descending else np.argsort(a, axis, kind="stable")
    assert_close(emc.argsort(x, axis, descending=is_descending), order)
    assert_bits(emc.sort(x, axis, descending=is_descending), np.take_along_axis(a, order, axis))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_short_rows_of_every_dtype(vulkan, dtype):
    a = with_ties(np.random.default_rng(0), (9, 150), dtype)
    check(emc.asarray(a, device=vulkan), a, is_descending=dtype.char in "biLe")


@pytest.mark.parametrize(
    ("dtype", "is_descending"), [("f4", False), slow("f8", True), slow("i2", True)]
)
def test_long_rows(device, dtype, is_descending):
    a = with_ties(np.random.default_rng(1), (2, 9001), np.dtype(dtype))
    check(emc.asarray(a, device=device), a, -1, is_descending)


@pytest.mark.parametrize("dtype", ["u4", slow("i8")])
def test_ranking_by_ballots_with_any_subgroup(vulkan, monkeypatch, dtype):
    monkeypatch.setattr(sorting, "TILINGS", [Tiling(32, 8, 4)])
    monkeypatch.setattr(sorting, "LONG_ROW", 0)
    monkeypatch.setattr(sorting, "MANY_ELEMENTS", 100)
    a = with_ties(np.random.default_rng(2), 5003, np.dtype(dtype))
    check(emc.asarray(a, device=vulkan), a)


@pytest.mark.slow
def test_the_kernels_of_large_arrays(vulkan, monkeypatch):
    monkeypatch.setattr(sorting, "MANY_ELEMENTS", 0)
    monkeypatch.setattr(sorting, "LONG_ROW", 9000)
    for shape in [(3, 2049), (2, 4096), (20_001,)]:
        a = with_ties(np.random.default_rng(2), shape, np.dtype("f4"))
        check(emc.asarray(a, device=vulkan), a)


def test_lengths_axes_and_layouts(device):
    rng = np.random.default_rng(3)
    shapes = [
        (1,),
        (0,),
        (3, 0),
        (500, 2),
        (70, 3),
        (5, 16),
        (5, 17),
        (1024,),
        (4096,),
        (4097,),
        (6, 5, 33),
    ]
    for shape in shapes:
        a = with_ties(rng, shape, np.dtype("f4"))
        for axis in range(a.ndim):
            check(scattered(rng, a, device), a, axis)
    x = emc.asarray(a, device=device)
    assert_close(emc.sort(x, None), np.sort(a, None))
    x.sort(0)
    assert_close(x, np.sort(a, 0))


def test_arrays_that_no_binding_holds(vulkan):
    rng = np.random.default_rng(4)
    with narrow_device("vulkan") as device:
        for shape in [(2, 2500), (40, 100)]:
            a = with_ties(rng, shape, np.dtype("f4"))
            check(emc.asarray(a, device=device), a)
        a, wanted = np.sort(a, None), with_ties(rng, 3000, np.dtype("f4"))
        found = emc.searchsorted(emc.asarray(a, device=device), wanted, "right")
        assert_close(found, np.searchsorted(a, wanted, "right"))


@pytest.mark.parametrize(
    ("dtype", "largest"), [("f4", True), ("f4", False), ("u1", True), slow("f8", True)]
)
def test_topk(vulkan, dtype, largest):
    rng = np.random.default_rng(5)
    for shape, axis, k in [
        ((7, 30), 1, 30),
        ((30, 7), 0, 0),
        ((2, 50_257), 1, 40),
        ((6000, 2), 0, 1),
        ((5000,), 0, 900),
    ]:
        a = random(rng, shape, np.dtype(dtype)).round(1)
        a.flat[[3, 77]] = np.nan if a.dtype.kind == "f" else 0
        if largest:  # Stable from the other end, with NaN first.
            order = (
                shape[axis] - 1 - np.flip(np.argsort(np.flip(a, axis), axis, kind="stable"), axis)
            )
        else:
            order = np.argsort(a, axis, kind="stable")
        order = np.take(order, range(k), axis)
        values, indices = emc.topk(emc.asarray(a, device=vulkan), k, axis, largest)
        assert_close(indices, order)
        assert_close(values, np.take_along_axis(a, order, axis))


def test_topk_finds_a_run_and_the_very_end(device):
    a = np.zeros(100_003, np.float32)
    a[500:530], a[-2:] = 1, 2
    expected = [100_001, 100_002, *range(500, 530), 0, 1, 2]
    assert emc.topk(emc.asarray(a, device=device), 35).indices.tolist() == expected


@pytest.mark.parametrize(("own", "other"), [("f4", "f4"), ("u1", "i2"), ("i4", "f4"), ("u8", "u8")])
def test_searchsorted(device, own, other):
    rng = np.random.default_rng(6)
    for length in (0, 1, 2, 255, 256):
        a, v = with_ties(rng, length, np.dtype(own)), with_ties(rng, (20, 9), np.dtype(other))
        x, order = emc.asarray(a, device=device), np.argsort(a)
        for side in ("left", "right"):
            found = emc.searchsorted(x, scattered(rng, v, device), side, order)
            assert_close(found, np.searchsorted(a, v, side, order))


def test_a_python_number_is_searched_for_exactly(vulkan):
    for a, numbers in [
        (np.float32([0.1, 0.5]), [0.1, 0.5, 1e300]),
        (np.uint8([0, 255]), [-1, 255, 2**40, 0.5]),
    ]:
        for number in numbers:
            assert emc.searchsorted(
                emc.asarray(a, device=vulkan), number
            ).item() == np.searchsorted(a, number)


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("f4", (70, 90), None),
        ("i1", (50,), None),
        ("?", (60, 3), 0),
        ("?", (2, 40), 1),
        ("f4", (0,), None),
    ],
)
def test_unique(vulkan, dtype, shape, axis):
    a = with_ties(np.random.default_rng(7), shape, np.dtype(dtype))
    x, expected = emc.asarray(a, device=vulkan), np.unique(a, True, True, True, axis)
    for found, own, kind in zip(
        emc.unique(x, True, True, True, axis), expected, (dtype, "i8", "i8", "i8"), strict=True
    ):
        assert_close(found, own.astype(kind))
    assert_close(emc.unique_values(x), np.unique(a, equal_nan=False))


@pytest.mark.parametrize("dtype", ["f4", "i2", "f8"])
def test_quantiles(vulkan, dtype):
    a = random(np.random.default_rng(8), (4, 7, 10), np.dtype(dtype))
    a[0, 0, 0] = np.nan if a.dtype.kind == "f" else 0
    x, kind = emc.asarray(a, device=vulkan), "f4" if dtype == "f4" else "f8"
    for axis in (None, 1, (2, 0)):
        assert_close(emc.median(x, axis), np.median(a, axis).astype(kind), 2e-7)
        for method in ("linear", "lower", "higher", "nearest", "midpoint"):
            options = {"axis": axis, "method": method, "keepdims": True}
            expected = np.percentile(a.astype("f8"), [[0, 37.5, 100]], **options)
            found = emc.percentile(x, [[0, 37.5, 100]], **options)
            assert_close(
                found, expected.astype("f8" if method in ("linear", "midpoint") else dtype), 1e-6
            )


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize("method", ["lower", "higher"])
def test_a_quantile_at_an_element_is_that_element_for_a_float32_q(vulkan, name, method):
    a, q = np.arange(11.0), np.float32([0.1, 0.3, 0.7, 0.9, 1])
    found = getattr(emc, name)(emc.asarray(a, device=vulkan), q, method=method)
    assert found.tolist() == getattr(np, name)(a, q, method=method).tolist() == [1, 3, 7, 9, 10]


def test_a_median_beside_infinities_and_of_nothing(vulkan):
    rows = np.float32(
        [[1, np.inf, np.inf, np.inf], [-np.inf, 1, 2, np.inf], [-3e38, -3e38, 3e38, 3e38]]
    )
    assert_close(emc.median(emc.asarray(rows, device=vulkan), 1), np.float32([np.inf, 1.5, 0]))
    assert_close(emc.median(emc.zeros((2, 0), device=vulkan), 1), np.float32([np.nan] * 2))


def test_sorts_can_be_recorded_and_fused(vulkan):
    x = emc.zeros(5000, device=vulkan)
    with emc.record() as steps:
        ranks = emc.fuse(lambda v: emc.argsort(emc.argsort(-v)) + 1)(x)
        middle, best = emc.median(x), emc.topk(x, 3).values
    x.write(a := np.random.default_rng(9).permutation(5000).astype(np.float32))
    steps.replay()
    assert_close(ranks, (5000 - a).astype(np.int64))
    assert (middle.item(), best.tolist()) == (2499.5, [4999, 4998, 4997])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: emc.topk(x, 4), r"k is 4; axis 1 of shape \(2, 3\) allows 0 to 3"),
        (lambda x: emc.topk(x, -1), "k is -1"),
        (lambda x: emc.topk(x, 1.0), "k is 1.0; give an integer"),
        (lambda x: emc.sort(x, 2), "axis 2 is out of range"),
        (lambda x: emc.sort(x, kind="bubble"), "kind is 'bubble'"),
        (lambda x: emc.searchsorted(x, 1), r"has shape \(2, 3\)"),
        (lambda x: emc.searchsorted(x[0], 1, "middle"), "side is 'middle'"),
        (lambda x: emc.quantile(x, 1.5), "give numbers from 0 to 1"),
        (lambda x: emc.quantile(x, np.nan), "give numbers from 0 to 1"),
        (lambda x: emc.percentile(x, 5, method="best"), "method is 'best'"),
        (lambda x: emc.partition(x, 3), "kth is 3"),
    ],
)
def test_bad_input(vulkan, use, message):
    with pytest.raises(emc.ArgumentError, match=message):
        use(emc.ones((2, 3), device=vulkan))
