"""Complex arrays, against NumPy in a wider dtype."""

import pickle

import numpy as np
import pytest
from ops.samples import assert_bits, assert_close, assert_within, narrow_device, random, scattered
from support import wgsl

import emcompute as emc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

C8, C16 = np.dtype("c8"), np.dtype("c16")
FUNCTIONS = """abs acos acosh angle asin asinh atan atanh conj cos cosh exp exp2 expm1 log log10
    log1p log2 negative positive reciprocal rint round sign sin sinh sqrt square tan
    tanh""".split()  # noqa: SIM905
#: NumPy's special values for these are not C99's, or there are none.
WITHOUT_RULES = ("exp2", "expm1", "reciprocal", "sign", "square")


def grid(values, dtype):
    points = np.empty((len(values), len(values)), dtype)
    points.real, points.imag = np.array(values)[:, None], values
    return points.ravel()


def reference(name, z):
    wide = z.astype(np.clongdouble)
    if name == "log1p":  # NumPy's loses the real part near 0.
        near = np.log1p(wide.real * (2 + wide.real) + wide.imag**2) / 2 + 1j * np.angle(1 + wide)
        return np.where(abs(wide) < 0.1, near, np.log1p(wide))
    return getattr(np, name)(wide)


def check_function(device, name, dtype):
    ends = [0.0, 1e-20, 1e-4, 0.5, 0.999, 1, 1.0001, 2, 30, 88.9, 1e5, 1e18]
    if name != "square":
        ends += [float(np.finfo(dtype).max) / 3] * (name in ("abs", "sqrt", "sign", "log", "asin"))
    usual = random(np.random.default_rng(0), 500, dtype)
    z = np.concatenate([usual, grid([*ends, *np.negative(ends)], dtype)])
    z = z[(z != 0) | (name != "reciprocal")] if name != "exp2" else usual
    expected = reference(name, z).astype(getattr(np, name)(z).dtype)
    z, expected = z[np.isfinite(expected)], expected[np.isfinite(expected)]
    roundings = 6 + 2 * abs(z) * (name == "exp2")
    bounds = roundings * np.finfo(dtype).eps * abs(expected.astype(np.clongdouble))
    found = getattr(emc, name)(emc.asarray(z, device=device))
    assert_within(found, expected, bounds + 4 * np.finfo(dtype).tiny)

    if name not in WITHOUT_RULES:
        z = grid([0.0, -0.0, 1, -1, 3, np.inf, -np.inf, np.nan], dtype)
        found, expected = getattr(emc, name)(emc.asarray(z, device=device)), getattr(np, name)(z)
        for part in ("real", "imag"):
            mine, theirs = getattr(found, part).numpy(), getattr(expected, part)
            if name not in ("abs", "angle"):  # Where the other part is NaN, a sign is left open.
                is_open = np.isnan(expected) | np.isnan(z)
                mine, theirs = (np.where(is_open, abs(x), x) for x in (mine, theirs))
            np.testing.assert_allclose(mine, theirs, 1e-5, 1e-30)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(vulkan, name):
    check_function(vulkan, name, C8)


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_in_double_precision(vulkan, name):
    check_function(vulkan, name, C16)


@pytest.mark.parametrize(("name", "dtype"), [("sqrt", C16), ("exp", C8), ("atanh", C8)])
def test_functions_on_each_back_end(device, name, dtype):
    check_function(device, name, dtype)


@pytest.mark.parametrize("dtype", [C8, C16], ids=str)
def test_arithmetic(device, dtype):
    rng, eps = np.random.default_rng(1), np.finfo(dtype).eps
    a, b = random(rng, (33, 7), dtype), random(rng, 7, dtype)
    a[0], b[:2] = b, [1e18 + 3e17j, -1e-18j]
    x, y, wide = scattered(rng, a, device), emc.asarray(b, device=device), a.astype(np.clongdouble)
    assert_close(x + y, a + b)
    assert_close(2.5j - x, 2.5j - a)
    for found, expected in [(x * y, wide * b), (x / y, wide / b)]:
        assert_within(found, expected.astype(dtype), 3 * eps * abs(expected))
    assert_close(x == y, a == b)
    assert_close(x != y.conj(), a != b.conj())
    assert_close(emc.where(x.real > 0, x, 1j), np.where(a.real > 0, a, 1j))


