"""Runs NumPy's LAPACK on the host. Results go back to the operands' device."""

from typing import Any

import numpy as np

from ..arrays.array import Array
from ..arrays.conversion import HostArray
from ..arrays.functions.creation import asarray, empty, together
from ..core.promotion import LONG, accumulator, promote
from ..errors import ArgumentError, OutOfMemoryError
from ..ops.linalg.factoring import float_dtype
from ..ops.linalg.pivots import LinAlgError
from ..runtime.capture import refuse_in_recording


def on_host(name: str, *given: Any, triangle: str | None = None, **options: Any) -> Any:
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
        options["UPLO"] = triangle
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
        array = asarray(np.asarray(result), own, arrays[0].device)
        return array if array.shape else array[()]  # NumPy gives a scalar.

    return tuple(map(back, found)) if isinstance(found, tuple) else back(found)
