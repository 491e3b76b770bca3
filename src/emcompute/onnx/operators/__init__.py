"""The operators, by their names. Each module adds its own to the table."""

from . import (  # noqa: F401
    control,
    convolution,
    detection,
    elementwise,
    indexing,
    layers,
    making,
    quantized,
    recurrent,
    reductions,
    resizing,
    shapes,
    signals,
    transformers,
)
from .table import OPERATORS

__all__ = ["OPERATORS"]
