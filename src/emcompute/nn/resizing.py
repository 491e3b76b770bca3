"""Layers that resample images. Their arguments are PyTorch's."""

import math
from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import real, whole
from ..core.geometry import integers
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.conv import grid_sampling, resampling
from .keywords import takes_input

_INTERPOLATE = Function("interpolate", resampling.interpolate)
_GRID_SAMPLE = Function("grid_sample", grid_sampling.grid_sample)
_ADAPTIVE_AVERAGE = Function("adaptive_avg_pool2d", resampling.adaptive_average)


def _listed(value: Any) -> list[Any]:
    is_sequence = hasattr(value, "__len__") and getattr(value, "shape", None) != ()
    return list(value) if is_sequence and not isinstance(value, str) else [value]


@takes_input
def interpolate(
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resize the one to three axes that follow (N, C), as in PyTorch.

    Args:
        size, scale_factor: One of the two: a number, or one for each axis.
        mode: "nearest" or "nearest-exact"; or "linear", "bilinear" or "trilinear", by the axes;
            or "bicubic".
        align_corners: Whether the first and last elements line up, and not their outer edges.
        recompute_scale_factor: Whether to sample by the rounded size, and not `scale_factor`.
        antialias: For "bilinear" and "bicubic": whether to use Pillow's filters, which widen as the
            image shrinks.

    Example:
        nn.interpolate([[[0.0, 4.0]]], 4, mode="linear")  # [[[0.0, 1.0, 3.0, 4.0]]]
    """
    if not isinstance(mode, str) or mode not in resampling.MODES:
        raise ArgumentError(f"interpolate: mode is {mode!r}; use {', '.join(resampling.MODES)}")
    if antialias and resampling.MODES[mode] != 2:
        raise ArgumentError(f"interpolate: antialias is for bilinear and bicubic, not {mode}")
    if align_corners is not None and not resampling.MODES[mode]:
        raise ArgumentError(f"interpolate: mode {mode!r} takes no align_corners")
    if (size is None) == (scale_factor is None):
        raise ArgumentError("interpolate: give either size or scale_factor")
    sizes, factors = None if size is None else integers(size, "interpolate: size"), None
    if size is None:
        factors = tuple([real(n, "interpolate: scale_factor") for n in _listed(scale_factor)])
        if not all(0 < each < math.inf for each in factors):
            raise ArgumentError(f"interpolate: scale_factor is {scale_factor}; give sizes over 0")
    flags = bool(recompute_scale_factor), bool(antialias)
    return dispatch((_INTERPOLATE, mode, bool(align_corners), sizes, factors, *flags), (x,))


@takes_input
def grid_sample(
    x: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    """The values of (N, C, H, W) or (N, C, D, H, W) at some places, as in PyTorch.

    Args:
        grid: Of shape (N, ..., 2) or (N, ..., 3). Each place has x first, from -1 to 1.
        mode: "bilinear", "nearest" or "bicubic".
        padding_mode: What lies outside: "zeros", "border" or "reflection".
        align_corners: Whether -1 and 1 are the middles of the outer elements, and not their edges.

    Example:
        nn.grid_sample([[[[2.0, 4.0]]]], [[[[0.0, 0.0], [0.5, 0.0]]]])  # [[[[3.0, 4.0]]]]
    """
    for role, value, known in (
        ("mode", mode, grid_sampling.MODES),
        ("padding_mode", padding_mode, grid_sampling.PADDINGS),
    ):
        if not isinstance(value, str) or value not in known:
            raise ArgumentError(f"grid_sample: {role} is {value!r}; use {', '.join(known)}")
    return dispatch((_GRID_SAMPLE, mode, padding_mode, bool(align_corners)), (x, grid))


@takes_input
def adaptive_avg_pool2d(x: Any, output_size: Any) -> Array:
    """The means of as many windows of (N, C, H, W) or (C, H, W) as are asked for, as in PyTorch.

    Args:
        output_size: A count, or one for the height and one for the width. None keeps a length.

    Example:
        nn.adaptive_avg_pool2d([[[1.0, 3.0, 7.0]]], (1, 2))  # [[[2.0, 5.0]]]
    """
    what = "adaptive_avg_pool2d: output_size"
    sizes = [None if n is None else whole(n, what) for n in _listed(output_size)]
    if len(sizes) not in (1, 2) or any(n is not None and n < 1 for n in sizes):
        raise ArgumentError(f"{what} is {output_size!r}; give one or two of 1 or more")
    return dispatch((_ADAPTIVE_AVERAGE, tuple((sizes * 2)[:2])), (x,))
