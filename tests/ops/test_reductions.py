import numpy as np
import pytest
from ops.samples import (
    DTYPES,
    assert_close,
    assert_within,
    random,
    random_shape,
    scattered,
)
from support import slow

import emcompute as emc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all"]


def check(name, x, a, axis, **options):
    found = getattr(emc, name)(x, axis=axis, **options)
    if name.startswith("arg"):
        assert_close(found, getattr(np, name)(a, axis=axis, **options))
    elif name == "mean" or (name in ("sum", "prod") and a.dtype.kind == "f"):
        dtype = a.dtype if a.dtype.kind == "f" else np.dtype("f8")
        exact = getattr(np, name)(a.astype(np.longdouble), axis=axis, **options)
        size = getattr(np, name)(abs(a.astype(np.longdouble)), axis=axis, **options)
        info = np.finfo(dtype)
        least = info.smallest_subnormal if dtype == np.float16 else info.tiny
        assert_within(found, exact.astype(dtype), 4 * info.eps * size + least)
    else:
        assert_close(found, getattr(np, name)(a, axis=axis, **options))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_and_dtype(device, dtype):
    a = random(np.random.default_rng(0), (3, 6), dtype)
    x = emc.asarray(a, device=device)
    for name in NAMES:
        check(name, x, a, 1)


@pytest.mark.parametrize(
    "limits", [None, "webgpu", {"max_storage_buffer_binding_size": 4096}], ids=str
)
@pytest.mark.parametrize(("name", "dtype"), [("sum", "f4"), slow("sum", "i1"), ("argmax", "u1")])
def test_shapes_axes_and_layouts(backend, sizes, limits, name, dtype):
    device = emc.Device(backend=backend, limits=limits)
    rng = np.random.default_rng(len(str(limits)))
    for _ in range(16):
        a = random(rng, random_shape(rng), np.dtype(dtype))
        axes = tuple(int(axis) - a.ndim for axis in np.flatnonzero(rng.random(a.ndim) < 0.5))
        axis = None if rng.random() < 0.2 else axes if name == "sum" else (*axes, None)[0]
        if a.size or name == "sum":
            check(name, scattered(rng, a, device), a, axis, keepdims=bool(rng.integers(2)))


@pytest.mark.parametrize("shape", [(3_000_001,), (1031, 2053), (300_000, 3), (2, 400_000)])
def test_several_passes(device, shape):
    a = np.random.default_rng(1).integers(0, 1 << 20, shape).astype(np.float32)
    x = emc.asarray(a, device=device)
    for axis in range(len(shape)):
        check("sum", x, a, axis)
        check("argmin", x, a, axis)


def test_a_long_sum_is_accurate_and_repeatable(device):
    x = emc.broadcast_to(emc.asarray([0.1] * 1024, device=device), (1 << 14, 1024))
    sums = {emc.sum(x).item() for _ in range(3)}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(float(np.float32(0.1)) * 2**24, rel=3e-7)


def test_nan_infinities_and_ties(device):
    a = np.float32([[1, np.nan, 3, np.nan], [-np.inf] * 4, [2, np.inf, np.inf, 0], [5, 0, 0, 5]])
    x = emc.asarray(a, device=device)
    for name in NAMES:
        check(name, x, a, 1)
        check(name, x, a, 0)


def test_integer_sums_have_64_bits_unless_told(device):
    x = emc.full(5000, -(2**31), np.int32, device)
    assert_close(x.sum(), np.int64(-5000 * 2**31))
    assert_close(x.sum(dtype=np.int32), np.int32(0))
    assert_close(emc.prod(x[:3] // -65536 + 1), np.int64(32769**3))
    out = emc.zeros((), np.float32, device)
    assert emc.max(x, out=out) is out
    assert out.item() == -(2**31)


def test_empty_reductions(vulkan):
    a = np.zeros((2, 0), np.float32)
    x = emc.asarray(a, device=vulkan)
    for name in ("sum", "prod", "any", "all"):
        check(name, x, a, 1)
    assert np.isnan(emc.mean(x).item())
    assert emc.max(x, axis=0).shape == (0,)
    for name in ("max", "argmin"):
        with pytest.raises(emc.ArgumentError, match=rf"{name}: axis \(1,\) of shape \(2, 0\)"):
            getattr(emc, name)(x, axis=1)
    with pytest.raises(emc.ArgumentError, match="sum: axis 2 is out of range for 2 dimensions"):
        emc.sum(x, axis=2)
    with pytest.raises(emc.ArgumentError, match="names an axis twice"):
        emc.sum(x, axis=(0, -2))
