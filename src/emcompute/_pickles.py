"""The address of the functions that stored pickles call. Each stands beside its class."""
# ruff: noqa: F401

from .arrays.array import array_v1, scalar_v1
from .arrays.fusion import fused_v1
from .arrays.texture import texture_v1
from .kernels.kernel import kernel_v1, kernel_v2, module_v1
from .lang.decorator import python_kernel_v1
from .random.generator import generator_v1
from .sparse.matrices import csr_array_v1
