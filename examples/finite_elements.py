"""Solves Poisson's equation on a mesh of triangles: python finite_elements.py [CELLS]

The source is chosen so that the solution is sin(pi x) sin(pi y). The same code assembles and solves
on the GPU and in SciPy.
"""

import sys

import numpy
import scipy.sparse
import scipy.sparse.linalg

import emcompute.numpy
from emcompute import sparse


def solve(cells, np, sparse):
    nodes = np.arange(count := (cells + 1) ** 2)
    across, down = nodes % (cells + 1), nodes // (cells + 1)
    is_inner = (across % cells > 0) & (down % cells > 0)
    first = nodes[(across < cells) & (down < cells)][:, None]
    corners = np.concat([first + [0, 1, cells + 2], first + [0, cells + 2, cells + 1]])  # noqa: RUF005
    x, y = across / cells, down / cells
    exact = np.sin(np.pi * x) * np.sin(np.pi * y)

    # The gradient of a corner's function is the opposite side, turned and over twice the area.
    dx, dy = (np.roll(each[corners], 1, 1) - np.roll(each[corners], -1, 1) for each in (x, y))
    areas = abs(dx[:, 0] * dy[:, 1] - dx[:, 1] * dy[:, 0])[:, None, None] / 2
    stiffness = (dx[:, :, None] * dx[:, None] + dy[:, :, None] * dy[:, None]) / (4 * areas)
    rows, columns = np.broadcast_arrays(corners[:, :, None], corners[:, None])
    # A node on the boundary is coupled to no other, so it stays 0.
    stiffness *= (is_inner[rows] & is_inner[columns]) | (rows == columns)
    places = rows.ravel(), columns.ravel()
    matrix = sparse.csr_array((stiffness.ravel(), places), (count, count))
    shares = np.bincount(corners.ravel(), np.repeat(areas.ravel() / 3, 3))

    jacobi = sparse.csr_array((1 / matrix.diagonal(), (nodes, nodes)))
    load = 2 * np.pi**2 * exact * shares * is_inner
    found, info = sparse.linalg.cg(matrix, load, rtol=1e-9, M=jacobi)
    if info:
        sys.exit(f"cg ended with info {info}")
    return found, matrix.nnz, float(abs(found - exact).max())


if __name__ == "__main__":
    cells = int(sys.argv[1]) if sys.argv[1:] else 200
    found, entries, error = solve(cells, emcompute.numpy, sparse)
    print(f"{len(found)} unknowns, {entries} entries\nlargest error {error:.6f}")
    numpy.testing.assert_allclose(found, solve(cells, numpy, scipy.sparse)[0], atol=1e-7)
    print("SciPy agrees")
