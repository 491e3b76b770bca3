"""Run WGSL kernels on any GPU, from Python, C or C++.

Names are imported on first use, so that a C program pays for neither NumPy nor what it never
calls, and `import emcompute` loads no driver.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "7.1.0"

if TYPE_CHECKING:
    from ml_dtypes import bfloat16 as bfloat16

    from ._api import *  # noqa: F403
    from .arrays.functions.blocks import *  # noqa: F403
    from .arrays.functions.composite import *  # noqa: F403
    from .arrays.functions.creation import *  # noqa: F403
    from .arrays.functions.cumulative import *  # noqa: F403
    from .arrays.functions.dtypes import *  # noqa: F403
    from .arrays.functions.elementwise import *  # noqa: F403
    from .arrays.functions.grids import *  # noqa: F403
    from .arrays.functions.histograms import *  # noqa: F403
    from .arrays.functions.indexing import *  # noqa: F403
    from .arrays.functions.manipulation import *  # noqa: F403
    from .arrays.functions.polynomials import *  # noqa: F403
    from .arrays.functions.products import *  # noqa: F403
    from .arrays.functions.quantiles import *  # noqa: F403
    from .arrays.functions.reductions import *  # noqa: F403
    from .arrays.functions.sets import *  # noqa: F403
    from .arrays.functions.shapes import *  # noqa: F403
    from .arrays.functions.signals import *  # noqa: F403
    from .arrays.functions.sorting import *  # noqa: F403
    from .arrays.functions.special_arrays import *  # noqa: F403
    from .arrays.functions.statistics import *  # noqa: F403
else:
    _MODULES = (
        "compat",
        "fft",
        "ir",
        "lang",
        "linalg",
        "nn",
        "numpy",
        "onnx",
        "optim",
        "random",
        "sparse",
    )

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name == "bfloat16":  # It is slow to import, so it is not among the others.
            return importlib.import_module("ml_dtypes").bfloat16
        if name == "library_path":  # Needed to report on a broken installation too.
            return importlib.import_module("._install", __name__).library_path
        special = "__all__", "__array_api_version__", "__array_namespace_info__"
        if name in special or not name.startswith("_"):
            api = importlib.import_module("._api", __name__)
            globals().update({key: getattr(api, key) for key in ("__all__", *api.NAMES)})
        if name not in globals():
            raise importlib.import_module("._names", __name__).missing(name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [
            *importlib.import_module("._api", __name__).NAMES,
            "bfloat16",
            "__version__",
            *_MODULES,
        ]
