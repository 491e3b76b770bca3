"""The modules whose `__all__` the top level offers, and C can name."""

from . import (
    creation,
    cumulative,
    dtypes,
    elementwise,
    grids,
    histograms,
    indexing,
    linalg,
    manipulation,
    numerics,
    patterns,
    quantiles,
    reductions,
    sets,
    shapes,
    sorting,
    statistics,
    values,
)

#: In the order of the manual.
MODULES = (
    creation,
    patterns,
    grids,
    shapes,
    manipulation,
    indexing,
    elementwise,
    values,
    reductions,
    statistics,
    quantiles,
    cumulative,
    sorting,
    sets,
    histograms,
    linalg,
    numerics,
    dtypes,
)
