"""Softmax and the norms."""

import functools
import math
from typing import Any, Literal

import numpy as np

from ... import nn
from ...core.layout import DType
from ...core.promotion import FLOAT
from ..graphs import OnnxNode
from ..values import along, checked_axis, emc, on_axis, widened
from .table import Tensor, operator


def _hardmax(x: Any, axis: int) -> Any:
    places = on_axis(emc.arange(x.shape[axis], device=x.device), axis, x.ndim)
    return x.argmax(axis, keepdims=True) == places


def _log_softmax(x: Any, axis: int) -> Any:
    """The largest element's 1 is kept out of the sum, so that a result near 0 keeps its digits."""
    shifted = x - x.max(axis, keepdims=True) if x.size else x
    is_top = shifted == 0
    rest = emc.where(is_top, 0.0, emc.exp(shifted)).sum(axis, keepdims=True)
    return shifted - emc.log1p(rest + (is_top.sum(axis, keepdims=True, dtype=x.dtype) - 1))


def _over_rows(layer: Any, x: Tensor, axis: int | None = None, *, node: OnnxNode) -> Any:
    if node.opset >= 13:
        return layer(x, -1 if axis is None else axis)
    outer = x.shape[: checked_axis(1 if axis is None else axis, x.ndim)]
    return layer(x.reshape(*outer, math.prod(x.shape[len(outer) :])), -1).reshape(x.shape)


for _name, _layer in (
    ("Softmax", nn.softmax),
    ("LogSoftmax", _log_softmax),
    ("Hardmax", _hardmax),
):
    operator(_name, widens=True)(functools.partial(_over_rows, _layer))


@operator("LayerNormalization")
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT,
    *,
    node: OnnxNode,
) -> Any:
    """The standard's function takes the variance from the squares, which a large mean ruins."""
    first = checked_axis(axis, x.ndim)
    shape, axes = x.shape[first:], tuple(range(first, x.ndim))
    if all(each is None or each.shape == shape for each in (scale, bias)):
        found = nn.layer_norm(x, shape, scale, bias, epsilon)
    else:
        found = nn.layer_norm(widened(x), shape, eps=epsilon) * scale
        found = found if bias is None else found + bias
    if not node.outputs[1:]:
        return found
    mean, variance = widened(x).mean(axes, keepdims=True), widened(x).var(axes, keepdims=True)
    return found, mean.astype(stash_type), (1 / emc.sqrt(variance + epsilon)).astype(stash_type)


@operator("MeanVarianceNormalization", widens=True)
def _mean_variance_normalization(x: Tensor, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    """Before opset 29, the standard's function takes this variance from the squares too."""
    over = tuple(axes) or None
    centred = x - x.mean(over, keepdims=True)
    return centred / (emc.sqrt((centred * centred).mean(over, keepdims=True)) + epsilon)


@operator("RMSNormalization", "SimplifiedLayerNormalization", keeps=False)
def rms_normalization(
    x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: DType = FLOAT
) -> Any:
    shape = x.shape[checked_axis(axis, x.ndim) :]
    if scale.shape == shape:
        return nn.rms_norm(x, shape, scale, epsilon).astype(scale.dtype, copy=False)
    return nn.rms_norm(x, shape, None, epsilon).astype(scale.dtype, copy=False) * scale


def is_along_last(x: Any, axes: list[list[int]]) -> bool:
    return all(each in ([-1], [x.ndim - 1]) for each in axes)


def is_single(value: Any, rank: int) -> bool:
    """Whether it is one number on the host, which adds no axes to a result of that rank."""
    return type(value) is np.ndarray and value.size == 1 and value.ndim <= rank


def _fits_norm(x: Any, epsilon: Any, axes: list[list[int]], *affine: Any) -> bool:
    is_simple = is_along_last(x, axes) and is_single(epsilon, x.ndim) and epsilon.item() >= 0
    return is_simple and all(each.shape == x.shape[-1:] for each in affine)


@operator("layer norm")
def _layer_norm(x: Tensor, epsilon: Any, weight: Tensor, bias: Tensor, axes: Any) -> Any:
    if not _fits_norm(x, epsilon, axes, weight, bias):
        return NotImplemented
    return nn.layer_norm(x, x.shape[-1], weight, bias, epsilon.item())


@operator("RMS norm")
def _rms_norm(x: Tensor, epsilon: Any, weight: Tensor, axes: Any) -> Any:
    if not _fits_norm(x, epsilon, axes, weight):
        return NotImplemented
    return nn.rms_norm(x, x.shape[-1], weight, epsilon.item())


@operator("BatchNormalization")
def _batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: Literal[1] = 1,
) -> Any:
    if not training_mode:
        return nn.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    axes = 0, *range(2, x.ndim)
    own = widened(x).mean(axes), widened(x).var(axes)
    running = [
        (old * momentum + new * (1 - momentum)).astype(old.dtype)
        for old, new in zip((mean, variance), own, strict=True)
    ]
    return nn.batch_norm(x, *own, scale, bias, eps=epsilon), *running


@operator("normalized weights", keeps=False)
def _normalized_weights(
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    epsilon: float,
) -> Any:
    """The weight and the bias of a convolution that includes the batch norm after it."""
    factor = widened(scale) / emc.sqrt(widened(variance) + epsilon)
    shift = ((0 if bias is None else bias) - widened(mean)) * factor + shift
    return tuple(
        [x.astype(weight.dtype) for x in (weight * on_axis(factor, 0, weight.ndim), shift)]
    )


@operator("InstanceNormalization")
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Any:
    return nn.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization")
def _group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT,
) -> Any:
    """Before opset 21, a group had one scale and one bias."""
    each = x.shape[1] // len(scale)
    scale, bias = (emc.repeat(x, each) if each > 1 else x for x in (scale, bias))
    return nn.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LpNormalization", widens=True)
def _lp_normalization(x: Tensor, axis: int = -1, p: Literal[1, 2] = 2) -> Any:
    norm = (abs(x) ** p).sum(axis, keepdims=True) ** (1 / p)
    return emc.where(norm == 0, 0.0, x / norm)


@operator("LRN", widens=True)
def _lrn(x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Any:
    squares = emc.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    sums = sum(along(squares, 1, slice(n, n + x.shape[1])) for n in range(size))
    return x / (bias + alpha / size * sums) ** beta
