"""Resize, whose many rules for coordinates are worked out on the host, and GridSample."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ... import nn
from ...core.geometry import checked_shape
from ...core.sizes import check_fits
from ..graphs import OnnxNode
from ..values import checked_axis, emc, on_axis
from .table import Ints, OnHost, Tensor, operator

_Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}


class _ScaledAxis(NamedTuple):
    """One axis: its old and its new length, the scale, and the part of it that is taken."""

    old: int
    new: int
    scale: float
    start: float = 0.0
    end: float = 1.0

    def coordinates(self, rule: str) -> Any:
        """Where each new element lies among the old ones. One that lies on an old element must not
        be rounded to just before it."""
        x = np.arange(self.new, dtype=float)
        if rule in ("align_corners", "tf_crop_and_resize"):
            start, end = (self.start, self.end) if rule == "tf_crop_and_resize" else (0, 1)
            if self.new == 1:
                return x + (start + end) / 2 * (self.old - 1) * (rule == "tf_crop_and_resize")
            return start * (self.old - 1) + x * (end - start) * (self.old - 1) / (self.new - 1)
        if rule == "asymmetric" or (rule == "pytorch_half_pixel" and self.new == 1):
            return self._shrunk(x)
        if rule == "half_pixel_symmetric":  # The centres coincide.
            return self._shrunk(x - (self.new - 1) / 2) + (self.old - 1) / 2
        return self._shrunk(x + 0.5) - (0 if rule == "tf_half_pixel_for_nn" else 0.5)

    def _shrunk(self, x: Any) -> Any:
        if self.scale == self.new / self.old:
            return x * self.old / self.new
        return (x.astype(np.float32) / np.float32(self.scale)).astype(float)


def _stretches(
    shape: tuple[int, ...], axes: list[int], roi: Any, scales: Any, sizes: Any, policy: str
) -> dict[int, _ScaledAxis]:
    old = [shape[axis] for axis in axes]
    if sizes:
        scales = [new / length for new, length in zip(sizes, old, strict=True)]
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * len(axes)
            sizes = [int(length * scales[0] + 0.5) for length in old]
    else:
        # The product is rounded to float32, so that 10 times 0.7 is 7.
        sizes = [int(np.float32(length) * scale) for length, scale in zip(old, scales, strict=True)]
    ends = np.reshape(roi, (2, -1)).T.tolist() if np.size(roi) > 1 else [()] * len(axes)
    fields = zip(axes, old, sizes, map(float, scales), ends, strict=True)
    return {
        axis: _ScaledAxis(length, new, scale, *part) for axis, length, new, scale, part in fields
    }


def _cubic(distance: Any, a: float) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taps(at: Any, old: int, a: float | None, width: float, excludes: bool) -> tuple[Any, Any]:
    """The old positions and the weights for each new element. `a` is a cubic filter's coefficient,
    and `width` how much the filter is widened."""
    reach = math.ceil((1 if a is None else 2) * width)
    places = np.floor(at)[:, None] + np.arange(1 - reach, 1 + reach)
    distance = abs(places - at[:, None]) / width
    weights = np.maximum(1 - distance, 0) if a is None else _cubic(distance, a)
    weights = weights * ((places >= 0) & (places < old)) if excludes else weights
    return places, weights / weights.sum(1, keepdims=True)


@operator("Resize", widens=True)
def _resize(
    x: Tensor,
    roi: OnHost = None,
    scales: OnHost = None,
    sizes: Ints = None,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: _Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: _Rounding = "round_prefer_floor",
    *,
    node: OnnxNode,
    run: Any,
) -> Any:
    rule, dtype = coordinate_transformation_mode, x.dtype
    is_integer = dtype.kind in "iu"
    if node.opset < 11:  # The second input was the scales, and there was no choice of rules.
        roi, scales = None, roi if scales is None else scales
        rule, nearest_mode = "asymmetric", "floor"
    axes = [checked_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    stretches = _stretches(x.shape, axes, roi, scales, sizes, keep_aspect_ratio_policy)
    shape = checked_shape([stretches[n].new if n in axes else old for n, old in enumerate(x.shape)])
    check_fits(math.prod(shape) * x.itemsize, x.device.limits["max_buffer_size"])
    rule_is_crop = rule == "tf_crop_and_resize"
    changed = {n: each for n, each in stretches.items() if each.scale != 1 or rule_is_crop}
    is_exact = all(each.old * each.scale == each.new > 1 for each in changed.values())
    is_plain = mode == "linear" and not (antialias or is_integer) and is_exact and x.ndim in _LINEAR
    if is_plain and min(changed, default=0) >= 2 and rule.endswith(("half_pixel", "corners")):
        return nn.interpolate(x, shape[2:], None, _LINEAR[x.ndim], rule == "align_corners")
    is_outside: Any = False
    for axis, each in changed.items():
        at = each.coordinates(rule)
        if mode == "nearest":
            is_up = node.opset < 11 and each.scale < 1  # As in ONNX Runtime.
            x = _picked(x, axis, _ROUNDINGS["ceil" if is_up else nearest_mode](at), run)
        else:
            a = cubic_coeff_a if mode == "cubic" else None
            width = max(1 / each.scale, 1) if antialias else 1
            places, weights = _taps(at, each.old, a, width, bool(exclude_outside))
            weights = weights.astype(x.dtype if x.dtype.kind == "f" else np.float32)
            x = sum(
                _picked(x, axis, own, run) * on_axis(run.on_device(weight), axis, x.ndim)
                for own, weight in zip(places.T, weights.T, strict=True)
            )
        if rule_is_crop:
            beyond = run.on_device((at < 0) | (at > each.old - 1))
            is_outside = on_axis(beyond, axis, x.ndim) | is_outside
    if is_integer and x.dtype.kind == "f":
        # A cubic filter overshoots at an edge, and the cast would wrap.
        x = emc.clip(emc.rint(x), float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return emc.where(is_outside, extrapolation_value, x) if rule_is_crop else x


def _picked(x: Any, axis: int, places: Any, run: Any) -> Any:
    """The elements at some positions along an axis, or at the nearest end."""
    old, places = x.shape[axis], places.clip(0, x.shape[axis] - 1).astype(np.int32)
    times = len(places) // old
    if times and np.array_equal(places, np.arange(old * times) // times):
        return emc.repeat(x, times, axis)
    return emc.take(x, run.on_device(places), axis=axis)


@operator("Upsample", widens=True)
def _upsample(
    x: Tensor,
    scales: OnHost,
    mode: Literal["nearest", "linear"] = "nearest",
    *,
    node: OnnxNode,
    run: Any,
) -> Any:
    return _resize(x, None, np.float32(scales), mode=mode, node=node, run=run)


@operator("GridSample")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Any:
    own = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return nn.grid_sample(x, grid, own, padding_mode, bool(align_corners))
