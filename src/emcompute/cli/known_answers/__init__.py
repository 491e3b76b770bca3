"""The checks of `emcompute selftest`. NumPy, or the WGSL specification, gives their answers."""

from . import algebra, kernels, operations, primitives
from .checking import CHECKS, NotApplicable

__all__ = ["CHECKS", "NotApplicable", "algebra", "kernels", "operations", "primitives"]
