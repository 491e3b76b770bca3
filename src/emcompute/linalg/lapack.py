"""Functions that run NumPy's LAPACK on the host. Results go back to the operands' device."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays.array import Array
from ..arrays.conversion import HostArray
from ..arrays.functions.creation import asarray, empty, together
from ..core.promotion import LONG, accumulator, promote
from ..errors import ArgumentError, OutOfMemoryError
from ..ops.linalg.elimination_kernel import LinAlgError
from ..ops.linalg.factoring import float_dtype
from ..runtime.capture import refuse_in_recording

F = TypeVar("F", bound=Callable[..., Any])

_NOTE = "It runs on the host, through NumPy's LAPACK, so it waits and cannot be recorded or fused."


def _on_host(function: F) -> F:
    """Adds the note to a docstring, after its summary."""
    summary, _, rest = (function.__doc__ or "").partition("\n\n")
    function.__doc__ = f"{summary}\n\n    {_NOTE}\n\n{rest}"
    return function


def _run(name: str, *given: Any, triangle: str | None = None, **options: Any) -> Any:
    """Run `numpy.linalg`'s function of that name on floats. `triangle` is its `UPLO`."""
    refuse_in_recording(f"{name}, which runs on the host,")
    arrays = together(*given)
    dtype = float_dtype(name, *[each.dtype for each in arrays])
    if (options.get("full_matrices") or options.get("mode") == "complete") and arrays[0].ndim > 1:
        *batch, rows, columns = arrays[0].shape
        side = rows if name == "qr" else max(rows, columns)
        # A result too large for the device raises here, before it can fill the host's memory.
        empty((*batch, side, side), dtype, arrays[0].device)
    values = [each.numpy().astype(accumulator(dtype), copy=False) for each in arrays]
    if triangle is not None:
        if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
            raise ArgumentError(f"{name}: UPLO is {triangle!r}; use L or U")
        options["UPLO"] = triangle = triangle.upper()
        if values[0].ndim > 1:
            values[0] = np.tril(values[0]) if triangle == "L" else np.triu(values[0])
    # LAPACK's iterations may never end on NaN or an infinity.
    if name != "qr" and not all(np.isfinite(each).all() for each in values):
        raise LinAlgError(f"{name}: a matrix has NaN or an infinity")
    options = {k: v.numpy() if isinstance(v, Array) else v for k, v in options.items()}
    try:
        with np.errstate(all="ignore"):
            found = getattr(np.linalg, name)(*values, **options)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"{name}: {error}") from None
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: {error}") from None
    except MemoryError:
        raise OutOfMemoryError(f"{name}: the host has no room for the work") from None

    def back(result: HostArray) -> Array:
        own = np.asarray(result).dtype
        if name in ("eig", "eigvals"):  # NumPy's dtype depends on the values.
            own = promote(dtype, complex)
        elif own.kind in "iu":
            own = LONG
        elif own.kind == "f" and dtype == np.float16:
            own = dtype
        return asarray(np.asarray(result), own, arrays[0].device)

    return tuple(map(back, found)) if isinstance(found, tuple) else back(found)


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


@_on_host
def qr(x: Any, /, mode: str = "reduced") -> Any:
    """An orthonormal `Q` and an upper triangular `R` with `Q @ R` equal to `x`.

    Args:
        mode: "reduced", "complete" for a square `Q`, or "r" for `R` alone.

    Example:
        abs(emc.linalg.qr([[3], [4]]).R)  # [[5.0]]
    """
    if not isinstance(mode, str) or mode not in ("reduced", "complete", "r"):
        raise ArgumentError(f"qr: mode is {mode!r}; use reduced, complete or r")
    found = _run("qr", x, mode=mode)
    return found if mode == "r" else QRResult(*found)


@_on_host
def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition: `U`, `S` from the largest down, and `Vh`.

    Args:
        full_matrices: Whether `U` and `Vh` are square.
        compute_uv: If False, it gives `S` alone.

    Example:
        emc.linalg.svd([[0, 2], [3, 0]]).S  # [3.0, 2.0]
    """
    if not compute_uv:
        return svdvals(x)
    return SVDResult(*_run("svd", x, full_matrices=bool(full_matrices)))


@_on_host
def svdvals(x: Any, /) -> Array:
    """The singular values, from the largest down.

    Example:
        emc.linalg.svdvals([[0, 2], [3, 0]])  # [3.0, 2.0]
    """
    return _run("svdvals", x)  # type: ignore[no-any-return]


@_on_host
def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """The rising `eigenvalues` of Hermitian matrices, and their `eigenvectors` as columns.

    Args:
        UPLO: The triangle to read: "L" or "U".

    Example:
        emc.linalg.eigh([[2, 1], [1, 2]]).eigenvalues  # [1.0, 3.0]
    """
    return EigResult(*_run("eigh", x, triangle=UPLO))


@_on_host
def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`.

    Example:
        emc.linalg.eigvalsh([[2, 1], [1, 2]])  # [1.0, 3.0]
    """
    return _run("eigvalsh", x, triangle=UPLO)  # type: ignore[no-any-return]


@_on_host
def eig(x: Any, /) -> EigResult:
    """The `eigenvalues` and right `eigenvectors` of square matrices, which are always complex.

    Example:
        emc.linalg.eig([[0, 1], [-1, 0]]).eigenvalues  # [1j, -1j]
    """
    return EigResult(*_run("eig", x))


@_on_host
def eigvals(x: Any, /) -> Array:
    """The eigenvalues of `eig`.

    Example:
        emc.linalg.eigvals([[0, 1], [-1, 0]])  # [1j, -1j]
    """
    return _run("eigvals", x)  # type: ignore[no-any-return]


@_on_host
def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = ...) -> Array:
    """The pseudo-inverses.

    Args:
        rcond, rtol: Singular values up to this share of the largest count as 0. By default it is
            1e-15. As in NumPy, `rtol=None` is the longer side times the dtype's epsilon.

    Example:
        emc.linalg.pinv([[2, 0], [0, 0]])  # [[0.5, 0.0], [0.0, 0.0]]
    """
    if rcond is not None and rtol is not None and rtol is not ...:
        raise ArgumentError("pinv: give rcond or rtol, not both")
    bound = {"rtol": rtol} if rcond is None and rtol is not ... else {"rcond": rcond}
    return _run("pinv", x, **bound)  # type: ignore[no-any-return]


@_on_host
def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Array:
    """How many singular values are above a bound.

    Args:
        tol, rtol: The bound, or its share of the largest value. By default that share is the
            longer side times the dtype's epsilon.

    Example:
        emc.linalg.matrix_rank([[1, 2], [2, 4]])  # 1
    """
    return _run("matrix_rank", x, tol=tol, rtol=rtol)  # type: ignore[no-any-return]


@_on_host
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares `x` in `a @ x = b`, the residuals, the rank and the singular values.

    Example:
        emc.linalg.lstsq([[1], [1]], [1, 3])[0]  # [2.0]
    """
    return _run("lstsq", a, b, rcond=rcond)  # type: ignore[no-any-return]
