"""The iterative solvers, by their true residuals and beside SciPy's."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from ops.samples import noise
from support import ROOT, build, run, slow

import emcompute as emc
from emcompute.ops.sparse import recurrences
from emcompute.sparse import csr_array, linalg

NAMES = ["cg", "bicgstab", "gmres"]


def system(name, dtype="f8", side=20):
    """Diffusion, with a flow unless it is for cg."""
    flow = 0.3j if np.dtype(dtype).kind == "c" else 0 if name == "cg" else 0.3
    line = sp.diags_array([-1 - flow, 2.2, -1 + flow], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kronsum(line, line).tocsr().astype(dtype), noise((side * side,), dtype)


def residual(a, x, b):
    return np.linalg.norm(b - a @ np.asarray(x).astype(complex)) / np.linalg.norm(b.astype(complex))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), slow("f8", 1e-12), slow("c8", 1e-05)])
def test_a_solution_meets_its_tolerance(vulkan, name, dtype, rtol):
    a, b = system(name, dtype)
    for scale in (1, 1e-25, 1e25):
        x, info = getattr(linalg, name)(csr_array(a, device=vulkan), b * scale, rtol=rtol)
        assert (info, x.dtype, x.device) == (0, dtype, vulkan)
        assert residual(a, x, b * scale) < 1.1 * rtol


@pytest.mark.parametrize("name", NAMES)
def test_it_stops_at_the_iteration_that_converged_and_seldom_looks(vulkan, name):
    (a, b), solve, steps = system(name), getattr(linalg, name), [[], []]
    options = {"rtol": 1e-9, **({"callback_type": "pr_norm"} if name == "gmres" else {})}
    expected, _ = getattr(scipy.sparse.linalg, name)(a, b, callback=steps[0].append, **options)
    a, b = csr_array(a, device=vulkan), emc.asarray(b, device=vulkan)
    watched, _ = solve(a, b, callback=steps[1].append, **options)
    with emc.profile() as profile:
        x, info = solve(a, b, **options)
    assert (info, len(steps[1])) == (0, pytest.approx(len(steps[0]), abs=1))
    np.testing.assert_allclose(x.numpy(), watched.numpy(), 0, 1e-13)
    np.testing.assert_allclose(x.numpy(), expected, 0, 1e-7)
    reads = [each for each in profile.transfers if each.direction == "download"]
    assert len(reads) < 8 + len(steps[0]) / 5


@pytest.mark.parametrize("name", NAMES[:2])
def test_workgroups_share_long_vectors(vulkan, monkeypatch, name):
    monkeypatch.setattr(recurrences, "_MOST_GROUPS", 3)
    a, b = system(name, "f4", 70)
    expected, _ = getattr(scipy.sparse.linalg, name)(a, b, maxiter=5)
    x, info = getattr(linalg, name)(csr_array(a, device=vulkan), b, maxiter=5)
    assert info == 5
    np.testing.assert_allclose(x.numpy(), expected, 0, 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_preconditioners_operators_and_starts(device, name):
    (a, b), solve = system(name, "f4", 8), getattr(linalg, name)
    scales = sp.diags_array(np.geomspace(1, 30, len(b), dtype="f4"))
    a = (scales @ a @ scales).tocsr()
    ours = csr_array(a, device=device)
    inverse, b = 1 / ours.diagonal(), emc.asarray(b, device=device)
    options = {"rtol": 1e-4, "maxiter": 3 if name == "gmres" else 40}
    assert solve(ours, b, **options)[1] == options["maxiter"]
    for matrix, m in [
        (a, sp.diags_array(inverse.numpy())),
        (linalg.LinearOperator(a.shape, ours.dot), linalg.LinearOperator(a.shape, inverse.__mul__)),
        (a.toarray(), scipy.sparse.linalg.aslinearoperator(np.diag(inverse.numpy()))),
    ]:
        x, info = solve(matrix, b[:, None], M=m, **options)
        assert (info, x.shape) == (0, b.shape)
        assert residual(a, x, b.numpy()) < 1.1e-4
    again, info = solve(ours, b, x, **options)
    assert (info, again.tolist(), emc.shares_memory(again, x)) == (0, x.tolist(), False)
    assert not solve(ours, 0 * b, x)[0].any()


@pytest.mark.parametrize("name", NAMES)
def test_what_cannot_be_solved_ends_with_an_info(vulkan, name):
    (a, b), solve = system(name, "f4", 8), getattr(linalg, name)
    b, spoilt, singular = emc.asarray(b, device=vulkan), a.copy(), a.tolil()
    spoilt.data[5], singular[3], singular[:, 3] = np.nan, 0, 0
    x, info = solve(a, b, rtol=1e-12, maxiter=10**9)
    assert 0 < info < 1000
    assert residual(a, x, b.numpy()) < 1e-6
    assert solve(spoilt, b)[1] < 0 > solve(a, b / 0)[1]
    assert solve(singular, b)[1] != 0 != solve(sp.csr_array(a.shape, dtype="f4"), b)[1]
    skew = sp.diags_array([1, -1], offsets=[-1, 1], shape=a.shape, dtype="f4")
    x, info = solve(skew, b, maxiter=10**9 if name == "bicgstab" else 50)
    assert info != 0 or residual(skew, x, b.numpy()) < 1.1e-5
    same = linalg.LinearOperator(a.shape, lambda x: x[:])
    np.testing.assert_allclose(solve(same, b, M=same)[0].numpy(), b.numpy(), 1e-6)
    x, info = solve(sp.eye_array(64, dtype="f4") * 2, b, rtol=0)
    assert residual(2 * np.eye(64), x, b.numpy()) < 1e-7


def test_an_operator_may_have_no_columns(vulkan):
    operator = linalg.LinearOperator((2, 0), lambda _: [0.0, 0.0])
    assert (operator @ emc.zeros(0, device=vulkan)).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: linalg.cg(a[:1], [1.0]), "square"),
        (lambda a: linalg.cg(a, [1.0]), "does not suit"),
        (lambda a: linalg.cg(a, a[0], M=a[:1, :1]), "any M"),
        (lambda a: linalg.cg(a, a[0], M=lambda x: x), "give LinearOperator"),
        (lambda a: linalg.cg(a, a[0], rtol=-1), "0 or more"),
        (lambda a: linalg.gmres(a, a[0], restart=0), "restart"),
        (lambda a: linalg.cg(linalg.LinearOperator((2, 2), lambda x: x[:1]), a[0]), "gave shape"),
        (lambda a: linalg.cg(linalg.LinearOperator((2, 2), lambda x: 1j * x), a[0]), "complex"),
    ],
)
def test_refusals(vulkan, call, message):
    with pytest.raises(emc.ArgumentError, match=message):
        call(emc.eye(2, device=vulkan))


@pytest.mark.slow
def test_the_finite_element_examples_agree_with_scipy_and_each_other(tmp_path):
    program = build(tmp_path / "fem", ROOT / "c_examples/finite_elements.cpp")
    python = run([sys.executable, ROOT / "examples/finite_elements.py", 24]).stdout.splitlines()
    assert python[-1] == "SciPy agrees"
    assert run([program, 24]).stdout.splitlines() == python[:-1]
    assert float(python[1].split()[-1]) < 2e-3


@pytest.mark.slow
def test_from_c_and_cpp(tmp_path):
    program = build(tmp_path / "program", ROOT / "tests/sparse_matrices/matrices.cpp")
    assert run([program, "matrices"]).stdout.endswith("passed\n")
