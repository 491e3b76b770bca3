"""Iterative solvers, with SciPy's arguments and results."""

from .._names import publish as _publish
from .operators import LinearOperator
from .solvers import bicgstab, cg, gmres

__all__ = ["LinearOperator", "bicgstab", "cg", "gmres"]
_publish(globals(), __name__)
