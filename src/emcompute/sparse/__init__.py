"""Sparse matrices on the device, and iterative solvers, with SciPy's arguments and results."""

from .._names import publish as _publish
from . import linalg
from .matrices import csr_array

__all__ = ["csr_array", "linalg"]
_publish(globals(), __name__)


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"module {__name__!r} has no attribute {name!r}; it has csr_array, which takes any matrix "
        "that scipy.sparse makes"
    )
