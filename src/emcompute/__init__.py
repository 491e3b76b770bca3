"""Run WGSL kernels on any GPU, from Python, C or C++.

Names are imported on first use, so that a C program pays for neither NumPy nor what it never
calls, and `import emcompute` loads no driver.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "7.1.0"

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from .arrays.blocks import *  # noqa: F403
    from .arrays.creation import *  # noqa: F403
    from .arrays.cumulative import *  # noqa: F403
    from .arrays.dtypes import *  # noqa: F403
    from .arrays.elementwise import *  # noqa: F403
    from .arrays.grids import *  # noqa: F403
    from .arrays.histograms import *  # noqa: F403
    from .arrays.indexing import *  # noqa: F403
    from .arrays.manipulation import *  # noqa: F403
    from .arrays.numerics import *  # noqa: F403
    from .arrays.patterns import *  # noqa: F403
    from .arrays.polynomials import *  # noqa: F403
    from .arrays.products import *  # noqa: F403
    from .arrays.quantiles import *  # noqa: F403
    from .arrays.reductions import *  # noqa: F403
    from .arrays.sets import *  # noqa: F403
    from .arrays.shapes import *  # noqa: F403
    from .arrays.sorting import *  # noqa: F403
    from .arrays.statistics import *  # noqa: F403
    from .arrays.values import *  # noqa: F403
else:
    _MODULES = ("compat", "fft", "ir", "linalg", "nn", "numpy", "random")

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name == "library_path":  # Needed to report on a broken installation too.
            return importlib.import_module("._install", __name__).library_path
        if name in (
            "__all__",
            "__array_api_version__",
            "__array_namespace_info__",
        ) or not name.startswith("_"):
            api = importlib.import_module("._api", __name__)
            globals().update({key: getattr(api, key) for key in ("__all__", *api.NAMES)})
        if name not in globals():
            raise importlib.import_module("._names", __name__).missing(name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*importlib.import_module("._api", __name__).NAMES, "__version__", *_MODULES]
