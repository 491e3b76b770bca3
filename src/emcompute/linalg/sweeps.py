"""Eigenvalues and singular values of large matrices, by Jacobi's method on blocks.

In each round the blocks of rows pair off. One sweep of the kernel for small matrices gives each
pair's rotation, matmul applies them all, and the blocks move on to new partners. It takes about 30
times LAPACK's arithmetic, nearly all in matmul, so it pays only on a strong GPU and in 32 bits.
"""

import math

import numpy as np

from ..arrays.array import Array
from ..arrays.functions.composite import where
from ..arrays.functions.creation import asarray
from ..arrays.functions.elementwise import sign
from ..arrays.functions.indexing import take, take_along_axis
from ..arrays.functions.manipulation import pad
from ..arrays.functions.sorting import argsort
from ..arrays.functions.special_arrays import eye, tril
from ..core.geometry import round_up
from ..core.layout import is_wide
from ..runtime.capture import recorder, tapes
from ..runtime.recording import record
from .panels import adjoint
from .small import SWEEP, target_of

#: From this many elements in a batch on, `eigvalsh` takes longer on the host. Vectors double the
#: host's time, and singular values take four times as long.
_LEAST_WORK = 1 << 21
#: Graded matrices take about 20 sweeps.
_MOST_SWEEPS = 40
#: The share of a matrix's norm that may stay off the diagonal is this times the root of its order.
_TOLERANCE = 1e-7
#: The rows of a pair of blocks. The first that fits a workgroup is used.
_PAIRS = 64, 32, 16, 8


def pays(x: Array, is_hermitian: bool, has_vectors: bool) -> bool:
    """Whether the device is the faster for squares with the shorter side of these matrices."""
    elements = math.prod(x.shape[:-2]) * min(x.shape[-2:]) ** 2
    work = elements * (2 if has_vectors else 1) * (1 if is_hermitian else 4)
    is_strong = target_of(x).device_type == "discrete" and not is_wide(x.dtype)
    return is_strong and work >= _LEAST_WORK and recorder() is None and not tapes


def _next_places(order: int, block: int) -> np.ndarray:
    """As in a tournament, one block stays and the others go round a ring."""
    count = order // block
    ring, blocks = np.r_[2:count:2, count - 1 : 0 : -2], np.arange(count)
    blocks[ring] = np.roll(ring, 1)
    return (blocks[:, None] * block + np.arange(block)).ravel()


def _orthonormal(rows: Array) -> Array:
    """A step of Newton and Schulz, which takes out the drift of many rotations."""
    error = rows @ adjoint(rows) - eye(rows.shape[-1], dtype=rows.dtype, device=rows.device)
    return rows - 0.5 * (error @ rows)


def _round(a: Array, bases: list[Array], places: Array, pair: int) -> None:
    """`bases` are Vᴴ, and Uᴴ unless `a` is Hermitian."""
    count, order, _ = a.shape

    def rotated(rotations: Array, x: Array) -> Array:
        rows = rotations @ x.reshape(count, -1, pair, order)
        return take(rows.reshape(a.shape), places, 1)

    squares = a.reshape(count, order // pair, pair, -1, pair).diagonal(0, 1, 3)
    _, *rotations = SWEEP[len(bases) == 1](squares.transpose(0, 3, 1, 2))
    a[...] = rotated(adjoint(rotations[-1]), rotated(rotations[0].mT, a.mT).mT)
    for basis, rotation in zip(bases, rotations, strict=True):
        basis[...] = rotated(adjoint(rotation), basis)


def _norm(x: Array) -> Array:
    return (abs(x) ** 2).sum((-2, -1)) ** 0.5


def diagonalized(x: Array, is_hermitian: bool) -> list[Array] | None:
    """The results of `Jacobi` for square matrices, or None if they do not converge."""
    *batch, _, side = x.shape
    pair = next((n for n in _PAIRS if SWEEP[is_hermitian].takes(x, n, n)), 2)
    order, x = round_up(side, pair), x.reshape(-1, side, side)
    one = eye(order, dtype=x.dtype, device=x.device)
    if is_hermitian:
        x = tril(x, -1) + adjoint(tril(x, -1)) + where(one[:side, :side] == 0, 0, x.real)
    largest = abs(x).max((-2, -1), keepdims=True)
    x = pad(x / where(largest == 0, 1, largest), [(0, 0), *[(0, order - side)] * 2])
    bound = _TOLERANCE * max(order, 100) ** 0.5 * _norm(x)
    places = asarray(_next_places(order, pair // 2), "i4", x.device)
    if not math.isfinite(bound.sum()):
        return None
    a, bases = x.copy(), [one[None].repeat(len(x), 0) for _ in range(2 - is_hermitian)]
    with record() as steps:
        _round(a, bases, places, pair)
    for _ in range(_MOST_SWEEPS):
        steps.replay(2 * order // pair - 1)
        has_converged = bool((_norm(where(one == 0, a, 0)) <= bound).all())
        for basis in bases:  # So only the last sweep's rounding counts.
            basis[...] = _orthonormal(basis)
        anew = bases[-1] @ x @ adjoint(bases[0])
        a[...] = (anew + adjoint(anew)) / 2 if is_hermitian else anew
        if has_converged:
            vectors = [adjoint(each[:, :side, :side]) for each in bases]
            found = _sorted(a.diagonal(0, 1, 2)[:, :side], vectors)
            found[0] *= largest[:, 0]
            return [each.reshape(*batch, *each.shape[1:]) for each in found]
    return None


def _sorted(diagonal: Array, vectors: list[Array]) -> list[Array]:
    """Eigenvalues rise. Singular values fall, and leave their signs to U."""
    values = keys = diagonal.real
    if vectors[1:]:
        values, signs = abs(diagonal), where(diagonal == 0, 1, sign(diagonal))
        keys, vectors = -values, [vectors[0], vectors[1] * signs[:, None]]
    ranks = argsort(keys)
    chosen = [take_along_axis(each, ranks[:, None], 2) for each in vectors]
    return [take_along_axis(values, ranks, 1), *chosen]
