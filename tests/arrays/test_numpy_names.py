"""NumPy's spellings: each line is run with NumPy and with emcompute.numpy as `np`."""

import numpy as np
import pytest

import emcompute as emc
import emcompute.numpy as enp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(0)
DATA = {
    "v": RNG.normal(size=7).astype("f4"),
    "m": RNG.normal(size=(4, 7)).astype("f4"),
    "t": RNG.normal(size=(3, 4, 7)).astype("f4"),
    "n": RNG.integers(-50, 50, (4, 7), "i4"),
    "gaps": np.float32([[1, np.nan, 3, -np.inf], [np.nan] * 4, [2, 7, np.nan, 5]]),
    "rising": np.float32([0, 0.5, 2, 2.5, 4, 7, 7.25]),
}
LINES = """
np.array([v, v * 2]), np.array(n, ndmin=3), np.copy(m.T), np.ascontiguousarray(m.T)
np.zeros_like(n), np.ones_like(v, bool), np.full_like(m, 2.5), np.empty_like(v).shape
np.eye(3, 5, -1), np.eye(2, k=4), np.identity(2, bool), np.diag(v, -2), np.diag(m, 1), m.trace(1)
np.diagonal(t, -1, 2, 1), np.tril(t, 1), np.triu(n > 0, -1), np.tril(m, -(2**30))
np.linspace(-1, 1, 7), np.linspace(0, 1, 4, False, True), np.linspace(2, 9, 5, dtype=int)
np.linspace(0.1, 7, 40_001), np.linspace(1, 2, 1), np.logspace(0, 3, 4, base=2)
np.meshgrid(v, m[0, :2], rising[:3]), np.meshgrid(v, n[0], indexing="ij", sparse=True)
t.transpose(), t.transpose(1, 2, 0), t.swapaxes(0, -1), np.moveaxis(t, (0, 2), (1, 0))
t.mT.ravel(), m.T.flatten(), n.tolist(), np.expand_dims(m, (0, -1)), m[:1, None].squeeze(0)
np.flip(t), np.fliplr(m), np.flipud(m), np.broadcast_arrays(v, m[:, :1]), np.atleast_2d(v)
np.split(m, 2), np.split(m, [1, 5], -1), np.array_split(v, 3), np.shape(t), np.size(t, 1)
np.stack([m, m + 1], -1), np.vstack([v, m]), np.hstack([m, m]), np.hstack([v, v[0]])
np.concatenate([m, n], 1), np.column_stack([v, m.T]), np.append(m, v)
np.roll(m, 9), np.roll(t, (1, -2), (0, 2)), np.roll(t, (1, 2), 1), np.roll(m, 1, (0, 1)), np.roll(v[:0], 2)
np.tile(m, (2, 1, 3)), np.tile(t, 0), m.repeat(3, 0), np.repeat(m, 2), v.repeat(abs(n[0]) % 3)
np.dot(v, v), m.dot(v), np.dot(m, t.mT), np.dot(2, v), np.inner(m, t), np.outer(m, v)
np.tensordot(t, m), np.tensordot(t, t, ([0, 2], [0, -1])), np.tensordot(v, v, 0), np.vecdot(t, v)
np.einsum("ij,kj->ik", n, n), np.einsum("ji", m), np.einsum("ii", m[:, :4]), np.einsum("iij->j", t[:, :3])
np.einsum("bij,bkj->bik", t, t), np.einsum("...j,j", t, v), np.einsum("i...,...->...i", t, m[:1])
np.einsum("ij,j,kj,k->i", m, v, m, m[:, 0]), np.einsum("i,j", v, v), np.einsum("ij,ij->", m, m)
np.einsum("ij,jk", m[:, :0], m.T[:0]), np.einsum(",i", v[0], v)
np.arctan2(v, m), np.power(abs(v), m), np.mod(n, 7), np.divmod(n, -3), divmod(9, n | 1), np.deg2rad(v)
np.round(m * 99, 1), m.round(), np.round(n * 25, -2), np.round(n, 2), m.clip(0, 1), m.real, m.imag
np.isclose(m, m + v / 1e5), np.isclose(gaps, gaps), np.isclose(gaps, gaps, equal_nan=True), np.isclose(n, 3, atol=9)
np.allclose(m, m + 1e-9), np.allclose(m, v), np.array_equal(n, n), np.array_equal(gaps, gaps)
np.nan_to_num(gaps), np.nan_to_num(gaps, nan=4, neginf=-9), np.nan_to_num(n)
np.nansum(gaps, 1), np.nanmean(gaps, 0), np.nanmax(gaps, 1), np.nanmin(gaps, 1), np.nanmean(n)
m.std(), t.var((0, 2), ddof=1, keepdims=True), np.std(n, 0), np.nanstd(gaps, 1), np.var(v[:1], ddof=1)
np.var(m.astype("f8") + 1e8, axis=1, correction=1), np.ptp(m, 1), np.count_nonzero(n > 0, axis=0), np.amax(m)
np.average(m, 1, rising, True), np.average(t, returned=True), np.cov(m), np.cov(v, rising), np.corrcoef(m, rowvar=False)
np.diff(m), np.diff(t, 2, 1), np.diff(n > 0), np.diff(m, axis=0, prepend=0.5, append=m[:1]), np.diff(v, 9)
np.gradient(m), np.gradient(t, 0.5, axis=-1, edge_order=2), np.gradient(n, 2, rising)
np.gradient(v, rising, edge_order=2), np.trapezoid(m, rising), np.trapezoid(m, dx=2, axis=0)
np.trapezoid(m[:3, :2], dx=m[:2, :1], axis=0), np.trapezoid(m.T, rising, axis=0), np.trapezoid(t, t[0], axis=-2)
np.interp(m * 4, rising, v), np.interp(rising, rising, v), np.interp(gaps * 2, rising, v, -9, 9)
np.interp(3, [1, 5], [0, 8]), np.interp(m * 9, rising, v, period=5.25)
[f(p, q, mode) for f in (np.convolve, np.correlate) for p, q in ((v, m[0, :4]), (v[:2], rising)) for mode in ("full", "same", "valid")]
np.where(n > 0), np.argwhere(n > 30), n.nonzero(), np.unravel_index(abs(n), (4, 13)), np.unravel_index(m.argmax(), m.shape)
np.isin(n, n[0]), np.isin(v, []), np.isin(gaps, [np.nan, 3], invert=True), np.isin(3, n), np.lexsort([v, n[0] % 3])
np.digitize(m, rising), np.digitize(rising, rising[::-1], True), np.partition(v, 3)[3], rising.searchsorted(v)
np.cross(m[:, :3], v[:3]), np.cross(t, t[::-1], axis=0), np.rot90(t, -1, (2, 1)), np.dstack([m, t.T[:4, :, 0].repeat(2, 1)[:, :7]])
np.delete(m, [0, 2], 1), np.delete(v, v > 0), np.delete(m, slice(3)), np.select([m > 1, m > 0], [m, v], -1.0)
np.union1d(n, n[0] * 3), np.intersect1d(n, abs(n)), np.setdiff1d(n, n[1:]), n[0, 3] in n, 99 in n
np.mgrid[0:2, 1:4], np.ogrid[:3, 0:6:2], np.mgrid[-1:1:5j], np.indices((2, 3)), np.triu_indices(4, 1, 6)
np.diff(np.array([5, 2], np.uint8), prepend=0), np.dot(np.array([100], np.int8), 3), np.fabs(n), np.isclose(n.astype("u1"), 300)
np.array([1.9, -1.9], int), np.array([0, 2], bool), np.full_like(m, v.max()), np.clip(m, a_min=0, a_max=None)
np.gradient(v[:3], np.array([0, 10, 30]) + 1_700_000_000), np.interp(1_700_000_005, np.array([0, 10]) + 1_700_000_000, v[:2])
np.add.reduce(m), np.multiply.outer(v, m), np.add.accumulate(m, 1), np.maximum.reduce(m, None)
np.logical_and.reduce(n), np.logical_xor.reduce(n > 0, None), np.bitwise_and.reduce(n.astype("u1") | 8, 1), np.bitwise_or.reduce(n, where=n > 40)
np.fmax.reduce(gaps, 1), np.fmin.reduce(n, (0, 1), keepdims=True), np.hypot.reduce(m, 1), np.logaddexp.reduce(m, initial=2), np.bitwise_xor.reduce(n[:0])
np.logical_or.accumulate(n > 30, 1), np.bitwise_xor.accumulate(n), np.fmax.accumulate(gaps, 1), np.logaddexp.accumulate(v)
np.subtract.reduce(m, 1), np.divide.reduce(n[:2] | 1, initial=9), np.subtract.accumulate(n, 1), np.subtract.reduce(v, keepdims=True), np.less.outer(v, v)
np.sum(m, where=m > 0), m.max(1, where=v < 0, initial=-1), np.min(n[:0], initial=4), np.prod(m, 0, initial=2), m.mean(0, where=m > -1)
np.any(n, where=n > 99), np.all(n > 0, 1, where=n > -1), np.add.reduce(n, 1, initial=5, where=n > 0)
np.sqrt(abs(m), out=np.ones_like(m), where=m > 0), np.divide(1, n, np.zeros((4, 7)), where=n > 0), np.add(n, 1, dtype="f2"), np.multiply(m, 9, out=n * 0, casting="unsafe")
np.fromfunction(lambda i, j: i * j / 3, (2, 3)), np.fromfunction(lambda i, k: i % k, (5,), dtype=np.ubyte, k=3), np.ndarray((2, 0)), np.ndarray(0, np.short)
m[np.ix_([0, 2], v > 0)], np.r_[v, 0.5, 1:3], np.r_[n[0], 7], np.r_[0:1:3j, 2], np.r_[m, m], np.c_[v, m.T, 0:7], np.mgrid[0:1:3j, 0:2]
np.block([[m, m[:, :1]], [v, 5]]), np.block([1, n[0]]), np.block([[t], [t]]), np.kron(m, n[:2, :3]), np.kron(v, t), np.resize(v, (3, 4))
np.vander(v), np.vander(n[0], 3, True), np.vander(v, 0), np.polyval(v, m), np.polyval([1.5, 2], n), np.polyfit(rising, v, 2), np.polyfit(rising, m.T, 1, w=rising + 1, cov=True)
np.unwrap(m * 9), np.unwrap(n, period=7, axis=0), np.unwrap(n, 30, period=20), np.unwrap([0, 7.5])
np.histogram2d(m[0], m[1], 3), np.histogram2d(v, rising, [[-9, 0, 9], 2], weights=m[0]), np.histogram2d(n[0], n[1], (2, 3), [[-20, 20], [-50, 50]], True)
np.histogram(v, 3, weights=n[0]), np.histogram(m, 4, density=True), np.bincount(abs(n[0]), v)
np.nanmedian(gaps[:, :3], 1), np.nanmedian(n), np.nanquantile(gaps[:, :3], [0.1, 0.5], 0), np.nanpercentile(gaps[:, :3], 40, method="higher"), np.quantile(v, [0.3]), np.percentile(m, 30)
np.lib.stride_tricks.sliding_window_view(m, (2, 3)), np.lib.stride_tricks.sliding_window_view(t, 3, -1).mean(-1), np.shares_memory(m, m.T)
m.reshape(7, 4, order="F"), np.reshape(t, (4, -1), order="F"), t.ravel("F"), m.flatten("F"), np.asarray(m, order="F").strides, m.T.copy("F").strides
np.zeros((2, 3), order="F").strides, np.full((2, 3), 1, order="F").strides, m.astype(int, order="F").strides, np.ascontiguousarray(m.T).strides
m.T.flat[5], m.flat[-1], m.T.flat[3:9], m.flat[[1, 8]], list(v[:2].flat), len(t.flat)
np.sqrt([2.0]), np.sum([0.1, 0.2]), np.concatenate([[0.1], n[0]]), np.linalg.solve([[0.3, 1], [1, 2]], [1, 0.1]), np.fft.fftfreq(3), np.full(2, 0.1), np.eye(2)
np.atleast_3d(v, m, t), np.hsplit(m, [2]), np.hsplit(v, 7), np.vsplit(t, 3), np.dsplit(t, [1, 3]), [np.rollaxis(t, a, b) for a, b in ((2, 0), (0, 3), (0, -1), (1, 1))]
np.asanyarray(m), np.fromiter(range(9), "f4", 4), np.tri(3, 4, -1), np.diagflat(n[:2, :2], 1), np.geomspace(1, 1000, 4), np.geomspace(-8, -1, 3, False), np.geomspace(2, 3, 0)
np.diag_indices(3, 3), np.diag_indices_from(m[:, :4]), np.tril_indices_from(m, 1), np.triu_indices_from(m), m[np.s_[1:, ::2]], np.promote_types("i4", "f4").itemsize
np.insert(v, 2, 9), np.insert(n, -1, [1.5, 2]), np.insert(m, 1, v, 0), np.insert(m, 7, v[:4], 1), np.insert(m, [1], m[:, :2], 1), np.insert(t, 2, m[:1, :3].T, -1)
np.insert(v, [5, 0, -2, 7], v[:4]), np.insert(m, slice(0, 7, 3), 0, 1), np.insert(n, abs(n[0]) % 4, n[1], 0), np.insert(v, [], 1), np.insert(v[:0], 0, v)
np.compress(v > 0, m, 1), np.compress([0, 2], m), np.extract(n > 0, m), np.choose(n % 3, [m, v, 0.5]), np.choose(n[0], m, mode="wrap"), np.choose(n, [1, 2], mode="clip"), np.choose(n > 0, t[:2])
np.ravel_multi_index((n % 4, n[0] % 9), (4, 9)), np.ravel_multi_index(n[:2], (5, 6), ("wrap", "clip"), "F"), np.ravel_multi_index([[2**20], [7]], (2**21, 2**30))
np.apply_along_axis(np.sum, 1, t), np.apply_along_axis(np.outer, 1, t, v[:2]), np.apply_along_axis(lambda row: 2.5, 0, v), np.piecewise(m, [m < -1, m > 0], [np.sin, 2, lambda x: -x]), np.piecewise(n[0], n[0] > 0, [2.5])
np.vdot(m, n), np.vdot(v * 1j, v + 1j), np.ediff1d(m), np.ediff1d(n[0], [1, 2], 0), np.ediff1d(v, to_begin=0.5), np.linalg.multi_dot([v, m.T, m, m.T]), np.linalg.cond(t), np.linalg.cond(m * 0)
np.nancumsum(gaps[:, :3], 1), np.nancumsum(n), np.nanprod(gaps, 0), np.nanargmax(gaps, 0), np.nanargmin(gaps), np.nanargmax(n, 1, keepdims=True), np.nanargmin(gaps[::2], 1)
[window(count) for window in (np.bartlett, np.blackman, np.hamming, np.hanning) for count in (-1, 1, 2, 9)], np.kaiser(6, 14)
np.sinc(m), np.sinc(n // 25), np.sinc(v * 1j), np.heaviside(n // 25, 0.5), np.heaviside(gaps - 3, v[:4]), np.isposinf(-gaps), np.isneginf(gaps), np.isneginf(n)
np.isreal(m), np.isreal(v + 1j * (v > 0)), np.iscomplex(n), np.iscomplex(v + 1j * (v > 0)), np.iscomplexobj(v * 1j), np.isrealobj(v), [m[at] for at in np.ndindex(1, 2)]
np.linalg.norm(t[:, :0], -1, 2), np.inner(v > 0, t[:, :0] > 0), (m[:, :0].prod(1) + 1)[:, None] * v, (t[..., :0].sum(2) + 1).T[1:] * v[:3]
np.linalg.pinv(np.float32([[1, 0], [0, 1e-8]])), np.linalg.matrix_rank(m), np.round(n > 0)
np.interp(v * 99, abs(n[0, :3]).astype("u2") * [1, 2, 3], v[:3], period=360), np.interp(1e9 + 1, [0, 9], [0, 1], period=7)
np.interp(v, np.array([10, 250], "u1"), v[:2], period=200), np.gradient(gaps[2, [0, 2, 1, 3]], np.arange(4.0, dtype="f4"))
np.nanmin(gaps, 1, initial=5), np.nanmax(gaps, 1, initial=np.nan), np.nanmax(gaps, 1, initial=2, where=gaps != 7)
[f(v, gaps[k], mode) for f in (np.convolve, np.correlate) for k in (0, 2) for mode in ("full", "same")]
np.convolve([1.0, np.inf], [1.0, 2, 3, 4]), np.hypot.reduce(m[:1]), np.unique(gaps[:, 2], axis=0), np.unique(gaps[1], axis=0)
np.cumprod(np.arange(1, 26), out=np.zeros(25)), np.full(4, 3e4, "f2").sum(out=np.zeros((), "f4"))
np.prod(abs(n) + 900, 1, out=np.zeros(4)), np.subtract.reduce(abs(n).astype("u1"), out=np.zeros(7, int))
n.flat == n[0, 1], n.T.flat != 3, m.flat < 0, m.flat <= m.flat, n.flat > 0, 0 <= n.flat
np.apply_along_axis(lambda row, out: np.multiply(row, 2, out=out), 1, m, np.empty_like(v))
np.logspace(0, 2, 3, base=[2.0, 3.0, 4.0]), np.linspace(v[:1], 2, 3), np.geomspace(np.ones((1, 1)), 8, 4)
np.histogram2d(*[np.array([0.1, 0.3, 0.7, 0.9], "f4")] * 2, (10, 1), [[0, 1], [0, 1]])
np.piecewise(v[:2], [True, False], [10, 20]), np.piecewise(v, np.asarray(v > 0), [1]), np.piecewise(v[0], [False, True], [1, 2])
""".strip().splitlines()  # noqa: E501


