"""Linear algebra, with the array API standard's names. Matrices are the last two axes."""

from .._names import publish as _publish
from ..ops.linalg.pivots import LinAlgError
from .decompositions import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from .least_squares import cond, lstsq, matrix_rank, pinv
from .norms import matrix_norm, norm, vector_norm
from .products import (
    cross,
    diagonal,
    matmul,
    matrix_power,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from .solving import cholesky, det, inv, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
_publish(globals(), "emcompute.linalg")