def test_powers_and_quotients_at_their_edges(vulkan):
    rng = np.random.default_rng(2)
    a, b = (rng.normal(size=(200, 2)).astype("f4").view(C8)[:, 0] for _ in range(2))
    b[:9] = [0, 1, 2, 3, -1, -4, 17, 0.5, 1j]
    assert_close(emc.asarray(a, device=vulkan) ** b, (a.astype(C16) ** b).astype(C8), 4e-6)
    z = np.array([0, 0, 0, 1j, 1 + 1j], C8)
    w = np.array([0, 2.5 + 1j, -1, 2, 4], C8)
    assert_close(emc.asarray(z, device=vulkan) ** w, z**w)
    assert_close(emc.asarray(z + 1, device=vulkan) / z, (z + 1) / z, 1e-6)
    assert emc.sign(emc.asarray(complex(700, -np.inf), device=vulkan)).item() == -1j
    z = grid([0.0, 1, np.inf, np.nan], C8)
    for name in ("isnan", "isinf", "isfinite", "logical_not"):
        assert_close(getattr(emc, name)(emc.asarray(z, device=vulkan)), getattr(np, name)(z))
    assert_close(emc.nan_to_num(emc.asarray(z, device=vulkan)), np.nan_to_num(z))


def test_dtypes_are_numpys(vulkan):
    def result(dtype, other):
        return (emc.ones(2, dtype, vulkan) * other).dtype

    assert [result(d, 1j) for d in ("f2", "f4", "?", "i4", "f8", "i8")] == [C8] * 2 + [C16] * 4
    others = 2.0, [1.0, 2], np.ones(2, "i4"), np.ones(2)
    assert [result(C8, x) for x in others] == [C8, C8, C16, C16]
    assert (emc.ones(2, C16, vulkan) * [0.1j, 1]).tolist() == [0.1j, 1]
    assert emc.asarray([1, 2j], device=vulkan).dtype == C8
    assert emc.result_type(emc.int8, 1j) == np.result_type(np.int8, 1j)
    assert emc.finfo(C16).dtype == np.float64
    assert_close(emc.full(2, 1 - 2j, C16, vulkan), np.full(2, 1 - 2j))
    assert_close(emc.linspace(0, 1j, 3, device=vulkan), np.linspace(0, 1j, 3, dtype=C8))
    assert complex(emc.asarray(3j, device=vulkan)) == 3j


@pytest.mark.parametrize("dtype", [C8, C16], ids=str)
def test_reductions_and_scans(device, dtype):
    rng, eps = np.random.default_rng(3), np.finfo(dtype).eps
    a = random(rng, (5, 3000), dtype)
    x, wide = emc.asarray(a, device=device), a.astype(np.clongdouble)
    for axis in (0, 1):
        assert_within(x.sum(axis), wide.sum(axis).astype(dtype), 4 * eps * abs(a).sum(axis))
    assert_within(x.cumsum(1), wide.cumsum(1).astype(dtype), 4 * eps * abs(a).cumsum(1))
    assert_close(x.prod(0), wide.prod(0).astype(dtype), 8 * eps)


@pytest.mark.usefixtures("sizes")
def test_statistics_products_and_fusion(vulkan):
    rng = np.random.default_rng(4)
    a, b = (
        rng.normal(size=(*shape, 2)).astype("f4").view(C8)[..., 0]
        for shape in [(2, 37, 21), (21, 30)]
    )
    x, y = scattered(rng, a, vulkan), emc.asarray(b, device=vulkan)
    for work in [
        lambda xp, a, b: a @ b,
        lambda xp, a, b: b.T @ a.mT.real,
        lambda xp, a, b: a @ b[:, 0],
        lambda xp, a, b: xp.vecdot(a, b[:, 1]),
        lambda xp, a, b: a.mean(1),
        lambda xp, a, b: a.std(-1),
        lambda xp, a, b: xp.cov(b).astype(C8),
        lambda xp, a, b: xp.correlate(b[0], b[1, :7]),
        lambda xp, a, b: xp.correlate(b[0, :4], b[1], "full"),
        lambda xp, a, b: xp.concat([b, b.imag]).T + 1,
    ]:
        assert_close(work(emc, x, y), work(np, a, b), 1e-5, 1e-5)

    def centred(z, turn):
        return (z - z.mean(-1, keepdims=True)).conj() * turn + z.imag

    with emc.profile() as profile:
        found = emc.fuse(centred)(y, 0.5j)
    assert len(profile.launches) == 1
    assert_close(found, centred(b, 0.5j), 1e-5, 1e-6)
    assert_close(emc.fuse(centred)(y, 2 - 1j), centred(b, 2 - 1j), 1e-5, 1e-6)


