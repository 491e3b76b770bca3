"""float64's functions against long double, and 64-bit types where a device lacks them."""

import logging
import math
import operator

import numpy as np
import pytest
from ops.samples import assert_bits, assert_close, assert_within, edges

import emcompute as emc
from emcompute.runtime import executor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh cbrt pow atan2 hypot logaddexp""".split()  # noqa: SIM905


def spread(rng, count=2000):
    """Near 0, near 1, up to where exp overflows, and of every size."""
    return np.concatenate(
        [
            rng.normal(size=count),
            1 + rng.normal(size=count) * 10 ** rng.uniform(-15, 0, count),
            rng.uniform(-750, 750, count),
            rng.choice([-1, 1], count) * 2 ** rng.uniform(-1022, 1024, count),
            2 ** rng.uniform(20, 60, count),
            edges(np.dtype("f8")),
        ]
    )


def check_ulps(device, name):
    rng, ufunc = np.random.default_rng(0), getattr(np, name)
    values = [spread(rng), rng.permutation(spread(rng))][: ufunc.nin]
    exact = ufunc(*[each.astype(np.longdouble) for each in values]).astype(np.float64)
    sizes = np.maximum(abs(exact), name == "logaddexp")  # Near its zero, two terms cancel.
    found = getattr(emc, name)(*[emc.asarray(each, device=device) for each in values])
    assert_within(found, exact, np.maximum(3.5 * np.spacing(sizes), np.finfo("f8").tiny))


@pytest.mark.parametrize("name", NAMES)
def test_within_four_ulp(vulkan, name):
    check_ulps(vulkan, name)


@pytest.fixture
def bare():
    """A device without 64-bit types, as OpenGL is for us even where the hardware has them."""
    with emc.Device(backend="opengl") as device:
        assert not {"shader-f64", "shader-int64"} & set(device.features)
        yield device


@pytest.mark.parametrize("name", ["expm1", "log", "tan", "atan2"])
def test_within_four_ulp_when_emulated(bare, name):
    check_ulps(bare, name)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_error_function(vulkan, dtype):
    a = np.concatenate([np.linspace(-6, 27, 3001), edges(np.dtype(dtype))]).astype(dtype)
    for name in ("erf", "erfc"):
        exact = np.array([getattr(math, name)(x) for x in a.tolist()], dtype)
        bounds = np.maximum(4 * np.spacing(abs(exact)), np.finfo(dtype).tiny)
        assert_within(getattr(emc, name)(emc.asarray(a, device=vulkan)), exact, bounds)


def test_emulated_arithmetic_is_exact_down_to_subnormals(bare):
    rng = np.random.default_rng(1)
    a = np.concatenate([spread(rng), rng.integers(0, 2**54, 2000).view("f8")])
    b = np.where(rng.random(len(a)) < 0.3, -np.nextafter(a, 0), rng.permutation(a))
    x, y = emc.asarray(a, device=bare), emc.asarray(b, device=bare)
    for apply in (operator.add, operator.mul, operator.truediv, lambda p, _: np.sqrt(p)):
        assert_close(apply(x, y), apply(a, b))


def test_a_program_that_meets_wide_types_unasked(bare, caplog, monkeypatch):
    monkeypatch.setattr(executor, "is_silent", lambda: False)
    x = emc.asarray([1.0, -2.0, 3.0], device=bare)
    with caplog.at_level(logging.WARNING, "emcompute"):
        assert_bits(x.astype(np.float64)[::-1], np.float64([3, -2, 1]))
        assert not caplog.records
        assert (x > 0).sum() > 0
        assert ((x > 0).sum() / (x < 9).sum()).item() == 2 / 3
    assert ["emulated, which is slow" in record.getMessage() for record in caplog.records] == [True]


@pytest.mark.parametrize("dtype", ["i1", "u8", "i8", "f4", "f8"])
def test_comparisons_with_integers_of_any_size(device, dtype):
    a = edges(np.dtype(dtype))
    x = emc.asarray(a, device=device)
    for number in (2**64, -(2**63) - 1, 10**400, -(10**400)):
        if a.dtype.kind == "f" and abs(number) < 10**400:
            continue  # Such a number is rounded to the dtype, as in NumPy.
        for compare in (operator.lt, operator.ne):
            assert compare(x, number).tolist() == [compare(v, number) for v in a.tolist()]
