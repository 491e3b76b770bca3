"""Where NumPy keeps `sliding_window_view`."""

from ...arrays.functions import shapes as _shapes
from .._doubles import with_doubles

sliding_window_view = with_doubles(_shapes.sliding_window_view, __name__)

__all__ = ["sliding_window_view"]
