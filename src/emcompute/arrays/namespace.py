"""The modules whose `__all__` the top level offers, and C can name."""

from . import (
    creation,
    cumulative,
    dtypes,
    elementwise,
    grids,
    histograms,
    indexing,
    manipulation,
    numerics,
    patterns,
    products,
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
    products,
    numerics,
    dtypes,
)
