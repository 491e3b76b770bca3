"""Gets views ready for a generated kernel, and chooses how it reads them."""

from collections.abc import Sequence

from ..runtime import builtin
from ..runtime.copying import clone
from ..runtime.geometry import Region, Shape, cut_axis
from ..runtime.view import View
from .elements import PACK

#: Index arithmetic is in 32 bits, with room for rounding up.
MOST_ELEMENTS = 1 << 30


def is_aligned(view: View) -> bool:
    """Whether its elements lie at multiples of their size, unlike a packed struct's fields."""
    return not any(n % view.dtype.itemsize for n in (view.offset, *view.strides))


def aligned(view: View) -> View:
    return view if is_aligned(view) else clone(view)


def access(shape: Shape, region: Region, axis: int = -1) -> str:
    """How a pack along an axis is read: as one "vector", as the "same" element, or "each" alone."""
    others = [s for i, s in enumerate(region.strides) if i != axis % len(shape) and shape[i] > 1]
    is_whole = not any(n % (PACK * region.itemsize) for n in (region.offset, *others))
    stride = region.strides[axis]
    return "vector" if stride == region.itemsize and is_whole else "each" if stride else "same"


def halves(views: Sequence[View], whole: Sequence[int] = ()) -> tuple[int, int] | None:
    """The axis and place at which to cut views of one shape that are too large for one launch."""
    regions = [view.region for view in views]
    return cut_axis(views[0].shape, regions, builtin.reach(views[0].engine), MOST_ELEMENTS, whole)
