"""The checks of `emcompute selftest`. NumPy, or the WGSL specification, gives their answers."""

from . import kernels, operations, primitives
from .checking import CHECKS, NotApplicable

__all__ = ["CHECKS", "NotApplicable", "kernels", "operations", "primitives"]
