"""The steps of object detectors that work on boxes."""

import math
from typing import Any, Literal

import numpy as np

from ..values import emc
from .table import OnHost, Single, Tensor, operator


@operator("NonMaxSuppression", keeps=False)
def _non_max_suppression(
    boxes: OnHost,
    scores: OnHost,
    most: Single = None,
    iou_threshold: Single = None,
    score_threshold: Single = None,
    center_point_box: int = 0,
) -> Any:
    """It runs on the host, as each choice depends on those before it."""
    a, b = boxes[..., :2], boxes[..., 2:]
    corners = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    found = []
    for batch, kind in np.ndindex(scores.shape[:2]):
        own, low, high = scores[batch, kind], corners[0][batch], corners[1][batch]
        areas, rest = (high - low).prod(1), np.argsort(-own, kind="stable")
        rest = rest if score_threshold is None else rest[own[rest] > score_threshold]
        for _ in range(min(most or 0, len(rest))):
            if not rest.size:
                break
            best, rest = rest[0], rest[1:]
            found.append((batch, kind, best))
            sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
            shared = sides.clip(0).prod(1)
            rest = rest[~(shared / (areas[best] + areas[rest] - shared) > (iou_threshold or 0))]
    return np.array(found, np.int64).reshape(-1, 3)


def _bin_weights(start: float, size: float, bins: int, samples: int, length: int) -> Any:
    """How much each element along an axis counts in the mean of each bin's bilinear samples."""
    samples = samples or math.ceil(size / bins)
    if samples < 1:  # A region without an area has no samples, and gives zeros.
        return np.zeros((bins, length))
    at = start + (np.arange(bins * samples)[:, None] + 0.5) * size / (bins * samples)
    weights = np.maximum(1 - abs(at.clip(0, length - 1) - np.arange(length)), 0)
    return (weights * ((at >= -1) & (at <= length))).reshape(bins, samples, length).mean(1)


@operator("RoiAlign", widens=True)
def _roi_align(
    x: Tensor,
    rois: OnHost,
    images: OnHost,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel", ""] = "",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    *,
    node: Any,
    run: Any,
) -> Any:
    """A region's samples lie on a grid, so their means are two small matrix products."""
    rule = coordinate_transformation_mode or "half_pixel" * (node.opset >= 16)
    corners = rois.astype(float) * spatial_scale - 0.5 * (rule == "half_pixel")
    sizes = corners[:, 2:] - corners[:, :2]
    sizes = sizes if rule == "half_pixel" else sizes.clip(1)
    found = emc.zeros((len(rois), x.shape[1], output_height, output_width), x.dtype, x.device)
    for n, image in enumerate(images.tolist()):
        part, sides = x[image], []
        for axis, bins in ((1, output_height), (0, output_width)):
            weights = _bin_weights(
                corners[n, axis], sizes[n, axis], bins, sampling_ratio, x.shape[3 - axis]
            )
            used = np.flatnonzero(weights.any(0)).tolist() or [0]
            span = slice(used[0], used[-1] + 1)
            part = part[:, span] if axis else part[:, :, span]
            sides.append(run.on_device(weights[:, span].astype(x.dtype)))
        found[n] = sides[0] @ part @ sides[1].T
    return found
