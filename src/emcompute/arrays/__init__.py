"""The public Array, and the functions on it."""

from .dispatch import call
from .linalg import matmul
from .operators import Operators

Operators._call = staticmethod(call)
Operators._matmul = staticmethod(matmul)
