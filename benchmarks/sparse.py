"""Sparse products and conjugate gradients, beside CuPy."""

import functools
import statistics

import numpy as np
import scipy.sparse as sp

import emcompute as emc

from .harness import c_figures, cupy, median_time, on_software, queued_time, report
from .networks import assert_near

if cupy:
    import cupyx.scipy.sparse as theirs
    import cupyx.scipy.sparse.linalg


def line(side, values=(-1.0, 2.0, -1.0)):
    return sp.diags_array(
        values, offsets=range(-(len(values) // 2), len(values) // 2 + 1), shape=(side, side)
    )


def poisson(side, rank=3):
    return functools.reduce(sp.kronsum, [line(side)] * rank).tocsr()


def scattered(lengths, columns=None):
    rng, starts = np.random.default_rng(0), np.concat([[0], np.cumsum(lengths)])
    columns = columns or len(lengths)
    parts = np.ones(starts[-1]), rng.integers(0, columns, starts[-1]), starts
    found = sp.csr_array(parts, (len(lengths), columns))
    found.sum_duplicates()
    return found


def matrices():
    rng, rows = np.random.default_rng(0), 10_000 if on_software() else 1_000_000
    side = round(rows ** (1 / 3))
    yield "5-point stencil", poisson(2 * round(rows**0.5), 2)
    yield "7-point stencil", poisson(side * 8 // 5)
    yield "27-point stencil", functools.reduce(sp.kron, [line(side)] * 3).tocsr()
    yield "band of 101", line(rows // 4, [1.0] * 101).tocsr()
    yield "16 random columns a row", scattered([16] * rows)
    yield "rows of 0 to 60", scattered(rng.integers(0, 61, rows))
    yield "power-law graph", scattered(np.minimum(rng.zipf(1.9, rows), rows // 10))
    yield "long rows", scattered([4000] * (rows // 250), rows)


def products():
    ratios = []
    for name, matrix in matrices():
        matrix, peer = matrix.astype(np.float32), None
        values = np.random.default_rng(1).standard_normal(matrix.shape[1], np.float32)
        a, x = emc.sparse.csr_array(matrix), emc.asarray(values)
        assert_near((a @ x).numpy(), matrix.astype(float) @ values, 1e-5)
        ours = queued_time(lambda: a @ x)
        if cupy:
            b, y = theirs.csr_matrix(sp.csr_matrix(matrix)), cupy.asarray(values)
            ratios.append((peer := queued_time(lambda: b @ y, "cupy")) / ours)
        report(f"{name}, {matrix.nnz:,} entries", ours, {"cuSPARSE": peer})
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


def solutions():
    """In float64, which reaches the tolerance at any size."""
    for side in (12,) if on_software() else (48, 160):
        matrix, peer = poisson(side), None
        a, b = emc.sparse.csr_array(matrix), emc.ones(side**3, float)
        x, info = emc.sparse.linalg.cg(a, b)
        assert (info, np.linalg.norm(matrix @ x.numpy() - 1) < 1.01e-5 * side**1.5) == (0, True)
        if cupy:
            given = theirs.csr_matrix(sp.csr_matrix(matrix)), cupy.ones(side**3)
            peer = median_time(lambda: cupyx.scipy.sparse.linalg.cg(*given)[0][0].item(), 5)
        title = f"cg of {side**3:,} unknowns"
        report(title, median_time(lambda: emc.sparse.linalg.cg(a, b), 5), {"CuPy": peer})
        report(f"{title}, from C++", *c_figures("solving", side), {"CuPy": peer})


def main():
    products()
    solutions()