def assert_same(found, expected):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    is_array = isinstance(expected, np.ndarray | np.generic)
    assert isinstance(found, emc.Array) == is_array or type(found) is float
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, 2e-5, 2e-6)


@pytest.mark.parametrize("line", LINES)
def test_as_in_numpy(line):
    arrays = {name: emc.asarray(values) for name, values in DATA.items()}
    assert_same(eval(line, {"np": enp, **arrays}), eval(line, {"np": np, **DATA}))
    for name, array in arrays.items():
        np.testing.assert_array_equal(array.numpy(), DATA[name])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.insert(n.astype('u1'), 0, 300)", "300 out of bounds"),
        ("np.insert(v, 8, 0)", "positions from -7 to 7"),
        ("np.insert(m, 0, v[:2], 0)", "broadcast"),
        ("np.choose(n[0] * 0 - 1, m).numpy()", "index -1 for an axis of 4"),
        ("np.ravel_multi_index(([1], [3]), (2, 3)).numpy()", "index 3 for an axis of 3"),
        ("np.nanargmax(gaps, 1).numpy()", "every value along an axis is NaN"),
        ("np.geomspace(-1, 1)", "two of one sign"),
        ("np.ediff1d(n, 0.5)", "ediff1d"),
        ("np.piecewise(v, [v > 0], [1, 2, 3])", "1 conditions for 3 functions"),
        ("np.linalg.multi_dot([m, v, m])", "the ends may be vectors"),
        ("np.stack([v, m])", "shapes .* differ"),
        ("np.split(v, 2)", "no 2 equal parts"),
        ("np.squeeze(m, 0)", "not of length 1"),
        ("np.moveaxis(t, (0, 1), 2)", "2 sources and 1 destinations"),
        ("np.roll(m, (1, 2, 3), (0, 1))", "3 shifts for 2 axes"),
        ("np.repeat(v, -1)", "-1 is no count"),
        ("np.repeat(v, [1, 2])", "give one count or 7"),
        ("np.tril(v)", "fewer than two axes"),
        ("np.linspace(0, 1, -1)", "negative length"),
        ("np.linspace(0, '1')", "give a number"),
        ("np.tensordot(m, m, 1)", "do not match"),
        ("np.vecdot(v, v[:1])", "lengths 7 and 1"),
        ("np.einsum('ij,jk', m, m)", "do not match"),
        ("np.einsum('ii', m)", "do not match"),
        ("np.einsum('i', m)", "does not suit an array of 2"),
        ("np.einsum('ij->k', m)", "does not suit its terms"),
        ("np.einsum('i,i', v)", "2 terms, for 1 arrays"),
        ("np.gradient(v[:1])", "too short"),
        ("np.interp(v, v, m)", "vectors of one length"),
        ("np.convolve(m, v)", "not both vectors"),
        ("np.digitize(v, v)", "neither rise nor fall"),
        ("np.unravel_index(-1, (2, 3))[0].numpy()", "index -1 for an axis of 6"),
        ("np.array([300], np.uint8)", "300 out of bounds"),
        ("np.std(v, ddof=1, correction=1)", "not both"),
        ("np.unravel_index(n[0] * 0 + 6, (2, 3))[0].numpy()", "index 6 for an axis of 6"),
    ],
)
def test_bad_input(line, message):
    with pytest.raises(emc.ArgumentError, match=message):
        eval(line, {"np": emc, **{name: emc.asarray(values) for name, values in DATA.items()}})


