"""Softmax, which normalises rows, and batch normalisation, which does channels."""

import numbers
from typing import Any

from ..arrays import elementwise, reductions
from ..arrays.array import Array, wrap
from ..arrays.creation import on_one_device
from ..arrays.fusion import fuse
from ..errors import ArgumentError
from ..ops.memo import memoized
from ..ops.softmax import softmax as normalise
from ..runtime.geometry import checked_axis
from ..runtime.view import View


def _softmax(name: str, x: Any, axis: int) -> Array:
    view = on_one_device(name, [x])[0]._view
    axis = checked_axis(axis, len(view.shape), name)
    return wrap(memoized((name, axis), (view,), lambda: normalise(name, view, axis)))


def softmax(x: Any, axis: int = -1) -> Array:
    """Entries of -inf get 0. A row of nothing else gets NaN, as in PyTorch."""
    return _softmax("softmax", x, axis)


def log_softmax(x: Any, axis: int = -1) -> Array:
    return _softmax("log_softmax", x, axis)


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalise each channel, which is axis 1. With `training` it uses the batch's own statistics,
    and updates the running ones in place if they are given."""
    given = {
        "running_mean": running_mean,
        "running_var": running_var,
        "weight": weight,
        "bias": bias,
    }
    given = {name: value for name, value in given.items() if value is not None}
    x, *arrays = on_one_device("batch_norm", [x, *given.values()])
    if x.ndim < 2 or x.dtype.kind != "f":
        raise ArgumentError(
            f"batch_norm: x is {x.dtype} of shape {x.shape}; give floats (N, C, ...)"
        )
    for name, array in zip(given, arrays, strict=True):
        if array.shape != x.shape[1:2]:
            raise ArgumentError(f"batch_norm: {name} has shape {array.shape}, but x has {x.shape}")
    if not (isinstance(eps, numbers.Real) and (isinstance(momentum, numbers.Real) or not training)):
        raise ArgumentError(f"batch_norm: momentum is {momentum!r} and eps {eps!r}; give numbers")
    if not training and (running_mean is None or running_var is None):
        raise ArgumentError("batch_norm: without training, give running_mean and running_var")

    def work() -> View:
        shape = (x.shape[1], *[1] * (x.ndim - 2))
        each = {name: array.reshape(shape) for name, array in zip(given, arrays, strict=True)}
        if training:
            mean, variance = _track(x, shape, running_mean, running_var, momentum)
        else:
            mean, variance = each["running_mean"], each["running_var"]
        scale = _scale(variance, each.get("weight", 1.0), float(eps))
        return _shifted(x, mean, scale, each.get("bias", 0.0))._view

    views = [array._view for array in (x, *arrays)]
    return wrap(work() if training else memoized(("batch_norm", *given, float(eps)), views, work))


def _track(
    x: Array, shape: tuple[int, ...], running_mean: Any, running_var: Any, momentum: float
) -> tuple[Array, Array]:
    count, axes = x.size // (x.shape[1] or 1), (0, *range(2, x.ndim))
    if count < 2:
        raise ArgumentError(f"batch_norm: training needs several values a channel, not {x.shape}")
    if not all(
        running is None or isinstance(running, Array) for running in (running_mean, running_var)
    ):
        raise ArgumentError("batch_norm: training updates the running statistics; give Arrays")
    mean = reductions.mean(x, axes, dtype=x.dtype if x.dtype.itemsize > 4 else float).reshape(shape)
    variance = _variance(x, mean, axes).reshape(shape)
    for running, value, factor in (
        (running_mean, mean, 1),
        (running_var, variance, count / (count - 1)),
    ):
        if running is not None:
            running[...] = _blend(running, value.reshape(-1), momentum, factor)
    return mean, variance


@fuse
def _variance(x: Array, mean: Array, axes: tuple[int, ...]) -> Array:
    return reductions.mean(elementwise.square(x - mean), axes)


@fuse
def _blend(running: Array, value: Array, momentum: float, factor: float) -> Array:
    return running * (1 - momentum) + value * (momentum * factor)


@fuse
def _scale(variance: Array, weight: Any, eps: float) -> Array:
    return weight / elementwise.sqrt(_wide(variance) + eps)


def _wide(x: Array) -> Array:
    return x if x.dtype.itemsize >= 4 else x.astype(float)


@fuse
def _shifted(x: Array, mean: Array, scale: Array, bias: Any) -> Array:
    return ((_wide(x) - mean) * scale + bias).astype(x.dtype)
