"""NaN, infinity and rounding survive fusion, and results that a dtype holds do not overflow."""

import numpy as np
import pytest
from ops.samples import assert_close
from support import STRESS

import emcompute as emc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [1, np.inf, -np.inf, np.nan, 1e8, 0, 3.3]
IDENTITIES = """x - x, x + -x, x / x, x * 0, (x + y) - x, (x + y) - (y + x), x * (x > 5),
    x * m.isfinite(x), m.isnan(x - x), x - x == 0, m.where(x - x == 0, x, 0),
    x * 2.0**100 * 2.0**-100,
    x * y + x * -y"""


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_no_identity_of_finite_numbers_is_assumed(device, dtype):
    x, y = np.array(SPECIAL, dtype), np.ones(len(SPECIAL), dtype)
    function = eval(f"lambda m, x, y: ({IDENTITIES})")
    arrays = [emc.asarray(each, device=device) for each in (x, y)]
    for form in (function, emc.fuse(function)):
        for found, expected in zip(form(emc, *arrays), function(np, x, y), strict=True):
            assert_close(found, expected)


STEPS = {
    "f": "a + b; a - b; a * b; a / b; a * b + c; -a; a * 0.1; 3 - a; a / 7; a * (b > c); "
    "m.sqrt(a); m.exp(a); m.log(a); m.sin(a); m.cos(a); m.tanh(a); m.maximum(a, b); m.hypot(a, b); "
    "m.where(a < b, a, c); a.astype('f2').astype(a.dtype); a.astype('f4').astype(a.dtype)",
    "c": "a + b; a - b; a * b; a * a; a / b; a * b + c; m.conj(a); a * abs(b); a * 0.1j; m.exp(a)",
}


@pytest.mark.parametrize("seed", range(2 * STRESS))
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_fused_results_have_the_bits_of_eager_ones(device, dtype, seed):
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    steps = STEPS[kind].split("; ")
    if dtype == "f8" and "shader-f64" not in device.features:  # The others compile slowly.
        steps = steps[:10]
    program = [(rng.choice(steps), rng.integers(0, 3 + n, 3)) for n in range(8)]

    def function(*given):
        values = list(given)
        for step, picks in program:
            operands = dict(zip("abc", [values[n] for n in picks], strict=True))
            values.append(eval(str(step), {"m": emc, **operands}))
        return values[-4:]

    parts = rng.normal(size=(2, 3, 999)) * 10.0 ** rng.integers(-2, 3, (2, 3, 999))
    parts[0, :, :200] = rng.choice(SPECIAL, (3, 200))
    host = (parts[0] + 1j * parts[1] if kind == "c" else parts[0]).astype(dtype)
    arrays = [emc.asarray(each, device=device) for each in host]
    for fused, eager in zip(emc.fuse(function)(*arrays), function(*arrays), strict=True):
        found, expected = (x.numpy().view(x.real.dtype) for x in (fused, eager))
        np.testing.assert_array_equal(found, expected, str(program))
        assert (np.signbit(found) == np.signbit(expected))[found == found].all(), program


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_partial_products_do_not_overflow(device, dtype):
    large = np.finfo(dtype).max ** 0.9
    swinging = np.tile(np.array([large, 1 / large]), 2500).astype(dtype)
    for host in (np.arange(400).astype(dtype), swinging):
        x = emc.asarray(host, device=device)
        assert_close(x.prod(), host.prod(), 1e-3)
        assert_close(x.cumprod(), host.cumprod(), 1e-3)
    short = np.tile(np.array([0, 1, large, large]), (1024, 1)).astype(dtype)
    assert_close(emc.asarray(short, device=device).prod(1), short.prod(1))


def test_partial_products_in_fused_rows_and_by_index(vulkan):
    x = emc.arange(400.0, device=vulkan)
    assert_close(emc.fuse(lambda x: x + x.prod())(x), x.numpy())
    emc.multiply.at(total := emc.ones(2, device=vulkan), emc.zeros(400, int, vulkan), x)
    assert total.tolist() == [0, 1]
    assert [(x[1:] * sign).prod().item() for sign in (1, -1, np.nan)][:2] == [np.inf, -np.inf]


@pytest.mark.parametrize(("dtype", "scales"), [("f4", [1e-30, 1, 1e20]), ("f8", [1e-300, 1e200])])
@pytest.mark.parametrize("length", [2, 5000])
def test_a_norm_that_the_dtype_holds(vulkan, dtype, scales, length):
    row, sizes = np.random.default_rng(0).normal(size=length), np.array([*scales, 0])
    x = emc.asarray(row * sizes[:, None], dtype, vulkan)
    for power in (2, 3, -2):
        expected = (np.linalg.norm(row, power) * sizes).astype(dtype)
        assert_close(emc.linalg.vector_norm(x, axis=1, ord=power), expected, 1e-5)
    assert_close(
        emc.linalg.norm(x[-2] * (3 + 4j)),
        np.array(5 * np.linalg.norm(row) * sizes[-2], dtype),
        1e-5,
    )
    odd = emc.asarray([[np.inf, 1], [np.nan, np.inf]], dtype, vulkan)
    assert_close(emc.linalg.norm(odd, axis=1), np.array([np.inf, np.nan], dtype))


def test_small_float32_systems_are_solved_in_float64(device):
    hilbert = 1 / (np.arange(5) + np.arange(5)[:, None] + 1)
    for a, b in [
        ([[1, 1e8], [1, 1]], [1e8, 2]),
        ([[3e38, 3e38], [-3e38, 3e38]], [0, 1e38]),
        (hilbert, np.ones(5)),
    ]:
        a, b = np.float32(a), np.float32(b)
        x, y = (emc.asarray(each, device=device) for each in (a, b))
        assert_close(emc.linalg.solve(x, y), np.linalg.solve(a, b), 1e-6)


@pytest.mark.parametrize("order", [40, 100])
def test_larger_ones_may_have_rows_of_any_size(device, order):
    rng = np.random.default_rng(order)
    a = rng.normal(size=(order, order)) + np.eye(order)[rng.permutation(order)] * order
    a[::2, 0] *= 1e-8  # Scaled up, these would be chosen as pivots.
    a = np.float32(a * np.resize([1e36, 1e-30], order)[:, None])
    b, x = a.sum(1), emc.asarray(a, device=device)
    assert_close(emc.linalg.solve(x, b), np.linalg.solve(a, b), 1e-4)
    for found, expected in zip(emc.linalg.slogdet(x), np.linalg.slogdet(a), strict=True):
        assert_close(found, expected, 1e-5)


def test_negative_powers_of_integers_raise(device):
    x = emc.asarray([2, 3], device=device)
    assert (x ** np.int8(2)).tolist() == [4, 9]
    for power in (
        lambda: x ** np.int8(-1),
        lambda: x**-x,
        lambda: emc.fuse(lambda n: (2**-n).sum())(x),
    ):
        with pytest.raises(emc.ArgumentError, match="cast them to floats"):
            power().numpy()


def test_weights_that_add_up_to_0_raise(vulkan):
    with pytest.raises(emc.ArgumentError, match="weights add up to 0"):
        emc.average(emc.ones(2, device=vulkan), weights=[1, -1]).item()