@pytest.mark.parametrize(
    "line",
    [
        "d == [0.1, 0.2]",
        "np.isin(d, [0.1])",
        "np.searchsorted(d, [0.1, 0.2])",
        "np.digitize(d, [0.1, 0.2])",
        "np.append(d, 0.1)",
        "np.average(d, weights=[0.1, 0.9])",
        "n + [2**40, 1]",
        "np.append(n, 2**40)",
        "np.isclose(1.0, 1 + 1e-9, 0, 1e-12)",
        "np.clip(0.15, d, 1)",
        "np.clip(2**40, n, None)",
        "np.select([n > 5, n > 1], [d, 0.1], 0.3)",
        "np.select([n > 5, n > 1], [d, [0.7, 0.7]])",
        "np.select([n > 5, n > 1], [n, 2**40])",
        "np.isin(0.1, [0.1])",
        "np.isin([0.1], 0.1)",
        "np.searchsorted([0.5, 0.1], 0.1, 'right', [1, 0])",
        "np.histogram([0.7], [0.7, 1])[0]",
    ],
)
def test_pythons_numbers_keep_their_digits_beside_wide_arrays(line):
    data = {"d": np.float64([0.1, 0.2]), "n": np.int64([1, 2])}
    found = eval(line, {"np": emc, **{name: emc.asarray(each) for name, each in data.items()}})
    assert found.tolist() == eval(line, {"np": np, **data}).tolist()


