"""Functions on sampled data: interpolation, derivatives, integrals, convolution and windows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.codegen import operations as op
from ...core.geometry import checked_axes, checked_axis
from ...core.promotion import DOUBLE, LONG, accumulator, check_numeric, check_real, promote
from ...errors import ArgumentError, LimitError
from ...graph import nodes, views
from ...graph.functions import Function
from ...graph.nodes import Given, Node, apply, cast, where
from ...ops.index import indexing, joining
from ...ops.matmul import products
from ...ops.reduce.reductions import Axes, are_all, mean_dtype, total
from ...ops.sort import searching
from ...runtime.device import Device
from .. import calls
from ..array import Array, dispatch
from ..conversion import float_unless, is_number, unrounded
from .composite import where as chosen
from .creation import arange, asarray, constant, ones, together
from .cumulative import cumsum, diff
from .elementwise import cos
from .manipulation import concat
from .shapes import moveaxis, ndim
from .sorting import argsort

__all__ = [
    "bartlett",
    "blackman",
    "convolve",
    "correlate",
    "gradient",
    "hamming",
    "hanning",
    "interp",
    "kaiser",
    "trapezoid",
    "unwrap",
]


_MOST_KAISER_POINTS = 1 << 26


def _interpolated(has_left: bool, has_right: bool, *given: Node | Given) -> Node:
    x, xs, ys = given[:3]
    if not (
        isinstance(xs, Node)
        and isinstance(ys, Node)
        and xs.shape == ys.shape == (xs.size,)
        and xs.size
    ):
        raise ArgumentError("interp: xp and fp must be vectors of one length, and not empty")
    check_numeric("interp", xs.dtype, ys.dtype)
    check_real("interp", promote(nodes.kind_of(x), xs.dtype, ys.dtype))
    at, xs, ys, *outside = (nodes.as_node(ys.target, "interp", each, DOUBLE) for each in given)
    passed = searching.searchsorted(True, xs, at)
    rows = apply(op.MAXIMUM, passed - 1, 0), apply(op.MINIMUM, passed, xs.size - 1)
    x0, x1, y0, y1 = (indexing.take(0, False, each, row) for each in (xs, ys) for row in rows)
    # Beyond the ends there is no slope, and a NaN in its place would spoil a gradient.
    slope = (y1 - y0) / where(apply(op.EQUAL, *rows), 1, x1 - x0)
    found = slope * (at - x0) + y0
    # Next to an infinity that gives NaN, so start from the interval's other end there.
    found = where(apply(op.ISNAN, found), slope * (at - x1) + y1, found)
    is_exact = apply(op.EQUAL, *rows) | apply(op.EQUAL, at, x0) | apply(op.EQUAL, y0, y1)
    found = where(is_exact, y0, found)
    if has_left:
        found = where(at < x0, outside[0], found)
    if has_right:
        found = where(at > x1, outside[-1], found)
    return where(apply(op.ISNAN, at), at, found)


_INTERP = Function("interp", _interpolated, is_elementwise=True)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None
) -> Array:
    """The values at `x` of the straight lines between the points (`xp`, `fp`), in float64.

    Args:
        xp: These must increase, unless there is a period.
        left, right: The values beyond the ends. By default they are those at the ends.
        period: The period of `x`, if it wraps around as an angle does.

    Example:
        emc.interp([1.5, 9], [1, 2], [10, 20])  # [15.0, 20.0]
    """
    x, xp, fp = (each if is_number(each) else unrounded(each) for each in (x, xp, fp))
    if period is not None:
        if not (period := abs(period)):
            raise ArgumentError("interp: the period is 0")
        x, xp, fp = together(np.float64(x) if type(x) is float else x, xp, fp)
        x, xp = (each.astype(promote(each.dtype, DOUBLE), copy=False) for each in (x, xp))
        order = argsort(xp := xp % period)
        x, xp, fp, left, right = x % period, xp[order], fp[order], None, None
        xp, fp = concat([xp[-1:] - period, xp, xp[:1] + period]), concat([fp[-1:], fp, fp[:1]])
    ends = [end for end in (left, right) if end is not None]
    return dispatch((_INTERP, left is not None, right is not None), (x, xp, fp, *ends))


def _derivative(axis: int, edge_order: int, f: Node | Given, spacing: Node | Given) -> Node:
    assert isinstance(f, Node)
    check_numeric("gradient", f.dtype)
    dtype, length = mean_dtype("gradient", f.dtype, None), f.shape[axis]
    if length <= edge_order:
        raise ArgumentError(
            f"gradient: axis {axis} of shape {f.shape} is too short for edge_order {edge_order}"
        )
    y = cast(f, wide := accumulator(dtype))

    def part(x: Node, start: int, stop: int) -> Node:
        return views.narrowed(x, axis, start, stop)

    if isinstance(spacing, Node) and spacing.shape:
        if spacing.shape != (length,):
            raise ArgumentError(
                f"gradient: coordinates of shape {spacing.shape} do not suit an axis of {length}"
            )
        along = tuple([length if a == axis else 1 for a in range(len(f.shape))])
        exact = accumulator(spacing.dtype) if spacing.dtype.kind == "f" else LONG
        places = cast(views.with_unit_axes(spacing, along), exact)
        steps: Node | None = cast(part(places, 1, length) - part(places, 0, length - 1), wide)
    else:
        steps, spacing = None, nodes.as_node(f.target, "gradient", spacing, wide)

    def slopes(start: int, stop: int) -> tuple[Node, Node]:
        """The slopes of the intervals from `start` to `stop`, and their widths."""
        width = spacing if steps is None else part(steps, start, stop)
        return (part(y, start + 1, stop + 1) - part(y, start, stop)) / width, width

    def edge(own: int, inner: int) -> Node:
        slope, width = slopes(own, own + 1)
        if edge_order == 1:
            return slope
        other, further = slopes(inner, inner + 1)
        return slope + (slope - other) * (width / (width + further))

    across = part(y, 2, length) - part(y, 0, length - 2)
    if steps is None:
        inside = across / (spacing * 2)
    else:
        (behind, near), (ahead, far) = slopes(0, length - 2), slopes(1, length - 1)
        # With even steps a sample has no part in its own derivative, which matters if it is NaN.
        is_even = are_all(apply(op.EQUAL, near, far), Axes.of("gradient", near, None, True))
        inside = where(is_even, across, behind * far + ahead * near) / (near + far)
    return cast(joining.concat(axis, edge(0, 1), inside, edge(length - 2, length - 3)), dtype)


_GRADIENT = Function("gradient", _derivative, is_elementwise=True)


def gradient(f: Any, /, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, by central differences.

    Args:
        spacings: One number for all axes, or for each axis a number or its coordinates.
        edge_order: 1 or 2, the order of the one-sided differences at the ends.

    Returns:
        An Array for one axis, and else a tuple of them.

    Example:
        emc.gradient([1, 4, 9], 2.0)  # [1.5, 2.0, 2.5]
    """
    f = together(f, *[each for each in spacings if isinstance(each, Array)])[0]
    axes = tuple(range(f.ndim)) if axis is None else checked_axes(axis, f.ndim, "gradient")
    if not spacings or (len(spacings) == 1 and not ndim(spacings[0])):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ArgumentError(
            f"gradient: give {len(axes)} spacings or one number, and an edge_order of 1 or 2"
        )
    found = [
        dispatch((_GRADIENT, own, int(edge_order)), (f, step))
        for own, step in zip(axes, spacings, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def trapezoid(y: Any, x: Any = None, dx: float = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoidal rule, at coordinates `x` or steps of `dx`.

    Example:
        emc.trapezoid([1, 2, 3], dx=2.0)  # 8.0
    """
    y, *places = together(y) if x is None else together(y, x)
    y = y.astype(promote(y.dtype, *[each.dtype for each in places], float), copy=False)
    later = y.ndim - 1 - checked_axis(axis, y.ndim, "trapezoid")
    widths: Any = dx
    if x is not None:
        (x,) = places
        widths = diff(x)[..., *[None] * later] if x.ndim == 1 else diff(x, axis=axis)
    rest = [slice(None)] * later
    area: Array = ((y[..., 1:, *rest] + y[..., :-1, *rest]) * widths).sum(axis) / 2
    return area


def unwrap(
    p: Any, discont: float | None = None, axis: int = -1, *, period: float = math.tau
) -> Array:
    """Angles with whole periods added, so that no step between neighbours is over half a period.

    Args:
        discont: Steps smaller than this are kept. It matters only above half the period.

    Example:
        emc.unwrap([0, 3, 1, 3], period=3)  # [0, 0, 1, 0]
    """
    p = asarray(p)
    check_real("unwrap", p.dtype)
    axis, size = checked_axis(axis, p.ndim, "unwrap"), calls.real(period, "unwrap: period")
    least = size / 2 if discont is None else calls.real(discont, "unwrap: discont")
    values = moveaxis(p, axis, -1)
    steps = diff(values)
    is_whole = promote(steps.dtype, nodes.kind_of(period)).kind in "iu"
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    if not (is_whole and period % 2):  # A step of just half a period keeps its sign.
        wrapped = chosen((wrapped == -half) & (steps > 0), half, wrapped)
    turns = cumsum(chosen(abs(steps) < least, 0, wrapped - steps), -1, wrapped.dtype)
    parts = values[..., :1].astype(turns.dtype), values[..., 1:] + turns
    return moveaxis(concat(parts, -1), -1, axis)


def _correlated(name: str, mode: str, a: Node, v: Node) -> Node:
    if len(a.shape) > 1 or len(v.shape) > 1 or not (a.size and v.size):
        raise ArgumentError(
            f"{name}: shapes {a.shape} and {v.shape} are not both vectors with elements"
        )
    check_numeric(name, a.dtype, v.dtype)
    dtype = promote(a.dtype, v.dtype)
    a, v = (views.with_unit_axes(x, (x.size,)) for x in (a, v))

    def backwards(x: Node) -> Node:
        return views.view(x, lambda own: own.index(slice(None, None, -1)))

    v, is_swapped = nodes.conjugate(v) if name == "correlate" else v, v.size > a.size
    a, v = (v, a) if is_swapped else (a, v)
    taps = v.size
    margins = {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1, taps - 1)}
    widths, zero = margins[mode], bytes(a.dtype.itemsize)
    padded = joining.pad([widths], "constant", zero, a) if any(widths) else views.stored(a)
    windows = views.view(
        padded, lambda own: own.derive((padded.size - taps + 1, taps), own.strides * 2)
    )
    weights = backwards(v) if name == "convolve" else v
    wide = accumulator(dtype)
    if any(widths) and v.dtype.kind in "fc":  # The padding times an infinite weight would be NaN.
        place = nodes.counter(a.target, windows.shape, (1, 1))
        terms = cast(windows, wide) * cast(weights, wide)
        terms = where((place >= widths[0]) & (place < widths[0] + a.size), terms, False)
        found = total(terms, Axes.of(name, terms, 1, False))
    else:
        found = products.product(name, wide, windows, weights)
    found = cast(found, dtype)
    return backwards(found) if is_swapped and name == "correlate" else found


_CORRELATE = Function("convolve", _correlated)


def _sliding(name: str, a: Any, v: Any, mode: str) -> Array:
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"{name}: mode is {mode!r}; use full, same or valid")
    return dispatch((_CORRELATE, name, mode), (a, v))


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """The convolution of two vectors.

    Args:
        mode: "full" for every overlap, "same" for the longer one's length, or "valid" for where
            they overlap wholly.

    Example:
        emc.convolve([1, 2, 3], [1, 10])  # [1, 12, 23, 30]
    """
    return _sliding("convolve", a, v, mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    """The dot products of `v` with each window of `a`. The modes are those of `convolve`.

    Example:
        emc.correlate([1, 2, 3], [1, 10])  # [21, 32]
    """
    return _sliding("correlate", a, v, mode)


def _window(name: str, M: int, device: Device | None, curve: Callable[[Any], Any]) -> Array:
    """`curve` gives the values from float64 positions between -1 and 1."""
    count = max(calls.whole(M, f"{name}: M"), 0)
    if count < 2:
        return ones(count, device=device)
    values: Array = curve(arange(1 - count, count, 2, DOUBLE, device) / (count - 1))
    return values.astype(float_unless(None), copy=False)


def bartlett(M: int, *, device: Device | None = None) -> Array:
    """The triangular window of `M` points; float32 by default.

    Example:
        emc.bartlett(5)  # [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _window("bartlett", M, device, lambda x: 1 - abs(x))


def blackman(M: int, *, device: Device | None = None) -> Array:
    """The Blackman window of `M` points; float32 by default.

    Example:
        emc.blackman(5)  # [0.0, 0.34, 1.0, 0.34, 0.0]
    """
    return _window(
        "blackman", M, device, lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(math.tau * x)
    )


def hamming(M: int, *, device: Device | None = None) -> Array:
    """The Hamming window of `M` points; float32 by default.

    Example:
        emc.hamming(3)  # [0.08, 1.0, 0.08]
    """
    return _window("hamming", M, device, lambda x: 0.54 + 0.46 * cos(math.pi * x))


def hanning(M: int, *, device: Device | None = None) -> Array:
    """The Hann window of `M` points; float32 by default.

    Example:
        emc.hanning(4)  # [0.0, 0.75, 0.75, 0.0]
    """
    return _window("hanning", M, device, lambda x: 0.5 + 0.5 * cos(math.pi * x))


def kaiser(M: int, beta: float, *, device: Device | None = None) -> Array:
    """The Kaiser window of `M` points, which is worked out on the host; float32 by default.

    Example:
        emc.kaiser(3, 2)  # [0.439, 1.0, 0.439]
    """
    count, width = calls.whole(M, "kaiser: M"), calls.real(beta, "kaiser: beta")
    if count > _MOST_KAISER_POINTS:
        raise LimitError(f"kaiser: {count:,} points are more than {_MOST_KAISER_POINTS:,}")
    return constant(np.kaiser(count, width).astype(float_unless(None)), device)
