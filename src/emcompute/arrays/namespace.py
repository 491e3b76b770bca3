"""The modules whose `__all__` the top level offers, and C can name."""

from . import (
    creation,
    cumulative,
    dtypes,
    elementwise,
    histograms,
    indexing,
    linalg,
    manipulation,
    numerics,
    patterns,
    reductions,
    sets,
    shapes,
    sorting,
    statistics,
    values,
)

MODULES = (
    creation,
    cumulative,
    dtypes,
    elementwise,
    histograms,
    indexing,
    linalg,
    manipulation,
    numerics,
    patterns,
    reductions,
    sets,
    shapes,
    sorting,
    statistics,
    values,
)
