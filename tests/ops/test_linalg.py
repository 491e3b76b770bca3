"""Linear algebra, against NumPy in double precision, and by its residuals."""

import pickle

import numpy as np
import pytest
from ops.samples import assert_close, narrow_device, noise, scattered

import emcompute as emc
from emcompute import linalg


def wide(a):
    return a.astype(np.result_type(a, np.longdouble))


def definite(a):
    square = a @ a.conj().mT + np.eye(a.shape[-1], dtype=a.dtype)
    return (square + square.conj().mT) / 2


def check_solution(found, a, b):
    """Each row's residual is a few roundings of its terms, as after LAPACK."""
    x = found.numpy()
    assert (x.shape, x.dtype) == ((a @ b).shape, a.dtype)
    scale = abs(a).sum(-1, keepdims=True) * abs(x).max(-2, keepdims=True)
    assert (abs(wide(a) @ x - b) <= 16 * np.finfo(a.dtype).eps * scale).all()


def check_all(device, shape, dtype):
    rng, order, eps = np.random.default_rng(0), shape[-1], np.finfo(dtype).eps
    a, b = noise(shape, dtype) / (order / np.e) ** 0.5, noise((order, 35), dtype, 1)
    x = scattered(rng, a, device)
    check_solution(linalg.solve(x, b), a, b)
    check_solution(linalg.inv(x), a, np.eye(order, dtype=dtype))

    exact = a.astype(np.result_type(a, "f8"))
    bound, (sign, logarithm) = 8 * eps * (np.linalg.cond(exact) + order), np.linalg.slogdet(exact)
    found = linalg.slogdet(x)
    assert (found.sign.dtype, found.logabsdet.dtype) == (a.dtype, a.real.dtype)
    assert (abs(found.sign.numpy() - sign) <= bound).all()
    assert (abs(found.logabsdet.numpy() - logarithm) <= bound).all()
    assert (abs(linalg.det(x).numpy() / np.linalg.det(exact) - 1) <= bound).all()

    square = definite(a)
    halved = np.where(np.tri(order, dtype=bool), square, np.nan)
    lower = linalg.cholesky(scattered(rng, halved, device)).numpy()
    np.testing.assert_array_equal(lower, np.tril(lower))
    errors = abs(wide(lower) @ lower.conj().mT - square)
    assert (errors <= 8 * eps * abs(lower) @ abs(lower).mT).all()
    assert (lower.diagonal(0, -2, -1).real > 0).all()


@pytest.mark.parametrize("shape", [(1, 1), (40_000, 4, 4), (2, 3, 7, 7), (2, 32, 32)], ids=str)
def test_matrices_that_fit_a_workgroup(device, shape):
    check_all(device, shape, "f4")


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2, 70, 70), (291, 291)], ids=str)
def test_matrices_in_panels(device, bounds_checks, shape):
    bounds_checks(len(shape) == 3)
    check_all(device, shape, "f4")


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_other_dtypes(device, dtype):
    check_all(device, (9, 5, 5), dtype)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f8", "c8", "c16"])
def test_other_dtypes_in_panels(vulkan, dtype):
    check_all(vulkan, (2, 137, 137), dtype)


def test_many_small_matrices_take_one_launch(vulkan):
    a = emc.asarray(definite(noise((50, 6, 6), "f4")), device=vulkan)
    for work in (
        lambda a: linalg.solve(a, a),
        linalg.inv,
        linalg.det,
        linalg.slogdet,
        linalg.cholesky,
    ):
        with emc.profile() as profile:
            work(a)
        assert len(profile.launches) == 1


def test_batches_broadcast_and_split():
    a, b = noise((90, 1, 5, 5), "f4"), noise((3, 5, 2), "f4", 1)
    with narrow_device("vulkan") as device:
        x = emc.asarray(a, device=device)
        check_solution(linalg.solve(x, b), a, b)
        check_solution(linalg.solve(x, b[0, :, 0])[..., None], a, b[0, :, :1])


