"""Each rule against central differences of NumPy's function."""

import math

import numpy as np
import pytest
from gradients.differences import assert_gradient, assert_slopes
from ops.samples import noise
from support import slow

import emcompute as emc
from emcompute.arrays.ufuncs.declaring import CALLS

INSIDE = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3))
ROWS, MASK = np.array([[2, 0], [2, -1]]), np.array([True, False, True])
OF_FLOATS = sorted(
    {
        (call[0].name, count)
        for (_, count), call in CALLS.items()
        if "d" * count + "->d" in getattr(call[0].on_host, "types", ["d->d"] * (count == 1))
    }
)
OF_COMPLEX = [x for x in OF_FLOATS if "D" * x[1] in str(getattr(getattr(np, x[0], 0), "types", ""))]
REAL_ONLY = "maximum minimum fmax fmin".split()  # noqa: SIM905


def elementwise(name):
    on_host = getattr(np, name, None) or np.vectorize(getattr(math, name))
    return lambda xp, *x: (on_host if xp is np else getattr(xp, name))(*x)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [x for x in OF_FLOATS if x[0] != "nextafter"])
def test_elementwise_functions(vulkan, name, count):
    arrays = [INSIDE + (name == "acosh"), INSIDE[1, ::-1] * 0.37][:count]
    assert_gradient(vulkan, elementwise(name), *arrays, twice=True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [x for x in OF_COMPLEX if x[0] not in REAL_ONLY])
def test_complex_functions(vulkan, name, count):
    assert_gradient(vulkan, elementwise(name), *[(2,), ()][:count], dtype="c16")


def written(change):
    def function(xp, a, *others):
        change(xp, a := a * 2, *others)
        return a * a

    return function


def assigned(key):
    return written(lambda xp, a, b: a.__setitem__(key, b))


def positive(xp, a):
    return a @ xp.swapaxes(a, -1, -2).conj() + np.eye(a.shape[-1])


