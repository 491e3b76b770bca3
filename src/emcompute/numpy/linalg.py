"""`emcompute.linalg`, with float64 for floats that are given no dtype."""

from .. import linalg as _linalg
from ._doubles import mirror

__all__ = list(_linalg.__all__)
mirror(_linalg, __all__, globals())