@pytest.mark.parametrize("order", [3, 100])
def test_pivots_signs_and_scales(vulkan, order):
    rng = np.random.default_rng(order)
    swaps = np.stack([rng.permutation(np.eye(order, dtype="f4")) for _ in range(6)])
    x = emc.asarray(swaps, device=vulkan)
    assert_close(linalg.inv(x), swaps.mT)
    assert_close(linalg.det(x), np.linalg.det(swaps).round())
    sizes = np.float32([1e30, 1e30, 1e-30, 1e-30, *[1] * (order - 1)])
    assert_close(linalg.det(emc.diag(emc.asarray(sizes, device=vulkan))), np.float32(1), 1e-4)
    square = definite(noise((order, order), "f4"))
    upper = linalg.cholesky(emc.asarray(np.triu(square), device=vulkan), upper=True)
    assert_close(upper, np.linalg.cholesky(square, upper=True), 0, 2e-3)


@pytest.mark.parametrize("order", [4, 100])
def test_singular_and_indefinite_matrices_raise(vulkan, order):
    good = noise((order, order), "f4")
    repeated, empty = good.copy(), good.copy()
    repeated[-1], empty[:, 2] = good[1], 0
    # In panels, as in LAPACK, rounding leaves a repeated row a pivot that is not quite 0.
    for bad in (empty, empty.T, np.ones_like(good), *[repeated] * (order == 4)):
        x = emc.asarray(np.stack([good, bad]), device=vulkan)
        with pytest.raises(np.linalg.LinAlgError, match="solve: a matrix is singular"):
            linalg.solve(x, x[0, 0])
        with pytest.raises(linalg.LinAlgError, match="inv: a matrix is singular"):
            linalg.inv(x)
        assert (linalg.det(x)[1].item(), *[r[1].item() for r in linalg.slogdet(x)]) == (
            0,
            0,
            -np.inf,
        )
    square = definite(good)
    square[-1, -1] = -1
    with pytest.raises(emc.EMComputeError, match="not positive definite") as caught:
        linalg.cholesky(emc.asarray(square, device=vulkan))
    assert type(pickle.loads(pickle.dumps(caught.value))) is linalg.LinAlgError

    good[1, 1] = np.nan
    x = emc.asarray(good, device=vulkan)
    assert np.isnan(linalg.inv(x).numpy()).any()
    assert np.isnan(linalg.det(x).item())
    assert np.isnan(linalg.cholesky(x + order * np.eye(order, dtype="f4"))[-1, -1].item())


@pytest.mark.parametrize("order", [9, 33, 129])
def test_ill_conditioned_and_badly_scaled_matrices(vulkan, order):
    rng, eye = np.random.default_rng(order), np.eye(order, dtype="f4")
    lower = eye - np.tri(order, k=-1, dtype="f4") * (np.arange(order)[:, None] < 40)
    dense = np.float32(lower @ (eye + np.triu(rng.random((order, order)), 1) / order))
    for a in (lower, dense):
        b = np.float32(a @ rng.normal(size=(order, 2)))
        check_solution(linalg.solve(emc.asarray(a, device=vulkan), b), a, b)
    for corner, second in ([[1e-20, 1e20], [0, 1e20]], 0), ([[1e20, 1e20], [0, 1e-20]], 1):
        a = eye.copy()
        a[:2, :2], a[-1, 0] = corner, 1e-21
        x, answer = emc.asarray(a, device=vulkan), np.float32([1, second, *[1] * (order - 2)])
        assert_close(linalg.det(x), np.float32(1), 1e-5)
        assert_close(linalg.solve(x, a @ answer), answer, 1e-6)


def test_a_result_that_the_device_cannot_hold_is_refused_before_lapack_runs(monkeypatch):
    monkeypatch.setattr(np.linalg, "svd", None)
    with emc.Device(memory_limit="64MiB") as device, pytest.raises(emc.OutOfMemoryError):
        linalg.svd(emc.ones((15_000, 1), device=device))


def test_a_recording_solves_and_raises_when_it_is_read(vulkan):
    a, b = emc.eye(2, device=vulkan), emc.ones(2, device=vulkan)
    with emc.record() as step:
        x = linalg.solve(a, b)
        with pytest.raises(
            emc.ArgumentError, match="eig, which runs on the host, cannot be recorded"
        ):
            linalg.eig(a)
    a[0, 0] = 4
    step.replay()
    assert x.tolist() == [0.25, 1]
    a[1, 1] = 0
    step.replay()
    with pytest.raises(linalg.LinAlgError):
        x.numpy()