QUICK = {
    "broadcasting": (lambda xp, a, b, c: a * b / (2 + c * c) - b, (2, 1, 3), (4, 1), ()),
    "sum": (lambda xp, a: (a.sum(), a.sum(1) ** 2, a.mean((0, 2), keepdims=True)), (2, 3, 2)),
    "extremes": (lambda xp, a: (a.max(), a.min(0), xp.ptp(a, 1)), (3, 4)),
    "slices": (lambda xp, a: (a[1:, ::-2] * a[:-1, :2], a.T[1], a[2, 3], a.reshape(2, 6)), (3, 4)),
    "indices": (lambda xp, a: (a[ROWS], a[:, ROWS], a[ROWS, ROWS[0]], a[MASK]), (3, 4)),
    "assignment": (assigned((slice(1, None), slice(None, None, 2))), (3, 4), (2,)),
    "matmul": (lambda xp, a, b: (a @ b, b.T @ b, a[0, 0] @ b, a @ b[:, 0]), (2, 3, 4), (4, 2)),
}
OTHERS = {
    "where": (lambda xp, a, b: xp.where(a > b, a * a, b), (2, 3), (3,)),
    "clip": (lambda xp, a, b: (xp.clip(a, -0.5, 0.5), xp.clip(a, b, b + 1)), (2, 3), (3,)),
    "select": (lambda xp, a: xp.select([a > 0.5, a < 0], [a * a, -a], 2), (6,)),
    "rounding": (lambda xp, a: (xp.round(a, 1) * a, xp.nan_to_num(a), *xp.divmod(a, 0.3)), (4,)),
    "options": (lambda xp, a, b: xp.multiply(a, b, out=a * 3, where=MASK), (2, 3), (3,)),
    "prod": (lambda xp, a: (a.prod(), (a * MASK).prod(1), a.prod((0, 2))), (2, 2, 3)),
    "variance": (lambda xp, a: (a.var(0), a.std(ddof=1), xp.cov(a), xp.corrcoef(a)), (3, 4)),
    "nan": (
        lambda xp, a: [
            getattr(xp, f"nan{name}")(a + np.where(MASK, 0, np.nan), 1)
            for name in ("sum", "mean", "max", "min", "std", "median")
        ],
        (2, 3),
    ),
    "masked reductions": (
        lambda xp, a: (a.sum(1, where=MASK), a.max(1, where=MASK, initial=0), a.mean(where=MASK)),
        (2, 3),
    ),
    "ufunc methods": (
        lambda xp, a: (
            *[
                getattr(xp, name).reduce(a, 1)
                for name in ("logaddexp", "hypot", "fmax", "subtract")
            ],
            xp.maximum.accumulate(a, 1),
            xp.multiply.outer(a[0], a[1]),
        ),
        (2, 4),
    ),
    "average": (lambda xp, a, b: xp.average(a, 1, b * b), (2, 3), (3,)),
    "quantiles": (lambda xp, a: (xp.median(a, 1), xp.quantile(a, [0.2, 0.9])), (2, 4)),
    "norms": (
        lambda xp, a: (
            [xp.linalg.norm(a, p, 1) for p in (None, 1, 3, np.inf, -1.5)]
            + [xp.linalg.norm(a, p) for p in (1, "fro")]
        ),
        (2, 3),
    ),
    "scans": (lambda xp, a: (a.cumsum(1), a.cumprod(1), (a * MASK[:, None]).cumprod(0)), (3, 5)),
    "initial": (lambda xp, a: xp.cumulative_prod(a, include_initial=True), (3,)),
    "sort": (lambda xp, a: (xp.sort(a), xp.sort(a, 0), xp.sort(a, None)[::2]), (3, 4)),
    "take": (
        lambda xp, a: (xp.take(a, ROWS, 1), xp.take(a, ROWS), xp.take_along_axis(a, ROWS[:1], 1)),
        (3, 4),
    ),
    "mask": (lambda xp, a: xp.log(a[a > 0]) + xp.sqrt(a[a > 0]).sum(), (3, 4)),
    "masked assignment": (
        written(lambda xp, a: a.__setitem__(a > 0, xp.log(a[a > 0]))),
        (3, 4),
    ),
    "repeated assignment": (assigned(ROWS), (3, 2), (2, 2, 2)),
    "add.at": (written(lambda xp, a, b: xp.add.at(a, ROWS, b)), (3, 2), (2,)),
    "maximum.at": (written(lambda xp, a, b: xp.maximum.at(a, ROWS, b)), (3,), (2, 2)),
    "put": (
        written(lambda xp, a, b: (xp.put(a, [0, 4], b), xp.fill_diagonal(a[1:], b))),
        (3, 2),
        (2,),
    ),
    "bins": (
        lambda xp, a: (xp.bincount([0, 2, 2], a), xp.histogram([1, 2, 9], 2, (0, 3), weights=a)[0]),
        (3,),
    ),
    "joining": (
        lambda xp, a, b: (
            xp.concat([a, b, a]),
            xp.stack([a[0], b[0]], 1),
            xp.roll(a, (1, 2), (0, 1)),
        ),
        (2, 3),
        (1, 3),
    ),
    "pad": (
        lambda xp, a: [xp.pad(a, (1, 4), mode) for mode in ("constant", "edge", "reflect", "wrap")],
        (2, 3),
    ),
    "repeat": (lambda xp, a: (xp.tile(a, (2, 2)), a.repeat(2, 1), a.repeat([3, 0], 0)), (2, 3)),
    "views": (
        lambda xp, a: (
            xp.broadcast_to(a[:, None], (3, 2, 3)),
            xp.lib.stride_tricks.sliding_window_view(a, (2, 2)),
            a.T.reshape(-1),
            xp.flip(a),
            a.diagonal(1),
        ),
        (3, 3),
    ),
    "patterns": (
        lambda xp, a: (xp.tril(a), xp.diag(a[0], 1), a.trace(), xp.kron(a, a[:1]), xp.vander(a[0])),
        (3, 3),
    ),
    "signals": (
        lambda xp, a, b: (
            xp.diff(a, 2),
            xp.gradient(a, xp.cumsum(b * b + 1), edge_order=2),
            xp.convolve(a, b[:3]),
            xp.trapezoid(a, b),
            xp.polyval(a, b),
            xp.interp(a * 3, xp.sort(b), b * b),
        ),
        (5,),
        (5,),
    ),
    "batches": (lambda xp, a, b: (a @ b, a[0, 0] @ b), (2, 1, 2, 3), (3, 3, 2)),
    "einsum": (
        lambda xp, a, b: (
            xp.einsum("bij,jk->kbi", a, b),
            xp.einsum("bii->b", a),
            xp.tensordot(a, b),
            xp.cross(a[0], b),
            xp.vecdot(a, b),
        ),
        (2, 3, 3),
        (3, 3),
    ),
    "real transforms": (
        lambda xp, a: (xp.fft.rfft(a), xp.fft.rfft(a, 7, 0), xp.fft.ihfft(a, 3), xp.fft.fft2(a)),
        (3, 4),
    ),
    "solve": (
        lambda xp, a, b: (xp.linalg.solve(a, b), xp.linalg.solve(a[0], b[:, 0]), xp.linalg.inv(a)),
        (2, 3, 3),
        (3, 2),
    ),
    "triangular": (
        lambda xp, a, b: (
            xp.linalg.solve(xp.tril(a, -1).T + np.eye(3), b)
            if xp is np
            else xp.linalg.solve_triangular(a, b, 1, True, True)
        ),
        (3, 3),
        (3, 2),
    ),
    "determinants": (lambda xp, a: (xp.linalg.det(a), *xp.linalg.slogdet(a)), (2, 3, 3)),
    "cholesky": (
        lambda xp, a: [xp.linalg.cholesky(positive(xp, a), upper=flag) for flag in (False, True)],
        (2, 3, 3),
    ),
    "empty": (lambda xp, a, b: (a.sum(0) + b, a @ b, xp.concat([a[:, 0], b])), (0, 2), (2,)),
}
COMPLEX = {
    "parts": (lambda xp, z: (z.real * z.imag, xp.angle(z), z.copy().view("f8")[1:] ** 2), (3,)),
    "written parts": (written(lambda xp, a, b: a.imag.__setitem__(..., b.real * a.real)), (3,), ()),
    "transforms": (
        lambda xp, z: (
            xp.fft.fft(z, 3, norm="ortho"),
            xp.fft.ifftn(z),
            xp.fft.irfft(z),
            xp.fft.hfft(z, 5),
            xp.fft.irfft2(z, (2, 10)),
        ),
        (3, 4),
    ),
    **{name: QUICK[name] for name in ("matmul", "slices", "indices")},
    **{name: OTHERS[name] for name in ("solve", "determinants", "cholesky", "prod", "scans")},
    "norm": (lambda xp, z: (xp.linalg.norm(z), z.var()), (4,)),
}


