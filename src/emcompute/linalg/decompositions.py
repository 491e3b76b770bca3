"""QR, eigenvalues and singular values. Each chooses between the device and the host's LAPACK."""

from typing import Any, NamedTuple

from ..arrays.array import Array
from ..arrays.functions.creation import asarray
from ..arrays.functions.manipulation import concat, pad
from ..core.promotion import accumulator
from ..errors import ArgumentError
from ..ops.linalg.factoring import float_dtype
from .lapack import on_host
from .panels import Triangulation, adjoint
from .small import EIGH, QR, SVD, target_of
from .solving import checked
from .sweeps import diagonalized, pays

#: A matrix with a side this many times the other is first reduced to a square.
_TALL = 2


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def as_floats(name: str, x: Array, *others: Array) -> Array | None:
    """Matrices in the dtype that kernels work in, or None if they are left to the host."""
    dtype = accumulator(float_dtype(name, *[each.dtype for each in (x, *others)]))
    if x.ndim < 2 or not x.size or target_of(x).dialect.emulates_floats(dtype):
        return None
    return x.astype(dtype, copy=False)


def rounded(x: Array, *results: Array) -> list[Array]:
    """Only float16 is not its own working dtype."""
    dtype = float_dtype("linalg", x.dtype)
    return [each.astype(dtype) if dtype != accumulator(dtype) else each for each in results]


def _qr(x: Array, mode: str) -> list[Array]:
    """R, with the rows of a reduced one, and Q."""
    rows, columns = x.shape[-2:]
    if QR[mode].takes(x, rows, columns):
        return QR[mode](x)
    found = Triangulation(x, columns)
    return (
        [found.top]
        if mode == "r"
        else [found.top, found.q(min(rows, columns) if mode == "reduced" else rows)]
    )


def qr(x: Any, /, mode: str = "reduced") -> Any:
    """An orthonormal `Q` and an upper triangular `R` with `Q @ R` equal to `x`.

    Args:
        mode: "reduced", "complete" for a square `Q`, or "r" for `R` alone.

    Example:
        abs(emc.linalg.qr([[3], [4]]).R)  # [[5.0]]
    """
    if not isinstance(mode, str) or mode not in QR:
        raise ArgumentError(f"qr: mode is {mode!r}; use reduced, complete or r")
    if (floats := as_floats("qr", x := asarray(x))) is None:
        found = on_host("qr", x, mode=mode)
        return found if mode == "r" else QRResult(*found)
    r, *q = rounded(x, *_qr(floats, mode))
    if mode == "complete" and (more := x.shape[-2] - r.shape[-2]):
        r = pad(r, [*[(0, 0)] * (x.ndim - 2), (0, more), (0, 0)])
    return r if mode == "r" else QRResult(q[0], r)


def is_small(x: Array, has_vectors: bool) -> bool:
    return SVD[has_vectors].takes(x, max(x.shape[-2:]), min(x.shape[-2:]))


def is_tall(x: Array, has_vectors: bool) -> bool:
    """Whether QR on the device takes the most of its work, one way round or the other."""
    short, long = sorted(x.shape[-2:])
    return long >= _TALL * short or SVD[has_vectors].takes(x, short, short)


def _singular_on_host(x: Array, has_vectors: bool, is_full: bool) -> list[Array]:
    if not has_vectors:
        return [on_host("svdvals", x)]
    u, values, vh = on_host("svd", x, full_matrices=is_full)
    return [values, u, vh]


