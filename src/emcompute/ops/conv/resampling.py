"""Changes the size of images, by interpolating or by averaging, with PyTorch's coordinates."""

import functools
import itertools
import math
from typing import NamedTuple

from ...compiler.codegen.operations import EQUAL, FLOOR, MAXIMUM, MINIMUM
from ...core.geometry import Shape, c_strides, ceildiv, checked_shape
from ...core.promotion import FLOAT, INT, UINT, accumulator, check_real
from ...errors import ArgumentError, LimitError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, where
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import aligned
from ...plans.planner import Operand, Planner
from ..index import indexing
from ..reduce import reductions
from ..reduce.reductions import Axes
from .filters import cubic, triangle
from .sliding import check_image

#: For each mode, the number of axes that it resizes, or 0 if any number will do.
MODES = {"nearest": 0, "nearest-exact": 0, "linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}


class _ResizedAxis(NamedTuple):
    length: int
    size: int
    #: The distance in the input between neighbouring places of the result.
    step: float


class Interpolate(Routine):
    """Resizes images. In its operand, the axes after the first two are merged into one."""

    mode: str
    aligns_corners: bool
    axes: list[_ResizedAxis]

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        source = aligned(plan, source)
        x, lengths = nodes.leaf(plan.target, source), tuple([axis.length for axis in self.axes])
        taps = [
            _taps(self.mode, self.aligns_corners, axis, len(self.axes) - 1 - n, x)
            for n, axis in enumerate(self.axes)
        ]
        terms = []
        for corner in itertools.product(*taps):
            steps = zip(corner, c_strides(lengths, 1), strict=True)
            first, *others = [place * stride for (place, _), stride in steps]
            value = indexing.gathered(source, 2, len(result.shape), cast(sum(others, first), UINT))
            for _, weight in corner:
                value = value if weight is None else cast(value, weight.dtype) * weight
            terms.append(value)
        evaluate_into(plan, cast(sum(terms[1:], terms[0]), result.dtype), result, "interpolate")

    def axis_by_axis(self, planes: Node) -> Node:
        """The same result from gathers along one axis at a time."""
        lengths = [axis.length for axis in self.axes]
        x = indexing.reshape((*planes.shape[:2], *lengths), True, planes)
        for n, axis in enumerate(self.axes):
            terms = []
            for place, weight in _taps(
                self.mode, self.aligns_corners, axis, len(self.axes) - 1 - n, planes
            ):
                value = indexing.take(2 + n, False, x, views.with_unit_axes(place, (axis.size,)))
                terms.append(value if weight is None else value * weight)
            x = sum(terms[1:], terms[0])
        return cast(x, planes.dtype)


def interpolate(
    mode: str,
    aligns_corners: bool,
    sizes: Shape | None,
    factors: tuple[float, ...] | None,
    recomputes: bool,
    is_smoothed: bool,
    x: Node,
) -> Node:
    lengths = x.shape[2:]
    if not 1 <= len(lengths) <= 3 or MODES[mode] not in (0, len(lengths)) or 0 in lengths:
        raise ArgumentError(
            f"interpolate: x has shape {x.shape}; mode {mode!r} needs (N, C) and "
            f"{MODES[mode] or '1 to 3'} more axes, none of them empty"
        )
    check_real("interpolate", x.dtype)
    if MODES[mode] and x.dtype.kind != "f":
        raise ArgumentError(f"interpolate: x is {x.dtype}; mode {mode!r} needs floats")
    given = factors or sizes or ()
    given *= len(lengths) if len(given) == 1 else 1
    wanted = [int(n * each if factors else each) for n, each in zip(lengths, given, strict=False)]
    if len(given) != len(lengths) or min(wanted) < 1:
        role = "scale_factor" if factors else "size"
        raise ArgumentError(f"interpolate: {role} is {given}, which does not suit shape {x.shape}")
    shape = checked_shape((*x.shape[:2], *wanted))
    if max(math.prod(lengths), *wanted) >> 31:
        raise LimitError(f"interpolate: from {x.shape} to {shape} is beyond 32-bit positions")
    axes = []
    for length, size, each in zip(lengths, wanted, given, strict=True):
        step = 1 / each if factors and not recomputes else length / size
        step = 1.0 if "linear" in mode and size == length and not is_smoothed else step
        step = (length - 1) / max(size - 1, 1) if aligns_corners else step
        axes.append(_ResizedAxis(length, size, step))
    if is_smoothed:
        smoothed = functools.partial(_smoothed, mode == "bicubic")
        wide = cast(x, accumulator(x.dtype))
        return cast(functools.reduce(smoothed, [*enumerate(axes, 2)][::-1], wide), x.dtype)
    planes = indexing.reshape((*x.shape[:2], math.prod(lengths)), True, x)
    resize = Interpolate(mode, aligns_corners, axes)
    if not indexing.rows_fit_a_binding(planes, 2):
        return resize.axis_by_axis(planes)
    return nodes.routine(resize, planes, shape=shape, dtype=x.dtype)


def _smoothed(is_cubic: bool, x: Node, along: tuple[int, _ResizedAxis]) -> Node:
    """Resizes one axis with a filter that widens as the image shrinks, as Pillow's does."""
    number, (length, size, step) = along
    spare, width = [1] * (len(x.shape) - 1 - number), max(step, 1)
    reach = width * (1 + is_cubic)
    results, taps = (
        nodes.counter(x.target, (*shape, *spare), (1, *[0] * (len(shape) - 1 + len(spare))))
        for shape in ((size, 1), (min(2 * math.ceil(reach) + 1, length),))
    )
    middle = (cast(results, x.dtype) + 0.5) * step
    places = apply(MAXIMUM, cast(middle - reach + 0.5, INT), 0) + taps
    distance = (cast(places, x.dtype) + 0.5 - middle) / width
    weights = cubic(distance, -0.5) if is_cubic else triangle(distance)
    weights = views.stored(where(places < length, weights, 0))
    rows = views.with_unit_axes(apply(MINIMUM, places, length - 1), places.shape[:2])
    terms = where(apply(EQUAL, weights, 0), 0, indexing.take(number, False, x, rows) * weights)
    sums = [
        reductions.total(each, Axes.of("interpolate", each, -1 - len(spare), False))
        for each in (terms, weights)
    ]
    return sums[0] / views.stored(sums[1])


def _taps(
    mode: str, aligns_corners: bool, axis: _ResizedAxis, spare: int, x: Node
) -> list[tuple[Node, Node | None]]:
    """The places that each result reads along an axis, and their weights. `spare` axes follow."""
    count = nodes.counter(x.target, (axis.size, *[1] * spare), (1, *[0] * spare))
    if not MODES[mode]:
        place = (cast(count, FLOAT) + 0.5 * (mode == "nearest-exact")) * axis.step
        return [(apply(MINIMUM, cast(place, INT), axis.length - 1), None)]
    shift = 0.0 if aligns_corners else 0.5
    place = (cast(count, accumulator(x.dtype)) + shift) * axis.step - shift
    if mode == "bicubic":
        near = [apply(FLOOR, place) + shift for shift in (-1, 0, 1, 2)]
        inside = [apply(MINIMUM, apply(MAXIMUM, cast(x, INT), 0), axis.length - 1) for x in near]
        return [(at, cubic(place - x, -0.75)) for at, x in zip(inside, near, strict=True)]
    place = apply(MAXIMUM, place, 0.0)
    low = apply(MINIMUM, cast(place, INT), axis.length - 1)
    share = apply(MINIMUM, place - cast(low, place.dtype), 1.0)
    return [(low, 1.0 - share), (apply(MINIMUM, low + 1, axis.length - 1), share)]


def adaptive_average(sizes: tuple[int | None, int | None], x: Node) -> Node:
    """Window `i` of `n` goes from `floor(i * length / n)` to `ceil((i + 1) * length / n)`."""
    name = "adaptive_avg_pool2d"
    check_image(name, x.shape)
    check_real(name, x.dtype)
    if 0 in x.shape[-2:]:
        raise ArgumentError(f"{name}: x has shape {x.shape}, with nothing to average")
    windows = x
    # For each axis: which places of a window are its own, and how many.
    shares: list[tuple[Node | None, Node | int]] = []
    for spare, wanted, length in zip((2, 0), sizes, x.shape[-2:], strict=True):
        axis, size = len(windows.shape) - 1 - spare // 2, wanted or length
        if not length % size:
            split = (*windows.shape[:axis], size, length // size, *windows.shape[axis + 1 :])
            windows = indexing.reshape(split, True, windows)
            shares.append((None, length // size))
            continue
        if (2 * length + 2) * (size + 1) >> 31:
            raise LimitError(f"{name}: from {length} to {size} is beyond 32-bit positions")
        most = ceildiv(length, size) + 1
        scaled = nodes.counter(x.target, (size, 1), (length, 0))
        start, stop = scaled // size, (scaled + (length + size - 1)) // size
        places = views.stored(start + nodes.counter(x.target, (most,), (1,)))
        is_own = places * size < scaled + length
        windows = indexing.take(axis, False, windows, apply(MINIMUM, places, length - 1))
        mask = indexing.reshape((size, most, *[1] * spare), True, is_own)
        shares.append((mask, indexing.reshape((size, *[1] * (spare // 2)), True, stop - start)))
    wide = accumulator(x.dtype) if x.dtype.kind == "f" else FLOAT
    windows = cast(windows, wide)
    for is_inside, _ in shares:
        windows = windows if is_inside is None else where(is_inside, windows, 0.0)
    average = reductions.total(windows, Axes.of(name, windows, (-3, -1), False))
    for _, count in shares:
        average = average / (cast(count, wide) if isinstance(count, Node) else float(count))
    return cast(average, x.dtype if x.dtype.kind == "f" else wide)