def test_a_gradient_keeps_a_numbers_digits_beside_a_wide_array():
    one, sigmoid = emc.asarray(np.float64(1)), 1 / (1 + np.exp(-0.1))
    assert emc.nn.leaky_relu_backward(0.1, one).item() == 0.1
    np.testing.assert_allclose(emc.nn.sigmoid_backward(one, 0.1), sigmoid * (1 - sigmoid), 1e-14)


def test_results_stay_beside_their_operands(vulkan):
    v = emc.asarray([1.0, 2.0, 4.0], device=vulkan)
    rotation = emc.array([[emc.cos(v[0]), 0], [0, 1.0]])
    assert rotation.dtype == np.float32
    found = [
        rotation,
        emc.array([v, v]),
        emc.gradient([1, 2, 3], v),
        emc.repeat([1, 2, 3], v.astype(int)),
    ]
    found += [
        emc.searchsorted([2, 1], v, sorter=[1, 0]),
        emc.take_along_axis([7, 8], v[:1].astype(int), None),
    ]
    assert {each.device for each in found} == {vulkan}


def test_making_arrays_inside_fuse_and_recordings():
    def make(v):
        return (
            emc.eye(3)
            + emc.diag(v)
            + emc.linspace(0, 1, 20_000)[-1]
            + emc.full_like(v, v.max()) * emc.sqrt(4)
        )

    v = emc.asarray([1.0, 2.0, 4.0])
    with emc.record() as steps:
        found = emc.fuse(make)(v)
    steps.replay()
    assert found.tolist() == (np.diag([2, 3, 5]) + 9).tolist()


@pytest.mark.parametrize(
    "values", [np.float32(0.1), DATA["m"], np.arange(5000).reshape(50, 100), np.True_]
)
def test_printing_shows_the_values_alone(values):
    assert f"{emc.asarray(values)}" == str(values)


@pytest.mark.parametrize("name", ["isclose", "allclose", "vecdot", "result_type"])
def test_structured_arrays_have_no_common_dtype_with_numbers(vulkan, name):
    records = emc.asarray(np.zeros(3, "f4,u4"), device=vulkan)
    with pytest.raises(emc.ArgumentError, match="no common dtype"):
        getattr(emc, name)(records, emc.ones(3, device=vulkan))