def singular(x: Array, has_vectors: bool, is_full: bool = False) -> list[Array]:
    """The singular values of matrices of floats, and maybe U and Vh."""
    if as_floats("svd", x) is None or not (is_tall(x, has_vectors) or pays(x, False, has_vectors)):
        return _singular_on_host(x, has_vectors, is_full)
    rows, columns = x.shape[-2:]
    if rows < columns:
        values, *vectors = singular(x.mT, has_vectors, is_full)
        return [values, *[each.mT for each in reversed(vectors)]]
    if is_small(x, has_vectors):
        values, *vectors = SVD[has_vectors](x)
        if has_vectors:
            vectors = [vectors[1] if is_full else vectors[1][..., :columns], adjoint(vectors[0])]
        return [checked(values).real, *vectors]
    if rows == columns:
        if (found := diagonalized(x, False)) is None:
            return _singular_on_host(x, has_vectors, is_full)
        return [found[0], found[2], adjoint(found[1])][: 1 + 2 * has_vectors]
    r, *q = _qr(x, "r" if not has_vectors else "complete" if is_full else "reduced")
    found = singular(r, has_vectors)
    if has_vectors:
        found[1] = q[0][..., :columns] @ found[1]
        found[1] = concat([found[1], q[0][..., columns:]], -1) if is_full else found[1]
    return found


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition: `U`, `S` from the largest down, and `Vh`.

    QR makes a tall or wide matrix square. A square that does not fit a workgroup cannot be
    recorded. It goes to LAPACK on the host, unless it is large, in 32 bits and on a discrete GPU.

    Args:
        full_matrices: Whether `U` and `Vh` are square.
        compute_uv: If False, it gives `S` alone.

    Example:
        emc.linalg.svd([[0, 2], [3, 0]]).S  # [3.0, 2.0]
    """
    if not compute_uv:
        return svdvals(x)
    floats = as_floats("svd", x := asarray(x))
    values, u, vh = rounded(
        x, *singular(x if floats is None else floats, True, bool(full_matrices))
    )
    return SVDResult(u, values, vh)


def svdvals(x: Any, /) -> Array:
    """The singular values, from the largest down. It uses LAPACK on the host where `svd` does.

    Example:
        emc.linalg.svdvals([[0, 2], [3, 0]])  # [3.0, 2.0]
    """
    floats = as_floats("svdvals", x := asarray(x))
    return rounded(x, *singular(x if floats is None else floats, False))[0]


def _hermitian(name: str, x: Array, triangle: Any) -> Any:
    if not isinstance(triangle, str) or (triangle := triangle.upper()) not in ("L", "U"):
        raise ArgumentError(f"{name}: UPLO is {triangle!r}; use L or U")
    floats, kernel = as_floats(name, x), EIGH[name == "eigh"]
    if floats is not None and x.shape[-1] == x.shape[-2]:
        lower = floats if triangle == "L" else adjoint(floats)
        if kernel.takes(floats, *x.shape[-2:]):
            values, *vectors = kernel(lower)
            return rounded(x, checked(values).real, *vectors)
        if pays(floats, True, name == "eigh") and (found := diagonalized(lower, True)):
            return rounded(x, *found)
    given = on_host(name, x, triangle=triangle)
    return given if name == "eigh" else [given]


def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """The rising `eigenvalues` of Hermitian matrices, and their `eigenvectors` as columns.

    A matrix that does not fit a workgroup cannot be recorded. It goes to LAPACK on the host, unless
    it is large, in 32 bits and on a discrete GPU.

    Args:
        UPLO: The triangle to read: "L" or "U".

    Example:
        emc.linalg.eigh([[2, 1], [1, 2]]).eigenvalues  # [1.0, 3.0]
    """
    return EigResult(*_hermitian("eigh", asarray(x), UPLO))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`, which says when they come from LAPACK on the host.

    Example:
        emc.linalg.eigvalsh([[2, 1], [1, 2]])  # [1.0, 3.0]
    """
    return _hermitian("eigvalsh", asarray(x), UPLO)[0]  # type: ignore[no-any-return]


def eig(x: Any, /) -> EigResult:
    """The `eigenvalues` and right `eigenvectors` of square matrices, which are always complex.

    It runs on the host, through NumPy's LAPACK, so it waits and cannot be recorded.

    Example:
        emc.linalg.eig([[0, 1], [-1, 0]]).eigenvalues  # [1j, -1j]
    """
    return EigResult(*on_host("eig", x))


def eigvals(x: Any, /) -> Array:
    """The eigenvalues of `eig`, from LAPACK on the host.

    Example:
        emc.linalg.eigvals([[0, 1], [-1, 0]])  # [1j, -1j]
    """
    return on_host("eigvals", x)  # type: ignore[no-any-return]
