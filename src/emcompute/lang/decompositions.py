"""`eigh`, `svd` and `qr` of real 2 x 2 and 3 x 3 matrices, in the language of kernels.

They are Jacobi's and Givens's rotations. No rotation is skipped for being small, since its
derivative need not be.
"""

import math
from typing import Any

from . import functions as lang

_SWEEPS = 6
#: In a matrix whose largest element is 1, a sum of squares below this counts as 0.
_NEGLIGIBLE = 1e-36


def _pairs(m: Any) -> Any:
    return ((0, 1),) if len(m) == 2 else ((0, 1), (0, 2), (1, 2))


def _normalized(m: Any) -> Any:
    """The matrix over its largest element's size, that size, and the identity in their dtype."""
    size = abs(m[0, 0] * 1.0)
    for row in m:
        size = max(size, max(abs(row)))
    size = size if size > 0 else size + 1
    m = m / size
    identity = m * 0
    for n in (0, 1, len(m) - 1):
        identity[n, n] = 1
    return m, size, identity


def _turned(m: Any, p: int, q: int, cosine: Any, sine: Any) -> Any:
    m = m.copy()
    m[p], m[q] = cosine * m[p] + sine * m[q], cosine * m[q] - sine * m[p]
    return m


def _direction(x: Any, y: Any) -> Any:
    """The cosine and the sine of a vector's angle."""
    if x * x + y * y < _NEGLIGIBLE:
        x, y = x * 0 + 1, y * 0
    return lang.vec(x, y) / lang.norm(lang.vec(x, y))


def _diagonalized(m: Any, p: int, q: int) -> Any:
    """A matrix whose block is symmetric, after the rotation that clears it; and that rotation."""
    half, corner = (m[p, p] - m[q, q]) / 2, m[q, p]
    root = lang.norm(lang.vec(half, corner))
    cosine, sine = _direction(abs(half) + root, corner * math.copysign(1.0, half))
    return _turned(_turned(m, p, q, cosine, sine).T, p, q, cosine, sine).T, cosine, sine


def _diagonal(m: Any) -> Any:
    values = m[0].copy()
    for n in (1, len(m) - 1):
        values[n] = m[n, n]
    return values


def _sorted(values: Any, first: Any, second: Any) -> Any:
    """The values rising, with the rows of two matrices in their order."""
    values, first, second = values.copy(), first.copy(), second.copy()
    for p, q in _pairs(first):
        if values[q] < values[p]:
            values[p], values[q] = values[q], values[p]
            first[p], first[q] = first[q], first[p]
            second[p], second[q] = second[q], second[p]
    return values, first, second


def eigh(given: Any) -> Any:
    m = given * 1.0
    for p, q in _pairs(m):
        m[p, q] = m[q, p]
    m, size, vectors = _normalized(m)
    for _ in range(_SWEEPS if len(m) == 3 else 1):
        for p, q in _pairs(m):
            m, cosine, sine = _diagonalized(m, p, q)
            vectors = _turned(vectors, p, q, cosine, sine)
    values, vectors, _unused = _sorted(_diagonal(m), vectors, vectors)
    return values * size, vectors.T


def svd(m: Any) -> Any:
    m, size, left = _normalized(m)
    right = left
    for _ in range(_SWEEPS if len(m) == 3 else 1):
        for p, q in _pairs(m):
            cosine, sine = _direction(m[p, p] + m[q, q], m[q, p] - m[p, q])
            m, left = _turned(m, p, q, cosine, sine), _turned(left, p, q, cosine, sine)
            m, cosine, sine = _diagonalized(m, p, q)
            left, right = _turned(left, p, q, cosine, sine), _turned(right, p, q, cosine, sine)
    values, left = _diagonal(m), left.copy()
    for n in (0, 1, 2)[: len(m)]:
        left[n] = -left[n] if values[n] < 0 else left[n]
    values, left, right = _sorted(-abs(values), left, right)
    return left.T, -values * size, right


def qr(m: Any) -> Any:
    m, size, rows = _normalized(m)
    for p, q in _pairs(m):
        cosine, sine = _direction(m[p, p], m[q, p])
        m, rows = _turned(m, p, q, cosine, sine), _turned(rows, p, q, cosine, sine)
        m = m.copy()
        m[q, p] = 0
    return rows.T, m * size


def counterpart(function: Any) -> Any:
    """The function here that stands for one of `numpy.linalg` or `emcompute.linalg`, if any."""
    is_linalg = getattr(function, "__module__", None) in ("numpy.linalg", "emcompute.linalg")
    return {"eigh": eigh, "svd": svd, "qr": qr}.get(function.__name__) if is_linalg else None