@pytest.mark.parametrize("name", [*QUICK, *map(slow, OTHERS)])
def test_operations(vulkan, name):
    assert_gradient(vulkan, *(QUICK | OTHERS)[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK | OTHERS)
def test_gradients_of_gradients(vulkan, name):
    assert_gradient(vulkan, *(QUICK | OTHERS)[name], seed=1, twice=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_operations(vulkan, name):
    assert_gradient(vulkan, *COMPLEX[name], dtype="c16", twice=name in ("parts", "matmul"))


@pytest.mark.slow
def test_sizes_that_take_other_kernels(vulkan):
    matrix = noise((70, 70), "f8") + 9 * np.eye(70)
    assert_slopes(vulkan, lambda a: (emc.linalg.slogdet(a)[1], emc.linalg.inv(a)), matrix)
    assert_slopes(vulkan, lambda a: (emc.topk(a, 3).values, a.cumsum(), a[::2] * a[1::2]), (5000,))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (abs, [0, -2], [0, -1]),
        (emc.nn.relu, [0, 2], [0, 1]),
        (lambda x: emc.nn.leaky_relu(x, 0.5), [0, 2], [0.5, 1]),
        (lambda x: emc.maximum(x, 1), [1, 2], [0.5, 1]),
        (lambda x: emc.clip(x, 0, 1), [0, 1, 2], [1, 1, 0]),
        (emc.max, [3, 1, 3], [0.5, 0, 0.5]),
        (emc.sqrt, [0, 4], [np.inf, 0.25]),
        (lambda x: x**0 + x**2 + 0.0 ** (x + 1), [0, 1], [0, 2]),
        (emc.linalg.norm, [0, 0], [0, 0]),
        (emc.std, [2, 2], [0, 0]),
        (emc.prod, [0, 3, 2], [6, 0, 0]),
        (lambda x: emc.nn.max_pool2d(x.reshape(1, 2, 2), 2), [1, 5, 5, 5], [0, 1, 0, 0]),
        (emc.nn.gelu, [-1e30, 1e30], [0, 1]),
    ],
)
def test_kinks_and_ties_are_pytorchs(vulkan, function, x, expected):
    found = emc.grad(lambda x: function(x).sum())(emc.asarray(x, "f4", vulkan))
    assert found.tolist() == expected
