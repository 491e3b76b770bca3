"""Sparse matrices on the device, and iterative solvers, with SciPy's arguments and results."""

from .._names import publish as _publish
from . import linalg
from .matrices import csr_array

__all__ = ["csr_array", "linalg"]
_publish(globals(), __name__)
