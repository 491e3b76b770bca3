"""QR, eigenvalues, singular values and triangular solves, beside LAPACK in the same precision."""

import numpy as np
import pytest
import scipy.linalg
from ops.samples import assert_close, narrow_device, noise, scattered
from support import slow

import emcompute as emc
from emcompute import lang, linalg
from emcompute.linalg import decompositions
from emcompute.ops.linalg import jacobi


def adjoint(x):
    return x.conj().mT


def hard(rows, columns, dtype, is_hermitian=False):
    """Graded, rank-deficient, clustered, huge, tiny, badly scaled and trivial matrices."""
    count, wide = min(rows, columns), np.result_type(dtype, "f8")
    u, v = (np.linalg.qr(noise((n, count), wide, n + i))[0] for i, n in enumerate((rows, columns)))
    steps, plain = np.arange(count), noise((rows, columns), wide)
    spectra = [np.logspace(0, -12, count), steps < count // 2, 1 + steps * 1e-7]
    spectra += [(steps - 0.7) * scale for scale in (1, 1e30, 1e-30)]
    found = [u * each @ adjoint(u if is_hermitian else v) for each in spectra]
    found += [plain * np.logspace(0, -8, rows)[:, None] * np.logspace(0, -8, columns)]
    found = np.array([*found, plain * 0 + 1, plain * 0, np.eye(rows, columns)], dtype)
    return (found + adjoint(found)) / 2 if is_hermitian else found


def errors(a, left, values=None, right=None):
    """How far a product is from the matrices, and its outer factors from orthonormal."""
    a, left = np.asarray(a, complex), np.asarray(left, complex)
    if values is None:
        product, bases = left @ np.asarray(right, complex), [left]
    else:
        right = adjoint(left) if right is None else np.asarray(right, complex)
        count, bases = values.shape[-1], [left, adjoint(right)]
        product = left[..., :count] * np.asarray(values)[..., None, :] @ right[..., :count, :]
    sizes = np.maximum(np.linalg.matrix_norm(a), 1e-300)
    askew = [np.linalg.matrix_norm(adjoint(q) @ q - np.eye(q.shape[-1])).max() for q in bases]
    return np.array([(np.linalg.matrix_norm(a - product) / sizes).max(), max(askew)])


def by_lapack(function, a, **options):
    return [np.array(x) for x in zip(*[function(each, **options) for each in a], strict=True)]


def assert_as_accurate(ours, theirs, dtype):
    assert (ours <= 10 * np.maximum(theirs, np.finfo(dtype).eps / 2)).all()


def assert_same_values(alone, with_vectors, slack=0):
    bound = 30 * np.finfo(alone.dtype).eps * abs(with_vectors).max(-1, keepdims=True)
    assert (abs(alone - with_vectors) <= bound + slack).all()


def check_qr(a, x, mode):
    q, r = linalg.qr(x, mode)
    theirs = by_lapack(scipy.linalg.qr, a, mode="full" if mode == "complete" else "economic")
    assert [(y.shape, y.dtype) for y in (q, r)] == [(y.shape, y.dtype) for y in theirs]
    np.testing.assert_array_equal(r.numpy(), np.triu(r.numpy()))
    assert_as_accurate(errors(a, q, None, r), errors(a, theirs[0], None, theirs[1]), a.dtype)
    np.testing.assert_array_equal(linalg.qr(x, "r").numpy(), r.numpy()[:, : min(a.shape[1:])])


def check_svd(a, x, is_full):
    ours, theirs = linalg.svd(x, is_full), by_lapack(scipy.linalg.svd, a, full_matrices=is_full)
    assert [(y.shape, y.dtype) for y in ours] == [(y.shape, y.dtype) for y in theirs]
    assert_as_accurate(errors(a, *ours), errors(a, *theirs), a.dtype)
    values = ours.S.numpy()
    assert (np.diff(values, append=0) <= 0).all()
    # The values may be LAPACK's, whose two ways differ by up to 40 roundings in a cluster.
    own = abs(np.linalg.svdvals(a) - np.linalg.svd(a, False).S).max(-1, keepdims=True)
    assert_same_values(linalg.svdvals(x).numpy(), values, own)


def check_eigh(a, device, triangle="L"):
    halved = np.where(np.tri(a.shape[-1], dtype=bool), a, np.nan)
    x = emc.asarray(halved if triangle == "L" else adjoint(halved), device=device)
    (values, vectors), theirs = (
        linalg.eigh(x, triangle),
        by_lapack(scipy.linalg.eigh, a, driver="evd"),
    )
    assert (values.dtype, vectors.dtype) == (a.real.dtype, a.dtype)
    assert (np.diff(values.numpy()) >= 0).all()
    assert_as_accurate(errors(a, vectors, values), errors(a, theirs[1], theirs[0]), a.dtype)
    assert_same_values(linalg.eigvalsh(x, triangle).numpy(), values.numpy())


@pytest.mark.parametrize("dtype", ["f4", slow("f8"), slow("c8"), slow("c16")])
def test_small_matrices(device, bounds_checks, dtype):
    bounds_checks(dtype == "f8")
    for number, shape in enumerate([(1, 1), (2, 2), (3, 3), (5, 3), (3, 7), (4, 1), (19, 19)]):
        x = scattered(np.random.default_rng(0), a := hard(*shape, dtype), device)
        check_qr(a, x, ("reduced", "complete")[number % 2])
        check_svd(a, x, number % 3 > 0)
        if shape[0] == shape[1]:
            check_eigh(hard(*shape, dtype, True), device, "LU"[number % 2])


@pytest.mark.wgpu
def test_threads_with_unequal_shares_of_the_rows(as_nvidias_opengl):
    for shape in [(9, 9), (19, 19), (41, 3)]:
        x = emc.asarray(a := hard(*shape, "f4"), device=as_nvidias_opengl)
        check_qr(a, x, "reduced")
        check_svd(a, x, False)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("shape", [(32, 32), (100, 100), (2100, 5), (600, 40), (40, 300)], ids=str)
def test_larger_matrices(vulkan, shape, dtype):
    x = emc.asarray(a := hard(*shape, dtype), device=vulkan)
    check_qr(a, x, "complete" if shape[0] < 1000 else "reduced")
    check_svd(a, x, max(shape) < 500)
    if shape[0] == shape[1]:
        check_eigh(hard(*shape, dtype, True), vulkan)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_large_matrices_on_the_device(vulkan, monkeypatch, dtype):
    """A software adapter is slow, so it gets small blocks of small matrices."""
    order = 21 if vulkan.info.device_type == "software" else 300
    if order == 21:
        monkeypatch.setattr(jacobi, "_LARGEST_ORDER", 8)
    monkeypatch.setattr(decompositions, "pays", lambda *_: True)
    with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
        linalg.svd(emc.full((order, order), np.inf, dtype, vulkan))
    monkeypatch.setattr(decompositions, "on_host", None)
    a = hard(order, order + 9, dtype)
    check_svd(a, emc.asarray(a, device=vulkan), dtype == "f4")
    check_eigh(hard(order, order, dtype, True), vulkan, "L" if dtype == "f4" else "U")


def test_a_block_far_below_the_largest_element_keeps_its_values(vulkan):
    a = emc.asarray([[1e20, 0, 0], [0, 0, 1], [0, 1, 0]], device=vulkan)
    assert_close(linalg.svdvals(a), np.float32([1e20, 1, 1]), 1e-6)
    assert_close(linalg.eigvalsh(a), np.float32([-1, 1, 1e20]), 1e-6)


def test_qr_has_lapacks_signs(vulkan):
    for shape in [(6, 6), (300, 12)]:
        found = linalg.qr(emc.asarray(a := noise(shape, "f4"), device=vulkan))
        for own, theirs in zip(found, np.linalg.qr(a), strict=True):
            assert_close(own, theirs, 1e-4, 1e-5)


def test_a_batch_takes_one_launch_is_split_to_fit_and_can_be_recorded(vulkan):
    a = noise((50, 40, 3, 3), "f4")
    x = emc.asarray(a, device=vulkan)
    for function in (linalg.qr, linalg.svd, linalg.eigh):
        with emc.profile() as profile:
            emc.eval(function(x))
        assert len(profile.launches) == 1
    with emc.record() as steps:
        values = linalg.svdvals(x)
    x *= 2
    steps.replay()
    assert_close(values, np.linalg.svdvals(2 * a), 1e-5, 1e-5)
    x[7, 7, 1, 1] = np.nan
    steps.replay()
    with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
        values.numpy()
    with narrow_device("vulkan") as device:
        a = a.reshape(-1, 3, 3)
        check_svd(a, emc.asarray(a, device=device), True)


@pytest.mark.parametrize(
    "shape", [(6, 4), slow((500, 6)), slow((5, 400)), slow((200, 70))], ids=str
)
def test_ranks_are_decided_as_numpy_decides_them(vulkan, shape):
    rng = np.random.default_rng(0)
    full, b = rng.integers(-9, 10, shape).astype("f4"), noise((shape[0], 2), "f4")
    repeated = full[:, [0, *range(shape[1] - 1)]] if shape[0] > shape[1] else full[[0, 0, 1, 2, 3]]
    for a in (full, repeated, full * np.logspace(0, -5, shape[1], dtype="f4")):
        x = emc.asarray(a, device=vulkan)
        assert_close(linalg.matrix_rank(x), np.linalg.matrix_rank(a))
        assert_close(linalg.matrix_rank(x, 1e-2), np.linalg.matrix_rank(a, 1e-2))
        expected = np.linalg.pinv(a, 1e-12)
        assert_close(linalg.pinv(x, 1e-12), expected, 1e-4, 1e-4 * abs(expected).max())
        for own, theirs in zip(linalg.lstsq(x, b), np.linalg.lstsq(a, b), strict=True):
            theirs = np.asarray(theirs, own.dtype if own.dtype.kind == "i" else None)
            assert_close(own, theirs, 1e-4, 1e-4 * abs(theirs).max(initial=0))
    assert linalg.lstsq(x, b[:, 0])[0].shape == shape[1:]


def test_a_condition_number_beyond_the_precision_of_float32(device):
    hilbert = np.float32(1 / (np.arange(9) + np.arange(1, 10)[:, None]))
    found = linalg.cond(emc.asarray(hilbert, device=device))
    assert_close(found, np.linalg.cond(hilbert), 1e-4)


def test_results_without_axes_are_scalars(vulkan):
    x = emc.eye(2, device=vulkan)
    found = *linalg.slogdet(x), linalg.lstsq(x, x)[2], linalg.matrix_rank(x[0]), linalg.cond(x)
    assert all(map(emc.isscalar, found))


@pytest.mark.parametrize(("order", "dtype"), [(5, "f4"), slow(150, "f4"), slow(70, "c8")])
def test_triangular_solves(device, order, dtype):
    a = noise((2, order, order), dtype) / order + np.eye(order, dtype=dtype) * 2
    for trans, lower, unit, b in [
        (0, 0, 0, (order,)),
        ("T", 0, 1, (order, 3)),
        (2, 1, 0, (order, 40)),
    ]:
        b, unread = noise(b, dtype), np.tri(order, k=unit - 1, dtype=bool)
        x = emc.asarray(np.where(unread.T if lower else unread, np.nan, a), device=device)
        expected = [scipy.linalg.solve_triangular(each, b, trans, lower, unit) for each in a]
        assert_close(linalg.solve_triangular(x, b, trans, lower, unit), np.array(expected), 0, 5e-6)
    a[1, 2, 2] = 0
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve_triangular(emc.asarray(a, device=device), b)


@emc.kernel
def factor(a, symmetric, out, values):
    n = lang.thread_id()
    out[0, n], values[0, n], out[1, n] = np.linalg.svd(a[n])
    values[1, n], out[2, n] = emc.linalg.eigh(symmetric[n])
    out[3, n], out[4, n] = linalg.qr(a[n])


@pytest.mark.parametrize(("order", "dtype"), [(2, "f4"), slow(3, "f4"), slow(3, "f8")])
def test_in_python_kernels(vulkan, order, dtype):
    more = noise((200, order, order), dtype)
    a = np.concat([hard(order, order, dtype), more])
    symmetric = np.concat([hard(order, order, dtype, True), more + more.mT])
    out, values = (emc.zeros(shape, dtype, vulkan) for shape in ((5, *a.shape), (2, len(a), order)))
    factor.run(len(a), a, np.tril(symmetric), out, values)
    (u, vh, vectors, q, r), (sizes, rising) = out.numpy(), values.numpy()
    assert_as_accurate(errors(a, u, sizes, vh), errors(a, *by_lapack(scipy.linalg.svd, a)), dtype)
    theirs = by_lapack(scipy.linalg.eigh, symmetric, driver="evd")[::-1]
    assert_as_accurate(errors(symmetric, vectors, rising), errors(symmetric, *theirs), dtype)
    theirs = by_lapack(scipy.linalg.qr, a)
    assert_as_accurate(errors(a, q, None, r), errors(a, theirs[0], None, theirs[1]), dtype)
    assert (np.diff(sizes, append=0) <= 0).all() & (np.diff(rising) >= 0).all()
    np.testing.assert_array_equal(r, np.triu(r))


def test_a_kernel_refuses_larger_matrices(vulkan):
    a = emc.zeros((1, 4, 4), device=vulkan)
    with pytest.raises(emc.CompileError, match="2 x 2 or a 3 x 3"):
        factor.run(1, a, a, emc.zeros((5, 1, 4, 4), device=vulkan), a)
