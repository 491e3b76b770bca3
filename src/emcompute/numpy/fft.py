"""`emcompute.fft`, with float64 for floats that are given no dtype."""

from .. import fft as _fft
from ._doubles import mirror

__all__ = list(_fft.__all__)
mirror(_fft, __all__, globals())
