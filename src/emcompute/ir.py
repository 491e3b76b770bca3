"""Builds kernels without writing WGSL. It needs no device; `Kernel(builder.wgsl())` runs one."""

from ._names import publish as _publish
from .compiler.ir import *  # noqa: F403
from .compiler.ir import __all__ as __all__

_publish(globals(), __name__)