def test_indexing_sorting_and_sets(vulkan):
    a = np.random.default_rng(5).choice(grid([-1, 0, 2, np.nan], C8), 90)
    x, rows = emc.asarray(a, device=vulkan), np.arange(90) % 4
    assert_close(x.argsort(), a.argsort(kind="stable"))
    a = np.nan_to_num(a, nan=7)
    x.write(a)
    assert_close(emc.unique(x), np.unique(a))
    assert_close(emc.isin(x, [2j, -1, 7 + 1j]), np.isin(a, [2j, -1, 7 + 1j]))
    assert_close(x[x.real > 0], a[a.real > 0])
    assert_close(emc.nonzero(x)[0], np.nonzero(a)[0])
    emc.add.at(x, rows, x.copy())
    np.add.at(a, rows, a.copy())
    x[x.imag < 0] = a[a.imag < 0] = 1j
    assert_close(x, a)


@pytest.mark.parametrize("dtype", [C8, C16], ids=str)
def test_parts_are_views(dtype):
    a = random(np.random.default_rng(6), (40, 50), dtype)
    with narrow_device("vulkan") as device:
        x = emc.asarray(a, device=device)
        for each in (x, a):
            each.real[::2] *= 2
            each.T.imag = each.real.T
        assert_bits(x, a)
        assert_bits(-x.T, -a.T)
        assert_bits(pickle.loads(pickle.dumps(x[1:])), a[1:])


def test_no_imaginary_part_is_dropped_and_nothing_is_ordered(vulkan):
    z, x = emc.asarray([1j, 2], device=vulkan), emc.asarray([5.0, 6], device=vulkan)
    for call in [
        lambda: z.astype(np.float32),
        lambda: emc.asarray(np.array([1j]), np.float64),
        lambda: emc.asarray([1j], np.int32),
        lambda: emc.array([1j], np.float32),
        lambda: emc.full(2, 1j, np.float32),
        lambda: emc.full(2, np.complex64(1j), np.float32),
        lambda: emc.linspace(0, 1j, 3, dtype=np.float32),
        lambda: emc.pad(x, 1, constant_values=1j),
        lambda: emc.add(z, z, out=x),
        lambda: emc.add.at(x, [0], 1j),
        lambda: x.__setitem__(0, 1j),
        lambda: x.__setitem__(..., z),
        lambda: x.__imul__(1j),
        lambda: x.write(np.complex64([1j, 1])),
        lambda: z.sum(dtype=np.float32),
        lambda: emc.fft.rfft(z),
        lambda: z < z,
        lambda: x > 1j,
        lambda: z // 2,
        lambda: emc.floor(z),
        lambda: emc.clip(z, 0, 1),
        z.max,
        z.argmin,
        lambda: emc.topk(z, 1),
        lambda: emc.median(z),
        lambda: emc.histogram(z),
        lambda: emc.searchsorted(x, z),
        lambda: emc.nn.softmax(z),
        lambda: emc.nn.dense_backward(z[None], z[None], z * z[:, None]),
        lambda: emc.quantile(x, np.complex64(0.5j)),
        lambda: emc.repeat(x, 2 + 1j),
        lambda: emc.cov(x, ddof=np.complex64(1j)),
        lambda: emc.arange(np.complex64(1j), 3),
        lambda: emc.random.default_rng(0, vulkan).choice(2, p=np.complex64([1, 0])),
    ]:
        with pytest.raises(emc.ArgumentError, match="complex|1j|cannot hold"):
            call()
    with pytest.raises(TypeError):
        float(z[0])
    assert x.tolist() == [5, 6]


def test_a_complex_array_binds_to_pairs_of_floats(vulkan):
    body = "z[i] = vec2f(z[i].x * w.x - z[i].y * w.y, z[i].x * w.y + z[i].y * w.x);"
    kernel = emc.Kernel(wgsl(body, z="w array<vec2f>", w="u vec2f"), device=vulkan)
    host = np.complex64([1 + 2j, 3j])
    z = emc.asarray(host, device=vulkan)
    for each in (z, host):
        kernel.run(2, each, 2j)
        assert each.tolist() == [-4 + 2j, -6]
    with pytest.raises(emc.ArgumentError, match=r"complex128, which binds to array<vec2<f64>>"):
        kernel.run(2, z.astype(C16), 1j)
    for kind in ("vec3f", "vec2u"):
        with pytest.raises(emc.ArgumentError, match="declared"):
            emc.Kernel(wgsl("z[i] += z[i];", z=f"w array<{kind}>"), device=vulkan).run(1, z)
