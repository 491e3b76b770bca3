"""Operators that make tensors: constants, ranges and random numbers."""

import math
from typing import Any

import numpy as np

from ...core.geometry import ceildiv
from ...core.layout import DType
from ...core.promotion import FLOAT
from ..values import checked_axis, emc, fits_host, is_narrow, on_axis
from .table import Ints, OnHost, Single, Tensor, operator


@operator("Constant", keeps=False)
def _constant(
    value: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Any:
    given = (
        (value_int, np.int64),
        (value_ints, np.int64),
        (value_float, FLOAT),
        (value_floats, FLOAT),
    )
    return next((np.array(x, dtype) for x, dtype in given if x is not None), value)


@operator("ConstantOfShape", keeps=False)
def _constant_of_shape(shape: Ints, value: Any = None, *, run: Any) -> Any:
    item = np.zeros((), FLOAT) if value is None else value.reshape(())
    if fits_host(math.prod(shape), item.dtype):
        return np.full(shape, item)
    return emc.broadcast_to(run.on_device(item), shape)


@operator("Range")
def _range(
    start: OnHost, limit: Single, delta: OnHost, stash_type: DType = FLOAT, *, run: Any
) -> Any:
    span, step = limit - start.item(), delta.item()
    count = max(0, ceildiv(span, step) if type(span) is int else math.ceil(span / step))
    dtype = FLOAT if is_narrow(start.dtype) else start.dtype
    is_small = fits_host(count, dtype)
    steps = np.arange(count) if is_small else emc.arange(count, device=run.device)
    return steps.astype(dtype) * dtype.type(delta.item()) + dtype.type(start.item())


@operator("EyeLike", keeps=False)
def _eye_like(x: Any, dtype: DType | None = None, k: int = 0, *, run: Any) -> Any:
    return emc.eye(*x.shape, k=k, dtype=dtype or x.dtype, device=run.device)


@operator("OneHot", keeps=False)
def _one_hot(indices: Tensor, depth: Single, values: Tensor, axis: int = -1) -> Any:
    axis, depth = checked_axis(axis, indices.ndim + 1), int(depth)
    hot = emc.expand_dims(indices.astype(np.int64), axis)
    classes = on_axis(emc.arange(depth, device=hot.device), axis, hot.ndim)
    return emc.where((hot == classes) | (hot == classes - depth), values[1, ...], values[0, ...])


@operator("RandomNormal", keeps=False, folds=False)
def _normal(
    shape: Any,
    dtype: DType = FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    *,
    node: Any,
    run: Any,
) -> Any:
    values = run.generator(node, seed).standard_normal(tuple(shape))
    return (values * scale + mean).astype(dtype)


@operator("RandomUniform", keeps=False, folds=False)
def _uniform(
    shape: Any,
    dtype: DType = FLOAT,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    *,
    node: Any,
    run: Any,
) -> Any:
    return run.generator(node, seed).uniform(low, high, tuple(shape)).astype(dtype)


@operator("RandomNormalLike", keeps=False, folds=False)
def _normal_like(
    x: Any,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    *,
    node: Any,
    run: Any,
) -> Any:
    return _normal(x.shape, dtype or x.dtype, mean, scale, seed, node=node, run=run)


@operator("RandomUniformLike", keeps=False, folds=False)
def _uniform_like(
    x: Any,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    *,
    node: Any,
    run: Any,
) -> Any:
    return _uniform(x.shape, dtype or x.dtype, low, high, seed, node=node, run=run)


@operator("Bernoulli", keeps=False, folds=False)
def _bernoulli(
    x: Tensor, dtype: DType | None = None, seed: float | None = None, *, node: Any, run: Any
) -> Any:
    """The standard's text has 1 with the chance `x`. Its function would give 0."""
    return (_uniform(x.shape, seed=seed, node=node, run=run) < x).astype(dtype or x.dtype)


@operator("Dropout", folds=False)
def _dropout(
    x: Tensor,
    ratio: Single = None,
    training: Single = None,
    seed: float | None = None,
    *,
    node: Any,
    run: Any,
) -> Any:
    ratio = 0.5 if ratio is None else ratio
    if not (training and ratio):
        return x, emc.broadcast_to(
            run.on_device(np.ones((), bool if node.opset > 9 else x.dtype)), x.shape
        )
    kept = _uniform(x.shape, seed=seed, node=node, run=run) >= ratio
    return x * kept / (1 - ratio), kept