def test_integers_halves_and_empty_matrices(vulkan):
    for dtype, result in [("i1", "f8"), ("i8", "f8"), ("f2", "f2")]:
        a = emc.asarray([[0, 2], [4, 0]], dtype, vulkan)
        assert_close(linalg.inv(a), np.array([[0, 0.25], [0.5, 0]], result))
        assert_close(linalg.svdvals(a), np.array([4, 2], result))
    for shape in [(0, 3, 3), (2, 0, 0)]:
        for name in ("inv", "det", "cholesky"):
            a = np.ones(shape, "f4")
            assert_close(
                getattr(linalg, name)(emc.asarray(a, device=vulkan)), getattr(np.linalg, name)(a)
            )


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_norms_and_products(vulkan, dtype):
    a = noise((3, 6, 6), dtype)
    x = emc.asarray(a, device=vulkan)
    works = [
        *[lambda m, a, p=p: m.vector_norm(a, axis=(0, 2), ord=p) for p in (2, 1, 0, 3, -np.inf)],
        *[lambda m, a, p=p: m.matrix_norm(a, ord=p) for p in ("fro", 1, -np.inf, -2, "nuc")],
        *[lambda m, a, p=p: m.norm(a, p, (2, 0), True) for p in (None, np.inf, 2)],
        *[lambda m, a, n=n: m.matrix_power(a / 2, n) for n in (0, 1, 5, -2)],
        lambda m, a: m.norm(a),
        lambda m, a: m.trace(a, offset=1),
        lambda m, a: m.outer(a[0, 0], a[1, 1]),
        lambda m, a: m.cross(a[..., :3], a[..., 3:]),
    ]
    for work in works:
        assert_close(work(linalg, x), work(np.linalg, a), 1e-4, 1e-5)


def test_what_runs_on_the_host_comes_back_to_the_device(vulkan):
    a = noise((70, 70), "f4")
    x, b = emc.asarray(a, device=vulkan), a[:, 0]
    for name in ("svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "pinv", "lstsq"):
        assert "on the host" in " ".join(getattr(linalg, name).__doc__.split())
        others = [b] * (name == "lstsq")
        found, expected = getattr(linalg, name)(x, *others), getattr(np.linalg, name)(a, *others)
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for mine, theirs in zip(found, expected, strict=True):
            assert mine.device is vulkan
            np.testing.assert_allclose(mine.numpy(), theirs, 1e-4, 1e-6)
    assert linalg.eigvals(emc.eye(2, device=vulkan)).dtype == np.complex64
    assert_close(linalg.matrix_rank(x[[0, 0, 1]]), np.int64(2))
    x[0, 4] = np.inf
    assert_close(linalg.eigvalsh(x), np.linalg.eigvalsh(a), 1e-5)
    for function in (linalg.svd, linalg.pinv, linalg.eig, lambda x: linalg.lstsq(x, b)):
        with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
            function(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (linalg.inv, r"inv: shape \(2, 3\) is not that of square"),
        (lambda x: linalg.det(x[0]), "square"),
        (linalg.cholesky, "square"),
        (lambda x: linalg.solve(x[:, :2], x[0]), r"\(2, 2\) do not suit shape \(3,\)"),
        (lambda x: linalg.solve(x[:, :2], 1.0), "do not suit"),
        (lambda x: linalg.matrix_power(x, 2), "square"),
        (lambda x: linalg.matrix_norm(x, ord=3), "ord is 3"),
        (lambda x: linalg.vector_norm(x, ord="fro"), "ord is 'fro'"),
        (lambda x: linalg.norm(x[None], 1), "one or two axes"),
        (lambda x: linalg.outer(x, x), "not both vectors"),
        (linalg.eigh, "square"),
        (lambda x: linalg.qr(x, "raw"), "mode is 'raw'"),
    ],
)
def test_refusals(vulkan, call, message):
    with pytest.raises(emc.ArgumentError, match=message):
        call(emc.ones((2, 3), device=vulkan))
